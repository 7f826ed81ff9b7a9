"""The low-rank solvers and their kernels, beside the reference and LAPACK."""

from functools import partial

import numpy as np

import fastiht
from fastiht import datasets, reference
from fastiht.designs import as_design

from .problems import LINK, SENSING, relative_error
from .timing import _Solve, needs


class Sensing(_Solve):
    params = (list(SENSING), ["solve_low_rank", "iht", "reference"])
    param_names = ("problem", "solver")

    def setup(self, problem, solver):
        needs("low_rank")
        X, y, truth = datasets.make_low_rank(*SENSING[problem], link=LINK, seed=0)
        solve = {
            "solve_low_rank": fastiht.solve_low_rank,
            "iht": partial(fastiht.iht, step=0.1),
            "reference": partial(reference.iht, step=0.1),
        }[solver]
        self.prepare(partial(solve, X, y, SENSING[problem][2], link=LINK), truth)


class Completion(_Solve):
    params = ([1, 100],)
    param_names = ("condition",)

    def setup(self, condition):
        needs("low_rank")
        observed, factors = datasets.make_completion(500_000, (3000, 3000), 10, condition=condition)
        self.prepare(partial(fastiht.complete_matrix, observed, 10), factors.toarray())


class NoisyCompletion(_Solve):
    params = (["ratings", "table"],)
    param_names = ("kind",)

    def setup(self, kind):
        needs("_solvers.low_rank.variational")
        entries, shape = (150_000, (1000, 5000)) if kind == "ratings" else (50_000, (2000, 30))
        observed, factors = datasets.make_completion(entries, shape, 5, condition=5)
        observed.data += 3 + np.random.default_rng(0).normal(0, 0.5, entries)
        self.prepare(partial(fastiht.complete_matrix, observed), factors.toarray() + 3)


class Gradient:
    params = (["fused", "numpy"],)
    param_names = ("implementation",)

    def setup(self, implementation):
        needs("low_rank")
        X, y, coef = datasets.make_low_rank(*SENSING["100 × 100"], seed=0)
        flat, coef = X.reshape(len(X), -1), coef.ravel()
        fused = partial(as_design(flat).fused_sweep, coef, 0, y)
        self.call = fused if implementation == "fused" else lambda: flat.T @ (flat @ coef - y)
        self.call()

    def time_gradient(self, _):
        self.call()


class Projection:
    """Rank 10 of a matrix whose singular values fall as 1 / j."""

    params = ([200, 1000], ["cold", "warm", "lapack"])
    param_names = ("side", "method")

    def setup(self, side, method):
        needs("svd")
        generator = np.random.default_rng(0)
        U, V = (np.linalg.qr(generator.standard_normal((side, side)))[0] for _ in "UV")
        before = U / np.arange(1, side + 1) @ V.T
        self.A = before + 0.01 * before.std() * generator.standard_normal(before.shape)
        self.call = {
            "cold": partial(fastiht.randomized_svd, self.A, 10),
            "warm": partial(fastiht.randomized_svd, self.A, 10, start=V.T[:10]),
            "lapack": partial(np.linalg.svd, self.A, full_matrices=False),
        }[method]

    def time_projection(self, *_):
        self.call()

    def track_error(self, *_):
        U, s, Vt = self.call()
        return relative_error(U[:, :10] * s[:10] @ Vt[:10], self.A)
