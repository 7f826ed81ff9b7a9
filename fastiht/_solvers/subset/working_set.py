"""The recommended sparse solver: few sweeps, with a search on gathered columns between them."""

import copy
from dataclasses import replace

import numpy as np

from fastiht._solvers.driver import NoOptimum, tempered_start
from fastiht._solvers.problem.refit import Fit
from fastiht._solvers.problem.setup import START_SHARE, Setup
from fastiht._solvers.subset.block import Block
from fastiht._solvers.subset.exact import best_subset, is_quick
from fastiht._solvers.subset.finish import finish
from fastiht._solvers.subset.local_search import SURPLUS, LocalSearch
from fastiht._solvers.subset.near_ties import NearTies, close_margin, find_near_ties
from fastiht._solvers.subset.shortlist import Shortlist, entry_level
from fastiht._solvers.subset.spectral import spectral_start
from fastiht._solvers.subset.tableau import Tableau
from fastiht._types import Floats, Indices
from fastiht.constraints import Sparsity
from fastiht.links import SQUARE
from fastiht.losses import Loss
from fastiht.results import Coefficients, Status

# An X of up to this many entries fits in cache, and one block of all its columns is quickest.
# A tall X may have half as many, since its whole Gram matrix is formed.
_SMALL_ENTRIES = 2**17
# Groups need a block's whole Gram matrix, so then X may have only this many columns too.
_SMALL_GROUPED = 1024
# A design is asked for the whole Gram matrix of up to this many columns.
_LARGEST_GRAM = 2048
# A support with near ties is searched on a block of up to this many entries.
SEARCH_ENTRIES = 2**19
# A larger fit is given this many sweeps to find its support.
_OVERFIT_SWEEPS = 2
# Rivals within this many close margins of a member are carried into the next block.
_CARRIED = 4


