"""Weighted rows, and subsets of rows, as the solvers see them."""

import numpy as np

from fastiht._types import Floats, Indices

_MOST_REPEATS = 1e12


class Rows:
    """The rows of positive weight, each scaled by the root of its weight.

    Attributes
    ----------
    size : int
        How many there are.
    count : float
        How many observations they stand for: the sum of the weights if all are whole numbers,
        since these mean repeated rows, and otherwise ``size``.
    weights : (n,) or None
        The weights of all n rows, scaled so that they sum to ``size``.
    root : (size,) or None
        The scale of each row, unless all are 1.
    """

    def __init__(self, n: int, weights: Floats | None = None) -> None:
        self.n = self.size = n
        self.count: float = n
        self.weights: Floats | None = None
        self.root: Floats | None = None
        self._kept: Indices | None = None
        if weights is None:
            return
        relative = weights / weights.max()
        kept = relative.nonzero()[0]
        self.size, self._kept = kept.size, None if kept.size == n else kept
        self.count = float(weights.sum()) if are_counts(weights) else kept.size
        if (relative != 1).any():
            self.weights = relative * (kept.size / relative.sum())
            self.root = None if (relative[kept] == 1).all() else np.sqrt(self.weights[kept])

    def select(self, values: Floats) -> Floats:
        """Return these rows' entries along the last axis."""
        return values if self._kept is None else values.take(self._kept, axis=-1)

    def restrict(self, values: Floats) -> Floats:
        """Return these rows' entries along the last axis, scaled."""
        return self.select(values) if self.root is None else self.select(values) * self.root

    def lift(self, vectors: Floats) -> Floats:
        """Apply the transpose of `restrict`."""
        scaled = vectors if self.root is None else vectors * self.root
        if self._kept is None:
            return scaled
        lifted = np.zeros((*vectors.shape[:-1], self.n))
        lifted[..., self._kept] = scaled
        return lifted


def are_counts(weights: Floats) -> bool:
    """Whether weights could mean repeated rows. Any float past 2⁵³ is whole, but counts nothing."""
    return bool((weights % 1 == 0).all() and weights.max() < _MOST_REPEATS)
