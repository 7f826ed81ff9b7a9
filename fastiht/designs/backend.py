"""What the solvers ask of a stored X. None of it is public."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastiht._inputs.arrays import as_floats, check_finite, refuse_entry
from fastiht._inputs.options import check_dense_size
from fastiht._kernels.products import Fused
from fastiht._types import ColumnLabels, FirstSweep, Floats, Indices, Moments, Variants
from fastiht.designs.base import Design

# Columns are read in blocks of about this many entries.
_BLOCK_ENTRIES = 2**19
# Up to this share of the columns is quicker to read singly than to sweep.
_FEW_COLUMNS = 0.02


class Backend(Design):
    """A real matrix with `forward`, `sweep` and `columns`. It may fuse the other methods' steps.

    Attributes
    ----------
    sweep_width : int
        How many vectors `sweep` takes for about the cost of one.
    fullness : float
        The share of the rows that a column amounts to, in a sweep's cost and in chance overlaps.
    is_matrix_free : bool
        Whether each column costs a product, and there are too many to read them all.
    parts : int
        2 for the real form of a complex X, which has twice its rows and columns.
    stack, order
        The shape (n, m1, m2) of a stack of matrices, and the order in which each is flattened.
    row_labels, variants
        A frame's index or the `Samples` of genotypes, and the variants of those.
    """

    sweep_width = 1
    fullness: float = 1.0
    is_matrix_free = False
    parts = 1
    stack: tuple[int, ...] | None = None
    order: Literal["C", "F"] = "C"
    row_labels: Any = None
    variants: Variants | None = None

    @property
    def given_shape(self) -> tuple[int, ...]:
        """The shape of the caller's X."""
        return self.stack or (self.shape[0] // self.parts, self.shape[1] // self.parts)

    @abstractmethod
    def sweep(self, vectors: Floats) -> Floats:
        """Return ``vectors @ X`` for ``vectors`` of shape (p, n), in at least their precision."""

    def single_sweep(self, vectors: Floats) -> Floats:
        """Do `sweep` in float32 where X is, with the vectors scaled to fit in it."""
        size = np.abs(vectors).max(axis=1, keepdims=True) + 1e-300
        return self.sweep((vectors / size).astype(np.float32)) * size

    def gradients(self, slopes: Floats) -> Floats:
        """Do `sweep` for the directions of steps, which need only the precision of X."""
        return self.sweep(slopes)

    def adjoint(self, slope: Floats) -> Floats:
        return self.gradients(slope[None])[0]

    def __matmul__(self, coef: ArrayLike) -> Floats:
        vector = as_floats(coef, "coef").astype(np.float64)
        if vector.shape != self.shape[1:]:
            raise ValueError(f"X has shape {self.shape}, but coef has shape {vector.shape}")
        check_finite(vector, "coef")
        product = self.forward(vector).astype(np.float64)
        if not np.isfinite(product).all():
            self.refuse_nonfinite()
            check_finite(product, "(X @ coef)")
        return product

    def toarray(self) -> Floats:
        check_dense_size(self.shape, "X", "pass the design itself, or take some of its columns")
        return self.gather_raw(np.arange(self.shape[1])).T

    def checked_adjoint(self, slope: Floats) -> Floats:
        """Return ``X.T @ slope``, and refuse an X that makes it NaN or infinite."""
        product = self.adjoint(slope)
        if not np.isfinite(product).all():
            self.refuse_nonfinite()
            check_finite(product, "(X.T @ slope)")
        return product

    def sparse_adjoint(self, slope: Floats) -> Floats:
        """Return ``X.T @ slope``, reading only the rows where slope is nonzero if that pays."""
        return self.adjoint(slope)

    def sparse_forward(self, coef: Floats) -> Floats:
        """Return ``X @ coef``, reading only the columns where coef is nonzero if they are few."""
        support, product = coef.nonzero()[0], np.zeros(self.shape[0])
        if self.is_matrix_free or support.size > 8 + _FEW_COLUMNS * coef.size:
            return self @ coef
        for part, block in self._blocks(support):
            product += block @ coef[support[part]]
        return product if np.isfinite(product).all() else self @ coef

    def first_sweep(self, slope: Floats) -> FirstSweep:
        """Return ``X.T @ slope`` and the column moments, and refuse entries that are not finite."""
        return self.weighted_sweep(slope[None], np.ones((1, slope.size)))[0]

    def weighted_sweep(self, slopes: Floats, weights: Floats) -> list[FirstSweep]:
        """Do `first_sweep` for each of several slopes, with the moments under its row weights."""
        return self.measure(np.arange(self.shape[1]), slopes, weights)

    def fused_sweep(self, coef: Floats, code: int, y: Floats) -> Fused | None:
        """Return the loss and its gradient at ``coef`` in one pass, or None if that takes two."""
        return None

    @property
    def rows_in_memory(self) -> Floats | None:
        """X as an array in C order, if it is one."""
        return None

    def check_adjoint(self) -> None:
        """Refuse an adjoint that does not match. Two products that read one store always do."""

    def gather_raw(self, indices: Indices, out: Floats | None = None) -> Floats:
        """Return ``X[:, indices].T``, neither centred nor scaled."""
        out = np.empty((indices.size, self.shape[0])) if out is None else out
        self.gather(indices, np.zeros(indices.size), np.ones(indices.size), out)
        return out

    def gather(self, indices: Indices, center: Floats, scale: Floats, out: Floats) -> None:
        """Write ``((X[:, indices] - center) * scale).T`` to ``out``."""
        for part, block in self._blocks(indices):
            out[part] = ((block - center[part]) * scale[part]).T

    def gram(self, indices: Indices, weights: Floats | None) -> Floats | None:
        """Return these columns' weighted Gram matrix, if that beats forming it from `gather`."""
        return None

    def measure(self, indices: Indices, slopes: Floats, weights: Floats) -> list[FirstSweep]:
        """Do `weighted_sweep` on some columns, from their entries: slowly, but at any magnitude."""
        found = np.empty((len(slopes), 4, indices.size))
        for part, block in self._blocks(indices):
            if not np.isfinite(block).all():
                self.refuse_nonfinite()
            for out, slope, weight in zip(found, slopes, weights, strict=True):
                out[0, part], out[1:, part] = slope @ block, _moments(block, weight)
        return [(product, Moments(*moments)) for product, *moments in found]

    def refuse_nonfinite(self) -> None:
        """Raise an error that names the first NaN or infinity in X, if there is one."""
        suspects = self._suspects()
        for part, block in self._blocks(suspects):
            for i, j in np.argwhere(~np.isfinite(block))[:1]:
                position = (i // self.parts, suspects[part][j] // self.parts)
                refuse_entry("X", position, block[i, j], self.feature_names)

    def labels(self) -> ColumnLabels:
        """Return the columns' labels for a result to keep."""
        names = None if self.feature_names is None else np.fromiter(self.feature_names, object)
        return ColumnLabels(names, self.variants)

    def _flattened(self, stored: NDArray[Any]) -> NDArray[Any]:
        """Return an array as a matrix, with no copy, and note how any stack was flattened."""
        self.stack = stored.shape if stored.ndim == 3 else None
        self.order = "C" if stored.flags.c_contiguous else "F"
        return stored.reshape((len(stored), math.prod(stored.shape[1:])), order=self.order)

    def _suspects(self) -> Indices:
        """Return the columns that may hold a NaN or an infinity."""
        return np.arange(0 if self.is_matrix_free else self.shape[1])

    def _blocks(self, indices: Indices) -> Iterator[tuple[slice, Floats]]:
        width = 1 + _BLOCK_ENTRIES // max(self.shape[0], 1)
        for start in range(0, indices.size, width):
            part = slice(start, start + width)
            yield part, self.columns(indices[part]).astype(np.float64, copy=False)


def _moments(columns: Floats, weights: Floats) -> Moments:
    if not weights.all():
        columns, weights = columns[weights > 0], weights[weights > 0]
    size, origin, total = np.abs(columns).max(axis=0), columns[weights.argmax()], weights.sum()
    size[size == 0] = 1
    shifted = (columns - origin) / size  # exactly zero for a constant column
    middle = weights @ shifted / total
    mean, spread = origin + middle * size, np.sqrt(weights @ np.square(shifted - middle)) * size
    return Moments(mean, spread, np.hypot(spread, mean * np.sqrt(total)))
