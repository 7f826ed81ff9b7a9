"""Columns that are read once, for solves that ask for many of the same ones."""

import numpy as np

from fastiht._types import Floats, Indices
from fastiht.designs.backend import Backend
from fastiht.designs.dense import Dense

# So many entries are kept. The system gives the store no memory until it is written.
_MOST_ENTRIES = 2**23


class RememberedColumns:
    """Gathers as a design does. When its store is full, it forgets all and begins again."""

    def __init__(self, design: Backend) -> None:
        n, d = design.shape
        self._design, self._store = design, np.empty((min(d, _MOST_ENTRIES // n), n))
        self._places, self._size = np.full(d, -1), 0

    def gather(self, indices: Indices, center: Floats, scale: Floats, out: Floats) -> None:
        if not 0 < indices.size <= len(self._store):
            self._design.gather(indices, center, scale, out)
            return
        new = indices[self._places[indices] < 0]
        if self._size + new.size > len(self._store):
            self._places[:], self._size, new = -1, 0, indices
        if new.size:
            first, self._size = self._size, self._size + new.size
            self._design.gather_raw(new, self._store[first : self._size])
            self._places[new] = np.arange(first, self._size)
        Dense(self._store.T).gather(self._places[indices], center, scale, out)
