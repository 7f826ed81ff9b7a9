"""The recommended way to choose queries."""

import math
from typing import Any

import numpy as np

from fastiht._inputs.arguments import Controls
from fastiht._inputs.options import as_count
from fastiht._inputs.signs import as_flip
from fastiht._solvers.driver import drive
from fastiht._solvers.posterior.sign_recovery import SignRecovery
from fastiht._types import ColumnLabels, Floats
from fastiht._views.rows import Rows
from fastiht.designs import Backend
from fastiht.designs.gaussian import LONGEST_SIDE
from fastiht.exceptions import UNSETTLED_SUPPORT, warn_if_unconverged
from fastiht.losses.signs import SignLoss, SignNoise
from fastiht.onebit.oracles import Interview, Oracle, QueryResult
from fastiht.results import Run

# The first batch is plain Gaussian. Each later one has this share of the queries so far, or more.
_FIRST_BATCH = 64
_SMALLEST_BATCH = 24
_GROWTH = 0.05
# A query's margin is this multiple of the uncertainty in it.
_MARGIN = 0.5
# Querying ends at this uncertainty, since float64 cannot hold a much sharper posterior.
_RESOLVED = 1e-6
_FINAL_ITERATIONS = 50


def active(
    oracle: Oracle,
    d: int,
    budget: int,
    *,
    k: int | None = None,
    flip: float | None = None,
    resume: Any = None,
    seed: Any = None,
) -> QueryResult:
    """Estimate a sparse direction by choosing which signs to ask for. This is the recommended way.

    It asks in batches, and refits as `recover` does after each. A query is a Gaussian vector whose
    part along the estimate is shrunk to the size of the estimate's uncertainty, so that its sign
    is in real doubt. With flips alone, the error then falls exponentially with the queries.

    If the oracle raises, answers wrongly or is interrupted, the exception has an attribute
    ``partial``: a `Transcript` of the answers so far.

    Parameters
    ----------
    oracle : callable
        Maps a float64 array of shape (batch, d) to ``batch`` signs, as −1 and +1, 0 and 1, or
        booleans. Each row has a norm of about √d.
    d : int
        The signal's length.
    budget : int
        The most queries, counting those in ``resume``. Fewer are used if the error nears 1e-6.
    k : int, optional
        The most nonzeros allowed.
    flip : float, optional
        A first guess at the flip rate, which is learned in any case.
    resume : Transcript or QueryResult, optional
        An exception's ``partial``, or an earlier result. None of its queries is asked again.
    seed : int or numpy.random.Generator, optional
        The source of the queries; fresh by default. ``resume`` brings its own.

    Returns
    -------
    QueryResult
        ``coef``, ``flip``, ``noise`` and ``loss`` are as in `recover`.

    Examples
    --------
    >>> import numpy as np
    >>> from fastiht import onebit
    >>> signal, generator = np.zeros(1000), np.random.default_rng(0)
    >>> signal[[4, 90]] = 0.6, -0.8
    >>> def oracle(queries):
    ...     return onebit.measure(queries, signal, flip=0.1, seed=generator)
    >>> result = onebit.active(oracle, 1000, 400, seed=0)
    >>> bool(np.linalg.norm(result.coef - signal) < 1e-3), result.n_queries <= 400
    (True, True)
    """
    d = as_count(d, "d", least=1, most=LONGEST_SIDE)
    budget = as_count(budget, "budget", least=1, most=LONGEST_SIDE)
    size = None if k is None else as_count(k, "k", least=1, most=d)
    # A flip rate of exactly zero could never be unlearned.
    noise = SignNoise() if flip is None else SignNoise(max(as_flip(flip), 1 / _FIRST_BATCH))
    interview = Interview(oracle, d, "active", seed, resume)
    paid = len(interview.earlier)
    if budget < paid:
        raise ValueError(f"budget counts the {paid} queries in resume too, but it is {budget}")

    def ask(start: int, count: int, bend: Floats) -> tuple[Backend, SignLoss]:
        """Ask one batch, and return all the queries and answers up to its end."""
        stop = min(start + count, budget)
        interview.begin_batch(start, bend)
        for rows, vectors in interview.draw(start, stop):
            interview.ask(rows, vectors, np.arange(rows.size))
        transcript = interview.transcript(stop)
        return transcript.X, SignLoss(transcript.y.astype(np.float64))

    def build(solver: SignRecovery, run: Run) -> QueryResult:
        return QueryResult(**vars(solver.result(run)), transcript=interview.transcript())

    with interview.keeping_answers():
        queries, loss = ask(0, _FIRST_BATCH, np.zeros(d))
        solver = SignRecovery(queries, loss, size, noise, Rows(loss.y.size))
        solver.improve()
        while (asked := loss.y.size) < (budget if solver.uncertainty > _RESOLVED else paid):
            queries, loss = ask(asked, max(_SMALLEST_BATCH, int(_GROWTH * asked)), _bend(solver))
            solver.add_rows(queries, loss)
            solver.improve()
        result = drive(
            lambda: solver, build, loss, Controls(_FINAL_ITERATIONS, 0, None), ColumnLabels()
        )
        return warn_if_unconverged(result, UNSETTLED_SUPPORT)


def _bend(solver: SignRecovery) -> Floats:
    """Return the w for which ``g − (g @ w) * w`` has a margin near the uncertainty."""
    return solver.direction() * math.sqrt(max(0, 1 - _MARGIN * solver.uncertainty))
