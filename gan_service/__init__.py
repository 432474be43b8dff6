"""Trains generator and discriminator, and serves exam samples by class."""
