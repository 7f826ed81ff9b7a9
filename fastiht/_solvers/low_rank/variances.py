"""Variances of many lines, each pulled toward the others as far as the data allow.

This is the empirical Bayes of Smyth's moderated statistics: the spread of the log variances, less
what sampling explains, says how alike the true ones are.
"""

import numpy as np
import scipy

from fastiht._types import Floats, Indices

# The spread of the log variances and the weights that find it depend on each other.
_ROUNDS = 3
_LEAST_SPREAD = 1e-6


class Variances:
    """Estimates the variances of lines whose sums of squares have these degrees of freedom."""

    def __init__(self, freedom: Indices) -> None:
        self._freedom, half = freedom, np.maximum(freedom, 1) / 2
        self._bias = scipy.special.digamma(half) + np.log(2)
        self._sampling = scipy.special.polygamma(1, half)

    def in_logs(self, squares: Floats) -> tuple[Floats, float]:
        """Return the variances, pulled together in logs, and the variance of their true logs.

        That suits lines in different units. A sum of zero says nothing.
        """
        if not (known := (squares > 0) & (self._freedom > 0)).any():
            return np.ones(squares.size), _LEAST_SPREAD
        logs, spread = np.log(np.where(known, squares, 1)) - self._bias, 1.0
        for _ in range(_ROUNDS):
            weights = known / (self._sampling + spread)
            middle = weights.dot(logs) / weights.sum()
            excess = np.square(logs - middle) - self._sampling
            spread = max(np.square(weights).dot(excess) / weights.dot(weights), _LEAST_SPREAD)
        return np.exp(middle + known * spread / (self._sampling + spread) * (logs - middle)), spread

    def moderated(self, squares: Floats, least: float) -> Floats:
        """Return the variances under a shared prior, worth at ``least`` so many entries."""
        worth = max(least, 1 + 2 / self.in_logs(squares)[1])
        known = self._freedom > 0
        shares, squares = 1 / (self._freedom + worth), squares * known
        shared = squares.dot(shares) / self._freedom.dot(shares) if known.any() else 0.0
        for _ in range(_ROUNDS):
            shared = 1 / np.mean(1 / ((squares + worth * shared) * shares))
        return (squares + worth * shared) * shares
