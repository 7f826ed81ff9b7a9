"""The last step of a sparse solve: the coefficients on a settled support."""

from dataclasses import dataclass, replace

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
    setup: Setup, block: Block, fit: Fit, tableau: Tableau | None, tol: float, swaps: bool
) -> tuple[Fit, Status | None]:
    """Bring a fit to the caller's tolerance. The status is None if it has no optimum."""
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
        return fit, None
    return fit, Status.CONVERGED if converged else Status.STALLED


@dataclass
class Refinement:
    """Finishes the coefficients on a given support, in one iteration."""

    setup: Setup
    constraint: Sparsity
    support: Indices
    coef: Floats
    tol: float
    ridged: bool = False

    def advance(self, last: bool) -> Status:
        setup, basis = self.setup, self.setup.fixed.basis
        columns = np.vstack([basis, np.empty((self.support.size, setup.rows.size))])
        setup.design.fill(self.support, columns[len(basis) :])
        indices = np.concatenate([np.arange(-len(basis), 0), self.support])
        self.block = Block.of(setup, self.constraint, indices, columns, self.ridged)
        start = self.block.evaluate(np.arange(indices.size), self.coef)
        self.fit, status = finish(setup, self.block, start, None, self.tol, False)
        if status is None:
            raise NoOptimum(replace(self, ridged=True))
        return status
