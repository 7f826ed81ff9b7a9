"""The one loop, which owns the iteration limit, restarts, the history and the callback."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol, TypeVar

import numpy as np

from fastiht._inputs.arguments import Controls
from fastiht._kernels.blas import serial_blas
from fastiht._solvers.progress import progress_bar
from fastiht._types import Floats, Labels
from fastiht.exceptions import AnyResult
from fastiht.links import Link
from fastiht.losses import Loss
from fastiht.results import Coefficients, Run, Status

# A fit of a tempered loss is only a start. It ends at this tolerance, or after so many iterations.
_TEMPERED_TOL = 1e-3
_TEMPERED_ITERATIONS = 100


class NoOptimum(Exception):
    """A fit is on its way to infinity. The argument starts it again under the fallback ridge."""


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


class SparseSolver(Solver, Protocol):
    def coefficients(self) -> Coefficients:
        """Return the current fit in the caller's units."""


class Reported(Protocol):
    """What a result takes from a loss."""

    @property
    def link(self) -> Link:
        """The link of the model."""

    def mean(self, deviance: float) -> float:
        """Return the loss to report for a solver's deviance."""


AnySolver = TypeVar("AnySolver", bound=Solver)


def iterate(solver: Iterative, max_iter: int) -> Iterator[Status]:
    """Yield the status after each iteration, until the solver stops or reaches the limit."""
    ridged = False
    for left in range(max_iter, 0, -1):
        try:
            status = solver.advance(left == 1)
        except NoOptimum as found:
            found.args[0]()
            status, ridged = Status.RUNNING, True
        if status is not Status.RUNNING:
            yield Status.REGULARIZED if ridged and status is Status.CONVERGED else status
            return
        yield Status.MAX_ITER if left == 1 else status


def run(solver: Iterative, max_iter: int) -> Status:
    """Run a solver that nobody watches, and return how it ended."""
    return [*iterate(solver, max_iter)][-1]


def tempered_start(loss: Loss, start: Callable[[Loss, float], AnySolver]) -> AnySolver | None:
    """Return a rough solve of the loss's easier form, if it has one, given a loss and a ``tol``."""
    if loss.tempered is None:
        return None
    run(solver := start(loss.tempered, _TEMPERED_TOL), _TEMPERED_ITERATIONS)
    return solver


def drive(
    start: Callable[[], AnySolver],
    build: Callable[[AnySolver, Run], AnyResult],
    loss: Reported,
    controls: Controls,
    names: Labels | None,
) -> AnyResult:
    """Start a solver and run it until it stops. ``build`` turns its state into a result."""
    history = np.empty(16)

    def result() -> AnyResult:
        return build(
            solver, Run(loss.link, names, history[: iteration + 1], status, solver.n_sweeps)
        )

    # Overflow is expected in trial steps, and is caught where it matters.
    callers_errors: Any = np.geterr() if controls.callback else None
    with progress_bar(controls.progress) as tick, serial_blas(), np.errstate(all="ignore"):
        solver = start()
        for iteration, status in enumerate(iterate(solver, controls.max_iter)):
            if iteration == history.size:
                history = np.resize(history, 2 * iteration)
            history[iteration] = loss.mean(solver.deviance)
            tick(history[iteration])
            if controls.callback:
                current = result()
                with serial_blas(False), np.errstate(**callers_errors):
                    if controls.asks_to_stop(current) and not current.converged:
                        status = Status.STOPPED
                        break
        if loss.link.code is None:
            loss.link.check(solver.predictor())
        return result()
