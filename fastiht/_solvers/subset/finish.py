"""The last step of a sparse solve: the coefficients on a settled support."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fastiht._solvers.driver import NoOptimum
from fastiht._solvers.problem.refit import Fit, recedes
from fastiht._solvers.problem.setup import Setup
from fastiht._solvers.subset.block import Block, trusted_inverse
from fastiht._solvers.subset.collinear import descend_by_qr, is_unresolved
from fastiht._solvers.subset.tableau import Tableau
from fastiht._types import Floats, Indices
from fastiht.constraints import Sparsity
from fastiht.results import Status

# A likelihood is fitted at least this finely, so that a slow fit is not taken for an endless one.
_LIKELIHOOD_TOL = 1e-6


def finish(
    setup: Setup,
    block: Block,
    fit: Fit,
    tableau: Tableau | None,
    tol: float,
    swaps: bool,
    restart: Callable[[], None],
) -> tuple[Fit, Status]:
    """Bring a fit to the caller's tolerance. If it has no optimum, ask for a ``restart``."""
    loss, settled, inverse = block.loss, fit, None
    if tableau is not None:
        plain = block.ridge is None and block.constraint.is_plain
        if plain and fit.point.deviance > loss.negligible and is_unresolved(fit, tableau):
            resolution = setup.design.resolution(block.indices[block.fixed :])
            fit = descend_by_qr(block, fit, resolution, swaps)
        if fit is settled and tableau.size == fit.members.size:
            inverse = trusted_inverse(tableau)
    if not loss.can_separate:
        fit, converged = block.refit(fit, inverse=inverse, tol=tol)
        stuck = block.slots > block.fixed and loss.is_stuck(fit.point.predictor)
        return fit, Status.CONVERGED if converged and not stuck else Status.STALLED
    fit, converged = block.refit(fit, inverse=inverse, tol=min(tol, _LIKELIHOOD_TOL))
    if not block.ridged and recedes(loss, *fit[1:], block.ridge_of(fit.members)):
        raise NoOptimum(restart)
    return fit, Status.CONVERGED if converged else Status.STALLED


class Refinement:
    """Finishes the coefficients on a given support."""

    fit: Fit

    def __init__(
        self, setup: Setup, constraint: Sparsity, support: Indices, coef: Floats, tol: float
    ) -> None:
        fixed, columns = len(setup.fixed.basis), np.empty((coef.size, setup.rows.size))
        columns[:fixed] = setup.fixed.basis
        setup.design.fill(support, columns[fixed:])
        indices = np.concatenate([np.arange(-fixed, 0), support])
        self._block = partial(Block.of, setup, constraint, indices, columns)
        self._setup, self._coef, self._tol = setup, coef, tol
        self._start(False)

    def advance(self, last: bool) -> Status:
        restart = partial(self._start, True)
        self.fit, status = finish(
            self._setup, self.block, self.fit, None, self._tol, False, restart
        )
        return status

    def _start(self, ridged: bool) -> None:
        self.block = self._block(ridged)
        self.fit = self.block.evaluate(np.arange(self._coef.size), self._coef)
