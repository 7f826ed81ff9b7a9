"""Which columns of X deserve a place in the next block.

Take unit columns, and let c² be the rise in deviance from dropping a member. An outsider whose
product with the residual is g, whose norm outside the support is b, and whose product with the
member's own direction is a, can replace that member only if

    |g| / c + |a| > √(a² + b²).

A sweep gives g for every column. That is enough while a is small. But a close neighbour of a
member can replace it with a g that looks like noise, so where columns are correlated the sweep
also carries three *probes*. Each is a sum of a third of the members' directions, and its product
with a column estimates that column's a. A sweep waits on memory, so they cost little.

Two close neighbours with opposite coefficients can matter together while each g looks like noise.
Correlated columns often lie side by side, as in spectra, genotypes and lags, and such a pair then
shows as a *jump* in g from one column to the next.
"""

import math

import numpy as np
from scipy.linalg.lapack import dpotrf

from fastiht._solvers.problem.probes import PROBES, closeness, mixture, neighbours
from fastiht._solvers.problem.refit import Fit
from fastiht._solvers.subset.tableau import Summary, Tableau
from fastiht._types import Floats, Indices
from fastiht.constraints import Sparsity, largest
from fastiht.designs import Backend
from fastiht.losses import Evaluation

# Probes are sent once a partial correlation exceeds this, plus what chance gives.
_CORRELATED = 0.3
# An outsider is worth an exact look when |g| is over this share of b · c, which a swap needs.
_GRADIENT_SHARE = 0.6
# Or when |g| / c + |a| is over this, less three standard deviations of the probes' error.
_SWAP_SCORE = 0.85
_PROBE_DEVIATIONS = 3

# Beside the outsiders that may well enter, a block takes about k spare ones, up to this many.
_MOST_SPARE = 64


