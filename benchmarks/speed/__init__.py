"""How fast fedmerit is, alone and beside its peers."""
