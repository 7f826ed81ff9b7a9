"""Goodnight's sweep operator on a table of `tableau`, and the one descent by swaps.

Under groups or signs, ``rules`` holds these arrays for m columns in groups of up to w. Otherwise it
is None, and the compiler leaves their code out.

=========  ==================================================================================
LABELS     each column's group, or −1 for a fixed one
ORDER      the columns, group by group: those of group g start at ``STARTS[g]``
HELD       for each group, whether it has a member
WITHIN     (m, w): a column's products, outside the support, with the earlier ones of its group
RELEASED   (w, width): orthonormal rows of the table for the group that leaves
FACTOR     (w + 1, w): the Cholesky factor of the group that enters, and its correlations
FEASIBLE   coefficients that are not negative, by column; empty if signs are free
TRIAL      a spare table, and TRIED its members
=========  ==================================================================================
"""

from typing import Any

import numpy as np

from fastiht._kernels.compilation import kernel, subroutine
from fastiht._kernels.tableau import CORRELATION, DIAGONAL, FLOOR, OUTSIDE, REDUNDANT, SIZE, WORK
from fastiht._types import Floats, Indices

Index = np.uint64
Rules = Any
Gram = tuple[Floats, Floats, Indices]  # ``columns``, ``gram`` and ``row_of``
LABELS, ORDER, STARTS, HELD, WITHIN, RELEASED, FACTOR, FEASIBLE, TRIAL, TRIED = range(10)
# A gain must beat the best so far by this factor, so that the first of two copies is chosen.
CLEARLY = 1 + 1e-9


@subroutine
def _compute_row(columns: Floats, gram: Floats, row_of: Indices, j: int) -> None:
    """Write row j of G over the oldest known row."""
    m, n = columns.shape
    row = row_of[m] % gram.shape[0]
    row_of[m] += 1
    entrant, products = columns[j], gram[row]
    for first in range(0, m, 4):
        a, b = Index(first), Index(first + (first + 1 < m))
        c, d = Index(first + 2 * (first + 2 < m)), Index(first + 3 * (first + 3 < m))
        sa = sb = sc = sd = 0.0
        for i in range(n):
            x = entrant[i]
            sa, sb = sa + columns[a, i] * x, sb + columns[b, i] * x
            sc, sd = sc + columns[c, i] * x, sd + columns[d, i] * x
        products[a], products[b], products[c], products[d] = sa, sb, sc, sd
    for other in range(m):
        if row_of[other] == row:
            row_of[other] = -1
    row_of[j] = row


@subroutine
def _subtract(target: Floats, factor: float, source: Floats, length: int) -> None:
    for j in range(length):
        target[j] -= factor * source[j]


@subroutine
def _enter(table: Floats, members: Indices, known: Gram, j: int) -> None:
    columns, gram, row_of = known
    if not table[OUTSIDE, j] > table[FLOOR, j]:
        return
    size, m = members[SIZE], columns.shape[0]
    if row_of[j] < 0:
        _compute_row(columns, gram, row_of, j)
        members[WORK] += columns.size // 2
    products, new, width = gram[row_of[j]], table[size], m + size + 2
    for other in range(width):
        new[other] = products[other] if other < m else 0.0
    new[j] = table[DIAGONAL, j]  # it includes any ridge
    for slot in range(size):
        table[slot, width - 1] = 0.0
        _subtract(new, products[members[slot]], table[slot], width)
    new[m], new[width - 1] = table[CORRELATION, j], 1.0
    reciprocal, outside = 1 / table[OUTSIDE, j], table[OUTSIDE]
    _subtract(table[CORRELATION], new[m] * reciprocal, new, m + 1)
    for other in range(width):
        outside[other] -= new[other] * new[other] * reciprocal
        new[other] *= reciprocal
    for slot in range(size):
        _subtract(table[slot], table[slot, j], new, width)
    table[FLOOR, j], members[size] = np.inf, j
    members[SIZE] += 1
    members[WORK] += 2 * (size + 2) * width


