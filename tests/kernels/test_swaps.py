"""The one descent ends where no swap of columns or of groups helps."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import nnls

from fastiht import datasets, solve_sparse
from tests import truth


@given(st.integers(0, 10**6), st.integers(1, 4))
def test_no_swap_of_groups_improves_the_fast_search(seed, k):
    X, y, _ = datasets.make_sparse(40, 24, 8, correlation=0.85, seed=seed)
    groups = np.random.default_rng(seed).permutation(np.arange(24) ** 2 // 70)
    result = solve_sparse(X, y, k, groups=groups, search="fast")
    held = set(groups[result.support])
    for swap in ({a, b} for a in held for b in set(groups) - held):
        rival = truth.rss(X, y, np.isin(groups, list(held ^ swap)).nonzero()[0])
        assert rival >= 80 * result.loss * (1 - 1e-9)


@given(st.integers(0, 10**6), st.integers(1, 5), st.sampled_from([1, 3]))
def test_a_positive_fit_is_the_best_on_its_groups_and_leaves_no_useful_room(seed, k, width):
    X, y, _ = datasets.make_sparse(30, 18, 7, correlation=0.9, seed=seed)
    groups = np.arange(18) // width
    result = solve_sparse(X, y, k, groups=groups, positive=True, search="fast")
    held = np.unique(groups[result.support])
    allowed = np.isin(groups, held) | (held.size < k)
    assert 60 * result.loss == pytest.approx(nnls(X[:, allowed], y)[1] ** 2)
