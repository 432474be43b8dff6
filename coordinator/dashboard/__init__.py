"""The live pages, on loopback and behind a token."""
