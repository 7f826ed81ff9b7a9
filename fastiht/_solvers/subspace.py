"""The leading singular triplets, by Golub and Kahan's Lanczos method on random blocks."""

import math
from contextlib import nullcontext

import numpy as np
import scipy.linalg
from scipy.linalg.lapack import dgeqrf, dgesdd, dorgqr, zgeqrf, zgesdd, zungqr

from fastiht._inputs.arrays import check_finite
from fastiht._kernels.bases import extend_basis
from fastiht._kernels.blas_limit import serial_blas
from fastiht._solvers.operators import OVERFLOW, Operator, Outside, Stored
from fastiht._types import EPSILON, Factors, Floats

# LAPACK is quicker when the shorter side is below this, or this many times the rank and a block.
_SMALL_SIDE = 48
_SMALL_RATIO = 3
# From this side, a full SVD is worth the caller's BLAS threads.
_THREADED_SIDE = 500
# A pass over the matrix takes this many vectors for little more than one. Narrow blocks need the
# fewest vectors in all, but more passes, so a block gains these many for so many wanted triplets.
_BLOCK = 4
_RANK_PER_BLOCK = 16
# Checking a start costs more than it saves below this rank, unless the excess is below this.
_WARM_RANK = 8
_WARM_EXCESS = 1e-4
# A block sees at most its width of equal singular values. Those within this ratio count as equal.
_CLUSTER = 0.85
# A triplet is taken to shed at least a fiftieth of its error in each product.
_SLOWEST_RATE = 0.98
# The SVD of the core costs the cube of its side. From a cold start the first is taken at this
# multiple of the rank, and each next one after this much growth.
_FIRST_CHECK = 1.7
_GROWTH = 1.1
# The random vectors sample the error that the triplets leave. This share of that estimate is safe.
_SAFE_SHARE = 0.4
# Four random vectors have so small a part along a given one, times √m2, once in 5,000 draws.
_UNLIKELY = 0.2


def orthonormal(vectors: Floats) -> Floats:
    """Return the Q of a tall matrix's QR factorisation."""
    factorise, form = (zgeqrf, zungqr) if vectors.dtype.kind == "c" else (dgeqrf, dorgqr)
    return form(*factorise(vectors)[:2], overwrite_a=True)[0]


def exact_svd(matrix: Floats, rank: int) -> Factors:
    """Return the best approximation of this rank, from LAPACK's full SVD."""
    double = matrix.astype(np.result_type(matrix, np.float64), copy=False)
    with serial_blas(False) if min(matrix.shape) >= _THREADED_SIDE else nullcontext():
        U, s, Vt = np.linalg.svd(double, full_matrices=False)
    return Factors(U[:, :rank].copy(), s[:rank], Vt[:rank].copy())


