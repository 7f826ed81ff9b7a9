"""The search beyond single swaps, for a support that has close rivals."""

import random
from collections.abc import Iterator
from functools import cached_property

import numpy as np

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
_BRIEF_SHARE = 0.25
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
# Where the model is rough, each member is set against this many entrants.
_ENTRANTS = 12
# A perturbation drops at most this many members.
_MOST_DROPPED = 12


def _promises(trial: Tableau, current: Tableau) -> bool:
    """Whether the model prefers the trial, and not just for the rounding on one support."""
    gains = trial.gain > current.gain + current.least
    return gains and set(trial.members.tolist()) != set(current.members.tolist())


class LocalSearch:
    """Iterated local search (Lourenço, Martin and Stützle) among the supports on a block.

    It *perturbs* the best fit: a few members leave, and stay out for one descent by swaps. Before
    that it refills the tied members' slots by a beam search, and overfills and prunes the support,
    since spare columns can absorb a shared factor that hides the right ones.

    Counted work bounds it, so that it repeats exactly. Unless the ties are hard, it can gain only a
    percent or so, and gets a budget in proportion to the ``entries`` of X.
    """

    def __init__(self, loss: Loss, entries: int) -> None:
        self.budget = _BUDGET * (_LIKELIHOOD_SHARE if loss.can_separate else 1)
        self._brief_reserve = self._reserve = max(0.0, self.budget - _BRIEF_SHARE * entries)

    @cached_property
    def _random(self) -> random.Random:
        return random.Random(0)  # seeding takes a twentieth of a small solve, so it waits

    def improve(
        self, block: Block, fit: Fit, tableau: Tableau, ties: NearTies
    ) -> tuple[Fit, Tableau]:
        """Return the best fit found, and its model."""
        plain = block.constraint.is_plain
        if plain and is_rough(block.loss, tableau.size - tableau.fixed):
            for slot in ties.slots.tolist():
                if better := self._replace(block, fit, tableau, slot):
                    return better
        self._reserve = 0.0 if ties.hard else self._brief_reserve
        secure = set(np.delete(tableau.members, ties.slots).tolist())
        refills = self._refills(tableau, ties) if plain and ties.hard else ()
        refill = max(refills, key=lambda trial: trial.gain, default=tableau)
        if _promises(refill, tableau):
            fit, tableau = self._verify(block, fit, refill) or (fit, tableau)
        failures, patience = 0, _PATIENCE * ties.slots.size
        while failures < patience and self.budget > self._reserve and tableau.holds_fixed:
            trial = self._perturb(tableau, secure)
            if _promises(trial, tableau) and (better := self._verify(block, fit, trial)):
                (fit, tableau), failures = better, 0
            else:
                failures += 1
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
        evaluations = block.loss.n_evaluations
        better = block.attempt(fit, trial)
        settled = None if better is None else block.settle(better)
        evaluations = block.loss.n_evaluations - evaluations
        self.budget -= evaluations * (
            fit.columns.size + _LINK_COST * fit.point.slope.size + _OVERHEAD
        )
        if settled is not None:  # it took a new model
            self.budget -= settled[1].work + block.columns.size
        return settled

    def _refills(self, tableau: Tableau, ties: NearTies) -> Iterator[Tableau]:
        core, count = tableau.copy(), ties.slots.size
        core.leave(ties.slots.tolist())
        # Each support that the beam tries costs a few updates of the table, and its calls.
        cost = _BEAM_TRIALS * count * (8 * tableau.slots * tableau.width + _OVERHEAD)
        width = min(_BEAM_WIDTH, int(self.budget / cost))
        if width > 1 and count > 1:
            yield self._beam(core, width)
        for surplus in SURPLUS:
            trial = tableau.copy(surplus)
            trial.descend()
            while trial.size > tableau.slots:
                trial.leave([trial.fixed + int(trial.costs().argmin())])
                trial.descend(size=trial.size)
            self._charge(trial, tableau)
            yield trial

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
        count = self._random.randint(1, min(len(slots), _MOST_DROPPED) or 1)
        leavers = self._random.sample(slots, min(len(slots), count))
        trial = tableau.copy()
        trial.descend_without(trial.leave(leavers))
        trial.descend()
        self._charge(trial, tableau)
        return trial

    def _charge(self, trial: Tableau, origin: Tableau) -> None:
        self.budget -= trial.work - origin.work + _OVERHEAD
