"""Sensing with no rank given."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from fastiht._solvers.driver import Handover, iterate, run
from fastiht._solvers.low_rank.descent import FactorDescent
from fastiht._solvers.low_rank.sensing import SensingObjective
from fastiht._solvers.low_rank.separation import start_descent
from fastiht._types import Factors, Floats
from fastiht.results import Status

# The rank is chosen from fits to this tolerance. One of a lower rank gets so many iterations.
_LOOSE = 1e-3
_MOST_ITERATIONS = 100
# A factor is needed if it lowers the deviance by this multiple of what the best one of noise would.
_NEEDED = 1.3


class RankChoice:
    """Grows a fit while new directions stand out from the noise, and then hands over to shrink it.

    The shrinkage is the ridge on the factors that their size and the noise imply, which is a
    nuclear norm. It vanishes with the noise.
    """

    def __init__(
        self, objective: SensingObjective, init: Factors | Floats | None, tol: float
    ) -> None:
        self._objective, self._tol = objective, tol
        self._fit = start_descent(replace(objective, tests_directions=True), None, init, _LOOSE)
        self._iterations = iterate(self._fit, -1)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._fit, name)

    def advance(self, last: bool) -> Status:
        self._fit, status = next(self._iterations)
        if status is Status.RUNNING or not (rank := self._fit.factors().s.size):
            return status
        # Where the loss is stiff, a factor can serve only to pass between minima.
        while self._objective.is_stiff and rank > 1 and self._drop_factor(rank):
            rank -= 1
        raise Handover(FactorDescent(self._shrunk(rank), rank, self._fit.factors(), self._tol))

    def _drop_factor(self, rank: int) -> bool:
        """Go on with one factor less, if that fits about as well. Say whether it did."""
        objective, n = self._objective, self._objective.loss.y.size
        start = start_descent(replace(objective), rank - 1, self._fit.factors(), _LOOSE)
        smaller = run(start, _MOST_ITERATIONS)[0]
        m1, m2 = (side - rank + 1 for side in objective.shape)
        power = _NEEDED * (math.sqrt(m1) + math.sqrt(m2)) ** 2 / (m1 + m2)
        spare = n - objective.unknowns(np.array([rank - 1, rank]))
        if dropped := smaller.deviance <= self._fit.deviance * (spare[0] / spare[1]) ** power:
            self._fit = smaller
        return bool(dropped)

    def _shrunk(self, rank: int) -> SensingObjective:
        objective, loss = self._objective, self._objective.loss
        residual, unknowns = loss.evaluate(self._fit.predictor()).residual, objective.unknowns(rank)
        noise = residual.dot(residual) / max(residual.size - unknowns, 1)
        noise = max(noise, 1.0) if loss.counts_events(None) else noise
        size = objective.from_caller(self._fit.factors()).s.sum()
        if math.sqrt(noise * unknowns) < self._tol * objective.metric.root * size:
            return objective  # the shrinkage would be about tol squared
        return replace(objective, nuclear=noise * unknowns / size * loss.scale / loss.n_rows)
