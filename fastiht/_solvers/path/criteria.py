"""Information criteria, by which a size is chosen without held-out rows."""

import math

import numpy as np
import scipy

from fastiht._solvers.problem.checks import Problem
from fastiht._solvers.problem.probes import number_copies, random_probe
from fastiht._solvers.problem.setup import Setup
from fastiht._types import Floats, Indices
from fastiht._views.rows import are_counts

# The best groups of pure noise gain about 2 log(groups / k) each, and less than this much more.
_NOISE_ALLOWANCE = 3
# Values count as distinct while this share of them are, since a few may agree by chance.
_DISTINCT = 0.99


class Criteria:
    """BIC, and Chen and Chen's extended BIC, for the fits of sizes 0, 1, …, less the first.

    BIC is ``misfit + columns · log n``, where the misfit is twice the negative log likelihood. With
    an unknown variance, that is ``n log(RSS)``.

    The extended form adds ``2k log d − log k!`` for k of d groups. With γ = 1, the published forms
    have ``2 log k!`` there, which lets noise in after a strong fit, or no such term, which drops
    weak true columns. It also scales the misfit by the share of the degrees of freedom that is
    left. Otherwise the best subset would outrun any penalty as k nears n. Overdispersed counts are
    given an unknown variance, and so are rates and proportions with no whole numbers behind them.
    """

    def __init__(self, setup: Setup, n: float, supports: list[Indices], deviances: Floats) -> None:
        """Take n from `count_observations`."""
        loss, constraint = setup.loss, setup.problem.constraint
        self._n_groups = constraint.count(np.arange(setup.gradient.size))
        self._columns = np.array([support.size for support in supports])
        self._groups = np.array([constraint.count(support) for support in supports])
        deviances = np.maximum(deviances, max(loss.negligible, 1e-300)) * (n / setup.rows.size)
        freedom = np.maximum(n - len(setup.fixed.basis) - self._columns, 0)
        misfit, whole = loss.misfit(deviances, n), setup.problem
        wary = whole.loss.dispersed_misfit(deviances, n, whole.frequencies)
        self._wary = (wary - wary[0]) * freedom / n
        penalty = self._columns * math.log(n)
        self.bic: Floats = misfit - misfit[0] + penalty
        orders = scipy.special.gammaln(self._groups + 1)
        choices = 2 * self._groups * math.log(self._n_groups) - orders
        self.ebic: Floats = self._wary + penalty + choices

    @property
    def ends_in_noise(self) -> bool:
        """Whether the last quarter of the sizes gains no more than noise would."""
        k = len(self._groups) - 1
        first = 3 * k // 4
        each = 2 * math.log(self._n_groups / max(k, 1)) + _NOISE_ALLOWANCE
        noise = (k - first) * each + self._columns[k] - self._columns[first]
        return bool(self._wary[first] - self._wary[k] <= noise)


def count_observations(problem: Problem) -> tuple[float, int]:
    """Return how many independent observations the rows stand for, and the sweeps that this took.

    A weight and a copy of a row both stress it, and add no evidence. So copies are merged, and the
    count is Kish's (Σw)² / Σw². But whole weights do count observations in a table of frequencies,
    which shows in equal rows of X with different y, or in proportions and rates.
    """
    y = problem.loss.response
    weights = np.ones(y.size) if problem.weights is None else problem.weights
    present = weights > 0
    y, weights = y[present], weights[present]
    if problem.loss.counts_events(problem.frequencies) and (y % 1).any():
        return float(weights.sum()), 0
    if tied := np.unique(y).size < _DISTINCT * y.size:
        marks = (problem.design @ random_probe(problem.design.shape[1]))[present]
        for covariate in () if problem.covariates is None else problem.covariates[:, present]:
            marks = number_copies(marks) * math.pi + number_copies(covariate)
        patterns = number_copies(marks)
        copies = np.unique(np.column_stack([patterns, y]), axis=0, return_inverse=True)[1].ravel()
        if patterns.max() + 1 < _DISTINCT * (copies.max() + 1) and are_counts(weights):
            return float(weights.sum()), 1
        weights = np.bincount(copies, weights).astype(np.float64)
    weights = weights / weights.max()
    return float(weights.sum() ** 2 / weights.dot(weights)), int(tied)
