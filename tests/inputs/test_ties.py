"""Whole entries make sums tie. Rows in another order round them differently, and change nothing."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastiht
from fastiht import onebit, reference

pytestmark = pytest.mark.filterwarnings("ignore::fastiht.ConvergenceWarning")

FROM_SIGNS = {
    "passive": onebit.passive,
    "passive, k = 1": partial(onebit.passive, k=1),
    "passive, gamma on a tie": partial(onebit.passive, gamma=0.1),
    "convex": partial(onebit.convex, k=1),
    "biht": partial(onebit.biht, k=3, max_iter=20),
    "recover": onebit.recover,
    "logistic": partial(fastiht.solve_sparse, k=3, loss="logistic", fit_intercept=True),
}
FROM_VALUES = {
    "iht": partial(fastiht.iht, k=6, max_iter=50),
    "solve_sparse": partial(fastiht.solve_sparse, k=8),
    "path": lambda X, y: fastiht.sparse_path(X, y, 6, fit_intercept=True).best(),
}


def tied(seed):
    generator, (n, d) = np.random.default_rng(seed), [(80, 20), (40, 60), (30, 12)][seed % 3]
    levels = [[0, 1], [-1, 0, 1], [0] * 9 + [1], [0, 0.1, 0.2]][seed % 4]
    X = generator.choice(levels, (n, d)).astype(float)
    y = X[:, [3, 8, 11]] @ [1, -1, 2] + seed // 12 % 2 * X.max() * generator.integers(-1, 2, n)
    return X, y, generator.permutation(n)


@pytest.mark.parametrize("name", FROM_SIGNS | FROM_VALUES)
def test_the_order_of_the_rows_changes_no_answer(name):
    solve = (FROM_SIGNS | FROM_VALUES)[name]
    for X, y, order in map(tied, range(48)):
        y = y > np.median(y) if name in FROM_SIGNS else y
        one, other = solve(X, y), solve(np.asfortranarray(X[order]), y[order])
        assert one.support.tolist() == other.support.tolist()
        assert_allclose(one.coef, other.coef, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "options"), [("passive", {}), ("passive", {"k": 1}), ("biht", {"k": 3})]
)
def test_the_reference_breaks_ties_alike(name, options):
    for X, y, order in map(tied, range(48)):
        y = y > np.median(y)
        theirs = getattr(reference, name)(X[order], y[order], **options)
        assert_allclose(getattr(onebit, name)(X, y, **options).coef, theirs.coef, atol=1e-9)


def test_columns_that_tie_for_the_lead_share_it():
    X, y = [[0.1, 0.3, 0.1], [0.2, 0.0, 0.0]], [1, 1]
    assert_allclose(onebit.passive(X, y, 1).coef, [0.5**0.5, 0.5**0.5, 0])
    assert onebit.convex(np.fliplr(X), y, 1).support.tolist() == [1]
