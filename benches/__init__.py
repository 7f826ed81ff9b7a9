"""Benchmarks: asv tracks the modules here, and ``compare`` prints the tables in the docs."""
