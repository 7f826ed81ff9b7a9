"""Safe screening, after El Ghaoui and others: bounds on the gradient between sweeps."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dnrm2

from fastiht._solvers.thresholding.span import Span
from fastiht._types import Floats, Indices
from fastiht.designs import Backend

# The most swept vectors remembered. Each costs as much memory as a row of X.
_MEMORY = 12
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

    def __init__(self, design: Backend, slope: Floats) -> None:
        self.first_gradient, moments = design.first_sweep(slope)
        self.n_sweeps = 1
        self._design = design
        self._norms = moments.norm
        self._widest = float(self._norms.max())
        memory = max(1 + design.sweep_width, min(_MEMORY, slope.size // 16))
        self._span = Span(memory, slope.size, self._norms.size)
        self._span.add(slope, self.first_gradient)
        # The last estimate: its slope, the columns left out, and its largest other entry.
        self._anchor, self._held, self._peak = slope, np.empty(0, np.int64), np.inf

    def sweep(self, slope: Floats, forecasts: list[Floats]) -> Floats:
        """Return ``X.T @ slope``, from one sweep that also takes in guesses at later slopes."""
        span = self._span
        if span.room <= len(forecasts):
            span.size = 0
        first = span.size
        for vector in (slope, *forecasts):
            span.add(vector)
        if span.size > first:
            new = slice(first, span.size)
            span.products[new] = self._design.gradients(span.vectors[new])
            self.n_sweeps += 1
        return span.split(slope)[1]

    def bounds(self, slope: Floats, level: float, held: Indices) -> Bounds | None:
        """Bound the gradient outside ``held``. Return None if none of it can reach ``level``."""
        rounding = _ROUNDING * dnrm2(slope)
        if held is self._held:
            distance = dnrm2(slope - self._anchor) + rounding
            if self._peak + self._widest * distance < level:
                return None
        remainder, gradient = self._span.split(slope)
        size = np.abs(gradient)
        size[held] = -np.inf
        self._anchor, self._held, self._peak = slope - remainder, held, float(size.max())
        radius = self._norms * (dnrm2(remainder) + rounding)
        return Bounds(size, radius) if (size + radius > level).any() else None
