"""The posterior of sparse coefficients given signs, on a block of columns.

Each coefficient is zero, or with a small probability Gaussian: a *spike and slab*. Expectation
propagation stands a Gaussian *site* in for each such prior, and for each row's likelihood. To
update a site, take it out of the Gaussian posterior, which leaves its *cavity*; multiply the cavity
by the true factor; and choose the site that gives the same mean and variance.

Signs do not show the scale of the coefficients, so one stiff extra observation holds the
predictor's root mean square at 1. The noise, the number of nonzeros and the slab's variance are
learned along the way. The noise starts large, which anneals the fit.
"""

import math

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri
from scipy.special import expit

from fastiht._kernels.blas import inner_products
from fastiht._kernels.products import combine
from fastiht._types import Floats, Indices
from fastiht.losses.signs import SignNoise

# A row's first site, that of a margin of zero with unit noise.
_FIRST_SITE = 0.5, 0.8
# The sites of rows and of priors move by these shares of their full updates.
_ROW_STEP = 0.8
_PRIOR_STEP = 0.6
# After so many updates each step is shorter by this factor, which averages out a cycle.
_FULL_STEPS = 15
_DECAY = 0.85
_MOST_UPDATES = 40
# The observation that fixes the scale is this many times stiffer than the rest.
_PIN = 100
# A spike is at most this many times as precise as its cavity, which would otherwise cancel away.
_SHARPEST_SPIKE = 1e4
# A column joins the block with a prior this many times as precise as the rows would make it.
_NEWCOMER = 3
# A row this many deviations from the boundary has no slope or curvature left.
_FAR = 7
# The precision's diagonal is raised by this share, above the rounding in its factorisation.
_JITTER = 1e-11


