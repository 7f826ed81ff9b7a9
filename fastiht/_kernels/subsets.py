"""The nodes of a branch and bound over subsets of columns.

A node has chosen some columns. It holds, for the columns still free, their Gram matrix and their
products with the response, both after projecting the chosen ones out.
"""

from fastiht._kernels.compilation import kernel
from fastiht._types import Floats


@kernel
def choose(gram: Floats, correlation: Floats, t: int, child: Floats, pulls: Floats) -> None:
    """Write the Gram matrix and products of the columns after t, with column t projected out."""
    row = gram[t, t + 1 :]
    for a in range(row.size):
        weight, source = row[a] / gram[t, t], gram[t + 1 + a, t + 1 :]
        pulls[a] = correlation[t + 1 + a] - weight * correlation[t]
        for b in range(row.size):
            child[a, b] = source[b] - weight * row[b]


@kernel
def last_hopeful(
    gram: Floats, correlation: Floats, floor: float, needed: float, factor: Floats
) -> int:
    """Return the last t for which columns t, t + 1, … together gain more than ``needed``, or -1.

    It runs a Cholesky factorisation from the last column backwards, in the scratch ``factor``.
    """
    m, gain, rank = correlation.size, 0.0, 0
    for t in range(m - 1, -1, -1):
        own, pivot, pull = factor[t], gram[t, t], correlation[t]
        for earlier in range(rank):
            pivot -= own[earlier] * own[earlier]
            pull -= own[earlier] * factor[m, earlier]
        if pivot > floor:
            gain += pull * pull / pivot
            if gain > needed:
                return t
            reciprocal = pivot**-0.5
            factor[m, rank] = pull * reciprocal
            for other in range(t):
                entry = gram[t, other]
                for earlier in range(rank):
                    entry -= own[earlier] * factor[other, earlier]
                factor[other, rank] = entry * reciprocal
            rank += 1
    return -1


@kernel
def best_pair(
    gram: Floats, correlation: Floats, floor: float, needed: float
) -> tuple[int, int, float]:
    """Return the two columns that gain most, and their gain, if it exceeds ``needed``; or -1."""
    first = second = -1
    for a in range(correlation.size):
        row = gram[a]
        if row[a] > floor:
            reciprocal = 1 / row[a]
            coef = correlation[a] * reciprocal
            alone = coef * correlation[a]
            for b in range(a + 1, correlation.size):
                pull, room = correlation[b] - coef * row[b], gram[b, b] - row[b] ** 2 * reciprocal
                if pull * pull > (needed - alone) * room and room > floor:
                    first, second, needed = a, b, alone + pull * pull / room
    return first, second, needed
