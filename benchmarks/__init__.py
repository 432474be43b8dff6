"""Benchmarks. Each prints the tables of docs/benchmarks.md."""