class SignPosterior:
    """A Gaussian approximation to the posterior, for columns of deviation 1 among d.

    Attributes
    ----------
    indices : (m,)
        The block's columns of X.
    columns : (m, n)
        Those columns, times the signs.
    mean, variance, log_odds : (m,)
        Each coefficient's moments, and the log odds that it is nonzero.
    margin, slope : (n,)
        Each row's mean margin, and the derivative of its log likelihood under its cavity.
    """

    def __init__(self, n: int, d: int, count: float, noise: SignNoise) -> None:
        self.noise, self._d, self._count, self._slab = noise, d, count, 1 / count
        self.indices: Indices = np.empty(0, np.int64)
        self.columns: Floats = np.empty((0, n))
        self.mean: Floats = np.empty(0)
        self.variance = self.mean
        self.log_odds: Floats = self.mean
        # Each site is a precision, and a precision times a mean.
        self._priors, self._rows = np.empty((2, 0)), np.outer(_FIRST_SITE, np.ones(n))
        self.margin: Floats = np.zeros(n)
        self.slope: Floats = np.full(n, _FIRST_SITE[1])
        self._near: Indices = np.arange(n)

    @property
    def spread(self) -> float:
        """The root mean square distance of the coefficients from their mean."""
        return math.sqrt(self.variance.sum())

    def log_odds_of(self, precision: Floats | float, pull: Floats) -> Floats:
        """Return the log odds of a nonzero, for cavities of this precision and precision · mean."""
        prior = math.log(self._count / (self._d + 1 - self._count))
        shrink = 1 + precision * self._slab
        return prior + (pull * pull * self._slab / shrink - np.log(shrink)) / 2

    def extend(self, indices: Indices, columns: Floats, precision: float) -> None:
        """Add columns to the block, given the precision that the rows lend to an outsider."""
        first = not self.indices.size
        priors = np.zeros((2, indices.size))
        priors[0] = max(0 if first else _NEWCOMER * precision, 1 / self._slab)
        zeros = np.zeros(indices.size)
        self.indices, self.mean = np.append(self.indices, indices), np.append(self.mean, zeros)
        self.columns = np.concatenate([self.columns, columns])
        self._priors = np.hstack([self._priors, priors])
        if first:  # the scale must be fixed along some direction: that of a ridge regression
            gram = inner_products(columns, columns) * _FIRST_SITE[0] + np.diag(priors[0])
            self.margin = combine(np.linalg.solve(gram, columns.sum(axis=1)), columns)

    def keep(self, positions: Indices) -> None:
        """Keep only these columns of the block. What the others explained becomes noise."""
        self.noise.widen(np.square(np.delete(self.mean, positions)).sum())
        self.indices, self.columns = self.indices[positions], self.columns[positions]
        self.mean, self.variance = self.mean[positions], self.variance[positions]
        self.log_odds, self._priors = self.log_odds[positions], self._priors[:, positions]
        self.margin = combine(self.mean, self.columns)

    def add_rows(self, columns: Floats) -> None:
        """Replace the block by one with further rows, about which nothing is known yet."""
        more = columns.shape[1] - self.margin.size
        self.columns, self.margin = columns, combine(self.mean, columns)
        self._rows = np.pad(self._rows, ((0, 0), (0, more)))

    def settle(self, tolerance: float, most: int = _MOST_UPDATES) -> None:
        """Update all sites, until the mean and the noise move by under this share of the spread."""
        for update in range(most):
            step = _DECAY ** max(0, update - _FULL_STEPS)
            mean, noise = self.mean, self.noise.variance
            inverse_factor = self._solve()
            self._update_rows(inverse_factor, _ROW_STEP * step)
            self._update_priors(_PRIOR_STEP * step)
            moved = np.linalg.norm(self.mean - mean) / self.spread
            widened = abs(self.noise.variance - noise) / (noise + self.spread**2)
            if update and max(float(moved), widened) < tolerance:
                return

    def _solve(self) -> Floats:
        """Find the posterior from the sites, and return the inverse of its Cholesky factor."""
        columns, n = self.columns, self.margin.size
        weighted = columns.take(self._near, axis=1)
        weighted *= np.sqrt(self._rows[0, self._near])
        precision = inner_products(weighted, weighted) if self._near.size else 0
        precision = precision + np.diag(self._priors[0])
        pin = columns.dot(self.margin) / math.sqrt(n * self.margin.dot(self.margin))
        if self.margin.sum() < 0:  # worse than chance, and the pin would hold it there
            pin = -pin
        stiffness = _PIN * (_PIN + pin.dot(precision).dot(pin) / pin.dot(pin) ** 2)
        precision += np.outer(stiffness * pin, pin)
        precision.flat[:: len(pin) + 1] *= 1 + _JITTER
        inverse = dtrtri(dpotrf(precision, lower=True)[0], lower=True)[0]
        # The observation takes whichever value puts the mean exactly at that scale.
        free, along = inverse.dot(columns.dot(self._rows[1]) + self._priors[1]), inverse.dot(pin)
        self.mean = (free + (1 - along.dot(free)) / along.dot(along) * along).dot(inverse)
        self.variance = np.square(inverse).sum(axis=0)
        self.margin = combine(self.mean, columns)
        return inverse

    def _update_rows(self, inverse_factor: Floats, step: float) -> None:
        """Update the sites of the rows near the boundary, and clear the others."""
        reach = np.einsum("j,ji,ji->i", self.variance, self.columns, self.columns)
        is_near = np.square(self.margin / _FAR) < reach + self.noise.variance
        near = self._near = is_near.nonzero()[0]
        whitened = inner_products(self.columns.take(near, axis=1).T, inverse_factor)
        variance, mean = np.einsum("ij,ij->i", whitened, whitened), self.margin[near]
        old = self._rows[:, near]
        variance /= np.maximum(1 - old[0] * variance, 1e-3)
        mean += variance * (old[0] * mean - old[1])
        slope, curvature = self.noise.learn(mean, variance, self.margin[~is_near])
        curvature = np.maximum(curvature, 0)  # a likely flip would give a negative precision
        precision = curvature / (1 - curvature * variance)
        new = np.stack([precision, precision * mean + slope * (1 + precision * variance)])
        self._rows, self.slope = np.zeros(self._rows.shape), np.zeros(is_near.size)
        self._rows[:, near], self.slope[near] = old + step * (new - old), slope

    def _update_priors(self, step: float) -> None:
        precision = np.maximum(1 / self.variance - self._priors[0], 1e-6 / self._slab)
        pull = self.mean / self.variance - self._priors[1]
        self.log_odds = self.log_odds_of(precision, pull)
        inclusion, slab_variance = expit(self.log_odds), 1 / (precision + 1 / self._slab)
        slab_mean = pull * slab_variance
        mean = inclusion * slab_mean
        square = inclusion * slab_variance + mean * slab_mean
        # Half a nonzero of the old size keeps both estimates finite when no column is likely.
        self._count = float(inclusion.sum()) + 0.5
        self._slab = (float(square.sum()) + self._slab / 2) / self._count

        # A spike's precision spans many orders, so the moments are damped instead of the site.
        tilted = inclusion * slab_variance + mean * (slab_mean - mean)
        variance = self.variance + step * (tilted - self.variance)
        site = np.minimum(1 / variance - precision, _SHARPEST_SPIKE * precision)
        site = np.maximum(site, 1 / self._slab)
        target = self.mean + step * (mean - self.mean)
        self._priors = np.stack([site, target * (site + precision) - pull])
