"""The paper's algorithm."""

from collections.abc import Callable
from typing import Any

from fastiht._inputs.arguments import check_arguments
from fastiht._inputs.options import as_number
from fastiht._solvers.driver import drive
from fastiht._solvers.hard_thresholding import HardThresholding
from fastiht.constraints import Sparsity
from fastiht.designs import as_design
from fastiht.links import Link, as_link
from fastiht.losses import SquaredLoss
from fastiht.results import Result, warn_if_unconverged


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
    callback: Callable[[Result], object] | None = None,
) -> Result:
    """Run iterative hard thresholding: Algorithm 1 of Zhang, Yang and Wang.

    Repeats ``coef ← Trunc(coef − step · ∇loss, k)`` for ``loss = mean((y − f(X @ coef))²) / 2``.
    Trunc keeps the k largest magnitudes, and ties go to the lowest index. The iterates are those
    of `fastiht.reference.iht`, but most of them cost no pass over X.

    The method depends on the scale of the columns and stops at the first fixed point. Use
    `solve_sparse` unless you need these very iterates.

    Parameters
    ----------
    X : array, data frame or Design of shape (n, d)
        The measurements' design. It is never written to.
    y : array of shape (n,)
        The measurements.
    k : int
        The most nonzeros allowed, from 0 to d.
    step : float, optional
        A fixed step. By default the step starts as the best one along the k largest entries of
        the first gradient, and is halved whenever the loss exceeds its quadratic bound.
    link : str or Link, optional
        The function f, as in `solve_sparse`.
    init : array of shape (d,) or Result, optional
        The first iterate, which may be dense. Zero by default.
    max_iter : int
        The most iterations. Stopping there gives a `ConvergenceWarning`.
    tol : float
        Stop once the relative change in ``coef`` is below this. Zero runs all iterations.
    callback : callable, optional
        Receives the current `Result` after each iteration, and returns True to stop.

    Returns
    -------
    Result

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
    design = as_design(X)
    given = check_arguments(
        X, design.shape, design.feature_names, y, k, init, max_iter, tol, callback
    )
    fixed = None if step is None else as_number(step, "step", positive=True)
    loss = SquaredLoss(given.y, as_link(link))

    def start() -> HardThresholding:
        return HardThresholding(design, loss, Sparsity(given.k), given.init, fixed, given.tol)

    return warn_if_unconverged(drive(start, loss, given))
