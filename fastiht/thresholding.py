"""The paper's algorithm."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastiht._inputs.arguments import Controls, check_arguments
from fastiht._inputs.complex_values import as_complex_response, as_complex_start, is_complex
from fastiht._inputs.options import as_number, as_sparsity
from fastiht._solvers.driver import drive
from fastiht._solvers.thresholding.products import ProductThresholding
from fastiht._solvers.thresholding.rank import RankThresholding
from fastiht._solvers.thresholding.sparse import SparseThresholding
from fastiht._views.measurements import Sensing
from fastiht.constraints import Sparsity
from fastiht.designs import as_design_or_sensing, as_embedded
from fastiht.designs.embedded import interleaved, paired
from fastiht.exceptions import warn_if_unconverged
from fastiht.links import IDENTITY, Link, as_link, check_has_start
from fastiht.losses import SquaredLoss
from fastiht.losses.squared import ComplexLoss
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
    if (is_complex(X) or is_complex(y)) and getattr(X, "ndim", 2) != 3:
        return warn_if_unconverged(_complex(X, y, k, function, init, fixed, controls))
    design = as_design_or_sensing(X)
    shape = design.stacked_shape if isinstance(design, Sensing) else design.shape
    names = None if isinstance(design, Sensing) else design.labels()
    response, k, start = check_arguments(X, shape, names, y, k, init)
    loss = SquaredLoss(response, function)

    def begin() -> RankThresholding | SparseThresholding | ProductThresholding:
        if isinstance(design, Sensing):
            return RankThresholding(design, loss, k, start, fixed, controls.tol)
        solver = ProductThresholding if design.is_matrix_free else SparseThresholding
        return solver(design, loss, Sparsity(k), start, fixed, controls.tol)

    def build(solver: Any, run: Run) -> Any:
        if isinstance(design, Sensing):
            return solver.result(run)
        return SparseResult(*run, solver.coefficients())

    return warn_if_unconverged(drive(begin, build, loss, controls, names))


def _complex(
    X: Any, y: Any, k: int, link: Link, init: Any, step: float | None, controls: Controls
) -> SparseResult:
    if link is not IDENTITY:
        raise ValueError("complex X or y need the linear model, so link must be the identity")
    design = as_embedded(X)
    (_, d), names = design.source.shape, design.source.labels()
    loss = ComplexLoss(interleaved(as_complex_response(y, X, design.source.shape)), link)
    constraint = Sparsity(as_sparsity(k, d), groups=np.arange(d).repeat(2))
    start = None if init is None else interleaved(as_complex_start(init, d, names))
    return drive(
        lambda: ProductThresholding(design, loss, constraint, start, step, controls.tol),
        lambda solver, run: SparseResult(*run, paired(solver.coefficients())),
        loss,
        controls,
        names,
    )
