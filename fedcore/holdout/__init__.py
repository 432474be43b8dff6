"""The samples that a site keeps out of the rounds, and what is measured on them. Needs no torch."""
