"""Iterative hard thresholding to a rank, with one fused pass and a warm SVD an iteration."""

import math

import numpy as np

from fastiht._solvers.subspace import exact_svd, truncate
from fastiht._solvers.thresholding.base import HardThresholding, Trial
from fastiht._solvers.thresholding.span import Span
from fastiht._solvers.vectors import direction_of, norm
from fastiht._types import Factors, Floats
from fastiht._views.sensing import Sensing
from fastiht.losses import Evaluation, Loss

# The excess squared error allowed in a truncation. It then differs from the exact one by about
# 1e-10 of the part that is cut off.
_EXCESS = 1e-20
# A pass is skipped when earlier ones give its result to this relative error, and to this share of
# `tol`. That pays from this many entries in X, and while the passes kept take a small part of it.
_RECALL_ERROR = 1e-9
_RECALL_SHARE = 1e-3
_RECALL_ENTRIES = 4_000_000
_ROWS_PER_PASS_KEPT = 32
_MOST_PASSES_KEPT = 64


class RankThresholding(HardThresholding):
    """Trunc keeps the best approximation of a given rank.

    A converging run soon keeps to the span of its earlier iterates, and its slopes to that of the
    earlier slopes. Both products are linear, so they then follow from the earlier ones with no
    pass over X. Backtracking compares losses too finely for that, and always makes the pass.
    """

    def __init__(
        self,
        sensing: Sensing,
        loss: Loss,
        rank: int,
        init: Floats | None,
        step: float | None,
        tol: float,
    ) -> None:
        super().__init__(loss, rank, tol)
        self._sensing = sensing
        self._coef = np.zeros(sensing.shape) if init is None else init / loss.scale
        self._factors = truncate(self._coef, rank if self._coef.any() else 0, None, _EXCESS)
        self._exact = False
        self.point, self._gradient = self._sweep(self._coef)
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
        n, d = sensing.design.shape
        self._recall_error = min(_RECALL_ERROR, _RECALL_SHARE * tol)
        recalls = step is not None and tol > 0 and n * d >= _RECALL_ENTRIES
        kept = min(_MOST_PASSES_KEPT, min(n, d) // _ROWS_PER_PASS_KEPT) if recalls else 0
        self._spans = (Span(kept, d, n), Span(kept, n, d)) if kept > 1 else None

    @property
    def n_sweeps(self) -> int:
        return self._sensing.n_sweeps

    def coefficients(self) -> Factors:
        return self._factors._replace(s=self._loss.restore(self._factors.s))

    def _try(self) -> Trial | None:
        moved = np.ascontiguousarray(self._coef - self._step / self._n * self._gradient)
        if not norm(moved.ravel()) < 1e300:
            return None
        start = self._factors.Vt if self._factors.s.size else None
        rank = self._size
        factors = exact_svd(moved, rank) if self._exact else truncate(moved, rank, start, _EXCESS)
        coef = factors.toarray()
        point, gradient = self._evaluate(coef)
        self._tried = moved, factors, coef, gradient
        return Trial(point, self._coef.ravel(), coef.ravel(), self._gradient.ravel())

    def _evaluate(self, coef: Floats) -> tuple[Evaluation, Floats]:
        """Return the loss and its gradient, from earlier passes where they suffice."""
        if self._spans is None:
            return self._sweep(coef)
        (iterates, slopes), flat = self._spans, coef.ravel()
        remainder, predictor = iterates.split(flat)
        if norm(remainder) < self._recall_error * norm(flat):
            point = self._loss.evaluate(predictor)
            remainder, gradient = slopes.split(point.slope)
            if norm(remainder) < self._recall_error * norm(point.slope):
                return point, gradient.reshape(coef.shape)
        point, gradient = self._sweep(coef)
        if not (iterates.room and slopes.room):
            iterates.size = slopes.size = 0
        iterates.add(flat, point.predictor)
        slopes.add(point.slope, gradient.ravel())
        return point, gradient

    def _sweep(self, coef: Floats) -> tuple[Evaluation, Floats]:
        predictor, _, gradient, _ = self._sensing.fit(self._loss, coef)
        return self._loss.evaluate(predictor), gradient

    def _keep(self, trial: Trial) -> None:
        self._moved, self._factors, self._coef, self._gradient = self._tried

    def _confirms(self) -> bool:
        """Check the last truncation against LAPACK's, and use only LAPACK's if they differ."""
        exact = exact_svd(self._moved, self._size).toarray()
        agrees = norm((exact - self._coef).ravel()) <= self._tol * norm(exact.ravel())
        confirmed, self._exact = self._exact or agrees, not agrees
        return confirmed

    def _first_direction(self) -> tuple[float, Floats]:
        scaled = np.ascontiguousarray(direction_of(self._first_gradient))
        direction = truncate(scaled, self._size, None, _EXCESS).toarray()
        return norm(direction.ravel()), self._sensing.measure(direction)
