"""Paths, likelihoods and the further terms of a model: time, memory, sweeps and error."""

import fastiht

from .problems import model_problem
from .timing import _Solve, needs


class Paths(_Solve):
    params = (["squared", "logistic"], [None, 5])
    param_names = ("loss", "cv")

    def setup(self, loss, cv):
        needs("paths")
        X, y, k, _, coef = model_problem(loss)
        self.prepare(lambda: fastiht.sparse_path(X, y, 2 * k, cv=cv, loss=loss).best(), coef)


class Terms(_Solve):
    params = (["logistic", "poisson", "weights", "covariates", "l2", "positive", "groups"],)
    param_names = ("term",)

    def setup(self, term):
        needs("paths")
        problem = model_problem(term)
        self.prepare(problem.solve, problem.coef)
