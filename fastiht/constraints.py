"""Constraints: which coefficients are allowed. They never see X or y."""

import math
from dataclasses import dataclass

import numpy as np

from fastiht._kernels.thresholding import TIE, TIE_MARGIN, TIED
from fastiht._types import Floats, Indices


@dataclass(frozen=True)
class Sparsity:
    """At most ``k`` *groups* are nonzero, and none is negative if ``positive``.

    ``groups`` numbers each column's group from 0. Without it, each column is a group of its own.
    """

    k: int
    positive: bool = False
    groups: Indices | None = None

    @property
    def is_plain(self) -> bool:
        return not self.positive and self.groups is None

    def resized(self, k: int) -> "Sparsity":
        return Sparsity(k, self.positive, self.groups)

    def group_of(self, columns: Indices) -> Indices:
        """Return the group of each column."""
        return columns if self.groups is None else self.groups[columns]

    def count(self, columns: Indices) -> int:
        """Return the number of groups that these distinct columns belong to."""
        return columns.size if self.groups is None else np.unique(self.groups[columns]).size

    def most_columns(self) -> int:
        """Return the size of the largest support."""
        if self.groups is None:
            return self.k
        return int(np.sort(np.bincount(self.groups))[::-1][: self.k].sum())

    def scores(self, values: Floats) -> Floats:
        """Return, for each column, the norm of what the projection could keep of its group."""
        scores = self._group_scores(values)
        return scores if self.groups is None else scores[self.groups]

    def whole(self, columns: Indices) -> Indices:
        """Return these columns with the rest of their groups."""
        return columns if self.groups is None else _columns_of(self.groups[columns], self.groups)

    def select(self, values: Floats) -> Indices:
        """Return the sorted positions that the projection of ``values`` keeps.

        Magnitudes that agree to about 11 digits tie, and ties go to the lowest index.
        """
        kept = largest((self._group_scores(values).view(np.int64) + TIE // 2) // TIE, self.k)
        if self.groups is not None:
            kept = _columns_of(kept, self.groups)
        return kept[values[kept] > 0] if self.positive else kept

    def truncate(self, values: Floats) -> Floats:
        """Return the projection: a copy of ``values`` that is zero outside what `select` keeps."""
        kept, truncated = self.select(values), np.zeros(values.size)
        truncated[kept] = values[kept]
        return truncated

    def _group_scores(self, values: Floats) -> Floats:
        sizes = np.maximum(values, 0) if self.positive else np.abs(values)
        if self.groups is None:
            return sizes
        peak = sizes.max() or 1.0
        return peak * np.sqrt(np.bincount(self.groups, np.square(sizes / peak)))

    def entry_level(self, values: Floats) -> float:
        """Return the magnitude that one more entry needs, at least, under plain sparsity."""
        if values.size < self.k:
            return 0.0
        if not self.k:
            return np.inf
        return TIED * float(np.partition(np.abs(values), -self.k)[-self.k])


def _columns_of(wanted: Indices, groups: Indices) -> Indices:
    chosen = np.zeros(groups.size, bool)
    chosen[wanted] = True
    return chosen[groups].nonzero()[0]


def largest(scores: Floats | Indices, count: int) -> Indices:
    """Return the sorted positions of the ``count`` highest scores.

    Floats that agree to about 11 digits tie, and ties go to the lowest index.
    """
    if not 0 < count < scores.size:
        return np.arange(min(count, scores.size))
    level = np.partition(scores, -count)[-count]
    margin = TIE_MARGIN * abs(level) if scores.dtype.kind == "f" and math.isfinite(level) else 0
    chosen = (scores >= level - margin).nonzero()[0]
    surplus = chosen.size - count
    if surplus > 0:
        return np.delete(chosen, (scores[chosen] <= level + margin).nonzero()[0][-surplus:])
    return chosen
