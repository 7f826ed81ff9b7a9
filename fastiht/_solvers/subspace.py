"""The leading singular triplets, by Halko, Martinsson and Tropp's subspace iteration."""

import math
from contextlib import nullcontext
from functools import reduce
from typing import Any, Protocol

import numpy as np
import scipy.linalg
from scipy.linalg.blas import dnrm2
from scipy.linalg.lapack import dgeqrf, dgesdd, dorgqr, dsyevd

from fastiht._inputs.arrays import check_finite
from fastiht._kernels import pool
from fastiht._kernels.blas_limit import serial_blas
from fastiht._kernels.products import multiply
from fastiht._types import EPSILON, Factors, Floats

# LAPACK is quicker when the shorter side is below this, or this many times the block's width.
_SMALL_SIDE = 48
_SMALL_RATIO = 3
# From this side, a full SVD is worth the caller's BLAS threads.
_THREADED_SIDE = 500
# Random vectors beside the wanted ones: they speed convergence, and find what a start lacks.
_EXTRA = 4
# A start is dropped when a value that it gave falls short of the next estimate by this factor.
_MISLED = 0.8
# Below this side, a rotation costs more than a product, so a cold start takes twice as many
# unchecked products.
_CHEAP_SIDE = 500
# A warm start gets at least this many products when the extra vectors may be on the way to a
# direction that it lacks: when the best has reached this share of the last wanted value.
_WARY_PRODUCTS = 5
_RIVAL = 0.72
# A singular vector is assumed to shed at least a fiftieth of its error in each product.
_SLOWEST_RATE = 0.98
# A Gram matrix gives orthonormal vectors while their singular values span less than these
# ratios: to rounding for the wanted ones, and well enough to go on for the extra ones.
_GRAM_RANGE = 30
_GRAM_EXTRA_RANGE = 1e5
_MOST_BANDS = 4
_OVERFLOW = "the singular values of A overflow its data type; rescale A"


class Operator(Protocol):
    """A matrix A that can multiply a few vectors, each held in a row."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def precision(self) -> float:
        """The relative rounding in a product."""

    def times(self, vectors: Floats, transposed: bool) -> Floats:
        """Return ``vectors @ A.T``, or ``vectors @ A`` if ``transposed``."""

    def norm(self) -> float:
        """Return the Frobenius norm of A, or zero where that is not cheap."""


class Stored:
    """A contiguous float matrix as an `Operator`."""

    def __init__(self, matrix: Floats) -> None:
        self._matrix, self.shape = matrix, matrix.shape
        self.precision = float(np.finfo(matrix.dtype).eps)

    def times(self, vectors: Floats, transposed: bool) -> Floats:
        product = multiply(vectors, self._matrix if transposed else self._matrix.T)
        if not np.isfinite(product[-1]).all():  # this random vector meets every entry
            check_finite(self._matrix, "A")
            raise ValueError(_OVERFLOW)
        return product

    def norm(self) -> float:
        flat = self._matrix.ravel("K")
        squares = float(flat.dot(flat))
        info = np.finfo(flat.dtype)
        safe = float(info.tiny / info.eps) * flat.size < squares < math.inf
        return math.sqrt(squares) if safe else float(scipy.linalg.norm(flat, check_finite=False))


class Sparse:
    """A CSR array of float64 as an `Operator`, multiplied in bands of rows on the kernel pool."""

    precision = EPSILON

    def __init__(self, matrix: Any) -> None:
        self.shape, starts = matrix.shape, matrix.indptr
        # Each band sums into its own copy of a transposed product.
        tasks = min(pool.task_count(_EXTRA * matrix.nnz), _MOST_BANDS)
        self._bands = []
        for top, bottom in pool.split_lines(starts, tasks):
            band, part = type(matrix)((bottom - top, self.shape[1])), slice(*starts[[top, bottom]])
            # SciPy's constructor would copy these views.
            band.data, band.indices = matrix.data[part], matrix.indices[part]
            band.indptr = starts[top : bottom + 1] - starts[top]
            self._bands.append((slice(top, bottom), band))

    def times(self, vectors: Floats, transposed: bool) -> Floats:
        block, parts = np.ascontiguousarray(vectors.T), [vectors] * len(self._bands)

        def multiply_band(index: int, rows: slice, band: Any) -> None:
            parts[index] = block[rows].T @ band if transposed else (band @ block).T

        pool.run(multiply_band, [(index, *band) for index, band in enumerate(self._bands)])
        return reduce(np.add, parts) if transposed else np.hstack(parts)

    def norm(self) -> float:
        return 0.0


def orthonormal(vectors: Floats) -> Floats:
    """Return the Q of a tall matrix's QR factorisation."""
    return dorgqr(*dgeqrf(vectors)[:2], overwrite_a=True)[0]


def exact_svd(matrix: Floats, rank: int) -> Factors:
    """Return the best approximation of this rank, from LAPACK's full SVD."""
    with serial_blas(False) if min(matrix.shape) >= _THREADED_SIDE else nullcontext():
        U, s, Vt = np.linalg.svd(matrix.astype(np.float64, copy=False), full_matrices=False)
    return Factors(U[:, :rank].copy(), s[:rank], Vt[:rank].copy())


