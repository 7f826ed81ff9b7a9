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

# The rank is chosen from fits to this tolerance. A neighbouring rank gets so many iterations.
_LOOSE = 1e-3
_MOST_ITERATIONS = 200
# A fit that is off by this share is exact, since that tolerance goes a thousand times finer.
_EXACT = 2e-6
# The highest rank that the measurements determine is also tried, if it is at most this far on.
# It may fit exactly where the next one shows nothing.
_FURTHEST = 3
# A factor is needed if it lowers the deviance by this multiple of what the best one of noise would.
_NEEDED = 1.3
# Measurements that are too few to show their noise are taken to have this share of it.
_UNSEEN_NOISE = 0.1


class RankChoice:
    """Grows a fit while new directions stand out from the noise, and then hands over to shrink it.

    Where X is stiff, correlated or short of rows, a direction's pull misleads, so neighbouring
    ranks are also fitted. The shrinkage is the ridge on the factors that their size and the noise
    imply, which is a nuclear norm. It vanishes with the noise.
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
        if status is Status.RUNNING:
            return status
        objective, rank = self._objective, self._fit.factors().s.size
        if not objective.shows_directions(rank + 1):
            while rank < min(objective.shape) and self._prefers(rank + 1, rank):
                rank += 1
            ranks = np.arange(1, min(objective.shape) + 1)
            top = int(np.count_nonzero(objective.unknowns(ranks) < objective.n_measured))
            if rank + 1 < top <= rank + _FURTHEST and self._prefers(top, rank):
                rank = top
            while rank and self._prefers(rank - 1, rank):
                rank -= 1
        if not (start := self._fit.factors()).s.size:
            return status
        raise Handover(FactorDescent(self._shrunk(start), start.s.size, start, self._tol))

    def _prefers(self, other: int, rank: int) -> bool:
        """Fit a neighbouring rank, and go on with that if it is the better. Say whether it is."""
        objective, (low, high) = self._objective, sorted([other, rank])
        spare = [objective.n_measured - objective.unknowns(each) for each in (low, high)]
        if spare[1] <= 0 and low:
            return False
        start = self._fit.factors() if rank else None
        fit = run(start_descent(replace(objective), other, start, _LOOSE), _MOST_ITERATIONS)[0]
        m1, m2 = (side - low for side in objective.shape)
        power = _NEEDED * (math.sqrt(m1) + math.sqrt(m2)) ** 2 / (m1 + m2)
        smaller, larger = (fit, self._fit) if other < rank else (self._fit, fit)
        exact = (_EXACT * objective.metric.overall * objective.size(smaller.factors())) ** 2
        chance = (spare[0] / spare[1]) ** power if spare[1] > 0 else 1
        needed = smaller.deviance > max(larger.deviance * chance, exact)
        if preferred := bool(needed) == (other > rank):
            self._fit = fit
        return preferred

    def _shrunk(self, start: Factors) -> SensingObjective:
        objective, loss = self._objective, self._objective.loss
        n, unknowns, size = (
            objective.n_measured,
            objective.unknowns(start.s.size),
            objective.size(start),
        )
        if unknowns < n:
            residual = loss.evaluate(self._fit.predictor()).residual
            noise = residual.dot(residual) / (n - unknowns)
        else:
            noise, unknowns = _UNSEEN_NOISE * objective.zero().deviance / n, n
        noise = max(noise, 1.0) if loss.counts_events(None) else noise
        if math.sqrt(noise * unknowns) < self._tol * objective.metric.root * size:
            return objective  # the shrinkage would be about tol squared
        return replace(objective, nuclear=noise * unknowns / size * loss.scale / loss.n_rows)
