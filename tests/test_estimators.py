import pickle
import sys

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

import fastiht
from fastiht import IHTClassifier, IHTRegressor
from tests import truth

pytestmark = pytest.mark.filterwarnings("ignore:No features were selected")
NAMES = [f"x{j}" for j in range(30)]


@parametrize_with_checks([IHTRegressor(), IHTClassifier(), IHTRegressor(1), IHTClassifier(1)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", [IHTRegressor(), IHTClassifier()], ids=repr)
def test_scikit_learns_check_of_column_names(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize("loss", ["squared", "poisson"])
@pytest.mark.parametrize("choice", [{"n_nonzero_coefs": 3}, {}, {"criterion": "cv", "max_k": 3}])
def test_the_regressor_is_the_function(loss, choice):
    X, y, terms = truth.draw(loss, 0, n=400)
    expected = fastiht.solve_sparse(X, y, 3, loss=loss, **terms)
    del terms["fit_intercept"]
    model = pickle.loads(pickle.dumps(IHTRegressor(loss=loss, **choice).fit(X, y, **terms)))
    assert model.n_nonzero_coefs_ == 3
    assert_allclose(
        [*model.coef_, model.intercept_], [*expected.coef, expected.intercept], atol=1e-7
    )
    del terms["sample_weight"]
    assert_allclose(model.predict(X, **terms), expected.predict(X, **terms), atol=1e-6)


def test_text_labels_and_three_classes():
    generator = np.random.default_rng(0)
    X = pd.DataFrame(generator.standard_normal((600, 30)), columns=NAMES)
    scores = 3 * X[["x4", "x9", "x20"]].to_numpy() + generator.gumbel(size=(600, 3))
    y = pd.Series(np.array(["ant", "bee", "cat"])[scores.argmax(axis=1)], dtype="category")
    model = IHTClassifier().fit(X, y)
    assert model.get_feature_names_out().tolist() == ["x4", "x9", "x20"]
    assert model.coef_.argmax(axis=1).tolist() == [4, 9, 20]
    assert model.score(X, y) > 0.78
    assert IHTClassifier(cv=KFold(2).split(X), max_k=3).fit(X, y).score(X, y) > 0.78
    assert_array_equal(model.classes_[model.predict_proba(X).argmax(axis=1)], model.predict(X))


def test_pipelines_and_a_parallel_grid_search():
    X, y, _ = truth.draw("logistic", 0, n=400)
    pipeline = make_pipeline(StandardScaler(), IHTClassifier())
    grid = {"ihtclassifier__n_nonzero_coefs": [1, 3, 25]}
    search = GridSearchCV(pipeline, grid, scoring="roc_auc", n_jobs=2).fit(X, y)
    assert search.best_estimator_[-1].get_support(indices=True).tolist() == truth.SUPPORT
    X, y, _ = truth.draw("squared", 0)
    assert make_pipeline(IHTRegressor(), Ridge()).fit(X, y)[-1].n_features_in_ == 3


def test_a_design_is_accepted():
    X = fastiht.GaussianDesign(100, 3000)
    y = 2 * X.columns(np.array([77]))[:, 0] + 1
    assert_allclose(IHTRegressor().fit(X, y).predict(X), y)
    assert IHTClassifier().fit(X, y > 1).score(X, y > 1) > 0.95


@pytest.mark.parametrize("estimator", [IHTRegressor, IHTClassifier])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: (np.ma.masked_greater(X, 2), y), r"X\[\d+, \d+\] is masked"),
        (lambda X, y: (X, np.ma.masked_equal(y, 1)), r"y\[\d+\] is masked"),
        (lambda X, y: (pd.DataFrame(X, columns=NAMES).assign(x3="a"), y), "'x3'"),
        (lambda X, y: (pd.DataFrame(X), pd.Series(y)[::-1]), "different indexes"),
        (lambda X, y: (X.T, y), "X.T would fit"),
        (lambda X, y: (np.where(X > 2, np.nan, X), y), r"X\[\d+, \d+\] is NaN"),
        (lambda X, y: (X, np.where(np.arange(y.size) == 5, np.nan, y)), r"y\[5\] is NaN"),
    ],
)
def test_bad_input(estimator, spoil, message):
    with pytest.raises((ValueError, TypeError), match=message):
        estimator().fit(*spoil(*truth.draw("logistic", 0)[:2]))


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA])
def test_a_missing_label_is_named(clean, missing):
    with pytest.raises(ValueError, match=r"y\[59\] is NaN or missing"):
        IHTClassifier().fit(clean.X, pd.Series(["a", "b"] * 29 + ["a", missing], dtype=object))


