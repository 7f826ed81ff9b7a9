"""Designs: the ways in which X can be stored. They never see the constraint."""

from typing import Any

from fastiht._inputs.arrays import as_matrix, column_names
from fastiht.designs.base import Design
from fastiht.designs.dense import Dense

__all__ = ["Design", "as_design"]


def as_design(X: Any) -> Design:
    """Return the design that an ``X`` argument stands for."""
    if isinstance(X, Design):
        X.check_attributes()
        return X
    return Dense(as_matrix(X), column_names(X))
