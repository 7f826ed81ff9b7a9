"""Whether a support has close rivals, and whether single swaps suffice to choose among them."""

import math
from typing import NamedTuple

import numpy as np

from fastiht._solvers.problem.refit import Fit
from fastiht._solvers.subset.tableau import Tableau
from fastiht._types import Indices
from fastiht.losses import Loss

# A member is nearly tied when some swap would cost less than this many noise variances.
CLOSE = 6.0
# A residual holds signal when one outsider would remove this share of it, or more than noise
# explains. That matters if some swap would cost less than the second number times its gain.
_MOSTLY_SIGNAL = 0.25
_COMPARABLE = 2.0
# Columns count as correlated when a squared partial correlation passes the first of these, or when
# the members explain the second share of a typical outsider, beyond what chance gives.
_CLOSE_NEIGHBOUR = 0.5
_SHARED = 0.05
# Single swaps begin to miss the true support of independent columns at about this crowding, less
# the second number over √n for chance. A fit that has missed it leaves so many members nearly tied
# that they alone pass the third.
_CROWDED = 1.05
_BY_CHANCE = 3
_DOUBTFUL = 0.3
# A likelihood's model is rough with up to this many members.
_FEW_MEMBERS = 3


class NearTies(NamedTuple):
    """The slots of the nearly tied members, closest first."""

    slots: Indices
    hard: bool  # whether a far better support may lie several swaps away


def selection_bias(size: int, n: int, d: int) -> float:
    """The best ``size`` of d noise columns shrink a residual by about e to this power."""
    return 2 * size * math.log(max(1, d / max(1, size))) / n


def is_rough(loss: Loss, k: int) -> bool:
    """Whether one swap changes so much of a fit of k columns that its model cannot judge it."""
    return loss.can_separate and k <= _FEW_MEMBERS


def _crowding(k: int, n: int, d: int) -> float:
    """Return about twice the log of the number of supports, for each row that a fit leaves free."""
    return (selection_bias(k, n, d) * n + 2 * k) / max(1, n - k)


def is_correlated(tableau: Tableau, n: int, shared: float = _SHARED) -> bool:
    """Whether a member has a close neighbour, or the members explain this share of all columns."""
    _, outside, closest = tableau.summary()
    return closest > _CLOSE_NEIGHBOUR or outside < (1 - shared) * (1 - tableau.size / n)


def close_margin(fit: Fit, d: int) -> float:
    """Return the difference in deviance under which two supports count as tied.

    Where rows are few, the noise may be far stronger than the residual shows.
    """
    size, n = fit.columns.shape
    return CLOSE * fit.variance * math.exp(selection_bias(size, n, d))


def find_near_ties(loss: Loss, fit: Fit, tableau: Tableau, d: int) -> NearTies | None:
    """Return the members whose place is in doubt, if any is.

    Single swaps say little about other supports when the residual still holds signal. Then every
    member is in doubt.
    """
    entrants, gains = tableau.rivals(close_margin(fit, d))
    # The best of d noise columns gains about 2 log d variances.
    signal = min(_MOSTLY_SIGNAL * fit.point.deviance, (2 * math.log(d) + CLOSE) * fit.variance)
    if gains[-1] > signal and tableau.rivals(_COMPARABLE * gains[-1])[0][:-1].max(initial=-1) >= 0:
        entrants, gains = tableau.rivals(2 * float(tableau.costs().max(initial=0)))
    if max(entrants.tolist()[:-1], default=-1) < 0:
        return None
    tied = (entrants[:-1] >= 0).nonzero()[0]
    tied = tied[np.argsort(-gains[tied], kind="stable")]
    n, k = fit.columns.shape[1], tableau.size - tableau.fixed
    crowded = _crowding(k, n, d) > _CROWDED - _BY_CHANCE / math.sqrt(n)
    crowded = crowded and _crowding(tied.size, n, d) > _DOUBTFUL
    hard = crowded or is_rough(loss, k) or is_correlated(tableau, n)
    return NearTies(tableau.fixed + tied, hard)
