"""Iterative hard thresholding to a rank, with one fused pass and a warm SVD an iteration."""

import math

import numpy as np

from fastiht._solvers.hard_thresholding import HardThresholding, Trial, norm
from fastiht._solvers.subspace import exact_svd, truncate
from fastiht._types import Floats
from fastiht.designs.measurements import Sensing
from fastiht.losses import SquaredLoss
from fastiht.results import LowRankResult, Run

# The excess squared error allowed in a truncation. It then differs from the exact one by about
# 1e-10 of the part that is cut off.
_EXCESS = 1e-20


class RankThresholding(HardThresholding):
    """Trunc keeps the best approximation of a given rank."""

    def __init__(
        self,
        sensing: Sensing,
        loss: SquaredLoss,
        rank: int,
        init: Floats | None,
        step: float | None,
        tol: float,
    ) -> None:
        super().__init__(loss, rank, tol)
        self._sensing = sensing
        self._coef = np.zeros(sensing.shape) if init is None else init / loss.unit
        self._factors = truncate(self._coef, rank if self._coef.any() else 0, None, _EXCESS)
        self._exact = False
        self.point, self._gradient = sensing.gradient(loss, self._coef)
        self._first_gradient = self._gradient
        deviances = [self.point.deviance, loss.evaluate(np.zeros(self._n)).deviance]
        if self._factors.s.size:
            deviances.append(loss.evaluate(sensing.measure(self._factors.toarray())).deviance)
        ceiling = float(np.max(deviances))
        if not (math.isfinite(ceiling) and np.isfinite(self._gradient).all()):
            sensing.design.refuse_nonfinite()
            loss.link.check(self.point.predictor)
            loss.check_start(math.inf)
        self._begin(ceiling, step)

    @property
    def n_sweeps(self) -> int:
        return self._sensing.n_sweeps

    def result(self, run: Run) -> LowRankResult:
        return LowRankResult(*run, self._factors._replace(s=self._loss.restore(self._factors.s)))

    def _try(self) -> Trial | None:
        moved = np.ascontiguousarray(self._coef - self._step / self._n * self._gradient)
        if not norm(moved.ravel()) < 1e300:
            return None
        start = self._factors.Vt if self._factors.s.size else None
        rank = self._size
        factors = exact_svd(moved, rank) if self._exact else truncate(moved, rank, start, _EXCESS)
        coef = factors.toarray()
        point, gradient = self._sensing.gradient(self._loss, coef)
        self._tried = moved, factors, coef, gradient
        return Trial(point, self._coef.ravel(), coef.ravel(), self._gradient.ravel())

    def _keep(self, trial: Trial) -> None:
        self._moved, self._factors, self._coef, self._gradient = self._tried

    def _confirms(self) -> bool:
        """Check the last truncation against LAPACK's, and use only LAPACK's if they differ."""
        exact = exact_svd(self._moved, self._size).toarray()
        agrees = norm((exact - self._coef).ravel()) <= self._tol * norm(exact.ravel())
        confirmed, self._exact = self._exact or agrees, not agrees
        return confirmed

    def _first_direction(self) -> tuple[float, Floats]:
        gradient = self._first_gradient
        scaled = gradient / np.abs(gradient).max() if gradient.any() else np.ones(gradient.shape)
        direction = truncate(np.ascontiguousarray(scaled), self._size, None, _EXCESS).toarray()
        return norm(direction.ravel()), self._sensing.measure(direction)
