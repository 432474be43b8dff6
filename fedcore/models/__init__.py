"""Networks, their tensors, and the files that hold them."""
