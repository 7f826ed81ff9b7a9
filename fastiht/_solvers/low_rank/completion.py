"""The way to a learned completion: least squares while that may prove exact, then the posterior."""

from collections import deque

import numpy as np

from fastiht._solvers.driver import Handover
from fastiht._solvers.low_rank.descent import FactorDescent
from fastiht._solvers.low_rank.factors import as_factors
from fastiht._solvers.low_rank.objective import EntryObjective
from fastiht._solvers.low_rank.variational import FIRST_FACTORS, VariationalBayes
from fastiht._types import Factors, Floats
from fastiht._views.entries import Entries
from fastiht.losses import Loss
from fastiht.results import Status

# Least squares is on its way to an exact fit while its deviance halves in so many iterations.
_HALVING = 10
# Its fit is exact if it leaves this share of the columns' variances. Any other is a poor start: it
# serves the columns of large units alone, and is wild where entries are few.
_EXACT = 1e-6
# For the second reason, a caller's start must have this many entries for each degree of freedom.
_DETERMINED = 3


def start_completion(
    entries: Entries, loss: Loss, rank: int | None, init: Factors | Floats | None, tol: float
) -> FactorDescent | VariationalBayes:
    """Return the solver to begin with."""
    used = sum(entries.used_shape)
    if rank and rank * (used - rank) <= loss.y.size and not loss.counts_events(None):
        return _Trial(entries, loss, rank, init, tol)
    start = None if init is None else as_factors(init, rank or min(*entries.shape, FIRST_FACTORS))
    sound = start is not None and _DETERMINED * used * np.count_nonzero(start.s) <= loss.y.size
    return VariationalBayes(entries, loss, rank, start, tol, 1 if sound else _EXACT)


class _Trial(FactorDescent):
    """Least squares at a given rank, as a start.

    Its iterations cost the rank, and the posterior's its square. It also finds an exact fit that
    has too few entries to spare for the posterior to believe in.
    """

    def __init__(
        self, entries: Entries, loss: Loss, rank: int, init: Factors | Floats | None, tol: float
    ) -> None:
        super().__init__(EntryObjective(loss=loss, entries=entries), rank, init, tol)
        self._problem, self._recent = (entries, loss, rank), deque([self.deviance], _HALVING)

    def advance(self, last: bool) -> Status:
        status = super().advance(last)
        slow = len(self._recent) == _HALVING and not self.deviance < self._recent[0] / 2
        if slow or status is not Status.RUNNING:
            start = None if slow else self.factors()
            del self._newton, self._point  # to spare memory
            raise Handover(VariationalBayes(*self._problem, start, self._tol, _EXACT))
        self._recent.append(self.deviance)
        return status
