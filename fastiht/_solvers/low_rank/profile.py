"""What the columns of some observed entries are like, each taken alone."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastiht._solvers.low_rank.variances import Variances
from fastiht._types import EPSILON, Floats, Indices
from fastiht._views.entries import Entries
from fastiht.losses import Loss

# A fit cannot be trusted below this share of a column's mean, nor a variance near underflow.
_ROUNDING = 1e3 * EPSILON
_TINY = 1e-280
# Equal entries make a column constant if chance would do that to fewer columns than this.
_CHANCE = 0.01
# Through a link, offsets move by at most 2 in each of so many steps, and are only a start.
_MOST_STEPS = 12
_CLOSE = 0.05


class ColumnProfile(NamedTuple):
    """Each column's best single predictor, and the variance of its residuals about that.

    ``spikiness`` is 1 over the number of entries that hold that variance, less a Gaussian's, or
    NaN. ``rounding`` is the least variance that counts. A ``constant`` column is surely so.
    ``places`` shuffles the rows, and the columns, by their contents, so that no answer turns on
    their order.
    """

    offsets: Floats
    variances: Floats
    spikiness: Floats
    rounding: Floats
    constant: NDArray[np.bool_]
    places: tuple[Indices, Indices]

    @classmethod
    def of(cls, entries: Entries, loss: Loss) -> "ColumnProfile":
        offsets, counts = _offsets(entries, loss), entries.counts[1]
        point = loss.evaluate_tilted(offsets[entries.positions(1)])
        loss.check_start(point.deviance)
        residual = point.residual
        del point  # to spare memory
        squares = entries.column_sums(np.square(residual))
        rounding = np.square(_ROUNDING * offsets) + _TINY
        squares[squares <= counts * rounding] = 0
        constant = (squares == 0) & (counts > 1) & loss.is_quadratic
        if constant.any():  # as ratings often are, if they are few
            others = entries.lines(loss.y, 1)[2][np.repeat(~constant, counts)]
            tie = np.count_nonzero(others[1:] == others[:-1]) / max(others.size, 1)
            constant &= counts.size * tie ** (counts - 1).clip(1) < _CHANCE
        variances = Variances(counts - 1).in_logs(squares)[0]
        scores = entries.scaled(residual, np.ones(entries.shape[0]), variances**-0.5)
        peaks = entries.column_sums(np.square(np.square(scores))) / np.square(squares / variances)
        spikiness = np.where(squares > 0, (peaks - 3 / counts).clip(0), np.nan)
        scores += 1
        return cls(
            offsets, variances, spikiness, rounding, constant, _places(entries.adjoint(scores))
        )

    def anchor(self, seen: NDArray[np.bool_]) -> Floats:
        """Return what the columns' factors are proportional to, on average.

        That is 1 where columns share a unit, as ratings do, and otherwise each one's deviation. The
        choice falls on whichever fits the offsets better.
        """
        deviations = np.sqrt(self.variances)
        offsets, shared = (self.offsets / deviations)[seen], 1 / deviations[seen]
        explained = shared.dot(offsets) ** 2 / shared.dot(shared)
        return deviations if offsets.sum() ** 2 / offsets.size > explained else np.ones(seen.size)


def _places(matrix: Any) -> tuple[Indices, Indices]:
    """Give each row and each column a random place, which goes with its values."""
    rows = matrix @ np.sqrt(np.ones(matrix.shape[0]) @ abs(matrix))
    generator = np.random.default_rng(0)
    first, second = (
        generator.permutation(keys.size)[keys.argsort().argsort()] for keys in (rows, rows @ matrix)
    )
    return first, second


def _offsets(entries: Entries, loss: Loss) -> Floats:
    """Take Newton steps. Through a link, one entry's pull toward the others keeps each finite."""
    offsets, seen, linear = np.zeros(entries.shape[1]), entries.counts[1] > 0, loss.is_quadratic
    for _ in range(1 if linear else _MOST_STEPS):
        point = loss.evaluate_tilted(offsets[entries.positions(1)])
        slope, curvature = map(entries.column_sums, (point.slope, np.square(point.weight)))
        pull = 0 if linear else curvature.sum() / loss.y.size
        step = (slope + pull * (offsets - offsets[seen].mean())) / (curvature + pull + _TINY)
        offsets -= step if linear else step.clip(-2, 2)
        if np.abs(step).max() < _CLOSE:
            break
    return np.where(seen, offsets, offsets[seen].mean())
