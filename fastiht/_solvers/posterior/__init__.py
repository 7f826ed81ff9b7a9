"""Posterior means under a sparse prior."""
