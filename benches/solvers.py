"""The sparse solvers and the reference: time, memory, sweeps and error."""

from functools import partial

import numpy as np

import fastiht
from fastiht import datasets, reference

from .problems import LINK
from .timing import _Solve, ratio_of_times


def _workload(solver, workload, link, **options):
    X, y, truth = datasets.make_workload(workload, link=link, seed=0)
    return partial(solver, X, y, np.count_nonzero(truth), link=link, **options), truth


class SolveSparse(_Solve):
    params = (list(datasets.WORKLOADS), ["identity", LINK])
    param_names = ("workload", "link")

    def setup(self, workload, link):
        self.prepare(*_workload(fastiht.solve_sparse, workload, link))


class LargeSupport(_Solve):
    def setup(self):
        X, y, truth = datasets.make_sparse(4000, 6000, 300, seed=0)
        self.prepare(partial(fastiht.solve_sparse, X, y, 300), truth)


class Thresholding(_Solve):
    params = (["small", "medium", "wide"], ["fastiht", "reference"])
    param_names = ("workload", "implementation")

    def setup(self, workload, implementation):
        solver = {"fastiht": fastiht.iht, "reference": reference.iht}[implementation]
        self.prepare(*_workload(solver, workload, LINK, step=0.1))


class OverReference:
    """fastiht's time over the reference's, which moves less than either between machines."""

    params = (["medium", "wide"], ["iht", "solve_sparse"])
    param_names = ("workload", "solver")
    unit = "ratio"

    def track_time_ratio(self, workload, solver):
        X, y, truth = datasets.make_workload(workload, link=LINK, seed=0)
        ours, theirs = getattr(fastiht, solver), reference.iht
        return ratio_of_times(
            *[partial(f, X, y, np.count_nonzero(truth), link=LINK) for f in (ours, theirs)]
        )


class Search:
    """The further search, on a support with near ties because k is too large."""

    params = (["fast", "auto", "exact"],)
    param_names = ("search",)

    def setup(self, search):
        X, y, _ = datasets.make_sparse(100, 36, 4, correlation=0.9, seed=0)
        self.solve = partial(fastiht.solve_sparse, X, y, 10, search=search)
        self.result = self.solve()

    def time_solve(self, _):
        self.solve()

    def track_loss(self, _):
        return self.result.loss


def timeraw_import():
    return "import fastiht"
