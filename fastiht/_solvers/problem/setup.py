"""What every sparse solve starts from: the fit of the fixed columns, and the first sweep."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastiht._solvers.problem.checks import Problem
from fastiht._solvers.problem.refit import Fit, evaluate, refit
from fastiht._types import Floats, Indices
from fastiht._views.fixed import FixedColumns
from fastiht._views.remembered import RememberedColumns
from fastiht._views.rows import Rows
from fastiht._views.standardized import Standardized
from fastiht.losses import Loss
from fastiht.losses.likelihoods import FALLBACK_DEVIATION
from fastiht.results import Coefficients

# A fit that is only a start ends at this share of the deviance.
START_SHARE = 1e-3
# The fallback prior on the fixed columns is this many times wider than on the others.
FIXED_LATITUDE = 4


@dataclass(slots=True)
class Setup:
    """A problem on some of its rows, after the first sweep. Several solves can start from it.

    Attributes
    ----------
    null : Fit
        A rough fit on the fixed columns alone, of the tempered loss if there is one.
    design : Standardized
        X with unit columns, which are orthogonal to the fixed ones.
    gradient : (d,)
        Their products with the slope of ``null``.
    """

    problem: Problem
    rows: Rows
    loss: Loss
    fixed: FixedColumns
    null: Fit
    design: Standardized
    gradient: Floats

    def coefficients(self, support: Indices, coef: Floats) -> Coefficients:
        """Return a fit in the caller's units, given the fixed columns' coefficients first."""
        fixed, scale = len(self.fixed.basis), self.loss.scale
        values = coef[fixed:] * self.design.scale[support]
        constant, along = self.design.removed(support, values)
        own = coef[:fixed].copy()
        own[self.fixed.intercept :] -= along
        intercept, effects = self.fixed.coefficients(own)
        intercept = (intercept - constant) * scale
        return Coefficients(support, self.loss.restore(values), intercept, effects * scale)


def set_up(problem: Problem, row_sets: Sequence[Rows], losses: Sequence[Loss]) -> list[Setup]:
    """Fit the fixed columns on each set of rows, and make one first sweep for them all."""
    starts = [loss.tempered or loss for loss in losses]
    bases = [FixedColumns(rows, problem.intercept, problem.covariates) for rows in row_sets]
    nulls = [fit_null(*parts) for parts in zip(starts, bases, row_sets, strict=True)]
    slopes = [rows.lift(null.point.slope) for rows, null in zip(row_sets, nulls, strict=True)]
    if len(row_sets) == 1 and row_sets[0].weights is None:
        sweeps = [problem.design.first_sweep(slopes[0])]
    else:
        weights = [np.ones(rows.n) if rows.weights is None else rows.weights for rows in row_sets]
        sweeps = problem.design.weighted_sweep(np.stack(slopes), np.stack(weights))
    repeats = len(row_sets) > 1 or problem.design.is_matrix_free
    source = RememberedColumns(problem.design) if repeats else None
    setups = []
    for i, (product, moments) in enumerate(sweeps):
        rows, fixed, point = row_sets[i], bases[i], nulls[i].point
        design = Standardized(problem.design, moments, problem.intercept, rows, source)
        design.n_sweeps = int(i == 0)
        if len(fixed.basis) > fixed.intercept:
            design.project_out(fixed.basis[fixed.intercept :])
        if problem.l2:
            design.allow_for(problem.l2 * rows.size / point.typical_weight**2)
        gradient = design.convert(product, point.slope)
        setups.append(Setup(problem, rows, losses[i], fixed, nulls[i], design, gradient))
    return setups


def fallback_ridge(rows: Rows) -> float:
    """Return the fallback ridge on the coefficient of a unit column."""
    return 1 / (FALLBACK_DEVIATION**2 * rows.count)


def fit_null(loss: Loss, fixed: FixedColumns, rows: Rows) -> Fit:
    """Return a rough fit on the fixed columns alone."""
    columns, size = fixed.basis, len(fixed.basis)
    coef: Floats = np.zeros(size)
    point = loss.evaluate_tilted(np.zeros(rows.size))
    loss.check_start(point.deviance)
    if size:
        inverse = np.eye(size) if loss.is_quadratic else None
        fallback = fallback_ridge(rows) / FIXED_LATITUDE**2
        ridge = np.full(size, fallback) if loss.can_separate else None
        coef, point, _ = refit(
            loss, columns, coef, point, ridge, inverse=inverse, share=START_SHARE
        )
        if ridge is not None:
            point = evaluate(loss, columns, coef)
    return Fit(np.arange(size), columns, coef, point)
