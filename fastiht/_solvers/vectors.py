"""Lengths and directions of vectors, without overflow."""

import numpy as np
from scipy.linalg.blas import dnrm2

from fastiht._kernels.thresholding import TIE_MARGIN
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


def without_rounding(sums: Floats) -> Floats:
    """Return zero for each sum that is so small beside the largest that only rounding is left."""
    sizes = np.abs(sums)
    return np.where(sizes <= TIE_MARGIN * sizes.max(), 0, sums)
