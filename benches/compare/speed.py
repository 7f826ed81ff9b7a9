"""Solvers timed through their public calls."""

from collections import defaultdict
from functools import partial

import numpy as np

import fastiht
from benches.compare import peers
from benches.measure import AtItsBest, header, relative_error, row, seconds
from fastiht import datasets, reference

LINK = "linear_cosine"
COLUMNS = ("Workload", "Solver", "Time (ms)", "× fastiht", "Loss", "Reaches its loss", "Error")


def linear(seeds):
    """Medians over the seeds. fastiht has X in C order, and each peer has its best setting."""
    header(*COLUMNS)
    for name in datasets.WORKLOADS:
        rivals = {
            "scikit-learn `OrthogonalMatchingPursuit`": peers.omp,
            "scikit-learn `orthogonal_mp`": peers.omp_function,
            "abess": peers.abess,
            "skglm MCP": peers.mcp,
        }
        _table(name, None, rivals, seeds)


def nonlinear(seeds):
    """The same, through the `linear_cosine` link."""
    header(*COLUMNS)
    for name in ("small", "medium", "wide"):
        _table(name, LINK, {"skscope `ScopeSolver`": partial(peers.scope, link=LINK)}, seeds)


def thresholding(seeds):
    """`iht` on nonlinear wide with step 0.1. Medians over the seeds."""
    header("tol", "Iterations", "Sweeps", "Time (ms)", "Reference (ms)", "Ratio", "Difference")
    k, runs = datasets.WORKLOADS["wide"][2], defaultdict(list)
    baseline = AtItsBest(lambda X, y, tol: reference.iht(X, y, k, step=0.1, link=LINK, tol=tol))
    for seed in seeds:
        X, y, _ = datasets.make_workload("wide", link=LINK, seed=seed)
        for tol in (1e-6, 0):
            solve = partial(fastiht.iht, X, y, k, step=0.1, link=LINK, tol=tol)
            solve()
            (ours, result), (theirs, expected) = seconds(solve, 1), baseline(X, y, tol)
            difference = np.abs(result.coef - expected.coef).max()
            runs[tol].append(
                (
                    result.n_iter,
                    result.n_sweeps,
                    1e3 * ours,
                    1e3 * theirs,
                    theirs / ours,
                    difference,
                )
            )
    for tol, figures in runs.items():
        row(tol, *np.median(figures, axis=0).tolist())


def _table(name, link, rivals, seeds):
    k, runs = datasets.WORKLOADS[name][2], defaultdict(list)
    f = peers.LINKS[link][0] if link else np.positive
    timers = {label: AtItsBest(solve) for label, solve in rivals.items()}
    for seed in seeds:
        X, y, truth = datasets.make_workload(name, link=link, seed=seed)
        solve = partial(fastiht.solve_sparse, X, y, k, link=link)
        solve()
        ours, result = seconds(solve)
        timed = {"fastiht": (ours, result.coef)}
        for label, timer in timers.items():
            size = peers.good_penalty(X, y, truth) if timer.solve is peers.mcp else k
            timed[label] = timer(X, y, size)
        for label, (time, coef) in timed.items():
            loss = np.mean((f(X @ coef) - y) ** 2) / 2
            reaches = loss <= 1.001 * result.loss
            runs[label].append(
                (1e3 * time, time / ours, loss, relative_error(coef, truth), reaches)
            )
    for label, figures in runs.items():
        time, ratio, loss, error, _ = np.median(figures, axis=0).tolist()
        reached = f"{sum(run[-1] for run in figures)} of {len(figures)}"
        row(name, label, time, ratio, f"{loss:.4f}", reached, error)
