"""The recommended low-rank solvers."""

from collections.abc import Callable
from typing import Any

from fastiht._inputs.arguments import Controls, as_matrix_start
from fastiht._inputs.arrays import as_response
from fastiht._inputs.complex_values import as_complex_response, is_complex
from fastiht._inputs.frames import column_names, in_memory
from fastiht._inputs.observed import as_observed
from fastiht._inputs.options import as_flag, as_number, as_rank
from fastiht._solvers.driver import Solver, drive
from fastiht._solvers.low_rank.choice import RankChoice
from fastiht._solvers.low_rank.completion import start_completion
from fastiht._solvers.low_rank.objective import EntryObjective
from fastiht._solvers.low_rank.sensing import SensingObjective
from fastiht._solvers.low_rank.separation import start_descent
from fastiht._types import ColumnLabels
from fastiht._views.entries import Entries
from fastiht._views.sensing import Sensing
from fastiht.designs import as_design
from fastiht.exceptions import warn_if_unconverged
from fastiht.links import Link, check_has_start
from fastiht.losses import as_loss
from fastiht.results import CompletionResult, LowRankResult, Run


def solve_low_rank(
    X: Any,
    y: Any,
    rank: int | None = None,
    *,
    shape: tuple[int, int] | None = None,
    fit_intercept: bool = False,
    psd: bool = False,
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
    """Fit ``y[i] ≈ f(sum(X[i] * coef) + intercept)`` with a matrix ``coef`` of low rank.

    Minimises ``mean(ℓ) + l2 · ‖coef‖² / 2 + nuclear · sum(singular values)``, where by default ℓ is
    half the squared residual. It needs no step size or start, X needs no centring or scaling, and
    each iteration makes one pass over X.

    Parameters
    ----------
    X : array of shape (n, m1, m2), or array or Design of shape (n, m1 · m2)
        The measuring matrices. A contiguous float32 or float64 array is used in place. X and y
        may be complex in the linear model, and X is not conjugated.
    y : array of shape (n,)
        The measurements.
    rank : int, optional
        The highest rank allowed, from 0 to min(m1, m2). Without it, the rank is that which stands
        out from the noise, and ``coef`` is shrunk as far as the noise calls for. With ``nuclear``
        above zero, that alone decides both.
    shape : tuple of int, optional
        (m1, m2), when each row of X is a matrix flattened in C order.
    fit_intercept : bool
        Whether to fit an intercept, which is not penalised.
    psd : bool
        Whether ``coef`` must be Hermitian, with no negative eigenvalue.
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
    real_form = is_complex(X) or is_complex(y)
    design = as_design(X, stack=True, real_form=real_form)
    sensing = Sensing(design, shape, as_flag(fit_intercept, "fit_intercept"))
    read = as_complex_response if real_form else as_response
    response = read(y, design.row_labels, (design.given_shape[0], *sensing.shape))
    model = as_loss(loss, link, response, real_form=real_form)
    controls = Controls.checked(max_iter, tol, callback, progress)
    size = None if rank is None else as_rank(rank, sensing.shape)
    if (psd := as_flag(psd, "psd")) and sensing.shape[0] != sensing.shape[1]:
        raise ValueError(f"psd=True needs a square matrix, but coef has shape {sensing.shape}")
    penalties = as_number(l2, "l2"), as_number(nuclear, "nuclear")
    start = as_matrix_start(init, sensing.shape, real_form)
    check_has_start(model.link, init)
    design.check_adjoint()

    def begin() -> Solver:
        objective = SensingObjective.of(sensing, model, *penalties, psd)
        if size is None and not objective.nuclear:
            return RankChoice(objective, start, controls.tol)
        return start_descent(objective, size, start, controls.tol)

    def build(solver: Any, run: Run) -> LowRankResult:
        return LowRankResult(*run, solver.factors(), solver.intercept)

    return warn_if_unconverged(drive(begin, build, model, controls, design.labels()))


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
    entries, model = Entries(stored), as_loss(loss, link, stored.values, name="observed")
    learns = l2 is None and nuclear is None and size != 0
    ridge = 0.0 if l2 is None else as_number(l2, "l2")
    shrinkage = 0.0 if nuclear is None else as_number(nuclear, "nuclear")
    if size is None and not (learns or shrinkage):
        raise ValueError(
            "with l2, or nuclear=0, nothing limits the rank: give rank, or leave out l2 and "
            "nuclear to have all three learned"
        )
    start = as_matrix_start(init, entries.shape)
    check_has_start(model.link, init)

    def begin() -> Solver:
        if learns:
            return start_completion(entries, model, size, start, controls.tol)
        objective = EntryObjective(loss=model, l2=ridge, nuclear=shrinkage, entries=entries)
        return start_descent(objective, size, start, controls.tol)

    def build(solver: Any, run: Run) -> CompletionResult:
        return CompletionResult._of(run, solver.factors(), entries, size)

    labels = ColumnLabels(column_names(observed))
    return warn_if_unconverged(drive(begin, build, model, controls, labels))
