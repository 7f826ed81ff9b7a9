"""The best coefficients for a given support."""

import math
from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.linalg.lapack import dposv

from fastiht._kernels.blas import inner_products
from fastiht._kernels.products import combine
from fastiht._types import EPSILON, Floats, Indices
from fastiht.losses import Evaluation, Loss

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
# A Newton step that moves some row by this much, after a refit, is one of an endless series.
_RECEDING = 0.1


class Fit(NamedTuple):
    """Coefficients for some of a block's columns. The fixed columns come first."""

    members: Indices  # positions in the block
    columns: Floats  # (members, n)
    coef: Floats
    point: Evaluation

    @property
    def variance(self) -> float:
        """An estimate of the noise's variance."""
        freedom = max(1, self.columns.shape[1] - self.members.size)
        return max(self.point.deviance / freedom, self.point.least_variance)


class Refit(NamedTuple):
    """Coefficients, the loss there, and whether they met the tolerance."""

    coef: Floats
    point: Evaluation
    converged: bool


def evaluate(loss: Loss, columns: Floats, coef: Floats, ridge: Floats | None = None) -> Evaluation:
    """Return the loss at ``coef @ columns``, with ``ridge @ coef²`` added to its deviance."""
    point = loss.evaluate_tilted(combine(coef, columns))
    if ridge is None:
        return point
    return point._replace(deviance=point.deviance + float(coef.dot(ridge * coef)))


def refit(
    loss: Loss,
    columns: Floats,
    coef: Floats,
    point: Evaluation,
    ridge: Floats | None = None,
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
        if not coef.size or point.deviance <= (loss.separated if ridge is None else 0):
            return Refit(coef, point, True)
        fresh = inverse is None
        gradient, step, inverse = _newton(loss, columns, coef, point, ridge, inverse)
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
            trial = evaluate(loss, columns, moved, ridge)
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


def recedes(
    loss: Loss, columns: Floats, coef: Floats, point: Evaluation, ridge: Floats | None
) -> bool:
    """Whether a likelihood that `refit` has finished has its infimum at infinity.

    Near an optimum, Newton's step vanishes. On the way to infinity the loss is an exponential, and
    every step moves the receding rows by about 1, however little it gains.
    """
    if ridge is None and point.deviance < loss.separated:
        return bool(coef.size)
    if not coef.size:
        return False
    moved = point.predictor - combine(_newton(loss, columns, coef, point, ridge, None)[1], columns)
    return not np.abs(loss.argument(moved) - loss.argument(point.predictor)).max() < _RECEDING


def _newton(
    loss: Loss,
    columns: Floats,
    coef: Floats,
    point: Evaluation,
    ridge: Floats | None,
    inverse: Floats | None,
) -> tuple[Floats, Floats, Floats | None]:
    """Return the gradient, the step to subtract, and the inverse curvature if it can be trusted."""
    gradient = columns.dot(point.slope)
    if ridge is not None:
        gradient += ridge * coef
    if inverse is None:
        weighted = columns if loss.is_quadratic else columns * point.weight
        gram = inner_products(weighted, weighted)
        if ridge is not None:
            gram += np.diag(ridge)
        _, inverse, failed = dposv(gram, np.eye(len(gram)))
        if failed or not inverse.diagonal() @ gram.diagonal() < MOST_INFLATION:
            return gradient, _solve_by_qr(weighted.T, point.residual, coef, ridge), None
    return gradient, inverse.dot(gradient), inverse


def _solve_by_qr(weighted: Floats, residual: Floats, coef: Floats, ridge: Floats | None) -> Floats:
    """Solve the step's least-squares problem without squaring its condition number."""
    if ridge is not None:
        root = np.sqrt(ridge)
        weighted, residual = np.vstack([weighted, np.diag(root)]), np.append(residual, root * coef)
    if not (np.isfinite(residual).all() and np.isfinite(weighted).all()):
        return np.full(coef.size, np.nan)
    return scipy.linalg.lstsq(weighted, residual, cond=EPSILON, lapack_driver="gelsy")[0]
