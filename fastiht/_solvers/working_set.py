"""The recommended sparse solver: few sweeps, with a search on gathered columns between them."""

import copy
from dataclasses import replace

import numpy as np

from fastiht._solvers.block import Block, Fit, trusted_inverse
from fastiht._solvers.collinear import descend_by_qr, is_unresolved
from fastiht._solvers.contest import SURPLUS, Contest, Search, close_margin, find_contest
from fastiht._solvers.exact import best_subset
from fastiht._solvers.refit import evaluate, refit
from fastiht._solvers.shortlist import Shortlist, entry_level
from fastiht._solvers.tableau import Tableau
from fastiht._types import Floats, Indices
from fastiht.constraints import Sparsity
from fastiht.designs import Design
from fastiht.losses import Evaluation, SquaredLoss
from fastiht.results import Run, SparseResult, Status

# An X of up to this many entries fits in cache, and one block of all its columns is quickest.
_SMALL_ENTRIES = 2**16
# A contested support is searched on a block of up to this many entries.
_SEARCH_ENTRIES = 2**19
# A larger fit is given this many sweeps to find its support.
_SCOUTING_SWEEPS = 2
# Rivals within this many close margins of a member are carried into the next block.
_CARRIED = 4
# A fit that is only a start ends at this share of the deviance, or after this many iterations.
_START_SHARE = 1e-3
_TEMPERED_ITERATIONS = 20


