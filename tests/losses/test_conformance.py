"""Every loss is what it declares. A new loss adds its truth here, or the first test fails."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, ndtr

from fastiht._kernels import links as kernels
from fastiht._views.rows import Rows
from fastiht.losses import LOSSES, as_loss
from fastiht.losses.signs import SignNoise

N = 12
generator = np.random.default_rng(0)
U, OFFSET = generator.normal(0, 1, (2, N))
WEIGHTS = np.arange(N) % 4.0
COUNTS, NOISY = generator.poisson(np.exp(2 * U)) + 0.0, 3 * generator.normal(U)
# For each model: y, and the log likelihood of y at u.
TRUTH = {
    ("squared", None): (NOISY, stats.norm.logpdf),
    ("squared", "softplus"): (NOISY, lambda y, u: stats.norm.logpdf(y, np.logaddexp(0, u))),
    ("logistic", None): (1.0 * (NOISY > 0), lambda y, u: stats.bernoulli.logpmf(y, expit(u))),
    ("poisson", None): (COUNTS, lambda y, u: stats.poisson.logpmf(y, np.exp(u))),
}


class Case:
    """A loss on some weighted rows, beside each of those rows' true loss."""

    def __init__(self, model, weights, offset):
        (y, self.likelihood), self.rows = TRUTH[model], Rows(N, weights)
        self.loss = as_loss(*model, y, offset).on(self.rows.select, self.rows.root)
        self.y, self.u = self.rows.select(y), self.rows.select(U)
        self.offset = 0 if offset is None else self.rows.select(offset)
        self.root = self.rows.restrict(np.ones(N))
        self.at = self.root * self.u / self.loss.scale

    def row_losses(self, predictor):
        """Return each wℓ, up to a constant, for a predictor in the solvers' units."""
        u = predictor * self.loss.scale / self.root + self.offset
        return -self.likelihood(self.y, u) * (self.root / self.loss.scale) ** 2


@pytest.fixture(params=TRUTH, ids=str)
def model(request):
    return request.param


@pytest.fixture(params=[(None, None), (WEIGHTS, OFFSET)], ids=["plain", "weights and offset"])
def case(request, model):
    return Case(model, *request.param)


def test_every_loss_is_covered():
    assert {name for name, _ in TRUTH} == set(LOSSES)


def test_deviance_slopes_and_curvatures_are_the_likelihoods(case):
    point, zero, h = case.loss.evaluate(case.at), 0 * case.at, 1e-4 / case.loss.scale
    below, at, above = (case.row_losses(case.at + step) for step in (-h, 0, h))
    fall = case.loss.evaluate(zero).deviance - point.deviance
    assert fall == pytest.approx(2 * (case.row_losses(zero) - at).sum())
    assert_allclose(point.slope, (above - below) / (2 * h), rtol=1e-6, atol=1e-8)
    if case.loss.is_quadratic or case.loss.only_link:  # otherwise it is the Gauss-Newton part
        assert_allclose(point.weight**2, (above - 2 * at + below) / h**2, rtol=1e-3)
    assert case.loss.is_quadratic == (point.weight == 1).all()


def test_the_held_out_score_is_the_weighted_mean_loss(case):
    rise = (case.row_losses(2 * case.at) - case.row_losses(case.at)).mean() * case.loss.scale**2
    assert case.loss.score(2 * case.u) - case.loss.score(case.u) == pytest.approx(rise)


def test_the_misfit_is_the_profile_likelihood(model):
    case = Case(model, None, None)
    deviances = np.array([case.loss.evaluate(c * case.at).deviance for c in (0, 1)])
    if model[0] == "squared":
        residuals = [case.y - case.loss.link.f(c * U) for c in (0, 1)]
        logs = [stats.norm.logpdf(r, 0, np.sqrt(np.mean(r * r))).sum() for r in residuals]
    else:
        logs = [case.likelihood(case.y, c * U).sum() for c in (0, 1)]
    assert_allclose(np.diff(case.loss.misfit(deviances, N)), -2 * np.diff(logs))
    assert abs(np.diff(case.loss.dispersed_misfit(deviances, N, None))) <= 2.001 * abs(
        np.diff(logs)
    )


def test_a_loss_that_can_separate_has_rows_that_gain_without_end(case):
    loss = case.loss
    outward = loss.outward(np.ones(case.y.size))
    assert loss.can_separate == outward.any()
    deviances = [loss.evaluate(far * outward * case.root).deviance for far in (3, 6, 12)]
    assert not loss.can_separate or (np.diff(deviances) < 0).all()


def by_quadrature(log_likelihood, mean, variance):
    nodes = mean + np.sqrt(variance) * np.linspace(-12, 12, 20_001)[:, None]
    logs = log_likelihood(nodes) - np.square(nodes - mean) / variance / 2
    shares = np.exp(logs - logs.max(axis=0))
    middle = np.average(nodes, 0, shares)
    tilted = np.average(np.square(nodes - middle), 0, shares)
    return (middle - mean) / variance, (1 - tilted / variance) / variance


@pytest.mark.parametrize("variance", [0.01, 2])
def test_moments_under_a_gaussian(case, variance):
    variances = np.full(case.y.size, variance)
    with np.errstate(divide="ignore"):
        expected = by_quadrature(lambda nodes: -case.row_losses(nodes), case.at, variances)
    assert_allclose(case.loss.gaussian_moments(case.at, variances), expected, rtol=2e-3, atol=1e-4)


def test_moments_of_noisy_signs():
    variances = np.full(N, 0.5)
    expected = by_quadrature(lambda nodes: np.log(0.1 + 0.8 * ndtr(nodes / 0.3)), U, variances)
    assert_allclose(SignNoise(0.1, 0.09).learn(U, variances, np.empty(0)), expected, atol=1e-9)


def test_the_fused_kernels_know_a_loss_by_its_code_and_no_other(model):
    loss, found = Case(model, None, None).loss, np.zeros((3, N))
    kernels.fused_rows(np.eye(N), U, loss.code, loss.y, *found, 0, N)
    assert_allclose(found[2], loss.evaluate(U).slope)
    for unknown in (-3, len(kernels.LINK_NAMES)):
        with pytest.raises(ValueError, match="has this code"):
            kernels.fused_rows(np.eye(N), U, unknown, loss.y, *found, 0, N)