@pytest.mark.parametrize("estimator", [IHTRegressor, IHTClassifier])
def test_terms_whose_rows_are_in_another_order_than_y(estimator):
    X, y, _ = truth.draw("logistic", 0)
    with pytest.raises(ValueError, match="y and sample_weight have different indexes"):
        estimator().fit(X, pd.Series(y), sample_weight=pd.Series(1 + y)[::-1])


def test_a_missing_extra_is_named(monkeypatch, clean):
    for module in [name for name in sys.modules if name.startswith("fastiht.estimators")]:
        monkeypatch.delitem(sys.modules, module)
    for module in ("sklearn.base", "tqdm.auto"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match="'sklearn' extra"):
        fastiht.IHTRegressor()
    with pytest.raises(ImportError, match="'progress' extra"):
        fastiht.solve_sparse(clean.X, clean.y, 3, progress=True)


@pytest.mark.parametrize("estimator", [IHTRegressor, IHTClassifier])
def test_a_frame_with_no_rows(estimator):
    with pytest.raises(ValueError, match="X is empty"):
        estimator(3).fit(pd.DataFrame(np.empty((0, 20))), np.empty(0, bool))


@pytest.mark.parametrize("estimator", [IHTRegressor, IHTClassifier])
@pytest.mark.parametrize("name", ["offset", "covariates"])
def test_a_term_is_routed_to_score_or_refused(estimator, name):
    generator = np.random.default_rng(0)
    X, term = generator.standard_normal((400, 10)), 5 * generator.standard_normal(400)
    y = 3 * X[:, 4] + term + generator.logistic(size=400)
    y, model = y if estimator is IHTRegressor else y > 0, estimator(1)
    options = {"params": {name: term}, "error_score": "raise"}
    with sklearn.config_context(enable_metadata_routing=True):
        for wrapped in (model, Pipeline([("first", "passthrough"), ("model", model)])):
            assert cross_val_score(wrapped, X, y, **options).mean() > 0.85
        search = GridSearchCV(model, {"n_nonzero_coefs": [0, 1]}).fit(X, y, **{name: term})
        assert search.best_params_ == {"n_nonzero_coefs": 1}
        with pytest.raises(ValueError, match=f"fitted with {name}="):
            cross_val_score(
                model, X, y, scoring="neg_brier_score" if y.dtype == bool else "r2", **options
            )
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        cross_val_score(model, X, y, **options)


def test_an_offset_of_zero_gives_the_rate(clean):
    model = IHTRegressor(3).fit(clean.X, clean.y + 7 * np.arange(60), offset=7 * np.arange(60))
    assert_allclose(model.predict(clean.X, offset=0), clean.y)


@pytest.mark.parametrize("estimator", [IHTRegressor, IHTClassifier])
@pytest.mark.parametrize("cv", [GroupKFold(4), 4])
def test_row_groups_keep_copies_out_of_the_held_out_folds(estimator, cv):
    generator, groups = np.random.default_rng(0), np.arange(240) // 6
    X, y = generator.standard_normal((40, 200))[groups], generator.integers(2, size=40)[groups]
    assert estimator(cv=4, max_k=8).fit(X, y).n_nonzero_coefs_ > 4
    assert estimator(cv=cv, max_k=8).fit(X, y, groups=groups).n_nonzero_coefs_ <= 2
    with sklearn.config_context(enable_metadata_routing=True):
        nested = {"cv": GroupKFold(2), "params": {"groups": groups}, "error_score": "raise"}
        assert cross_val_score(estimator(cv=cv, max_k=2), X, y, **nested).mean() < 0.7
    with pytest.raises(ValueError, match="groups of columns go to the constructor"):
        estimator().fit(X, y, groups=np.arange(200))
