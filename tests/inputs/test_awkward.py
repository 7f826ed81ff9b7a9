"""Awkward but valid input gives the same answer as clean input."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastiht import datasets, solve_sparse

pytestmark = pytest.mark.usefixtures("route")
NAMES = [f"x{j}" for j in range(20)]


def unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape)


FORMS = {
    "float16": lambda X: X.astype(np.float16),
    "float32": lambda X: X.astype(np.float32),
    "longdouble": lambda X: X.astype(np.longdouble),
    "int8": lambda X: X.astype(np.int8),
    "int64": lambda X: X.astype(np.int64),
    "big-endian": lambda X: X.astype(">f8"),
    "big-endian float32": lambda X: X.astype(">f4"),
    "Fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(np.repeat(X, 2, 0), 2, 1)[::2, ::2],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": unaligned,
    "matrix": lambda X: X.view(np.matrix),
    "lists": np.ndarray.tolist,
    "objects": lambda X: X.astype(object),
    "decimals": lambda X: [[Decimal(x) for x in row] for row in X],
    "nothing masked": lambda X: np.ma.array(X, mask=False),
    "pandas": pd.DataFrame,
    "pandas nullable": lambda X: pd.DataFrame(X).convert_dtypes(),
    "pandas objects": lambda X: pd.DataFrame(X).astype({3: object}),
    "pandas sparse": lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
    "Polars": pl.DataFrame,
    "Polars mixed": lambda X: pl.DataFrame(X).cast(
        {"column_2": pl.Int8, "column_7": pl.Decimal(9, 2)}
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_X(solve, clean, form):
    X = np.round(4 * clean.X)
    result = solve(FORMS[form](X), X @ clean.coef, 3)
    assert_allclose(result.coef, clean.coef, atol=1e-6)
    assert_allclose(result.predict(FORMS[form](X)), X @ clean.coef, atol=1e-5)


@pytest.mark.parametrize("wrap", [np.asarray, pd.DataFrame, pl.DataFrame])
def test_boolean_X(clean, wrap):
    X = clean.X > 0
    assert_allclose(solve_sparse(wrap(X), X @ clean.coef, 3).coef, clean.coef, atol=1e-12)


@pytest.mark.parametrize(
    "form",
    [list, pd.Series, pd.DataFrame, pl.Series, pl.DataFrame, np.vstack, lambda y: y.astype(">f8")],
)
def test_any_form_of_y(solve, clean, form):
    assert_allclose(solve(clean.X, form(clean.y), 3).coef, clean.coef, atol=1e-9)


@pytest.mark.parametrize(
    "frame", [lambda X: pd.DataFrame(X, columns=NAMES), lambda X: pl.DataFrame(X, NAMES)]
)
def test_column_names_reach_the_result(solve, clean, frame):
    result = solve(frame(clean.X), clean.y, 3)
    assert list(result.feature_names[result.support]) == ["x2", "x7", "x15"]


def test_inputs_are_left_as_they_were(solve, clean):
    arrays = [array.copy() for array in clean]
    solve(arrays[0], arrays[1], 2, init=arrays[2])
    for array, original in zip(arrays, clean, strict=True):
        assert_array_equal(array, original)
        assert array.flags.writeable


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("reach", [8, 250])
def test_scaled_columns(clean, intercept, reach):
    scales = np.random.default_rng(0).permutation(np.logspace(-reach, reach, 20))
    result = solve_sparse(clean.X * scales, clean.y, 3, fit_intercept=intercept)
    assert_allclose(result.coef * scales, clean.coef, atol=1e-12)


@pytest.mark.parametrize("x_scale", [1e-150, 1e-20, 1, 1e150])
@pytest.mark.parametrize("y_scale", [1e-150, 0.01, 1e150])
def test_scaled_problems(solve, clean, x_scale, y_scale):
    result = solve(clean.X * x_scale, clean.y * y_scale, 3)
    assert_allclose(result.coef * x_scale / y_scale, clean.coef, atol=1e-9)


@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_scaled_X_through_a_link(solve, clean, scale):
    result = solve(clean.X * scale, 2 * clean.y + np.cos(clean.y), 3, link="linear_cosine")
    assert_allclose(result.coef * scale, clean.coef, atol=1e-9)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_scaled_float32(solve, clean, scale):
    result = solve((clean.X * scale).astype(np.float32), clean.y, 3, tol=1e-6)
    assert_allclose(result.coef * scale, clean.coef, atol=1e-5)


@pytest.mark.parametrize(("dtype", "mean"), [(np.float64, 1e6), (np.float32, 1e4)])
@pytest.mark.parametrize("order", "CF")
def test_large_column_means(dtype, mean, order):
    X, _, coef = datasets.make_sparse(300, 400, 8, correlation=0.7, seed=0)
    X = (X + mean).astype(dtype, order=order)
    result = solve_sparse(X, X.astype(float) @ coef + 3, 8, fit_intercept=True)
    assert_allclose(result.coef, coef, atol=1e-8)
    assert result.intercept == pytest.approx(3, abs=1e-2)


@pytest.mark.parametrize("search", ["fast", "auto", "exact"])
@pytest.mark.parametrize("k", [3, 10, 25])
def test_redundant_columns_are_never_chosen(clean, search, k):
    wobbly = np.where(clean.y > 0, 0.1 + 0.2, 0.3)
    extra = [np.zeros(60), np.full(60, 0.1), wobbly, clean.X[:, 2], 1e6 - 3 * clean.X[:, 7]]
    y = clean.y + 0.01 * np.random.default_rng(1).standard_normal(60)
    result = solve_sparse(
        np.column_stack([clean.X, *extra]), y, k, fit_intercept=True, search=search
    )
    expected = solve_sparse(clean.X, y, min(k, 20), fit_intercept=True, search=search)
    assert result.loss == pytest.approx(expected.loss, rel=1e-6)
    assert result.support.size == min(k, 20)
    assert not result.coef[20:23].any()


def test_zero_and_duplicate_columns_give_no_nan(solve, clean):
    X = np.column_stack([clean.X, np.zeros(60), clean.X[:, 0]])
    assert_allclose(solve(X, clean.y, 3).coef, [*clean.coef, 0, 0], atol=1e-9)


def test_a_constant_column_serves_as_an_intercept(clean):
    result = solve_sparse(np.column_stack([clean.X, np.full(60, 2)]), clean.y + 6, 4)
    assert_allclose(result.coef, [*clean.coef, 3], atol=1e-12)


def test_a_warm_start_from_other_data(solve, clean):
    other = datasets.make_sparse(35, 20, 3, seed=9)
    earlier = solve(100 * other.X, other.y, 3)
    assert_allclose(solve(clean.X, clean.y, 3, init=earlier).coef, clean.coef, atol=1e-9)


def test_one_column(solve):
    assert_allclose(solve([[1], [2], [3]], [2, 4, 6], 1).coef, [2])


def test_one_row(solve):
    result = solve([[1, -4, 2]], [8], 2)
    assert result.support.size <= 2
    assert_allclose(result.predict([[1, -4, 2]]), [8])


def test_one_row_with_an_intercept():
    result = solve_sparse([[1, -4, 2]], [8], 2, fit_intercept=True)
    assert (result.support.size, result.intercept, result.loss) == (0, 8, 0)


def test_no_nonzeros_allowed(solve, clean):
    result = solve(clean.X, clean.y, 0)
    assert result.converged
    assert not result.coef.any()
    assert result.loss == pytest.approx(np.mean(clean.y**2) / 2)


def test_the_intercept_alone_sits_inside_the_link(clean):
    y = np.exp(clean.y)
    result = solve_sparse(clean.X, y, 0, link="exp", fit_intercept=True)
    assert result.intercept == pytest.approx(np.log(y.mean()))


def test_all_nonzeros_allowed(solve, clean):
    y = np.cos(np.arange(60))
    assert_allclose(solve(clean.X, y, 20).coef, np.linalg.lstsq(clean.X, y)[0], atol=1e-9)


def test_y_all_zero(solve, clean):
    result = solve(clean.X, np.zeros(60), 3)
    assert (result.converged, result.support.size, result.loss) == (True, 0, 0)


def test_X_all_zero(solve, clean):
    result = solve(np.zeros((60, 20)), clean.y, 3)
    assert (result.converged, result.support.size) == (True, 0)


@pytest.mark.parametrize("k", [3.0, np.int8(3), np.array(3)])
def test_k_as_any_whole_number(solve, clean, k):
    assert solve(clean.X, clean.y, k).support.size == 3
