"""What padded, spoiled and honest files are worth, valued directly and with no training."""
