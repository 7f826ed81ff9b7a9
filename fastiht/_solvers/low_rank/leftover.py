"""The directions that a completion still lacks, as its residuals show them."""

import math

import numpy as np

from fastiht._solvers.low_rank.noise import Noise
from fastiht._solvers.operators import Sparse
from fastiht._solvers.subspace import rough_svd
from fastiht._types import EPSILON, Factors, Floats, Indices
from fastiht._views.entries import Entries

# The passes that follow refine a direction, so this rough an SVD serves.
_EXCESS = 0.2
_MOST_PRODUCTS = 6
# A direction stands out at this multiple of the largest singular value under random signs.
_MARGIN = 1.05


class Leftover:
    """The residuals in units of their noise, with no entry or line left to dominate.

    Attributes
    ----------
    variance : float
        The variance of a change in the predictor that would explain them, in the columns' units.
    """

    def __init__(
        self, entries: Entries, noise: Noise, predictor: Floats, units: Floats, places: Indices
    ) -> None:
        """Take the columns' units, and their places in the random start of an SVD."""
        point, (rows, columns) = noise.sites(predictor), noise.variances
        residual = entries.scaled(point.residual, rows**-0.5, columns**-0.5)
        information = entries.column_sums(np.square(point.weight)) * units / columns
        typical = np.nanmedian(information / entries.counts[1])
        self.variance = float(residual.dot(residual) / residual.size / typical)
        del point
        self._damping = [(count + count.mean()) ** -0.5 for count in entries.counts]
        self._values = entries.scaled(entries.steadied(residual), *self._damping)
        self._entries, self._places = entries, places

    def leading(self, count: int) -> tuple[tuple[Floats, Floats], float]:
        """Return up to so many directions on each side, and the share that they explain."""
        svd = self._svd(self._values, count)
        explained = svd.s.dot(svd.s) / (self._values.dot(self._values) or 1)
        return self._directions(svd), explained

    def significant(self, count: int, rank: int) -> tuple[Floats, Floats]:
        """Return twice the directions that stand out from noise, and up to ``count``.

        This is Horn's parallel analysis. A fit of this rank has crowded the noise into fewer
        dimensions than random signs spread it over.
        """
        svd, shape = self._svd(self._values, count), self._entries.shape
        signs = np.random.default_rng(0).integers(2, size=self._values.size, dtype=np.int8) * 2 - 1
        edge = self._svd(self._values * signs, count).s[0]
        edge *= _MARGIN / math.sqrt(math.prod(1 - rank / side for side in shape))
        return self._directions(svd.leading(2 * np.count_nonzero(svd.s > edge)))

    def _svd(self, values: Floats, count: int) -> Factors:
        matrix = self._entries.adjoint(values)
        matrix.indices = self._places.astype(matrix.indices.dtype)[matrix.indices]
        U, s, Vt = rough_svd(Sparse(matrix), count, _EXCESS, _MOST_PRODUCTS)
        return Factors(U, s, Vt[:, self._places])

    def _directions(self, svd: Factors) -> tuple[Floats, Floats]:
        """Undo the damping of the lines, and give each direction a mean square of 1."""
        count = np.count_nonzero(svd.s > EPSILON**0.5 * svd.s[:1]) * (0 < self.variance < math.inf)
        U, _, Vt = svd.leading(count)
        left, right = U * self._damping[0][:, None], Vt.T * self._damping[1][:, None]
        return left / np.sqrt(np.square(left).mean(0)), right / np.sqrt(np.square(right).mean(0))
