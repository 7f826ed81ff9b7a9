import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize, minimize_scalar

from fastiht import GaussianDesign, Status, onebit, reference

products = st.lists(st.integers(-6, 6), min_size=1, max_size=12).map(np.float64)


class Simulated(GaussianDesign):
    """Skips the sweep, by drawing ``X.T @ y / n`` from its limiting distribution."""

    def __init__(self, a, n):
        super().__init__(n, a.size)
        self.a = a

    def sweep(self, vectors):
        return self.a[None]


@given(products, st.floats(0, 7))
def test_passive_meets_its_optimality_conditions(a, gamma):
    result = onebit.passive(a[None], [1], gamma=gamma)
    coef, kept = result.coef, result.coef != 0
    assert (np.abs(a[~kept]) <= gamma * (1 + 1e-10)).all()
    if kept.any():
        multiplier = a @ coef - gamma * np.abs(coef).sum()
        assert_allclose(a[kept] - gamma * np.sign(coef[kept]), multiplier * coef[kept], atol=1e-12)
        assert np.linalg.norm(coef) == pytest.approx(1)
    assert result.status is (Status.CONVERGED if kept.any() else Status.ZERO)


@pytest.mark.parametrize("k", [None, 0, 1, 4, 200])
@pytest.mark.parametrize("seed", range(3))
def test_passive_equals_the_reference(sign_problem, route, k, seed):
    X, y, _ = sign_problem(seed, 150, 200, 4, flip=0.1)
    ours, theirs = onebit.passive(X, y, k), reference.passive(X, y, k)
    assert_allclose(ours.coef, theirs.coef, atol=1e-12)
    assert (ours.gamma, ours.loss) == pytest.approx((theirs.gamma, theirs.loss))
    assert ours.n_sweeps == 1


@pytest.mark.parametrize(
    ("d", "n", "k", "power"),
    [(1000, 1000, 10, 0), (1000, 1000, 34, 1), (10**5, 2000, 5, 0), (10**6, 9000, 6, 1.5)],
)
def test_the_default_threshold_is_near_the_best(sign_problem, d, n, k, power):
    errors = []
    for seed in range(12 if d < 10**6 else 3):
        X, _, signal = sign_problem(seed, 1, d, k, power=power)
        a = 0.7 * signal + X[0] / np.sqrt(n)
        fixed = [onebit.passive(a[None], [1], gamma=c / np.sqrt(n)) for c in np.arange(2, 5, 0.25)]
        defaults = [onebit.passive(Simulated(a, n), np.ones(n), size) for size in (None, k)]
        errors.append([np.linalg.norm(r.coef - signal) for r in defaults + fixed])
    means = np.mean(errors, axis=0)
    assert means[:2].max() < 1.15 * means[2:].min()


def test_a_zero_estimate_says_so(sign_problem):
    result = onebit.passive(*sign_problem(0, 50, 20, 3)[:2], gamma=10)
    assert not result.coef.any()
    assert not result.converged
    assert "the estimate is zero" in repr(result)


@pytest.mark.parametrize("k", [1, 2, 5, 11, 25])
def test_convex_matches_a_general_solver(sign_problem, k):
    X, y, _ = sign_problem(k, 60, 25, 4, flip=0.1)
    a = np.concatenate([y @ X, -y @ X]) / 60  # for the positive and the negative part
    bounds = [{"type": "ineq", "fun": f} for f in (lambda z: 1 - z @ z, lambda z: k**0.5 - z.sum())]
    solved = minimize(
        lambda z: -a @ z, np.zeros(50), bounds=[(0, 1)] * 50, constraints=bounds, tol=1e-13
    )
    result = onebit.convex(X, y, k)
    assert_allclose(result.coef, solved.x[:25] - solved.x[25:], atol=1e-4)
    assert result.loss == pytest.approx(solved.fun, abs=1e-7)


@given(products, st.data())
def test_convex_is_feasible_and_closes_the_duality_gap(a, data):
    k = data.draw(st.integers(0, a.size))
    coef = onebit.convex(a[None], [1], k).coef

    def dual(gamma):
        return np.linalg.norm(np.maximum(np.abs(a) - gamma, 0)) + gamma * np.sqrt(k)

    best = minimize_scalar(dual, bounds=(0, 7), options={"xatol": 1e-9}).fun
    assert np.abs(coef).sum() <= np.sqrt(k) + 1e-9
    assert np.linalg.norm(coef) <= 1 + 1e-12
    assert a @ coef == pytest.approx(best, abs=1e-5)
