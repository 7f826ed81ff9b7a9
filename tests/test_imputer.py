"""LowRankImputer is a scikit-learn transformer that fills new rows."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastiht import LowRankImputer

WINE = load_wine(as_frame=True)
HIDDEN = np.random.default_rng(0).random(WINE.data.shape) < 0.2
FRAME = WINE.data.mask(HIDDEN).set_axis([f"bottle {i}" for i in range(178)])
VALUES = FRAME.to_numpy()


@parametrize_with_checks([LowRankImputer()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("shape", [(200, 15), (30, 90)])
@pytest.mark.parametrize("rank", [None, 4])
@pytest.mark.parametrize("noise", [0, 0.1])
def test_new_rows_are_filled_without_a_refit(shape, rank, noise):
    generator = np.random.default_rng(0)
    full = generator.normal(size=(shape[0] + 20, 3)) @ generator.normal(size=(3, shape[1]))
    full += generator.uniform(0, 100, shape[1])
    noisy = full + noise * generator.normal(size=full.shape)
    observed = np.where(generator.random(full.shape) < 0.2, np.nan, noisy)
    imputer = LowRankImputer(rank).fit(observed[20:])
    stored = pickle.dumps(imputer)
    filled, missing = imputer.transform(observed[:20]), np.isnan(observed[:20])
    assert np.sqrt(np.mean((filled - full[:20])[missing] ** 2)) < noise + 1e-5
    assert_array_equal(filled[~missing], observed[:20][~missing])
    assert 4 <= imputer.rank_ <= (5 if noise else 4)
    assert pickle.dumps(imputer) == stored
    assert_allclose(pickle.loads(stored).transform(observed[7:8]), filled[7:8], rtol=1e-9)


def test_a_row_with_no_entries_gets_the_columns_means():
    filled = LowRankImputer().fit(VALUES).transform(np.full((1, 13), np.nan))
    assert_allclose((filled[0] - FRAME.mean()) / FRAME.std(), 0, atol=0.1)


@pytest.mark.parametrize(
    "form",
    [
        lambda X: X,
        pd.DataFrame.convert_dtypes,
        pl.from_pandas,
        lambda X: pa.table(X.reset_index(drop=True)),
    ],
)
def test_frames_keep_their_kind_and_labels(form):
    frame, expected = form(FRAME), LowRankImputer().fit_transform(VALUES)
    imputer = LowRankImputer()
    filled = imputer.fit_transform(frame)
    assert type(filled) is type(frame)
    assert_allclose(np.asarray(filled), expected, rtol=1e-6)
    assert list(getattr(filled, "column_names", None) or filled.columns) == list(FRAME)
    assert list(imputer.get_feature_names_out()) == list(FRAME)
    assert not isinstance(frame, pd.DataFrame) or filled.index.equals(FRAME.index)


def test_masked_entries_and_none_are_missing():
    expected = LowRankImputer().fit_transform(VALUES)
    for X in (
        np.ma.array(np.nan_to_num(VALUES), mask=HIDDEN),
        np.where(HIDDEN, None, VALUES).tolist(),
    ):
        assert_array_equal(LowRankImputer().fit_transform(X), expected)


def test_empty_and_constant_columns_and_a_single_row():
    X = np.column_stack([VALUES, np.where(HIDDEN[:, 0], np.nan, 2.5), np.full(178, np.nan)])
    imputer = LowRankImputer()
    filled = imputer.fit_transform(X)
    assert_allclose(filled[:, 13], 2.5, atol=1e-4)
    assert np.isfinite(filled).all()
    assert list(imputer.underobserved_columns_) == [14]
    assert np.isfinite(LowRankImputer().fit(X[:1]).transform(X)).all()
    assert not LowRankImputer().fit_transform(0 * VALUES).any()


def test_in_a_pipeline():
    model = make_pipeline(LowRankImputer(), StandardScaler(), LogisticRegression())
    assert cross_val_score(model, FRAME, WINE.target, cv=3).mean() > 0.9


def test_bad_input():
    numbered = FRAME.set_axis(range(13), axis=1)
    for fitted, X, message in [
        (FRAME, FRAME.iloc[:, ::-1], "same order"),
        (numbered, numbered.iloc[:, ::-1], "another order"),
        (VALUES, VALUES[:, :5], "5 features"),
        (VALUES, np.full((1, 13), np.inf), r"X\[0, 0\] is infinite"),
        (VALUES, scipy.sparse.csr_array(VALUES), "X is sparse"),
        (FRAME, FRAME.assign(ash="red"), "'ash'"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            LowRankImputer().fit(fitted).transform(X)
    for rank, X, message in [
        (0, VALUES, "rank must be at least 1"),
        (14, VALUES, "rank must be at most 13"),
        (None, np.full((3, 2), np.nan), "no observed entries"),
    ]:
        with pytest.raises(ValueError, match=message):
            LowRankImputer(rank).fit(X)
