"""What every fit promises, across designs, losses and constraints."""

import warnings

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import fastiht
from fastiht import Status
from tests import truth
from tests.designs.kinds import DESIGNS

MODELS = {
    "squared": {},
    "tanh": {"link": "tanh"},
    "logistic": {"loss": "logistic"},
    "poisson": {"loss": "poisson"},
}

pytestmark = pytest.mark.usefixtures("route")

across_kinds = pytest.mark.parametrize("kind", DESIGNS)
few = settings(
    max_examples=settings().max_examples // 10,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


class Case:
    """A problem on one kind of design, with terms and a constraint drawn from a seed."""

    def __init__(self, kind, model, seed):
        self.model, self.generator = model, (generator := np.random.default_rng(seed))
        shape = generator.integers(30, 200), generator.integers(8, generator.choice([30, 250]))
        entries = generator.normal(0.3, 2, shape).astype(np.float32).astype(float)
        self.design, self.X = DESIGNS[kind](entries)
        (n, d), self.k = self.X.shape, generator.integers(9)
        signal = self.X[:, generator.choice(d, 3, replace=False)] @ generator.normal(1, 1, 3)
        self.y = truth.respond(model, (signal - signal.mean()) / (signal.std() or 1), generator)
        terms = {
            "fit_intercept": True,
            "sample_weight": generator.integers(0, 4, n) * generator.choice([1, 0.3]),
            "covariates": generator.normal(1, 1, (n, 2)),
            "offset": generator.uniform(-0.3, 0.3, n),
            "groups": generator.permutation(np.arange(d) % max(8, d // 3)),
            "positive": True,
            "l2": 0.05,
        }
        self.terms = {name: term for name, term in terms.items() if generator.random() < 0.4}

    def solve(self, X, rows=slice(None), solver=fastiht.solve_sparse):
        by_row = ("sample_weight", "covariates", "offset")
        terms = {name: t[rows] if name in by_row else t for name, t in self.terms.items()}
        with warnings.catch_warnings(action="ignore", category=fastiht.ConvergenceWarning):
            return solver(X, self.y[rows], self.k, **MODELS[self.model], **terms)

    def check(self, result, k):
        (n, d), terms = self.X.shape, self.terms
        assert np.unique(terms.get("groups", np.arange(d))[result.support]).size <= k
        assert not terms.get("positive") or (result.coef >= 0).all()
        covariates = terms.get("covariates", np.empty((n, 0)))
        u = self.X @ result.coef + result.intercept + covariates @ result.covariate_coef
        losses, slopes = truth.row_losses(self.model, u + terms.get("offset", 0), self.y)
        weights = terms.get("sample_weight", np.ones(n))
        assert result.loss == pytest.approx(np.average(losses, weights=weights), rel=1e-8)
        if result.status is Status.CONVERGED:
            free = np.ones((n, int("fit_intercept" in terms)))
            columns = np.hstack([self.X[:, result.support], covariates, free])
            gradient = slopes * weights @ columns / weights.sum()
            gradient[: result.support.size] += terms.get("l2", 0) * result.coef[result.support]
            assert (np.abs(gradient) <= 1e-6 * np.abs(columns).max(axis=0)).all()


cases = given(model=st.sampled_from(list(MODELS)), seed=st.integers(0, 2**32))


@across_kinds
@few
@cases
def test_a_fit_keeps_its_promises_at_any_column_scale_and_row_order(kind, model, seed):
    case = Case(kind, model, seed)
    case.check(result := case.solve(case.design), case.k)
    (n, d), generator = case.X.shape, case.generator
    scales = np.ones(d) if "l2" in case.terms else 10 ** generator.uniform(-6, 6, d)
    rows = generator.permutation(n)
    twin = case.solve(case.X[rows] * scales, rows)
    assert twin.loss == pytest.approx(result.loss, rel=1e-6)
    if result.loss > 1e-10:  # a perfect fit need not be the only one
        np.testing.assert_allclose(case.X @ (twin.coef * scales), case.X @ result.coef, atol=1e-4)


@across_kinds
@settings(few, max_examples=few.max_examples // 2)
@cases
def test_every_fit_of_a_path_keeps_those_promises(kind, model, seed):
    case = Case(kind, model, seed)
    for k, result in enumerate(case.solve(case.design, solver=fastiht.sparse_path)):
        case.check(result, k)
