"""Safe bounds on the gradient between sweeps."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dnrm2

from fastiht._types import Floats, Indices
from fastiht.designs import Design

# The most swept vectors remembered. Each costs as much memory as a row of X.
_MEMORY = 12
# A remainder below this share of its vector is rounding.
_NOTHING = 1e-15
# Bounds are widened by this share of the slope's norm, for the rounding in the sweeps.
_ROUNDING = 1e-11


class Bounds(NamedTuple):
    """The magnitude of each gradient entry lies within ``radius`` of ``size``."""

    size: Floats
    radius: Floats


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
        memory = max(1 + design.sweep_width, min(_MEMORY, slope.size // 16))
        self._basis = np.empty((memory, slope.size))
        self._products = np.empty((memory, self._norms.size))
        self._restart(slope, self.first_gradient)
        # The last estimate: its slope, the columns left out, and its largest other entry.
        self._anchor, self._held, self._peak = slope, np.empty(0, np.int64), np.inf

    def sweep(self, slope: Floats, forecasts: list[Floats]) -> Floats:
        """Return ``X.T @ slope``, from one sweep that also takes in guesses at later slopes."""
        if self._size + 1 + len(forecasts) > len(self._basis):
            self._restart(*self._estimate(slope))
        first = self._size
        for vector in (slope, *forecasts):
            remainder = vector
            for _ in range(2):  # the second projection removes the rounding of the first
                basis = self._basis[: self._size]
                remainder = remainder - basis @ remainder @ basis
            size = dnrm2(remainder)
            if _NOTHING * dnrm2(vector) < size < np.inf:
                self._basis[self._size] = remainder / size
                self._size += 1
        if self._size > first:
            self._products[first : self._size] = self._design.sweep(self._basis[first : self._size])
            self.n_sweeps += 1
        return self._estimate(slope)[1]

    def bounds(self, slope: Floats, level: float, held: Indices) -> Bounds | None:
        """Bound the gradient outside ``held``. Return None if none of it can reach ``level``."""
        rounding = _ROUNDING * dnrm2(slope)
        if held is self._held:
            distance = dnrm2(slope - self._anchor) + rounding
            if self._peak + self._widest * distance < level:
                return None
        known, gradient = self._estimate(slope)
        size = np.abs(gradient)
        size[held] = -np.inf
        self._anchor, self._held, self._peak = known, held, float(size.max())
        radius = self._norms * (dnrm2(slope - known) + rounding)
        return Bounds(size, radius) if (size + radius > level).any() else None

    def _estimate(self, slope: Floats) -> tuple[Floats, Floats]:
        """Return the part of the slope in the span of the sweeps, and its product with X."""
        basis = self._basis[: self._size]
        weights = basis @ slope
        return weights @ basis, weights @ self._products[: self._size]

    def _restart(self, slope: Floats, gradient: Floats) -> None:
        size = dnrm2(slope) or 1.0
        self._basis[0], self._products[0] = slope / size, gradient / size
        self._size = 1
