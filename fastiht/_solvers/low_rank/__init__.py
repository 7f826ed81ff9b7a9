"""Descent on the two factors of a matrix: the solver behind sensing and completion."""
