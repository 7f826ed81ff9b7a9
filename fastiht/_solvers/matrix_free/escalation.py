"""The sparse solve, which starts with products alone where gathered columns would be dear."""

from collections.abc import Callable

from fastiht._solvers.driver import Handover, Solver
from fastiht._solvers.matrix_free.conjugate import ConjugateThresholding
from fastiht._solvers.problem.checks import LARGEST_SUPPORT, Problem
from fastiht._types import Floats
from fastiht._views.rows import Rows
from fastiht.losses import Loss
from fastiht.results import Status

# Up to this many columns are gathered on any doubt. More need a sign that products will not do.
_CHEAP_COLUMNS = 256
# None are gathered for a support of more columns or entries than this. The block is three times it.
_MOST_COLUMNS = 2000
_MOST_ENTRIES = 2**25
# The fit is judged after this many iterations at the latest.
_PATIENCE = 40


class Escalation(ConjugateThresholding):
    """Hands a support that is in doubt to the solver that ``gather`` starts from it and its sweeps.

    If its columns are too alike for products and too many to gather, the solve ends as stalled.
    """

    def __init__(
        self,
        problem: Problem,
        rows: Rows,
        loss: Loss,
        init: Floats | None,
        tol: float,
        gather: Callable[[Floats, int], Solver],
    ) -> None:
        super().__init__(problem, rows, loss, init, tol)
        self._gather, columns = gather, problem.constraint.most_columns()
        self._cheap = columns <= _CHEAP_COLUMNS
        self._affordable = columns <= min(_MOST_COLUMNS, _MOST_ENTRIES // rows.size)
        self._affordable |= not problem.design.is_matrix_free and columns <= LARGEST_SUPPORT
        self._judged, self._alike = problem.search == "fast", False

    def advance(self, last: bool) -> Status:
        status = super().advance(last)
        due = status is not Status.RUNNING or self._iterations == _PATIENCE
        if due and not (self._judged or last):
            self._judged = True
            doubted = self._cheap and not self.is_perfect and self.has_near_ties()
            doubted = self._affordable and (doubted or self.has_copies())
            self._alike = not (doubted or self.is_perfect) and self.has_neighbours()
            if self._affordable and (doubted or self._alike):
                raise Handover(
                    self._gather(self.coefficients().dense(self._coef.size), self.n_sweeps)
                )
        unreliable = self._alike and status is Status.CONVERGED and not self.is_perfect
        return Status.STALLED if unreliable else status