class Shortlist:
    """Says what a sweep must carry, and ranks the columns by the latest one.

    Attributes
    ----------
    gradient : (d,)
        Each outsider's |g|, or under a further constraint its group's score.
    summary : Summary
        That of the model at the latest request.
    correlated : bool
        Whether any member has had a close neighbour.
    """

    summary: Summary

    def __init__(
        self, first: Floats, point: Evaluation, constraint: Sparsity, design: Backend
    ) -> None:
        """Take the first sweep's gradient, and the point at which it was made."""
        # At √(8d) outsiders, their Gram matrix costs half a dense sweep.
        self._affordable = (
            0 if design.is_matrix_free else int(math.sqrt(8 * first.size * design.fullness))
        )
        self._by_chance = 4 / math.sqrt(point.slope.size * design.fullness)
        self._n, self._constraint, self._point = point.slope.size, constraint, point
        self.gradient = self._signed = first
        self._swap: Floats | None = None  # each outsider's |g| / c + |a|, less its threshold
        self._weakest: Floats | None = None  # the smallest c in each probe
        self.correlated = False
        self.resize(constraint.k)

    def resize(self, k: int) -> None:
        """Choose columns for a support of k groups."""
        d, groups = self._signed.size, self._constraint.groups
        k = min(k, self._n, d)
        self._significant = math.sqrt(2 * math.log(d / max(k, 1)))  # noise gives k such scores
        self._width = 1 if groups is None else -(-d // int(groups.max() + 1))
        self._spare = min(k, _MOST_SPARE) + 8
        self._usual = (k + self._spare) * self._width
        self._most = max(self._usual, self._affordable)

    def first(self, variance: float) -> Indices:
        """Return the columns for the first block, from the first sweep."""
        plain = self._constraint.is_plain
        self.gradient = (_without_echoes if plain else self._constraint.scores)(-self._signed)
        return self.by_gradient(variance * self._point.typical_weight**2, 0.0, self._usual)

    def request(self, fit: Fit, tableau: Tableau, probing: bool) -> Floats:
        """Return the vectors whose products with X score every column against a fit."""
        self.summary = tableau.summary()
        self.correlated |= self.summary.closest > (_CORRELATED + self._by_chance) ** 2
        vectors, self._weakest = fit.point.slope[None], None
        if probing and self.correlated and (probes := _probes(fit, tableau)):
            vectors, self._weakest = np.concatenate([vectors, probes[0]]), probes[1]
        return vectors / fit.point.typical_weight

    def receive(self, products: Floats, support: Indices) -> None:
        """Take those products."""
        products[:, support] = 0
        self._signed, self._swap = products[0], None
        self.gradient = self._constraint.scores(-self._signed)
        if self._weakest is not None:
            error = _PROBE_DEVIATIONS * math.sqrt(support.size / PROBES / self._n)
            levels = _SWAP_SCORE - error - np.abs(products[0]) / self._weakest[:, None]
            self._swap = closeness(products[1:], levels)

    def by_gradient(self, variance: float, level: float, expected: int) -> Indices:
        """Return the best outsiders whose |g| is above ``level``, if so many should enter.

        More than the usual number are taken when they stand out from noise of this variance.
        """
        qualified = (self.gradient > level).nonzero()[0]
        usual = min(self._usual, 2 * (expected + self._spare * self._width))
        if qualified.size <= usual:
            return qualified
        scores = self.gradient[qualified] if level else self.gradient
        significant = np.count_nonzero(scores > self._significant * math.sqrt(variance))
        most = max(usual, self._affordable)
        chosen = largest(scores, min(max(usual, int(significant)), most))
        return qualified[chosen] if level else chosen

    def by_correlation(self, held: Indices) -> Indices:
        """Return the members' close neighbours, and the pairs that jump.

        Columns in ``held`` have been priced already, so the probes pass over them.
        """
        if self._swap is None:
            return held[:0]
        jumps = np.abs(np.diff(self._signed))
        deviation = jumps.mean() * math.sqrt(math.pi / 2)
        pairs = (jumps > self._significant * deviation).nonzero()[0]
        # Each of these columns brings the rest of its group.
        pairs = pairs[largest(jumps[pairs], self._usual // 2 // self._width)]
        close = neighbours(self._swap, held, min(2 * self._usual, self._most) // self._width)
        return np.concatenate([close, pairs, pairs + 1])

    def widest(self, count: int) -> Indices:
        """Return up to ``count`` outsiders, with repeats, whether or not they qualify."""
        if self._swap is None:
            return largest(self.gradient, count)
        return np.concatenate([largest(s, count // 2) for s in (self.gradient, self._swap)])


def entry_level(summary: Summary, margin: float) -> float:
    """Return the |g| under which an outsider cannot come within ``margin`` of entering."""
    gain = min(_GRADIENT_SHARE**2 * summary.cheapest, summary.cheapest - margin)
    return math.sqrt(summary.outside * max(0.0, gain))


def _without_echoes(gradient: Floats) -> Floats:
    """Return |g|, less the part that only echoes a stronger column next door.

    Otherwise the neighbours of the strongest columns would crowd the weaker ones out of the first
    block. The correlation between adjacent entries of g estimates that between adjacent columns.
    """
    size = np.abs(gradient)
    correlation = gradient[1:].dot(gradient[:-1]) / gradient.dot(gradient)
    if not abs(correlation) > _CORRELATED:
        return size
    padded = np.concatenate([[0], gradient, [0]])
    left, right = padded[:-2], padded[2:]
    stronger = np.where(np.abs(left) > np.abs(right), left, right)
    return np.where(np.abs(stronger) > size, np.abs(gradient - correlation * stronger), size)


def _probes(fit: Fit, tableau: Tableau) -> tuple[Floats, Floats] | None:
    """Return the probes, of shape (probes, n), and the smallest c among the members in each."""
    if not tableau.fixed < tableau.size == fit.members.size:
        return None
    # The factor's columns combine the members into orthonormal directions.
    factor, failed = dpotrf(tableau.inverse, lower=True)
    if failed:
        return None
    costs = tableau.costs()
    sums = mixture(costs.size)[:, costs.argsort().argsort()]  # of members of similar cost
    weakest = np.sqrt(np.where(sums, costs, np.inf).min(axis=1))
    return sums @ factor.T[tableau.fixed :] @ fit.columns * fit.point.weight**2, weakest
