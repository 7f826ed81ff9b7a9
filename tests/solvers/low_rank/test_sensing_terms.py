"""solve_low_rank with no rank, an intercept, complex data, psd=True, and X in any units."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.sparse.linalg import aslinearoperator
from scipy.special import expit

from fastiht import datasets, solve_low_rank
from fastiht._kernels.jacobian import jacobian, solve_normal
from tests import truth

SHAPE = (18, 18)
FORMS = {
    "plain": lambda X, g: X,
    "uniform": lambda X, g: g.random(X.shape) + 0 * X,
    "mean": lambda X, g: X + 1e5,
    "means": lambda X, g: X + 1e3 * g.normal(size=SHAPE),
    "lines": lambda X, g: X * np.outer(*10 ** g.uniform(-2, 2, (2, 18))),
    "entries": lambda X, g: X * 10 ** g.uniform(-2, 2, SHAPE),
    "one entry": lambda X, g: X * (1 + 1e3 * np.eye(1, 324, 7).reshape(SHAPE)),
    "both": lambda X, g: (X + 100) * g.lognormal(size=SHAPE),
}


def draw(form="plain", seed=0, imaginary=0, psd=False, n=300, rank=2):
    generator = np.random.default_rng(seed)

    def normal(*shape):
        return generator.normal(size=(*shape, 2)) @ [1, imaginary]

    left = normal(18, rank)
    coef = left @ (left if psd else normal(18, rank)).T.conj()
    X = FORMS[form](normal(n, *SHAPE), generator)
    return X, np.tensordot(X, coef), coef, normal(n)


def error(result, coef):
    return np.linalg.norm(result.coef - coef) / np.linalg.norm(coef)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("imaginary", [0, 1j])
@pytest.mark.parametrize("psd", [False, True])
@pytest.mark.parametrize("rank", [2, None])
@pytest.mark.parametrize("intercept", [0, 50])
def test_exact_recovery_whatever_the_means_and_scales(form, imaginary, psd, rank, intercept):
    X, y, coef, _ = draw(form, 0, imaginary, psd)
    y = y + (intercept := intercept * (1 + imaginary))
    result = solve_low_rank(X, y, rank, psd=psd, fit_intercept=bool(intercept))
    assert error(result, coef) < 1e-6
    assert result.factors.s.size == 2
    assert_allclose(result.predict(X), y, atol=1e-6 * np.abs(y).max())
    assert result.intercept == pytest.approx(intercept, abs=1e-6 * np.abs(y).max())


@pytest.mark.parametrize("form", ["uniform", "mean", "means"])
def test_a_mean_costs_few_sweeps(form):
    X, y, *_ = draw(form)
    assert solve_low_rank(X, y, 2).n_sweeps < 40


@pytest.mark.parametrize("form", ["mean", "one entry"])
def test_an_operator_shows_its_mean_and_is_solved_in_time_without_its_scales(form):
    X, y, coef, _ = draw(form, n=600)
    result = solve_low_rank(aslinearoperator(X.reshape(600, -1)), y, 2, shape=SHAPE, max_iter=9000)
    assert error(result, coef) < 1e-4
    assert form != "mean" or result.n_iter < 40


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("options", [{}, {"l2": 0.01}, {"nuclear": 0.05}, {"fit_intercept": True}])
def test_noisy_fits_reach_the_minimum_that_lies_near_the_truth(form, options):
    X, y, coef, noise = draw(form, 1)
    y = y + noise * np.median(X.std(axis=0))

    def objective(result):
        s = result.factors.s
        assert result.loss == pytest.approx(np.mean((result.predict(X) - y) ** 2) / 2, rel=1e-5)
        return result.loss + options.get("l2", 0) * s @ s / 2 + options.get("nuclear", 0) * s.sum()

    best = solve_low_rank(X, y, 2, init=coef, tol=1e-7, **options)
    assert objective(solve_low_rank(X, y, 2, **options)) < 1.0001 * objective(best)


@pytest.mark.parametrize("form", ["plain", "mean", "lines", "entries"])
@pytest.mark.parametrize("imaginary", [0, 1j])
@pytest.mark.parametrize("intercept", [False, True])
def test_full_rank_is_least_squares(form, imaginary, intercept):
    X, y, _, noise = draw(form, 2, imaginary, n=60)
    X, y = X[:, :3, :4], noise + y / np.abs(y).max()
    columns = np.column_stack([X.reshape(60, 12), np.ones((60, int(intercept)))])
    norms = np.linalg.norm(columns, axis=0)
    expected = columns / norms @ np.linalg.lstsq(columns / norms, y, 1e-15)[0]
    result = solve_low_rank(X, y, 3, fit_intercept=intercept, tol=1e-8)
    assert_allclose(result.predict(X), expected, atol=1e-4)


@pytest.mark.parametrize("imaginary", [0, 1j])
def test_psd_at_full_rank_solves_the_convex_problem(imaginary):
    X, _, _, y = draw(seed=3, imaginary=imaginary, n=80)
    A, expected = (X := X[:, :5, :5]).reshape(80, 25), np.zeros((5, 5))
    for _ in range(2000):
        gradient = ((A @ expected.ravel() - y) @ A.conj()).reshape(5, 5) / 400
        values, vectors = np.linalg.eigh(expected - (gradient + gradient.T.conj()) / 2)
        expected = vectors * values.clip(0) @ vectors.T.conj()
    result = solve_low_rank(X, y, 5, psd=True, tol=1e-8)
    assert_allclose(result.coef, expected, atol=1e-5)
    assert_allclose(result.factors.Vt, result.factors.U.T.conj(), atol=1e-12)


def test_psd_gives_zero_for_a_negative_matrix_and_takes_any_start():
    X, y, coef, _ = draw(psd=True, n=3000)
    assert np.linalg.norm(solve_low_rank(X, -y, 2, psd=True).coef) < 0.3 * np.linalg.norm(coef)
    for init in -coef, coef + np.eye(18, k=1), solve_low_rank(X, y, 3):
        assert error(solve_low_rank(X, y, 2, psd=True, init=init), coef) < 1e-6


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        lambda X: X.astype(np.complex64),
        lambda X: X.reshape(300, -1),
        lambda X: scipy.sparse.csr_array(X.reshape(300, -1)),
        lambda X: aslinearoperator(X.reshape(300, -1)),
    ],
)
@pytest.mark.parametrize("kind", ["plain", "uniform"])
def test_any_form_of_a_complex_X(form, kind):
    X, y, coef, _ = draw(kind, imaginary=1j)
    result = solve_low_rank(form(X), y + 2j, shape=SHAPE, fit_intercept=True)
    assert error(result, coef) < 1e-5
    assert_allclose(result.predict(form(X)), y + 2j, atol=1e-3)
    assert solve_low_rank(form(X), y, 2, shape=SHAPE, init=result).n_iter < 30


def test_a_real_X_with_a_complex_y_and_a_bad_complex_entry():
    X, _, coef, _ = draw(imaginary=1j)
    assert error(solve_low_rank(X.real, np.tensordot(X.real, coef), 2), coef) < 1e-6
    X[4, 2, 3] = np.nan
    with pytest.raises(ValueError, match=r"X\[4, 2, 3\] is NaN"):
        solve_low_rank(X, np.ones(300))


@settings(max_examples=20)
@given(seed=st.integers(0, 10**6), rank=st.integers(1, 6), condition=st.sampled_from([1, 1e3]))
def test_exact_data_give_their_rank(seed, rank, condition):
    X, y, coef = datasets.make_low_rank(
        4 * rank * 50, (22, 28), rank, condition=condition, noise=0, seed=seed
    )
    result = solve_low_rank(X, y)
    assert (result.factors.s.size, error(result, coef) < 1e-6) == (rank, True)


@pytest.mark.parametrize("form", ["plain", "mean", "entries"])
def test_with_noise_the_chosen_rank_does_as_well_as_the_true_one(form):
    ratios = []
    for seed in range(5):
        X, y, coef, noise = draw(form, seed)
        y = y + 8 * noise * np.median(X.std(axis=0))
        ratios.append(error(solve_low_rank(X, y), coef) / error(solve_low_rank(X, y, 2), coef))
    assert np.median(ratios) < 1


@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("correlate", [lambda X: X + 5 * X[::-1, :1, :1], lambda X: X.cumsum(1)])
def test_correlated_entries_hide_no_factor(correlate, noise):
    X, _, coef, errors = draw(n=600)
    X, coef = correlate(X), coef - coef.mean(axis=0)
    result = solve_low_rank(X, np.tensordot(X, coef) + noise * errors)
    assert (result.factors.s.size, error(result, coef) < 0.05 * noise + 1e-6) == (2, True)


def test_spectra_with_fewer_rows_than_unknowns_are_still_predicted(data):
    X, y = data("gasoline")["X"][:, :400], data("gasoline")["y"]
    result = solve_low_rank(X[::2], y[::2], shape=(20, 20), fit_intercept=True)
    assert np.std(result.predict(X[1::2]) - y[1::2]) < 0.4 * y.std()


def test_few_exact_measurements_give_their_rank():
    for seed in range(6):
        X, y, coef = datasets.make_low_rank(25, (5, 5), 3, noise=0, seed=seed)
        assert error(solve_low_rank(X, y), coef) < 1e-5


def test_pure_noise_gives_next_to_nothing():
    results = [solve_low_rank(X, noise) for X, _, _, noise in (draw(seed=s) for s in range(20))]
    assert sum(result.factors.s.size for result in results) <= 2
    assert solve_low_rank(draw()[0], np.zeros(300)).factors.s.size == 0


@pytest.mark.parametrize("loss", ["logistic", "poisson"])
@pytest.mark.parametrize("rank", [2, None])
def test_a_likelihood_with_an_intercept_and_an_uncentred_X(loss, rank):
    X, u, coef = datasets.make_low_rank(4000, (6, 7), 2, noise=0)
    y = truth.respond(loss, u - 1, np.random.default_rng(0))
    result = solve_low_rank(X + 1000, y, rank, loss=loss, fit_intercept=True)
    assert (result.factors.s.size, error(result, coef) < 0.2) == (2, True)
    assert result.intercept + 1000 * result.coef.sum() == pytest.approx(-1, abs=0.1)
    assert result.predict(X + 1000).mean() == pytest.approx(y.mean())


@pytest.mark.parametrize("link", truth.LINKS)
def test_an_intercept_through_each_link(link):
    X, u, coef = datasets.make_low_rank(300, (8, 9), 2, noise=0)
    result = solve_low_rank(X, truth.LINKS[link](u + 0.5), link=link, fit_intercept=True)
    assert_allclose(result.coef, coef, atol=1e-5)
    assert result.intercept == pytest.approx(0.5, abs=1e-5)


def test_separable_classes_and_one_class_with_no_rank():
    X, u, coef = datasets.make_low_rank(400, (6, 7), 1, noise=0)
    result = solve_low_rank(X, u > 0, loss="logistic")
    assert np.linalg.norm(result.coef / np.linalg.norm(result.coef) - coef) < 0.2
    assert expit(solve_low_rank(X, 0 * u, loss="logistic", fit_intercept=True).intercept) < 0.01


@pytest.mark.parametrize("rank", [1, None])
def test_one_row_and_a_constant_X(rank):
    X, y, *_ = draw(n=1)
    assert solve_low_rank(X, y, rank, fit_intercept=True).intercept == pytest.approx(y[0])
    result = solve_low_rank(np.ones((20, 3, 4)), np.arange(20), rank)
    assert result.predict(np.ones((1, 3, 4))) == pytest.approx(
        9.5, rel=0.3 if rank is None else 1e-6
    )


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int8])
def test_the_jacobian_and_its_normal_equations(dtype):
    generator = np.random.default_rng(0)
    X = generator.integers(-9, 9, (103, 5, 19)).astype(dtype)
    left, right, centre = (generator.normal(size=shape) for shape in ((2, 5), (2, 19), (5, 19)))
    weight = generator.random(103)
    Z = (X - centre) * weight[:, None, None]
    expected = np.concatenate([right @ Z.mT, left @ Z], axis=2).reshape(103, -1)
    J = jacobian(X.reshape(103, -1), centre, weight, left, right)
    assert_allclose(J, expected, atol=1e-4)
    work = np.zeros((4, 48), np.float32)
    work[0] = gradient = generator.normal(size=48)
    solve_normal(J, 5000.0, 40, work)
    assert_allclose((expected.T @ expected + 5000 * np.eye(48)) @ work[1], gradient, atol=1e-4)
