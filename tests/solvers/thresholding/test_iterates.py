"""iht takes the paper's steps, and the same ones as the reference."""

import re
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastiht
from fastiht import Status, datasets, reference
from tests import truth


def iterates(solver, *problem, **options):
    seen = []
    with warnings.catch_warnings(action="ignore", category=fastiht.ConvergenceWarning):
        result = solver(*problem, callback=lambda current: seen.append(current.coef), **options)
    return np.array(seen), result


def assert_same_iterates(*problem, **options):
    ours, result = iterates(fastiht.iht, *problem, **options)
    theirs, expected = iterates(reference.iht, *problem, **options)
    assert_allclose(ours, theirs, rtol=0, atol=1e-10)
    assert_allclose(result.history, expected.history, rtol=1e-9, atol=1e-20)
    assert result.status is expected.status
    return result


def test_one_step_is_the_papers_formula(iht):
    X, y, _ = datasets.make_sparse(30, 12, 3, link="linear_cosine", seed=0)
    init = np.linspace(-1, 1, 12)
    u = X @ init
    expected = init + 0.1 * np.mean(
        ((y - 2 * u - np.cos(u)) * (2 - np.sin(u)))[:, None] * X, axis=0
    )
    expected[np.argsort(abs(expected))[:-3]] = 0
    seen, _ = iterates(iht, X, y, 3, step=0.1, link="linear_cosine", init=init, max_iter=1)
    assert_allclose(seen[0], expected, atol=1e-14)


@pytest.mark.parametrize("step", [0.1, None])
@pytest.mark.parametrize("k", [10, 20, 35])
def test_screening_keeps_the_iterates_and_saves_most_sweeps(step, k):
    X, y, _ = datasets.make_workload("medium", link="linear_cosine", seed=k)
    result = assert_same_iterates(X, y, k, step=step, link="linear_cosine", tol=0, max_iter=200)
    assert result.n_iter == 200
    assert result.n_sweeps <= 20


@pytest.mark.parametrize("link", truth.LINKS)
@pytest.mark.parametrize("order", "CF")
def test_each_link_has_the_same_iterates(link, order, route):
    X, y, _ = datasets.make_sparse(120, 700, 5, correlation=0.6, link=link, noise=0.1, seed=1)
    assert_same_iterates(np.asarray(X, order=order), y, 6, link=link, max_iter=120)


@given(
    seed=st.integers(0, 10**6),
    n=st.integers(1, 60),
    d=st.sampled_from([1, 7, 50, 400, 1500]),
    k=st.integers(0, 7),
    start=st.sampled_from([0, 0.01, 1]),
    uneven=st.booleans(),
)
def test_any_problem_has_the_same_iterates(seed, n, d, k, start, uneven):
    generator = np.random.default_rng(seed)
    X, y, _ = datasets.make_sparse(n, d, min(d, 3), correlation=0.8, noise=0.3, seed=seed)
    X *= np.exp(generator.standard_normal(d) * uneven)
    init = generator.standard_normal(d) * (generator.random(d) < start)
    assert_same_iterates(X, y, min(k, d), init=init, link="linear_cosine", max_iter=40, tol=0)


def test_ties_go_to_the_lowest_index(iht, route):
    y = np.array([1.0, -2, 3, 2, -2, 2] * 40)
    seen, result = iterates(iht, np.eye(240), y, 43, step=120, max_iter=20, tol=0)
    assert_array_equal(seen[0].nonzero()[0], sorted([1, 3, 4, *range(2, 240, 6)]))
    assert_array_equal(result.support, seen[0].nonzero()[0])


def test_a_tie_after_the_first_step_goes_to_the_lowest_index(iht):
    # Column 150 decays from 4 and meets column 3's pull of 1.5 exactly, in the third step.
    y, init = np.zeros(256), np.zeros(256)
    y[[3, 150]], init[150] = (3, 1), 5
    seen, _ = iterates(iht, np.eye(256), y, 1, step=128, init=init, max_iter=3, tol=0)
    assert [row.nonzero()[0].tolist() for row in seen] == [[150], [150], [3]]


@pytest.mark.parametrize("seed", range(10))
def test_rounding_does_not_choose_between_copies_of_a_column(seed):
    X, y, _ = datasets.make_sparse(60, 23, 8, seed=seed)
    X[:, 16:] = X[:, :7]
    assert_same_iterates(X, y, 5, max_iter=30)
    assert_array_equal(reference.iht(X, X[:, 6], 1).support, [6])


def test_backtracking_descends_where_the_papers_step_diverges(iht):
    X, y, _ = datasets.make_toeplitz(seed=0)
    with pytest.raises(fastiht.DivergenceError, match=r"step=0\.2 diverges") as caught:
        iht(X, y, 10, step=0.2, link="linear_cosine")
    suggested = float(re.search(r"Try step=([^,]+),", str(caught.value))[1])
    for step in (suggested, None):
        result = iht(X, y, 10, step=step, link="linear_cosine", max_iter=10_000)
        assert result.converged
        assert result.loss < 0.55
    assert np.all(np.diff(result.history) <= 1e-11)


@pytest.mark.parametrize("link", ["identity", "exp", "tanh"])
@pytest.mark.parametrize("step", [1e6, 1e130, 1e308])
def test_a_huge_step_is_an_error_and_never_a_huge_answer(iht, clean, link, step):
    with pytest.raises(fastiht.DivergenceError, match="Try step="):
        iht(clean.X, truth.LINKS[link](clean.y), 3, step=step, link=link)


def test_a_run_that_ends_worse_than_it_began_is_an_error(iht, clean):
    with pytest.raises(fastiht.DivergenceError):
        iht(clean.X, clean.y, 3, step=3, max_iter=3)


def test_an_oscillating_step_gets_that_advice(iht, clean):
    with pytest.warns(fastiht.ConvergenceWarning, match="try a smaller step"):
        iht(clean.X, np.tanh(clean.y), 3, step=15, link="tanh")


def test_a_level_start_stalls(iht, clean):
    cube = fastiht.Link(lambda u: u**3, lambda u: 3 * u**2)
    with pytest.warns(fastiht.ConvergenceWarning, match="stalled"):
        assert iht(clean.X, clean.y**3, 3, link=cube).status is Status.STALLED


def test_float32_data_gives_the_float64_iterates_of_the_same_values():
    X, y, _ = datasets.make_workload("medium", seed=0)
    single = X.astype(np.float32)
    assert_allclose(
        fastiht.iht(single, y, 20).coef, reference.iht(single.astype(float), y, 20).coef
    )


@pytest.mark.parametrize("step", [0, -1, np.nan, np.inf, "auto"])
def test_a_bad_step_is_refused(iht, clean, step):
    with pytest.raises((ValueError, TypeError), match="step must be"):
        iht(clean.X, clean.y, 3, step=step)


def test_a_start_that_overflows_is_refused(iht, clean):
    with pytest.raises(ValueError, match="overflows at the start"):
        iht(clean.X, np.exp(clean.y), 3, link="exp", init=1e3 * clean.coef)


def test_an_iterate_at_rest_is_not_stepped_again():
    X, y, _ = datasets.make_sparse(200, 300, 4, link="linear_cosine", seed=1)
    calls = []
    link = fastiht.Link(lambda u: calls.append(1) or 2 * u + np.cos(u), lambda u: 2 - np.sin(u))
    result = assert_same_iterates(X, y, 4, step=0.1, link=link, tol=0, max_iter=400)
    assert result.n_iter == 400
    calls.clear()
    iterates(fastiht.iht, X, y, 4, step=0.1, link=link, tol=0, max_iter=400)
    assert len(calls) < 200
