"""Who belongs to the federation, and who is connected."""
