"""The generators draw what they say."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import toeplitz

from fastiht import datasets


def test_columns_have_the_stated_covariance():
    X = datasets.make_sparse(200_000, 6, 1, correlation=0.9).X
    assert_allclose(X.T @ X / len(X), toeplitz(0.9 ** np.arange(6)), atol=0.01)


def test_coefficients_and_noise():
    X, y, coef = datasets.make_sparse(20_000, 200, 100)
    sizes = abs(coef[coef != 0])
    assert sizes.size == 100
    assert 0.5 <= sizes.min() < 0.6 < 1.4 < sizes.max() <= 1.5
    assert 30 < np.sum(coef > 0) < 70
    assert np.var(X @ coef) / np.var(y - X @ coef) == pytest.approx(10, rel=0.05)


def test_the_papers_design():
    X, y, coef = datasets.make_toeplitz(20_000)
    assert np.all((coef[:10] > 0) & (coef[:10] < 1))
    assert not coef[10:].any()
    assert np.corrcoef(X[:, 100], X[:, 101])[0, 1] == pytest.approx(0.95, abs=0.005)
    assert np.std(y - 2 * X @ coef - np.cos(X @ coef)) == pytest.approx(1, rel=0.03)


def test_low_rank_sensing():
    X, y, coef = datasets.make_low_rank(40, (5, 8), 3, condition=4, link="tanh", noise=0)
    assert_allclose(np.linalg.svd(coef).S, [1, 0.5, 0.25, 0, 0], atol=1e-12)
    assert_allclose(y, np.tanh(np.tensordot(X, coef, 2)))


def test_completion():
    observed, (U, s, Vt) = datasets.make_completion(700, (30, 50), 2)
    entries = observed.tocoo()
    assert len(set(zip(entries.row, entries.col, strict=True))) == 700
    assert_allclose(entries.data, (U * s @ Vt)[entries.row, entries.col])


def test_the_seed_decides_the_problem():
    first, again, other = (datasets.make_workload("small", seed=seed) for seed in (1, 1, 2))
    for ours, same, different in zip(first, again, other, strict=True):
        assert_array_equal(ours, same)
        assert not np.array_equal(ours, different)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": 0}, "n must be at least 1"),
        ({"k": 6}, "k must be at most"),
        ({"correlation": 1}, "correlation must be below 1"),
        ({"noise": -1}, "noise must be"),
        ({"seed": -1}, "seed must be"),
        ({"n": 10**8, "d": 10**8}, r"would take 7.28e\+04 TiB"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        datasets.make_sparse(**{"n": 10, "d": 5, "k": 2, **options})
