"""What the moments of X say about a loss's curvature in the matrix."""

import math

import numpy as np
from numpy.typing import NDArray

from fastiht._solvers.low_rank.factors import flat
from fastiht._solvers.vectors import norm
from fastiht._types import EPSILON, Floats

# An entry is constant if it spreads by less than this share of its mean.
_CONSTANT = 1e3 * EPSILON
# Rows and columns are rescaled once their deviations span this ratio together.
_UNEQUAL_LINES = 2.5
# Entries are weighted singly once their mean variance is this multiple of the geometric mean.
_UNEQUAL_ENTRIES = 2
# That takes a dense system for all the factors' entries. It may have so many whatever X is, and
# otherwise cost so many multiply-adds for each entry of X.
_FEW_UNKNOWNS = 500
_SYSTEM_WORK = 1000
# The mean is stiff at this multiple of the curvature that sampling alone can give it.
_STIFF_MEAN = 10


class Metric:
    """The curvature ``root² (weights ∘ Δ + Σ stiffness[k] ⟨means[k], Δ⟩ means[k])`` along Δ.

    Δ is in the solver's matrix, which is ``rows[:, None] * coef * columns``.

    Attributes
    ----------
    lines : (rows, columns) or None
        None if they are alike.
    weights : (m1, m2) or None
        None if they are alike, and are then taken as 1.
    means, stiffness : (K, m1, m2) and (K,)
        Orthonormal directions: none, the mean of X, or its two parts if X is complex.
    overall : float
        The root of the mean curvature. Under ``weights``, ``root`` is the geometric mean instead.
    affordable : float
        The most unknowns for which a dense system under the weights is worth its cost.
    """

    def __init__(
        self, mean: Floats | None, spread: Floats, n: int, entries: float, psd: bool, rescale: bool
    ) -> None:
        """Take the mean of n rows, unless an intercept absorbs it, and the norms about their mean.

        ``entries`` is the cost of a sweep.
        """
        self.affordable = max(_FEW_UNKNOWNS, (_SYSTEM_WORK * entries) ** (1 / 3))
        if mean is not None:
            spread = np.where(spread > _CONSTANT * math.sqrt(n) * np.abs(mean), spread, 0)
            if not spread.any():
                spread = math.sqrt(n) * np.abs(mean)
                mean = None
        spread = np.hypot(spread, spread.T) / math.sqrt(2) if psd else spread
        varies = spread > 0
        logs = np.log(spread, np.zeros(spread.shape), where=varies)
        self.lines = _line_scales(logs, varies) if rescale else None
        if self.lines is not None:
            units = np.outer(*self.lines)
            spread, logs, mean = (
                spread / units,
                logs - np.log(units),
                None if mean is None else mean / units,
            )
        self.root = self.overall = norm(spread.ravel()) / math.sqrt(spread.size) or 1.0
        typical = math.exp(logs.sum(where=varies) / (varies.sum() or 1))
        excess = (self.root / typical) ** 2 / (varies.mean() or 1)
        self.weights = np.square(spread / typical) if excess > _UNEQUAL_ENTRIES else None
        self.root = self.root if self.weights is None else typical
        self.means, self.stiffness = np.empty((0, *spread.shape)), np.empty(0)
        if mean is not None:
            relative = norm(flat(mean / np.maximum(spread, self.root))) * math.sqrt(n)
            if relative > math.sqrt(_STIFF_MEAN * (1 + spread.size / n)):
                self._take_mean(mean * (math.sqrt(n) / self.root), psd)

    @property
    def is_stiff(self) -> bool:
        return self.weights is not None or self.stiffness.size > 0

    def along_means(self, matrix: Floats) -> Floats:
        return flat(self.means).reshape(len(self.means), flat(matrix).size) @ flat(matrix)

    def without_means(self, matrix: Floats) -> Floats:
        return matrix - np.tensordot(self.along_means(matrix), self.means, 1)

    def relaxed(self, gradient: Floats) -> Floats:
        """Return a gradient as if the means were no stiffer than the rest."""
        light = self.means if self.weights is None else self.means / np.maximum(self.weights, 1)
        light = flat(light).reshape(len(light), flat(gradient).size)
        system = np.diag(1 / self.stiffness) + light @ flat(self.means).reshape(light.shape).T
        return gradient - np.tensordot(
            np.linalg.solve(system, light @ flat(gradient)), self.means, 1
        )

    def _take_mean(self, mean: Floats, psd: bool) -> None:
        parts = np.array([mean.conj(), 1j * mean.conj()] if np.iscomplexobj(mean) else [mean])
        parts = (parts + parts.mT.conj()) / 2 if psd else parts
        turn, s, _ = np.linalg.svd(flat(parts).reshape(len(parts), -1), full_matrices=False)
        kept = s > 1
        self.means, self.stiffness = (
            np.tensordot(turn.T[kept] / s[kept, None], parts, 1),
            s[kept] ** 2,
        )


def _line_scales(logs: Floats, varies: NDArray[np.bool_]) -> tuple[Floats, Floats] | None:
    """Return each row's and each column's geometric mean, over that of all, if they differ much."""
    counts = varies.sum(1), varies.sum(0)
    middle = logs.sum() / (counts[0].sum() or 1)
    rows, columns = (
        (logs.sum(1 - axis) - middle * count) / np.maximum(count, 1)
        for axis, count in enumerate(counts)
    )
    unequal = np.ptp(rows) + np.ptp(columns) > math.log(_UNEQUAL_LINES)
    return (np.exp(rows), np.exp(columns)) if unequal else None