def truncate(
    matrix: Floats, rank: int, start: Floats | None, excess: float, seed: int = 0
) -> Factors:
    """Return an approximation whose squared error is within ``1 + excess`` times the least.

    A start, or a narrow block, may lack a direction. Where that could be, new random vectors must
    show that none is missing, or else a block wider than the rank begins again.
    """
    start = None if rank < _WARM_RANK and excess > _WARM_EXCESS else start
    side, generator = min(matrix.shape), np.random.default_rng(seed)
    if rank and side > max(_SMALL_SIDE, _SMALL_RATIO * (rank + _BLOCK)):
        A, most = Stored(matrix), max(side // 2, min(side, 8 * rank))
        known = (
            np.empty((0, A.shape[1]), matrix.dtype) if start is None else start[: 2 * rank].conj()
        )
        narrow = _BLOCK * (1 + rank // _RANK_PER_BLOCK * (not len(known))) + -len(known) % _BLOCK
        for given, width in (known, narrow), (known[:0], rank + _BLOCK + -rank % _BLOCK):
            space = _Krylov(A, given, width, generator, np.result_type(matrix, np.float64))
            if (allowed := space.converge(rank, excess, most, _SAFE_SHARE)) is None:
                break
            found = space.triplets(rank)
            doubtful = len(given) or space.is_clustered(rank)
            if not doubtful or _lacks_nothing(A, found, allowed, most, generator):
                return found
    check_finite(matrix, "A")
    if not rank:
        return Factors.zero(matrix.shape, np.result_type(matrix, np.float64))
    factors = exact_svd(matrix, rank)
    if not np.isfinite(factors.s[0]):
        raise ValueError(OVERFLOW)
    return factors


def rough_svd(A: Operator, rank: int, excess: float, products: int) -> Factors:
    """Return the leading triplets, as far as so many products find them.

    It stops once they lack ``excess`` of the next few's squares, however large the rest of A is.
    """
    width = min(rank + _BLOCK, *A.shape)
    space = _Krylov(
        A, np.empty((0, A.shape[1])), width, np.random.default_rng(0), np.dtype(np.float64)
    )
    space.converge(rank, excess, products // 2 * width, 0)
    return space.triplets(rank)


def _lacks_nothing(
    A: Operator, found: Factors, allowed: float, most: int, generator: "np.random.Generator"
) -> bool:
    """Whether, outside these triplets, A has no value that would gain the norm ``allowed``."""
    # Many values at the bar would gain as much as it stands above each of those found.
    squares = np.square(found.s[::-1] / (unit := found.s[0] or 1.0))
    bars = ((allowed / unit) ** 2 + squares.cumsum()) / np.arange(1, squares.size + 1)
    bar = math.sqrt(bars.min()) * unit
    probe = _Krylov(Outside(A, found), found.Vt[:0], _BLOCK, generator, found.Vt.dtype)
    return probe.rules_out(bar, most)


class _Krylov:
    """Orthonormal bases on both sides of A, which products with A and Aᴴ extend in turn."""

    def __init__(
        self,
        A: Operator,
        given: Floats,
        width: int,
        generator: "np.random.Generator",
        dtype: "np.dtype[np.inexact]",
    ) -> None:
        """Begin with the given vectors, and so many random ones."""
        self._A, self._random = A, slice(len(given), len(given) + width)
        self._bases = [np.empty((0, side), dtype) for side in A.shape]
        self._newest, self._count = [0, 0], 0  # the sizes of the last blocks; the products so far
        self._core = np.empty((0, 0), dtype)  # A in those bases
        self._extend(1, np.vstack([given, generator.standard_normal((width, A.shape[1]))]))

    def converge(self, rank: int, excess: float, most: int, trust: float) -> float | None:
        """Grow until little is left to gain, and return the root of the squared error allowed.

        The error is what the core leaves, or this ``trust`` times the random vectors' estimate. At
        ``most`` vectors it gives up, and returns None.
        """
        due = rank + 1.0 if self._random.start else _FIRST_CHECK * rank + _BLOCK
        while True:
            exact, size = not self._step(), min(self._core.shape)
            full = size >= most and self._count % 2 == 0
            if exact or full or (self._count > 1 and size >= due):
                _, s, Q = self._svd = self._decompose()
                shares, due = np.square(s / (s[0] or 1.0)), size * _GROWTH - _BLOCK
                tail = Q[self._random, rank:]
                sampled = np.vdot(tail, tail * shares[rank:]).real / len(tail)
                sampled *= trust * (self._A.shape[1] - self._random.start)
                allowed = excess * max(shares[rank:].sum(), sampled) + rank * (4 * EPSILON) ** 2
                if exact or self._remaining(shares, rank) <= allowed:
                    return math.sqrt(allowed) * s[0]
                if full:
                    return None

    def _remaining(self, shares: Floats, rank: int) -> float:
        """Estimate what further products would add to the leading ``shares``, the scaled squares.

        The triplets' weight on the newest block is what the last product gained, and that on the
        block before gives the rate. Gains can fall fast at first, but then only as the gap allows.
        """
        pairs = zip(self._svd[::2], self._newest, strict=True)
        weights = [np.abs(vectors[len(vectors) - new :, :rank]) for vectors, new in pairs]
        gains = [float(np.vecdot(w, w * shares[:rank]).sum()) for w in weights]
        last, before = gains if self._count % 2 else gains[::-1]
        gap = math.sqrt(1 - shares[: rank + _BLOCK - 1][-1] / (shares[:rank][-1] or 1))
        rate = (1 - gap) / (1 + gap)
        if self._count == 2 and self._random.start:  # a start's own energy was no gain
            rate = max(rate, 0.5)
        else:
            last, rate = max(last, before * rate), max(rate, last / (before or 1))
        return last * rate / (1 - min(rate, _SLOWEST_RATE))

    def is_clustered(self, rank: int) -> bool:
        """Whether a wanted value has as many equals as the first block could show."""
        s = self._svd[1]
        further = s[self._random.stop - 1 :][:rank]
        return bool((further >= _CLUSTER * s[: further.size]).any())

    def rules_out(self, bar: float, most: int) -> bool:
        """Grow until a singular value at the bar or above has shown, or would have.

        Its vector's part along the random start is at most a corner of the core's resolvent there.
        """
        while self._step() and len(self._core) <= most:
            P, s, Q = self._decompose()
            if not s[0] < bar:
                return not s[0]
            corner = Q[self._random] * (s / bar / (1 - np.square(s / bar))) @ P[-_BLOCK:].T.conj()
            if np.linalg.norm(corner) * math.sqrt(self._A.shape[1]) <= _UNLIKELY:
                return True
            self._step()
        return False

    def triplets(self, rank: int) -> Factors:
        (P, s, Q), (left, right) = self._svd, self._bases
        return Factors(left.T @ P[:, :rank], s[:rank], (Q[:, :rank].T @ right).conj())

    def _decompose(self) -> tuple[Floats, Floats, Floats]:
        svd = zgesdd if self._core.dtype.kind == "c" else dgesdd
        P, s, Qt, failed = svd(self._core, full_matrices=False)
        if failed and np.isfinite(self._core).all():  # divide and conquer can, on equal values
            (P, s, Qt), failed = scipy.linalg.svd(self._core, False, lapack_driver="gesvd"), False
        if failed or not s[0] < math.inf:
            raise ValueError(OVERFLOW)
        return P, s, Qt.T.conj()

    def _step(self) -> bool:
        """Make one more product, and say whether its side had room to grow."""
        side, (height, width) = self._count % 2, self._core.shape
        product = self._A.times(self._bases[1 - side][-self._newest[1 - side] :], bool(side))
        self._extend(side, product)
        core = np.zeros([len(basis) for basis in self._bases], self._core.dtype)
        core[:height, :width] = self._core
        if side:
            core[-len(product) :] = product.conj().dot(self._bases[1].T)
        else:
            core[:, -len(product) :] = self._bases[0].conj().dot(product.T)
        self._core, self._count = core, self._count + 1
        return self._newest[side] > 0

    def _extend(self, side: int, vectors: Floats) -> None:
        """Add to a basis what these vectors span outside it, and other vectors if that is less."""
        old = self._bases[side]
        basis = np.empty((min(len(old) + len(vectors), old.shape[1]), old.shape[1]), old.dtype)
        np.concatenate([old, vectors[: len(basis) - len(old)]], out=basis)
        extend_basis(basis, len(old))
        self._bases[side], self._newest[side] = basis, len(basis) - len(old)
