"""Iterative hard thresholding with two products an iteration, for any X and any sparsity."""

import numpy as np

from fastiht._solvers.thresholding.base import HardThresholding, Trial
from fastiht._solvers.vectors import direction_of, norm
from fastiht._types import Floats
from fastiht.constraints import Sparsity
from fastiht.designs import Backend
from fastiht.losses import Evaluation, Loss


class ProductThresholding(HardThresholding):
    """It serves where columns cannot be gathered cheaply, or are truncated in groups."""

    def __init__(
        self,
        design: Backend,
        loss: Loss,
        constraint: Sparsity,
        init: Floats | None,
        step: float | None,
        tol: float,
    ) -> None:
        super().__init__(loss, constraint.k, tol)
        design.check_adjoint()
        self._design, self._constraint, self.n_sweeps = design, constraint, 0
        self._coef = np.zeros(design.shape[1]) if init is None else init / loss.scale
        self.point = loss.evaluate(np.zeros(design.shape[0]))
        deviances = [self.point.deviance]
        if self._coef.any():
            self.point = self._evaluate(self._coef)
            truncated = self._evaluate(constraint.truncate(self._coef))
            deviances += [self.point.deviance, truncated.deviance]
        loss.check_start(ceiling := float(np.max(deviances)))
        self._gradient: Floats | None = self._sweep()
        self._first_gradient = self._gradient
        self._begin(ceiling, step)

    def coefficients(self) -> Floats:
        return self._loss.restore(self._coef)

    def _try(self) -> Trial | None:
        if self._gradient is None:
            self._gradient = self._sweep()
        moved = self._coef - self._step / self._n * self._gradient
        if not norm(moved) < 1e300:
            return None
        coef = self._constraint.truncate(moved)
        return Trial(self._evaluate(coef), self._coef, coef, self._gradient)

    def _keep(self, trial: Trial) -> None:
        self._coef, self._gradient = trial.after, None

    def _first_direction(self) -> tuple[float, Floats]:
        direction = self._constraint.truncate(direction_of(self._first_gradient))
        return norm(direction), self._evaluate(direction).predictor

    def _evaluate(self, coef: Floats) -> Evaluation:
        self.n_sweeps += 1
        return self._loss.evaluate(self._design.sparse_forward(coef))

    def _sweep(self) -> Floats:
        self.n_sweeps += 1
        return self._design.checked_adjoint(self.point.slope)
