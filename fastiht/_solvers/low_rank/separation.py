"""A low-rank descent on a likelihood, which falls back on a ridge if no optimum exists."""

import math
from dataclasses import replace

from fastiht._solvers.driver import NoOptimum
from fastiht._solvers.low_rank.descent import FactorDescent
from fastiht._solvers.low_rank.objective import Objective
from fastiht._types import Factors, Floats
from fastiht.results import Status

# The predictor costs a sweep, so it is looked at once in this many iterations.
_PERIOD = 10
# A fit is on its way to infinity once some row's predictor is this far toward it.
_RECEDED = 100
# A fit that ends with a row this far out may only have stopped for lack of slope. It goes on at
# this share of the tolerance, and is receding if some row then moves on by this much.
_SATURATED = 12
_FINER = 1e-4
_MOVED = 1.0
# Slopes of deviation ½ give a gradient of spectral norm ½ s (√m1 + √m2) / √n, for measuring entries
# of size s. The fallback has this in place of the half. Less overfits weak signals, and more blurs
# strong ones.
_SHRINKAGE = 0.3


def start_descent(
    objective: Objective, rank: int | None, init: Factors | Floats | None, tol: float
) -> FactorDescent:
    """Return the descent for an objective, watched if it may have no optimum."""
    watched = objective.loss.can_separate and not (objective.l2 or objective.nuclear)
    return (WatchedDescent if watched else FactorDescent)(objective, rank, init, tol)


class WatchedDescent(FactorDescent):
    """Watches whether the fit recedes, and then asks to start again under the fallback ridge.

    That ridge is on the two factors, which makes it a nuclear norm on the matrix.
    """

    def __init__(
        self, objective: Objective, rank: int | None, init: Factors | Floats | None, tol: float
    ) -> None:
        super().__init__(objective, rank, init, tol)
        self._callers_tol, self._iteration = tol, 0
        self._ended: tuple[Status, Floats] | None = None  # how it first ended, and how far out

    def advance(self, last: bool) -> Status:
        status, loss = super().advance(last), self._objective.loss
        self._iteration += 1
        separated = self.deviance < loss.separated
        due = status is not Status.RUNNING or not self._iteration % _PERIOD or separated or last
        if not due:
            return status
        outward = loss.outward(self.predictor())
        moved = self._ended is not None and (outward - self._ended[1]).max() > _MOVED
        reach = float(outward.max())
        stalled = self._ended is None and status is Status.STALLED and reach >= _SATURATED
        if separated or moved or stalled or reach > _RECEDED:
            raise NoOptimum(self._under_ridge())
        if self._ended is not None:
            return Status.RUNNING if status is Status.RUNNING and not last else self._ended[0]
        if status is Status.RUNNING or reach < _SATURATED:
            return status
        self._ended, self._tol = (status, outward), _FINER * self._tol
        return Status.RUNNING

    def _under_ridge(self) -> FactorDescent:
        (m1, m2), n = self._objective.shape, self._objective.loss.y.size
        nuclear = _SHRINKAGE * self._objective.typical_entry * (m1**0.5 + m2**0.5) / math.sqrt(n)
        objective = replace(self._objective, nuclear=nuclear, scale=1.0)
        return FactorDescent(objective, self._given_rank, None, self._callers_tol)
