"""The sparse solvers and the reference: time, memory, sweeps and error."""

from functools import partial

import numpy as np

import fastiht
from fastiht import datasets, reference

from .measure import peak_bytes, ratio_of_times, relative_error

LINK = "linear_cosine"


class _Measured:
    """The four figures of a solve. A subclass's ``setup`` calls `prepare`."""

    def prepare(self, solver, workload, link=None, **options):
        self.X, self.y, self.truth = datasets.make_workload(workload, link=link, seed=0)
        self.arguments = self.X, self.y, np.count_nonzero(self.truth)
        self.solve = partial(solver, *self.arguments, link=link, **options)
        self.result = self.solve()  # this also compiles

    def time_solve(self, *_):
        self.solve()

    def track_peak_memory(self, *_):
        return peak_bytes(self.solve)

    def track_sweeps(self, *_):
        return self.result.n_sweeps

    def track_error(self, *_):
        return relative_error(self.result.coef, self.truth)

    track_peak_memory.unit = "bytes"
    track_sweeps.unit = "sweeps"
    track_error.unit = "relative error"


class SolveSparse(_Measured):
    params = (list(datasets.WORKLOADS), ["identity", LINK])
    param_names = ("workload", "link")

    def setup(self, workload, link):
        self.prepare(fastiht.solve_sparse, workload, link)


class Thresholding(_Measured):
    params = (["small", "medium", "wide"], ["fastiht", "reference"])
    param_names = ("workload", "implementation")

    def setup(self, workload, implementation):
        solver = {"fastiht": fastiht.iht, "reference": reference.iht}[implementation]
        self.prepare(solver, workload, LINK, step=0.1)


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
    """The further search, on a support that is contested because k is too large."""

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
