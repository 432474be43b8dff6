"""The federations that `make up` runs."""
