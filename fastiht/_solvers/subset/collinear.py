"""Moves among columns that are too nearly collinear for a Gram matrix to tell apart.

A Gram matrix cannot see a part of a column below about 3e-5 of its norm, which is all that a high
power adds to a polynomial. An orthogonal factorisation sees down to the rounding in the data.
"""

import numpy as np
import scipy.linalg

from fastiht._solvers.problem.refit import Fit
from fastiht._solvers.subset.block import Block
from fastiht._solvers.subset.tableau import Tableau
from fastiht._types import EPSILON, Floats

# A column is new when its part outside the support is this many times its rounding error.
_SAFETY = 8
# Past this variance inflation, a better support may lie beyond what the tableau can see.
_COLLINEAR = 1e5
# Swaps end after about this many multiply-adds.
_BUDGET = 1e9


def is_unresolved(fit: Fit, tableau: Tableau) -> bool:
    """Whether the tableau may have passed over a useful column as redundant."""
    size = fit.members.size
    return size < tableau.width and (size < tableau.slots or tableau.inflation > _COLLINEAR)


def descend_by_qr(block: Block, fit: Fit, resolution: Floats, swaps: bool) -> Fit:
    """Fill the fit's empty slots, and then swap its members, while that lowers the loss.

    ``resolution`` is the relative rounding error of each column of X in the block.
    """
    resolution = np.concatenate([np.full(block.fixed, EPSILON), resolution])
    budget = _BUDGET if swaps else 0.0
    while fit.members.size < block.slots or budget > 0:
        budget -= 4 * block.columns.size * fit.members.size + 1e6
        # Only the choice of the next move is accurate, since an update uses the Gram matrix.
        model = _linearize_by_qr(block, fit, resolution)
        if model is None or not model.descend(moves=1) or not (new := block.attempt(fit, model)):
            break
        fit = new
    return fit


def _linearize_by_qr(block: Block, fit: Fit, resolution: Floats) -> Tableau | None:
    """Return the model around a fit, in which a column is redundant only within its rounding."""
    weighted = (block.columns * fit.point.weight).T
    basis, triangle = scipy.linalg.qr(weighted[:, fit.members], mode="economic", check_finite=False)
    if not (triangle.diagonal().all() and np.isfinite(triangle).all()):
        return None
    inside, inverse = basis.T @ weighted, np.linalg.inv(triangle)
    outside = weighted - basis @ inside
    outside -= basis @ (basis.T @ outside)
    error = resolution * np.linalg.norm(weighted, axis=0)
    error += error[fit.members] @ np.abs(inverse @ inside)
    model = block.linearize(fit._replace(members=fit.members[:0]))
    squares = np.square(outside).sum(axis=0)
    model.outsiders[:] = -fit.point.residual @ outside, squares, np.square(_SAFETY * error)
    model.fill(fit.members, inverse.T, inside.T, triangle @ fit.coef)
    return model
