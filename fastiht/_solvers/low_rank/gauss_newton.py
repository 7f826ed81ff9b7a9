"""The loss's curvature in the factors, as measured at one point."""

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from fastiht._kernels.jacobian import solve_normal
from fastiht._solvers.low_rank.factors import Factored
from fastiht._solvers.vectors import norm
from fastiht._types import Floats
from fastiht._views.sensing import Sensing

# So many steps of conjugate gradients leave less error than the factors' later moves bring.
_STEPS = 5
# This much curvature, beside a typical 1, is added along the ways to mix the factors, which have
# none.
_RIDGE = 0.02


class GaussNewton:
    """Divides gradients by ``J.T @ J``, for the predictors' Jacobian J in the factors.

    Sampling spreads that curvature so widely that a plain step only halves the error. J is far
    smaller than X, so steps on it are nearly free, and with them a sweep gains a digit.
    """

    def __init__(
        self, sensing: Sensing, at: Factored, weight: Floats, curvature: float, penalty: float
    ) -> None:
        """Take the roots of the rows' curvatures, the typical one in all, and the penalties'."""
        self._at, self._curvature, self._ridge = at, curvature, _RIDGE + penalty / curvature
        # J is taken along orthonormal bases of the factors, where it is well conditioned.
        self._turns = [dtrtri(dpotrf(gram, 1)[0], 1)[0] for gram in (at.right_gram, at.left_gram)]
        bases = self._turns[1].dot(at.left.T), self._turns[0].dot(at.right.T)
        self._jacobian = sensing.jacobian(*bases, weight / curvature**0.5)

    def __call__(self, gradient: Floats) -> Floats:
        size, (first, second), m1 = norm(gradient) or 1.0, self._turns, len(self._at.left)
        a, b = self._at.halves(gradient / size)
        work = np.zeros((4, gradient.size), np.float32)
        np.concatenate([first.dot(a.T), second.dot(b.T)], 1, work[0].reshape(len(first), -1))
        solve_normal(self._jacobian, self._ridge, _STEPS, work)
        step = work[1].reshape(len(first), -1).T
        step = np.concatenate([step[:m1].dot(first), step[m1:].dot(second)])
        return step.ravel() * (size / self._curvature)