@kernel
def enter(table: Floats, members: Indices, gram: Gram, new: Indices) -> None:
    """Add the ``new`` columns in turn, passing over redundant ones, while there are slots."""
    for offset in range(new.size):
        if members[SIZE] < members.size - 2:
            _enter(table, members, gram, new[offset])


@kernel
def leave(table: Floats, members: Indices, m: int, leaver: int) -> None:
    """Remove the member in slot ``leaver``, and move the last member to that slot."""
    last, row, outside = members[SIZE] - 1, table[leaver], table[OUTSIDE]
    width, own = m + last + 2, 1 / row[m + 1 + leaver]
    _subtract(table[CORRELATION], -row[m] * own, row, m + 1)
    for slot in range(last + 1):
        if slot != leaver:
            _subtract(table[slot], table[slot, m + 1 + leaver] * own, row, width)
            table[slot, m + 1 + leaver] = table[slot, width - 1]
    moved = table[last]
    for other in range(width):
        outside[other] += own * row[other] * row[other]
    for other in range(width):
        row[other] = moved[other]
    table[FLOOR, members[leaver]] = REDUNDANT * table[DIAGONAL, members[leaver]]
    members[leaver] = members[last]
    members[SIZE] -= 1
    members[WORK] += (last + 3) * width


@subroutine
def _best_entrant(table: Floats, size: int, m: int, slot: int, least: float) -> tuple[int, float]:
    """Return the column that gains most in place of ``slot``, if it gains over ``least``, or -1.

    The gain is net of the cost of emptying the slot. Slot ``size`` is empty already.
    """
    correlation, outside, floor = table[CORRELATION], table[OUTSIDE], table[FLOOR]
    row, own, coef = outside, 0.0, 0.0
    if slot < size:
        row = table[slot]
        own, coef = 1 / row[m + 1 + slot], row[m]
    shift = coef * own
    best, entrant, count = shift * coef + least, -1, 0
    # Few slots have an entrant, and counting vectorises where searching does not.
    for j in range(m):
        pull, room = correlation[j] + shift * row[j], outside[j] + own * row[j] * row[j]
        count += (pull * pull > best * room) & (room > floor[j])
    for j in range(m if count else 0):
        pull, room = correlation[j] + shift * row[j], outside[j] + own * row[j] * row[j]
        if pull * pull > best * CLEARLY * room and room > floor[j]:
            best, entrant = pull * pull / room, j
    return entrant, best - shift * coef


@subroutine
def _survey_groups(table: Floats, members: Indices, gram: Floats, rules: Rules) -> None:
    """Bring HELD and WITHIN up to date. Groups of several columns need the whole of G."""
    order, starts, held, within = rules[ORDER], rules[STARTS], rules[HELD], rules[WITHIN]
    members[WORK] += within.size * (4 + members[SIZE] * (within.shape[1] > 1))
    for g in range(starts.size - 1):
        held[g] = False
        for a in range(starts[g], starts[g + 1]):
            for b in range(starts[g], a):
                shared = gram[order[a], order[b]]
                for slot in range(members[SIZE]):
                    shared -= gram[order[a], members[slot]] * table[slot, order[b]]
                within[order[a], b - starts[g]] = shared
    for slot in range(members[SIZE]):
        if rules[LABELS][members[slot]] >= 0:
            held[rules[LABELS][members[slot]]] = True


