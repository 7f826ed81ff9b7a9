"""Entries of a matrix that is held as two factors."""

import numpy as np

from fastiht._kernels import pool
from fastiht._kernels.compilation import kernel
from fastiht._types import Floats, Indices


def entries_at(left: Floats, right: Floats, rows: Indices, columns: Indices) -> Floats:
    """Return ``(left @ right.T)[rows, columns]``, for indices that are in range."""
    out = np.empty(rows.size)
    shared = (*(np.array(factor, order="C") for factor in (left, right)), rows, columns, out)
    spans = pool.split(rows.size, pool.task_count(rows.size * left.shape[1]))
    pool.run(_entries_at, [(*shared, *span) for span in spans])
    return out


@kernel
def _entries_at(
    left: Floats, right: Floats, rows: Indices, columns: Indices, out: Floats, first: int, stop: int
) -> None:
    for entry in range(first, stop):
        i, j, total = np.uint64(rows[entry]), np.uint64(columns[entry]), 0.0
        for a in range(left.shape[1]):
            total += left[i, a] * right[j, a]
        out[entry] = total
