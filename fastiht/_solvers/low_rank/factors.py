"""A matrix held as ``left @ right.T``, and the geometry that makes steps on it well scaled."""

import math
from functools import cache, cached_property

import numpy as np
from scipy.linalg.lapack import dgejsv, dposv

from fastiht._solvers.subspace import exact_svd, orthonormal, truncate
from fastiht._types import Factors, Floats

# The excess squared error allowed in truncating a dense start.
_START_EXCESS = 1e-3

_identity = cache(np.eye)


class Factored:
    """The two factors, stacked in one array of shape (m1 + m2, rank)."""

    def __init__(self, stacked: Floats, m1: int) -> None:
        self.stacked, self.left, self.right = stacked, stacked[:m1], stacked[m1:]
        self.left_gram, self.right_gram = self.left.T.dot(self.left), self.right.T.dot(self.right)
        self.norm = math.sqrt(abs(np.vdot(self.left_gram, self.right_gram)))

    @classmethod
    def balanced(cls, factors: Factors) -> "Factored":
        """Give each factor the square roots of the singular values."""
        stacked = np.empty((sum(factors.shape), factors.s.size))
        np.concatenate([factors.U, factors.Vt.T], out=stacked)
        return cls(stacked * np.sqrt(factors.s), len(factors.U))

    @property
    def rank(self) -> int:
        return self.stacked.shape[1]

    def moved(self, step: Floats) -> "Factored":
        """Add a flat step to the factors."""
        return Factored(self.stacked + step.reshape(self.stacked.shape), len(self.left))

    def distance(self, step: Floats) -> float:
        """Return how far a small step moves the matrix, in Frobenius norm."""
        stacked, m1 = step.reshape(self.stacked.shape), len(self.left)
        a, b = stacked[:m1], stacked[m1:]
        squares = np.vdot(a.dot(self.right_gram), a) + np.vdot(b.dot(self.left_gram), b)
        return math.sqrt(abs(squares + 2 * np.vdot(a.T.dot(self.left), self.right.T.dot(b))))

    @cached_property
    def svd(self) -> Factors:
        """The singular triplets of the matrix."""
        if not self.rank:
            return Factors.zero((len(self.left), len(self.right)))
        U, V = orthonormal(self.left), orthonormal(self.right)
        P, s, Qt = exact_svd(U.T.dot(self.left).dot(self.right.T.dot(V)), self.rank)
        return Factors(U.dot(P), s, Qt.dot(V.T))


class Preconditioner:
    """Turns a gradient on the factors into the step that moves the matrix along its own gradient.

    A step on one factor is divided by the other's Gram matrix, so that small singular values
    converge as fast as large ones. ``damping`` is added to those matrices: a singular value below
    the size of the step would otherwise make the product of the two steps blow up. Both steps
    contain the part that lies within the factors' own spans, so each takes half of it.
    """

    def __init__(self, at: Factored, damping: float, coverage: Floats | None) -> None:
        identity = _identity(at.rank)
        self._at, self._m1 = at, len(at.left)
        self._scale = None if coverage is None else coverage[:, None] ** -0.5
        self._left_inverse = dposv(at.left_gram + damping * identity, identity)[1]
        self._right_inverse = dposv(at.right_gram + damping * identity, identity)[1]
        self._left_half = at.left.dot(self._left_inverse / 2)
        self._right_half = at.right.dot(self._right_inverse / 2)

    def size(self, gradient: Floats) -> float:
        """Return the norm of the matrix's gradient along the factors, to within a factor √2."""
        a, b = self._halves(gradient)
        squares = np.vdot(a.dot(self._right_inverse), a) + np.vdot(b.dot(self._left_inverse), b)
        return math.sqrt(abs(squares))

    def _halves(self, gradient: Floats) -> tuple[Floats, Floats]:
        stacked = gradient.reshape(self._at.stacked.shape)
        if self._scale is not None:
            stacked = stacked * self._scale
        return stacked[: self._m1], stacked[self._m1 :]

    def __call__(self, gradient: Floats) -> Floats:
        at, m1 = self._at, self._m1
        (a, b), step = self._halves(gradient), np.empty(at.stacked.shape)
        np.dot(a - self._left_half.dot(at.left.T.dot(a)), self._right_inverse, step[:m1])
        np.dot(b - self._right_half.dot(at.right.T.dot(b)), self._left_inverse, step[m1:])
        if self._scale is not None:
            step *= self._scale
        return step.ravel()


def as_factors(start: Factors | Floats, rank: int) -> Factors:
    """Return a start's own triplets, or those of a dense one up to this rank."""
    return start if isinstance(start, Factors) else truncate(start, rank, None, _START_EXCESS)


def graded_svd(left: Floats, right: Floats) -> Factors:
    """Return the triplets of ``left @ right.T``, keeping each column's digits whatever its unit."""
    if not left.shape[1]:
        return Factors.zero((len(left), len(right)))
    U = orthonormal(left)
    rest = right @ (left.T @ U)
    order = np.abs(rest).max(axis=1).argsort()[::-1]  # LAPACK's own sort takes quadratic time
    s, V, Q, scale, *_ = dgejsv(rest[order], joba=0, jobr=0, jobp=0)
    return Factors(U @ Q, s * (scale[0] / scale[1]), V[order.argsort()].T)


def padded(factors: Factors, rank: int) -> Factors:
    """Return at least ``rank`` triplets, with orthonormal vectors even where a value is zero."""
    if (spare := rank - factors.s.size) <= 0:
        return factors
    U, V = (orthonormal(np.pad(v, ((0, 0), (0, spare)))) for v in (factors.U, factors.Vt.T))
    return factors.joined(Factors(U[:, -spare:], np.zeros(spare), V[:, -spare:].T))