class WorkingSet:
    """Minimises the loss over supports of at most k columns, by Miller's sequential replacement.

    Each iteration sweeps X to score the outsiders, gathers the best of them beside the support,
    and settles on the best support within that block. The fit has converged when neither a fresh
    sweep nor the further search changes it. If that support has no optimum, the solve begins again
    under the fallback ridge.

    Attributes
    ----------
    block, fit, tableau
        The gathered columns, the fit on them, and its model once there is one.
    """

    block: Block
    fit: Fit
    tableau: Tableau | None
    _shortlist: Shortlist
    _search: LocalSearch | None

    def __init__(
        self,
        setup: Setup,
        constraint: Sparsity,
        search: str,
        init: Floats | None,
        tol: float,
        ridged: bool = False,
    ) -> None:
        self._setup, self._mode, self._init, self._tol = setup, search, init, tol
        self._n, self._d = setup.rows.size, setup.gradient.size
        linear = setup.loss.is_quadratic and constraint.is_plain
        if search == "auto" and linear and is_quick(self._n, self._d, constraint.k):
            self._mode = "exact"
        if init is None and setup.loss.link is SQUARE and constraint.k:
            self._init = init = spectral_start(setup, constraint)
        self._overfitted = self._vacant = False
        self._search = self.tableau = None

        def easier(loss: Loss, tol: float) -> WorkingSet:
            return WorkingSet(replace(setup, loss=loss), constraint, "fast", init, tol, ridged)

        if start := tempered_start(setup.loss, easier):
            self._take_over(start)
        else:
            members, columns, coef, point = setup.null
            self._shortlist = Shortlist(setup.gradient, point, constraint, setup.problem.design)
            self.block = Block.of(setup, constraint, members - members.size, columns, ridged)
            self.fit = self.block.evaluate(members, coef) if ridged else setup.null
        # The first sweep ranks single columns exactly, so there is nothing to search for.
        simple = constraint.k == self._d or (constraint.k == 1 and setup.loss.is_quadratic)
        if self._mode != "fast" and not (simple and constraint.is_plain):
            self._search = LocalSearch(setup.loss, self._n * self._d)

    @property
    def n_sweeps(self) -> int:
        return self._setup.design.n_sweeps

    @property
    def deviance(self) -> float:
        return self.block.unpenalized(self.fit)

    @property
    def support(self) -> Indices:
        return self.block.indices[self.fit.members[self.block.fixed :]]

    def predictor(self) -> Floats:
        return self.block.loss.argument(self.fit.point.predictor)

    def coefficients(self) -> Coefficients:
        return self._setup.coefficients(self.support, self.fit.coef)

    def advance(self, last: bool) -> Status:
        if self.improve():
            return Status.RUNNING
        setup, block, mode, tol = self._setup, self.block, self._mode, self._tol
        self.fit, status = finish(setup, block, self.fit, self.tableau, tol, mode != "fast")
        if status is None:
            raise NoOptimum(WorkingSet(setup, block.constraint, mode, self._init, tol, True))
        return status

    def improve(self, products: Floats | None = None) -> bool:
        """Run one iteration, and say whether it changed the fit.

        ``products`` answer `request`, if the caller has made the sweep.
        """
        before = self.fit.point
        if self._can_improve:
            tableau = (
                self._begin() if self.tableau is None else self._continue(self.tableau, products)
            )
            if self.fit.point is before and self._search and tableau.holds_fixed:
                tableau = self._search_further(self._search, tableau)
            self.tableau = tableau
        return self.fit.point is not before

    def request(self, probing: bool) -> Floats | None:
        """Return the vectors whose products with X the next iteration needs, if any."""
        if self.tableau is None or not self._can_improve or self._held.size == self._d:
            return None
        return self._shortlist.request(self.fit, self.tableau, probing)

    def resize(self, k: int) -> None:
        """Allow k groups from the next iteration on, which is no fewer than now."""
        old = self.block
        self.block = Block.of(
            self._setup, old.constraint.resized(k), old.indices, old.columns, old.ridged
        )
        self._shortlist.resize(k)
        self._vacant = True

    @property
    def _can_improve(self) -> bool:
        block = self.block
        if self.tableau is not None and not self.tableau.holds_fixed:
            return False
        return block.slots > block.fixed and self.fit.point.deviance > block.loss.negligible

    @property
    def _held(self) -> Indices:
        return self.block.indices[self.block.fixed :]

    def _take_over(self, start: "WorkingSet") -> None:
        """Go on from the block and the fit of another loss."""
        old, self._shortlist = start.block, start._shortlist
        self.block = Block.of(self._setup, old.constraint, old.indices, old.columns, old.ridged)
        fit = self.block.evaluate(start.fit.members, start.fit.coef)
        self.block.loss.check_start(fit.point.deviance)
        self.fit = self.block.refit(fit, share=START_SHARE)[0]
        if start.tableau is not None:
            self.tableau = self._settle(0)

    def _begin(self) -> Tableau:
        small = self._n * self._d * (1 + (self._n > self._d)) <= _SMALL_ENTRIES
        small = small and (self.block.constraint.groups is None or self._d <= _SMALL_GROUPED)
        wanted = np.arange(self._d) if small else self._shortlist.first(self.fit.variance)
        if self._init is None:
            self._gather(wanted)
        else:
            self._warm_start(self._init / self._setup.loss.scale, wanted)
        return self._settle(self.block.slots - self.block.fixed)

    def _warm_start(self, init: Floats, wanted: Indices) -> None:
        """Gather a block, and fit the k strongest columns of ``init``."""
        scale, free = self._setup.design.scale, self.block.slots - self.block.fixed
        standardized = np.where(scale > 0, init / scale, 0)
        kept = self.block.constraint.select(standardized)
        kept = kept[standardized[kept] != 0]
        kept = kept[Sparsity(free).select(standardized[kept])]
        self._gather(np.union1d(kept, wanted))
        cold, block = self.fit, self.block
        members = np.append(cold.members, block.fixed + self._held.searchsorted(kept))
        warm = block.evaluate(members, np.append(cold.coef, standardized[kept]))
        if not warm.point.deviance < cold.point.deviance:  # then trust only its support
            warm = warm._replace(coef=np.append(cold.coef, np.zeros(kept.size)), point=cold.point)
        if (model := block.linearize(warm, free)).holds_fixed:
            warm = block.realize(warm, model)
        if warm.point.deviance < cold.point.deviance:
            self.fit = warm

    def _continue(self, tableau: Tableau, products: Floats | None) -> Tableau:
        """Sweep, and settle on a new block if any column outside this one could matter."""
        held, shortlist, block, support = self._held, self._shortlist, self.block, self.support
        vacant, self._vacant, room = self._vacant, False, block.slots - tableau.size
        if held.size == self._d:
            return self._settle(room) if vacant else tableau
        if products is None:
            products = self._setup.design.sweep(shortlist.request(self.fit, tableau, True))
        shortlist.receive(products, support)
        summary, margin = shortlist.summary, close_margin(self.fit, self._d)
        level = 0.0 if room else entry_level(summary, margin)
        entering = int(np.count_nonzero(shortlist.gradient**2 > summary.cheapest))
        expected = min(entering + room, block.slots - block.fixed)
        contenders = shortlist.by_gradient(self.fit.variance, level, expected)
        wanted = {*contenders.tolist(), *shortlist.by_correlation(held).tolist()}
        if not vacant and wanted.issubset(held.tolist()):
            return tableau
        rivals = tableau.rivals(_CARRIED * margin)[0]
        wanted.update(block.indices[rivals[rivals >= 0]].tolist())
        self._gather(np.array(sorted(wanted.difference(support.tolist())), np.int64))
        return self._settle(expected)

    def _search_further(self, search: LocalSearch, tableau: Tableau) -> Tableau:
        ties = find_near_ties(self.block.loss, self.fit, tableau, self._d)
        exact = self._mode == "exact"
        if ties is None and not exact:
            return tableau
        if (exact or (ties and ties.hard)) and (extra := self._more_columns(ties)):
            self._gather(np.setdiff1d(np.concatenate([self._held, *extra]), self.support))
            if not (tableau := self._settle(0)).holds_fixed:
                return tableau
            ties = find_near_ties(self.block.loss, self.fit, tableau, self._d)
        if ties is not None:
            self.fit, tableau = search.improve(self.block, self.fit, tableau, ties)
        if exact:
            self.fit = best_subset(self.block, self.fit, tableau)
            tableau = self._settle(0)
        # A later sweep or model can bring new near ties, unless this block and model are final.
        if search.budget <= 0 or (self._held.size == self._d and self.block.loss.is_quadratic):
            self._search = None
        return tableau

    def _more_columns(self, ties: NearTies | None) -> list[Indices]:
        """Return the columns that a further search should have beside the block's."""
        room = self._d if self._mode == "exact" else SEARCH_ENTRIES // self._n
        held = self._held.size
        if held == self._d or self.block.constraint.groups is not None:  # these need a whole Gram
            return []
        if room >= self._d:
            return [np.arange(self._d)]
        extra = [self._shortlist.widest(room - held)] if room >= 2 * held else []
        all_in_doubt = ties is not None and ties.slots.size == self.block.constraint.k
        if all_in_doubt and self._shortlist.correlated and not self._overfitted:
            extra.append(self._overfit())
        return extra

    def _overfit(self) -> Indices:
        """Return the support of a larger fit. Its sweeps see past factors that columns share."""
        self._overfitted = True
        larger = copy.copy(self)
        larger._search, larger._shortlist = None, copy.copy(self._shortlist)
        larger.resize(self.block.constraint.k + SURPLUS[-1])
        larger.tableau = larger._settle(0)
        for _ in range(_OVERFIT_SWEEPS):
            larger.improve()
        return larger.support

    def _settle(self, expected: int) -> Tableau:
        self.fit, tableau = self.block.settle(self.fit, expected)
        return tableau

    def _gather(self, outsiders: Indices) -> None:
        """Make a new block of the fit's columns and these, with the rest of their groups."""
        fit, old, size = self.fit, self.block, self.fit.members.size
        if old.constraint.groups is not None:
            support = self.support
            outsiders = np.setdiff1d(old.constraint.whole(np.append(outsiders, support)), support)
        columns = np.empty((size + outsiders.size, self._n))
        columns[:size] = fit.columns
        self._setup.design.fill(outsiders, columns[size:])
        indices = np.concatenate([old.indices[fit.members], outsiders])
        self.block = Block.of(self._setup, old.constraint, indices, columns, old.ridged)
        if old.loss.is_quadratic and indices.size <= _LARGEST_GRAM:
            gram = self._setup.design.gram(indices[old.fixed :])
            if gram is not None:
                self.block.know_gram(gram)
        self.fit = Fit(np.arange(size), columns[:size], fit.coef, fit.point)
