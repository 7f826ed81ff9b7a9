"""*Probes*: a few vectors whose products with X show which columns are alike.

A close neighbour of a member has little gradient even where it is the better choice, but it has a
large product with a sum of members. Copies have the same product with a random vector.
"""

import numpy as np

from fastiht._types import Floats, Indices
from fastiht.constraints import largest

#: With the slope, this many probes make the four vectors that a dense sweep fuses.
PROBES = 3
# Products that differ by less than this share of the largest are equal but for rounding.
_ROUNDING = 1e-13


def mixture(size: int, count: int = PROBES) -> Floats:
    """Return the matrix that sums so many members, in runs, into up to ``count`` probes."""
    count = min(count, size)
    return (np.arange(size) * count // max(size, 1) == np.arange(count)[:, None]).astype(np.float64)


def closeness(products: Floats, levels: Floats | float) -> Floats:
    """Return by how much each column's product with some probe exceeds its level in size."""
    return (np.abs(products) - levels).max(axis=0, initial=-np.inf)


def neighbours(close: Floats, excluded: Indices, most: int) -> Indices:
    """Return up to ``most`` other columns whose `closeness` is above zero: the closest ones."""
    near = close > 0
    near[excluded] = False
    found = near.nonzero()[0]
    return found[largest(close[found], most)]


def random_probe(size: int) -> Floats:
    return np.random.default_rng(0).standard_normal(size)


def number_copies(marks: Floats) -> Indices:
    """Number products with a `random_probe` from 0, with one number for each set of copies."""
    order, numbers = marks.argsort(), np.empty(marks.size, np.int64)
    gaps = np.diff(marks[order], prepend=marks[order[:1]])
    numbers[order] = (gaps > _ROUNDING * np.abs(marks).max(initial=0)).cumsum()
    return numbers
