"""X as an array in memory, or mapped from a file."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastiht._inputs.arrays import check_finite
from fastiht._kernels import products
from fastiht._kernels.products import Fused
from fastiht._types import Floats, Indices
from fastiht.designs.summed import Summed

#: The types that the kernels read as they are.
NATIVE_TYPES = frozenset(map(np.dtype, ("float64", "float32", "int8", "uint8", "bool")))


class Dense(Summed):
    """A contiguous matrix of a native type, which is neither copied nor written to."""

    def __init__(self, stored: NDArray[Any]) -> None:
        """Take a matrix, or a stack of matrices, each of which is flattened in its own order."""
        self._stored = stored
        self._matrix = self._flattened(stored).view(
            np.uint8 if stored.dtype == bool else stored.dtype
        )
        self.shape = self._matrix.shape
        self._matrix.setflags(write=False)  # Numba would compile once more for a writable array
        self.dtype = np.float64 if stored.itemsize == 8 else np.float32

    def forward(self, coef: Floats) -> Floats:
        return products.adjoint(self._matrix.T, coef[None])[0]

    def columns(self, indices: Indices) -> Floats:
        return (
            self._matrix.take(indices, axis=1)
            if self._matrix.flags.c_contiguous
            else self._matrix[:, indices]
        )

    def sweep(self, vectors: Floats) -> Floats:
        return products.adjoint(self._matrix, vectors)

    def sparse_adjoint(self, slope: Floats) -> Floats:
        if not self._matrix.flags.c_contiguous:  # every cache line would be read all the same
            return self.adjoint(slope)
        return products.adjoint_of_rows(self._matrix, slope, slope.nonzero()[0])

    def totals(self, slopes: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
        origin = self._matrix[0].astype(np.float64)
        return origin, products.adjoint_and_moments(self._matrix, slopes, weights)

    def fused_sweep(self, coef: Floats, code: int, y: Floats) -> Fused | None:
        return (
            products.fused_gradient(self._matrix, coef, code, y)
            if self._matrix.flags.c_contiguous
            else None
        )

    @property
    def rows_in_memory(self) -> Floats | None:
        return self._matrix if self._matrix.flags.c_contiguous else None

    def gather(self, indices: Indices, center: Floats, scale: Floats, out: Floats) -> None:
        products.gather(self._matrix, indices, center, scale, out)

    def refuse_nonfinite(self) -> None:
        check_finite(self._stored, "X", self.feature_names)


def is_native(array: NDArray[Any]) -> bool:
    return array.dtype in NATIVE_TYPES and array.flags.forc and array.flags.aligned
