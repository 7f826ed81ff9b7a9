"""The recommended low-rank solvers."""

from collections.abc import Callable
from functools import partial
from typing import Any

from fastiht._inputs.arguments import Controls, as_matrix_start
from fastiht._inputs.arrays import as_response
from fastiht._inputs.frames import column_names, in_memory
from fastiht._inputs.observed import as_observed
from fastiht._inputs.options import as_number, as_rank
from fastiht._solvers.driver import drive
from fastiht._solvers.low_rank.completion import start_completion
from fastiht._solvers.low_rank.descent import FactorDescent
from fastiht._solvers.low_rank.objective import Objective
from fastiht._solvers.low_rank.separation import WatchedDescent
from fastiht._types import ColumnLabels, Factors
from fastiht._views.measurements import Entries, Measurements, Sensing
from fastiht.designs import as_design
from fastiht.exceptions import AnyResult, warn_if_unconverged
from fastiht.links import Link, check_has_start
from fastiht.losses import Loss, as_loss
from fastiht.results import CompletionResult, LowRankResult, Run


def solve_low_rank(
    X: Any,
    y: Any,
    rank: int,
    *,
    shape: tuple[int, int] | None = None,
    link: str | Link | None = None,
    loss: str = "squared",
    l2: float = 0.0,
    nuclear: float = 0.0,
    init: Any = None,
    max_iter: int = 1000,
    tol: float = 1e-5,
    callback: Callable[[LowRankResult], object] | None = None,
    progress: bool = False,
) -> LowRankResult:
    """Fit ``y[i] ≈ f(sum(X[i] * coef))`` with a matrix ``coef`` of at most a given rank.

    Minimises ``mean(ℓ) + l2 · ‖coef‖² / 2 + nuclear · sum(singular values)``, where by default ℓ is
    half the squared residual. It needs no step size or start, and each iteration makes one pass
    over X.

    Parameters
    ----------
    X : array of shape (n, m1, m2), or array or Design of shape (n, m1 · m2)
        The measuring matrices. A contiguous float32 or float64 array is used in place.
    y : array of shape (n,)
        The measurements.
    rank : int
        The highest rank allowed, from 0 to min(m1, m2).
    shape : tuple of int, optional
        (m1, m2), when each row of X is a matrix flattened in C order.
    link, loss, progress
        As in `solve_sparse`. ``link="square"`` needs ``init``.
    l2, nuclear : float
        The weights of the two penalties.
    init : array of shape (m1, m2) or result, optional
        A start. It is used if it fits clearly better than zero does.
    max_iter : int
        The most iterations. Stopping there gives a `ConvergenceWarning`.
    tol : float
        Stop once the relative change in ``coef`` is at most this, and the gradient is as small.
        On data with little noise, where the loss is then still falling, go up to 1000 times finer.
    callback : callable, optional
        Receives the current result after each iteration, and returns True to stop.

    Returns
    -------
    LowRankResult

    Examples
    --------
    >>> import fastiht, numpy as np
    >>> X, y, coef = fastiht.datasets.make_low_rank(400, (12, 15), 2, link="tanh", noise=0)
    >>> np.allclose(fastiht.solve_low_rank(X, y, 2, link="tanh").coef, coef, atol=1e-4)
    True
    """
    sensing = Sensing(as_design(X, stack=True), shape)
    response = as_response(y, sensing.design.row_labels, (sensing.design.shape[0], *sensing.shape))
    objective, labels = as_loss(loss, link, response), sensing.design.labels()
    controls = Controls.checked(max_iter, tol, callback, progress)
    size = as_rank(rank, sensing.shape)
    sensing.design.check_adjoint()

    def build(run: Run, factors: Factors) -> LowRankResult:
        return LowRankResult(*run, factors)

    return warn_if_unconverged(
        _solve(sensing, objective, size, l2, nuclear, init, controls, labels, build)
    )


def complete_matrix(
    observed: Any,
    rank: int | None = None,
    *,
    link: str | Link | None = None,
    loss: str = "squared",
    l2: float | None = None,
    nuclear: float | None = None,
    init: Any = None,
    max_iter: int = 1000,
    tol: float = 1e-5,
    callback: Callable[[CompletionResult], object] | None = None,
    progress: bool = False,
) -> CompletionResult:
    """Estimate a matrix ``coef`` of low rank from some of its entries, ``observed ≈ f(coef)``.

    It learns the rank, the shrinkage, row and column offsets, and each column's scale and noise,
    and returns the posterior mean. Without noise the shrinkage vanishes, and recovery is exact. It
    never forms the dense matrix.

    Parameters
    ----------
    observed : array, data frame or SciPy sparse matrix of shape (m1, m2)
        In an array or frame, an entry that is NaN, missing or masked is unobserved. In a sparse
        matrix every stored entry is observed, a zero too, and duplicates add up.
    rank : int, optional
        The highest rank allowed. Offsets count toward it.
    link, loss, init, max_iter, callback, progress
        As in `solve_low_rank`. With ``loss="logistic"`` this is one-bit matrix completion.
    l2, nuclear : float, optional
        With either, nothing is learned: this is then `solve_low_rank` with one measurement for
        each observed entry. ``nuclear=0`` is plain least squares, and needs a rank.
    tol : float
        Stop once an iteration's squared change in ``coef`` is at most 200 times this share of its
        posterior variance. With a penalty it is as in `solve_low_rank`.

    Returns
    -------
    CompletionResult

    Examples
    --------
    >>> import fastiht, numpy as np
    >>> observed = [[1, 2, 3], [2, np.nan, 6], [np.nan, 6, 9]]
    >>> fastiht.complete_matrix(observed).predict([1, 2], [1, 0]).round(3)
    array([4., 3.])
    """
    stored, size = as_observed(observed := in_memory(observed), rank)
    controls = Controls.checked(max_iter, tol, callback, progress)
    entries, objective = Entries(stored), as_loss(loss, link, stored.values, name="observed")
    labels = ColumnLabels(column_names(observed))

    def build(run: Run, factors: Factors) -> CompletionResult:
        return CompletionResult._of(run, factors, entries, size)

    if l2 is None and nuclear is None and size != 0:
        start = as_matrix_start(init, entries.shape)
        check_has_start(objective.link, init)
        begin = partial(start_completion, entries, objective, size, start, controls.tol)
        return warn_if_unconverged(
            drive(begin, lambda s, run: build(run, s.factors()), objective, controls, labels)
        )
    return warn_if_unconverged(
        _solve(entries, objective, size, l2 or 0, nuclear or 0, init, controls, labels, build)
    )


def _solve(
    measurements: Measurements,
    loss: Loss,
    rank: int,
    l2: float,
    nuclear: float,
    init: Any,
    controls: Controls,
    labels: ColumnLabels,
    build: Callable[[Run, Factors], AnyResult],
) -> AnyResult:
    objective = Objective(measurements, loss, as_number(l2, "l2"), as_number(nuclear, "nuclear"))
    start = as_matrix_start(init, measurements.shape)
    check_has_start(loss.link, init)

    watched = loss.can_separate and not (objective.l2 or objective.nuclear)
    begin = partial(
        WatchedDescent if watched else FactorDescent, objective, rank, start, controls.tol
    )
    return drive(begin, lambda solver, run: build(run, solver.factors()), loss, controls, labels)
