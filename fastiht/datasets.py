"""Seeded test problems."""

import math
from typing import NamedTuple

import numpy as np

from fastiht._inputs.options import as_choice, as_count, as_number, as_sparsity
from fastiht._types import Floats
from fastiht.links import IDENTITY, Link, as_link

__all__ = ["WORKLOADS", "Problem", "make_sparse", "make_toeplitz", "make_workload"]

#: The benchmark problems, as ``name: (n, d, k, correlation)``.
WORKLOADS = {
    "small": (200, 256, 10, 0.5),
    "medium": (500, 5000, 20, 0.0),
    "wide": (2000, 20000, 50, 0.0),
    "correlated": (2000, 20000, 50, 0.9),
    "tall": (20000, 1000, 30, 0.7),
}
_SIGNAL_TO_NOISE = 10
_MOST_BYTES = 2**40
_BLOCK_ENTRIES = 2**20


class Problem(NamedTuple):
    """A design of shape (n, d), its n measurements, and the d true coefficients."""

    X: Floats
    y: Floats
    coef: Floats


def make_sparse(
    n: int,
    d: int,
    k: int,
    *,
    correlation: float = 0.0,
    link: str | Link | None = None,
    noise: float | None = None,
    seed: int = 0,
) -> Problem:
    """Draw ``y = f(X @ coef) + noise`` with a random support.

    The k nonzeros have random signs, and magnitudes uniform on [0.5, 1.5].

    Parameters
    ----------
    n, d, k : int
        The numbers of rows, columns and nonzeros. X may take up to 1 TiB.
    correlation : float
        Rows are standard Gaussian, and columns i and j have this correlation to the power |i − j|.
        From 0 up to, but not including, 1.
    link : str or Link, optional
        The function f; the identity by default.
    noise : float, optional
        The standard deviation of the Gaussian noise. By default a linear problem has a
        signal-to-noise ratio of 10 in variance, and any other has unit noise.
    seed : int
        The same seed gives the same problem.

    Examples
    --------
    >>> from fastiht import datasets
    >>> X, y, coef = datasets.make_sparse(50, 200, 4, seed=1)
    >>> X.shape, y.shape, len(coef.nonzero()[0])
    ((50, 200), (50,), 4)
    """
    return _draw(n, d, k, correlation, link, noise, seed, leading=False)


def make_workload(name: str, *, link: str | Link | None = None, seed: int = 0) -> Problem:
    """Draw one of the benchmark problems in `WORKLOADS` with `make_sparse`.

    Examples
    --------
    >>> from fastiht import datasets
    >>> datasets.make_workload("small", link="linear_cosine").X.shape
    (200, 256)
    """
    n, d, k, correlation = WORKLOADS[as_choice(name, "name", WORKLOADS)]
    return make_sparse(n, d, k, correlation=correlation, link=link, seed=seed)


def make_toeplitz(
    n: int = 1000,
    d: int = 256,
    k: int = 10,
    *,
    correlation: float = 0.95,
    link: str | Link | None = "linear_cosine",
    noise: float | None = 1.0,
    seed: int = 0,
) -> Problem:
    """Draw the sparse test problem of Zhang, Yang and Wang.

    The first k coefficients are uniform on [0, 1], so their columns are strongly correlated.
    The parameters are those of `make_sparse`.

    Examples
    --------
    >>> from fastiht import datasets
    >>> datasets.make_toeplitz(k=3).coef.nonzero()[0]
    array([0, 1, 2])
    """
    return _draw(n, d, k, correlation, link, noise, seed, leading=True)


def _draw(
    n: int,
    d: int,
    k: int,
    correlation: float,
    link: str | Link | None,
    noise: float | None,
    seed: int,
    leading: bool,
) -> Problem:
    n, d = as_count(n, "n", least=1), as_count(d, "d", least=1)
    k, function = as_sparsity(k, d), as_link(link)
    deviation = None if noise is None else as_number(noise, "noise")
    if as_number(correlation, "correlation") >= 1:
        raise ValueError(f"correlation must be below 1, got {correlation}")
    if 8 * n * d > _MOST_BYTES:
        raise ValueError(
            f"X of shape ({n}, {d}) would take {8 * n * d / 2**40:.3g} TiB; the limit is 1"
        )
    generator = np.random.default_rng(as_count(seed, "seed"))

    X = _correlated_rows(generator, n, d, correlation)
    coef = np.zeros(d)
    if leading:
        support = np.arange(k)
        coef[support] = generator.uniform(0, 1, k)
    else:
        support = generator.choice(d, k, replace=False)
        coef[support] = generator.choice([-1, 1], k) * generator.uniform(0.5, 1.5, k)
    # Unlike BLAS, einsum gives the same bits at any thread count.
    mean = function.evaluate(np.einsum("ij,j->i", X, coef))[0]
    if deviation is None:
        deviation = math.sqrt(np.mean(mean**2) / _SIGNAL_TO_NOISE) if function is IDENTITY else 1.0
    return Problem(X, mean + deviation * generator.standard_normal(n), coef)


def _correlated_rows(
    generator: "np.random.Generator", n: int, d: int, correlation: float
) -> Floats:
    """Draw each row as a stationary autoregression, in place."""
    X = generator.standard_normal((n, d))
    if correlation:
        from scipy.signal import lfilter  # it would double the time to import fastiht

        innovation = math.sqrt(1 - correlation**2)
        X[:, 0] /= innovation
        for block in np.array_split(X, min(n, 1 + X.size // _BLOCK_ENTRIES)):
            block[:] = lfilter([innovation], [1, -correlation], block)
    return X