@subroutine
def _best_group(
    table: Floats, members: Indices, slot: int, most: int, least: float, bar: float, rules: Rules
) -> tuple[int, float]:
    """Like `_best_entrant` for whole groups, each named by its first slot or its first column.

    A held group may always take in more of its columns, and a new one while fewer than ``most``
    are held. Under signs the gain is an estimate, which counts only columns that would be positive.
    """
    labels, order, starts, held = rules[LABELS], rules[ORDER], rules[STARTS], rules[HELD]
    released, factor, size, m = rules[RELEASED], rules[FACTOR], members[SIZE], labels.size
    if factor.shape[1] == 1 and slot < size and _best_entrant(table, size, m, slot, bar)[0] < 0:
        return -1, 0.0  # no sign can make a swap of single columns gain more
    count, cost, width, within, positive = (
        0,
        0.0,
        m + 1 + size,
        rules[WITHIN],
        rules[FEASIBLE].size > 0,
    )
    for other in range(size if slot < size else 0):
        if labels[members[other]] == labels[members[slot]]:
            if other < slot:
                return -1, 0.0
            row = released[count]
            for j in range(width):
                row[j] = table[other, j]
            for r in range(count):
                _subtract(row, released[r, m + 1 + other], released[r], width)
            _subtract(row, 1 - row[m + 1 + other] ** -0.5, row, width)
            count, cost = count + 1, cost + row[m] * row[m]
    full, best, entrant = np.count_nonzero(held) >= most, cost + bar, -1
    members[WORK] += m * (8 + 2 * count) * factor.shape[1]
    for g in range(held.size):
        if held[g] if count else full and not held[g]:
            continue
        first, gain = starts[g], 0.0
        for a in range(starts[g + 1] - first):
            j = order[first + a]
            room, pull = table[OUTSIDE, j], table[CORRELATION, j]
            for r in range(count):
                room, pull = room + released[r, j] ** 2, pull + released[r, m] * released[r, j]
            for b in range(a):
                shared = within[j, b]
                for r in range(count):
                    shared += released[r, j] * released[r, order[first + b]]
                for c in range(b):
                    shared -= factor[a, c] * factor[b, c]
                factor[a, b] = shared * factor[b, b]
                room, pull = room - factor[a, b] ** 2, pull - factor[a, b] * factor[-1, b]
            enters = _would_enter(room, table[FLOOR, j], pull, least, positive)
            factor[a, a] = 1 / np.sqrt(room) if enters else 0.0  # the reciprocal pivot
            factor[-1, a] = pull * factor[a, a]
            gain += factor[-1, a] ** 2
        if gain > max(0.0, best * CLEARLY):
            best, entrant = gain, order[first]
    return entrant, best - cost


@subroutine
def _would_enter(room: float, floor: float, pull: float, least: float, positive: bool) -> bool:
    return room > floor and pull * pull > least * room and (pull > 0 or not positive)


@subroutine
def _restore_signs(table: Floats, members: Indices, fixed: int, feasible: Floats) -> None:
    """Lawson and Hanson's step: go from ``feasible`` toward the fit, and drop what reaches zero."""
    while feasible.size:
        leaver, reach = -1, 1.0
        for slot in range(fixed, members[SIZE]):
            now, target = max(0.0, feasible[members[slot]]), table[slot, feasible.size]
            if target < 0 and now <= reach * (now - target):
                leaver, reach = slot, now / (now - target)
        for slot in range(fixed, members[SIZE]):
            feasible[members[slot]] += reach * (
                table[slot, feasible.size] - feasible[members[slot]]
            )
        if leaver < 0:
            return
        leave(table, members, feasible.size, leaver)


@subroutine
def _swap_groups(
    table: Floats,
    members: Indices,
    gram: Gram,
    fixed: int,
    least: float,
    leaver: int,
    entrant: int,
    rules: Rules,
) -> None:
    """Drop the group in slot ``leaver``, unless that is −1, and take in the group of a column."""
    labels, starts, feasible = rules[LABELS], rules[STARTS], rules[FEASIBLE]
    label = labels[members[leaver]] if leaver >= 0 else -1
    for slot in range(members[SIZE] - 1, fixed - 1, -1):
        if labels[members[slot]] == label:
            leave(table, members, labels.size, slot)
    _restore_signs(table, members, fixed, feasible)
    for a in range(starts[labels[entrant]], starts[labels[entrant] + 1]):
        j, has_slot = rules[ORDER][a], members[SIZE] < members.size - 2
        if has_slot and _would_enter(
            table[OUTSIDE, j], table[FLOOR, j], table[CORRELATION, j], least, feasible.size > 0
        ):
            _enter(table, members, gram, j)
            if feasible.size:
                feasible[j] = 0.0
            _restore_signs(table, members, fixed, feasible)


