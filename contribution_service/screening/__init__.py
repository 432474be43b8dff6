"""Checks of uploads for forgery and harm."""
