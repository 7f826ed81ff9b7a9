"""Built-in links are right, and a user's link is checked."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastiht import Link
from fastiht.links import as_link
from tests import truth


@pytest.mark.parametrize("name", truth.LINKS)
def test_values_and_derivatives(name):
    link, f, u = as_link(name), truth.LINKS[name], np.linspace(-8, 8, 100).reshape(4, 25)
    assert_allclose(link.f(u), f(u), rtol=1e-11)
    assert_allclose(link.derivative(u), (f(u + 1e-5) - f(u - 1e-5)) / 2e-5, rtol=1e-6, atol=1e-10)


def test_the_tails_neither_overflow_nor_cancel():
    assert_allclose(as_link("softplus").f([-50, 1e4]), [math.exp(-50), 1e4])
    assert_allclose(as_link("sigmoid").f([-1e4, -50, 1e4]), [0, math.exp(-50), 1])
    assert_allclose(as_link("tanh").derivative([-1e4, 30]), [0, 4 * math.exp(-60)])


def in_place(u):
    u *= 2
    return u


@pytest.mark.parametrize(
    "link",
    [
        Link(np.arctan, lambda u: 1 / (1 + u**2)),
        Link(lambda u: -u, lambda u: np.full(u.shape, -1)),
        Link(lambda u: np.clip(u, -2, 2), lambda u: abs(u) < 2),
        Link(lambda u: np.maximum(u, 0), lambda u: u >= 0),
        Link(lambda u: 1e-9 * np.tanh(u), lambda u: 1e-9 / np.cosh(u) ** 2),
        Link(in_place, lambda u: 2 + 0 * u),
    ],
)
def test_a_users_link_recovers_the_signal(solve, clean, link):
    result = solve(clean.X, link.f(clean.y.copy()), 3, link=link)
    assert_allclose(result.coef, clean.coef, atol=1e-7)


@pytest.mark.parametrize(
    "link",
    [
        Link(lambda u: np.tanh(u.astype(np.float32)), lambda u: 1 - np.tanh(u) ** 2),
        Link(lambda u: 1e9 + u, np.ones_like),
        Link(lambda u: np.tanh(300 * u), lambda u: 300 / np.cosh(300 * u) ** 2),
        Link(lambda u: 2 * u + np.cos(u), lambda u: 2 - np.sin(u)),
        Link(truth.LINKS["sigmoid"], lambda u: (s := truth.LINKS["sigmoid"](u)) * (1 - s)),
    ],
)
def test_the_check_passes_right_links_that_are_hard_to_difference(link):
    assert link.check(np.outer([-1, 1], np.logspace(-14, 7, 16)).ravel()) is None


@pytest.mark.parametrize(
    ("link", "message"),
    [
        (Link(np.tanh, np.cos), "derivative does not match"),
        (Link(np.sinh, lambda u: 1.01 * np.cosh(u)), "derivative does not match"),
        (Link(np.sinh, lambda u: np.cosh(np.clip(u, -3.5, 3.5))), "derivative does not match"),
        (Link(np.log1p, lambda u: 1 / (1 + u)), "f returned NaN"),
        (Link(lambda u: np.where(abs(u) < 3.5, u, np.nan), np.ones_like), "f returned NaN"),
        (Link(np.tanh, np.sqrt), "derivative returned NaN"),
        (Link(np.cbrt, lambda u: np.cbrt(u) ** -2 / 3), "infinite at u = 0"),
        (Link(np.sum, np.ones_like), r"f returned shape \(\)"),
        (Link(np.tanh, lambda u: u[:, None]), "derivative returned shape"),
        (Link(lambda u: u + 0j, np.ones_like), "f must return real numbers"),
        (Link(math.tanh, np.ones_like), "must map a whole array"),
    ],
)
def test_a_faulty_link_is_refused(solve, clean, link, message):
    with pytest.raises((ValueError, TypeError), match=message):
        solve(clean.X, np.sinh(clean.y), 3, link=link)


def test_a_link_needs_two_callables():
    with pytest.raises(TypeError, match="derivative must be callable"):
        Link(np.tanh, 1.0)
