"""Designs that offer only their two products, and complex data."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pylops
import pytest
import scipy.fft
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import fastiht
from fastiht import datasets, onebit, solve_sparse
from tests import truth

COMPLEX_FORMS = {
    "array": np.asarray,
    "Fortran": np.asfortranarray,
    "lists": np.ndarray.tolist,
    "sparse": scipy.sparse.csr_array,
    "operator": aslinearoperator,
}


def spikes(d, k, generator, dtype=float):
    coef, values = (
        np.zeros(d, dtype),
        generator.normal(size=(k, 2)) @ [1, 1j if dtype is complex else 0],
    )
    coef[generator.choice(d, k, replace=False)] = values
    return coef


def test_a_partial_dct_takes_few_products():
    generator, d, calls = np.random.default_rng(0), 2**16, []
    rows, coef = generator.choice(d, d // 8, replace=False), spikes(d, 500, generator)
    X = LinearOperator(
        (d // 8, d),
        lambda v: calls.append(1) or scipy.fft.dct(v, norm="ortho")[rows],
        lambda v: calls.append(1) or scipy.fft.idct(np.bincount(rows, v, d), norm="ortho"),
        dtype=float,
    )
    result = solve_sparse(X, X @ coef, 500)
    assert_allclose(result.coef, coef, atol=1e-7)
    assert len(calls) <= 50


@pytest.mark.parametrize("k", [40, 50])
def test_partial_fourier_measurements_through_pylops(k):
    generator = np.random.default_rng(0)
    X = pylops.Restriction(4096, generator.choice(4096, 500, replace=False), dtype=complex)
    X, coef = X @ pylops.signalprocessing.FFT(4096), spikes(4096, 40, generator, complex)
    result = solve_sparse(X, X @ coef, k)
    assert_array_equal(result.support, coef.nonzero()[0])
    assert_allclose(result.coef, coef, atol=1e-6)
    assert_allclose(result.predict(X), X @ coef, atol=1e-6)


def test_close_columns_are_gathered_after_all():
    wavelet = pylops.utils.wavelets.ricker(np.arange(41) * 0.004, 12)[0]
    X, coef = pylops.signalprocessing.Convolve1D(600, wavelet, 40), np.zeros(600)
    coef[[80, 93, 200, 209, 330, 345, 480]] = 1, -0.7, 0.8, 1.2, -1, -0.5, 0.6
    assert_allclose(solve_sparse(X, X @ coef, 7).coef, coef, atol=1e-8)


@given(st.sampled_from(["squared", "tanh"]), st.integers(0, 999), st.data())
def test_products_alone_reach_a_stationary_point_with_any_terms(model, seed, data):
    X, y, terms = truth.draw(model, seed, n=300, d=300)
    terms |= {"l2": 0.05, "positive": True, "groups": np.arange(300) % 120}
    options = {name: terms[name] for name in data.draw(st.sets(st.sampled_from(sorted(terms))))}
    options["link"], k = "tanh" if model == "tanh" else None, data.draw(st.integers(0, 5))
    result = solve_sparse(aslinearoperator(X), y, k, search="fast", **options)
    assert np.unique(options.get("groups", np.arange(300))[result.support]).size <= k
    assert "positive" not in options or result.coef.min() >= 0
    kept = result.support if k else [0]
    options.pop("groups", None)
    exact = solve_sparse(X[:, kept], y, result.support.size, **options)
    assert_allclose(result.coef[kept], exact.coef, atol=1e-5)
    assert_allclose(
        [result.intercept, *result.covariate_coef],
        [exact.intercept, *exact.covariate_coef],
        atol=1e-5,
    )
    assert result.loss == pytest.approx(exact.loss)


@pytest.mark.parametrize("scale", [1e-150, 1, 1e150])
@pytest.mark.parametrize("start", [None, "true", "wrong"])
def test_any_scale_and_start_with_large_means(scale, start):
    X, y, coef = datasets.make_sparse(150, 400, 5, noise=0)
    init = {None: None, "true": 0.9 * coef, "wrong": np.roll(coef, 1)}[start]
    operator, options = (
        aslinearoperator(scale * (X + 1e3)),
        {"fit_intercept": True, "search": "fast"},
    )
    assert_allclose(
        solve_sparse(operator, scale * y, 5, init=init, **options).coef, coef, atol=1e-6
    )


def test_trivial_problems():
    X, y, _ = datasets.make_sparse(400, 300, 5)
    assert not solve_sparse(aslinearoperator(0 * X), y, 5).coef.any()
    assert not solve_sparse(aslinearoperator(X), 0 * y, 5).coef.any()
    assert solve_sparse(aslinearoperator(X[:1]), y[:1], 5).loss < 1e-20
    assert_allclose(
        solve_sparse(aslinearoperator(X), y, 300).coef, np.linalg.lstsq(X, y)[0], atol=1e-5
    )


@pytest.mark.filterwarnings("ignore::fastiht.ConvergenceWarning")
@pytest.mark.parametrize(
    "solve",
    [
        lambda X, y: fastiht.iht(X, y, 5, link="linear_cosine", max_iter=9).coef,
        lambda X, y: fastiht.iht(X, y, 5, step=0.3, init=np.ones(1000), max_iter=30).coef,
        lambda X, y: fastiht.sparse_path(X, y, 10, cv=3, fit_intercept=True).best("ebic").coef,
        lambda X, y: solve_sparse(X, y > 0, 3, loss="logistic").coef,
        lambda X, y: solve_sparse(X.astype(np.float32) if type(X) is np.ndarray else X, y, 5).coef,
        lambda X, y: onebit.biht(X, y > 0, 5, max_iter=5).coef,
        lambda X, y: onebit.recover(X, y > 0, 5).support,
        lambda X, y: onebit.measure(X, np.eye(1000)[3]),
    ],
)
def test_every_solver_takes_a_wide_operator(solve):
    X, y, _ = datasets.make_sparse(400, 1000, 5)
    assert_allclose(solve(aslinearoperator(X), y), solve(X, y), atol=1e-6)


@pytest.mark.parametrize("d", [20, 400])
@pytest.mark.parametrize("solve", [solve_sparse, fastiht.iht, fastiht.sparse_path])
def test_a_wrong_or_missing_adjoint_is_caught(solve, d):
    X, y, _ = datasets.make_sparse(60, d, 3)
    Z = X + 1j * X[::-1]
    for matrix, adjoint, message in [
        (X, 1.01 * X.T, r"X\.adjoint does not match"),
        (X, X.T[::-1], r"X\.adjoint does not match"),
        (Z, Z.T, r"X\.adjoint does not match"),
        (X, np.nan * X.T, "NaN"),
        (X, None, "X has no adjoint"),
    ]:
        operator = LinearOperator(X.shape, matrix.dot, None if adjoint is None else adjoint.dot)
        with pytest.raises((ValueError, TypeError), match=message):
            solve(operator, y, 3)


@pytest.fixture(params=["gathered", "by products"])
def waves(request, monkeypatch):
    if request.param == "by products":
        monkeypatch.setattr("fastiht._solvers.problem.checks._MOST_GATHERED_COMPLEX", 0)
    generator = np.random.default_rng(0)
    X = generator.normal(size=(80, 150, 2)) @ [1, 1j]
    return X, spikes(150, 4, generator, complex), generator.normal(size=(80, 2)) @ [0.01, 0.01j]


@pytest.mark.parametrize("form", COMPLEX_FORMS)
def test_a_complex_fit_is_weighted_least_squares_on_the_true_support(waves, form):
    (X, coef, noise), weights, age = waves, np.arange(80) % 3 + 0.5, np.cos(np.arange(80))
    y, support = X @ coef + 2 - 1j + 3j * age + noise, coef.nonzero()[0]
    terms = {"fit_intercept": True, "covariates": age, "sample_weight": weights, "l2": 0.01}
    result = solve_sparse(COMPLEX_FORMS[form](X), y, 4, **terms)
    A = np.column_stack([np.ones(80), age, X[:, support]])
    weighted = A.conj().T * weights / weights.sum()
    expected = np.linalg.solve(weighted @ A + np.diag([0, 0] + [0.01] * 4), weighted @ y)
    assert_allclose(
        [result.intercept, *result.covariate_coef, *result.coef[support]], expected, atol=1e-6
    )
    assert_allclose(result.predict(COMPLEX_FORMS[form](X), covariates=age), A @ expected, atol=1e-5)
    assert result.loss == pytest.approx(np.average(abs(A @ expected - y) ** 2, weights=weights) / 2)
    path = fastiht.sparse_path(COMPLEX_FORMS[form](X), y, 6, cv=3, **terms)
    assert_allclose(path.best("ebic").coef, result.coef, atol=1e-6)
    assert path.cv_mean[4] < 3 * path.losses[4]


def test_complex_columns_at_any_scale_real_columns_and_a_warm_start(waves):
    (X, coef, _), scales = waves, np.geomspace(1e-8, 1e8, 150)
    result = solve_sparse(X * scales, pd.Series(X @ coef), 4)
    assert_allclose(result.coef * scales, coef, atol=1e-7)
    warm = solve_sparse(X * scales, X @ coef, 4, init=result)
    assert warm.n_iter < max(3, result.n_iter)  # a gathered block takes two from any start
    assert_allclose(solve_sparse(X.real, X.real @ coef, 4).coef, coef, atol=1e-7)


def test_complex_columns_with_huge_means_or_copies(waves):
    X, coef, _ = waves
    assert_allclose(solve_sparse(X + 1e8j, X @ coef, 4, fit_intercept=True).coef, coef, atol=1e-6)
    for twice in (np.hstack([X, 1j * X]), aslinearoperator(np.hstack([X, -X]))):
        assert sorted(solve_sparse(twice, X @ coef, 6).support % 150) == coef.nonzero()[0].tolist()


def test_many_close_columns_are_gathered_or_else_reported(monkeypatch):
    coef = np.isin(np.arange(3000), np.random.default_rng(0).choice(3000, 260, replace=False)) * 1.0
    X = SimpleNamespace(
        shape=(3000, 3000), matvec=np.cumsum, rmatvec=lambda v: v[::-1].cumsum()[::-1]
    )
    assert_allclose(solve_sparse(X, coef.cumsum(), 260).coef, coef, atol=1e-8)
    monkeypatch.setattr("fastiht._solvers.matrix_free.escalation._MOST_COLUMNS", 100)
    with pytest.warns(fastiht.ConvergenceWarning, match="with products alone"):
        solve_sparse(X, coef.cumsum(), 260, tol=1e-2)


def test_complex_iht_thresholds_by_modulus(waves):
    (X, coef, noise), iterate = waves, np.zeros(150, complex)
    for _ in range(5):
        iterate = iterate + 0.3 * X.conj().T @ (X @ coef + noise - X @ iterate) / 80
        iterate[np.abs(iterate).argsort()[:-4]] = 0
    with pytest.warns(fastiht.ConvergenceWarning):
        result = fastiht.iht(X, X @ coef + noise, 4, step=0.3, max_iter=5)
    assert_allclose(result.coef, iterate, atol=1e-12)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: solve_sparse(X, y, 3, link="tanh"), "need the linear model"),
        (lambda X, y: solve_sparse(X, y.real > 0, 3, loss="logistic"), "need the linear model"),
        (lambda X, y: fastiht.iht(X.real, y, 3, link="tanh"), "need the linear model"),
        (lambda X, y: solve_sparse(X, y, 3, positive=True), "neither positive"),
        (lambda X, y: solve_sparse(X, y, 151), "columns of X, 150"),
        (lambda X, y: solve_sparse(X.T, y, 3), r"\(150, 80\).*X\.T would fit"),
        (lambda X, y: solve_sparse(X, np.r_[y[1:], complex(0, np.inf)], 3), r"y\[79\] is infinite"),
        (lambda X, y: solve_sparse(np.r_[X[1:], np.nan * X[:1]], y, 3), r"X\[79, 0\] is NaN"),
        (lambda X, y: solve_sparse(np.ma.array(X, mask=X.real > 3), y, 3), "is masked"),
        (lambda X, y: onebit.recover(aslinearoperator(X), y.real > 0), "complex"),
        (lambda X, y: fastiht.solve_low_rank(X, y, 1, shape=(10, 15), link="tanh"), "complex"),
    ],
)
def test_complex_data_is_refused_where_it_cannot_work(waves, call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(waves[0], waves[0] @ waves[1])


def test_many_complex_nonzeros_for_the_rows_are_recovered():
    generator = np.random.default_rng(0)
    X = generator.standard_normal((80, 160)) + 1j * generator.standard_normal((80, 160))
    result = solve_sparse(X, X[:, :40] @ np.exp(6.28j * generator.random(40)), 40)
    assert result.support.tolist() == list(range(40))
