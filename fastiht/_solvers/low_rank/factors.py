"""A matrix held as ``left @ right.T.conj()``, and the geometry that scales steps on it."""

import math
from functools import cache, cached_property
from typing import Protocol

import numpy as np
from scipy.linalg.lapack import dgejsv, dposv, zposv

from fastiht._solvers.subspace import exact_svd, orthonormal, truncate
from fastiht._types import Factors, Floats

# The excess squared error allowed in truncating a dense start.
_START_EXCESS = 1e-3

_identity = cache(np.eye)


def flat(array: Floats) -> Floats:
    """Return an array's real numbers in one vector, so that a dot product is the real one."""
    return array.ravel().view(np.float64)


class Factored:
    """The two factors, stacked in shape (m1 + m2, rank). With ``psd`` they are equal."""

    def __init__(self, stacked: Floats, m1: int, psd: bool = False) -> None:
        self.stacked, self.left, self.right, self._psd = stacked, stacked[:m1], stacked[m1:], psd
        if psd:  # steps keep them so, but for rounding
            self.left[:] = self.right[:] = (self.left + self.right) / 2
        self.left_gram = self.left.T.conj().dot(self.left)
        self.right_gram = self.right.T.conj().dot(self.right)
        self.norm = math.sqrt(abs(np.vdot(self.left_gram, self.right_gram)))

    @classmethod
    def balanced(cls, factors: Factors, psd: bool = False) -> "Factored":
        """Give each factor the square roots of the singular values."""
        stacked = np.empty((sum(factors.shape), factors.s.size), factors.U.dtype)
        np.concatenate([factors.U, factors.Vt.T.conj()], out=stacked)
        return cls(stacked * np.sqrt(factors.s), len(factors.U), psd)

    @property
    def rank(self) -> int:
        return self.stacked.shape[1]

    def toarray(self) -> Floats:
        return self.left.dot(self.right.T.conj())

    def gradient_on(self, gradient: Floats) -> Floats:
        """Return a gradient on the matrix as one on the stacked factors."""
        return np.concatenate([gradient.dot(self.right), gradient.T.conj().dot(self.left)])

    def shaped(self, vector: Floats) -> Floats:
        """Undo `flat`."""
        return vector.view(self.stacked.dtype).reshape(self.stacked.shape)

    def halves(self, vector: Floats) -> tuple[Floats, Floats]:
        stacked = self.shaped(vector)
        return stacked[: len(self.left)], stacked[len(self.left) :]

    def moved(self, step: Floats) -> "Factored":
        """Add a flat step to the factors."""
        return Factored(self.stacked + self.shaped(step), len(self.left), self._psd)

    @cached_property
    def svd(self) -> Factors:
        """The singular triplets of the matrix."""
        if not self.rank:
            return Factors.zero((len(self.left), len(self.right)), self.stacked.dtype)
        U, V = _graded_basis(self.left), _graded_basis(self.right)
        core = U.T.conj().dot(self.left).dot(self.right.T.conj().dot(V))
        P, s, Qt = exact_svd(core, self.rank)
        return Factors(U := U.dot(P), s, U.T.conj() if self._psd else Qt.dot(V.T.conj()))


def _graded_basis(vectors: Floats) -> Floats:
    """Return an orthonormal basis. With its large rows first, QR keeps the digits of small ones."""
    order = np.abs(vectors).max(axis=1).argsort()[::-1]
    return orthonormal(vectors[order])[order.argsort()]


class Steering(Protocol):
    """Turns flat gradients into flat steps, and takes those.

    ``weakest`` is about the least singular value of the matrix, or less.
    """

    weakest: float

    def __call__(self, gradient: Floats) -> Floats: ...

    def size(self, gradient: Floats) -> float:
        """Return the norm of the matrix's gradient along the factors, to within a factor √2."""

    def distance(self, step: Floats) -> float:
        """Return how far a small step moves the matrix, in Frobenius norm."""

    def tangent(self, step: Floats) -> Floats:
        """Return the step that these factors can take, for one that is made of earlier steps."""

    def moved(self, step: Floats) -> Factored: ...


class Preconditioner:
    """Turns a gradient on the factors into the step that moves the matrix along its own gradient.

    A step on one factor is divided by the other's Gram matrix, so that small singular values
    converge as fast as large ones. ``damping`` is added to those matrices: a singular value below
    the size of the step would otherwise make the product of the two steps blow up. Both steps
    contain the part that lies within the factors' own spans, so each takes half of it.
    """

    def __init__(self, at: Factored, damping: float, coverage: Floats | None) -> None:
        identity, solve = _identity(at.rank), zposv if at.stacked.dtype.kind == "c" else dposv
        self._at, self._m1 = at, len(at.left)
        self._scale = None if coverage is None else coverage[:, None] ** -0.5
        self._left_inverse = solve(at.left_gram + damping * identity, identity)[1]
        self._right_inverse = solve(at.right_gram + damping * identity, identity)[1]
        self.weakest: float = (
            abs(np.vdot(self._left_inverse, self._right_inverse)) ** -0.5 - damping
        )

    def size(self, gradient: Floats) -> float:
        a, b = self._halves(gradient)
        squares = np.vdot(a.dot(self._right_inverse), a) + np.vdot(b.dot(self._left_inverse), b)
        return math.sqrt(abs(squares))

    def distance(self, step: Floats) -> float:
        at, (a, b) = self._at, self._at.halves(step)
        squares = np.vdot(a.dot(at.right_gram), a) + np.vdot(b.dot(at.left_gram), b)
        shared = np.vdot(a.T.conj().dot(at.left), at.right.T.conj().dot(b))
        return math.sqrt(abs(squares.real + 2 * shared.real))

    def tangent(self, step: Floats) -> Floats:
        return step

    def moved(self, step: Floats) -> Factored:
        return self._at.moved(step)

    def _halves(self, gradient: Floats) -> tuple[Floats, Floats]:
        stacked = self._at.shaped(gradient)
        if self._scale is not None:
            stacked = stacked * self._scale
        return stacked[: self._m1], stacked[self._m1 :]

    def __call__(self, gradient: Floats) -> Floats:
        at, m1 = self._at, self._m1
        (a, b), step = self._halves(gradient), np.empty_like(at.stacked)
        np.dot(
            a - at.left.dot(self._left_inverse.dot(at.left.T.conj().dot(a)) / 2),
            self._right_inverse,
            step[:m1],
        )
        np.dot(
            b - at.right.dot(self._right_inverse.dot(at.right.T.conj().dot(b)) / 2),
            self._left_inverse,
            step[m1:],
        )
        if self._scale is not None:
            step *= self._scale
        return flat(step)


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
    U, V = (orthonormal(np.pad(v, ((0, 0), (0, spare)))) for v in (factors.U, factors.Vt.T.conj()))
    return factors.joined(Factors(U[:, -spare:], np.zeros(spare), V[:, -spare:].T.conj()))
