"""Constraints: which coefficients are allowed. They never see X or y."""

from dataclasses import dataclass

import numpy as np

from fastiht._kernels.thresholding import TIE, TIED
from fastiht._types import Floats, Indices


@dataclass(frozen=True)
class Sparsity:
    """At most ``k`` coefficients are nonzero."""

    k: int

    def select(self, values: Floats) -> Indices:
        """Return the sorted positions that the projection of ``values`` keeps.

        Magnitudes that agree to about 11 digits tie, and ties go to the lowest index.
        """
        return largest((np.abs(values).view(np.int64) + TIE // 2) // TIE, self.k)

    def entry_level(self, values: Floats) -> float:
        """Return the magnitude that one more entry needs, at least, to be kept."""
        if values.size < self.k:
            return 0.0
        if not self.k:
            return np.inf
        return TIED * float(np.partition(np.abs(values), -self.k)[-self.k])


def largest(scores: Floats | Indices, count: int) -> Indices:
    """Return the sorted positions of the ``count`` highest scores. Ties go to the lowest index."""
    if not 0 < count < scores.size:
        return np.arange(min(count, scores.size))
    level = np.partition(scores, -count)[-count]
    chosen = (scores >= level).nonzero()[0]
    surplus = chosen.size - count
    if surplus > 0:
        return np.delete(chosen, (scores[chosen] == level).nonzero()[0][-surplus:])
    return chosen
