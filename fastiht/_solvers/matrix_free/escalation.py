"""The sparse solve, which starts with products alone where gathered columns would be dear."""

from collections.abc import Callable

from fastiht._solvers.driver import SparseSolver
from fastiht._solvers.matrix_free.conjugate import ConjugateThresholding
from fastiht._solvers.problem.checks import LARGEST_SUPPORT, Problem
from fastiht._types import Floats
from fastiht._views.rows import Rows
from fastiht.losses import Loss
from fastiht.results import Coefficients, Status

# Up to this many columns are gathered on any doubt. More need a sign that products will not do.
_CHEAP_COLUMNS = 256
# None are gathered for a support of more columns or entries than this. The block is three times it.
_MOST_COLUMNS = 2000
_MOST_ENTRIES = 2**25
# The fit is judged after this many iterations at the latest.
_PATIENCE = 40


class Escalation:
    """Runs `ConjugateThresholding`, and hands a support in doubt to a solver that can ``gather``.

    If its columns are too alike for products and too many to gather, the solve ends as stalled.
    """

    def __init__(
        self,
        problem: Problem,
        rows: Rows,
        loss: Loss,
        init: Floats | None,
        tol: float,
        gather: Callable[[Floats], SparseSolver],
    ) -> None:
        self._gather, self._d = gather, problem.design.shape[1]
        self._first = ConjugateThresholding(problem, rows, loss, init, tol)
        self._solver: SparseSolver = self._first
        columns = problem.constraint.most_columns()
        self._cheap = columns <= _CHEAP_COLUMNS
        self._affordable = columns <= min(_MOST_COLUMNS, _MOST_ENTRIES // rows.size)
        self._affordable |= not problem.design.is_matrix_free and columns <= LARGEST_SUPPORT
        self._left = None if problem.search == "fast" else _PATIENCE
        self._unreliable = False

    @property
    def n_sweeps(self) -> int:
        return self._first.n_sweeps + (0 if self._solver is self._first else self._solver.n_sweeps)

    @property
    def deviance(self) -> float:
        return self._solver.deviance

    def predictor(self) -> Floats:
        return self._solver.predictor()

    def coefficients(self) -> Coefficients:
        return self._solver.coefficients()

    def advance(self, last: bool) -> Status:
        status = self._solver.advance(last)
        if self._left is not None and not last:
            self._left = self._left - 1 if status is Status.RUNNING else 0
            if not self._left and self._should_gather():
                self._solver = self._gather(self.coefficients().dense(self._d))
                return self._solver.advance(last)
        doubted = self._unreliable and status is Status.CONVERGED and not self._first.is_perfect
        return Status.STALLED if doubted else status

    def _should_gather(self) -> bool:
        first, self._left = self._first, None
        if self._affordable and (
            first.has_copies() or (self._cheap and not first.is_perfect and first.has_near_ties())
        ):
            return True
        alike = not first.is_perfect and first.has_neighbours()
        self._unreliable = alike and not self._affordable
        return alike and self._affordable
