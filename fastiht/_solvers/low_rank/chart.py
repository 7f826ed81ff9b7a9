"""Steps on the factors when the loss is far stiffer in some directions than in others."""

import math

import numpy as np
import scipy.linalg

from fastiht._solvers.low_rank.factors import Factored, Preconditioner, flat
from fastiht._solvers.low_rank.metric import Metric
from fastiht._solvers.vectors import norm
from fastiht._types import Floats

# This share of the diagonal keeps the system positive along the ways to mix the factors.
_JITTER = 1e-12
# A move is corrected until what remains is this share of it, for as long as that falls.
_CLOSE = 0.03
_MOST_CORRECTIONS = 30


class Chart:
    """Gauss-Newton in a `Metric`, about some factors.

    A step on both factors also moves the matrix by the product of its two halves. Along a stiff
    direction that would be ruinous, so the factors are corrected until the matrix has moved as
    meant. For the same reason, gradients and steps are compared as matrices: a flat vector holds a
    step on the factors, or zeros for a gradient, and then the matrix.
    """

    weakest = 0.0

    def __init__(self, metric: Metric, at: Factored, damping: float) -> None:
        self._metric, self._at, self._matrix = metric, at, at.toarray()
        self._split = flat(at.stacked).size
        if metric.weights is not None and at.stacked.size <= metric.affordable:
            self._weights: Floats | float = metric.weights
            self._factor = scipy.linalg.cho_factor(self._system(damping), True, True, False)
        else:
            self._weights = 1.0 if metric.weights is None else float(metric.weights.mean())
            self._simple = Preconditioner(at, damping, None)
        # The means enter by Woodbury's identity.
        self._pulls = np.reshape([self._pulled(mean) for mean in metric.means], (-1, self._split))
        self._steps = np.reshape([self._solved(pull) for pull in self._pulls], self._pulls.shape)
        self._coupling = np.linalg.inv(np.diag(1 / metric.stiffness) + self._pulls @ self._steps.T)

    def __call__(self, gradient: Floats) -> Floats:
        step = self._step(self._matrix_part(gradient), 0)
        return np.concatenate([step, flat(self._pushed(step))])

    def size(self, gradient: Floats) -> float:
        return self.distance(self(gradient))

    def distance(self, step: Floats) -> float:
        return norm(step[self._split :])

    def tangent(self, step: Floats) -> Floats:
        """Earlier steps lay along other factors. Find one here that moves the matrix alike."""
        own = step[: self._split]
        miss = self._pushed(own) - self._matrix_part(step)
        own = own - self._step(self._weights * miss, self._metric.along_means(miss))
        return np.concatenate([own, flat(self._pushed(own))])

    def moved(self, step: Floats) -> Factored:
        target, close = self._matrix + self._matrix_part(step), _CLOSE * self.distance(step)
        return self.corrected(self._at.moved(step[: self._split]), target, 0, close)

    def corrected(
        self, at: Factored, target: Floats, gradient: Floats | float, close: float
    ) -> Factored:
        """Move toward the least ``⟨gradient, Δ⟩ + ⟨Δ, curvature Δ⟩ / 2``, for Δ from the target."""
        best, least = at, math.inf
        for _ in range(_MOST_CORRECTIONS):
            miss = at.toarray() - target
            step = self._step(gradient + self._weights * miss, self._metric.along_means(miss))
            change = self._pushed(step)
            size = np.vdot(change, self._weights * change).real
            size = math.sqrt(size + self._metric.stiffness @ self._metric.along_means(change) ** 2)
            if not size < least:
                break
            best, least = at, size
            if size <= close:
                break
            at = at.moved(-step)
        return best

    def _step(self, gradient: Floats, missed: Floats | float) -> Floats:
        """Solve for a gradient, to which each mean adds its stiffness times ``missed``.

        The gradient's own parts along the means are taken out first, since they would swamp it.
        """
        metric = self._metric
        step = self._solved(self._pulled(metric.without_means(gradient)))
        wanted = metric.along_means(gradient) / metric.stiffness + missed
        return step - self._coupling @ (self._pulls @ step - wanted) @ self._steps

    def _solved(self, gradient: Floats) -> Floats:
        """Divide a gradient on the factors by their curvature, less that of the means."""
        if isinstance(self._weights, float):
            return self._simple(gradient) / self._weights
        left, right = self._at.halves(gradient)
        both = np.append(left, right.conj())
        both = scipy.linalg.cho_solve(self._factor, both, check_finite=False)
        return flat(np.append(both[: left.size], both[left.size :].conj()))

    def _matrix_part(self, vector: Floats) -> Floats:
        return vector[self._split :].view(self._matrix.dtype).reshape(self._matrix.shape)

    def _pulled(self, gradient: Floats) -> Floats:
        return flat(self._at.gradient_on(gradient))

    def _pushed(self, step: Floats) -> Floats:
        """Return the change in the matrix, to first order."""
        at = self._at
        left, right = at.halves(step)
        return left @ at.right.T.conj() + at.left @ right.T.conj()

    def _system(self, damping: float) -> Floats:
        """Return the lower half of the curvature in the left factor and the right's conjugate."""
        left, right, (m1, m2) = self._at.left, self._at.right, self._matrix.shape
        rank, weights = self._at.rank, np.asarray(self._weights)
        system = np.zeros((m1 + m2, rank) * 2, left.dtype)
        for first, other, each in (0, right, weights), (m1, left.conj(), weights.T):
            lines = np.arange(first, first + len(each))
            system[lines, :, lines] = np.tensordot(
                each, other[:, :, None] * other[:, None].conj(), 1
            )
        system[m1:, :, :m1] = np.einsum("ij,il,jk->jlik", weights, left.conj(), right.conj())
        system = system.reshape(self._at.stacked.size, -1)
        system.flat[:: len(system) + 1] = system.diagonal() * (1 + _JITTER) + damping
        return system
