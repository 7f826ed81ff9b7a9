"""One-bit measurement and recovery, beside the reference: time, memory, sweeps and error."""

import warnings
from functools import partial
from statistics import geometric_mean

import numpy as np

import fastiht
from fastiht import reference

from .problems import relative_error, sign_problem, unit_signal
from .timing import _Solve, needs, ratio_of_times

SHAPES = {"square": (1000, 1000, 10), "wide": (2000, 20000, 50)}
FLIP = 0.05


def _estimate(module, name, shape):
    warnings.simplefilter("ignore", fastiht.ConvergenceWarning)  # biht cannot fit flipped signs
    X, y, signal = sign_problem(*SHAPES[shape], flip=FLIP)
    return partial(getattr(module, name), X, y, SHAPES[shape][2]), signal


class Estimators(_Solve):
    params = (list(SHAPES), ["passive", "convex", "biht", "recover"])
    param_names = ("shape", "estimator")

    def setup(self, shape, estimator):
        needs("onebit")
        self.prepare(*_estimate(fastiht.onebit, estimator, shape))


class OverReference:
    """fastiht's time over the reference's. `recover` is set against the reference's `biht`."""

    params = (list(SHAPES), ["measure", "passive", "biht", "recover"])
    param_names = ("shape", "function")
    unit = "ratio"

    def setup(self, shape, function):
        needs("onebit")

    def track_time_ratio(self, shape, function):
        if function == "measure":
            X, _, signal = sign_problem(*SHAPES[shape])
            calls = [partial(m.measure, X, signal, flip=FLIP) for m in (fastiht.onebit, reference)]
            return ratio_of_times(*calls)
        theirs = _estimate(reference, function.replace("recover", "biht"), shape)[0]
        return ratio_of_times(_estimate(fastiht.onebit, function, shape)[0], theirs, turns=3)


class Seeded:
    """A design that is never stored."""

    def setup(self):
        needs("onebit")
        self.X, generator = fastiht.GaussianDesign(4000, 50_000), np.random.default_rng(0)
        self.dense, self.sparse = generator.random(50_000), unit_signal(50_000, 20, generator)
        self.y = fastiht.onebit.measure(self.X, self.sparse, flip=FLIP, seed=0)
        self.result = fastiht.onebit.recover(self.X, self.y)

    def time_measure_dense(self):
        fastiht.onebit.measure(self.X, self.dense)

    def time_measure_sparse(self):
        fastiht.onebit.measure(self.X, self.sparse)

    def time_passive(self):
        fastiht.onebit.passive(self.X, self.y)

    def time_recover(self):
        fastiht.onebit.recover(self.X, self.y)

    def track_recover_sweeps(self):
        return self.result.n_sweeps


class Querying:
    params = (["active", "adaptive"],)
    param_names = ("scheme",)

    def setup(self, scheme):
        needs("onebit")
        self.signal = unit_signal(1000, 10, np.random.default_rng(0))
        self._run(scheme)

    def _run(self, scheme, seed=1):
        flips = np.random.default_rng(seed)
        oracle = partial(fastiht.onebit.measure, signal=self.signal, flip=0.1, seed=flips)
        if scheme == "active":
            return fastiht.onebit.active(oracle, 1000, 600, seed=0)
        return fastiht.onebit.adaptive(oracle, 1000, 10, flip=0.1, stages=6, n_start=500, seed=0)

    def time_run(self, scheme):
        self._run(scheme)

    def track_error(self, scheme):
        """A geometric mean, since rounding alone can double the error of one run of `active`."""
        runs = (self._run(scheme, seed) for seed in range(100 if scheme == "active" else 1))
        return geometric_mean(relative_error(run.coef, self.signal) for run in runs)
