"""Designs: the ways in which X can be stored. They never see the constraint."""

from typing import Any

from fastiht._inputs.arrays import as_matrix, column_names
from fastiht._inputs.options import as_shape
from fastiht.designs.base import Design
from fastiht.designs.dense import Dense
from fastiht.designs.measurements import Sensing

__all__ = ["Design", "as_design", "as_design_or_sensing", "as_sensing"]


def as_design(X: Any) -> Design:
    """Return the design that an ``X`` argument of shape (n, d) stands for."""
    if isinstance(X, Design):
        X.check_attributes()
        return X
    return Dense(as_matrix(X), column_names(X))


def as_design_or_sensing(X: Any) -> Design | Sensing:
    """Like `as_design`, but also take a stack of matrices."""
    if isinstance(X, Design):
        return as_design(X)
    stored = as_matrix(X, stack=True)
    design = Dense(stored, column_names(X))
    return design if stored.ndim == 2 else Sensing(design, stored.shape[1:], design.order)


def as_sensing(X: Any, shape: object) -> Sensing:
    """Return the measurements for a stack of matrices, or for flattened ones and their shape."""
    design, sides = as_design_or_sensing(X), None if shape is None else as_shape(shape)
    if isinstance(design, Sensing):
        if sides in (None, design.shape):
            return design
        hint = "; X.transpose(0, 2, 1) would fit" if sides == design.shape[::-1] else ""
        raise ValueError(f"X has shape {design.stacked_shape}, but coef has shape {sides}{hint}")
    if sides is None:
        raise ValueError(
            f"X has shape {design.shape}: give it as (n, m1, m2), or pass shape=(m1, m2)"
        )
    if sides[0] * sides[1] != design.shape[1]:
        hint = "; use X[None] for one matrix" if design.shape == sides else ""
        raise ValueError(
            f"X has shape {design.shape}, but a matrix of shape {sides} flattens to "
            f"{sides[0] * sides[1]} columns{hint}"
        )
    return Sensing(design, sides, "C")
