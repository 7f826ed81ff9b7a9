"""Each kind of design: the time of a sweep, and a solve's time, memory, sweeps and error."""

import tempfile
from functools import partial

import numpy as np

import fastiht
from fastiht.designs import as_design

from .problems import KINDS, stored_problem
from .timing import _Solve, needs


class Designs(_Solve):
    params = (KINDS,)
    param_names = ("kind",)

    def setup(self, kind):
        needs("designs.backend")
        self.folder = tempfile.TemporaryDirectory()
        X, y, coef = stored_problem(kind, 2000, 16_384, 20, self.folder.name)
        self.prepare(partial(fastiht.solve_sparse, X, y, 20, fit_intercept=True), coef)
        self.design = as_design(X, real_form=True) if np.iscomplexobj(y) else as_design(X)
        self.time_sweep(kind)

    def teardown(self, _):
        self.folder.cleanup()

    def time_sweep(self, _):
        self.design.sweep(np.ones((1, self.design.shape[0])))
