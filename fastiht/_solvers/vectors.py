"""Lengths and directions of vectors, without overflow."""

import numpy as np
from scipy.linalg.blas import dnrm2

from fastiht._types import Floats


def norm(vector: Floats) -> float:
    """Return the Euclidean norm."""
    return float(dnrm2(vector)) if vector.size else 0.0


def unit(vector: Floats) -> Floats:
    """Return the vector over its norm, unless it is zero."""
    return vector / (norm(vector) or 1.0)


def direction_of(gradient: Floats) -> Floats:
    """Return an array over its largest magnitude. Ones stand in for a gradient of zeros."""
    return gradient / np.abs(gradient).max() if gradient.any() else gradient + 1
