"""Measuring time and memory, for asv and the report alike."""

import importlib
import math
import os
import statistics
import time
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from .problems import relative_error

# BLAS threads spin for a while after a call, and would slow whoever is timed next.
REST = 0.2


def seconds(call, spend=0.3, rest=REST):
    """Return the median time of as many calls as fit in ``spend`` seconds, and the last answer."""
    time.sleep(rest)
    times = []
    while sum(times) < spend:
        start = time.perf_counter()
        answer = call()
        times.append(time.perf_counter() - start)
    return statistics.median(times), answer


def ratio_of_times(ours, theirs, turns=7):
    """Return the median ratio of two times. The calls take turns, since memory bandwidth drifts."""
    ours()
    return statistics.median(seconds(ours, 0.1)[0] / seconds(theirs, 0.1)[0] for _ in range(turns))


def peak_bytes(call, warm=False):
    """Return the most memory that a call holds at once. The kernels allocate none of their own."""
    if not warm:
        call()
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def private_bytes():
    """Return Linux's count of this process's resident memory that no file backs."""
    _, resident, shared, *_ = map(int, Path("/proc/self/statm").read_text().split())
    return (resident - shared) * os.sysconf("SC_PAGE_SIZE")


class AtItsBest:
    """Times a peer with the memory order and thread count that suited its first problem.

    It tries no further setting once one has taken over four times the ``bar`` that it must beat.
    """

    def __init__(self, solve, spend=0.3, rest=REST, bar=math.inf):
        self.solve, self._spend, self._rest, self._bar = solve, spend, rest, bar
        self.setting = None

    def __call__(self, X, *arguments):
        orders = "FC" if isinstance(X, np.ndarray) else [None]
        settings = [(order, threads) for threads in (1, None) for order in orders]
        runs = {}
        for order, threads in [self.setting] if self.setting else settings:
            call = partial(self.solve, np.asarray(X, order=order) if order else X, *arguments)
            with threadpool_limits(threads):
                runs[order, threads] = seconds(call, self._spend, 0 if runs else self._rest)
            if min(spent for spent, _ in runs.values()) > 4 * self._bar:
                break
        self.setting = min(runs, key=lambda setting: runs[setting][0])
        return runs[self.setting]


class _Solve:
    """The four figures that asv tracks for a solve. The underscore keeps asv from running it."""

    def prepare(self, solve, truth):
        self.solve, self.truth, self.result = solve, truth, solve()  # this also compiles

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


def needs(module):
    """Return a module of fastiht, and skip the benchmark on a commit that lacks it."""
    try:
        return importlib.import_module(f"fastiht.{module}")
    except ModuleNotFoundError:
        raise NotImplementedError from None
