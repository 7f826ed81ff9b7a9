"""The sparse solver that needs only products with X."""
