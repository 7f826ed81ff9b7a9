"""The quadratic model of the loss on a block of columns, in which supports are cheap to compare."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg.lapack import dpotrf, dtrtri

from fastiht._kernels import swaps
from fastiht._kernels import tableau as kernels
from fastiht._kernels.blas import inner_products
from fastiht._kernels.tableau import CORRELATION, DIAGONAL, FLOOR, REDUNDANT, SIZE, WORK
from fastiht._types import Floats, Indices

# A kernel returns to Python after this many multiply-adds, so that Ctrl-C is prompt.
_WORK_PER_CALL = 10**8
# Entries of a Gram matrix to remember, unless the support alone needs more.
_GRAM_ENTRIES = 2**19
# BLAS forms a whole Gram matrix in the time that one row in so many takes, singly.
_BATCH_SPEEDUP = 12

# From this many columns, BLAS enters them together faster than the kernel does one by one.
_BLOCKED_ENTRY = 64


class Gram(NamedTuple):
    """Columns of shape (m, n), and as much of their Gram matrix as is known."""

    columns: Floats
    rows: Floats
    row_of: Indices

    @classmethod
    def of(cls, columns: Floats, members: Indices, slots: int, expected: int) -> "Gram":
        """Compute all of it if that pays with ``expected`` entrants, or else the members' rows."""
        m = len(columns)
        if m <= _BATCH_SPEEDUP * expected + 2 * members.size:
            rows = inner_products(columns, columns)
            return cls(columns, rows, np.arange(m + 1))
        rows = np.empty((min(m, max(2 * slots, _GRAM_ENTRIES // m)), m))
        row_of = np.empty(m + 1, np.int64)
        row_of[:m], row_of[m] = -1, members.size
        if members.size:
            rows[: members.size] = inner_products(columns[members], columns)
            row_of[members] = np.arange(members.size)
        return cls(columns, rows, row_of)


class Summary(NamedTuple):
    """What a tableau shows about columns that it has not seen.

    ``cheapest`` is the least that dropping a member costs. ``outside`` is the mean share of an
    outsider's squared norm that lies outside the support. ``closest`` is the largest squared
    partial correlation between an outsider and a member.
    """

    cheapest: float
    outside: float
    closest: float


@dataclass(slots=True)
class Tableau:
    """A least-squares fit to which columns can be added, and from which they can be removed.

    Attributes
    ----------
    width : int
        The number of columns on offer.
    fixed : int
        The number of leading members, such as the intercept, that never leave.
    least : float
        The smallest fall in the residual sum of squares that is worth a move.
    """

    gram: Gram
    width: int
    fixed: int
    least: float
    _table: Floats
    _members: Indices
    _rules: swaps.Rules = None
    _most_groups: int = 0

    def copy(self, more_slots: int = 0) -> "Tableau":
        table, members = self._table.copy(), self._members.copy()
        if more_slots:
            at = [self.slots] * more_slots
            table = np.pad(np.insert(table, at, 0, axis=0), ((0, 0), (0, more_slots)))
            members = np.insert(members, at, 0)
        return Tableau(
            self.gram,
            self.width,
            self.fixed,
            self.least,
            table,
            members,
            self._rules,
            self._most_groups,
        )

    @property
    def size(self) -> int:
        return int(self._members[SIZE])

    @property
    def slots(self) -> int:
        return self._members.size - 2

    @property
    def members(self) -> Indices:
        return self._members[: self._members[SIZE]]

    @property
    def holds_fixed(self) -> bool:
        """Whether no fixed column was passed over, as one is where the loss has gone level."""
        last = self.fixed - 1
        return last < 0 or (self.size > last and self._members[last] == last)

    @property
    def coef(self) -> Floats:
        return self._table[: self._members[SIZE], self.width]

    @property
    def inverse(self) -> Floats:
        """The inverse of the members' Gram matrix."""
        size, first = self.size, self.width + 1
        return self._table[:size, first : first + size]

    @property
    def outsiders(self) -> Floats:
        """Each column's product with the residual, squared norm outside, and floor for that."""
        return self._table[CORRELATION:DIAGONAL, : self.width]

    @property
    def inflation(self) -> float:
        """The sum of the members' variance inflation factors: about the Gram matrix's condition."""
        return kernels.inflation(self._table, self._members, self.width)

    @property
    def gain(self) -> float:
        """How far the residual sum of squares has fallen."""
        return -float(self._table[CORRELATION, self.width])

    @property
    def work(self) -> int:
        """The multiply-adds spent on this tableau and on those that it was copied from."""
        return int(self._members[WORK])

    def entry_gains(self) -> Floats:
        """Return what each column would gain by entering; zero for one that may not."""
        correlation, outside, floor = self.outsiders
        return np.where(outside > floor, correlation * correlation / outside, 0)

    def costs(self) -> Floats:
        """Return what the residual sum of squares would rise by without each free member."""
        return (self.coef**2 / self.inverse.diagonal())[self.fixed :]

    def summary(self) -> Summary:
        return Summary(*kernels.describe(self._table, self.size, self.width, self.fixed))

    def rivals(self, margin: float) -> tuple[Indices, Floats]:
        """Return each free member's best replacement and its gain; then the same for an addition.

        The column is -1 where every choice would lose more than ``margin``.
        """
        size = self.size
        entrants, gains = np.empty(size - self.fixed + 1, np.int64), np.empty(size - self.fixed + 1)
        swaps.rivals(
            self._table, self._members, self.gram.rows, -margin, entrants, gains, self._rules
        )
        return entrants, gains

    def penalize(self, ridge: Floats, coef: Floats) -> None:
        """Add ``ridge @ coef²`` to the model around ``coef``, while there are no members."""
        correlation, outside, floor, diagonal = self._table[CORRELATION:, : self.width]
        correlation -= ridge * coef
        outside += ridge
        floor += REDUNDANT * ridge
        diagonal += ridge

    def constrain(self, groups: Indices, k: int, positive: bool) -> None:
        """Let the descent move whole groups, given each free column's, and hold at most k."""
        labels = np.unique(groups, return_inverse=True)[1]
        sizes = np.bincount(labels)
        widest, self._most_groups = int(sizes.max(initial=1)), k
        self._rules = (
            np.append(np.full(self.fixed, -1), labels),
            self.fixed + labels.argsort(kind="stable"),
            np.append(0, sizes.cumsum()),
            np.empty(sizes.size, bool),
            np.empty((self.width, widest)),
            np.empty((widest, self._table.shape[1])),
            np.empty((widest + 1, widest)),
            np.zeros(self.width if positive else 0),
            np.empty(self._table.shape if positive else (0, 0)),
            np.empty_like(self._members),
        )

    def enter(self, columns: ArrayLike) -> None:
        """Add these columns in turn, passing over redundant ones, while there are slots."""
        new, batch = np.asarray(columns, np.int64), 1 + _WORK_PER_CALL // self._table.size
        if new.size >= _BLOCKED_ENTRY and not self.size and self._enter_together(new):
            return
        for first in range(0, new.size, batch):
            swaps.enter(self._table, self._members, self.gram[:], new[first : first + batch])

    def leave(self, slots: Iterable[int]) -> list[int]:
        """Remove the members in these slots, with the rest of their groups. Return the columns."""
        columns = []
        if self._rules:
            labels = self._rules[swaps.LABELS][self.members]
            slots = np.flatnonzero(np.isin(labels, labels[list(slots)])).tolist()
        for slot in sorted(slots, reverse=True):  # a removal moves only the last member
            columns.append(int(self._members[slot]))
            swaps.leave(self._table, self._members, self.width, slot)
        return columns

    def descend(self, *, moves: int | None = None, size: int | None = None) -> bool:
        """Take the best addition, removal or swap until none is left. Say if any was taken.

        ``moves`` limits their number, and ``size`` that of the members.
        """
        most = self._most_groups if self._rules else size or self.slots
        state = (self._table, self._members, self.gram[:], self.fixed, most, self.least)
        # Only a cycle, which rounding could cause, comes near the default limit.
        limit = left = moves or 20 * self.slots + 100
        made = -1
        while made < 0:
            made = swaps.descend(*state, left, _WORK_PER_CALL, self._rules)
            left -= abs(made)
        return left < limit

    def descend_without(self, banned: list[int] | Indices) -> None:
        """Like `descend`, with some columns kept out."""
        floor = self._table[FLOOR]
        floor[banned] = math.inf
        self.descend()
        floor[banned] = REDUNDANT * self._table[DIAGONAL, banned]

    def _enter_together(self, new: Indices) -> bool:
        """Fill an empty tableau by matrix products, unless some column would be passed over."""
        m, size, known = self.width, new.size, self.gram.row_of[new]
        if size > self.slots or known.min() < 0:
            return False
        correlation, outside, floor, diagonal = self._table[CORRELATION:, :m]
        rows = self.gram.rows[known]
        rows[np.arange(size), new] = diagonal[new]  # it includes any ridge
        factor, failed = dpotrf(rows[:, new], lower=True)
        if failed or not (factor.diagonal() ** 2 > floor[new]).all():
            return False
        root = dtrtri(factor, lower=True)[0]
        inside, pulls = inner_products(rows.T, root), root.dot(correlation[new])
        correlation -= inside.dot(pulls)
        outside -= np.vecdot(inside, inside)
        self.fill(new, root, inside, pulls)
        return True

    def fill(self, new: Indices, root: Floats, inside: Floats, pulls: Floats) -> None:
        """Seat the first members, which ``root`` combines into an orthonormal basis.

        ``inside`` and ``pulls`` are the coordinates of all columns, and of the response, in it.
        """
        m, size = self.width, new.size
        self._table[:size, :m] = inner_products(inside, root.T).T
        self._table[:size, m] = pulls.dot(root)
        self._table[:size, m + 1 : m + 1 + size] = inner_products(root.T, root.T)
        self._table[CORRELATION, m], self._table[FLOOR, new] = -pulls.dot(pulls), math.inf
        self._members[:size], self._members[SIZE] = new, size


def empty_table(
    columns: Floats, slope: Floats, weight: Floats, weighted: Floats, slots: int
) -> tuple[Floats, Indices]:
    """Return the arrays of a tableau with no members, and fill ``weighted`` unless it is empty."""
    table = np.zeros((slots + 4, len(columns) + 1 + slots))
    kernels.start(table, columns, slope, weight, weighted)
    return table, np.zeros(slots + 2, np.int64)
