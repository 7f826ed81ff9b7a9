"""Tables of each library keep their labels, and their own form where that saves memory."""

import tracemalloc

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import fastiht
from fastiht import IHTClassifier, IHTRegressor, solve_sparse

NAMES = [f"x{j}" for j in range(20)]
TABLES = {
    "Polars": pl.from_pandas,
    "Arrow": pa.Table.from_pandas,
    "Arrow batch": pa.RecordBatch.from_pandas,
    "Dask": lambda frame: dd.from_pandas(frame, 3),
    "pandas on Arrow": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
}


@pytest.fixture(params=TABLES)
def table(request):
    return TABLES[request.param]


def test_names_are_kept_and_checked(solve, clean, table):
    frame = pd.DataFrame(clean.X, columns=NAMES)
    fit = solve(table(frame), table(pd.DataFrame({"y": clean.y}))["y"], 3)
    assert fit.feature_names[fit.support].tolist() == ["x2", "x7", "x15"]
    assert_allclose(fit.predict(table(frame)), clean.y, atol=1e-8)
    with pytest.raises(ValueError, match="in another order"):
        fit.predict(table(frame[NAMES[::-1]]))


def test_estimators_and_terms(clean, table):
    frame, other = pd.DataFrame(clean.X, columns=NAMES), pd.DataFrame({"y": clean.y, "z": 1.0})
    X, y, terms = table(frame), table(other)["y"], {"covariates": table(other[["z"]])}
    model = IHTRegressor(3).fit(X, y, table(other)["z"], **terms)
    assert model.score(X, y, **terms) == pytest.approx(1)
    assert_allclose(model.transform(X), clean.X[:, [2, 7, 15]])
    assert model.result_.covariate_names.tolist() == ["z"]
    with pytest.raises(ValueError, match="order"):
        model.transform(table(frame[NAMES[::-1]]))
    labels = table(pd.DataFrame({"y": np.where(clean.y > 0, "up", "down")}))["y"]
    assert IHTClassifier(3).fit(X, labels).score(X, labels) > 0.95


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (["a"] * 60, "these columns do not: 'x4'"),
        (pd.date_range("2020", periods=60), "these columns do not: 'x4'"),
        (pd.array([1, None] * 30, "Int64"), r"X\[1, 4\] \(column 'x4'\) is NaN or missing"),
        (pd.array([True, None] * 30, "boolean"), r"X\[1, 4\] \(column 'x4'\) is NaN or missing"),
    ],
)
def test_a_bad_column_is_named(clean, table, column, message):
    frame = pd.DataFrame(clean.X, columns=NAMES).assign(x4=column)
    with pytest.raises((TypeError, ValueError), match=message):
        solve_sparse(table(frame), clean.y, 3)


def test_dask_indexes_are_compared(clean):
    y = dd.from_pandas(pd.Series(clean.y)[::-1], 2, sort=False)
    with pytest.raises(ValueError, match="different indexes"):
        solve_sparse(dd.from_pandas(pd.DataFrame(clean.X), 2), y, 3)


def test_dummies_beside_a_dense_column_stay_sparse():
    generator = np.random.default_rng(0)
    level, age = generator.integers(500, size=20_000), generator.random(20_000)
    X = pd.get_dummies(pd.DataFrame({"age": age, "town": level}), columns=["town"], sparse=True)
    y, model = 3 * (level == 7) + age, IHTRegressor(2)
    model.fit(X, y)
    tracemalloc.start()
    chosen = model.fit(X, y).transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.get_feature_names_out().tolist() == ["age", "town_7"]
    assert_allclose(chosen @ [1, 3], y)
    assert peak < 4 * X.size


def test_a_sparse_frame_that_leaves_out_missing_entries():
    full = np.outer([1.0, 2, 0, 4], [1, 3, 5])
    frame = pd.DataFrame(np.where(np.eye(4, 3), np.nan, full)).astype("Sparse[float]")
    assert_allclose(fastiht.complete_matrix(frame, 1).coef, full, atol=1e-4)
    with pytest.raises(ValueError, match=r"column 0 of X is sparse.*fillna\(0\)"):
        solve_sparse(frame, full[:, 0], 1)
    assert_allclose(solve_sparse(frame.fillna(0), [3, 0, 0, 12], 1).coef, [0, 1, 0])
    zeros = pd.DataFrame.sparse.from_spmatrix(scipy.sparse.csc_array(full)).fillna(0)
    assert fastiht.complete_matrix(zeros, 1).underobserved_rows.size == 0


@pytest.mark.parametrize("fit", [lambda X, y: solve_sparse(X, y, 3), IHTRegressor(3).fit])
def test_a_lazy_frame_and_a_stored_index_are_refused(clean, fit):
    with pytest.raises(TypeError, match=r"X\.collect\(\)"):
        fit(pl.LazyFrame(clean.X), clean.y)
    with pytest.raises(ValueError, match="index of a pandas frame"):
        fit(pa.Table.from_pandas(pd.DataFrame(clean.X, np.arange(60) ** 2, NAMES)), clean.y)


def test_transform_compares_labels_that_are_not_text(clean):
    frame = pd.DataFrame(clean.X)
    with pytest.raises(ValueError, match="in another order"):
        IHTRegressor(3).fit(frame, clean.y).transform(frame.iloc[:, ::-1])
