"""The quality of the answers, on simulated and on real data."""

import os
from functools import partial
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

import fastiht
from benches.compare import peers
from benches.measure import header, relative_error, row, seconds
from fastiht import datasets

DATA = Path(os.environ.get("FASTIHT_DATA", "../shared/data"))


def recovery(seeds):
    """Against a fit on the true support. Errors are relative, and medians over the problems."""
    header("Problem", "Loss no higher", "Error", "True support's error", "`ScopeSolver`'s error")
    first = seeds[0]
    for name, (_, _, k, _) in datasets.WORKLOADS.items():
        _recovery_row(
            name, partial(datasets.make_workload, name), k, None, range(first, first + 20)
        )
    many = range(first, first + 200)
    _recovery_row("Toeplitz, zero start", datasets.make_toeplitz, 10, "linear_cosine", many)
    _recovery_row("Toeplitz, random start", datasets.make_toeplitz, 10, "linear_cosine", many, True)
    draw = partial(datasets.make_sparse, 300, 500, 8, link="tanh", noise=0.05)
    _recovery_row("`tanh`, 300 × 500", draw, 8, "tanh", many)


def real_data(_):
    """Each peer's residual sum of squares over fastiht's, for k = 1 … 15 with an intercept."""
    if not DATA.is_dir():
        print(f"Skipped: there is no folder {DATA}. Set FASTIHT_DATA.")
        return
    header("Data", "Solver", "Geometric mean", "Smallest", "Median time (ms)", "Longest (ms)")
    for name in ("riboflavin", "gasoline", "trim32"):
        with np.load(DATA / f"{name}.npz") as file:
            X, y = file["X"].astype(float), file["y"].astype(float)
        standardized = (X - X.mean(axis=0)) / X.std(axis=0)
        solvers = {
            "fastiht": partial(_coef, X, y, search="auto"),
            'fastiht, `search="fast"`': partial(_coef, X, y, search="fast"),
            "abess": partial(peers.abess, X, y, intercept=True),
            "OMP, standardised": partial(peers.omp, standardized, y, intercept=True),
        }
        ours = None
        for label, solve in solvers.items():
            solve(2)
            runs = [seconds(partial(solve, k), 0.05) for k in range(1, 16)]
            rss = np.array([_rss(standardized[:, coef != 0], y - y.mean()) for _, coef in runs])
            ours = rss if ours is None else ours
            times, ratios = 1e3 * np.array([time for time, _ in runs]), rss / ours
            figures = np.exp(np.log(ratios).mean()), ratios.min(), np.median(times), times.max()
            row(name, label, *map(float, figures))


def _coef(X, y, k, search):
    return fastiht.solve_sparse(X, y, k, fit_intercept=True, search=search).coef


def _rss(columns, y):
    return np.sum((y - columns @ np.linalg.lstsq(columns, y)[0]) ** 2)


def _recovery_row(label, draw, k, link, seeds, random_start=False):
    f = peers.LINKS[link][0] if link else np.positive
    wins, errors = 0, []
    for seed in seeds:
        X, y, truth = draw(seed=seed)
        init = (
            np.random.default_rng([seed, 1]).standard_normal(truth.size) if random_start else None
        )
        result = fastiht.solve_sparse(X, y, k, link=link, init=init)
        columns, oracle = X[:, truth != 0], np.zeros(truth.size)
        fit = least_squares(lambda c, A=columns, y=y: f(A @ c) - y, truth[truth != 0], ftol=1e-13)
        oracle[truth != 0] = fit.x
        wins += result.loss <= fit.cost / y.size * (1 + 1e-9)
        estimates = [result.coef, oracle] + ([peers.scope(X, y, k, link)] if link == "tanh" else [])
        errors.append([relative_error(estimate, truth) for estimate in estimates])
    medians = [*np.median(errors, axis=0).tolist(), ""][:3]
    row(label, f"{wins} of {len(seeds)}", *medians)
