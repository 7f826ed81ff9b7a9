"""Safe bounds on the gradient between sweeps."""

import numpy as np
from scipy.linalg.blas import dnrm2

from fastiht._types import Floats, Indices
from fastiht.designs import Design

# The most swept vectors remembered. Each costs one row's worth of X's memory.
_MEMORY = 8
# Bounds are widened by this share of the slope's norm, for the rounding in the sweeps.
_ROUNDING = 1e-11


class Screen:
    """Bounds ``X.T @ slope`` for any slope, from the sweeps made so far.

    Write the slope as a combination of the swept vectors plus a remainder e. The combination's
    product with X is known, and by Cauchy-Schwarz e adds at most ‖xⱼ‖ ‖e‖ to entry j. The slopes
    of a converging run soon lie close to the span of the earlier ones, so e shrinks much faster
    than the distance to the last swept slope.
    """

    def __init__(self, design: Design, slope: Floats) -> None:
        self.first_gradient, moments = design.first_sweep(slope)
        self.n_sweeps = 1
        self._design = design
        self._norms = moments.norm
        self._widest = float(self._norms.max())
        self._basis = np.empty((_MEMORY, slope.size))
        self._products = np.empty((_MEMORY, self._norms.size))
        self._restart(slope, self.first_gradient)
        # The last estimate: its slope, the columns left out, and its largest other entry.
        self._anchor, self._excluded, self._peak = slope, np.empty(0, np.int64), np.inf

    def sweep(self, slope: Floats) -> Floats:
        """Return ``X.T @ slope``, at the cost of one sweep."""
        known, gradient = self._estimate(slope)
        remainder = slope - known
        size = dnrm2(remainder)
        if size > 0:
            direction = remainder / size
            product = self._design.sweep(direction[None])[0]
            self.n_sweeps += 1
            gradient += size * product
            if self._size == _MEMORY or size < _ROUNDING * dnrm2(slope):
                self._restart(slope, gradient)
            else:
                self._basis[self._size], self._products[self._size] = direction, product
                self._size += 1
        return gradient

    def suspects(self, slope: Floats, level: float, excluded: Indices) -> tuple[Indices, Floats, Floats]:
        """Return the columns, ``excluded`` aside, whose gradient may reach ``level`` in magnitude.

        The lower and upper bounds on those magnitudes follow.
        """
        rounding = _ROUNDING * dnrm2(slope)
        if (
            excluded is self._excluded
            and self._peak + self._widest * (dnrm2(slope - self._anchor) + rounding) < level
        ):
            return excluded[:0], slope[:0], slope[:0]
        known, gradient = self._estimate(slope)
        size = np.abs(gradient)
        size[excluded] = -np.inf
        self._anchor, self._excluded, self._peak = known, excluded, float(size.max())
        radius = self._norms * (dnrm2(slope - known) + rounding)
        indices = (size + radius > level * (1 - _ROUNDING)).nonzero()[0]
        return indices, size[indices] - radius[indices], size[indices] + radius[indices]

    def _estimate(self, slope: Floats) -> tuple[Floats, Floats]:
        """Return the part of the slope in the span of the sweeps, and its product with X."""
        basis = self._basis[: self._size]
        weights = basis @ slope
        return weights @ basis, weights @ self._products[: self._size]

    def _restart(self, slope: Floats, gradient: Floats) -> None:
        size = dnrm2(slope) or 1.0
        self._basis[0], self._products[0] = slope / size, gradient / size
        self._size = 1
