"""The noise of a matrix's entries, as completion learns it."""

import math
from abc import ABC, abstractmethod

import numpy as np

from fastiht._solvers.low_rank.profile import ColumnProfile
from fastiht._solvers.low_rank.variances import Variances
from fastiht._types import Floats
from fastiht._views.entries import Entries
from fastiht.losses import Evaluation, Loss

# Noise is learned down to this share of a column's variance. So little shrinkage then remains,
# and a line with fewer entries than factors still has a solvable posterior.
_LEAST = 1e-12
# A row's noise starts out as so many ordinary entries. With fewer, the rows of a table that lie far
# out, and so say most about its factors, would be taken for noisy.
_ROW_PRIOR = 50
# A column whose variance lies in up to so many entries has at least the columns' mean share of
# noise. Two that had one such entry in the same row would otherwise be taken for copies.
_SPIKE = 4
# If it is zero in this share of its entries, it is all noise.
_RARE = 0.9


class Noise(ABC):
    """An entry's variance is its row's value in ``variances`` times its column's."""

    _can_vanish = True

    def __init__(self, entries: Entries, loss: Loss, least: Floats) -> None:
        self._entries, self._loss, self._least = entries, loss, least
        self.variances: list[Floats] = [np.ones(entries.shape[0]), least]

    @property
    def level(self) -> float:
        """The mean log of the entries' variances, over the least that they can be."""
        rows, columns = self._entries.counts
        logs = np.log(self.variances[0]) @ rows + np.log(self.variances[1] / self._least) @ columns
        return logs / self._loss.y.size

    @property
    def has_vanished(self) -> bool:
        return self._can_vanish and bool((self.variances[1] <= self._least).all())

    def sites(self, predictor: Floats) -> Evaluation:
        """Return each entry's slope and weight, before `variances` divide them."""
        return self._loss.evaluate_tilted(predictor)

    @abstractmethod
    def start(self, predictor: Floats, share: float) -> None:
        """Take this share of what the predictor leaves unexplained for noise."""

    @abstractmethod
    def learn(self, axis: int, squares: Floats) -> None:
        """Update from each line's expected squared residuals, divided by the other side's noise."""


class LineNoise(Noise):
    """Gaussian noise, whose variance each row and each column learns."""

    def __init__(self, entries: Entries, loss: Loss, profile: ColumnProfile) -> None:
        super().__init__(entries, loss, np.maximum(_LEAST * profile.variances, profile.rounding))
        self._units, self._varies = profile.variances, ~profile.constant
        self._spiky = np.minimum(np.square(_SPIKE * profile.spikiness), 1)
        self._is_rare = entries.column_sums(1.0 * (loss.y == 0)) > _RARE * entries.counts[1]
        rows, columns = entries.counts
        self._estimators = Variances(rows), Variances(columns * self._varies)

    def start(self, predictor: Floats, share: float) -> None:
        squares = self._entries.column_sums(np.square(self.sites(predictor).residual))
        self._set(self._shares(share * squares) * self._units)

    def learn(self, axis: int, squares: Floats) -> None:
        if axis:
            shares = self._shares(squares)
            typical = np.nan_to_num(shares[self._spiky >= 0].sum() / np.sum(self._spiky >= 0))
            self._set(np.fmax(shares, self._spiky * np.fmax(typical, self._is_rare)) * self._units)
        else:
            rows = np.fmax(self._estimators[0].moderated(squares, _ROW_PRIOR), _LEAST)
            typical = 1 / np.mean(1 / rows)
            self.variances[0] = rows / typical
            self._set(self.variances[1] * typical)

    def _shares(self, squares: Floats) -> Floats:
        """Return the share of each column's variance that is noise."""
        return self._estimators[1].moderated(squares / self._units, 1)

    def _set(self, columns: Floats) -> None:
        self.variances[1] = np.fmax(columns * self._varies, self._least)


class Dispersion(Noise):
    """The noise of a likelihood. Where that has the variance w, an entry has φ (w + τ w²).

    Counts have φ = 1, and τ > 0 makes them negative binomial. Rates and proportions have a φ up to
    their least positive value, which stands for one event. All lines share φ and τ: with its own, a
    line of rare events would write them off as noise.
    """

    def __init__(self, entries: Entries, loss: Loss) -> None:
        counted = loss.counts_events(None)
        self._event = 1.0 if counted else float(loss.y.min(where=loss.y > 0, initial=loss.y.max()))
        least = 1.0 if counted else _LEAST * loss.y.max()
        super().__init__(entries, loss, np.full(entries.shape[1], least))
        self._can_vanish = not counted
        self._binary = counted and loss.has_classes
        self._excess, self._typical = 0.0, 1.0  # τ, and the mean of w

    @property
    def level(self) -> float:
        return super().level + math.log1p(self._excess * self._typical)

    def sites(self, predictor: Floats) -> Evaluation:
        point = super().sites(predictor)
        inflation = np.square(point.weight)
        self._typical = float(inflation.mean()) or 1.0
        inflation = 1 + self._excess * inflation
        return point._replace(slope=point.slope / inflation, weight=point.weight / inflation**0.5)

    def start(self, predictor: Floats, share: float) -> None:
        self._excess = 0.0
        self._set(share * float(np.square(self.sites(predictor).residual).mean()))

    def learn(self, axis: int, squares: Floats) -> None:
        ratio = (squares / self.variances[axis]).sum() / self._loss.y.size
        self._set(ratio * self.variances[1][0] * (1 + self._excess * self._typical))

    def _set(self, dispersion: float) -> None:
        """Give a typical entry this multiple of the likelihood's own variance."""
        self.variances[1] = np.fmax(min(dispersion, self._event), self._least)
        if not self._binary:  # a class cannot vary more than its probability says
            self._excess = max(dispersion / self._event - 1, 0) / self._typical
