"""A matrix held as ``left @ right.T``, and the geometry that makes steps on it well scaled."""

import math

import numpy as np
from scipy.linalg.lapack import dposv

from fastiht._types import Factors, Floats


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

    def svd(self, rank: int | None = None) -> Factors:
        """Return the singular triplets, with orthonormal vectors for zeros to make up ``rank``."""
        padding = ((0, 0), (0, (rank or self.rank) - self.rank))
        (U, A), (V, B) = (np.linalg.qr(np.pad(side, padding)) for side in (self.left, self.right))
        P, s, Qt = np.linalg.svd(A @ B.T)
        return Factors(U @ P, s, Qt @ V.T)


class Preconditioner:
    """Turns a gradient on the factors into the step that moves the matrix along its own gradient.

    A step on one factor is divided by the other's Gram matrix, so that small singular values
    converge as fast as large ones. ``damping`` is added to those matrices: a singular value below
    the size of the step would otherwise make the product of the two steps blow up. Both steps
    contain the part that lies within the factors' own spans, so each takes half of it.
    """

    def __init__(self, at: Factored, damping: float, coverage: Floats | None) -> None:
        identity = np.eye(at.rank)
        self._at, self._m1 = at, len(at.left)
        self._scale = None if coverage is None else coverage[:, None] ** -0.5
        self._left_inverse = dposv(at.left_gram + damping * identity, identity)[1]
        self._right_inverse = dposv(at.right_gram + damping * identity, identity)[1]
        self._left_half = at.left.dot(self._left_inverse / 2)
        self._right_half = at.right.dot(self._right_inverse / 2)

    def __call__(self, gradient: Floats) -> Floats:
        at, m1 = self._at, self._m1
        stacked = gradient.reshape(at.stacked.shape)
        if self._scale is not None:
            stacked = stacked * self._scale
        a, b, step = stacked[:m1], stacked[m1:], np.empty(stacked.shape)
        np.dot(a - self._left_half.dot(at.left.T.dot(a)), self._right_inverse, step[:m1])
        np.dot(b - self._right_half.dot(at.right.T.dot(b)), self._left_inverse, step[m1:])
        if self._scale is not None:
            step *= self._scale
        return step.ravel()
