"""The best subset for the linear model, by Furnival and Wilson's leaps and bounds."""

import math

import numpy as np

from fastiht._kernels.blas import inner_products
from fastiht._kernels.subsets import best_pair, choose, last_hopeful
from fastiht._kernels.tableau import REDUNDANT
from fastiht._solvers.problem.refit import Fit
from fastiht._solvers.subset.block import Block
from fastiht._solvers.subset.tableau import Tableau
from fastiht._types import Floats, Indices

# A proof takes about a millisecond at most within these sizes of a support and of the problem.
_QUICK_SUPPORT = 4
_QUICK_SUBSETS = 30_000
_QUICK_GRAM = 10**6


def is_quick(n: int, d: int, k: int) -> bool:
    """Whether a proof costs too little to pass up."""
    return n * d * d <= _QUICK_GRAM and k <= _QUICK_SUPPORT and math.comb(d, k) <= _QUICK_SUBSETS


def best_subset(block: Block, fit: Fit, tableau: Tableau) -> Fit:
    """Return the best fit on the block, given a good one to beat and its model."""
    fixed, y = block.fixed, block.loss.y
    # The fixed columns are orthonormal, and orthogonal to the others, so they separate.
    basis, columns = block.columns[:fixed], block.columns[fixed:]
    response = y - basis.dot(y).dot(basis)
    total = float(response @ response)
    # The Gram matrix is rounded at the size of the total, not of what is left of it.
    tree = _Tree(total - fit.point.deviance + tableau.least + 1e-13 * total)
    importance = np.zeros(len(columns))
    importance[tableau.members[fixed:] - fixed] = tableau.costs()
    importance += tableau.entry_gains()[fixed:]
    order = np.argsort(-importance, kind="stable")
    ordered = columns[order]
    gram = inner_products(ordered, ordered)
    if block.ridge is not None:
        gram += np.diag(block.ridge[fixed:][order])
    tree.visit(gram, ordered @ response, order, [], 0, block.slots - fixed)
    if tree.best is None:
        return fit
    winner = tableau.copy()
    winner.leave(range(fixed, winner.size))
    winner.enter([fixed + j for j in tree.best])
    return block.attempt(fit, winner) or fit


class _Tree:
    """Visits every subset that could gain more than the best one so far.

    Child t of a node chooses its free column t and gives up the earlier ones. No subset under it
    can gain more than all of the columns from t on do together. That bound cuts soonest when the
    strongest columns come first.
    """

    def __init__(self, gain: float) -> None:
        self.gain = gain
        self.best: list[int] | None = None

    def visit(
        self,
        gram: Floats,
        correlation: Floats,
        free: Indices,
        chosen: list[int],
        gain: float,
        remaining: int,
    ) -> None:
        if gain > self.gain:
            self.gain, self.best = gain, chosen
        diagonal, m = gram.diagonal(), free.size
        gains = np.where(diagonal > REDUNDANT, correlation * correlation / diagonal, 0)
        if remaining <= 2:
            if m and gain + gains.max() > self.gain:
                self.gain, self.best = gain + gains.max(), [*chosen, free[gains.argmax()]]
            a, b, pair = best_pair(gram, correlation, REDUNDANT, self.gain - gain)
            if a >= 0 and remaining == 2:
                self.gain, self.best = gain + pair, [*chosen, free[a], free[b]]
            return
        last = last_hopeful(gram, correlation, REDUNDANT, self.gain - gain, np.empty((m + 1, m)))
        for t in range(last + 1):
            if diagonal[t] > REDUNDANT:
                child, pulls = np.empty((m - t - 1, m - t - 1)), np.empty(m - t - 1)
                choose(gram, correlation, t, child, pulls)
                path = [*chosen, free[t]]
                self.visit(child, pulls, free[t + 1 :], path, gain + gains[t], remaining - 1)
