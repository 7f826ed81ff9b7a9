"""Classes and counts, most of all where no optimum exists; and phase retrieval."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit

import fastiht
from fastiht import Status, datasets, solve_sparse
from tests import truth


def test_labels_in_any_coding_and_proportions():
    X, y, _ = truth.draw("logistic", 0)
    expected = solve_sparse(X, y, 3, loss="logistic").coef
    for labels in (y > 0, 2 * y.astype(np.int8) - 1):
        assert_allclose(solve_sparse(X, labels, 3, loss="logistic").coef, expected)
    assert_allclose(solve_sparse(X, expit(X @ expected), 3, loss="logistic").coef, expected, 1e-6)


def test_separable_classes_get_the_documented_ridge(clean, route):
    y, scales = clean.y > 0.5, np.geomspace(1e-8, 1e8, 20)
    result = solve_sparse(clean.X * scales, y, 3, loss="logistic", fit_intercept=True)
    assert (result.status, result.converged) == (Status.REGULARIZED, True)
    assert result.support.tolist() == [2, 7, 15]
    columns = clean.X[:, result.support]
    standardized = (columns - columns.mean(axis=0)) / columns.std(axis=0)

    def objective(b):
        losses = truth.row_losses("logistic", b[0] + standardized @ b[1:], y)[0]
        return losses.sum() + np.square(b / [10, 2.5, 2.5, 2.5]).sum() / 2

    best = minimize(objective, np.zeros(4), tol=1e-9).x
    assert_allclose(
        result.linear_predictor(clean.X * scales), best[0] + standardized @ best[1:], atol=1e-4
    )


@pytest.mark.parametrize("loss", ["logistic", "poisson"])
@pytest.mark.parametrize("where", ["X", "covariates"])
@pytest.mark.parametrize("l2", [0, 1e-3])
def test_a_dummy_that_picks_out_only_zeros(route, loss, where, l2):
    X, y, _ = truth.draw(loss, 0, n=300)
    dummy = np.arange(300) < 60
    X[:, 0], y[dummy] = dummy if where == "X" else 0, 0
    covariates = dummy if where == "covariates" else None
    result = solve_sparse(X, y, 4, loss=loss, fit_intercept=True, covariates=covariates, l2=l2)
    assert result.status is (Status.CONVERGED if l2 and where == "X" else Status.REGULARIZED)
    assert set(truth.SUPPORT) <= set(result.support)
    assert 1e-12 < result.predict(X, covariates=covariates)[dummy].mean() < 0.1


@pytest.mark.parametrize(("loss", "value"), [("poisson", 0), ("logistic", 0), ("logistic", 1)])
@pytest.mark.parametrize("k", [0, 3])
def test_a_constant_response_at_the_edge(clean, loss, value, k):
    result = solve_sparse(clean.X, np.full(60, value), k, loss=loss, fit_intercept=True)
    assert (result.status, result.support.size) == (Status.REGULARIZED, 0)
    assert 1e-4 < np.abs(result.predict(clean.X) - value).max() < 1e-2


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    "function", [solve_sparse, lambda *a, **k: fastiht.sparse_path(*a, **k)[-1]]
)
def test_one_event_among_covariates(route, seed, function):
    X, _, terms = truth.draw("poisson", seed, n=60)
    result = function(X, np.eye(60)[0], 2, loss="poisson", **terms)
    assert result.status is Status.REGULARIZED
    assert np.abs(result.coef).max() < 5


@pytest.mark.parametrize("positive", [False, True])
def test_counts_that_can_be_interpolated(positive):
    for seed in range(20, 30):
        X = np.random.default_rng(seed).standard_normal((20, 60))
        y = np.random.default_rng(seed).poisson(np.exp(X[:, 0] - 1))
        result = solve_sparse(X, y, 25, loss="poisson", fit_intercept=True, positive=positive)
        assert result.status is Status.REGULARIZED


def test_strong_effects_with_an_optimum_get_no_ridge():
    X, u, coef = datasets.make_sparse(3000, 50, 2, noise=0)
    y = np.random.default_rng(0).random(3000) < expit(20 * u)
    result = solve_sparse(X, y, 2, loss="logistic")
    assert result.status is Status.CONVERGED
    assert_allclose(result.coef, 20 * coef, rtol=0.25)


@pytest.mark.parametrize("size", [1e-6, 1, 1e9])
def test_rates_of_any_size_with_exposures(clean, size):
    exposure = np.geomspace(1e-3, 1e6, 60)
    y = size * exposure * np.exp(clean.y / 3)
    result = solve_sparse(
        clean.X, y, 3, loss="poisson", offset=np.log(exposure), fit_intercept=True
    )
    assert_allclose([*result.coef, result.intercept], [*clean.coef / 3, np.log(size)], atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_counts_that_span_many_orders(seed):
    X, u, coef = datasets.make_sparse(500, 3000, 12, noise=0, seed=seed)
    y = np.random.default_rng(seed).poisson(np.exp(u))
    assert_allclose(solve_sparse(X, y, 12, loss="poisson", search="fast").coef, coef, atol=0.03)


@pytest.mark.parametrize("loss", ["logistic", "poisson"])
@pytest.mark.parametrize("order", "CF")
def test_low_rank_sensing_reaches_a_stationary_point(loss, order):
    X, u, coef = datasets.make_low_rank(2000, (6, 7), 2, noise=0)
    y = truth.respond(loss, u, np.random.default_rng(0))
    result = fastiht.solve_low_rank(np.asarray(X, order=order), y, 2, loss=loss, tol=1e-8)
    losses, slopes = truth.row_losses(loss, np.tensordot(X, result.coef), y)
    gradient, (U, _, Vt) = np.tensordot(slopes, X, 1) / 2000, result.factors
    assert result.status is Status.CONVERGED
    assert result.loss == pytest.approx(losses.mean())
    assert_allclose([*(U.T @ gradient).flat, *(gradient @ Vt.T).flat], 0, atol=1e-6)
    assert np.linalg.norm(result.coef - coef) < 0.4


@pytest.mark.parametrize("loss", ["logistic", "poisson"])
def test_completion_from_classes_or_counts(loss):
    generator = np.random.default_rng(0)
    matrix = generator.uniform(-1.3, 1.3, (200, 2)) @ generator.uniform(-1.3, 1.3, (2, 150))
    observed = truth.respond(loss, matrix, generator)
    observed[generator.random(matrix.shape) < 0.3] = np.nan
    result = fastiht.complete_matrix(observed, 2, loss=loss)
    assert result.status is Status.CONVERGED
    assert np.linalg.norm(result.coef - matrix) < 0.75 * np.linalg.norm(matrix)


def test_low_rank_fits_with_no_optimum_are_finite_and_say_so():
    X, u, coef = datasets.make_low_rank(400, (6, 7), 1, noise=0)
    signs = np.sign(np.outer(u[:30], u[30:50]))
    results = [
        fastiht.solve_low_rank(X, u > 0, 1, loss="logistic"),
        fastiht.complete_matrix(signs, 1, loss="logistic", nuclear=0),
        fastiht.complete_matrix(np.zeros((9, 8)), 1, loss="poisson", nuclear=0),
    ]
    for result in results:
        assert result.status is Status.REGULARIZED
        assert np.abs(result.coef).max() < 10
    assert np.linalg.norm(results[0].coef / results[0].factors.s - coef) < 0.2
    assert (np.sign(results[1].coef) == signs).all()
    assert fastiht.complete_matrix(signs, 1, loss="logistic", l2=1e-4).status is Status.CONVERGED
    with pytest.raises(ValueError, match="needs observed to hold counts"):
        fastiht.complete_matrix(signs, 1, loss="poisson")


def distance_up_to_sign(coef, true):
    return min(np.linalg.norm(coef - true), np.linalg.norm(coef + true))


def test_phase_retrieval_is_exact_up_to_sign():
    for seed in range(10):
        X, y, coef = datasets.make_sparse(1000, 1000, 10, link="square", noise=0, seed=seed)
        assert distance_up_to_sign(solve_sparse(X, y, 10, link="square").coef, coef) < 1e-8


@pytest.mark.parametrize(
    "options",
    [
        {"positive": True},
        {"groups": np.arange(200) // 2},
        {"sample_weight": np.arange(400) % 3 / 2},
        {},
    ],
)
def test_phase_retrieval_with_noise_scales_and_other_terms(options):
    X, _, coef = datasets.make_sparse(400, 200, 4, seed=1)
    scales, noise = np.geomspace(1e-6, 1e6, 200), np.random.default_rng(0).normal(0, 0.1, 400)
    y = np.square(X @ np.abs(coef)) + noise
    result = solve_sparse(X * scales, y, 4, link="square", **options)
    assert distance_up_to_sign(result.coef * scales, np.abs(coef)) < 0.03
    assert fastiht.sparse_path(X, y, 8, link="square", **options).best_k() == 4


def test_phase_retrieval_of_zero_and_without_a_spectral_start(clean, iht):
    assert not solve_sparse(clean.X, np.zeros(60), 3, link="square").coef.any()
    with pytest.raises(ValueError, match="link='square' needs init"):
        iht(clean.X, clean.y**2, 3, link="square")
    result = iht(clean.X, clean.y**2, 3, link="square", init=0.8 * clean.coef, tol=1e-10)
    assert_allclose(result.coef, clean.coef, atol=1e-7)


def test_a_row_of_zero_counts_that_stops_for_lack_of_slope_is_not_called_converged():
    generator = np.random.default_rng(1)
    logs = generator.normal(size=(60, 2)) @ generator.normal(size=(2, 50)) / 2 + 1
    counts = generator.poisson(np.exp(logs)) * (np.arange(60) > 0)[:, None]
    result = fastiht.complete_matrix(counts, 3, loss="poisson", nuclear=0)
    assert result.status is Status.REGULARIZED
    assert np.abs(result.coef).max() < 10
