"""The best coefficients for a given support."""

import math
from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.linalg.lapack import dposv

from fastiht._kernels.blas import inner_products
from fastiht._kernels.products import combine
from fastiht._types import EPSILON, Floats
from fastiht.losses import Evaluation, SquaredLoss

# Gauss-Newton needs a handful of steps, unless the optimum lies at infinity.
_MOST_STEPS = 200
# A step must achieve this share of the fall that its slope promises. A full step achieves a half
# on a quadratic, so this also damps steps that would overshoot back and forth.
_SUFFICIENT = 0.2
# The inverse curvature is reused while each step shrinks to this share of the one before.
_REUSE = 0.2
# A Gram matrix has lost half its digits when a variance inflation factor passes this.
MOST_INFLATION = 1e8
# A step of this relative size that cannot lower the loss shows a link that has gone level.
_FREE_STEP = 0.1
# A step of this relative size is the rounding in the gradient.
_ROUNDING_STEP = 16 * EPSILON


class Refit(NamedTuple):
    """Coefficients, the loss there, and whether they met the tolerance."""

    coef: Floats
    point: Evaluation
    converged: bool


def evaluate(loss: SquaredLoss, columns: Floats, coef: Floats) -> Evaluation:
    """Return the loss at ``coef @ columns``."""
    return loss.evaluate_tilted(combine(coef, columns))


def refit(
    loss: SquaredLoss,
    columns: Floats,
    coef: Floats,
    point: Evaluation,
    *,
    inverse: Floats | None = None,
    fixed: int = 0,
    tol: float = 0.0,
    share: float = 0.0,
) -> Refit:
    """Minimise the loss over ``coef`` by damped Gauss-Newton steps, from ``point``.

    Stop after a step that changes the coefficients by at most ``tol``, relative to those after
    the first ``fixed``, or that promised at most ``share`` of the deviance. ``inverse`` is an
    estimate of the inverse curvature. For a quadratic loss the first step solves the problem,
    and the later ones refine it against the true residual.
    """
    previous = math.inf
    for _ in range(_MOST_STEPS):
        if not (coef.size and point.deviance):
            return Refit(coef, point, True)
        gradient, fresh = columns.dot(point.slope), inverse is None
        if inverse is None:
            inverse = _inverse_curvature(loss, columns, point)
        step = _solve_by_qr(columns, point) if inverse is None else inverse.dot(gradient)
        promised, size = float(step.dot(gradient)), math.sqrt(step.dot(step))
        free = coef[fixed:] if coef.size > fixed else coef  # a large intercept must hide no change
        scale, noise = math.sqrt(free.dot(free)), loss.uncertainty(point.deviance)
        if size <= _ROUNDING_STEP * scale:
            return Refit(coef, point, True)
        # Once the fall is lost in rounding, only a shrinking step shows progress.
        progressing = promised > noise or size < previous / 2
        length, trial = 1.0, None
        while progressing and trial is None:
            moved = coef - length * step
            trial = evaluate(loss, columns, moved)
            if not trial.deviance <= point.deviance - 2 * _SUFFICIENT * length * promised + noise:
                length, trial = length / 2, None
                progressing = fresh and max(tol, EPSILON) * scale < length * size < math.inf
        if trial is None:
            if fresh:  # a minimum up to rounding, a kink, or a plateau
                plateau = not size <= _FREE_STEP * max(scale, 1e-5) and not loss.is_quadratic
                return Refit(coef, point, not plateau or point.deviance <= noise)
            inverse = None
            continue
        coef, point = moved, trial
        if size <= tol * scale or promised <= share * point.deviance:
            return Refit(coef, point, True)
        if length < 1 or size > _REUSE * previous:
            inverse = None
        previous = size
    return Refit(coef, point, False)


def _inverse_curvature(loss: SquaredLoss, columns: Floats, point: Evaluation) -> Floats | None:
    weighted = columns if loss.is_quadratic else columns * point.weight
    gram = inner_products(weighted, weighted)
    _, inverse, failed = dposv(gram, np.eye(len(gram)))
    return inverse if not failed and inverse.diagonal() @ gram.diagonal() < MOST_INFLATION else None


def _solve_by_qr(columns: Floats, point: Evaluation) -> Floats:
    """Solve the step's least-squares problem without squaring its condition number."""
    weighted, residual = (columns * point.weight).T, point.residual
    if not (np.isfinite(residual).all() and np.isfinite(weighted).all()):
        return np.full(len(columns), np.nan)
    return scipy.linalg.lstsq(weighted, residual, cond=EPSILON, lapack_driver="gelsy")[0]
