"""Fits of every size, grown from one best-subset solve, and the criteria to choose among them."""
