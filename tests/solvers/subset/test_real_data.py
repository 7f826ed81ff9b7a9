"""Published answers on public data."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fastiht import IHTClassifier, IHTRegressor, Status, solve_sparse, sparse_path
from tests import truth

# The residual sum of squares of the best subset of each size, from exhaustive search.
HITTERS = [
    *(36179679.2550, 30646559.8904, 29249296.8559, 27970851.8158, 27149899.4320, 26194903.9276),
    *(25906547.5006, 25136929.9390, 24814051.3866, 24500401.5377, 24387345.0514, 24333232.3793),
    *(24289147.8382, 24248660.3928, 24235177.3552, 24219377.4729, 24209446.7566, 24201837.3586),
    24200699.5517,
]


@pytest.mark.parametrize("search", ["auto", "exact"])
def test_all_hitters_optima(data, search):
    hitters = data("hitters")
    for k, expected in enumerate(HITTERS, start=1):
        result = solve_sparse(hitters["X"], hitters["y"], k, fit_intercept=True, search=search)
        assert 2 * 263 * result.loss == pytest.approx(expected, abs=1e-3)


def test_the_published_prostate_fit(data):
    prostate = data("prostate_esl")
    X, y, train = prostate["X"], prostate["y"], prostate["train"].astype(bool)
    X = (X - X.mean(axis=0)) / X.std(axis=0, ddof=1)
    result = solve_sparse(X[train], y[train], 2, fit_intercept=True)
    assert list(prostate["feature_names"][result.support]) == ["lcavol", "lweight"]
    error = np.mean((result.predict(X[~train]) - y[~train]) ** 2)
    found = [result.intercept, *result.coef[result.support], error]
    assert_allclose(found, [2.477, 0.740, 0.316, 0.492], atol=5e-4)


def test_longley_to_ten_digits(data):
    longley = data("longley")
    result = solve_sparse(longley["X"], longley["y"], 6, fit_intercept=True)
    assert_allclose(result.coef, longley["certified_coef"], rtol=1e-11)
    assert_allclose(result.intercept, longley["certified_intercept"], rtol=1e-11)
    assert_allclose(32 * result.loss, longley["certified_rss"], rtol=1e-11)


@pytest.mark.parametrize(
    ("name", "least_ratio"),
    [
        ("riboflavin", 1.26),
        ("gasoline", 2.09),
        ("trim32", 1.07),
        ("colon_alon", 1),
        ("leukemia_golub", 1),
    ],
)
def test_never_worse_than_matching_pursuit(data, name, least_ratio):
    X, y = (data(name)[key].astype(float) for key in "Xy")
    supports = {k: solve_sparse(X, y, k, fit_intercept=True).support for k in range(1, 16)}
    ratios = [truth.pursuit_rss(X, y, k) / truth.rss(X, y, s, True) for k, s in supports.items()]
    assert min(ratios) >= 1 - 1e-9
    assert np.exp(np.mean(np.log(ratios))) >= least_ratio


def test_hitters_from_its_csv_to_the_published_bic_choice(data_folder):
    frame = pd.read_csv(data_folder / "Hitters.csv")
    with pytest.raises(TypeError, match=r"'League'.*'Division'.*'NewLeague'"):
        sparse_path(frame.drop(columns="Salary"), frame["Salary"], 10)
    frame = pd.get_dummies(frame, drop_first=True, prefix_sep="")
    with pytest.raises(ValueError, match=r"y\[0\] is NaN or missing"):
        sparse_path(frame.drop(columns="Salary"), frame["Salary"], 10)
    X, y = frame.dropna().drop(columns="Salary"), frame["Salary"].dropna()
    path, published = (
        sparse_path(X, y, 19, fit_intercept=True),
        "AtBat Hits Walks CRBI PutOuts DivisionW",
    )
    assert_allclose(2 * 263 * path.losses[1:], HITTERS)
    assert X.columns[path.best("bic").support].tolist() == published.split()
    assert (
        IHTRegressor(criterion="bic").fit(X, y).get_feature_names_out().tolist()
        == published.split()
    )


@pytest.mark.parametrize(
    "name", ["riboflavin", "gasoline", "trim32", "colon_alon", "leukemia_golub"]
)
def test_a_path_is_as_good_as_single_solves(data, name):
    X, y = (data(name)[key] for key in "Xy")
    options = {"fit_intercept": True, "loss": "logistic" if "_" in name else "squared"}
    alone = [solve_sparse(X, y, k, **options).loss for k in range(11)]
    assert (sparse_path(X, y, 10, **options).losses <= np.array(alone) * (1 + 1e-9)).all()


def test_separable_leukemia_gives_usable_probabilities(data):
    X, y = (data("leukemia_golub")[key] for key in "Xy")
    assert IHTClassifier(1).fit(X, y).score(X, y) == 1
    model = IHTClassifier(3).fit(X, y)
    assert model.results_[0].status is Status.REGULARIZED
    assert model.score(X, y) == 1
    assert model.predict_proba(X).min() > 1e-9
