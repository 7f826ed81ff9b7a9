"""A Gaussian X that is made anew from its seed at each use."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from fastiht._inputs.options import as_count, as_indices, check_dense_size
from fastiht._kernels import pool
from fastiht._kernels.gaussian import ROW_IN_GROUP, combine_strips, sweep_strips, write_strips
from fastiht._types import Floats, Indices
from fastiht.designs.summed import Summed

# A group of four rows is numbered by one 32-bit word.
LONGEST_SIDE = 2**34
# A strip holds up to this many groups, which keeps its work in the first cache. Two SIMD registers
# hold the step.
_STRIP_GROUPS = 256
_STRIP_STEP = 16
# Making an entry costs as much as streaming this many from cache.
_ENTRY_COST = 8
# A task makes at most about this many entries, so that Ctrl-C is prompt.
_TASK_ENTRIES = 2**26


class GaussianDesign(Summed):
    """An (n, d) matrix of independent standard Gaussians that is never stored.

    Entry (i, j) depends only on the seed, i and j. It is the same for every shape, thread count,
    processor and release, so measurements can be kept with nothing but the seed. Entries are
    float32 values within 2e-6 of an exact Box-Muller transform of Philox4x32-7, and reach 6.66 in
    magnitude. Products are summed in float64. ``X @ v`` makes only the columns where v is nonzero.

    Parameters
    ----------
    n, d : int
        The numbers of rows and of columns, each from 1 to 2³⁴.
    seed : int
        From 0 to 2⁶⁴ − 1.

    Examples
    --------
    >>> import fastiht, numpy as np
    >>> X = fastiht.GaussianDesign(200, 100_000, seed=7)
    >>> coef = np.zeros(100_000)
    >>> coef[[5, 70_000]] = 1, -2
    >>> fastiht.solve_sparse(X, X @ coef, 2).support
    array([    5, 70000])
    """

    def __init__(self, n: int, d: int, seed: int = 0) -> None:
        self.shape = (
            as_count(n, "n", least=1, most=LONGEST_SIDE),
            as_count(d, "d", least=1, most=LONGEST_SIDE),
        )
        self.seed = as_count(seed, "seed", most=2**64 - 1)

    def __repr__(self) -> str:
        return "GaussianDesign({}, {}, seed={})".format(*self.shape, self.seed)

    def forward(self, coef: Floats) -> Floats:
        strips, columns = self._strips(), np.flatnonzero(coef)
        weights = coef[columns].astype(np.float64, copy=False)
        bands, spans = _cuts(strips, columns, len(strips), columns.size)
        out = np.zeros((len(spans), len(strips), 4 * strips.shape[1]))
        self._run(
            combine_strips,
            [
                (strips[band], columns[span], weights[span], layer[band])
                for span, layer in zip(spans, out, strict=True)
                for band in bands
            ],
        )
        product = np.empty(self.shape[0] + 1)
        product[self._rows(strips)] = out.sum(axis=0)
        return product[:-1]

    def columns(self, indices: Indices) -> Floats:
        positions = as_indices(indices, "indices", self.shape[1], "columns")
        if positions.ndim != 1:
            raise ValueError(f"indices must have 1 dimension, got shape {positions.shape}")
        check_dense_size((self.shape[0], positions.size), "X[:, indices]", "take fewer columns")
        out = np.empty((positions.size, self.shape[0]))
        self._write(positions, out, 0)
        return out.T

    def last_rows(self, count: int) -> Floats:
        """Return ``X[n - count:]``, making no other rows."""
        n, d = self.shape
        out = np.empty((d, count))
        self._write(np.arange(d), out, n - count)
        return out.T

    def sparse_forward(self, coef: Floats) -> Floats:
        return self.forward(coef)

    def sweep(self, vectors: Floats) -> Floats:
        return self._sweep(vectors, len(vectors))

    def totals(self, slopes: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
        weights = np.ones(slopes.shape) if weights is None else weights
        totals = np.split(self._sweep(np.concatenate([slopes, weights]), 3 * len(slopes)), 3)
        return np.zeros(self.shape[1]), np.stack(totals, axis=1).reshape(-1, self.shape[1])

    def gather(self, indices: Indices, center: Floats, scale: Floats, out: Floats) -> None:
        self._write(indices, out, 0)
        out -= center[:, None]
        out *= scale[:, None]

    def refuse_nonfinite(self) -> None:
        """Do nothing: every entry is finite."""

    def _sweep(self, vectors: Floats, n_outputs: int) -> Floats:
        """Return the products, skipping groups of rows in which every vector is zero."""
        n = self.shape[0]
        padded = np.zeros((len(vectors), n // 4 * 4 + 4))
        padded[:, :n] = vectors
        strips = self._strips(np.flatnonzero(padded.any(axis=0).view(np.int32)))
        laid_out = np.ascontiguousarray(padded.take(self._rows(strips), axis=1).swapaxes(0, 1))
        columns = np.arange(self.shape[1])
        spans, bands = _cuts(strips, columns, columns.size, len(strips))
        out = np.zeros((len(bands), columns.size, n_outputs))
        self._run(
            sweep_strips,
            [
                (strips[band], columns[span], laid_out[band], layer[span])
                for band, layer in zip(bands, out, strict=True)
                for span in spans
            ],
        )
        return np.ascontiguousarray(out.sum(axis=0).T)

    def _write(self, columns: Indices, out: Floats, top: int) -> None:
        strips = self._strips(np.arange(top // 4, -(-self.shape[0] // 4)))
        spans, bands = _cuts(strips, columns, columns.size, len(strips))
        tiles = [(strips[band], columns[span], top, out[span]) for span in spans for band in bands]
        self._run(write_strips, tiles)

    def _strips(self, groups: Indices | None = None) -> Indices:
        """Cut these groups, or all, into equal strips. A group past the last row pads them."""
        total = -(-self.shape[0] // 4)
        listed = np.arange(total) if groups is None else groups
        count = max(1, -(-listed.size // _STRIP_GROUPS))
        strips = np.full((count, -(-listed.size // (count * _STRIP_STEP)) * _STRIP_STEP), total)
        strips.ravel()[: listed.size] = listed
        return strips

    def _rows(self, strips: Indices) -> Indices:
        """Return the row at each position of each strip, with n for the padding."""
        rows = np.hstack([4 * strips + row for row in ROW_IN_GROUP])
        return np.minimum(rows, self.shape[0])

    def _run(self, kernel: Callable[..., None], tiles: list[tuple[Any, ...]]) -> None:
        def work(strips: Indices, columns: Indices, *others: Any) -> None:
            words, entries = _scratch(4 * strips.shape[1])
            kernel(np.uint64(self.seed), strips, columns, words, entries, *others)

        pool.run(work, tiles)


def _cuts(
    strips: Indices, columns: Indices, kept: int, summed: int
) -> tuple[list[slice], list[slice]]:
    """Cut a pass into tasks: first the axis that is kept, since the other needs a copy per cut."""
    entries = 4 * strips.size * columns.size
    tasks = max(pool.task_count(_ENTRY_COST * entries), entries // _TASK_ENTRIES)
    along = max(1, min(tasks, kept))
    across = max(1, min(-(-tasks // along), summed))
    across += 1 < across < summed and along * across % 2  # an odd task would leave a thread idle
    return _slices(kept, along), _slices(summed, across)


def _scratch(size: int) -> tuple[Indices, Floats]:
    """Return room for the words and the entries, aligned so that no load spans two cache lines."""
    room = np.empty(2 * size + 16, np.int32)
    room = room[-room.ctypes.data % 64 // 4 :]
    return room[:size], room[size : 2 * size].view(np.float32)


def _slices(length: int, parts: int) -> list[slice]:
    return [slice(*ends) for ends in pairwise(length * p // parts for p in range(parts + 1))]
