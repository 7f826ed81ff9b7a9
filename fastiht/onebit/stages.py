"""The paper's adaptive algorithm."""

import math
from typing import Any

import numpy as np

from fastiht._inputs.options import as_choice, as_count, as_number
from fastiht._inputs.signs import as_flip, as_generator
from fastiht._types import ColumnLabels, Floats
from fastiht.designs.gaussian import LONGEST_SIDE
from fastiht.links import sign_link
from fastiht.onebit.closed_form import soft_direction
from fastiht.onebit.oracles import Interview, Oracle, QueryResult
from fastiht.results import Status

# Each stage divides the band of doubt by this.
_NARROWING = {"exact": 2**0.5, "approximate": 2**0.25}


def adaptive(
    oracle: Oracle,
    d: int,
    k: int,
    *,
    flip: float,
    stages: int,
    n_start: int | None = None,
    gamma: float | None = None,
    schedule: str = "exact",
    resume: Any = None,
    seed: Any = None,
) -> QueryResult:
    """Run Algorithm 1 of Zhang, Yi and Jin, which asks only for the signs that it cannot infer.

    Each stage draws Gaussian vectors u. Where ``|coef @ u| / ‖u‖ > δ`` it takes the sign from the
    current estimate and flips it at the known rate; for the rest it asks the oracle. `passive` on
    that stage's signs gives the next estimate. Then the sample doubles, and gamma and δ shrink. δ
    starts at 1, and no query is saved until it nears 1 / √d. `active` needs far fewer.

    Parameters
    ----------
    oracle : callable
        Maps an array of shape (batch, d) to ``batch`` signs.
    d, k : int
        The signal's length, and its number of nonzeros, which only sets the default ``n_start``.
    flip : float
        The oracle's flip rate, which must be known.
    stages : int
        The number of stages. Together they draw ``n_start · (2**stages − 1)`` vectors, up to 2³⁴.
    n_start : int, optional
        The first stage's sample. By default it is Theorem 2's with c = ½ and t = 1, which is
        ``9π k (1 + log d) / (1 − 2 flip)²``.
    gamma : float, optional
        The first stage's threshold; ``√((1 + log d) / n_start)`` by default.
    schedule : {"exact", "approximate"}
        δ shrinks by √2 for an exactly sparse signal, and by 2^¼ for an approximately sparse one.
    resume, seed
        As in `active`.

    Returns
    -------
    QueryResult
        ``history`` holds `passive`'s loss in each stage, and ``gamma`` the last threshold.

    Examples
    --------
    >>> import numpy as np
    >>> from fastiht import onebit
    >>> signal = np.array([0.6, 0, 0, -0.8, 0, 0])
    >>> result = onebit.adaptive(lambda U: U @ signal > 0, 6, 2, flip=0, stages=10, seed=0)
    >>> bool(np.linalg.norm(result.coef - signal) < 0.01), result.n_queries < 40_000
    (True, True)
    """
    d = as_count(d, "d", least=1, most=LONGEST_SIDE)
    k, flip = as_count(k, "k", least=1, most=d), as_flip(flip)
    stages = as_count(stages, "stages", least=1, most=LONGEST_SIDE.bit_length())
    narrowing = _NARROWING[as_choice(schedule, "schedule", _NARROWING)]
    if n_start is None:
        n_start = math.ceil(9 * math.pi * k * (1 + math.log(d)) / (1 - 2 * flip) ** 2)
    n_start = as_count(n_start, "n_start", least=1)
    if (total := n_start * (2**stages - 1)) > LONGEST_SIDE:
        raise ValueError(
            f"{stages} stages from n_start={n_start:,} would draw {total:,} vectors; "
            f"the limit is {LONGEST_SIDE:,}"
        )
    gamma = math.sqrt((1 + math.log(d)) / n_start) if gamma is None else as_number(gamma, "gamma")
    interview = Interview(oracle, d, "adaptive", seed, resume)
    flips = as_generator(interview.seed, "inferred flips")

    def correlate(stage: int, coef: Floats) -> Floats:
        size, total = n_start << stage, np.zeros(d)
        for rows, vectors in interview.draw(size - n_start, 2 * size - n_start):
            cosines = vectors @ coef / np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
            signs = np.where((cosines >= 0) ^ (flips.random(rows.size) < flip), 1.0, -1.0)
            doubtful = np.flatnonzero(~(np.abs(cosines).clip(max=1) > narrowing**-stage))
            signs[doubtful] = interview.ask(rows, vectors, doubtful)
            total += signs @ vectors
        return total / size

    with interview.keeping_answers():
        interview.begin_batch(0, np.zeros(d))
        coef, history, found = np.eye(1, d)[0], np.empty(stages), False
        for stage in range(stages):
            a, level = correlate(stage, coef), gamma * 2 ** (-stage / 2)
            if (estimate := soft_direction(a, level)).any():
                coef, found = estimate, True
            history[stage] = 0.0 - found * a.dot(coef)
        run = (
            sign_link(),
            ColumnLabels(),
            history,
            Status.CONVERGED if found else Status.ZERO,
            stages,
        )
        return QueryResult(*run, coef * found, gamma=level, transcript=interview.transcript())
