"""Every design behaves as the matrix that it stands for. A new design adds one line to kinds.py."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastiht
from fastiht.designs.device import DeviceArray
from fastiht.designs.wrapped import Wrapped
from tests.designs.kinds import DESIGNS, Products, WithColumns

pytestmark = pytest.mark.usefixtures("route")


@pytest.fixture(params=DESIGNS)
def build(request):
    return DESIGNS[request.param]


def matrix(shape):
    return np.random.default_rng(0).normal(1, 2, shape).astype(np.float32).astype(float)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (37, 23), (5, 3400), (11000, 5)])
def test_products_columns_and_moments(build, shape):
    design, X = build(matrix(shape))
    shape = X.shape
    generator = np.random.default_rng(1)
    coef, vectors = generator.standard_normal(shape[1]), generator.standard_normal((6, shape[0]))
    assert_allclose(design @ coef, X @ coef, atol=1e-10)
    rough = 1e-3 if isinstance(design, DeviceArray) and design.dtype == np.float32 else 1e-10
    assert_allclose(design.adjoint(vectors[0]), vectors[0] @ X, atol=rough)
    for few in (0, 1, 11):
        slope, sparse = (np.where(np.arange(v.size) < few, v, 0)[::-1] for v in (vectors[0], coef))
        assert_allclose(design.sparse_adjoint(slope.copy()), slope @ X, atol=rough)
        assert_allclose(design.sparse_forward(sparse.copy()), X @ sparse, atol=1e-10)
    assert_allclose(design.toarray(), X, atol=1e-12)
    for count in (1, 2, 4, 6):
        assert_allclose(design.sweep(vectors[:count]), vectors[:count] @ X, atol=1e-10)
        assert_allclose(design.sweep(np.float32(vectors[:count])), vectors[:count] @ X, atol=1e-2)

    product, (mean, spread, norm) = design.first_sweep(vectors[0])
    assert_allclose(product, vectors[0] @ X, atol=1e-10)
    assert_allclose(mean, X.mean(axis=0), atol=1e-12)
    assert_allclose(spread, np.linalg.norm(X - X.mean(axis=0), axis=0), atol=1e-12)
    assert_allclose(norm, np.linalg.norm(X, axis=0), atol=1e-12)

    weights = generator.integers(3, size=(2, shape[0])) + np.eye(1, shape[0], shape[0] - 1)
    slopes = weights * vectors[:2]
    for slope, w, (product, moments) in zip(
        slopes, weights, design.weighted_sweep(slopes, weights), strict=True
    ):
        mean = w @ X / w.sum()
        assert_allclose(product, slope @ X, atol=1e-9)
        assert_allclose(moments, [mean, np.sqrt(w @ (X - mean) ** 2), np.sqrt(w @ X**2)], atol=1e-9)

    for count in (0, 1, 7):
        indices = generator.integers(shape[1], size=count)
        (center, scale), out = generator.random((2, count)), np.empty((count, shape[0]))
        design.gather(indices, center, scale, out)
        assert_allclose(out.T, (X[:, indices] - center) * scale, atol=1e-12)
        assert_allclose(design.columns(indices), X[:, indices], atol=1e-12)


@pytest.mark.parametrize("solver", [fastiht.solve_sparse, fastiht.iht])
def test_solvers_give_the_arrays_answer(build, solver):
    design, X = build(np.round(8 * matrix((80, 120)) - 8))
    y = X[:, [3, 50, 111]] @ [1, -1, 2] + 1e-3 * np.cos(np.arange(80))
    result = solver(design, y, 3)
    assert_allclose(result.coef, solver(X, y, 3).coef, atol=1e-9)
    assert_allclose(result.predict(design), X @ result.coef, atol=1e-9)


@pytest.mark.filterwarnings("ignore::fastiht.ConvergenceWarning")
@pytest.mark.parametrize(
    "solve",
    [
        lambda X, y: fastiht.sparse_path(X, y, 3, cv=3, fit_intercept=True).cv_mean[[0, 3]],
        lambda X, y: (
            fastiht.solve_sparse(X, y > y.mean(), 2, loss="logistic", covariates=np.sin(y)).coef
        ),
        lambda X, y: fastiht.solve_low_rank(X, y, 1, shape=(2, 10), tol=1e-9).coef,
        lambda X, y: fastiht.onebit.recover(X, y > y.mean()).coef,
        lambda X, y: fastiht.onebit.passive(X, y > y.mean()).coef,
        lambda X, y: fastiht.onebit.biht(X, y > y.mean(), 3, max_iter=4).coef,
        lambda X, y: fastiht.IHTRegressor().fit(X, y).predict(X),
        lambda X, y: fastiht.IHTRegressor(3).fit_transform(X, y),
    ],
    ids=["path", "logistic", "low rank", "recover", "passive", "biht", "estimator", "transform"],
)
def test_everything_else_gives_the_arrays_answer(build, solve):
    design, X = build(np.round(8 * matrix((80, 20)) - 8))
    y = X[:, [3, 8, 17]] @ [1, -1, 2] + 1e-2 * np.cos(np.arange(80))
    assert_allclose(solve(design, y), solve(X, y), rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"adjoint": lambda self, slope: 1.1 * slope @ self.matrix}, "adjoint does not match"),
        ({"adjoint": lambda self, slope: slope}, r"must have shape \(20,\), got \(60,\)"),
        ({"adjoint": lambda self, slope: np.full(20, np.nan)}, r"adjoint\(slope\)\[0\] is NaN"),
        ({"forward": lambda self, coef: self.matrix @ coef + 0j}, "complex"),
        ({"feature_names": ["a"]}, "1 feature_names for 20 columns"),
        ({"__init__": lambda self, matrix: None}, "shape must be a tuple"),
    ],
)
def test_a_faulty_subclass_is_refused(clean, fault, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fastiht.solve_sparse(type("Faulty", (Products,), fault)(clean.X), clean.y, 3)


def test_a_subclass_with_a_nan_gets_its_position(clean):
    X = clean.X.copy()
    X[7, 3] = np.nan
    with pytest.raises(ValueError, match=r"X\[7, 3\] is NaN"):
        fastiht.iht(WithColumns(X), clean.y, 3)


def test_the_public_class_has_only_what_the_manual_names():
    public = {name for name in dir(fastiht.Design) if not name.startswith("_")}
    assert public == {"forward", "adjoint", "columns", "toarray", "dtype", "feature_names"}


@pytest.mark.parametrize("kind", [Products, WithColumns])
def test_a_subclass_may_use_any_other_name(clean, kind):
    design, ours = kind(clean.X), {*dir(Wrapped), *vars(Wrapped(kind(clean.X))), "name"}
    for name in ours - {*dir(fastiht.Design), "shape"}:
        setattr(design, name, "the user's own")
    assert_allclose(fastiht.solve_sparse(design, clean.y, 3).coef, clean.coef, atol=1e-10)
    assert_allclose(fastiht.iht(design, clean.y, 3).predict(design), clean.y, atol=1e-4)
    assert_allclose(fastiht.IHTRegressor().fit(design, clean.y).coef_, clean.coef, atol=1e-10)
    assert_allclose(design @ clean.coef, clean.y)
    assert_allclose(design.toarray(), clean.X)
    assert_allclose(design.columns(np.array([4, 2])), clean.X[:, [4, 2]])
