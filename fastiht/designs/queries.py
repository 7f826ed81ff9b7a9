"""The vectors that were put to an oracle, kept as a seed and a few sparse directions."""

import numpy as np
import scipy.sparse

from fastiht._types import FirstSweep, Floats, Indices
from fastiht.designs.backend import Backend
from fastiht.designs.gaussian import GaussianDesign


class Queries(Backend):
    """Some ``rows`` of a `GaussianDesign`, each with part of one direction taken out.

    Query i is ``g − (g @ w) * w``, where g is its Gaussian row and w is ``bends[batches[i]]``.
    """

    def __init__(
        self, seed: int, rows: Indices, batches: Indices, bends: scipy.sparse.csr_array
    ) -> None:
        self.shape = (rows.size, bends.shape[1])
        self._source = GaussianDesign(rows.max(initial=0) + 1, self.shape[1], seed)
        self._rows, self._bends = rows, bends
        self._bent = np.unique(bends.indices).astype(np.int64)
        along = np.zeros(rows.size)
        for part in np.array_split(self._bent, 1 + self._bent.size // 64):
            weights = bends[:, part].toarray()[batches]
            along += (self._source.columns(part)[rows] * weights).sum(axis=1)
        positions = (np.arange(rows.size), batches)
        self._along = scipy.sparse.csr_array((along, positions), (rows.size, bends.shape[0]))

    def __repr__(self) -> str:
        return "<{} queries of length {}>".format(*self.shape)

    def forward(self, coef: Floats) -> Floats:
        return self._source.forward(coef)[self._rows] - self._along @ (self._bends @ coef)

    def sweep(self, vectors: Floats) -> Floats:
        everywhere = np.zeros((len(vectors), self._source.shape[0]))
        everywhere[:, self._rows] = vectors
        return self._source.sweep(everywhere) - vectors @ self._along @ self._bends

    def columns(self, indices: Indices) -> Floats:
        taken = self._along @ self._bends[:, indices].toarray()
        return self._source.columns(indices)[self._rows] - taken

    def first_sweep(self, slope: Floats) -> FirstSweep:
        if self._source.shape != self.shape:
            return super().first_sweep(slope)
        product, moments = self._source.first_sweep(slope)
        product[self._bent], bent = self.measure(self._bent, slope[None], np.ones((1, slope.size)))[
            0
        ]
        for values, exact in zip(moments, bent, strict=True):
            values[self._bent] = exact
        return product, moments
