"""Bringing a pretrained network into a new run. Only the centre does this, at its user's wish."""
