"""Algorithm 1 of Zhang, Yang and Wang: the rules for its step and its stop, for any constraint."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from fastiht._solvers.vectors import norm
from fastiht._types import Floats
from fastiht.exceptions import DivergenceError
from fastiht.losses import Evaluation, Loss
from fastiht.results import Status

# A fixed step has diverged once the loss is this many times its starting value, or if the run
# ends with the loss above that value by more than rounding.
_DIVERGED = 1e6
_WORSE = 1 + 1e-9
# The rounding that backtracking allows in a residual, relative to the starting one. It is far
# above the real rounding, so that the reference decides each halving in the same way.
_SLACK = 1e-12


class Trial(NamedTuple):
    """A truncated step. Its flat arrays cover at least the coefficients that it changes."""

    point: Evaluation
    before: Floats
    after: Floats
    gradient: Floats  # of Σℓᵢ, before the step


class HardThresholding(ABC):
    """Repeats ``coef ← Trunc(coef − step · ∇loss)``. A subclass holds and moves ``coef``."""

    point: Evaluation

    def __init__(self, loss: Loss, size: int, tol: float) -> None:
        self._loss, self._size, self._tol, self._n = loss, size, tol, loss.n_rows
        self._iteration, self._at_rest = 0, False

    def _begin(self, ceiling: float, step: float | None) -> None:
        """Set the step, given the worst deviance among zero, the start and the truncated start."""
        self._start, self._ceiling, self._backtracks = self.point, ceiling, step is None
        self._step = self._natural_step() if step is None else step
        if not 0 < self._step / self._n < math.inf:
            raise ValueError("no step that float64 can hold suits the scale of X; rescale X")

    @abstractmethod
    def _try(self) -> Trial | None:
        """Take a truncated step without keeping it. Return None if it overflows."""

    @abstractmethod
    def _keep(self, trial: Trial) -> None:
        """Make the last trial the iterate."""

    @abstractmethod
    def _first_direction(self) -> tuple[float, Floats]:
        """Return the norm and the predictor of the truncated first gradient, at any scale."""

    def _confirms(self) -> bool:
        """Whether the last step, which was small, was exact enough to end on."""
        return True

    @property
    def deviance(self) -> float:
        return self.point.deviance

    def predictor(self) -> Floats:
        return self.point.predictor

    def advance(self, last: bool) -> Status:
        self._iteration += 1
        if self._at_rest and not last:  # a step that changed no bit would only repeat itself
            return Status.RUNNING
        while (trial := self._try()) is None or (self._backtracks and not self._descends(trial)):
            if not self._backtracks:
                raise self._divergence()
            self._step /= 2
            if self._step / self._n == 0:
                return Status.STALLED
        self._keep(trial)
        self.point = point = trial.point

        distance = norm(trial.after - trial.before)
        self._at_rest = distance == 0 and self._tol == 0
        settled = distance < self._tol * norm(trial.before) or (distance == 0 and self._tol > 0)
        settled = settled and self._confirms()
        final = settled or last
        stuck = final and self._size > 0 and self._loss.is_stuck(point.predictor)
        if not self._backtracks:
            grown = not point.deviance <= self._ceiling * (_WORSE if final else _DIVERGED)
            if grown or (stuck and not self._start.is_flat):
                raise self._divergence()
        if not settled:
            return Status.RUNNING
        return Status.STALLED if stuck else Status.CONVERGED

    def _natural_step(self) -> float:
        """Return the best step along the truncated first gradient."""
        length, predictor = self._first_direction()
        response = norm(self._start.weight * predictor)
        return float(self._n * np.square(length / response)) if response else 1.0

    def _descends(self, trial: Trial) -> bool:
        """Whether the loss lies under its quadratic bound for this step, up to rounding."""
        change = trial.after - trial.before
        stride = norm(change) / math.sqrt(self._step)
        bound = self.deviance + 2 * (trial.gradient @ change) + self._n * stride * stride
        rounding = _SLACK * math.sqrt(self._ceiling)
        return bool(
            trial.point.deviance <= bound + rounding * (math.sqrt(self.deviance) + rounding)
        )

    def _divergence(self) -> DivergenceError:
        if math.isnan(self.deviance):  # the link, not the step, may be at fault
            self._loss.link.check(self.point.predictor)
        return DivergenceError.for_step(self._step, self._natural_step(), self._iteration)
