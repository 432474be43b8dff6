"""Crashes, dropouts, bad networks and bad input, at full size."""
