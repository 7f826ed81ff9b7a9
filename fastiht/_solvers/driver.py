"""The one loop, which owns the iteration limit, restarts, the history and the callback."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol, TypeVar

import numpy as np

from fastiht._inputs.arguments import Controls
from fastiht._kernels.blas_limit import serial_blas
from fastiht._solvers.progress import progress_bar
from fastiht._types import ColumnLabels, Floats
from fastiht.exceptions import AnyResult
from fastiht.links import Link
from fastiht.losses import Loss
from fastiht.results import Run, Status

# A fit of a tempered loss is only a start. It ends at this tolerance, or after so many iterations.
_TEMPERED_TOL = 1e-3
_TEMPERED_ITERATIONS = 100


class Iterative(Protocol):
    """A method that improves a fit one iteration at a time."""

    def advance(self, last: bool) -> Status:
        """Run one iteration, which is the last one allowed if ``last``."""


class Solver(Iterative, Protocol):
    """One whose progress can be reported."""

    @property
    def n_sweeps(self) -> int:
        """The passes over the data so far."""

    @property
    def deviance(self) -> float:
        """The deviance of the current fit, in the loss's own units."""

    def predictor(self) -> Floats:
        """Return the linear predictor of the current fit."""


class Reported(Protocol):
    """What a result takes from a loss."""

    @property
    def link(self) -> Link:
        """The link of the model."""

    def mean(self, deviance: float) -> float:
        """Return the loss to report for a solver's deviance."""


AnySolver = TypeVar("AnySolver", bound=Iterative)


class Handover(Exception):
    """Raised by `advance`, so that another solver goes on in its place."""

    def __init__(self, successor: Iterative) -> None:
        self.successor: Any = successor


class NoOptimum(Handover):
    """The fit is on its way to infinity, and the successor starts under the fallback ridge."""


def iterate(solver: AnySolver, max_iter: int) -> Iterator[tuple[AnySolver, Status]]:
    """Yield the solver and its status after each iteration, until it stops or reaches the limit."""
    ridged, left = False, max_iter
    while left:
        try:
            status = solver.advance(left == 1)
        except Handover as handover:
            solver, ridged = handover.successor, ridged or isinstance(handover, NoOptimum)
            continue
        if status is not Status.RUNNING:
            yield solver, Status.REGULARIZED if ridged and status is Status.CONVERGED else status
            return
        left -= 1
        yield solver, status if left else Status.MAX_ITER


def run(solver: AnySolver, max_iter: int) -> tuple[AnySolver, Status]:
    """Run a solver that nobody watches, and return how it ended."""
    return [*iterate(solver, max_iter)][-1]


def tempered_start(loss: Loss, start: Callable[[Loss, float], AnySolver]) -> AnySolver | None:
    """Return a rough solve of the loss's easier form, if it has one, given a loss and a ``tol``."""
    easier = loss.tempered
    return None if easier is None else run(start(easier, _TEMPERED_TOL), _TEMPERED_ITERATIONS)[0]


def drive(
    start: Callable[[], Solver],
    build: Callable[[Any, Run], AnyResult],
    loss: Reported,
    controls: Controls,
    labels: ColumnLabels,
) -> AnyResult:
    """Start a solver and run it until it stops. ``build`` turns its state into a result."""
    history = np.empty(16)

    def result(solver: Solver, status: Status, count: int) -> AnyResult:
        return build(solver, Run(loss.link, labels, history[:count], status, solver.n_sweeps))

    # Overflow is expected in trial steps, and is caught where it matters.
    callers_errors: Any = np.geterr() if controls.callback else None
    with progress_bar(controls.progress) as tick, serial_blas(), np.errstate(all="ignore"):
        for iteration, (solver, status) in enumerate(iterate(start(), controls.max_iter)):
            if iteration == history.size:
                history = np.resize(history, 2 * iteration)
            history[iteration] = loss.mean(solver.deviance)
            tick(history[iteration])
            if controls.callback:
                current = result(solver, status, iteration + 1)
                with serial_blas(False), np.errstate(**callers_errors):
                    if controls.asks_to_stop(current) and not current.converged:
                        status = Status.STOPPED
                        break
        if loss.link.code is None:
            loss.link.check(solver.predictor())
        return result(solver, status, iteration + 1)
