"""Rounds, aggregation, exclusion and the run store. It never imports torch."""
