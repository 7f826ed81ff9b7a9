"""solve_low_rank, and iht on a stack of matrices."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastiht
from fastiht import Status, datasets, reference, solve_low_rank
from fastiht._kernels import pool
from fastiht._solvers import subspace
from fastiht._solvers.thresholding import rank as rank_thresholding
from tests import truth
from tests.conftest import SOLVERS
from tests.designs.test_conformance import Products

FITS = {**SOLVERS, "solve_low_rank": solve_low_rank}
del FITS["solve_sparse"]


@pytest.fixture(params=FITS)
def fit(request):
    return FITS[request.param]


@pytest.fixture
def clean():
    """A noiseless 7 × 9 problem of rank 2, in read-only arrays."""
    problem = datasets.make_low_rank(200, (7, 9), 2, condition=2, noise=0)
    for array in problem:
        array.setflags(write=False)
    return problem


def gradient(X, y, coef, link="identity"):
    f, u = truth.LINKS[link], np.tensordot(X, coef, 2)
    return np.tensordot((f(u) - y) * (f(u + 1e-6) - f(u - 1e-6)) / 2e-6, X, 1) / y.size


@pytest.mark.parametrize("link", truth.LINKS)
@pytest.mark.parametrize("shape", [(12, 20), (70, 40)])
def test_noiseless_recovery_through_each_link(link, shape):
    X, y, coef = datasets.make_low_rank(15 * sum(shape), shape, 3, link=link, noise=0)
    assert_allclose(solve_low_rank(X, y, 3, link=link).coef, coef, atol=1e-5)


def test_ill_conditioning_costs_few_sweeps_at_three_times_the_freedom():
    sweeps = []
    for condition in (1, 100):
        X, y, coef = datasets.make_low_rank(3 * 4 * 86, (40, 50), 4, condition=condition, noise=0)
        result = solve_low_rank(X, y, 4, tol=1e-10)
        assert np.linalg.norm(result.coef - coef) < 1e-8 * np.linalg.norm(coef)
        sweeps.append(result.n_sweeps)
    assert sweeps[1] <= 2 * sweeps[0] <= 140


def test_it_reaches_the_references_loss_in_a_fraction_of_its_sweeps():
    X, y, _ = datasets.make_low_rank(600, (25, 25), 3, link="linear_cosine")
    ours = solve_low_rank(X, y, 3, link="linear_cosine")
    theirs = reference.iht(X, y, 3, step=0.1, link="linear_cosine")
    assert ours.loss == pytest.approx(theirs.loss, rel=1e-7)
    assert ours.n_sweeps <= 16


@given(
    seed=st.integers(0, 10**6),
    shape=st.tuples(st.integers(1, 8), st.integers(1, 8)),
    rank=st.integers(1, 4),
    link=st.sampled_from(["identity", "linear_cosine"]),
    l2=st.sampled_from([0, 0.3]),
)
def test_convergence_means_a_stationary_point(seed, shape, rank, link, l2):
    X, y, _ = datasets.make_low_rank(150, shape, 1, link=link, correlation=0.5, seed=seed)
    result = solve_low_rank(X, y, min(rank, *shape), link=link, l2=l2, tol=1e-8)
    (U, _, Vt), G = result.factors, gradient(X, y, result.coef, link) + l2 * result.coef
    assert max(np.linalg.norm(U.T @ G), np.linalg.norm(G @ Vt.T)) < 1e-6
    assert result.loss == pytest.approx(np.mean((result.predict(X) - y) ** 2) / 2)


@pytest.mark.parametrize("scale", [1e-30, 1e-4, 0.02, 1.9])
def test_a_start_of_the_wrong_size(clean, scale):
    result = solve_low_rank(clean.X, clean.y, 2, init=scale * clean.coef)
    assert_allclose(result.coef, clean.coef, atol=1e-7)
    assert result.n_iter < 60


def test_full_rank_with_l2_is_ridge_regression(clean):
    A, y = clean.X.reshape(200, 63), 30 * np.cos(np.arange(200))
    expected = np.linalg.solve(A.T @ A / 200 + 0.2 * np.eye(63), A.T @ y / 200)
    assert_allclose(
        solve_low_rank(clean.X, y, 7, l2=0.2, tol=1e-9).coef.ravel(), expected, atol=1e-7
    )


@pytest.mark.parametrize("nuclear", [0.5, 4, 1000])
@pytest.mark.parametrize("rank", [7, None])
def test_the_nuclear_penalty_solves_the_convex_problem(clean, nuclear, rank):
    y, expected = 10 * clean.y + 5 * np.cos(np.arange(200)), np.zeros((7, 9))
    for _ in range(500):
        U, s, Vt = np.linalg.svd(expected - 0.3 * gradient(clean.X, y, expected), False)
        expected = U * np.maximum(s - 0.3 * nuclear, 0) @ Vt
    result = solve_low_rank(clean.X, y, rank, nuclear=nuclear, tol=1e-8)
    assert_allclose(result.coef, expected, atol=1e-5)


@pytest.mark.parametrize("rank", [0, 2, 5, 7])
@pytest.mark.parametrize("size", [0, 1])
def test_factors_are_an_svd_even_above_the_true_rank(fit, clean, rank, size):
    result = fit(clean.X, size * clean.y, rank)
    U, s, Vt = result.factors
    assert result.converged
    assert_allclose(U.T @ U, np.eye(rank), atol=1e-12)
    assert_allclose(Vt @ Vt.T, np.eye(rank), atol=1e-12)
    assert_allclose(s, np.linalg.svd(size * clean.coef).S[:rank], atol=1e-6)


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        lambda X: X.astype(np.int16),
        lambda X: X.astype(">f8"),
        lambda X: X.astype(np.float32, order="F"),
        lambda X: X.transpose(0, 2, 1).copy().transpose(0, 2, 1),
    ],
)
def test_any_form_of_X(fit, clean, form, route):
    X = np.round(4 * clean.X)
    y = np.tensordot(X, clean.coef, 2)
    result = fit(form(X), y, 2, tol=1e-6)
    assert_allclose(result.coef, clean.coef, atol=2e-5)
    assert_allclose(result.predict(form(X)), y, atol=1e-3)


@pytest.mark.parametrize("wrap", [np.asarray, np.asfortranarray, pd.DataFrame, Products])
def test_flattened_rows_with_a_shape(clean, wrap):
    flat = wrap(clean.X.reshape(200, 63))
    result = solve_low_rank(flat, clean.y, 2, shape=(7, 9))
    assert_allclose(result.coef, clean.coef, atol=1e-7)
    assert_allclose(result.predict(flat), clean.y, atol=1e-6)


@pytest.mark.parametrize("x_scale", [1e-150, 1, 1e150])
@pytest.mark.parametrize("y_scale", [1e-150, 1e150])
def test_scaled_problems(fit, clean, x_scale, y_scale):
    result = fit(clean.X * x_scale, clean.y * y_scale, 2)
    assert_allclose(result.coef * x_scale / y_scale, clean.coef, atol=1e-7)


def test_a_users_link(fit, clean):
    result = fit(
        clean.X, np.arctan(clean.y), 2, link=fastiht.Link(np.arctan, lambda u: 1 / (1 + u**2))
    )
    assert_allclose(result.coef, clean.coef, atol=1e-6)


def test_level_links(clean):
    cube = fastiht.Link(lambda u: u**3, lambda u: 3 * u**2)
    assert_allclose(solve_low_rank(clean.X, clean.y**3, 2, link=cube).coef, clean.coef, atol=1e-6)
    with pytest.warns(fastiht.ConvergenceWarning, match="stalled"):
        solve_low_rank(clean.X, clean.y**2, 2, link=fastiht.Link(np.square, lambda u: 2 * u))


@pytest.mark.parametrize("rank", [1, 2, 4])
@pytest.mark.parametrize("scale", [1e-3, 100])
def test_a_warm_start_from_other_data(fit, clean, rank, scale):
    other = datasets.make_low_rank(150, (7, 9), 2, seed=5)
    earlier = solve_low_rank(other.X, scale * other.y, rank)
    for init in (earlier, earlier.coef):
        assert_allclose(fit(clean.X, clean.y, 2, init=init).coef, clean.coef, atol=1e-7)


def test_a_start_at_a_saddle_is_left_and_a_right_one_is_kept(clean):
    saddle = solve_low_rank(clean.X, clean.y, 1, tol=1e-12)
    cold = solve_low_rank(clean.X, clean.y, 2, init=saddle)
    assert_allclose(cold.coef, clean.coef, atol=1e-7)
    assert solve_low_rank(clean.X, clean.y, 2, init=cold).n_sweeps <= 8


@pytest.mark.parametrize(("n", "shape"), [(1, (3, 4)), (9, (1, 1)), (30, (1, 6)), (30, (6, 1))])
def test_the_smallest_shapes(fit, n, shape):
    X, y, _ = datasets.make_low_rank(n, shape, 1, noise=0)
    assert_allclose(fit(X, y, 1).predict(X), y, atol=1e-6)


def test_results_callbacks_and_limits(fit, clean):
    seen = []
    result = fit(clean.X, clean.y, 2, callback=lambda r: seen.append(r.loss) or r.n_iter == 3)
    assert (result.status, list(result.history)) == (Status.STOPPED, seen)
    assert repr(result).startswith("LowRankResult(7 × 9 of rank")
    twin = pickle.loads(pickle.dumps(result))
    assert_array_equal(twin.coef, result.coef)
    assert not twin.factors.U.flags.writeable
    with pytest.warns(fastiht.ConvergenceWarning, match="max_iter"):
        assert not fit(clean.X, clean.y, 2, max_iter=2).converged


@pytest.mark.parametrize("solver", [solve_low_rank, fastiht.iht])
def test_results_repeat_bit_for_bit_at_any_thread_count(solver, monkeypatch):
    X, y, _ = datasets.make_low_rank(2000, (60, 50), 2)
    results = []
    for count in (1, 5):
        monkeypatch.setattr(pool, "thread_count", lambda count=count: count)
        results.append(solver(X, y, 2).coef)
    assert_array_equal(*results)


@pytest.mark.parametrize("order", "CF")
def test_the_first_nonfinite_entry(fit, clean, order):
    X = clean.X.copy(order=order)
    X[5, 1, 8] = X[5, 2, 0] = np.inf
    for y in (clean.y, 0 * clean.y):
        with pytest.raises(ValueError, match=r"X\[5, 1, 8\] is infinite"):
            fit(X, y, 2)
    with pytest.raises(ValueError, match=r"X\[5, 1, 8\] is infinite"):
        fit(X, clean.y, 2, init=clean.coef)


def test_bad_arguments(fit, clean):
    for arguments, options, message in [
        ((clean.X, clean.y, 8), {}, r"rank must be at most 7 for shape \(7, 9\)"),
        ((clean.X, clean.y, -1), {}, "rank must be at least 0"),
        ((clean.X, clean.y, 1.5), {}, "rank must be a whole number"),
        ((clean.X.T, clean.y, 2), {}, r"np.moveaxis\(X, 2, 0\) would fit"),
        ((clean.X[:, :0], clean.y, 0), {}, "X is empty"),
        ((clean.X + 0j, clean.y, 2), {"link": "tanh"}, "complex"),
        ((clean.X, clean.y, 2), {"init": clean.coef.T}, "init.T would fit"),
        ((clean.X, clean.y, 2), {"init": clean.coef * np.nan}, r"init\[0, 0\] is NaN"),
        ((clean.X, clean.y, 2), {"link": fastiht.Link(np.tanh, np.cos)}, "does not match"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            fit(*arguments, **options)


def test_iht_refuses_a_complex_stack_in_nested_lists(clean):
    for X, y in (clean.X + 1j, clean.y), (clean.X, clean.y + 1j):
        with pytest.raises(ValueError, match="X must have 2 dimensions"):
            fastiht.iht(X.tolist(), y, 2)


def test_bad_shapes_and_penalties(clean):
    flat = clean.X.reshape(200, 63)
    wrong = type("Wrong", (Products,), {"adjoint": lambda self, slope: 1.1 * slope @ self.matrix})
    for X, options, message in [
        (flat, {}, r"pass shape=\(m1, m2\)"),
        (flat, {"shape": (8, 8)}, "flattens to 64 columns"),
        (flat, {"shape": 63}, "shape must be two sizes"),
        (clean.X, {"shape": (9, 7)}, r"X.transpose\(0, 2, 1\) would fit"),
        (clean.X, {"psd": True}, r"square matrix, but coef has shape \(7, 9\)"),
        (clean.X, {"psd": "no"}, "psd must be True or False"),
        (clean.X, {"fit_intercept": "no"}, "fit_intercept must be True or False"),
        (clean.X, {"init": clean.coef + 1j}, "init must hold real numbers"),
        (clean.X, {"l2": -1}, "l2 must be"),
        (clean.X, {"nuclear": np.nan}, "nuclear must be"),
        (wrong(flat), {"shape": (7, 9)}, "adjoint does not match forward"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            solve_low_rank(X, clean.y, 2, **options)
    with pytest.raises(ValueError, match="would fit"):
        solve_low_rank(clean.X, clean.y, 2).predict(clean.X.transpose(0, 2, 1))


@pytest.mark.parametrize("step", [0.1, None])
@pytest.mark.parametrize(("n", "shape"), [(403, (10, 14)), (1500, (60, 70))])
def test_iht_follows_the_reference(step, n, shape):
    X, y, _ = datasets.make_low_rank(n, shape, 2, link="linear_cosine")
    options, runs = {"step": step, "link": "linear_cosine", "init": np.eye(*shape) / 10}, []
    for solver in (fastiht.iht, reference.iht):
        seen = []
        result = solver(X, y, 2, callback=lambda r, seen=seen: seen.append(r.coef), **options)
        runs.append((seen, result.n_sweeps))
    assert_allclose(runs[0][0], runs[1][0], atol=1e-8)
    assert runs[0][1] < (0.4 if step and n > 1000 else 0.6) * runs[1][1]


@pytest.mark.parametrize("step", [5, 1e130, 1e308])
@pytest.mark.parametrize("order", "CF")
def test_a_diverging_step_is_an_error(iht, clean, step, order):
    with pytest.raises(fastiht.DivergenceError, match="Try step="):
        iht(np.asarray(clean.X, order=order), clean.y, 2, step=step)


def test_a_bad_projection_cannot_make_iht_converge_at_the_wrong_point(clean, monkeypatch):
    def stuck(matrix, rank, start, excess):
        if start is None:
            return subspace.exact_svd(matrix, rank)
        return subspace.exact_svd(matrix @ start.T @ start, rank)  # it never turns Vt

    monkeypatch.setattr(rank_thresholding, "truncate", stuck)
    assert_allclose(fastiht.iht(clean.X, clean.y, 2, tol=1e-10).coef, clean.coef, atol=1e-8)
