"""A *cell* is a call beside its peers, all timed and scored in one run."""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from benches.problems import relative_error
from benches.report import peers
from benches.timing import AtItsBest, seconds
from fastiht import randomized_svd

REFERENCE = "reference"
BESIDE = ("Problem", "Solver", "Time (ms)", "× fastiht", "Loss, relative", "Reaches ours", "Error")
# A peer reaches a loss when it comes within this share of it, or of the loss at zero.
_CLOSE = 1e-3
_PERFECT = 1e-10
_SPEND = 0.1
_REST = 0.12


class Cell(NamedTuple):
    """A call on X. ``peers`` prepares each peer: X as it takes it, and its function of that X.

    ``loss`` scores any answer, ours too, relative to the loss at zero. Without it, all answers
    count as equal. ``fast`` is the same call with no further search.
    """

    input: str
    X: Any
    call: Callable[[], Any]
    peers: Callable[[], dict[str, tuple[Any, Callable[[Any], Any]]]] = dict
    loss: Callable[[Any], float] | None = None
    fast: Callable[[], Any] | None = None

    def entry(self, name, spent, answer):
        return Entry(name, spent, float(self.loss(answer)) if self.loss else 1.0, answer)

    def entries(self, hurried=False):
        """Return ours and each peer's. If ``hurried``, a peer far behind tries no more settings."""
        ours, others = self.entry("fastiht", *warm(self.call)), []
        for name, (X, solve) in self.peers().items():
            bar = min((e.seconds for e in others if hurried and e.reaches(ours)), default=math.inf)
            others.append(self.entry(name, *AtItsBest(solve, _SPEND, _REST, bar)(X)))
        return ours, *others


class Entry(NamedTuple):
    name: str
    seconds: float
    loss: float
    answer: Any

    def reaches(self, other):
        return self.loss <= (1 + _CLOSE) * other.loss + _PERFECT

    def loss_over(self, other):
        return (self.loss + _PERFECT) / (other.loss + _PERFECT)


def warm(call):
    """Return the median time of a call that has been compiled, and its answer."""
    first = seconds(call, 1e-9, _REST)
    return seconds(call, max(2 * _SPEND, min(2 * first[0], 1)), 0)


def beside(label, draws, make_cell):
    """Yield a row of medians for each solver, over some problems with a true ``coef``."""
    runs = defaultdict(list)
    for problem in draws:
        ours, *others = (cell := make_cell(problem)).entries()
        for e in ours, *others:
            error = relative_error(e.answer.coef, problem.coef) if cell.loss else 0
            times = 1e3 * e.seconds, e.seconds / ours.seconds
            runs[e.name].append((*times, e.loss_over(ours), error, e.reaches(ours)))
    for name, figures in runs.items():
        *times, loss, error, _ = np.median(figures, axis=0)
        scores = loss, f"{sum(run[-1] for run in figures)} of {len(figures)}", error
        yield label, name, *times, *(scores if cell.loss else [None] * 3)


def fit_cell(problem, note="", **choice):
    """Return the cell of `solve_sparse` on an array."""
    X, y, k, terms, _ = problem
    return Cell(
        f"{X.shape[0]} × {X.shape[1]}, f{X.itemsize}{'FC'[X.flags.c_contiguous]}, k = {k}{note}",
        X,
        problem.solve,
        partial(peers.for_fit, X, y.astype(X.dtype), k, **choice, **terms),
        peers.scorer(X, y, k, **terms),
        partial(problem.solve, search="fast"),
    )


def svd_cell(A, rank):
    def loss(factors):
        return relative_error(factors[0] * factors[1] @ factors[2], A)

    label, call = "{} × {}, rank {}".format(*A.shape, rank), partial(randomized_svd, A, rank)
    return Cell(label, A, call, partial(peers.for_svd, A, rank), loss)
