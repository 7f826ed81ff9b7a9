"""The array types that all layers share."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.signedinteger[Any]]
Labels = NDArray[np.object_]

#: The relative spacing of float64.
EPSILON = float(np.finfo(np.float64).eps)


class Samples(NamedTuple):
    """The rows of some genotypes: their positions in the file, and their IDs."""

    rows: Indices
    family_ids: Labels
    ids: Labels
    ids_in_file: Labels


class Variants(NamedTuple):
    """The columns of some genotypes. ``means`` fill the missing calls, and are NaN if all are."""

    ids: Labels
    chromosomes: Labels
    positions: Indices
    counted_alleles: Labels
    other_alleles: Labels
    means: Floats


class ColumnLabels(NamedTuple):
    """What a result keeps in order to know its columns in another X."""

    names: Labels | None = None
    variants: Variants | None = None


class Moments(NamedTuple):
    """Each column's mean, and its norm after centring and before."""

    mean: Floats
    spread: Floats
    norm: Floats


#: ``X.T @ slope``, and the moments.
FirstSweep = tuple[Floats, Moments]


class Factors(NamedTuple):
    """The matrix ``U * s @ Vt``, with orthonormal columns in U and rows in Vt."""

    U: Floats
    s: Floats
    Vt: Floats

    @classmethod
    def zero(cls, shape: tuple[int, ...], dtype: Any = float) -> "Factors":
        """Return the zero matrix, with no triplets."""
        return cls(np.empty((shape[0], 0), dtype), np.empty(0), np.empty((0, shape[1]), dtype))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.U), self.Vt.shape[1]

    def leading(self, count: int | np.integer[Any]) -> "Factors":
        """Return the first ``count`` triplets."""
        return Factors(self.U[:, :count], self.s[:count], self.Vt[:count])

    def joined(self, other: "Factors") -> "Factors":
        """Return these triplets followed by the other's."""
        U, Vt = np.hstack([self.U, other.U]), np.vstack([self.Vt, other.Vt])
        return Factors(U, np.concatenate([self.s, other.s]), Vt)

    def toarray(self) -> Floats:
        """Form the matrix."""
        return self.U * self.s @ self.Vt
