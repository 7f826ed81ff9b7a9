"""The recommended sparse solver."""

from collections.abc import Callable
from typing import Any

from fastiht._inputs.arguments import Controls, as_start
from fastiht._solvers.driver import drive
from fastiht._solvers.matrix_free.escalation import Escalation
from fastiht._solvers.problem.checks import Problem
from fastiht._solvers.problem.setup import set_up
from fastiht._solvers.subset.working_set import WorkingSet
from fastiht._types import Floats
from fastiht._views.rows import Rows
from fastiht.exceptions import UNSETTLED_BY_PRODUCTS, warn_if_unconverged
from fastiht.links import Link
from fastiht.results import Run, SparseResult


def solve_sparse(
    X: Any,
    y: Any,
    k: int,
    *,
    link: str | Link | None = None,
    loss: str = "squared",
    fit_intercept: bool = False,
    covariates: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    groups: Any = None,
    positive: bool = False,
    l2: float = 0.0,
    search: str = "auto",
    init: Any = None,
    max_iter: int = 200,
    tol: float = 1e-8,
    callback: Callable[[SparseResult], object] | None = None,
    progress: bool = False,
) -> SparseResult:
    """Fit ``y ≈ f(X @ coef + intercept)`` with at most k nonzero coefficients.

    Minimises ``Σ wᵢℓᵢ / Σ wᵢ + l2 · ‖coef‖² / 2``, where by default ℓ is half the squared residual.
    It needs no step size, start or standardising, and usually makes about three passes over X.
    `sparse_path` chooses k.

    Parameters
    ----------
    X : array, data frame, sparse matrix, operator or Design of shape (n, d)
        The design, which is never written to. The array may be mapped from a file, or belong to
        Dask, CuPy or PyTorch. With the linear model, X and y may be complex.
    y : array of shape (n,)
        The measurements.
    k : int
        The most nonzeros allowed, from 0 to d. The smaller of k and n may be up to 10,000,
        except for an operator with the squared loss.
    link : str or Link, optional
        The function f: ``"identity"`` (the default), ``"linear_cosine"`` (2u + cos u), ``"tanh"``,
        ``"sigmoid"``, ``"softplus"``, ``"leaky_relu"`` (slope 0.01 below zero), ``"exp"``,
        ``"square"`` (phase retrieval), or your own `Link`.
    loss : {"squared", "logistic", "poisson"}
        ``"logistic"`` takes y as 0 and 1, −1 and +1, booleans or proportions, with the sigmoid
        link. ``"poisson"`` takes counts, with the exp link. Their ℓ is half the deviance. Where no
        optimum exists, as for separable classes, a weak ridge is added and ``status`` says so.
    fit_intercept : bool
        Whether to fit an intercept. It sits inside the link and does not count toward k.
    covariates : array or data frame of shape (n, q) or (n,), optional
        Further columns that are always fitted. Like the intercept they sit inside the link, and
        are neither counted, penalised nor constrained.
    sample_weight : array of shape (n,), optional
        The weights w. Whole numbers give the fit of repeated rows, and zero leaves a row out.
    offset : array of shape (n,), optional
        A known term inside the link, such as the log of an exposure.
    groups : array of shape (d,), optional
        A label for each column. Columns with one label are chosen together, and k counts groups.
    positive : bool
        Whether ``coef`` must not be negative.
    l2 : float
        The weight of the ridge penalty, in the units of X.
    search : {"auto", "fast", "exact"}
        ``"fast"`` stops at the first support that no single swap improves. ``"auto"`` searches
        further, within a fixed amount of work, when that support has close rivals. ``"exact"``
        proves that the support is the best one. It needs the linear model, with neither
        ``groups`` nor ``positive``, and refuses a problem that is too large.
    init : array of shape (d,) or result, optional
        Coefficients to start from. Their k strongest columns make the first support.
    max_iter : int
        The most iterations, each of which sweeps X at most once. Stopping there gives a
        `ConvergenceWarning`.
    tol : float
        The final coefficients are refined until their relative change is at most this.
    callback : callable, optional
        Receives the current result after each iteration, and returns True to stop.
    progress : bool
        Whether to show a progress bar, which needs the ``progress`` extra.

    Returns
    -------
    SparseResult
        It has fewer than k nonzeros when no further column lowers the loss.

    Examples
    --------
    >>> import fastiht
    >>> X, y, coef = fastiht.datasets.make_sparse(200, 5000, 3, link="tanh", noise=0.05, seed=0)
    >>> result = fastiht.solve_sparse(X, y, 3, link="tanh")
    >>> result.support.tolist() == coef.nonzero()[0].tolist()
    True
    """
    problem = Problem.checked(
        X, y, k, "k", link=link, loss=loss, fit_intercept=fit_intercept, covariates=covariates,
        sample_weight=sample_weight, offset=offset, groups=groups, positive=positive, l2=l2,
        search=search,
    )  # fmt: skip
    controls, design = Controls.checked(max_iter, tol, callback, progress), problem.design
    d, labels = design.given_shape[1], design.labels()
    start = as_start(init, d, labels.names, design.parts == 2)
    objective = problem.loss_on(rows := Rows(design.shape[0], problem.weights))

    def gather(init: Floats | None, earlier_sweeps: int = 0) -> WorkingSet:
        setup = set_up(problem, [rows], [objective])[0]
        setup.design.n_sweeps += earlier_sweeps
        return WorkingSet(setup, problem.constraint, problem.search, init, controls.tol)

    def begin() -> WorkingSet | Escalation:
        if problem.starts_with_products:
            return Escalation(problem, rows, objective, start, controls.tol, gather)
        return gather(start)

    def build(solver: WorkingSet | Escalation, run: Run) -> SparseResult:
        fit = problem.reported(solver.coefficients())
        return fit.result(run, d, problem.covariate_names)

    advice = UNSETTLED_BY_PRODUCTS if problem.starts_with_products else None
    return warn_if_unconverged(drive(begin, build, objective, controls, labels), advice)
