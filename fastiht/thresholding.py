"""The paper's algorithm."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastiht._inputs.arguments import Controls, check_arguments
from fastiht._inputs.complex_values import is_complex, paired
from fastiht._inputs.options import as_number
from fastiht._solvers.driver import drive
from fastiht._solvers.thresholding.products import ProductThresholding
from fastiht._solvers.thresholding.rank import RankThresholding
from fastiht._solvers.thresholding.sparse import SparseThresholding
from fastiht._views.sensing import Sensing
from fastiht.constraints import Sparsity
from fastiht.designs import as_design
from fastiht.exceptions import warn_if_unconverged
from fastiht.links import IDENTITY, Link, as_link, check_has_start
from fastiht.losses import SquaredLoss
from fastiht.results import LowRankResult, Run, SparseResult


def iht(
    X: Any,
    y: Any,
    k: int,
    *,
    step: float | None = None,
    link: str | Link | None = None,
    init: Any = None,
    max_iter: int = 1000,
    tol: float = 1e-6,
    callback: Callable[[Any], object] | None = None,
    progress: bool = False,
) -> SparseResult | LowRankResult:
    """Run iterative hard thresholding: Algorithm 1 of Zhang, Yang and Wang.

    Repeats ``coef ← Trunc(coef − step · ∇loss, k)`` for ``loss = mean((y − f(X @ coef))²) / 2``.
    For X of two dimensions, Trunc keeps the k largest magnitudes, and ties go to the lowest index.
    Complex X or y need the identity link, and are truncated by modulus.
    For X of three, ``coef`` is a matrix and Trunc keeps its best approximation of rank k. The
    iterates are those of `fastiht.reference.iht`, at a fraction of its passes over X.

    The method depends on the scale of the columns and stops at the first fixed point. Use
    `solve_sparse` or `solve_low_rank` unless you need these very iterates.

    Parameters
    ----------
    X : array, data frame or Design of shape (n, d), or array of shape (n, m1, m2)
        The measurements' design. It is never written to.
    y : array of shape (n,)
        The measurements.
    k : int
        The most nonzeros allowed, from 0 to d, or the highest rank, from 0 to min(m1, m2).
    step : float, optional
        A fixed step. By default the step starts as the best one along the truncated first
        gradient, and is halved whenever the loss exceeds its quadratic bound.
    link : str or Link, optional
        The function f, as in `solve_sparse`.
    init : array of shape (d,) or (m1, m2), or result, optional
        The first iterate, which may be dense. Zero by default.
    max_iter : int
        The most iterations. Stopping there gives a `ConvergenceWarning`.
    tol : float
        Stop once the relative change in ``coef`` is below this. Zero runs all iterations.
    callback : callable, optional
        Receives the current result after each iteration, and returns True to stop.
    progress : bool
        Whether to show a progress bar, which needs the ``progress`` extra.

    Returns
    -------
    SparseResult or LowRankResult

    Raises
    ------
    DivergenceError
        If a fixed step makes the loss grow.

    Examples
    --------
    >>> import fastiht
    >>> X, y, coef = fastiht.datasets.make_sparse(400, 1000, 3, link="linear_cosine", seed=0)
    >>> result = fastiht.iht(X, y, 3, step=0.1, link="linear_cosine")
    >>> result.support.tolist() == coef.nonzero()[0].tolist()
    True
    """
    controls, function = Controls.checked(max_iter, tol, callback, progress), as_link(link)
    fixed = None if step is None else as_number(step, "step", positive=True)
    check_has_start(link, init)
    real_form = (is_complex(X) or is_complex(y)) and getattr(X, "ndim", 2) != 3
    if real_form and function is not IDENTITY:
        raise ValueError("complex X or y need the linear model, so link must be the identity")
    design = as_design(X, stack=not real_form, real_form=real_form)
    shape, labels = design.given_shape, design.labels()
    response, k, start = check_arguments(
        design.row_labels, shape, labels.names, y, k, init, real_form
    )
    loss = SquaredLoss(response, function, parts=design.parts)

    def begin() -> RankThresholding | SparseThresholding | ProductThresholding:
        if design.stack:
            return RankThresholding(Sensing(design), loss, k, start, fixed, controls.tol)
        solver = ProductThresholding if design.is_matrix_free or real_form else SparseThresholding
        groups = np.arange(shape[1]).repeat(2) if real_form else None
        return solver(design, loss, Sparsity(k, groups=groups), start, fixed, controls.tol)

    def build(solver: Any, run: Run) -> Any:
        coef = solver.coefficients()
        result: Any = LowRankResult if design.stack else SparseResult
        return result(*run, paired(coef) if real_form else coef)

    return warn_if_unconverged(drive(begin, build, loss, controls, labels))
