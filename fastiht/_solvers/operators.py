"""Matrices as a truncated SVD sees them: through products with a few vectors."""

from functools import reduce
from typing import Any, Protocol

import numpy as np

from fastiht._inputs.arrays import check_finite
from fastiht._kernels import pool, products
from fastiht._types import Factors, Floats

OVERFLOW = "the singular values of A overflow its data type; rescale A"
# Each band of a sparse matrix sums into its own copy of a transposed product.
_MOST_BANDS = 4


class Operator(Protocol):
    """A real or complex matrix A that can multiply a few vectors, each held in a row."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def times(self, vectors: Floats, transposed: bool) -> Floats:
        """Return ``vectors @ A.T``, or ``vectors @ A.conj()`` if ``transposed``."""


class Stored:
    """A contiguous matrix. It is multiplied in double precision, whatever it is stored in."""

    def __init__(self, matrix: Floats) -> None:
        self._matrix, self.shape = matrix.view(), matrix.shape
        self._matrix.setflags(write=False)  # like X, so that the same compiled kernels serve

    def times(self, vectors: Floats, transposed: bool) -> Floats:
        if not np.iscomplexobj(self._matrix):
            product = products.adjoint(
                self._matrix if transposed else self._matrix.T, np.ascontiguousarray(vectors)
            )
        elif transposed:
            product = products.multiply(vectors.conj(), self._matrix).conj()
        else:
            product = products.multiply(vectors, self._matrix.T)
        if not np.isfinite(product[-1]).all():  # this vector meets every entry
            check_finite(self._matrix, "A")
            raise ValueError(OVERFLOW)
        return product


class Sparse:
    """A CSR array of float64, multiplied in bands of rows on the kernel pool."""

    def __init__(self, matrix: Any) -> None:
        self.shape, starts, self._bands = matrix.shape, matrix.indptr, []
        for top, bottom in pool.split_lines(starts, min(pool.task_count(matrix.nnz), _MOST_BANDS)):
            band, part = type(matrix)((bottom - top, self.shape[1])), slice(*starts[[top, bottom]])
            # SciPy's constructor would copy these views.
            band.data, band.indices = matrix.data[part], matrix.indices[part]
            band.indptr = starts[top : bottom + 1] - starts[top]
            self._bands.append((slice(top, bottom), band))

    def times(self, vectors: Floats, transposed: bool) -> Floats:
        block, parts = np.ascontiguousarray(vectors.T), [vectors] * len(self._bands)

        def multiply(index: int, rows: slice, band: Any) -> None:
            parts[index] = block[rows].T @ band if transposed else (band @ block).T

        pool.run(multiply, [(index, *band) for index, band in enumerate(self._bands)])
        return reduce(np.add, parts) if transposed else np.hstack(parts)


class Outside:
    """The part of a matrix that is orthogonal to some factors on both sides."""

    def __init__(self, matrix: Operator, factors: Factors) -> None:
        self._matrix, self.shape, self._bases = (
            matrix,
            matrix.shape,
            (factors.U.T, factors.Vt.conj()),
        )

    def times(self, vectors: Floats, transposed: bool) -> Floats:
        first, second = self._bases if transposed else self._bases[::-1]
        return without(self._matrix.times(without(vectors, first), transposed), second)


def without(vectors: Floats, basis: Floats) -> Floats:
    """Return the vectors' parts outside some orthonormal ones."""
    return vectors - vectors.dot(basis.T.conj()).dot(basis)
