"""The binary iterative hard thresholding of Jacques and others, reading only the wrong rows."""

import math

import numpy as np
from scipy.linalg.blas import dnrm2

from fastiht._solvers.thresholding.gathered import GatheredColumns
from fastiht._solvers.vectors import unit, without_rounding
from fastiht._types import Floats
from fastiht.constraints import Sparsity
from fastiht.designs import Backend
from fastiht.losses.signs import SignLoss
from fastiht.results import Status


class BinaryThresholding:
    """Repeats ``coef ← Trunc(coef + X.T @ pull / n)``, for X scaled to a mean square of 1.

    The ℓ₁ form pulls by ``y − sign(X @ coef)``. The ℓ₂ form pulls by ``2y · max(−margin, 0)``, and
    normalises every iterate. The first iteration of both truncates ``X.T @ y``.
    """

    def __init__(
        self, design: Backend, loss: SignLoss, constraint: Sparsity, squared: bool
    ) -> None:
        self._design, self._loss, self._constraint = design, loss, constraint
        self._squared = squared
        self._gathered, (n, d) = GatheredColumns(design), design.shape
        self._first: Floats | None
        self._first, moments = design.first_sweep(loss.y / n)
        self._scale = dnrm2(moments.norm) / math.sqrt(n * d) or 1.0
        self._coef: Floats = np.zeros(d)
        self._predictor: Floats = np.zeros(n)
        self.n_sweeps, self.deviance = 1, 0

    def predictor(self) -> Floats:
        return self._predictor

    def direction(self) -> Floats:
        """Return the iterate as a unit vector, unless it is zero."""
        return unit(self._coef)

    def advance(self, last: bool) -> Status:
        moved = self._coef + self._step() / self._scale
        self._coef = self._constraint.truncate(moved)
        kept = self._coef.nonzero()[0]
        if self._squared:
            self._coef = self.direction()
        if self._design.is_matrix_free:
            predictor = self._design @ (self._coef / self._scale)
        else:
            self._gathered.hold(kept)
            predictor = self._gathered.forward(self._coef[self._gathered.indices] / self._scale)
        self._predictor = without_rounding(predictor)  # whole entries often cancel exactly
        self.deviance = self._loss.misses(self._predictor)
        if not kept.size:
            return Status.ZERO if self._constraint.k else Status.CONVERGED
        return Status.RUNNING if self.deviance else Status.CONVERGED

    def _step(self) -> Floats:
        if self._first is not None:
            step, self._first = self._first, None
            return step
        y, predictor = self._loss.y, self._predictor
        pull = 2 * y * np.maximum(-y * predictor, 0) if self._squared else y - np.sign(predictor)
        self.n_sweeps += 1
        return self._design.sparse_adjoint(pull / y.size)
