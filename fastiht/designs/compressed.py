"""X as a SciPy sparse matrix, which is never made dense."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import scipy

from fastiht._inputs.arrays import as_float_entries, as_floats, refuse_entry
from fastiht._inputs.options import as_indices
from fastiht._kernels import pool
from fastiht._kernels.compressed import across_lines, along_lines, count_faults, find_places
from fastiht._types import Floats, Indices
from fastiht.designs.summed import Summed

# A stored entry costs as much as streaming this many dense ones.
_ENTRY_COST = 4
# A task that sums across lines has an output of its own, and so needs this many entries for each
# place in it.
_ENTRIES_PER_PLACE = 8

# Under this many multiply-adds, a dense Gram matrix is quicker than setting up SciPy's sparse one.
_SMALL_GRAM = 3e7


class Compressed(Summed):
    """CSR or CSC with float entries in order is used in place. Anything else is copied to that."""

    def __init__(self, matrix: Any) -> None:
        if matrix.ndim != 2:
            raise ValueError(f"X must have 2 dimensions, got shape {matrix.shape}")
        self.shape = matrix.shape
        if matrix.format not in ("csr", "csc"):
            matrix = as_float_entries(matrix, "X").tocsc()
        self._by_rows = matrix.format == "csr"
        if self._adopt(matrix):
            copy = matrix.astype(np.float64, copy=True)
            copy.has_canonical_format = copy.has_sorted_indices = False
            copy.sum_duplicates()
            self._adopt(copy)

    def forward(self, coef: Floats) -> Floats:
        return self._product(coef[None], self._by_rows)[0]

    def sweep(self, vectors: Floats) -> Floats:
        fours = range(0, len(vectors), 4)
        return _stacked([self._product(vectors[p : p + 4], not self._by_rows) for p in fours])

    def totals(self, slopes: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
        pairs = zip(slopes, np.ones(slopes.shape) if weights is None else weights, strict=True)
        totals = [self._product(np.stack([s, w, w]), not self._by_rows, True) for s, w in pairs]
        return np.zeros(self.shape[1]), _stacked(totals)

    def gram(self, indices: Indices, weights: Floats | None) -> Floats | None:
        if self.shape[0] * indices.size**2 < _SMALL_GRAM:
            return None
        rows, places, values = self._entries(indices)
        values = values if weights is None else values * np.sqrt(weights[rows])
        block = scipy.sparse.csc_array((values, (rows, places)), (self.shape[0], indices.size))
        return (block.T @ block).toarray()

    def gather(self, indices: Indices, center: Floats, scale: Floats, out: Floats) -> None:
        rows, places, values = self._entries(indices)
        spans = [slice(*span) for span in pool.split(len(out), pool.task_count(out.size))]
        pool.run(np.copyto, [(out[span], (0 - center * scale)[span, None]) for span in spans])
        out[places, rows] = (values - center[places]) * scale[places]

    def columns(self, indices: Indices) -> Floats:
        return self.gather_raw(as_indices(indices, "indices", self.shape[1], "columns")).T

    def refuse_nonfinite(self) -> None:
        bad = np.flatnonzero(~np.isfinite(self._data))
        lines, places = self._starts.searchsorted(bad, side="right") - 1, self._index[bad]
        rows, columns = (lines, places) if self._by_rows else (places, lines)
        for first in np.lexsort((columns, rows))[:1]:
            refuse_entry(
                "X", (rows[first], columns[first]), self._data[bad[first]], self.feature_names
            )

    def _adopt(self, matrix: Any) -> bool:
        """Take a matrix's arrays, and say whether any of its lines is out of order."""
        n_lines, self._n_places = self.shape if self._by_rows else self.shape[::-1]
        self._starts = starts = matrix.indptr.astype(np.int64)
        size = min(matrix.indices.size, matrix.data.size)
        if (
            starts.size != n_lines + 1
            or starts[0]
            or starts[-1] > size
            or (np.diff(starts) < 0).any()
        ):
            raise ValueError("X is not a valid sparse matrix: its indptr does not fit its entries")
        self._index, self._data = (
            np.require(array[: starts[-1]], requirements=["C", "A"]).view()
            for array in (matrix.indices, as_floats(matrix.data, "X"))
        )
        self._index.flags.writeable = self._data.flags.writeable = False
        self.dtype = self._data.dtype
        self.fullness = min(
            1, _ENTRY_COST * (1 + self._index.size) / max(1, n_lines * self._n_places)
        )
        spans = pool.split_lines(starts, pool.task_count(self._index.size))
        faults = np.zeros((len(spans), 2), np.int64)
        shared = (starts, self._index, self._n_places)
        pool.run(count_faults, [(*shared, out, *s) for out, s in zip(faults, spans, strict=True)])
        if faults[:, 0].any():
            raise ValueError("X is not a valid sparse matrix: it has indices outside its shape")
        return bool(faults[:, 1].any())

    def _product(self, vectors: Floats, along: bool, squares: bool = False) -> Floats:
        """Return the products with up to four vectors."""
        tasks, size = pool.task_count(_ENTRY_COST * self._index.size), self._index.size
        lanes = np.zeros((vectors.shape[1], 1 if len(vectors) == 1 else 4))
        lanes[:, : len(vectors)] = vectors.T
        kernel: Callable[..., None] = along_lines if along else across_lines
        if along:
            layers = [np.empty((self._starts.size - 1, lanes.shape[1]))] * tasks
        else:
            tasks = min(tasks, max(2, size // self._n_places // _ENTRIES_PER_PLACE // 2 * 2))
            layers = [np.zeros((self._n_places, lanes.shape[1])) for _ in range(tasks)]
        shared = (self._starts, self._index, self._data, lanes, squares)
        spans = pool.split_lines(self._starts, tasks)
        pool.run(kernel, [(*shared, o, *s) for o, s in zip(layers, spans, strict=True)])
        total = layers[0] if along else reduce(operator.iadd, layers)
        return np.ascontiguousarray(total.T[: len(vectors)])

    def _entries(self, indices: Indices) -> tuple[Indices, Indices, Floats]:
        """Return the row, the position in ``indices`` and the value of these columns' entries."""
        if self._by_rows:
            listed = self._find(indices)
            listed = listed[self._index[listed].argsort(kind="stable")]
            columns = self._index[listed]
            first, last = columns.searchsorted(indices), columns.searchsorted(indices, "right")
        else:
            first, last = self._starts[indices], self._starts[indices + 1]
        places = np.arange(indices.size).repeat(last - first)
        found = np.arange(places.size) + (last - (last - first).cumsum())[places]
        found = listed[found] if self._by_rows else found
        rows = (
            self._starts.searchsorted(found, "right") - 1 if self._by_rows else self._index[found]
        )
        return rows, places, self._data[found].astype(np.float64)

    def _find(self, indices: Indices) -> Indices:
        """Return the entries at these places."""
        wanted = np.zeros(self._n_places, bool)
        wanted[indices] = True
        spans = pool.split(self._index.size, pool.task_count(self._index.size))
        parts: dict[int, Indices] = {}

        def find(first: int, last: int) -> None:
            found = np.empty(0, np.int64)
            count = 64 + 2 * (last - first) * indices.size // wanted.size
            while count > found.size:
                found = np.empty(count, np.int64)
                count = find_places(self._index, wanted, found, first, last)
            parts[first] = found[:count]

        pool.run(find, spans)
        return np.concatenate([parts[first] for first, _ in spans])


def _stacked(parts: list[Floats]) -> Floats:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
