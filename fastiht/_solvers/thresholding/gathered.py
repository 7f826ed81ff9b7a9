"""A changing set of X's columns, kept side by side in memory."""

import numpy as np

from fastiht._kernels import pool
from fastiht._kernels.products import combine
from fastiht._kernels.thresholding import TIED, step_and_truncate
from fastiht._types import Floats, Indices
from fastiht.constraints import Sparsity
from fastiht.designs import Backend


class GatheredColumns:
    """Columns of X, in no order. A column that stays is not read again.

    Attributes
    ----------
    indices : (m,)
        The columns held. A change replaces the array, so ``is`` shows whether there was one.
    """

    def __init__(self, design: Backend) -> None:
        self._design = design
        self.indices: Indices = np.empty(0, np.int64)
        self._buffer = self._columns = np.empty((0, design.shape[0]))

    def hold(self, wanted: Indices) -> None:
        """Hold just these columns, which may be listed twice."""
        new, old = set(wanted.tolist()), self.indices.tolist()
        missing = np.array(sorted(new.difference(old)), np.int64)
        size = len(new) - missing.size
        if size == len(old) == len(new):
            return
        # Fill the gaps with the last columns that stay, and gather the new ones after them.
        gaps = [position for position in range(size) if old[position] not in new]
        last = [position for position in range(size, len(old)) if old[position] in new]
        for gap, position in zip(gaps, last, strict=True):
            self._buffer[gap], old[gap] = self._buffer[position], old[position]
        if len(new) > len(self._buffer):
            self._buffer = np.empty(
                (min(2 * len(new), self._design.shape[1]), self._design.shape[0])
            )
            self._buffer[:size] = self._columns[:size]
        self.indices = np.concatenate([np.array(old[:size], np.int64), missing])
        self._columns = self._buffer[: len(new)]
        if missing.size:
            self._design.gather_raw(missing, self._columns[size:])

    def forward(self, coef: Floats) -> Floats:
        """Return ``X[:, indices] @ coef``."""
        return combine(coef, self._columns)

    def truncated_step(
        self, coef: Floats, slope: Floats, rate: float, constraint: Sparsity
    ) -> tuple[Floats, Floats, float]:
        """Return ``g = X[:, indices].T @ slope``, ``Trunc(coef − rate · g)``, and the entry level.

        That level is the magnitude of g at which a column outside would be kept too.
        """
        size, k = self.indices.size, constraint.k
        gradient, moved, truncated = np.zeros((3, size))
        if not (k and size):
            return gradient, truncated, 0.0 if k else np.inf
        shared = (self._columns, self.indices, slope, coef, rate, gradient, moved)
        spans = pool.split(size, pool.task_count(self._columns.size))
        heaps = [np.empty(min(k, bottom - top), np.int64) for top, bottom in spans]
        pool.run(step_and_truncate, [(*shared, h, *s) for h, s in zip(heaps, spans, strict=True)])
        kept = heaps[0]
        weakest = abs(moved[kept[0]])
        if len(heaps) > 1:
            kept = np.concatenate(heaps)
            kept = kept[self.indices[kept].argsort()]
            kept = kept[constraint.select(moved[kept])]
            weakest = np.abs(moved[kept]).min(initial=np.inf)
        truncated[kept] = moved[kept]
        return gradient, truncated, TIED * float(weakest) / rate if kept.size == k else 0.0
