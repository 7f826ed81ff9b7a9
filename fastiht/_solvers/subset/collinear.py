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
    work = 0.0
    while fit.members.size < block.slots or (swaps and work < _BUDGET):
        work += 4 * block.columns.size * fit.members.size + 1e6
        gains = _gains(block, fit, resolution)
        if fit.members.size < block.slots and gains[-1].max() > block.least_gain(fit):
            gains[:-1] = 0
        elif swaps and work < _BUDGET:
            gains[: block.fixed] = gains[-1] = 0
        else:
            break
        slot, entrant = np.unravel_index(gains.argmax(), gains.shape)
        if not gains[slot, entrant] > block.least_gain(fit):
            break
        stay = np.arange(fit.members.size) != slot
        members, coef = np.append(fit.members[stay], entrant), np.append(fit.coef[stay], 0.0)
        new = block.refit(block.evaluate(members, coef))[0]
        if not new.point.deviance < fit.point.deviance - block.least_gain(fit):
            break
        fit = new
    return fit


def _gains(block: Block, fit: Fit, resolution: Floats) -> Floats:
    """Return what each column would gain in each member's slot, and last in an empty one."""
    size, weighted = fit.members.size, (block.columns * fit.point.weight).T
    basis, triangle = scipy.linalg.qr(weighted[:, fit.members], mode="economic", check_finite=False)
    if not (triangle.diagonal().all() and np.isfinite(triangle).all()):
        return np.zeros((size + 1, block.indices.size))
    inside = basis.T @ weighted
    outside = weighted - basis @ inside
    outside -= basis @ (basis.T @ outside)
    inverse = np.linalg.inv(triangle)
    regression = inverse @ inside
    error = resolution * np.linalg.norm(weighted, axis=0)
    error += error[fit.members] @ np.abs(regression)
    # Each member's own direction: its product with every column, and with the response.
    own = np.linalg.norm(inverse, axis=1)
    along = np.vstack([regression / own[:, None], np.zeros(error.size)])
    held = np.append(fit.coef / own, 0)[:, None]
    room = np.square(outside).sum(axis=0) + along * along
    gains = np.square(along * held - fit.point.residual @ outside) / room - held * held
    gains[:, fit.members] = 0
    return np.where(room > np.square(_SAFETY * error), gains, 0)
