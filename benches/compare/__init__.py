"""Side-by-side tables. Run ``python -m benches.compare --help``."""
