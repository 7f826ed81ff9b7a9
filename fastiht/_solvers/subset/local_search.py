"""The search beyond single swaps, for a support that has close rivals."""

import random
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from fastiht._kernels.tableau import CLEARLY
from fastiht._solvers.problem.refit import Fit
from fastiht._solvers.subset.block import Block
from fastiht._solvers.subset.near_ties import NearTies, is_rough
from fastiht._solvers.subset.tableau import Tableau
from fastiht.constraints import largest
from fastiht.losses import Loss

# A support is overfilled by each of these numbers of columns, and then pruned.
SURPLUS = (3, 12)
# The multiply-adds that one solve may spend on the search: about a tenth of a second.
_BUDGET = 4e8
# Ties that are not hard get this many for each entry of X: about the time of one sweep.
_CALM_SHARE = 0.25
# A likelihood gets this share of that. Its model is too rough for a longer search to gain much.
_LIKELIHOOD_SHARE = 0.15
# A trial's calls from Python cost as much time as this many multiply-adds.
_OVERHEAD = 1e5
# So does a link, for each row.
_LINK_COST = 50
# The beam keeps this many supports of each size, out of three times as many tried.
_BEAM_WIDTH = 5
_BEAM_TRIALS = 3
# Perturbing ends after this many failures in a row for each nearly tied member.
_PATIENCE = 6
# The pairs of adjacent columns to try together: those whose gradients jump the most.
_PAIRS = 8
# Where the model is rough, each member is set against this many entrants.
_ENTRANTS = 12
# A perturbation drops at most this many members.
_STRONGEST_PERTURBATION = 12


def _promises(trial: Tableau, current: Tableau) -> bool:
    """Whether the model prefers the trial, and not just for the rounding on one support."""
    gains = trial.gain > current.gain + current.least
    return gains and set(trial.members.tolist()) != set(current.members.tolist())


