"""The recommended sparse solver."""

from collections.abc import Callable
from typing import Any

from fastiht._inputs.arguments import check_arguments
from fastiht._inputs.options import as_choice, as_flag
from fastiht._solvers.driver import drive
from fastiht._solvers.exact import check_size
from fastiht._solvers.working_set import WorkingSet
from fastiht.constraints import Sparsity
from fastiht.designs import as_design
from fastiht.links import Link, as_link
from fastiht.losses import SquaredLoss
from fastiht.results import Result, warn_if_unconverged


def solve_sparse(
    X: Any,
    y: Any,
    k: int,
    *,
    link: str | Link | None = None,
    fit_intercept: bool = False,
    search: str = "auto",
    init: Any = None,
    max_iter: int = 200,
    tol: float = 1e-8,
    callback: Callable[[Result], object] | None = None,
) -> Result:
    """DOC"""
    design = as_design(X)
    given = check_arguments(
        X, design.shape, design.feature_names, y, k, init, max_iter, tol, callback
    )
    loss = SquaredLoss(given.y, as_link(link))
    centered = as_flag(fit_intercept, "fit_intercept")
    search = as_choice(search, "search", ("fast", "auto", "exact"))
    if search == "exact":
        if not loss.is_quadratic:
            raise ValueError("search='exact' needs the linear model, so link must be the identity")
        check_size(*design.shape, given.k)

    def start() -> WorkingSet:
        return WorkingSet(
            design,
            loss,
            Sparsity(given.k),
            fit_intercept=centered,
            search=search,
            init=given.init,
            tol=given.tol,
        )

    return warn_if_unconverged(drive(start, loss, given))
