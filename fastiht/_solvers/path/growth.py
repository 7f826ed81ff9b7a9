"""Fits of every size up to a limit, from the sweeps of one growing solve."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastiht._solvers.problem.refit import Fit
from fastiht._solvers.problem.setup import Setup
from fastiht._solvers.progress import Tick
from fastiht._solvers.subset.block import STALE, Block
from fastiht._solvers.subset.near_ties import CLOSE, is_correlated
from fastiht._solvers.subset.tableau import Tableau
from fastiht._solvers.subset.working_set import WorkingSet
from fastiht._types import Floats, Indices
from fastiht._views.standardized import sweep_together
from fastiht.links import SQUARE

# The first stage has at most this many groups. Each later one doubles them.
_FIRST_STAGE = 12

# Correlated columns cost a path a search at every size, so it asks them to share this much.
_STRONGLY_SHARED = 0.3


class Candidate(NamedTuple):
    """The best fit found of some size, in the solver's units and with any ridge in its deviance."""

    support: Indices
    coef: Floats  # the fixed columns' come first
    deviance: float
    exact: bool  # whether `coef` is already the optimum on that support


class GrowingFit:
    """A solve whose k doubles at each sweep. After each, it prunes its fit one group at a time.

    This is backward elimination, which needs no sweep. Swaps repair each size within the gathered
    block. A likelihood is always under the fallback ridge here, since larger sizes often have no
    optimum.

    Attributes
    ----------
    best : list of Candidate
        The best fit with at most 0, 1, … groups, up to the present k.
    correlated : bool
        Whether the members have had close neighbours, or have shared much with all columns.
    is_gaining : bool
        Whether the last iteration gained more than noise would.
    """

    def __init__(self, setup: Setup, k: int, tol: float) -> None:
        self.setup, self._constraint = setup, setup.problem.constraint
        ridged = setup.loss.can_separate
        self._solver = WorkingSet(setup, self._constraint.resized(k), "fast", None, tol, ridged)
        block = self._solver.block
        null = block.refit(block.evaluate(setup.null.members, setup.null.coef), tol=tol)[0]
        self.best = [Candidate(null.members[:0], null.coef, null.point.deviance, False)]
        self.correlated, self.is_gaining = False, True
        self.grow(k, None)

    def request(self, probing: bool) -> Floats | None:
        return self._solver.request(probing)

    def grow(self, k: int, products: Floats | None) -> None:
        """Run an iteration with k groups, given the products for `request`."""
        solver, before = self._solver, self._solver.fit.point.deviance
        if k > solver.block.constraint.k:
            solver.resize(k)
        self.best += self.best[-1:] * (k + 1 - len(self.best))
        solver.improve(products)
        noise = (2 * math.log(self.setup.gradient.size) + CLOSE) * solver.fit.variance
        self.is_gaining = before - solver.fit.point.deviance > noise
        if solver.tableau is not None and solver.tableau.holds_fixed:
            self._learn(solver.block, solver.fit, solver.tableau)

    def _learn(self, block: Block, fit: Fit, tableau: Tableau) -> None:
        """Keep whichever of a fit and its prunings beat those of their sizes."""
        self.correlated |= is_correlated(tableau, self.setup.rows.size, _STRONGLY_SHARED)
        for fitted in _prunings(block, fit, tableau):
            size = self._constraint.count(fitted.support)
            old = self.best[size]
            if old.support.size == fitted.support.size and _same(old.support, fitted.support):
                break  # an earlier pruning has gone on from here
            if fitted.deviance < old.deviance:  # it also stands in for larger sizes with no fit
                self.best[size:] = [fitted if other is old else other for other in self.best[size:]]


def stages(setup: Setup, limit: int) -> list[int]:
    """Return the sizes by which to reach a limit."""
    sizes = [limit]
    # A start that is found by other means is only good at the full size.
    staged = setup.loss.tempered is None and setup.loss.link is not SQUARE
    while staged and sizes[0] > _FIRST_STAGE:
        sizes.insert(0, (sizes[0] + 1) // 2)
    return sizes


def grow_together(
    growths: Sequence[GrowingFit],
    sizes: Sequence[int],
    is_enough: Callable[[], bool],
    most: int,
    tick: Tick,
) -> None:
    """Take fits through these further sizes, with one sweep for all at each step.

    The size stops growing early if ``is_enough``. At the last one, they go on while they gain,
    for at most so many steps. Only the first sends probes, which would quadruple the others' cost.
    """
    size, pending = len(growths[0].best) - 1, list(sizes)
    for _ in range(len(sizes) + most):
        if growing := bool(pending) and not is_enough():
            size = pending.pop(0)
        active = [growth for growth in growths if growing or growth.is_gaining]
        if not active:
            return
        requests = {growth: growth.request(growth is growths[0]) for growth in active}
        asked = {growth: vectors for growth, vectors in requests.items() if vectors is not None}
        views = [growth.setup.design for growth in asked]
        products = sweep_together(views, list(asked.values())) if asked else []
        answers = dict(zip(asked, products, strict=True))
        for growth in active:
            growth.grow(size, answers.get(growth))
        tick(growths[0].setup.loss.mean(growths[0].best[-1].deviance))


def _same(one: Indices, other: Indices) -> bool:
    return set(one.tolist()) == set(other.tolist())


def _prunings(block: Block, fit: Fit, tableau: Tableau) -> Iterator[Candidate]:
    """Yield a fit, and then ever smaller ones, each stable under swaps within the block."""
    fixed, constraint = block.fixed, block.constraint
    while (support := block.indices[fit.members[fixed:]]).size:
        yield Candidate(support, fit.coef, fit.point.deviance, False)
        if constraint.is_plain and block.is_exact(tableau):
            yield from _exact_prunings(block, fit, tableau.copy())
            return
        size = constraint.count(support) - 1
        if not size or tableau.size <= fixed or not tableau.holds_fixed:
            return
        labels = constraint.group_of(block.indices[tableau.members[fixed:]])
        groups = np.unique(labels, return_inverse=True)[1]
        trial = tableau.copy()
        trial.leave([fixed + int(np.bincount(groups, trial.costs())[groups].argmin())])
        smaller = constraint.resized(size)
        slots = min(block.slots, fixed + smaller.most_columns())
        block = replace(block, constraint=smaller, slots=slots)
        fit, tableau = block.settle(block.realize(fit, trial))


def _exact_prunings(block: Block, fit: Fit, tableau: Tableau) -> Iterator[Candidate]:
    """Prune on the tableau alone, which for a linear model is the true loss."""
    fixed, total = block.fixed, fit.point.deviance + tableau.gain
    while tableau.size > fixed + 1:
        tableau.leave([fixed + int(tableau.costs().argmin())])
        tableau.descend(size=tableau.size)
        deviance = total - tableau.gain
        exact = deviance > STALE * abs(total) and block.is_exact(tableau)
        yield Candidate(
            block.indices[tableau.members[fixed:]], tableau.coef.copy(), deviance, exact
        )
