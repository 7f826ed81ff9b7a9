"""The cost of a sweep, and the memory of a solve."""

from functools import partial

import numpy as np

import fastiht
from benches.measure import header, peak_bytes, ratio_of_times, row
from fastiht import datasets
from fastiht.designs import as_design


def sweep(seeds):
    """The time of one sweep over that of BLAS `X.T @ r`, as the median of several turns each."""
    kinds = [(dtype, order) for dtype in ("float64", "float32") for order in "CF"]
    header("Workload", *[f"{dtype}, {order}" for dtype, order in kinds])
    for name in ("small", "medium", "wide", "tall"):
        X, y, _ = datasets.make_workload(name, seed=seeds[0])
        row(name, *[_sweep_ratio(X.astype(t, order=o), y.astype(t)) for t, o in kinds])


def memory(seeds):
    """Peak memory beyond X on wide, after a warm-up, as a percentage of X."""
    header("Solver", "Link", "C order", "Fortran order")
    k = datasets.WORKLOADS["wide"][2]
    for link in ("identity", "linear_cosine"):
        X, y, _ = datasets.make_workload("wide", link=link, seed=seeds[0])
        for solver in (fastiht.solve_sparse, fastiht.iht):
            calls = [partial(solver, np.asarray(X, order=o), y, k, link=link) for o in "CF"]
            row(f"`{solver.__name__}`", link, *[100 * peak_bytes(c) / X.nbytes for c in calls])


def _sweep_ratio(X, slope):
    return ratio_of_times(partial(as_design(X).adjoint, slope), partial(np.matmul, X.T, slope))
