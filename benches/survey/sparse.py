"""`solve_sparse` on arrays: sizes, sparsities, noise, correlations and further terms."""

from functools import partial

import numpy as np
import scipy.signal

import fastiht
from benches.designs import signal
from benches.survey import rivals
from benches.survey.timing import Cell, odd

LINKS = {
    "tanh": fastiht.Link(np.tanh, lambda u: 1 - np.tanh(u) ** 2),
    "user": fastiht.Link(lambda u: u + np.arctan(u), lambda u: 1 + 1 / (1 + u * u)),
}

_LOOP = 1000


def draw(generator, n, d, k, *, snr=10, columns="independent", dtype=float, order="C"):
    """Return X, the predictor of k nonzeros, and noise at this signal-to-noise ratio."""
    X = generator.standard_normal((n, d) if order == "C" else (d, n), dtype)
    X = X if order == "C" else X.T
    if columns == "equicorrelated":
        X += generator.standard_normal((n, 1))
    elif columns == "low rank plus noise":
        X += generator.standard_normal((n, 10)) @ generator.standard_normal((10, d)) / 2
    elif columns == "Toeplitz":
        X = np.asarray(scipy.signal.lfilter([0.6], [1, -0.8], X), order=order)
    support = (coef := signal(d, k, generator)).nonzero()[0]
    mean = X[:, support] @ coef[support]
    return X, mean, generator.normal(0, np.sqrt(np.mean(mean**2) / snr), n)


def fit_cell(X, y, k, note="", named_link=None, **terms):
    """Return the cell of one `solve_sparse` call."""
    ours = terms | {"link": named_link} if named_link else terms
    solve = partial(fastiht.solve_sparse, X, y, k, **ours)
    order = "C" if X.flags.c_contiguous else "F"
    return Cell(
        f"{X.shape[0]} × {X.shape[1]}, f{X.itemsize}{order}, k = {k}{note}",
        X,
        solve,
        partial(rivals.for_fit, X, y.astype(X.dtype), k, **terms),
        rivals.scorer(X, y, k, **terms),
        partial(solve, search="fast"),
    )


def _linear(generator, n, d, k, *, asked=1.0, spread=1.4, **options):
    n, d, k = odd(generator, n, spread), odd(generator, d, spread), _about(generator, k)
    options = {"order": generator.choice(["C", "F"])} | options
    X, mean, noise = draw(generator, n, d, k, **options)
    return fit_cell(X, mean + noise, round(asked * k), "" if asked == 1 else f" of {k}")


def _with_term(generator, term, columns="independent"):
    n, d, k = odd(generator, 1000), odd(generator, 6000), _about(generator, 16)
    X, mean, noise = draw(generator, n, d, k, columns=columns, order=generator.choice(["C", "F"]))
    unit = mean / mean.std()
    if term in LINKS:
        y = LINKS[term].f(unit) + generator.normal(0, 0.1, n)
        return fit_cell(X, y, k, named_link="tanh" if term == "tanh" else None, link=LINKS[term])
    if term in ("logistic", "poisson"):
        classes = generator.logistic(3 * unit) > 0
        y = classes if term == "logistic" else generator.poisson(np.exp(unit))
        return fit_cell(X, y.astype(float), k, loss=term, fit_intercept=True)
    if term == "positive":
        mean = X @ np.abs(signal(d, k, generator))
    elif term == "groups":
        k, groups = k // 2, np.arange(d) // 4
        mean = X @ (signal(d // 4 + 1, k, generator)[groups] * generator.standard_normal(d))
    covariates = generator.standard_normal((n, 5))
    terms = {
        "intercept": {"fit_intercept": True},
        "weights": {"sample_weight": generator.uniform(0.2, 2, n)},
        "covariates": {"covariates": covariates},
        "groups": {"groups": np.arange(d) // 4},
        "positive": {"positive": True},
        "l2": {"l2": 0.01},
    }[term]
    extra = {"intercept": 3, "covariates": covariates.sum(axis=1)}.get(term, 0)
    return fit_cell(X, mean + noise + extra, k, **terms)


def _loop(generator, n, d, k):
    """A simulation study, with a new X for each solve."""
    n, d = odd(generator, n), odd(generator, d)
    Xs, means, noises = zip(*(draw(generator, n, d, k) for _ in range(_LOOP)), strict=True)
    ys = np.add(means, noises)

    def each(solve):
        return lambda Xs: [solve(X, y, k) for X, y in zip(Xs, ys, strict=True)]

    def loss(fits):
        fitted = [X @ getattr(fit, "coef", fit) for X, fit in zip(Xs, fits, strict=True)]
        return np.square(fitted - ys).sum() / np.square(ys).sum()

    peers = {"OMP": rivals.peers.omp_function, "abess": rivals.peers.abess}
    return Cell(
        f"{_LOOP} of {n} × {d}, k = {k}",
        None,
        partial(each(fastiht.solve_sparse), Xs),
        lambda: {name: (Xs, each(solve)) for name, solve in peers.items()},
        loss,
        partial(each(partial(fastiht.solve_sparse, search="fast")), Xs),
    )


def _about(generator, k):
    return k if k in (1, 1000) else round(k * 1.25 ** generator.uniform(-1, 1))


def _cell(n, d, k, **options):
    return partial(_linear, n=n, d=d, k=k, **options)


CELLS = {
    "size: tiny": _cell(50, 100, 3, spread=1.02),
    "size: 0.5 MB": _cell(150, 400, 6),
    "size: 4 MB": _cell(300, 1700, 12),
    "size: 20 MB, float32": _cell(700, 7000, 20, dtype=np.float32),
    "size: 40 MB, tall": _cell(10_000, 500, 20),
    "size: 100 MB, square": _cell(3500, 3500, 40),
    "size: 200 MB, few rows": _cell(300, 80_000, 8),
    "size: 400 MB, float32, C": _cell(2500, 40_000, 40, dtype=np.float32, order="C"),
    "size: 400 MB, F": _cell(2500, 20_000, 40, order="F"),
    "size: 4 GB": _cell(5000, 100_000, 40, spread=1.02),
    **{f"k: {k}": _cell(max(500, 12 * k), 6000, k) for k in (1, 3, 10, 30, 100, 300)},
    "k: 1000": _cell(7000, 10_000, 1000, spread=1.1),
    **{f"noise: SNR {snr:g}": _cell(1000, 6000, 20, snr=snr) for snr in (0.5, 2, 100)},
    "noise: none": _cell(1000, 6000, 20, snr=np.inf),
    "asked: 3k, small": _cell(150, 400, 6, asked=3),
    "asked: 3k": _cell(1000, 6000, 20, asked=3),
    "asked: k / 3, small": _cell(150, 400, 12, asked=1 / 3),
    "asked: k / 3": _cell(1000, 6000, 30, asked=1 / 3),
    **{
        f"columns: {columns}{size}": _cell(*shape, columns=columns)
        for columns in ("equicorrelated", "low rank plus noise", "Toeplitz")
        for size, shape in ((", small", (150, 400, 6)), ("", (1200, 8000, 25)))
    },
    **{
        f"term: {term}": partial(_with_term, term=term)
        for term in (
            *("intercept", "weights", "covariates", "groups", "positive", "l2"),
            *("logistic", "poisson", *LINKS),
        )
    },
    **{
        f"term: {term}, Toeplitz": partial(_with_term, term=term, columns="Toeplitz")
        for term in ("groups", "positive", "logistic")
    },
    "loop: tiny": partial(_loop, n=50, d=100, k=3),
    "loop: small": partial(_loop, n=100, d=250, k=6),
}
