"""The negative log likelihoods of classes and of counts, less their least possible values."""

from typing import ClassVar

import numpy as np

from fastiht._kernels.links import LOGISTIC, POISSON, likelihood
from fastiht._types import EPSILON, Floats
from fastiht.links import as_link
from fastiht.losses.base import Evaluation, Loss
from fastiht.losses.squared import SquaredLoss

#: Where no optimum exists, the predictor's terms get a Gaussian prior with this deviation. It is
#: the usual weak prior for the effect of one standard deviation on log odds or a log rate.
FALLBACK_DEVIATION = 2.5
# The rounding in a predictor, whose terms may add up to a few tens.
_ROUNDING = 32 * EPSILON
# Classes are surely separated once the deviance is this share of the lightest row's weight.
_SEPARATED = 1e-4
# So is a count of zero at this deviance, relative to the smallest count, and a class at any weight.
_VANISHED = 1e-10
# A count is huge at this multiple of the median.
_HUGE_COUNT = 200


class Likelihood(Loss):
    """A loss whose link is its canonical one. Its infimum may lie at infinity."""

    _code: ClassVar[int]
    can_separate = True

    def _take_rows(self, y: Floats, offset: Floats | None, root: Floats | None) -> None:
        super()._take_rows(y, offset, root)
        self.code = self._code if root is None and offset is None else None
        self._scales = np.ones(y.size) if root is None else root
        self.negligible = self.rounding = _ROUNDING**2 * float(((1 + y) * self._scales**2).sum())

    def evaluate(self, predictor: Floats) -> Evaluation:
        self.n_evaluations += 1
        slope, weight = np.empty(predictor.size), np.empty(predictor.size)
        argument = self.argument(predictor)
        deviance = likelihood(self._code, argument, self.y, self._scales, slope, weight)
        return Evaluation(predictor, deviance, slope, weight, 1.0)

    def misfit(self, deviances: Floats, n: float) -> Floats:
        return deviances

    def counts_events(self, frequencies: Floats | None) -> bool:
        events = self.y if frequencies is None else self.y * frequencies
        return bool(np.allclose(events, events.round(), rtol=1e-6, atol=0))


class LogisticLoss(Likelihood):
    """ℓ = log(1 + eᵘ) − y u, for classes y, or for proportions from 0 to 1."""

    only_link, _code = "sigmoid", LOGISTIC
    has_classes = True

    def _take_rows(self, y: Floats, offset: Floats | None, root: Floats | None) -> None:
        super()._take_rows(y, offset, root)
        self._side = (y == 1).astype(np.float64) - (y == 0)
        separated = max(_SEPARATED * float(self._scales.min()) ** 2, _VANISHED)
        self.separated = separated if self._side.all() else 0.0
        self.negligible += self.separated

    @staticmethod
    def checked_response(y: Floats, name: str) -> Floats:
        if (np.abs(y) == 1).all():
            return (y + 1) / 2
        for value in y[(y < 0) | (y > 1)][:1]:
            raise ValueError(
                f"loss='logistic' needs {name} to hold 0 and 1, −1 and +1, booleans, or "
                f"proportions from 0 to 1, but it holds {value:g}"
                + (" beside values other than +1" if value == -1 else "")
            )
        return y

    def outward(self, argument: Floats) -> Floats:
        return self._side * argument


class PoissonLoss(Likelihood):
    """ℓ = eᵘ − y u − (y − y log y), for counts or rates y."""

    only_link, _code = "exp", POISSON

    def _take_rows(self, y: Floats, offset: Floats | None, root: Floats | None) -> None:
        super()._take_rows(y, offset, root)
        self.separated = 0.0 if y.all() else _VANISHED * float(y.min(where=y > 0, initial=1))
        self.negligible += self.separated

    @staticmethod
    def checked_response(y: Floats, name: str) -> Floats:
        for value in y[y < 0][:1]:
            raise ValueError(
                f"loss='poisson' needs {name} to hold counts of at least 0, but it holds {value:g}"
            )
        return y

    @property
    def rough(self) -> Loss:
        return SquaredLoss(np.log1p(self.y), as_link("softplus"), self._offset, self._root)

    def _tempered(self) -> Loss | None:
        """Fit log(1 + y) by least squares if a few huge counts would hide the other rows."""
        return None if self.y.max() < _HUGE_COUNT * (1 + np.median(self.y)) else self.rough

    def outward(self, argument: Floats) -> Floats:
        return np.where(self.y == 0, -argument, 0)

    def dispersed_misfit(self, deviances: Floats, n: float, frequencies: Floats | None) -> Floats:
        if not self.counts_events(frequencies):
            return n * np.log(deviances)
        return np.where(deviances > n, n * (1 + np.log(deviances / n)), deviances)
