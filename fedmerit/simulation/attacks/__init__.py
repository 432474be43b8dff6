"""Made-up sites: split from one data set, and cheating on purpose. No service knows of them."""
