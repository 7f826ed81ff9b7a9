"""X as a complex array in C order, which is read in place."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastiht._inputs.arrays import check_finite
from fastiht._inputs.complex_values import interleaved, paired
from fastiht._types import Floats, Indices, Moments
from fastiht.designs.backend import Backend
from fastiht.designs.dense import Dense
from fastiht.designs.embedded import Parts


class ComplexArray(Parts):
    """One pass serves both parts, since they lie side by side as the columns of a real array."""

    def __init__(self, array: NDArray[Any]) -> None:
        self._both = _Columns(array)
        super().__init__(self._both)
        self.shape = (2 * len(array), self._both.shape[1])
        self.stack = array.shape if array.ndim == 3 else None

    def _products(self, vectors: Floats) -> NDArray[Any]:
        return paired(self._both.sweep(vectors))

    def _take(self, indices: Indices) -> NDArray[Any]:
        return self._both.array.take(indices, axis=1).T

    def _moments(self, slopes: Floats, weights: Floats) -> list[list[Moments]]:
        return [
            [Moments(*(values[part::2] for values in moments)) for part in (0, 1)]
            for _, moments in self._both.weighted_sweep(slopes, weights)
        ]

    def _combine(self, product: Callable[[Backend, Floats], Floats], coef: Floats) -> Floats:
        conjugate = paired(coef).conj()
        parts = [product(self._both, interleaved(factor * conjugate)) for factor in (1, 1j)]
        return np.column_stack(parts).ravel()


class _Columns(Dense):
    """The real and imaginary part of each column in turn. Errors give positions in the array."""

    def __init__(self, array: NDArray[Any]) -> None:
        self._given, self.array = array, array.reshape(len(array), math.prod(array.shape[1:]))
        super().__init__(self.array.view(array.real.dtype))

    def refuse_nonfinite(self) -> None:
        check_finite(self._given, "X")
