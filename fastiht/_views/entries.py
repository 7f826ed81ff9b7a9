"""The observed entries of a matrix, as measurements of it."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import scipy
from scipy.linalg.blas import dnrm2

from fastiht._inputs.observed import Observed
from fastiht._kernels import pool
from fastiht._kernels.factored import entries_at
from fastiht._kernels.links import fused_entries
from fastiht._types import Floats, Indices
from fastiht.losses import Loss

# Each task sums into its own copy of the right factor, so it should have this many entries for
# each row of that factor.
_ENTRIES_PER_COLUMN = 32
# Slopes are clipped at this multiple of their root mean square.
_CLIP = 0.7


class Entries:
    """The observed entries, row by row.

    Attributes
    ----------
    n_sweeps : int
        The passes over them so far.
    coverage : (m1 + m2,)
        How well each row, and then each column, is observed, relative to the mean.
    used_shape : list of int
        The rows, and the columns, that have an entry.
    """

    n_sweeps = 0

    def __init__(self, observed: Observed) -> None:
        self.shape, self._starts, self._columns = observed.shape, observed.starts, observed.columns
        self.counts = np.diff(self._starts), np.bincount(self._columns, minlength=self.shape[1])
        self.used_shape = [int(np.count_nonzero(count)) for count in self.counts]
        self._apart = self._find_apart()  # now, while no solver holds memory
        self.coverage = np.concatenate([np.maximum(c, 1) / c.mean() for c in self.counts])

    def underobserved(self, rank: int) -> list[Indices]:
        """Return the rows, and the columns, whose other entries a fit of this rank cannot know.

        They have fewer entries than the rank, or no chain of entries links them to the main part.
        """
        pairs = zip(self.counts, self._apart, strict=True)
        return [((count < rank) | (apart & (rank > 0))).nonzero()[0] for count, apart in pairs]

    def determine(self, rank: int) -> bool:
        """Whether no row or column is underobserved at this rank."""
        return not any(lines.size for lines in self.underobserved(rank))

    def _find_apart(self) -> list[Any]:
        (m1, m2), n = self.shape, self._columns.size
        index: Any = np.int32 if max(n, m1 + m2) < 2**31 else np.int64
        starts = np.pad(self._starts, (0, m2), "edge").astype(index)
        links: Any = (np.ones(n), np.add(self._columns, m1, dtype=index), starts)
        graph = scipy.sparse.csr_array(links, (m1 + m2,) * 2)
        parts = scipy.sparse.csgraph.connected_components(graph, False)[1]
        return np.split(parts != np.bincount(parts).argmax(), [m1])

    def predictor(self, left: Floats, right: Floats) -> Floats:
        self.n_sweeps += 1
        return entries_at(left, right, self.positions(0), self._columns)

    def positions(self, axis: int) -> Indices:
        """Return each entry's row, or its column."""
        if axis:
            return self._columns
        return np.repeat(np.arange(self.shape[0], dtype=np.int32), self.counts[0])

    def column_sums(self, values: Floats) -> Floats:
        """Sum a value for each entry, by column."""
        return np.ones(self.shape[0]) @ self._matrix(values)

    def scaled(self, values: Floats, rows: Floats, columns: Floats) -> Floats:
        """Multiply a value for each entry by its row's factor and its column's, in place."""
        values *= np.repeat(rows, self.counts[0])
        values *= columns[self._columns]
        return values

    def lines(self, values: Floats, axis: int) -> tuple[Indices, Indices, Floats]:
        """Return a value for each entry in CSR form, or for ``axis=1`` in CSC form."""
        if not axis:
            return self._starts, self._columns, values
        starts, rows, order = self._by_column
        return starts, rows, values[order]

    @cached_property
    def _by_column(self) -> tuple[Indices, Indices, Indices]:
        n = self._columns.size
        matrix = self._matrix(np.arange(n, dtype=np.min_scalar_type(n))).tocsc()
        return (
            matrix.indptr.astype(np.int64),
            matrix.indices.astype(np.int32, copy=False),
            matrix.data,
        )

    def adjoint(self, slope: Floats) -> Any:
        self.n_sweeps += 1
        return self._matrix(slope)

    def _matrix(self, values: Any) -> Any:
        starts = self._starts.astype(np.int32) if values.size < 2**31 else self._starts
        return scipy.sparse.csr_array((values, self._columns, starts), self.shape)

    def steadied(self, slope: Floats) -> Floats:
        """Clip the slopes. With few entries in a row, the largest would make spiky directions."""
        limit = _CLIP * dnrm2(slope) / math.sqrt(slope.size)
        return slope.clip(-limit, limit)

    def factor_gradient(
        self, loss: Loss, left: Floats, right: Floats
    ) -> tuple[float, Floats, Floats]:
        """Return the deviance at ``left @ right.T``, and its half's gradients on the two."""
        if loss.code is None:
            point = loss.evaluate(self.predictor(left, right))
            gradient = self.adjoint(point.slope)
            return point.deviance, gradient @ right, gradient.T @ left
        self.n_sweeps += 1
        n, (m2, rank) = loss.y.size, right.shape
        tasks = min(pool.task_count(3 * n * rank), max(2, n // m2 // _ENTRIES_PER_COLUMN // 2 * 2))
        spans = pool.split_lines(self._starts, tasks)
        for_left, for_right = np.zeros(left.shape), np.zeros((tasks, m2, rank))
        deviances = np.zeros((tasks, 1))
        shared = (self._starts, self._columns, left, right, loss.code, loss.y, for_left)
        calls = [(*shared, for_right[t], deviances[t], *span) for t, span in enumerate(spans)]
        pool.run(fused_entries, calls)
        return float(deviances.sum()), for_left, for_right.sum(axis=0)
