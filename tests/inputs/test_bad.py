"""Bad input gets an error that names the argument and the cause."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fastiht

NAMES = [f"x{j}" for j in range(20)]


@pytest.mark.parametrize(
    ("value", "word"), [(np.nan, "NaN"), (np.inf, "infinite"), (-np.inf, "infinite")]
)
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("init", [None, np.eye(20)[4], np.ones(20)])
def test_the_first_nonfinite_entry_of_X(solve, clean, value, word, order, init, route):
    X = clean.X.copy(order=order)
    X[5, 4] = X[9, 1] = value
    with pytest.raises(ValueError, match=rf"X\[5, 4\] is {word}"):
        solve(X, clean.y, 3, init=init)


@pytest.mark.parametrize("position", [(0, 0), (59, 19)])
def test_a_nan_is_found_even_when_there_is_nothing_to_fit(solve, clean, position):
    X = clean.X.astype(np.float32)
    X[position] = np.nan
    with pytest.raises(ValueError, match=r"X\[{}, {}\] is NaN".format(*position)):
        solve(X, np.zeros(60), 0)


def test_nonfinite_y_and_init(solve, clean):
    with pytest.raises(ValueError, match=r"y\[8\] is NaN"):
        solve(clean.X, np.where(np.arange(60) >= 8, np.nan, 1), 3)
    with pytest.raises(ValueError, match=r"init\[19\] is infinite"):
        solve(clean.X, clean.y, 3, init=[0] * 19 + [np.inf])
    with pytest.raises(ValueError, match="y has entries beyond"):
        solve(clean.X, clean.y * 1e200, 3)


def test_masked_entries(solve, clean):
    X, y = np.ma.array(clean.X), np.ma.array(clean.y)
    X.mask, y.mask = np.eye(60, 20, -3, bool), np.arange(60) == 6
    for masked in (X, list(X)):
        with pytest.raises(ValueError, match=r"X\[3, 0\] is masked"):
            solve(masked, clean.y, 3)
    with pytest.raises(ValueError, match=r"y\[6\] is masked"):
        solve(clean.X, y, 3)


@pytest.mark.parametrize("kind", ["Float64", "Int64", "boolean", object])
def test_missing_values_in_pandas(solve, clean, kind):
    frame = pd.DataFrame(clean.X, columns=NAMES)
    frame["x4"] = pd.Series([1, 0, pd.NA] * 20, dtype=kind)
    with pytest.raises(ValueError, match=r"X\[2, 4\] \(column 'x4'\) is NaN or missing"):
        solve(frame, clean.y, 3)
    with pytest.raises(ValueError, match=r"y\[2\] is NaN or missing"):
        solve(clean.X, frame["x4"], 3)


@pytest.mark.parametrize("entries", [[1, 0, None], [True, False, None]])
def test_missing_values_in_polars(solve, clean, entries):
    frame = pl.DataFrame(clean.X, NAMES).with_columns(x4=pl.Series(entries * 20))
    with pytest.raises(ValueError, match=r"X\[2, 4\] \(column 'x4'\) is NaN or missing"):
        solve(frame, clean.y, 3)
    with pytest.raises(ValueError, match=r"y\[2\] is NaN or missing"):
        solve(clean.X, frame["x4"], 3)


def test_text_and_date_columns_are_named(solve, clean):
    extra = {"team": ["1.5"] * 60, "day": np.arange(60).astype("datetime64[D]")}
    columns = {"x": clean.y, **extra}
    for frame in (
        pd.DataFrame(columns),
        pl.DataFrame(columns),
        pd.DataFrame(columns).astype(object),
    ):
        with pytest.raises(TypeError, match=r"X must hold real numbers.*: 'team' .*, 'day' "):
            solve(frame, clean.y, 1)
    with pytest.raises(TypeError, match=r"'grade' \(category\)"):
        solve(pd.DataFrame({"grade": pd.Categorical([1, 2] * 30)}), clean.y, 1)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda a: pd.DataFrame(a + 1j), "complex"),
        (lambda a: (a + 1j).astype(object), r"is \(.*j\)"),
        (lambda a: a.astype(str), "text"),
        (lambda a: a.astype(int).astype("datetime64[D]"), "dates"),
        (lambda a: pl.DataFrame(a).lazy(), "LazyFrame"),
        (lambda a: None, "is None"),
    ],
)
def test_values_that_are_not_real_numbers(solve, clean, spoil, message):
    with pytest.raises(TypeError, match=f"^X .*{message}"):
        solve(spoil(clean.X), clean.y, 3)
    with pytest.raises(TypeError, match=f"^y .*{message}"):
        solve(clean.X, spoil(clean.y), 3)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ((60, 20), (59,), r"X has shape \(60, 20\) and y has shape \(59,\)$"),
        ((20, 60), (60,), r"X.T would fit"),
        ((60, 20), (1, 60), r"y.T would fit"),
        ((60, 20), (60, 2), r"y has shape \(60, 2\)"),
        ((60, 20), (), r"y has shape \(\)"),
        ((0, 20), (0,), r"empty: X has shape \(0, 20\) and y has shape \(0,\)"),
        ((60, 0), (60,), r"empty: X has shape \(60, 0\)"),
        ((60,), (60,), r"X must have 2 (or 3 )?dimensions.*X\[:, None\]"),
        ((60, 2, 2, 2), (60,), r"X must have 2 (or 3 )?dimensions"),
    ],
)
def test_shapes_that_disagree(solve, X, y, message):
    with pytest.raises(ValueError, match=message):
        solve(np.ones(X), np.ones(y), 0)


def test_ragged_rows(solve):
    with pytest.raises(ValueError, match="X is not a rectangular array"):
        solve([[1, 2], [3]], [1, 2], 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": -1}, "k must be at least 0"),
        ({"k": 2.5}, "k must be a whole number"),
        ({"k": np.nan}, "k must be a whole number"),
        ({"k": True}, "k must be a whole number"),
        ({"k": None}, "k must be a whole number"),
        ({"k": 21}, "k must be at most the number of columns of X, 20"),
        ({"max_iter": 0}, "max_iter must be at least 1"),
        ({"tol": -1}, "tol must be"),
        ({"tol": np.nan}, "tol must be"),
        ({"callback": 3}, "callback must be callable"),
        ({"init": np.ones(19)}, r"init must have shape \(20,\)"),
        ({"link": "cosine"}, "link must be one of 'identity', 'linear_cosine'"),
        ({"link": np.tanh}, r"fastiht.Link\(f, derivative\)"),
    ],
)
def test_bad_options(solve, clean, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        solve(clean.X, clean.y, **{"k": 3, **options})


def test_bad_options_of_solve_sparse(clean):
    with pytest.raises(ValueError, match="search must be one of 'fast', 'auto', 'exact'"):
        fastiht.solve_sparse(clean.X, clean.y, 3, search="best")
    with pytest.raises(TypeError, match="fit_intercept must be True or False"):
        fastiht.solve_sparse(clean.X, clean.y, 3, fit_intercept="False")


def test_rows_and_columns_are_never_paired_wrongly(solve, clean):
    X, y = pd.DataFrame(clean.X, columns=NAMES), pd.Series(clean.y)
    with pytest.raises(ValueError, match="X and y have different indexes"):
        solve(X, y.sort_values(), 3)
    with pytest.raises(ValueError, match="init has columns in another order"):
        solve(X, y, 3, init=pd.Series(clean.coef, NAMES).sort_values())
    result = solve(X, y, 3)
    with pytest.raises(ValueError, match="init has columns in another order"):
        solve(X[NAMES[::-1]], y, 3, init=result)
    with pytest.raises(ValueError, match=r"another order.*column 0 is 'x19', not 'x0'"):
        result.predict(X[NAMES[::-1]])
    with pytest.raises(ValueError, match="columns that differ"):
        result.predict(X.rename(columns={"x3": "z"}))


def test_bad_input_to_predict(clean):
    result = fastiht.solve_sparse(clean.X, clean.y, 3)
    with pytest.raises(ValueError, match=r"\(20, 60\).*\(20,\); X.T would fit"):
        result.predict(clean.X.T)
    with pytest.raises(ValueError, match=r"X\[0, 1\] is NaN"):
        result.predict([[0, np.nan] + [0] * 18])
    with pytest.raises(ValueError, match=r"X is empty"):
        result.predict(np.empty((0, 20)))


@pytest.mark.parametrize("sign", [-1, 1])
def test_coefficients_that_float64_cannot_hold(clean, sign):
    with pytest.raises(ValueError, match="coefficients overflow or underflow"):
        fastiht.solve_sparse(clean.X * 1e200**sign, clean.y / 1e150**sign, 3)
