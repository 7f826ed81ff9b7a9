"""One factor of a matrix in variational Bayes: a Gaussian for each of its rows, and their prior."""

from functools import cache

import numpy as np
import scipy
from numpy.typing import NDArray

from fastiht._kernels import lines, pool
from fastiht._types import Floats, Indices

# Covariances are kept up to so many numbers, which stay in cache, and for so many lines at least.
# The others count by their sizes alone.
_KEPT_NUMBERS = 2**18
_LEAST_KEPT = 256
# This share of the diagonal keeps a prior invertible once some factor is the same in every line.
_JITTER = 1e-13
# One Newton step is exact but for rounding, which matters where there is next to no noise.
_REFINEMENTS = 2

_triangle = cache(np.tril_indices)


class Side:
    """The rows, or columns, under the prior N(``anchor[i] · centre``, ``units[i] · covariance``).

    Attributes
    ----------
    means : (m, rank)
        The posterior means.
    totals : (5, m)
        What the last `fit` found for each line; see `_kernels.lines`.
    """

    def __init__(
        self,
        seen: NDArray[np.bool_],
        slots: Indices,
        units: Floats | None = None,
        anchor: Floats | None = None,
    ) -> None:
        """Take which lines have entries, and the order in which their covariances are kept."""
        units = np.ones(seen.size) if units is None else units
        self._slots, self._anchor = slots, np.ones(seen.size) if anchor is None else anchor
        self.units, self._weights, self._count = units, seen / units, np.count_nonzero(seen)
        self.means, self.totals = np.empty((units.size, 0)), np.zeros((5, units.size))
        self.centre: Floats = np.empty(0)
        self.covariance = np.empty((0, 0))
        self._forget_covariances()

    @property
    def rank(self) -> int:
        return self.centre.size

    @property
    def freedom(self) -> Floats:
        """How many of each line's factors its entries determine."""
        return (self.rank - self.totals[lines.SIZE] / self.units).clip(0)

    def add(self, means: Floats, variance: float) -> None:
        """Add factors, whose priors have the spread of these means and this much more."""
        centre, apart = self._centred(means)
        spread = np.square(apart).sum(axis=0) / self._count + variance
        # A factor that starts alike in all lines could otherwise never come to vary.
        spread = spread + (not variance) * _JITTER * np.square(centre) * np.mean(
            self._weights * self._anchor**2
        )
        self.means, self.centre = np.hstack([self.means, means]), np.append(self.centre, centre)
        self.covariance = scipy.linalg.block_diag(self.covariance, np.diag(spread))
        self._forget_covariances()

    def _centred(self, means: Floats) -> tuple[Floats, Floats]:
        """Return the best centre for these means, and how far each is from it, in its units."""
        weights = self._weights * self._anchor
        centre = weights @ means / weights.dot(self._anchor)
        return centre, (means - np.outer(self._anchor, centre)) * np.sqrt(self._weights)[:, None]

    def _forget_covariances(self) -> None:
        """Count the means as certain, until the next `fit`."""
        self._kept: Floats = np.empty((0, self._packed))
        self._typical: Floats = np.zeros(self._packed)

    @property
    def _packed(self) -> int:
        return self.rank * (self.rank + 1) // 2

    def fit(
        self, entries: lines.Entries, noise: Floats, other: "Side", others_noise: Floats
    ) -> None:
        """Find each line's posterior, given the other side's."""
        rank, precision = self.rank, _inverse(self.covariance)
        pulls = (np.outer(self._anchor, self.centre) - self.means) @ precision / self.units[:, None]
        given = (other.means, others_noise**-0.5, other.totals[lines.SIZE], other._kept)
        kept = max(_LEAST_KEPT, _KEPT_NUMBERS // max(self._packed, 1))
        self._kept = np.empty((min(kept, self.units.size), self._packed))
        shared = (
            entries,
            (*given, other._slots, other._typical),
            (precision[_triangle(rank)], 1 / self.units, pulls, 1 / noise),
            (self.means, self._kept, self._slots, self.totals),
        )
        # A line costs as much as `rank` more entries would.
        work = entries[0] + rank * np.arange(entries[0].size)
        spans = pool.split_lines(work, pool.task_count(int(work[-1]) * (rank + 4) ** 2 // 4))
        sums = np.zeros((len(spans), self._packed))

        def task(summed: Floats, span: tuple[int, int]) -> None:
            lines.fit_lines(*shared, _scratch(rank), summed, *span)

        pool.run(task, [*zip(sums, spans, strict=True)])
        self._summed = sums.sum(axis=0)
        self._typical = self._summed / self.totals[lines.SIZE].dot(self._weights)

    def learn_prior(self) -> None:
        """Set the prior to the mean and covariance of the lines' posteriors."""
        self.centre, apart = self._centred(self.means)
        self.covariance = (apart.T @ apart + _unpacked(self._summed, self.rank)) / self._count

    def root_of_gram(self, weights: Floats) -> Floats:
        """Return R such that ``R @ R.T`` is the weighted mean square of the means."""
        scaled = self.means * np.sqrt(weights / weights.sum())[:, None]
        gram = scaled.T @ scaled
        norms = np.sqrt(gram.diagonal()) + 1e-300
        values, vectors = np.linalg.eigh(gram / norms / norms[:, None])
        return norms[:, None] * vectors * np.sqrt(values.clip(0))

    def turn(self, matrix: Floats, covariances: bool) -> None:
        """Multiply the factors by a matrix. Unless their ``covariances`` follow, `fit` must."""
        self.means, self.centre = self.means @ matrix, self.centre @ matrix
        self.covariance = matrix.T @ self.covariance @ matrix
        if covariances:
            full = _unpacked(np.vstack([self._typical, self._kept]), len(matrix))
            packed = np.ascontiguousarray((matrix.T @ full @ matrix)[(..., *_triangle(self.rank))])
            self._typical, self._kept = packed[0], packed[1:]


class RowModel:
    """The columns' posterior and the rows' prior, which complete a new row from its entries."""

    def __init__(self, rows: Side, columns: Side, noise: Floats, scale: float) -> None:
        self._prior, self._columns = (rows.centre, rows.covariance), columns
        self._noise, self._scale = noise, scale

    def complete(self, starts: Indices, index: Indices, y: Floats) -> Floats:
        """Return the posterior means of whole rows, for their entries in CSR form."""
        ones = np.ones(starts.size - 1)
        rows = Side(ones > 0, np.arange(ones.size))
        rows.add(np.tile(self._prior[0], (ones.size, 1)), 1)
        rows.centre, rows.covariance = self._prior
        entries = starts, index, y / self._scale, np.empty(0)
        for _ in range(_REFINEMENTS):
            rows.fit(entries, ones, self._columns, self._noise)
        return rows.means @ self._columns.means.T * self._scale


def _unpacked(packed: Floats, rank: int) -> Floats:
    full = np.empty((*packed.shape[:-1], rank, rank))
    rows, columns = _triangle(rank)
    full[..., rows, columns] = full[..., columns, rows] = packed
    return full


def _inverse(covariance: Floats) -> Floats:
    """Invert a covariance whose variances may differ by any factor."""
    norms = np.outer(deviations := np.sqrt(covariance.diagonal()), deviations)
    values, vectors = np.linalg.eigh(covariance / norms)
    return vectors / values.clip(_JITTER) @ vectors.T / norms


def _scratch(rank: int) -> tuple[Floats, Floats, Floats, Floats, Floats, Floats]:
    side, packed = rank + 1, rank * (rank + 1) // 2
    return (
        np.ones((packed + side, lines.LANES)),
        np.empty((side + 2, lines.LANES)),
        np.zeros((lines.SHORT, side, lines.LANES)),
        np.empty((lines.CHUNK, side)),
        np.empty((side, side)),
        np.empty(packed),
    )