class WorkingSet:
    """Minimises the loss over supports of at most k columns.

    Each iteration sweeps X to score the outsiders, gathers the best of them beside the support,
    and settles on the best support within that block. The fit has converged when neither a fresh
    sweep nor the further search changes it.
    """

    def __init__(
        self,
        design: Design,
        loss: SquaredLoss,
        constraint: Sparsity,
        *,
        fit_intercept: bool,
        search: str,
        init: Floats | None,
        tol: float,
    ) -> None:
        self._n, self._d = n, _ = design.shape
        self._loss, self._tol, self._fixed = loss.tempered() or loss, tol, int(fit_intercept)
        self._k = min(constraint.k, n - self._fixed)
        # The first sweep ranks single columns exactly, so there is nothing to search for.
        simple = self._k == self._d or (self._k == 1 and loss.is_quadratic)
        self._search = None if search == "fast" or simple else Search()
        self._exact, self._fast, self._scouted = search == "exact", search == "fast", False
        self._tableau: Tableau | None = None

        self._init = None if init is None else init / loss.unit
        self._fit = self._fit_intercept()
        indices, slots = np.arange(-self._fixed, 0), self._fixed + self._k
        self._block = Block(self._loss, indices, self._fit.columns, self._fixed, slots)
        self._shortlist = Shortlist(design, self.point, fit_intercept, self._k)
        if self._loss is not loss:
            self._solve_and_switch(loss)

    @property
    def point(self) -> Evaluation:
        return self._fit.point

    @property
    def n_sweeps(self) -> int:
        return self._shortlist.n_sweeps

    @property
    def deviance(self) -> float:
        return self.point.deviance

    def predictor(self) -> Floats:
        return self.point.predictor

    def result(self, run: Run) -> SparseResult:
        design, support, coef = self._shortlist.design, self._support, np.zeros(self._d)
        values = self._fit.coef[self._fixed :] * design.scale[support]
        coef[support] = self._loss.restore(values)
        if not self._fixed:
            return SparseResult(*run, coef)
        intercept = self._fit.coef[0] * self._n**-0.5 - values @ design.center[support]
        return SparseResult(*run, coef, float(intercept) * self._loss.unit)

    def advance(self, last: bool) -> Status:
        return Status.RUNNING if self._improve() else self._finish()

    @property
    def _support(self) -> Indices:
        return self._block.indices[self._fit.members[self._fixed :]]

    @property
    def _held(self) -> Indices:
        return self._block.indices[self._fixed :]

    def _fit_intercept(self) -> Fit:
        """Return the fit with no columns of X."""
        loss, fixed, n = self._loss, self._fixed, self._n
        columns = np.full((fixed, n), n**-0.5)
        coef: Floats = np.zeros(fixed)
        point = loss.evaluate_tilted(np.zeros(n))
        loss.check_start(point.deviance)
        if fixed:
            inverse = np.ones((1, 1)) if loss.is_quadratic else None
            coef, point, _ = refit(loss, columns, coef, point, inverse=inverse, share=_START_SHARE)
        return Fit(np.arange(fixed), columns, coef, point)

    def _solve_and_switch(self, loss: SquaredLoss) -> None:
        """Find a support under the tempered loss, and take it as the start for the true one."""
        for _ in range(_TEMPERED_ITERATIONS):
            if not self._improve(search=False):
                break
        members, columns, coef, _ = self._fit
        point = evaluate(loss, columns, coef)
        loss.check_start(point.deviance)
        coef, point, _ = refit(loss, columns, coef, point, share=_START_SHARE)
        self._loss, self._block = loss, replace(self._block, loss=loss)
        self._fit = Fit(members, columns, coef, point)
        if self._tableau is not None:
            self._tableau = self._settle(0)

    def _improve(self, search: bool = True) -> bool:
        """Run one iteration, and say whether it changed the fit."""
        before = self.point
        if self._k and before.deviance > self._loss.negligible:
            tableau = self._begin() if self._tableau is None else self._continue(self._tableau)
            if self.point is before and search and self._search:
                tableau = self._search_further(self._search, tableau)
            self._tableau = tableau
        return self.point is not before

    def _begin(self) -> Tableau:
        small = self._n * self._d <= _SMALL_ENTRIES
        wanted = np.arange(self._d) if small else self._shortlist.first(self._fit.variance)
        if self._init is None:
            self._gather(wanted)
        else:
            self._warm_start(self._init, wanted)
        return self._settle(self._k)

    def _warm_start(self, init: Floats, wanted: Indices) -> None:
        """Gather a block, and fit the k strongest columns of ``init``."""
        scale = self._shortlist.design.scale
        standardized = np.where(scale > 0, init / scale, 0)
        kept = Sparsity(self._k).select(standardized)
        kept = kept[standardized[kept] != 0]
        self._gather(np.union1d(kept, wanted))
        cold, block = self._fit, self._block
        members = np.append(cold.members, self._fixed + self._held.searchsorted(kept))
        columns, coef = block.columns[members], np.append(cold.coef, standardized[kept])
        warm = Fit(members, columns, coef, evaluate(self._loss, columns, coef))
        if not warm.point.deviance < cold.point.deviance:  # then trust only its support
            warm = Fit(members, columns, np.append(cold.coef, np.zeros(kept.size)), cold.point)
        warm = block.realize(warm, block.linearize(warm, self._k))
        if warm.point.deviance < cold.point.deviance:
            self._fit = warm

    def _continue(self, tableau: Tableau) -> Tableau:
        """Sweep, and settle on a new block if any column outside this one could matter."""
        held, shortlist = self._held, self._shortlist
        if held.size == self._d:
            return tableau
        summary, margin = tableau.summary(), close_margin(self._fit, self._d)
        shortlist.sweep(self._fit, self._support, tableau, summary)
        level = entry_level(summary, margin) if tableau.size == tableau.slots else 0.0
        contenders = shortlist.by_gradient(self._fit.variance, level)
        wanted = {*contenders.tolist(), *shortlist.by_correlation(self._support, held).tolist()}
        if wanted.issubset(held.tolist()):
            return tableau
        rivals = tableau.rivals(_CARRIED * margin)[0]
        wanted.update(self._block.indices[rivals[rivals >= 0]].tolist())
        self._gather(np.array(sorted(wanted.difference(self._support.tolist())), np.int64))
        entering = np.count_nonzero(shortlist.gradient[contenders] ** 2 > summary.cheapest)
        return self._settle(min(int(entering) + tableau.slots - tableau.size, self._k))

    def _search_further(self, search: Search, tableau: Tableau) -> Tableau:
        contest = find_contest(self._fit, tableau, self._d)
        if contest is None and not self._exact:
            return tableau
        if extra := self._more_columns(contest):
            self._gather(np.setdiff1d(np.concatenate([self._held, *extra]), self._support))
            tableau = self._settle(0)
            contest = find_contest(self._fit, tableau, self._d)
        if contest is not None:
            self._fit, tableau = search.improve(self._block, self._fit, tableau, contest)
        if self._exact:
            self._fit = best_subset(self._block, self._fit, tableau)
            tableau = self._settle(0)
        # A later sweep or model can reopen the contest, unless this block and model are final.
        if search.budget <= 0 or (self._held.size == self._d and self._loss.is_quadratic):
            self._search = None
        return tableau

    def _more_columns(self, contest: Contest | None) -> list[Indices]:
        """Return the columns that a further search should have beside the block's."""
        room, held = self._d if self._exact else _SEARCH_ENTRIES // self._n, self._held.size
        if held == self._d:
            return []
        if room >= self._d:
            return [np.arange(self._d)]
        extra = [self._shortlist.widest(room - held)] if room >= 2 * held else []
        all_in_doubt = contest is not None and contest.slots.size == self._k
        if all_in_doubt and self._shortlist.correlated and not self._scouted:
            extra.append(self._scout())
        return extra

    def _scout(self) -> Indices:
        """Return the support of a larger fit. Its sweeps see past factors that columns share."""
        self._scouted = True
        scout = copy.copy(self)
        scout._k += SURPLUS[-1]
        scout._block = replace(self._block, slots=self._fixed + scout._k)
        scout._tableau = scout._settle(0)
        for _ in range(_SCOUTING_SWEEPS):
            scout._improve(search=False)
        return scout._support

    def _finish(self) -> Status:
        """Bring the coefficients on the final support to the caller's tolerance."""
        fit, tableau, inverse = self._fit, self._tableau, None
        if tableau is not None:
            if fit.point.deviance > self._loss.negligible and is_unresolved(fit, tableau):
                resolution = self._shortlist.design.resolution(self._held)
                fit = descend_by_qr(self._block, fit, resolution, swaps=not self._fast)
            if fit is self._fit and tableau.size == fit.members.size:
                inverse = trusted_inverse(tableau)
        coef, point, converged = refit(
            self._loss,
            fit.columns,
            fit.coef,
            fit.point,
            inverse=inverse,
            fixed=self._fixed,
            tol=self._tol,
        )
        self._fit = Fit(fit.members, fit.columns, coef, point)
        stuck = self._k and self._loss.is_stuck(point.predictor)
        return Status.CONVERGED if converged and not stuck else Status.STALLED

    def _settle(self, expected: int) -> Tableau:
        self._fit, tableau = self._block.settle(self._fit, expected)
        return tableau

    def _gather(self, outsiders: Indices) -> None:
        """Make a new block of the fit's columns and these."""
        fit, old, size = self._fit, self._block, self._fit.members.size
        columns = np.empty((size + outsiders.size, self._n))
        columns[:size] = fit.columns
        self._shortlist.design.fill(outsiders, columns[size:])
        indices = np.concatenate([old.indices[fit.members], outsiders])
        self._block = Block(self._loss, indices, columns, old.fixed, old.slots)
        self._fit = Fit(np.arange(size), columns[:size], fit.coef, fit.point)
