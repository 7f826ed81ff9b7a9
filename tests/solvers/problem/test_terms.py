"""Losses, weights, offsets, covariates, penalties and constraints, against independent fits."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import nnls

import fastiht
from fastiht import Status, solve_sparse
from tests import truth

pytestmark = pytest.mark.usefixtures("route")
FAMILIES = {
    "squared": sm.families.Gaussian,
    "logistic": sm.families.Binomial,
    "poisson": sm.families.Poisson,
}


@pytest.mark.parametrize("loss", FAMILIES)
@pytest.mark.parametrize("flags", list(product([False, True], repeat=4)), ids=str)
def test_coefficients_match_statsmodels(loss, flags):
    X, y, terms = truth.draw(loss, 0, n=400)
    names = ["fit_intercept", "covariates", "sample_weight", "offset"]
    options = {name: terms[name] for name, flag in zip(names, flags, strict=True) if flag}
    result = solve_sparse(X, y, 3, loss=loss, **options)
    assert (result.status, result.support.tolist()) == (Status.CONVERGED, truth.SUPPORT)

    fixed = [np.ones((400, 1))] * flags[0] + [terms["covariates"]] * flags[1]
    weights = options.get("sample_weight", np.ones(400))
    model = sm.GLM(
        y,
        np.hstack([*fixed, X[:, result.support]]),
        FAMILIES[loss](),
        offset=options.get("offset"),
        var_weights=weights,
    ).fit(tol=1e-13)
    ours = [*[result.intercept] * flags[0], *result.covariate_coef, *result.coef[result.support]]
    assert_allclose(ours, model.params, atol=1e-7)
    assert result.loss == pytest.approx(model.deviance / 2 / weights.sum())
    given = {name: options.get(name) for name in ("covariates", "offset")}
    assert_allclose(result.predict(X, **given), model.mu, atol=1e-6)


@given(st.sampled_from([*FAMILIES, "tanh"]), st.integers(0, 999), st.data())
def test_every_combination_is_stationary_on_an_allowed_support(loss, seed, data):
    X, y, terms = truth.draw(loss, seed)
    terms |= {"l2": 0.05, "positive": True, "groups": np.arange(30) % 11}
    options = {name: terms[name] for name in data.draw(st.sets(st.sampled_from(sorted(terms))))}
    model = {"link": loss} if loss == "tanh" else {"loss": loss}
    k = data.draw(st.integers(0, 5))
    result = solve_sparse(X, y, k, **model, **options)
    assert result.status is Status.CONVERGED
    assert np.unique(options.get("groups", np.arange(30))[result.support]).size <= k
    assert "positive" not in options or result.coef.min() >= 0

    extra = options.get("covariates", np.empty((len(y), 0)))
    u = (
        X @ result.coef
        + result.intercept
        + extra @ result.covariate_coef
        + options.get("offset", 0)
    )
    losses, slopes = truth.row_losses(loss, u, y)
    weights = options.get("sample_weight", np.ones(len(y)))
    slopes = slopes * weights / weights.sum()
    assert result.loss == pytest.approx(np.average(losses, weights=weights))
    gradient = slopes @ X + options.get("l2", 0) * result.coef
    assert_allclose([*gradient[result.support], *slopes @ extra], 0, atol=1e-6)
    assert (abs(slopes.sum()) < 1e-6) if "fit_intercept" in options else result.intercept == 0


@pytest.mark.parametrize("model", [{}, {"loss": "logistic"}, {"loss": "poisson"}, {"link": "tanh"}])
@pytest.mark.parametrize("options", [{}, {"l2": 0.1}, {"positive": True}])
def test_integer_weights_equal_repeated_rows(model, options):
    X, y, _ = truth.draw(*model.values() or ["squared"], 1)
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    options = {"fit_intercept": True, **model, **options}
    weighted = solve_sparse(X, y, 3, sample_weight=counts, **options)
    repeated = solve_sparse(X.repeat(counts, axis=0), y.repeat(counts), 3, **options)
    assert_allclose(weighted.coef, repeated.coef, atol=1e-7)
    assert (weighted.intercept, weighted.loss) == pytest.approx((repeated.intercept, repeated.loss))


@pytest.mark.parametrize("order", "CF")
def test_rows_of_zero_weight_play_no_part(clean, order):
    X, y, weights = np.array(clean.X, order=order), clean.y + 5, np.arange(60) % 3 > 0
    X[:, 4] = 7.0  # constant on the rows that count
    X[~weights], y[~weights] = 1e12, -1e100
    result = solve_sparse(X, y, 4, sample_weight=1e-200 * weights, fit_intercept=True)
    assert_allclose([*result.coef, result.intercept], [*clean.coef, 5], atol=1e-10)


@pytest.mark.parametrize("search", ["auto", "exact"])
@pytest.mark.parametrize("seed", range(4))
def test_a_ridge_with_covariates_and_weights_finds_the_best_subset(search, seed):
    X, y, terms = truth.draw("squared", seed, n=25, d=16)
    X = X * np.geomspace(0.1, 10, 16) + terms["covariates"][:, :1]
    root = np.sqrt(terms["sample_weight"] / terms["sample_weight"].sum())

    def objective(support):
        columns = np.hstack([np.ones((25, 1)), terms["covariates"], X[:, support]]) * root[:, None]
        stacked = np.vstack([columns, np.sqrt(0.3) * np.eye(7)[3:]])
        return np.linalg.lstsq(stacked, np.append((y - terms["offset"]) * root, [0] * 4))[1][0] / 2

    result = solve_sparse(X, y, 4, l2=0.3, search=search, **terms)
    best = min(objective(list(support)) for support in combinations(range(16), 4))
    assert result.loss + 0.15 * result.coef @ result.coef == pytest.approx(best)


def test_a_ridge_allows_more_columns_than_rows(clean):
    X, y = clean.X[:8], clean.y[:8]
    expected = np.linalg.solve(X.T @ X + 8 * 0.5 * np.eye(20), X.T @ y)
    assert_allclose(solve_sparse(X, y, 20, l2=0.5).coef, expected, atol=1e-10)


@pytest.mark.parametrize("seed", range(8))
def test_positive_fits_match_brute_force(seed):
    X, y, _ = fastiht.datasets.make_sparse(40, 14, 6, correlation=0.7, seed=seed)
    for k in (1, 3, 14):
        best = min(nnls(X[:, list(support)], y)[1] for support in combinations(range(14), k))
        assert solve_sparse(X, y, k, positive=True).loss == pytest.approx(best**2 / 80)


@pytest.mark.parametrize("seed", range(8))
def test_groups_match_brute_force(seed):
    X, y, _ = fastiht.datasets.make_sparse(50, 24, 6, correlation=0.8, seed=seed)
    groups = np.random.default_rng(seed).choice(list("abcdefgh"), 24)
    for k in (1, 3):
        supports = [np.isin(groups, pick).nonzero()[0] for pick in combinations(set(groups), k)]
        best = min(truth.rss(X, y, support, True) for support in supports)
        result = solve_sparse(X, y, k, groups=groups, fit_intercept=True)
        assert result.loss == pytest.approx(best / 100)


def test_groups_among_many_columns_and_spare_ones_stay_empty():
    generator = np.random.default_rng(0)
    X, groups = generator.standard_normal((200, 3000)), generator.permutation(3000) // 4
    coef = np.isin(groups, [5, 77, 300, 701]) * generator.uniform(-1, 1, 3000)
    for k in (4, 6):
        result = solve_sparse(X, X @ coef, k, groups=groups)
        assert_array_equal(result.support, coef.nonzero()[0])
        assert_allclose(result.coef, coef, atol=1e-10)


def test_a_full_set_of_dummies_beside_an_intercept(clean):
    levels = np.arange(60) % 4
    X, y = np.hstack([clean.X, np.eye(4)[levels]]), levels**2 + 3 * clean.X[:, 0]
    result = solve_sparse(X, y, 2, groups=[*range(20), *"LLLL"], fit_intercept=True)
    assert_allclose(result.predict(X), y, atol=1e-10)


def test_covariates_may_be_huge_redundant_or_nearly_a_column_of_X():
    generator = np.random.default_rng(0)
    X, (age, other) = generator.standard_normal((100, 2000)), generator.standard_normal((2, 100))
    X[:, 5], X[:, 9] = age + 1e-3 * other, 2 * age
    covariates = np.column_stack([1e6 + age, np.ones(100), 1e-9 * X[:, 0], -age, np.zeros(100)])
    y = other + age + X[:, 0] + X[:, 1] + 2
    result = solve_sparse(X, y, 2, covariates=covariates, fit_intercept=True)
    assert result.support.tolist() == [1, 5]
    assert_allclose(result.covariate_coef, [-999, 0, 1e9, 0, 0], rtol=1e-5)
    assert_allclose(result.predict(X, covariates=covariates), y, atol=1e-4)


def test_predict_needs_the_same_covariates(clean):
    frame = pd.DataFrame({"age": np.arange(60.0), "sex": np.arange(60) % 2})
    result = solve_sparse(clean.X, clean.y + frame["sex"], 3, covariates=frame)
    assert_allclose(result.covariate_coef, [0, 1], atol=1e-12)
    with pytest.raises(ValueError, match="the fit has 2 covariates, but covariates= gives 0"):
        result.predict(clean.X)
    with pytest.raises(ValueError, match="covariates has columns in another order"):
        result.predict(clean.X, covariates=frame[["sex", "age"]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "hinge"}, "loss must be one of"),
        ({"loss": "logistic"}, "loss='logistic' needs y to hold 0 and 1"),
        ({"loss": "poisson"}, "loss='poisson' needs y to hold counts"),
        ({"loss": "poisson", "link": "tanh"}, "works only with link='exp'"),
        ({"sample_weight": -np.ones(60)}, "sample_weight must not be negative"),
        ({"sample_weight": np.zeros(60)}, "every weight in sample_weight is zero"),
        ({"sample_weight": np.ones(59)}, "sample_weight must have one entry per row"),
        ({"offset": np.full(60, np.nan)}, r"offset\[0\] is NaN"),
        ({"offset": pd.Series(np.ones(60), np.arange(60)[::-1])}, "y and offset have different"),
        ({"covariates": np.ones((2, 60))}, "covariates.T would fit"),
        ({"covariates": [0, 3]}, "covariates must hold columns of values"),
        ({"covariates": pd.DataFrame({"sex": ["f", "m"] * 30})}, "'sex'"),
        (
            {"covariates": pd.DataFrame({"age": [1, None] * 30})},
            r"covariates\[1, 0\] \(column 'age",
        ),
        ({"groups": [[0, 1], [2]]}, "one label for each of the 20 columns"),
        ({"groups": [0] * 19 + [np.nan]}, r"groups\[19\] is missing"),
        ({"groups": [0, 1] * 10}, "at most the number of groups, 2"),
        ({"l2": -1}, "l2 must be finite and at least 0"),
        ({"positive": "yes"}, "positive must be True or False"),
        ({"positive": True, "search": "exact"}, "neither groups nor positive"),
        ({"link": "square", "fit_intercept": True}, "link='square' works with none of"),
    ],
)
@pytest.mark.parametrize("function", [solve_sparse, fastiht.sparse_path])
def test_bad_terms_are_refused_by_name(clean, function, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        function(clean.X, pd.Series(clean.y), 3, **options)
