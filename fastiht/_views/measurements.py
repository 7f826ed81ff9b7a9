"""Linear measurements of a matrix: inner products with given matrices, or observed entries."""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy
from scipy.linalg.blas import dnrm2

from fastiht._inputs.observed import Observed
from fastiht._inputs.options import as_shape
from fastiht._kernels import pool
from fastiht._kernels.factored import entries_at
from fastiht._kernels.links import fused_entries
from fastiht._kernels.products import Fused
from fastiht._types import Floats, Indices
from fastiht.designs.backend import Backend
from fastiht.losses import Loss

# Each task sums into its own copy of the right factor, so it should have this many entries for
# each row of that factor.
_ENTRIES_PER_COLUMN = 32
# Slopes are clipped at this multiple of their root mean square.
_CLIP = 0.7
# A trial step with an entry this large has overflowed.
_OVERFLOW = 1e250


class FactorGradient(NamedTuple):
    """The deviance at ``left @ right.T``, and ``G @ right``, ``G.T @ left`` for gradient G."""

    deviance: float
    left: Floats
    right: Floats
    norm: float = math.inf  # of G, where some directions can be far stiffer than others


class Measurements(ABC):
    """A linear map from matrices of shape (m1, m2) to n predictors.

    Attributes
    ----------
    n_sweeps : int
        The passes over the measurements so far.
    coverage : (m1 + m2,) or None
        How well each row, and then each column, is measured, relative to the mean.
    """

    shape: tuple[int, int]
    n_sweeps = 0
    coverage: Floats | None = None

    @abstractmethod
    def predictor(self, left: Floats, right: Floats) -> Floats:
        """Return the measurements of ``left @ right.T``."""

    @abstractmethod
    def adjoint(self, slope: Floats) -> Any:
        """Return the gradient of shape (m1, m2) for these slopes, as an array or sparse array."""

    def steadied(self, slope: Floats) -> Floats:
        """Return slopes whose gradient best shows the directions that a fit lacks."""
        return slope

    def factor_gradient(self, loss: Loss, left: Floats, right: Floats) -> FactorGradient:
        """Return the loss and its gradients. A subclass does this in one pass where it can."""
        point = loss.evaluate(self.predictor(left, right))
        gradient = self.adjoint(point.slope)
        return FactorGradient(point.deviance, gradient @ right, gradient.T @ left)


class Sensing(Measurements):
    """Inner products with a stack of matrices, or with flattened ones of a given ``shape``."""

    def __init__(self, design: Backend, shape: object = None) -> None:
        given, sides = design.given_shape, None if shape is None else as_shape(shape)
        if design.stack and sides not in (None, given[1:]):
            hint = "; X.transpose(0, 2, 1) would fit" if sides == given[:0:-1] else ""
            raise ValueError(f"X has shape {given}, but coef has shape {sides}{hint}")
        if not design.stack and sides is None:
            raise ValueError(f"X has shape {given}: give it as (n, m1, m2), or pass shape=(m1, m2)")
        self.design, self.shape = design, sides or (given[1], given[2])
        self._order = design.order if design.stack else "C"
        if (size := math.prod(self.shape)) != design.shape[1]:
            hint = "; use X[None] for one matrix" if given == sides else ""
            raise ValueError(
                f"X has shape {given}, but a matrix of shape {sides} flattens to {size} "
                f"columns{hint}"
            )

    def predictor(self, left: Floats, right: Floats) -> Floats:
        return self.measure(left @ right.T)

    def measure(self, matrix: Floats) -> Floats:
        """Return the measurements of a dense matrix, and refuse an X that is not finite."""
        self.n_sweeps += 1
        return self.design @ matrix.ravel(self._order)

    def adjoint(self, slope: Floats) -> Floats:
        self.n_sweeps += 1
        return self.design.checked_adjoint(slope).reshape(self.shape, order=self._order)

    def gradient(self, loss: Loss, matrix: Floats) -> Fused:
        """Return the loss at a dense matrix, and its gradient, which is NaN on overflow."""
        coef = matrix.flatten(self._order)
        fused = None if loss.code is None else self.design.fused_sweep(coef, loss.code, loss.y)
        if fused is not None:
            self.n_sweeps += 1
            predictor, deviance, gradient = fused
            return Fused(predictor, deviance, gradient.reshape(self.shape, order=self._order))
        finite = np.abs(coef).max() < _OVERFLOW
        point = loss.evaluate(self.measure(matrix) if finite else np.full(loss.y.size, np.inf))
        finite = np.isfinite(point.deviance) and np.isfinite(point.slope).all()
        gradient = self.adjoint(point.slope) if finite else np.full(self.shape, np.nan)
        return Fused(point.predictor, point.deviance, gradient)

    def factor_gradient(self, loss: Loss, left: Floats, right: Floats) -> FactorGradient:
        _, deviance, gradient = self.gradient(loss, left.dot(right.T))
        norm = dnrm2(gradient.ravel("K"))
        return FactorGradient(deviance, gradient.dot(right), gradient.T.dot(left), norm)


class Entries(Measurements):
    """The observed entries of the matrix, row by row."""

    def __init__(self, observed: Observed) -> None:
        self.shape, self._starts, self._columns = observed.shape, observed.starts, observed.columns
        self.counts = np.diff(self._starts), np.bincount(self._columns, minlength=self.shape[1])
        self.used_shape = [int(np.count_nonzero(count)) for count in self.counts]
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

    @cached_property
    def _apart(self) -> list[Any]:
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

    def factor_gradient(self, loss: Loss, left: Floats, right: Floats) -> FactorGradient:
        if loss.code is None:
            return super().factor_gradient(loss, left, right)
        self.n_sweeps += 1
        n, (m2, rank) = loss.y.size, right.shape
        tasks = min(pool.task_count(3 * n * rank), max(2, n // m2 // _ENTRIES_PER_COLUMN // 2 * 2))
        spans = pool.split_lines(self._starts, tasks)
        for_left, for_right = np.zeros(left.shape), np.zeros((tasks, m2, rank))
        deviances = np.zeros((tasks, 1))
        shared = (self._starts, self._columns, left, right, loss.code, loss.y, for_left)
        calls = [(*shared, for_right[t], deviances[t], *span) for t, span in enumerate(spans)]
        pool.run(fused_entries, calls)
        return FactorGradient(float(deviances.sum()), for_left, for_right.sum(axis=0))
