import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import KFold, LeaveOneOut, StratifiedKFold

import fastiht
from fastiht import Status, datasets, solve_sparse, sparse_path
from fastiht._kernels import products
from tests import truth

MODELS = {
    "squared": {},
    "logistic": {"loss": "logistic"},
    "poisson": {"loss": "poisson"},
    "tanh": {"link": "tanh"},
}


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    "extra", [{}, {"l2": 0.01}, {"positive": True}, {"groups": np.arange(30) // 2}]
)
def test_each_size_is_the_single_solve(route, model, extra):
    X, y, terms = truth.draw(model, 0, n=400)
    options = terms | MODELS[model] | extra
    path = sparse_path(X, y, 14, **options)
    assert len(list(path)) == 15
    for k, result in enumerate(path):
        alone = solve_sparse(X, y, k, **options)
        assert result.converged
        assert result.loss == pytest.approx(alone.loss, rel=1e-8 if k <= 2 else 1e-2)
        predictor = result.linear_predictor(
            X, covariates=terms["covariates"], offset=terms["offset"]
        )
        losses = truth.row_losses(model, predictor, y)[0]
        assert path.losses[k] == pytest.approx(np.average(losses, weights=terms["sample_weight"]))
        assert_array_equal(path.coefs[k], result.coef)
        assert path.intercepts[k] == result.intercept
    assert "positive" in extra or path.best_k() == 3


@pytest.mark.parametrize("search", ["auto", "exact"])
def test_small_paths_match_brute_force(search):
    X, y, _ = datasets.make_sparse(30, 12, 5, correlation=0.9, seed=3)
    path = sparse_path(X, y, 12, fit_intercept=True, search=search)
    rss = np.array([truth.best_rss(X, y, k, True) for k in range(13)])
    assert_allclose(60 * path.losses, rss)
    assert_allclose(path.bic, 30 * np.log(rss / rss[0]) + np.arange(13) * np.log(30), atol=1e-9)


@pytest.mark.parametrize("model", ["squared", "tanh"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("splitter", [KFold(4), KFold(25)], ids=["together", "in batches"])
def test_cv_equals_separate_fits_on_each_folds_own_rows(route, model, order, splitter):
    X, y, terms = truth.draw(model, 2)
    X[:8, 20], X[8:, 20] = 1e9, 3  # constant in one fold, where it must not be chosen
    X[:, 21] += 1e6
    path = sparse_path(np.asarray(X, order=order), y, 3, cv=splitter, **terms, **MODELS[model])
    scores = []
    for train, test in splitter.split(X):
        rows = {name: value if value is True else value[train] for name, value in terms.items()}
        held_out = {name: terms[name][test] for name in ("covariates", "offset")}
        fits = [solve_sparse(X[train], y[train], k, **rows, **MODELS[model]) for k in (0, 3)]
        errors = [np.square(fit.predict(X[test], **held_out) - y[test]) / 2 for fit in fits]
        scores.append(np.average(errors, axis=1, weights=terms["sample_weight"][test]))
    tolerance = 1e-7 if model == "squared" else 1e-2
    assert_allclose(path.cv_mean[[0, 3]], np.mean(scores, axis=0), rtol=tolerance)
    errors = np.std(scores, axis=0, ddof=1) / np.sqrt(len(scores))
    assert_allclose(path.cv_se[[0, 3]], errors, rtol=5 * tolerance)


def test_screening_sees_no_held_out_rows():
    generator = np.random.default_rng(0)
    path = sparse_path(
        generator.standard_normal((100, 20_000)), generator.normal(size=100), 10, cv=5
    )
    assert path.losses[10] < 0.3 * path.losses[0] < 0.3 * path.cv_mean[10]
    assert path.best_k("ebic") == 0


def test_all_sizes_and_folds_share_a_few_sweeps():
    X, y, coef = datasets.make_sparse(600, 5000, 15, correlation=0.5, seed=0)
    path = sparse_path(X, y, 40, cv=5, fit_intercept=True)
    assert path.n_sweeps <= 7
    assert_array_equal(path.best("ebic").support, coef.nonzero()[0])
    assert 15 <= path.best_k() == path.cv_mean.argmin() <= 17
    assert (np.diff(path.losses) <= 0).all()


@pytest.mark.parametrize(("n", "d"), [(30, 1000), (200, 256)])
def test_the_default_chooses_nothing_from_noise_however_long_the_path(n, d):
    def chosen(generator):
        X, y = generator.standard_normal((n, d)), generator.standard_normal(n)
        return sparse_path(X, y, min(n, 40), fit_intercept=True, search="fast").best_k()

    assert sum(chosen(np.random.default_rng(seed)) > 0 for seed in range(20)) <= 2


def test_overdispersed_counts_are_not_overfitted():
    generator = np.random.default_rng(0)
    X = generator.standard_normal((400, 300))
    y = generator.poisson(generator.gamma(2, 20 * np.exp(0.6 * X[:, 7])))
    path = sparse_path(X, y, 20, loss="poisson", fit_intercept=True)
    assert 1 <= path.best_k() <= 2
    assert path.best_k("bic") == 20


@pytest.mark.parametrize("k", [2, 60])
def test_a_path_with_no_limit_ends_soon_after_the_signal(k):
    X, y, _ = datasets.make_sparse(3000, 1500, k, seed=0)
    path = sparse_path(X, y)
    assert path.best_k() == k
    assert path.max_k <= 3 * k + 12


@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize("values", [[10], [1, 5], [1e20], [0.01, 0.02]])
def test_weights_and_copies_add_no_evidence(loss, values):
    X, y, _ = truth.draw(loss, 0, n=500, d=600)
    options, weights = {"loss": loss, "fit_intercept": True}, np.resize(values, 500)
    path = sparse_path(X, y, sample_weight=weights, **options)
    assert path.best().support.tolist() == truth.SUPPORT
    if weights.dtype.kind == "i":
        repeated = sparse_path(X.repeat(weights, axis=0), y.repeat(weights), 3, **options)
        assert_allclose(repeated.ebic, path.ebic[:4], rtol=1e-6)


def test_a_table_of_frequencies_counts_every_observation():
    generator = np.random.default_rng(0)
    X = generator.integers(2, size=(20_000, 4))
    y = truth.respond("logistic", 0.3 * X[:, 2], generator)
    table, counts = np.unique(np.column_stack([X, y]), axis=0, return_counts=True)
    trials, options = counts.reshape(16, 2).sum(axis=1), {"loss": "logistic", "fit_intercept": True}
    for path in [
        sparse_path(table[:, :4], table[:, 4], sample_weight=counts, **options),
        sparse_path(table[::2, :4], counts[1::2] / trials, sample_weight=trials, **options),
    ]:
        assert_allclose(path.bic, sparse_path(X, y, **options).bic, atol=1e-5)
        assert path.best().support.tolist() == [2]


def test_rates_in_any_unit_and_a_dense_signal():
    X, y, _ = truth.draw("poisson", 0)
    assert sparse_path(X, y / 100, loss="poisson", fit_intercept=True).best_k() == 3
    assert sparse_path(X[:100], X[:100].sum(axis=1) + y[:100] / 100).best_k() == 30


def test_a_perfect_fit_ends_the_growth(clean, route):
    path = sparse_path(clean.X, clean.y, 20, cv=3)
    assert [path.best_k(name) for name in ("ebic", "bic", "cv")] == [3, 3, 3]
    assert_allclose(path[20].coef, clean.coef, atol=1e-12)


def test_only_the_separable_sizes_are_regularized(clean):
    path = sparse_path(clean.X, clean.y > 0, 6, loss="logistic", cv=StratifiedKFold(3))
    assert [result.status for result in path] == [Status.CONVERGED] * 3 + [Status.REGULARIZED] * 4
    assert path.best_k("ebic") == 3
    assert np.isfinite(path.cv_mean).all()


@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson"])
def test_trivial_paths(clean, loss):
    y = (clean.y > 0).astype(float)
    assert len(sparse_path(clean.X, y, 0, loss=loss, cv=2)) == 1
    assert sparse_path(clean.X, 0 * y, 3, loss=loss, cv=2, fit_intercept=True).best_k() == 0
    assert sparse_path(0 * clean.X, y, 3, loss=loss, cv=2).best_k() == 0
    assert np.isfinite(sparse_path(clean.X[:1], y[:1], 3, loss=loss).ebic).all()
    assert np.isfinite(
        sparse_path(clean.X[:4], y[:4], 9, loss=loss, cv=LeaveOneOut()).cv_mean
    ).all()


@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_the_choice_is_the_same_at_any_scale(scale):
    X, y, _ = truth.draw("squared", 0)
    plain, scaled = (sparse_path(s * X, s * y, 8, cv=3, fit_intercept=True) for s in (1, scale))
    assert_allclose(scaled.ebic, plain.ebic, atol=1e-8)
    assert_allclose(scaled.cv_se / scale**2, plain.cv_se)


def test_any_design_and_thread_count_give_the_same_path(route):
    design = fastiht.GaussianDesign(150, 400)
    X = design.toarray()
    y = X[:, [3, 50, 111]] @ [1, -1, 2] + np.cos(np.arange(150))
    expected = sparse_path(X, y, 3, cv=3, fit_intercept=True)
    for stored in (design, X.astype(np.float32)):
        assert_allclose(
            sparse_path(stored, y, 3, cv=3, fit_intercept=True).cv_mean, expected.cv_mean
        )
    with fastiht.threads(1):
        assert_array_equal(sparse_path(X, y, 3, cv=3, fit_intercept=True).cv_mean, expected.cv_mean)


def test_a_path_is_frozen_pickles_and_keeps_names(clean):
    path = pickle.loads(
        pickle.dumps(sparse_path(pd.DataFrame(clean.X).add_prefix("x"), clean.y, 5))
    )
    best = path.best()
    assert best.feature_names[best.support].tolist() == ["x2", "x7", "x15"]
    assert repr(path).startswith("Path(max_k=5, ebic picks 3")
    assert path.cv_mean is None
    with pytest.raises(ValueError, match="read-only"):
        path.losses[0] = 0
    with pytest.raises(IndexError, match="sizes from 0 to 5"):
        path[6]
    with pytest.raises(ValueError, match="needs a path that was fitted with cv="):
        path.best("cv")
    with pytest.raises(ValueError, match="criterion must be one of"):
        path.best("aic")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_k": 21}, "max_k must be at most the number of columns"),
        ({"cv": 1}, "cv must be at least 2"),
        ({"cv": 61}, "cv must be at most 60"),
        ({"cv": True}, "cv must be a whole number"),
        ({"cv": "loo"}, "cv must be a number of folds"),
        ({"cv": []}, "cv gives no splits"),
        ({"cv": [0, 1] * 30}, "split 0 of cv must be a pair"),
        ({"cv": [([0, 1], [60])]}, "test rows of split 0 of cv must be positions from 0 to 59"),
        ({"cv": [([], [0])]}, "split 0 of cv has no training rows"),
    ],
)
def test_bad_arguments(clean, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        sparse_path(clean.X, clean.y, **{"max_k": 3, **options})


def test_a_nan_is_named_even_in_a_row_that_no_fold_trains_on(clean):
    X = clean.X.copy()
    X[7, 3] = np.nan
    with pytest.raises(ValueError, match=r"X\[7, 3\] is NaN"):
        sparse_path(X, clean.y, 3, cv=3, sample_weight=np.arange(60) != 7)


@pytest.mark.parametrize("function", [sparse_path, solve_sparse, fastiht.iht])
def test_progress_is_shown_only_on_request(clean, capsys, function):
    function(clean.X, clean.y, 3)
    assert capsys.readouterr() == ("", "")
    function(clean.X, clean.y, 3, progress=True)
    assert "loss=" in capsys.readouterr().err


@pytest.mark.parametrize("ties", [False, True])
def test_every_pass_over_X_is_counted(monkeypatch, ties):
    X, y, _ = datasets.make_sparse(300, 2000, 4, seed=0)
    passes, reduce = [], products._reduce
    monkeypatch.setattr(products, "_reduce", lambda A, *a: passes.append(A.size) or reduce(A, *a))
    path = sparse_path(X, y.round() if ties else y, 8, cv=3)
    assert path.n_sweeps == passes.count(X.size)
