"""Preparing a run's folder, and starting its services as local processes."""
