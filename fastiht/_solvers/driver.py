"""The one loop that owns the iteration limit, the history and the callback."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from fastiht._inputs.arguments import Arguments
from fastiht._kernels.blas import serial_blas
from fastiht._types import Floats
from fastiht.losses import Evaluation, SquaredLoss
from fastiht.results import Result, Status


class Solver(Protocol):
    """A method that improves a fit one iteration at a time, in the loss's own units."""

    @property
    def n_sweeps(self) -> int:
        """The passes over X so far."""

    @property
    def point(self) -> Evaluation:
        """The loss at the current fit."""

    def advance(self, last: bool) -> Status:
        """Run one iteration, which is the last one allowed if ``last``."""

    def coefficients(self) -> tuple[Floats, float]:
        """Return a new array of all coefficients, and the intercept."""


def drive(start: Callable[[], Solver], loss: SquaredLoss, arguments: Arguments) -> Result:
    """Start a solver and run it until it stops."""
    history = np.empty(16)

    def result() -> Result:
        coef, intercept = solver.coefficients()
        size, coef = np.count_nonzero(coef), coef * loss.unit
        if not np.isfinite(coef).all() or np.count_nonzero(coef) < size:
            raise ValueError("the coefficients overflow or underflow float64; rescale X or y")
        return Result(
            coef,
            intercept * loss.unit,
            arguments.feature_names,
            loss.link,
            history[: iteration + 1],
            status,
            solver.n_sweeps,
        )

    # Overflow is expected in trial steps, and is caught where it matters.
    callers_errors = np.geterr()
    with serial_blas(), np.errstate(all="ignore"):
        solver = start()
        for iteration in range(arguments.max_iter):
            last = iteration + 1 == arguments.max_iter
            status = solver.advance(last)
            if last and status is Status.RUNNING:
                status = Status.MAX_ITER
            if iteration == history.size:
                history = np.resize(history, 2 * iteration)
            history[iteration] = loss.mean(solver.point.deviance)
            if arguments.callback:
                current = result()
                with serial_blas(False), np.errstate(**callers_errors):
                    if arguments.asks_to_stop(current) and status is not Status.CONVERGED:
                        status = Status.STOPPED
            if status is not Status.RUNNING:
                break
        loss.link.check(solver.point.predictor)
        return result()