class LocalSearch:
    """Looks for a better support on a block. Counted work bounds it, so that it repeats exactly.

    It tries five kinds of move, each ending in a descent by swaps. Two refill the tied
    members' slots: as orthogonal matching pursuit would, and by a beam search. One overfills the
    support and prunes it, since spare columns can absorb a shared factor that hides the right
    ones. One brings in a pair of adjacent columns that may only help together. Last come random
    perturbations, which drop a few members and keep them out for one descent.

    Unless the ties are hard, it can gain only a percent or so. It then gets the first move, and
    a part of the budget in proportion to the ``entries`` of X.
    """

    def __init__(self, loss: Loss, entries: int) -> None:
        self.budget = _BUDGET * (_LIKELIHOOD_SHARE if loss.can_separate else 1)
        self._calm_reserve = self._reserve = max(0.0, self.budget - _CALM_SHARE * entries)
        self._refuted: set[frozenset[int]] = set()  # supports that the model likes in vain

    @cached_property
    def _random(self) -> random.Random:
        return random.Random(0)  # seeding takes a twentieth of a small solve, so it waits

    def improve(
        self, block: Block, fit: Fit, tableau: Tableau, ties: NearTies
    ) -> tuple[Fit, Tableau]:
        """Return the best fit found, and its model."""
        if is_rough(block.loss, tableau.size - tableau.fixed):
            for slot in ties.slots.tolist():
                if better := self._replace(block, fit, tableau, slot):
                    return better
        self._reserve = 0.0 if ties.hard else self._calm_reserve
        start, secure = tableau, set(np.delete(tableau.members, ties.slots).tolist())
        refill = max(self._refills(block, start, ties), key=lambda trial: trial.gain)
        if _promises(refill, start):
            fit, tableau = self._verify(block, fit, refill) or (fit, start)
        failures = 0
        patience = _PATIENCE * ties.slots.size
        while failures < patience and self.budget > self._reserve and tableau.holds_fixed:
            trial = self._perturb(tableau, secure)
            if _promises(trial, tableau) and (better := self._verify(block, fit, trial)):
                (fit, tableau), failures = better, 0
            else:
                failures += 1
        if tableau is start and not block.loss.is_quadratic:
            # The model only approximates the loss, and may misjudge a close swap.
            for slot, rival in zip(ties.slots.tolist(), ties.rivals.tolist(), strict=True):
                trial = start.copy()
                trial.leave([slot])
                trial.enter([rival])
                if self.budget > 0 and (better := self._verify(block, fit, trial)):
                    return better
        return fit, tableau

    def _replace(
        self, block: Block, fit: Fit, tableau: Tableau, slot: int
    ) -> tuple[Fit, Tableau] | None:
        """Try the best entrants by the model of the fit without one member."""
        trial = tableau.copy()
        leaver = trial.leave([slot])
        smaller = block.realize(fit, trial)
        model = block.linearize(smaller)
        gains = model.entry_gains() * model.holds_fixed
        gains[leaver] = 0
        for entrant in np.argsort(-gains, kind="stable")[:_ENTRANTS].tolist():
            if gains[entrant] > 0 and self.budget > 0:
                (trial := model.copy()).enter([entrant])
                if better := self._verify(block, fit, trial):
                    return better
        return None

    def _verify(self, block: Block, fit: Fit, trial: Tableau) -> tuple[Fit, Tableau] | None:
        """Refit a trial to the true loss. If it is better, return the stable fit it leads to."""
        support = frozenset(block.indices[trial.members].tolist())
        if support in self._refuted:
            return None
        evaluations = block.loss.n_evaluations
        if (better := block.attempt(fit, trial)) is None:
            self._refuted.add(support)
        settled = None if better is None else block.settle(better)
        evaluations = block.loss.n_evaluations - evaluations
        self.budget -= evaluations * (
            fit.columns.size + _LINK_COST * fit.point.slope.size + _OVERHEAD
        )
        if settled is not None:  # it took a new model
            self.budget -= settled[1].work + block.columns.size
        return settled

    def _refills(self, block: Block, tableau: Tableau, ties: NearTies) -> Iterator[Tableau]:
        core = tableau.copy()
        core.leave(ties.slots.tolist())
        pursuit = self._pursue(core)
        yield pursuit
        if self._reserve and self.budget <= self._reserve:
            return
        # Each support that the beam tries costs a few times what a step of the pursuit did.
        cost = 4 * _BEAM_TRIALS * (pursuit.work - core.work + ties.slots.size * _OVERHEAD / 4)
        width = min(_BEAM_WIDTH, int((self.budget - self._reserve) / cost))
        if width > 1 and ties.slots.size > 1:
            yield self._beam(core, width)
        for surplus in SURPLUS:
            trial = tableau.copy(surplus)
            trial.descend()
            while trial.size > tableau.slots:
                trial.leave([trial.fixed + int(trial.costs().argmin())])
                trial.descend(size=trial.size)
            self._charge(trial, tableau)
            yield trial
        jumps = np.abs(np.diff(tableau.correlation)) * (np.diff(block.indices) == 1)
        for j in largest(jumps, _PAIRS if tableau.size > tableau.fixed + 1 else 0).tolist():
            trial = tableau.copy()
            trial.leave((tableau.fixed + largest(-tableau.costs(), 2)).tolist())
            trial.enter([j, j + 1])
            trial.descend()
            self._charge(trial, tableau)
            yield trial

    def _pursue(self, core: Tableau) -> Tableau:
        trial = core.copy()
        norms = np.sqrt(trial.diagonal)
        for _ in range(trial.slots - trial.size):
            scores = np.where(trial.entry_gains() > trial.least, abs(trial.correlation) / norms, 0)
            trial.enter([int((scores * CLEARLY >= scores.max()).argmax())])
        trial.descend()
        self._charge(trial, core)
        return trial

    def _beam(self, core: Tableau, width: int) -> Tableau:
        beam = [core]
        for size in range(core.size + 1, core.slots + 1):
            options = []
            for parent in beam:
                gains = parent.entry_gains()
                options += [(parent.gain + gains[j], parent, j) for j in largest(gains, width)]
            options.sort(key=lambda option: -option[0])
            tried: set[frozenset[int]] = set()
            found: dict[frozenset[int], Tableau] = {}
            for _, parent, j in options:
                start = frozenset([*parent.members.tolist(), j])
                if start not in tried and len(tried) < _BEAM_TRIALS * width and len(found) < width:
                    tried.add(start)
                    child = parent.copy()
                    child.enter([j])
                    child.descend(size=size)
                    self._charge(child, parent)
                    found[frozenset(child.members.tolist())] = child
            beam = list(found.values())
        return max(beam, key=lambda child: child.gain)

    def _perturb(self, tableau: Tableau, secure: set[int]) -> Tableau:
        free, members = range(tableau.fixed, tableau.size), tableau.members.tolist()
        slots = [slot for slot in free if members[slot] not in secure]
        count = min(
            len(slots), self._random.randint(1, min(len(slots), _STRONGEST_PERTURBATION) or 1)
        )
        leavers = set(self._random.sample(slots, count))
        if len(slots) <= 2 and free:  # so few ties may turn on a member that looks secure
            leavers.add(self._random.choice(free))
        trial = tableau.copy()
        trial.descend_without(trial.leave(leavers))
        trial.descend()
        self._charge(trial, tableau)
        return trial

    def _charge(self, trial: Tableau, origin: Tableau) -> None:
        self.budget -= trial.work - origin.work + _OVERHEAD
