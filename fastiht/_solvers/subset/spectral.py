"""A start for phase retrieval, where the gradient at zero shows nothing.

For y = (X @ coef)² and Gaussian X, the matrix Σ T(yᵢ) xᵢ xᵢᵀ has ``coef`` as its leading
eigenvector, for any rising T. Its diagonal points to the largest coefficients. The column of one
of those, an *anchor*, shows the others far more clearly, and Yuan and Zhang's truncated power
method does the rest.
"""

import numpy as np

from fastiht._solvers.problem.setup import Setup
from fastiht._types import Floats
from fastiht.constraints import Sparsity, largest

# T is (y − 1) / (y + this) for y of mean 1. It is bounded, so that no few rows dominate.
_SOFTENING = 0.3
# The diagonal's best entries may be noise, so several anchors are followed in the same sweeps.
_ANCHORS = 12
_POWER_STEPS = 4


def spectral_start(setup: Setup, constraint: Sparsity) -> Floats:
    """Return coefficients, in the caller's units, that lean toward the true ones up to sign."""
    rows, design, d = setup.rows, setup.design, setup.gradient.size
    y = setup.loss.response.clip(0)
    if not y.any():
        return np.zeros(d)
    root = np.ones(y.size) if rows.root is None else rows.root
    y = y / np.average(y, weights=root**2)
    weights = y / (y + _SOFTENING)  # T, up to a scale and a shift
    lifted = rows.lift(root * weights)[None]
    diagonal = setup.problem.design.weighted_sweep(lifted, lifted)[0][1].norm * design.scale
    design.n_sweeps += 1
    weights -= np.average(weights, weights=root**2)

    anchors = largest(diagonal, _ANCHORS)
    iterates = np.zeros((anchors.size, d))
    iterates[np.arange(anchors.size), anchors] = 1
    for _ in range(_POWER_STEPS):
        products = design.sweep(_predictors(setup, iterates) * weights)
        iterates[:] = 0
        for iterate, product in zip(iterates, products, strict=True):
            kept = Sparsity(constraint.k, False, constraint.groups).select(product)
            iterate[kept] = product[kept] / (np.abs(product).max() or 1)
    squares = np.square(_predictors(setup, iterates))
    best = int(np.nan_to_num(squares @ weights / squares.sum(axis=1), nan=-np.inf).argmax())
    coef = iterates[best] * np.sign(iterates[best].dot(np.abs(iterates[best])) or 1)
    # This length is the best one for the squared loss.
    length = squares[best].dot(setup.loss.response) / np.square(squares[best] / root).sum()
    return np.nan_to_num(np.sqrt(length)) * coef * design.scale


def _predictors(setup: Setup, iterates: Floats) -> Floats:
    used = np.flatnonzero(iterates.any(axis=0))
    columns = np.empty((used.size, setup.rows.size))
    setup.design.fill(used, columns)
    return iterates[:, used] @ columns
