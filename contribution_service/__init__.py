"""Screens and scores uploaded models."""
