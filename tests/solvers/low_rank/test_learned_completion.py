"""By default, complete_matrix predicts noisy and uncentred data well with nothing to tune."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit, xlogy
from sklearn.datasets import load_breast_cancer, load_wine

from fastiht import ConvergenceWarning, complete_matrix
from fastiht._solvers.low_rank import side
from fastiht._solvers.low_rank.variances import Variances


def product(generator, shape, rank):
    return generator.normal(size=(shape[0], rank)) @ generator.normal(size=(rank, shape[1]))


def hide(generator, values, share):
    hidden = generator.random(values.shape) < share
    return np.where(hidden, np.nan, values), hidden


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


@pytest.mark.parametrize(("rank", "mean"), [(2, 0), (3, 1000), (25, 0)])
def test_it_finds_the_rank_and_matches_least_squares_that_is_told_it(rank, mean):
    generator = np.random.default_rng(rank)
    full = product(generator, (250, 200), rank) + mean
    observed, hidden = hide(generator, full + generator.normal(size=full.shape), 0.5)
    result, true_rank = complete_matrix(observed), rank + (mean > 0)
    told = complete_matrix(observed, true_rank, nuclear=0)
    assert result.factors.s.size == true_rank
    assert rms((result.coef - full)[hidden]) < 1.02 * rms((told.coef - full)[hidden])
    assert result.loss == pytest.approx(rms((result.coef - observed)[~hidden]) ** 2 / 2)


@pytest.mark.parametrize("rank", [None, 3, 30])
def test_ratings_from_busy_and_idle_raters(rank):
    generator = np.random.default_rng(1)
    offsets = generator.normal(0, 0.5, (300, 1)) + generator.normal(3, 0.5, 400)
    noise = generator.normal(size=offsets.shape) * generator.uniform(0.2, 1, (300, 1))
    stars = np.round(offsets + product(generator, offsets.shape, 2) / 3 + noise).clip(1, 5)
    activity = np.outer(generator.lognormal(0, 1, 300), generator.lognormal(0, 1.5, 400))
    observed, hidden = hide(generator, stars, 1 - 0.1 * activity / activity.mean())
    result = complete_matrix(observed, rank)
    assert rms((result.coef - stars)[hidden]) < 0.92 * stars[hidden].std()
    assert result.factors.s.size == rank or rank is None
    unrated = np.flatnonzero(hidden.all(axis=0))
    assert unrated.size > 0
    assert set(unrated) <= set(result.underobserved_columns)
    assert_allclose(result.coef[:, unrated].mean(axis=0), stars.mean(), atol=0.2)


@pytest.mark.parametrize(("load", "bar"), [(load_wine, 0.8), (load_breast_cancer, 0.45)])
def test_a_table_in_any_units_and_order(load, bar):
    """The bars are what scikit-learn's IterativeImputer reaches on these masks, or better."""
    table, generator = load().data, np.random.default_rng(1)
    observed, hidden = hide(generator, table, 0.2)
    filled, units = complete_matrix(observed).coef, np.geomspace(1e-8, 1e8, table.shape[1])
    for estimate in filled, complete_matrix(observed * units).coef / units:
        assert rms(((estimate - table) / table.std(axis=0))[hidden]) < bar
    order = np.ix_(*map(generator.permutation, table.shape))
    assert_allclose(complete_matrix(observed[order]).coef, filled[order], rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("rank", [4, None])
@pytest.mark.parametrize("seed", range(3))
def test_an_exact_table_with_large_means_and_its_own_units(rank, seed):
    generator = np.random.default_rng(seed)
    units = 10 ** generator.uniform(-6, 6, 14)
    table = product(generator, (200, 14), 3) + 10 ** generator.uniform(0, 6, 14)
    result = complete_matrix(hide(generator, table * units, 0.15)[0], rank)
    assert_allclose(result.coef / units, table, atol=1e-4, rtol=0)
    U, _, Vt = result.factors
    assert_allclose([U.T @ U, Vt @ Vt.T], [np.eye(4)] * 2, atol=1e-12)


def test_constant_and_empty_columns():
    generator = np.random.default_rng(0)
    table = np.column_stack([load_wine().data, np.tile([0, 0.1, -7, np.nan], (178, 1))])
    observed, hidden = hide(generator, table, 0.2)
    result = complete_matrix(observed)
    assert_allclose(result.coef[:, 13:16], table[:, 13:16], atol=1e-4)
    assert rms(((result.coef - table)[:, :13] / table[:, :13].std(axis=0))[hidden[:, :13]]) < 0.85
    assert np.isfinite(result.coef).all()
    assert list(result.underobserved_columns) == [16]


@settings(max_examples=25)
@given(
    seed=st.integers(0, 10**6),
    shape=st.sampled_from([(80, 15), (15, 120), (60, 60)]),
    law=st.sampled_from(["normal", "lognormal", "laplace"]),
    rank=st.sampled_from([None, 2, 10]),
)
def test_pure_noise_is_predicted_no_worse_than_by_the_columns_means(seed, shape, law, rank):
    generator = np.random.default_rng(seed)
    noise = getattr(generator, law)(size=shape) + 5
    observed, hidden = hide(generator, noise, 0.25)
    error = rms((complete_matrix(observed, rank).coef - noise)[hidden])
    assert error < 1.05 * rms((np.nanmean(observed, axis=0) - noise)[hidden])


@pytest.mark.parametrize(("shape", "rate"), [((60, 40), 0.03), ((200, 20), 0.01)])
def test_rare_ones_that_happen_to_share_a_row_are_not_believed(shape, rate):
    ratios = []
    for generator in map(np.random.default_rng, range(6)):
        ones = generator.random(shape) < rate
        observed, hidden = hide(generator, ones, 0.3)
        fills = complete_matrix(observed).coef, np.nanmean(observed, axis=0)
        ratios.append(np.divide(*(rms((fill - ones)[hidden]) for fill in fills)))
    assert np.mean(ratios) < 1.05


def test_a_constant_column_that_is_half_hidden():
    generator = np.random.default_rng(0)
    table = product(generator, (60, 40), 3) + generator.normal(0, 0.3, (60, 40))
    table[:, 2] = 5
    assert_allclose(complete_matrix(hide(generator, table, 0.5)[0]).coef[:, 2], 5, atol=1e-4)


@pytest.mark.parametrize(("shape", "offset", "bar"), [((60, 40), 0, 0.5), ((250, 150), -4, 0.85)])
def test_wide_ranging_and_rare_counts_keep_their_factors(shape, offset, bar):
    for generator in map(np.random.default_rng, range(4)):
        logs = product(generator, shape, 3)
        observed, hidden = hide(generator, generator.poisson(np.exp(logs + offset)), 0.5)
        error = complete_matrix(observed, loss="poisson").coef - offset - logs
        assert rms(error[hidden]) < bar * rms(logs)


def deviance(loss, y, mean):
    if loss == "poisson":
        return np.mean(xlogy(y, y / mean) - y + mean)
    return -np.mean(xlogy(y, mean) + xlogy(1 - y, 1 - mean))


@pytest.mark.parametrize(
    ("loss", "size", "offset", "spread", "share"),
    [
        ("logistic", 0, 0, 0, 1.005),
        ("logistic", 1.5, 0, 0, 0.85),
        ("logistic", 0.5, 5, 0, 1.02),  # hardly a zero
        ("logistic", 100, 0, 0, 0.2),  # separable
        ("poisson", 0.7, 4, 0, 0.01),
        ("poisson", 0.5, -5, 0, 1.02),
        ("poisson", 0, 3, 3, 1.03),  # nothing but overdispersion
        ("poisson", 0, 0, 10, 1.03),
    ],
)
def test_classes_and_counts_beside_their_mean(loss, size, offset, spread, share):
    generator = np.random.default_rng(0)
    u = size * product(generator, (200, 150), 2) + offset
    if loss == "poisson":
        excess = generator.gamma(1 / spread, spread, u.shape) if spread else 1
        y = generator.poisson(np.exp(u) * excess)
    else:
        y = generator.binomial(1, expit(u))
    observed, hidden = hide(generator, y, 0.5)
    predicted = complete_matrix(observed, loss=loss).predict(*hidden.nonzero())
    assert deviance(loss, y[hidden], predicted) < share * deviance(
        loss, y[hidden], y[~hidden].mean()
    )


@pytest.mark.parametrize(
    ("options", "f"),
    [({"loss": "logistic"}, expit), ({"loss": "poisson"}, np.exp), ({"link": "tanh"}, np.tanh)],
)
def test_exact_means_give_the_exact_matrix(options, f):
    generator = np.random.default_rng(0)
    u = product(generator, (60, 50), 2) / 2
    result = complete_matrix(hide(generator, f(u), 0.5)[0], **options)
    assert_allclose(result.coef, u, atol=1e-5)
    assert result.factors.s.size == 2


@pytest.mark.parametrize(("loss", "value"), [("logistic", 1), ("logistic", 0), ("poisson", 0)])
def test_one_class_or_no_counts(loss, value):
    result = complete_matrix(np.full((9, 8), value), loss=loss)
    assert_allclose(result.predict([0, 8], [0, 7]), value, atol=0.02)


def test_a_start_saves_passes_and_a_bad_one_does_no_harm():
    generator = np.random.default_rng(0)
    full = product(generator, (200, 150), 3)
    observed = hide(generator, full + generator.normal(size=full.shape), 0.5)[0]
    cold = complete_matrix(observed)
    assert complete_matrix(observed, init=cold).n_iter < cold.n_iter
    overfitted = complete_matrix(observed, 40, nuclear=1e-6, tol=0.01)
    for init in cold, cold.coef, overfitted, 1e9 * full[::-1], 0 * full:
        assert rms(complete_matrix(observed, init=init).coef - full) < 1.02 * rms(cold.coef - full)


def test_each_iteration_keeps_to_the_rank():
    observed, seen = hide(np.random.default_rng(0), load_wine().data, 0.2)[0], []
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        result = complete_matrix(observed, 3, max_iter=20, callback=seen.append)
    assert {each.factors.s.size for each in seen} == {3}
    assert result.loss == pytest.approx(np.nanmean((result.coef - observed) ** 2) / 2)


@pytest.mark.parametrize("weighted", [False, True])
def test_a_sides_posterior_is_that_of_a_ridge_regression_for_each_line(weighted):
    generator, rank = np.random.default_rng(0), 3
    counts = np.array([0, 1, 2, 16, 17, 300, *generator.integers(0, 9, 40)])
    sides = [side.Side(np.ones(m, bool), np.arange(m), generator.uniform(1, 2, m)) for m in (46, 7)]
    noises = [generator.uniform(1, 2, each.units.size) for each in sides]
    for each in sides:
        each.add(generator.normal(size=(each.units.size, rank)), 1)
    rows, columns = sides
    prior = np.linalg.inv(columns.covariance)
    # With no entries the columns fall back on their prior, whose covariance the rows then meet.
    empty = (np.zeros(8, np.int64), np.empty(0, np.int32), np.empty(0), np.empty(0))
    means = columns.means.copy()
    columns.fit(empty, noises[1], rows, noises[0])
    columns.means, starts = means, np.r_[0, counts.cumsum()]
    index, y = generator.integers(0, 7, starts[-1], np.int32), generator.normal(size=starts[-1])
    root = generator.uniform(1, 2, y.size) if weighted else np.ones(y.size)
    rows.fit(
        (starts, index, y * root, root[: y.size * weighted]),
        noises[0],
        columns,
        noises[1],
    )
    for i, own in enumerate(np.split(np.arange(y.size), starts[1:-1])):
        j, precision = index[own], np.linalg.inv(rows.covariance * rows.units[i])
        w = root[own] ** 2 / noises[0][i] / noises[1][j]
        system = means[j].T * w @ means[j] + w @ columns.units[j] * np.linalg.inv(prior) + precision
        expected = np.linalg.solve(system, w * y[own] @ means[j] + precision @ rows.centre)
        assert_allclose(rows.means[i], expected, atol=1e-10)
        assert rows.freedom[i] == pytest.approx(rank - np.trace(np.linalg.solve(system, precision)))


def test_a_sample_of_the_covariances_serves_as_well_as_all(monkeypatch):
    table = load_breast_cancer().data
    (observed, hidden), errors = hide(np.random.default_rng(0), table, 0.2), []
    monkeypatch.setattr(side, "_KEPT_NUMBERS", 0)
    for kept in 569, 150:
        monkeypatch.setattr(side, "_LEAST_KEPT", kept)
        errors.append(rms(((complete_matrix(observed).coef - table) / table.std(axis=0))[hidden]))
    assert errors[1] != errors[0]
    assert errors[1] == pytest.approx(errors[0], rel=0.04)


@pytest.mark.parametrize("spread", [0, 3])
def test_variances_are_pooled_only_as_far_as_they_are_alike(spread):
    generator = np.random.default_rng(0)
    logs = generator.normal(0, spread, 2000)
    squares = np.exp(logs) * generator.chisquare(10, logs.size)
    found, variance = Variances(np.full(logs.size, 10)).in_logs(squares)
    assert variance == pytest.approx(spread**2, rel=0.1, abs=0.02)
    assert rms(np.log(found) - logs) < (0.5 if spread else 0.05)
