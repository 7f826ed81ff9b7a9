"""Seeded test problems."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy.sparse

from fastiht._inputs.options import as_choice, as_count, as_number, as_rank, as_shape, as_sparsity
from fastiht._types import Factors, Floats
from fastiht.links import IDENTITY, Link, as_link

__all__ = [
    "WORKLOADS",
    "Problem",
    "make_completion",
    "make_low_rank",
    "make_sparse",
    "make_toeplitz",
    "make_workload",
]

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
    """A design with n rows, its n measurements, and the true coefficients."""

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
    size = as_sparsity(k, as_count(d, "d", least=1))

    def coefficients(generator: "np.random.Generator", d: int) -> Floats:
        coef, support = np.zeros(d), generator.choice(d, size, replace=False)
        coef[support] = generator.choice([-1, 1], size) * generator.uniform(0.5, 1.5, size)
        return coef

    return _draw(n, d, coefficients, correlation, link, noise, seed)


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
    size = as_sparsity(k, as_count(d, "d", least=1))

    def coefficients(generator: "np.random.Generator", d: int) -> Floats:
        return np.pad(generator.uniform(0, 1, size), (0, d - size))

    return _draw(n, d, coefficients, correlation, link, noise, seed)


def make_low_rank(
    n: int,
    shape: tuple[int, int],
    rank: int,
    *,
    condition: float = 1.0,
    correlation: float = 0.0,
    link: str | Link | None = None,
    noise: float | None = None,
    seed: int = 0,
) -> Problem:
    """Draw ``y[i] = f(sum(X[i] * coef)) + noise`` for X of shape (n, m1, m2).

    ``coef`` has random singular vectors, and singular values that fall geometrically from 1 to
    1 / ``condition``. ``correlation`` links the entries of each flattened X[i]; the paper uses 0.5.
    The other parameters are those of `make_sparse`.

    Examples
    --------
    >>> from fastiht import datasets
    >>> X, y, coef = datasets.make_low_rank(50, (4, 6), 2, condition=10)
    >>> X.shape, np.linalg.svd(coef).S.round(3)
    ((50, 4, 6), array([1. , 0.1, 0. , 0. ]))
    """
    sides = as_shape(shape)
    size, ratio = as_rank(rank, sides), _as_condition(condition)

    def coefficients(generator: "np.random.Generator", _: int) -> Floats:
        return _low_rank_factors(generator, sides, size, ratio).toarray().ravel()

    X, y, coef = _draw(n, sides[0] * sides[1], coefficients, correlation, link, noise, seed)
    return Problem(X.reshape(-1, *sides), y, coef.reshape(sides))


def make_completion(
    n: int, shape: tuple[int, int], rank: int, *, condition: float = 1.0, seed: int = 0
) -> tuple[scipy.sparse.csr_array, Factors]:
    """Draw n noiseless entries of a low-rank matrix, without forming it.

    Each row gets an equal share of the entries, at random columns. Return them as a sparse matrix,
    and the true ``U, s, Vt``, which are as in `make_low_rank` but scaled for entries near 1.

    Examples
    --------
    >>> from fastiht import datasets
    >>> observed, (U, s, Vt) = datasets.make_completion(500, (40, 30), 2)
    >>> observed.nnz, U.shape
    (500, (40, 2))
    """
    n, (m1, m2) = as_count(n, "n", least=1), as_shape(shape)
    size, ratio = as_rank(rank, (m1, m2)), _as_condition(condition)
    if n > m1 * m2:
        raise ValueError(f"n must be at most {m1 * m2} for shape {(m1, m2)}, got {n}")
    _check_bytes(12 * n + 8 * (m1 + m2) * (size + 1), "the entries and factors")
    generator = np.random.default_rng(as_count(seed, "seed"))
    U, s, Vt = _low_rank_factors(generator, (m1, m2), size, ratio)
    s = s * math.sqrt(m1 * m2 / (s @ s or 1))
    starts = (np.arange(m1 + 1) * n // m1).astype(np.int32 if n < 2**31 else np.int64)
    columns, values, right = np.empty(n, np.int32), np.empty(n), Vt.T * s
    for i, (first, stop) in enumerate(pairwise(starts.tolist())):
        columns[first:stop] = chosen = np.sort(generator.choice(m2, stop - first, replace=False))
        values[first:stop] = right[chosen] @ U[i]
    return scipy.sparse.csr_array((values, columns, starts), (m1, m2)), Factors(U, s, Vt)


def _as_condition(condition: float) -> float:
    if as_number(condition, "condition") < 1:
        raise ValueError(f"condition must be at least 1, got {condition}")
    return float(condition)


def _low_rank_factors(
    generator: "np.random.Generator", shape: tuple[int, int], rank: int, condition: float
) -> Factors:
    U, V = (np.linalg.qr(generator.standard_normal((side, rank)))[0] for side in shape)
    return Factors(U, np.geomspace(1, 1 / condition, rank), V.T)


def _check_bytes(size: int, what: str) -> None:
    if size > _MOST_BYTES:
        raise ValueError(f"{what} would take {size / 2**40:.3g} TiB; the limit is 1")


def _draw(
    n: int,
    d: int,
    coefficients: Callable[["np.random.Generator", int], Floats],
    correlation: float,
    link: str | Link | None,
    noise: float | None,
    seed: int,
) -> Problem:
    n, d, function = as_count(n, "n", least=1), as_count(d, "d", least=1), as_link(link)
    deviation = None if noise is None else as_number(noise, "noise")
    if as_number(correlation, "correlation") >= 1:
        raise ValueError(f"correlation must be below 1, got {correlation}")
    _check_bytes(8 * n * d, f"X of shape ({n}, {d})")
    generator = np.random.default_rng(as_count(seed, "seed"))
    X, coef = _correlated_rows(generator, n, d, correlation), coefficients(generator, d)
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
