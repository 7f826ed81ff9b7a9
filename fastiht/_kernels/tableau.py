"""The table of a least-squares fit, and what can be read from it. `swaps` updates it.

The fit draws on m columns with Gram matrix G. The members of its support S sit in slots. All
its numbers are in one ``table``, so that a copy, or a call from Python, is cheap:

================  =====================  =============  ==================
row               columns 0 … m − 1      column m       columns m + 1 …
================  =====================  =============  ==================
each slot         G[S, S]⁻¹ G[S, :]      coefficient    G[S, S]⁻¹
CORRELATION       column · residual      −gain
OUTSIDE           ‖column‖² outside S
FLOOR             see below
DIAGONAL          ‖column‖²
================  =====================  =============  ==================

A column may enter while its OUTSIDE exceeds its FLOOR, which is infinite for a member.
``members`` holds the column in each slot, then the size of S, then the multiply-adds spent.

``gram`` holds the rows of G that are known, and ``row_of`` says where: −1 for a row that will
be computed from ``columns`` when needed. Its last entry counts the rows written so far.
"""

import numpy as np

from fastiht._kernels.compilation import kernel
from fastiht._types import Floats, Indices

CORRELATION, OUTSIDE, FLOOR, DIAGONAL = -4, -3, -2, -1
SIZE, WORK = -2, -1
# A column is redundant when less than this share of its squared norm lies outside the support.
# Below it, the rounding in a Gram matrix decides more than the data.
REDUNDANT = 1e-9


@kernel
def start(table: Floats, columns: Floats, slope: Floats, weight: Floats, weighted: Floats) -> None:
    """Fill in a table of zeros for the empty support, and write ``weighted = columns * weight``.

    For unit weights, pass an empty ``weighted``.
    """
    m, n = columns.shape
    for j in range(m):
        product = squares = 0.0
        for i in range(n):
            entry = columns[j, i] * weight[i]
            product, squares = product - columns[j, i] * slope[i], squares + entry * entry
        for i in range(n if weighted.size else 0):
            weighted[j, i] = columns[j, i] * weight[i]
        table[CORRELATION, j], table[FLOOR, j] = product, REDUNDANT * squares
        table[OUTSIDE, j] = table[DIAGONAL, j] = squares


@kernel
def inflation(table: Floats, members: Indices, m: int) -> float:
    """Return the sum of the members' variance inflation factors."""
    total = 0.0
    for slot in range(members[SIZE]):
        total += abs(table[slot, m + 1 + slot]) * table[DIAGONAL, members[slot]]
    return total


@kernel
def describe(table: Floats, size: int, m: int, fixed: int) -> tuple[float, float, float]:
    """Return the fields of a `Summary` of the free members and the outsiders."""
    outside, floor, diagonal = table[OUTSIDE], table[FLOOR], table[DIAGONAL]
    cheapest, closest, total, count = np.inf, 0.0, 0.0, 0
    for j in range(m):
        if outside[j] > floor[j]:
            total, count = total + outside[j] / diagonal[j], count + 1
    for slot in range(fixed, size):
        row = table[slot]
        own = 1 / row[m + 1 + slot]
        if row[m] * row[m] * own < cheapest:
            cheapest = row[m] * row[m] * own
        for j in range(m):
            shared = own * row[j] * row[j]
            if shared > closest * (shared + outside[j]) and outside[j] > floor[j]:
                closest = shared / (shared + outside[j])
    return cheapest, total / count if count else 0.0, closest
