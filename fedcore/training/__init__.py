"""Training and running a network."""
