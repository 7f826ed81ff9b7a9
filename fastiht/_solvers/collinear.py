"""Filling a support with columns too nearly collinear for a Gram matrix to tell apart."""

import numpy as np
import scipy.linalg

from fastiht._solvers.block import Block, Fit
from fastiht._solvers.refit import refit
from fastiht._types import Floats

# A column is new when its part outside the support is this many times its rounding error.
_SAFETY = 8


def fill_by_qr(block: Block, fit: Fit, resolution: Floats, least: float) -> Fit:
    """Add columns to the fit's empty slots while they gain more than ``least``.

    A Gram matrix cannot see a part of a column below about 1e-5 of its norm, which high powers
    in a polynomial have. An orthogonal factorisation sees down to the ``resolution`` of each
    column of X.
    """
    resolution = np.concatenate([np.full(block.fixed, np.finfo(np.float64).eps), resolution])
    while fit.members.size < block.slots:
        weighted = (block.columns * fit.point.weight).T
        basis, triangle = scipy.linalg.qr(weighted[:, fit.members], mode="economic")
        if not triangle.diagonal().all():
            break
        inside = basis.T @ weighted
        outside = weighted - basis @ inside
        outside -= basis @ (basis.T @ outside)
        error = resolution * np.linalg.norm(weighted, axis=0)
        error += error[fit.members] @ np.abs(scipy.linalg.solve_triangular(triangle, inside))
        norms = np.linalg.norm(outside, axis=0)
        gains = np.where(norms > _SAFETY * error, (fit.point.residual @ outside / norms) ** 2, 0)
        if not gains.max() > least:
            break
        members = np.append(fit.members, gains.argmax())
        columns = block.columns[members]
        coef, point, _ = refit(block.loss, columns, np.append(fit.coef, 0.0), fit.point)
        if not point.deviance < fit.point.deviance - least:
            break
        fit = Fit(members, columns, coef, point)
    return fit