def truncate(
    matrix: Floats, rank: int, start: Floats | None, excess: float, seed: int = 0
) -> Factors:
    """Return an approximation whose squared error is within ``1 + excess`` times the least."""
    side, width = min(matrix.shape), _block_width(rank, start)
    if rank and side > max(_SMALL_SIDE, _SMALL_RATIO * width):
        # After this many products, the iteration has cost about as much as LAPACK would.
        factors, converged = iterate(
            Stored(matrix), rank, start, excess, 8 + 4 * side // width, seed
        )
        if converged:
            return factors
    check_finite(matrix, "A")
    if not rank:
        return Factors.zero(matrix.shape)
    factors = exact_svd(matrix, rank)
    if not np.isfinite(factors.s[0]):
        raise ValueError(_OVERFLOW)
    return factors


def iterate(
    A: Operator, rank: int, start: Floats | None, excess: float, most: int, seed: int = 0
) -> tuple[Factors, bool]:
    """Multiply a block of vectors by A and Aᵀ in turn, until little is left to gain.

    Each product shows the residual e of each triplet from the product before, and gains e² in
    captured energy. The triplet's error shrinks by a rate ρ ≈ (σ_extra / σ)² each time, so about
    e² ρ / (1 − ρ) remains. The iteration ends when that sums to ``excess`` times the squared error
    of the approximation, or unconverged after ``most`` products.
    """
    m2 = A.shape[1]
    width = min(_block_width(rank, start), *A.shape)
    block: Floats = np.random.default_rng(seed).standard_normal((width, m2))
    known = 0 if start is None else min(len(start), width)
    if start is not None:
        block[:known] = start[:known]
    if not known:
        # Random vectors are far off, so their first products need no check and no rotation.
        for transposed in (False, True) * (1 + (min(A.shape) < _CHEAP_SIDE)):
            block = A.times(block, transposed)
            block /= dnrm2(block.ravel("K")) or 1.0
    block = orthonormal(block.T).T

    product = A.times(block, False)
    scale = dnrm2(product.ravel("K")) or 1.0
    product /= scale
    # Hidden in this much energy, a direction that the start lacks may need more products to show.
    unseen = (m2 - known) * float(np.square(product[known:]).sum()) / max(1, width - known)
    s, outputs, inputs = _rotate(product, block, rank)
    norm = None
    for count in range(2, most + 1):
        product = A.times(outputs, count % 2 == 0)
        product /= scale
        residual = product[:rank] - s[:rank, None] * inputs[:rank]
        before = s
        s, outputs, inputs = _rotate(product, outputs, rank)
        if known and (before[:rank] < _MISLED * s[:rank] - 100 * A.precision * s[0]).any():
            # The start's other vectors may be exact but wrong, and would then never give way.
            return iterate(A, rank, None, excess, most, seed)
        remaining = _remaining(np.vecdot(residual, residual), before, s, A.precision)
        error = float(s[rank:].dot(s[rank:]))
        if remaining > excess * error:  # a lower bound on the error did not suffice
            norm = A.norm() / scale if norm is None else norm
            rounding = 100 * A.precision * norm * norm
            error = max(error, norm * norm - float(s[:rank].dot(s[:rank])) - rounding)
        converged = remaining <= excess * error + rank * (4 * A.precision * s[0]) ** 2
        clear = s[rank:][:1].sum() < _RIVAL * s[rank - 1] and unseen <= 2 * width * s[rank - 1] ** 2
        if converged and (count >= _WARY_PRODUCTS or not known or clear):
            break
    left, right = (inputs, outputs) if count % 2 == 0 else (outputs, inputs)
    return Factors(left[:rank].T.copy(), s[:rank] * scale, right[:rank].copy()), converged


def _block_width(rank: int, start: Floats | None) -> int:
    warm = start is not None and len(start) >= rank
    return rank + _EXTRA + (0 if warm else rank // 4)


def _rotate(product: Floats, inputs: Floats, rank: int) -> tuple[Floats, Floats, Floats]:
    """Return the SVD of a product: its values, its vectors, and the inputs that map to those."""
    squares, rotation, _ = dsyevd(product @ product.T)
    s, rotation = np.sqrt(np.abs(squares[::-1])), rotation[:, ::-1].T
    if s[0] < _GRAM_RANGE * s[rank - 1] and s[0] < _GRAM_EXTRA_RANGE * s[-1]:
        return s, rotation / s[:, None] @ product, rotation.copy() @ inputs
    outputs, s, rotation, _ = dgesdd(product.T, full_matrices=False)
    return s, outputs.T, rotation @ inputs


def _remaining(residuals: Floats, before: Floats, s: Floats, precision: float) -> float:
    """Estimate the energy that further products would add to the leading triplets."""
    rank = residuals.size
    if s.size == rank or not s[rank] > 0:  # the block spans all of A
        return 0.0
    now, then = s[:rank] ** 2, before[:rank] ** 2
    # The residuals are exact when small, but miss an extra vector that has overtaken the others.
    gains = np.maximum(residuals, now - then - 100 * precision * now[0])
    rate = np.minimum(s[(rank + s.size) // 2] ** 2 / now, _SLOWEST_RATE)
    # A vector that was far off gained nearly all its energy, which understates how far off it was.
    return float((gains * now).dot(rate / ((1 - rate) * (then + 1e-200))))
