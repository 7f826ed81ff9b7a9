"""A view of a design with its columns centred and scaled, for which nothing is copied."""

import numpy as np

from fastiht._types import EPSILON, Floats, Indices
from fastiht.designs.base import Design, Moments

# A column whose spread is below this share of its mean is constant up to rounding.
_CONSTANT = 4 * EPSILON
# The reciprocal of a smaller norm could overflow.
_SMALLEST_NORM = 1e-300
# Sweeps only rank the columns, so float32 arithmetic serves float32 data. That holds while no
# mean exceeds this multiple of its standard deviation, and the norms stay inside this range.
_SINGLE_OFFSET = 30
_SINGLE_RANGE = 1e15


class Standardized:
    """``(X - center) * scale``, with columns of norm 1. A column with no variation becomes zero."""

    def __init__(self, design: Design, moments: Moments, centered: bool) -> None:
        d = design.shape[1]
        self._design = design
        self._centered = centered
        self.center = moments.mean if centered else np.zeros(d)
        self._uncentered, norm = moments.norm, moments.spread if centered else moments.norm
        floor = _CONSTANT * moments.norm + _SMALLEST_NORM if centered else _SMALLEST_NORM
        self.scale = 1 / np.where(norm > floor, norm, np.inf)
        self._single = (
            design.dtype == np.float32
            and (moments.norm * self.scale).max() < _SINGLE_OFFSET
            and max(norm.max(), self.scale.max()) < _SINGLE_RANGE
        )

    def sweep(self, vectors: Floats) -> Floats:
        """Return ``vectors @ X``, accurately enough to rank the columns."""
        if not self._single:
            return self.convert(self._design.sweep(vectors), vectors)
        size = np.abs(vectors).max(axis=1, keepdims=True) + _SMALLEST_NORM
        single = (vectors / size).astype(np.float32)
        return self.convert(self._design.sweep(single) * size, single * size)

    def convert(self, products: Floats, vectors: Floats) -> Floats:
        """Turn ``vectors @ X`` for the wrapped X into the same product for this design."""
        if self._centered:
            products = products - vectors.sum(axis=-1, keepdims=True) * self.center
        return products * self.scale

    def fill(self, indices: Indices, out: Floats) -> None:
        """Write these columns to the rows of ``out``."""
        self._design.gather(indices, self.center[indices], self.scale[indices], out)

    def resolution(self, indices: Indices) -> Floats:
        """Return the norm of the rounding error that each of these columns may carry."""
        precision = np.finfo(np.result_type(self._design.dtype, np.float32)).eps
        return float(precision) * self._uncentered[indices] * self.scale[indices]
