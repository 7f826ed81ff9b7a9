"""solve_sparse finds the right support and coefficients."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastiht
from fastiht import Status, datasets, solve_sparse
from tests import truth


@pytest.mark.parametrize("name", datasets.WORKLOADS)
def test_workloads_match_a_refit_on_the_true_support_in_few_sweeps(name):
    X, y, coef = datasets.make_workload(name, seed=11)
    result = solve_sparse(X, y, np.count_nonzero(coef))
    assert 2 * y.size * result.loss <= truth.rss(X, y, coef.nonzero()[0]) * (1 + 1e-9)
    assert result.converged
    assert result.n_sweeps <= 4


@pytest.mark.parametrize("link", truth.LINKS)
@pytest.mark.parametrize("intercept", [0.0, 0.4])
def test_noiseless_recovery_through_each_link(link, intercept, route):
    X, _, coef = datasets.make_sparse(200, 300, 4, seed=1)
    y = truth.LINKS[link](X @ coef + intercept)
    result = solve_sparse(X, y, 4, link=link, fit_intercept=bool(intercept))
    assert_allclose(result.coef, coef, atol=1e-9)
    assert result.intercept == pytest.approx(intercept, abs=1e-9)


@pytest.mark.parametrize("link", truth.LINKS)
def test_noisy_fit_is_the_optimum_on_the_true_support(link, route):
    X, y, coef = datasets.make_sparse(300, 500, 8, link=link, noise=0.05, seed=2)
    loss, expected = truth.fit_true_support(X, y, coef, link)
    result = solve_sparse(X, y, 8, link=link)
    assert result.loss <= loss * (1 + 1e-6)
    assert_allclose(result.coef, expected, atol=1e-3 if link == "leaky_relu" else 1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_a_steep_link_whose_largest_rows_dominate_the_loss(seed):
    X, y, coef = datasets.make_sparse(400, 2000, 10, link="exp", noise=0.1, seed=seed)
    assert_allclose(solve_sparse(X, y, 10, link="exp").coef, coef, atol=1e-3)


@pytest.mark.parametrize("random_start", [False, True])
def test_the_papers_toeplitz_design(random_start):
    errors = []
    for seed in range(30):
        X, y, coef = datasets.make_toeplitz(seed=seed)
        init = np.random.default_rng(seed).standard_normal(256) if random_start else None
        result = solve_sparse(X, y, 10, link="linear_cosine", init=init)
        loss, expected = truth.fit_true_support(X, y, coef, "linear_cosine")
        assert result.loss <= loss * (1 + 1e-9)
        errors.append(
            [np.linalg.norm(c - coef) / np.linalg.norm(coef) for c in (result.coef, expected)]
        )
    ours, best = np.median(errors, axis=0)
    assert ours <= 1.5 * best


def test_a_neighbour_is_found_though_its_gradient_looks_like_noise():
    X, y, coef = datasets.make_sparse(1000, 8000, 8, correlation=0.97, noise=0.5, seed=3)
    order = np.random.default_rng(0).permutation(8000)  # so that adjacency cannot help
    start = np.roll(coef, 1)
    result = solve_sparse(X[:, order], y, 8, init=start[order], search="fast")
    assert_array_equal(np.sort(order[result.support]), coef.nonzero()[0])


def test_an_adjacent_pair_is_found_though_neither_column_helps_alone():
    X, _, coef = datasets.make_sparse(2000, 6000, 8, correlation=0.95, seed=4)
    coef[[3000, 3001]] = 1, -1
    y = X @ coef + 2 * np.random.default_rng(4).standard_normal(2000)
    assert {3000, 3001} <= set(solve_sparse(X, y, 10).support)
    assert 3000 not in solve_sparse(X, y, 10, search="fast").support


def test_a_smooth_dictionary_whose_first_stable_support_is_poor():
    t = np.linspace(0, 1, 200)
    X, y = np.exp(-((t[:, None] - np.linspace(0, 1, 400)) ** 2) / 0.1), np.sin(9 * t)
    losses = [solve_sparse(X, y, k, fit_intercept=True).loss for k in (2, 3)]
    assert losses[1] <= losses[0] <= truth.pursuit_rss(X, y, 2) / 400


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("d", [1000, 6000])
def test_columns_hidden_behind_shared_factors(seed, d):
    generator = np.random.default_rng(seed)
    X = generator.standard_normal((300, 5)) @ generator.standard_normal((5, d))
    X += 0.1 * generator.standard_normal((300, d))
    assert_array_equal(solve_sparse(X, X[:, 10] - X[:, 500], 2).support, [10, 500])


def test_swaps_among_columns_too_collinear_for_a_gram_matrix():
    t = np.linspace(0, 1, 500)
    X = np.exp(-np.outer(t, np.linspace(0.1, 10, 13)))
    y = np.sin(9 * t) + 1e-3 * np.cos(1000 * t)
    support = set(solve_sparse(X, y, 8, fit_intercept=True).support)
    swapped = [support ^ {a, b} for a in support for b in set(range(13)) - support]
    assert truth.rss(X, y, support, True) <= 1.001 * min(truth.rss(X, y, s, True) for s in swapped)


def test_spare_room_stays_empty_on_noiseless_data(clean, route):
    assert_array_equal(solve_sparse(clean.X, clean.y, 9).support, [2, 7, 15])


def test_tiny_coefficients_beside_large_ones(clean, route):
    coef = clean.coef * 10.0 ** -np.linspace(0, 12, 20)
    assert_allclose(solve_sparse(clean.X, clean.X @ coef, 3).coef, coef, rtol=1e-5)


@pytest.mark.parametrize("degree", [8, 12])
def test_a_polynomial_too_collinear_for_a_gram_matrix(degree):
    x = np.linspace(1, 3, 80)
    y = np.sin(6 * x)
    result = solve_sparse(x[:, None] ** np.arange(1, degree + 1), y, degree, fit_intercept=True)
    expected = np.mean((np.polynomial.Chebyshev.fit(x, y, degree)(x) - y) ** 2) / 2
    assert result.loss == pytest.approx(expected, rel=1e-3)


@st.composite
def problems(draw, most_columns=40):
    """Small correlated problems whose support is in doubt."""
    n, d = draw(st.integers(2, 50)), draw(st.integers(1, most_columns))
    generator = np.random.default_rng(draw(st.integers(0, 10**6)))
    X = generator.standard_normal((n, d)) + draw(st.sampled_from([0, 3])) * (
        generator.standard_normal((n, 3)) @ generator.standard_normal((3, d))
    )
    y = X @ (
        generator.standard_normal(d) * (generator.random(d) < 0.4)
    ) + generator.standard_normal(n)
    return X, y, draw(st.integers(0, min(d, 6))), draw(st.booleans())


@given(problems(most_columns=11))
def test_exact_search_matches_brute_force(problem):
    X, y, k, intercept = problem
    result = solve_sparse(X, y, k, fit_intercept=intercept, search="exact")
    expected = truth.best_rss(X, y, k, intercept)
    assert 2 * y.size * result.loss == pytest.approx(expected, rel=1e-8, abs=1e-12 * (y @ y))


@pytest.mark.parametrize("k", [2, 3, 4])
def test_exact_search_finds_columns_that_only_help_together(k, monkeypatch):
    generator = np.random.default_rng(k)
    X, hidden = generator.standard_normal((50, 30)), np.arange(k) * 7 + 1
    y = X[:, 0] + generator.standard_normal(50)
    X[:, hidden[0]] = 1e-2 * y - X[:, hidden[1:]].sum(axis=1)
    monkeypatch.setattr("fastiht._solvers.subset.working_set.find_near_ties", lambda *_: None)
    for search in ("exact", "auto"):  # so tiny a problem gets the proof unasked
        assert_array_equal(solve_sparse(X, y, k, search=search).support, hidden)


def test_exact_search_refuses_what_it_cannot_prove(clean):
    with pytest.raises(ValueError, match=r"best 10 of 500 columns.*too large"):
        solve_sparse(np.ones((50, 500)), np.ones(50), 10, search="exact")
    with pytest.raises(ValueError, match="link must be the identity"):
        solve_sparse(clean.X, clean.y, 3, link="tanh", search="exact")


@given(problems(), st.sampled_from(["identity", "linear_cosine"]))
def test_the_result_is_a_stationary_point_with_the_loss_it_reports(problem, link):
    X, y, k, intercept = problem
    result = solve_sparse(X, y, k, link=link, fit_intercept=intercept)
    predictor = X @ result.coef + result.intercept
    residual = truth.LINKS[link](predictor) - y
    slope = residual * (1 if link == "identity" else 2 - np.sin(predictor))
    assert result.support.size <= k
    assert result.loss == pytest.approx(np.mean(residual**2) / 2, rel=1e-9, abs=1e-20)
    assert np.all(np.diff(result.history) <= 1e-12 * (y @ y))
    columns = X[:, result.support]
    assert np.all(abs(slope @ columns) <= 1e-6 * np.linalg.norm(columns) * np.linalg.norm(y))


@given(problems(most_columns=15))
def test_no_single_swap_improves_the_fast_search(problem):
    X, y, k, intercept = problem
    support = set(solve_sparse(X, y, k, fit_intercept=intercept, search="fast").support)
    ours = truth.rss(X, y, support, intercept)
    for leaver in support:
        for entrant in set(range(X.shape[1])) - support:
            assert truth.rss(X, y, support ^ {leaver, entrant}, intercept) >= ours - 1e-9 * (y @ y)


def test_a_right_warm_start_saves_sweeps():
    X, y, _ = datasets.make_workload("medium", seed=5)
    cold = solve_sparse(X, y, 20)
    warm = solve_sparse(X, y, 20, init=cold)
    assert_allclose(warm.coef, cold.coef, atol=1e-12)
    assert warm.n_sweeps < cold.n_sweeps


@pytest.mark.parametrize("link", ["identity", "tanh", "exp"])
@pytest.mark.parametrize("size", [1e-3, 1, 1e3])
def test_a_wild_warm_start_does_no_harm(clean, link, size, route):
    init = size * np.random.default_rng(1).standard_normal(20)
    result = solve_sparse(clean.X, truth.LINKS[link](clean.y), 3, link=link, init=init)
    assert_allclose(result.coef, clean.coef, atol=1e-9)


def test_a_link_that_is_level_at_zero(clean, route):
    cube = fastiht.Link(lambda u: u**3, lambda u: 3 * u**2)
    assert_allclose(solve_sparse(clean.X, clean.y**3, 3, link=cube).coef, clean.coef, atol=1e-9)


def test_a_link_with_no_way_down_stalls_unless_given_a_start(clean):
    square = fastiht.Link(np.square, lambda u: 2 * u)
    with pytest.warns(fastiht.ConvergenceWarning, match="stalled"):
        assert solve_sparse(clean.X, clean.y**2, 3, link=square).status is Status.STALLED
    result = solve_sparse(clean.X, clean.y**2, 3, link=square, init=0.8 * clean.coef)
    assert_allclose(result.coef, clean.coef, atol=1e-9)


def test_measurements_beyond_the_links_range_stall(clean):
    with pytest.warns(fastiht.ConvergenceWarning, match="within the link's range"):
        result = solve_sparse(clean.X, 5 * np.sign(clean.y), 3, link="tanh")
    assert not result.converged
    assert np.isfinite(result.coef).all()


def test_a_support_past_the_size_limit_is_refused_at_once():
    class Huge(fastiht.Design):
        shape = (20_000, 50_000)
        forward = adjoint = columns = None

    with pytest.raises(ValueError, match="at most 10,000"):
        solve_sparse(Huge(), np.ones(20_000), 10_001)


@pytest.mark.parametrize("l2", [0, 0.05])
def test_a_large_support_is_stationary_and_no_worse_than_the_true_one(l2):
    X, y, coef = datasets.make_sparse(1500, 2000, 150, seed=3)
    result, true = solve_sparse(X, y, 150, l2=l2), X[:, coef != 0]
    gradient = (X @ result.coef - y) @ X / y.size + l2 * result.coef
    assert_allclose(gradient[result.support], 0, atol=1e-9)
    oracle = np.linalg.solve(true.T @ true + y.size * l2 * np.eye(150), y @ true)
    least = np.mean((true @ oracle - y) ** 2) + l2 * oracle @ oracle
    assert 2 * result.loss + l2 * result.coef @ result.coef <= least * (1 + 1e-9)


def test_few_rows_for_each_nonzero_get_the_full_search():
    """Single swaps miss several of these supports, though the columns are independent."""
    problems = [datasets.make_sparse(30, 30, 8, noise=0, seed=seed) for seed in range(200)]

    def misses(search):
        return sum(solve_sparse(X, y, 8, search=search).loss > 1e-20 for X, y, _ in problems)

    assert misses("auto") == 0 < misses("fast")


def test_columns_that_share_weak_factors_get_the_full_search():
    for seed in range(200):
        X, _, coef = datasets.make_sparse(130, 400, 7, seed=seed)
        generator = np.random.default_rng([seed, 1])
        X = X + 0.3 * generator.normal(size=(130, 10)) @ generator.normal(size=(10, 400))
        y = X @ coef + generator.normal(0, 0.4 * (X @ coef).std(), 130)
        assert 2 * 130 * solve_sparse(X, y, 7).loss <= truth.rss(X, y, coef.nonzero()[0]) * 1.000001
