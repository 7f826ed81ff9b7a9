"""The descent on a tableau when columns come in groups, or coefficients must not be negative."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from fastiht._solvers.subset.tableau import Tableau
from fastiht._types import Indices
from fastiht.constraints import Sparsity, largest

# A group's gain is only a bound when signs are constrained, so this many of the best are tried.
_SIGNED_TRIALS = 3
# Pairs are swapped among this many of the cheapest groups.
_PAIRED = 6
# Groups are unrelated when no squared partial correlation, times a group's columns, reaches this.
# If an outsider then regains under the second share of a group's cost, dearer ones are safe too.
_UNRELATED = 0.2
_HOPELESS = 0.4

# Rounding could make a cycle, which ends after this many passes.
_MOST_PASSES = 50


class GroupDescent:
    """Adds, drops and swaps whole groups. Each trial is fitted by Lawson and Hanson's method."""

    def __init__(self, constraint: Sparsity, indices: Indices, fixed: int) -> None:
        self._constraint = constraint
        groups, labels = np.unique(constraint.group_of(indices[fixed:]), return_inverse=True)
        self._labels = np.concatenate([np.full(fixed, groups.size), labels])
        self._order = fixed + labels.argsort(kind="stable")
        self._starts = np.concatenate([[0], np.bincount(labels).cumsum()])
        self._widest = int(np.diff(self._starts).max(initial=1))

    def descend(self, tableau: Tableau, pairs: bool) -> Tableau | None:
        """Return the tableau at which no single move helps, or with ``pairs`` no two swaps.

        Return None if this one is that already.
        """
        start = tableau
        if self._constraint.groups is None:  # the plain descent is quick, and often keeps the signs
            falling = (tableau.correlation <= 0) & (tableau.entry_gains() > 0)
            (trial := tableau.copy()).descend_without(falling.nonzero()[0])
            if trial.gain > tableau.gain and trial.coef[trial.fixed :].min(initial=1) > 0:
                start = trial
        best = None if start is tableau else start
        for better in self.moves(start, pairs):
            best = better
        return best

    def moves(self, tableau: Tableau, pairs: bool) -> Iterator[Tableau]:
        """Yield the ever better tableaus of a descent."""
        best = tableau.copy()
        self._fit(best, self._groups(best))
        if set(best.members.tolist()) != set(tableau.members.tolist()):
            yield best
        for _ in range(_MOST_PASSES):
            start = best
            while (grown := self._grow(best, [])) is not None:
                yield (best := grown)
            unrelated, doubted = best.summary().closest * self._widest < _UNRELATED, []
            for group in self._groups(best):
                better, regained = self._replace(best, [group])
                if better is not None:
                    yield (best := better)
                elif unrelated and regained < _HOPELESS:
                    break
                doubted.append(group)
            for pair in combinations(doubted[:_PAIRED] if pairs and best is start else [], 2):
                if (better := self._replace(best, list(pair))[0]) is not None:
                    yield (best := better)
            if best is start:
                return

    def _groups(self, tableau: Tableau) -> list[int]:
        """Return the members' groups, roughly from the cheapest to lose."""
        labels = self._labels[tableau.members[tableau.fixed :]]
        groups = np.unique(labels)
        return groups[np.bincount(labels, tableau.costs())[groups].argsort()].tolist()

    def _replace(self, tableau: Tableau, leavers: list[int]) -> tuple[Tableau | None, float]:
        """Return a better tableau without these groups, or as good a one with fewer, if any.

        The second value is the share of their cost that the best other groups regain.
        """
        trial, labels = tableau.copy(), self._labels[tableau.members].tolist()
        if not trial.leave(slot for slot, label in enumerate(labels) if label in leavers):
            return None, 1.0
        if self._constraint.positive:
            self._fit(trial, self._groups(trial))
        if (cost := tableau.gain - trial.gain) < tableau.least / 2:  # they explained nothing
            return trial, 1.0
        for _ in leavers:
            trial = self._grow(trial, leavers) or trial
        net = trial.gain - tableau.gain
        return trial if net > tableau.least else None, 1 + net / (cost or 1)

    def _grow(self, tableau: Tableau, banned: list[int]) -> Tableau | None:
        """Return the tableau with the best further group, if there is room and one gains."""
        groups = list(set(self._labels[tableau.members[tableau.fixed :]].tolist()))
        if len(groups) >= self._constraint.k or self._starts.size == 1:
            return None
        if self._constraint.groups is None:
            gains = (tableau.entry_gains() * (tableau.correlation > 0))[self._order]
        else:
            gains = tableau.group_gains(self._order, self._starts, self._widest)
        gains[groups + banned] = 0
        best, bar = None, tableau.gain + tableau.least
        chosen = largest(gains, _SIGNED_TRIALS if self._constraint.positive else 1)
        for group in chosen[np.argsort(-gains[chosen], kind="stable")].tolist():
            if tableau.gain + gains[group] > bar:
                self._fit(trial := tableau.copy(), [*groups, group])
                if trial.gain > bar:
                    best, bar = trial, trial.gain + tableau.least
        return best

    def _fit(self, tableau: Tableau, groups: list[int]) -> None:
        """Make the best allowed fit on the columns of these groups."""
        wanted = np.zeros(self._starts.size, bool)
        wanted[groups] = True
        allowed = wanted[self._labels]
        if not self._constraint.positive:
            tableau.enter(allowed.nonzero()[0])
            return
        feasible = np.zeros(tableau.width)
        feasible[tableau.members] = tableau.coef.clip(0)
        for _ in range(3 * tableau.width):
            free, target = tableau.members[tableau.fixed :], tableau.coef[tableau.fixed :]
            if target.min(initial=1) <= 0:  # go toward the free fit until a coefficient is zero
                now = feasible[free]
                reach = np.where(target > 0, np.inf, now / np.maximum(now - target, 1e-300))
                feasible[free] = now + reach.min() * (target - now)
                tableau.leave([tableau.fixed + int(reach.argmin())])
                continue
            feasible[:] = 0
            feasible[free] = target
            gains = tableau.entry_gains() * (allowed & (tableau.correlation > 0))
            if not gains.max() > tableau.least or tableau.size == tableau.slots:
                return
            tableau.enter([gains.argmax()])