@subroutine
def _try_swap(
    table: Floats,
    members: Indices,
    gram: Gram,
    fixed: int,
    least: float,
    slot: int,
    j: int,
    rules: Rules,
) -> float:
    """Return what a swap truly gains under signs, by making it on a copy."""
    trial, tried, m = rules[TRIAL], rules[TRIED], rules[LABELS].size
    for entry in range(table.size):
        trial.flat[entry] = table.flat[entry]
    for entry in range(members.size):
        tried[entry] = members[entry]
    _swap_groups(trial, tried, gram, fixed, least, slot, j, rules)
    _restore_signs(table, members, fixed, rules[FEASIBLE])  # only to reset FEASIBLE
    members[WORK] = tried[WORK] + table.size
    return table[CORRELATION, m] - trial[CORRELATION, m]


@kernel
def rivals(
    table: Floats,
    members: Indices,
    gram: Floats,
    least: float,
    entrants: Indices,
    gains: Floats,
    rules: Rules,
) -> None:
    """Write the best entrant, and its gain, for the last slots and for the first empty one."""
    size, m = members[SIZE], gram.shape[1]
    if rules is not None:
        _survey_groups(table, members, gram, rules)
    for offset in range(entrants.size):
        slot = size + 1 - entrants.size + offset
        if rules is None:
            entrants[offset], gains[offset] = _best_entrant(table, size, m, slot, least)
        else:
            entrants[offset], gains[offset] = _best_group(
                table, members, slot, m, 0.0, least, rules
            )


@kernel
def descend(
    table: Floats,
    members: Indices,
    gram: Gram,
    fixed: int,
    most: int,
    least: float,
    moves: int,
    work: int,
    rules: Rules,
) -> int:
    """Add, drop and swap columns or groups for as long as that gains more than ``least``.

    The first ``fixed`` members stay, and the support grows to ``most`` members, or groups under
    ``rules``. Return the number of moves made, at most ``moves``. After ``work`` multiply-adds,
    return early with it negated.
    """
    m, deadline = gram[0].shape[0], members[WORK] + work
    for made in range(moves):
        if members[WORK] > deadline:
            return -made
        size, leaver, entrant, best = members[SIZE], -1, -1, least
        if rules is not None:
            _restore_signs(table, members, fixed, rules[FEASIBLE])
            if members[SIZE] < size:
                continue
            _survey_groups(table, members, gram[1], rules)
            entrant, _ = _best_group(table, members, size, most, least, least, rules)
        elif size < most:
            entrant, _ = _best_entrant(table, size, m, size, least)
        for slot in range(fixed, size if entrant < 0 else fixed):
            if 2 * table[slot, m] * table[slot, m] < least * table[slot, m + 1 + slot]:
                leaver, entrant = slot, -1  # it explains nothing
                break
            members[WORK] += m
            if rules is None:
                candidate, gain = _best_entrant(table, size, m, slot, best)
            else:
                candidate, gain = _best_group(table, members, slot, most, least, best, rules)
                if candidate >= 0 and rules[FEASIBLE].size:
                    gain = _try_swap(table, members, gram, fixed, least, slot, candidate, rules)
                    candidate = candidate if gain > best * CLEARLY else -1
            if candidate >= 0:
                leaver, entrant, best = slot, candidate, gain
        if leaver < 0 and entrant < 0:
            return made
        if rules is not None and entrant >= 0:
            _swap_groups(table, members, gram, fixed, least, leaver, entrant, rules)
            continue
        if leaver >= 0:
            leave(table, members, m, leaver)
        if entrant >= 0:
            _enter(table, members, gram, entrant)
    return moves
