import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fastiht
from fastiht import ConvergenceWarning, Status, onebit

unconverged = pytest.mark.filterwarnings("ignore::fastiht.ConvergenceWarning")


def error(result, signal):
    return np.linalg.norm(result.coef - signal)


@pytest.mark.parametrize(
    ("case", "bound"),
    [
        ({}, 0.025),
        ({"flip": 0.05}, 0.04),
        ({"flip": 0.1}, 0.065),
        ({"noise": 0.3}, 0.11),
        ({"flip": 0.1, "mean": 0.3}, 0.075),
        ({"flip": 0.05, "correlation": 0.8}, 0.06),
    ],
)
def test_recover_is_accurate_and_learns_the_noise(sign_problem, case, bound):
    problems = [sign_problem(seed, **case) for seed in range(15)]
    results = [onebit.recover(X, y) for X, y, _ in problems]
    assert np.mean([error(r, p[2]) for r, p in zip(results, problems, strict=True)]) < bound
    assert np.mean([r.flip for r in results]) == pytest.approx(case.get("flip", 0), abs=0.01)
    assert np.mean([r.noise for r in results]) == pytest.approx(case.get("noise", 0), abs=0.045)
    assert max(r.n_sweeps for r in results) <= 6


@pytest.mark.parametrize("case", [{"k": 30}, {"flip": 0.25}, {"power": 1}, {"power": 0.75}])
def test_recover_beats_passive_on_hard_signals(sign_problem, case):
    problems = [sign_problem(seed, **{"flip": 0.1, **case}) for seed in range(6)]
    ours, paper = (
        np.mean([error(estimate(X, y), signal) for X, y, signal in problems])
        for estimate in (onebit.recover, onebit.passive)
    )
    assert ours < paper


def test_recover_needs_few_sweeps_of_a_seeded_design(sign_problem):
    X, signal = fastiht.GaussianDesign(4000, 40_000), sign_problem(0, 1, 40_000, 25)[2]
    result = onebit.recover(X, onebit.measure(X, signal, flip=0.05, seed=0))
    assert error(result, signal) < 0.04
    assert result.n_sweeps <= 6


@given(st.integers(1, 40), st.integers(1, 60), st.integers(0, 99), st.data())
def test_recover_keeps_its_promises_on_any_signs(sign_problem, n, d, seed, data):
    k = data.draw(st.none() | st.integers(0, d))
    X, y, _ = sign_problem(seed, n, d, 1, flip=data.draw(st.sampled_from([0, 0.2, 0.5])))
    result = onebit.recover(X, y, k)
    assert result.support.size <= (d if k is None else k)
    assert np.linalg.norm(result.coef) == pytest.approx(int(k != 0))
    assert result.loss == pytest.approx(np.mean(np.where(X @ result.coef >= 0, 1, -1) != y))


def test_a_small_k_keeps_the_largest_entries(sign_problem):
    X, y, signal = sign_problem(0, flip=0.05)
    assert set(onebit.recover(X, y, 3).support) == set(np.argsort(-np.abs(signal))[:3])


def test_recover_follows_the_scale_of_each_column(sign_problem):
    X, y, _ = sign_problem(0, 400, 200, 5, noise=0.3)
    scales = np.random.default_rng(0).permutation(np.geomspace(1e-8, 1e8, 200))
    plain, scaled = onebit.recover(X, y), onebit.recover(X * scales, y)
    assert_allclose(scaled.coef * scales / np.linalg.norm(scaled.coef * scales), plain.coef, 1e-6)
    assert_allclose(scaled.predict(X * scales), plain.predict(X), atol=1e-6)


def test_recover_skips_copies_and_zeros_and_finds_a_constant(sign_problem):
    X, _, signal = sign_problem(1, 600, 100, 4)
    y = np.sign(X @ signal + 0.5)
    result = onebit.recover(np.hstack([X, -3 * X, np.zeros((600, 1)), np.ones((600, 2))]), y)
    columns = result.support
    assert sorted(columns[:-1] % 100) == signal.nonzero()[0].tolist()
    assert columns[-1] == 201


@pytest.mark.parametrize(
    "distort",
    [
        lambda X, noise: X + 100,
        lambda X, noise: 0.1 * X + noise,
        lambda X, noise: X * np.exp(2 * noise),
        lambda X, noise: X * np.where(noise == noise.max(), 1e5, 1),
    ],
    ids=["large means", "a shared factor", "unequal rows", "one huge row"],
)
def test_recover_on_designs_far_from_standard(sign_problem, distort):
    signal = np.pad([0.5, -0.5, 0.5, -0.5], (0, 496))
    for seed in range(3):
        X = sign_problem(seed, 1000, 501)[0]
        X = distort(X[:, 1:], X[:, :1])
        assert error(onebit.recover(X, X @ signal > 0), signal) < 0.02


def test_a_column_of_ones_offsets_the_other_columns_means(sign_problem):
    X, y, signal = sign_problem(0, 1000, 500, 5)
    coef = onebit.recover(np.column_stack([X + 10, np.ones(1000)]), y).coef[:-1]
    assert np.linalg.norm(coef / np.linalg.norm(coef) - signal) < 0.03


def test_repeated_rows_do_not_send_the_search_round_in_circles(sign_problem):
    for seed in range(12):
        X, y, _ = sign_problem(seed, 200, 500, 5)
        assert onebit.recover(X.repeat(5, axis=0), y.repeat(5)).n_sweeps < 20


def test_predictions_are_the_mean_sign(sign_problem):
    X, y, _ = sign_problem(0, 20_000, 5, 2, flip=0.1, noise=0.5)
    mean = onebit.recover(X, y).predict(X)
    for part in np.array_split(mean.argsort(), 5):
        assert mean[part].mean() == pytest.approx(y[part].mean(), abs=0.04)


def test_recover_can_be_stopped_or_cut_short(sign_problem):
    X, y, _ = sign_problem(0, flip=0.05)
    stopped = onebit.recover(X, y, 3, callback=lambda current: True)
    assert stopped.status is Status.STOPPED
    with pytest.warns(ConvergenceWarning):
        cut = onebit.recover(X, y, 3, max_iter=1)
    assert stopped.support.size == cut.support.size == 3


def test_small_nonzeros_are_found_under_a_strong_shared_factor(sign_problem):
    errors = []
    for seed in range(8):
        X, _, signal = sign_problem(seed, k=5)
        X += 4 * np.random.default_rng([seed, 1]).standard_normal((1000, 1))
        errors.append(
            error(onebit.recover(X, onebit.measure(X, signal, flip=0.02, seed=0)), signal)
        )
    assert np.mean(errors) < 0.09
