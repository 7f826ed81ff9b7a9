"""Iterative hard thresholding to k nonzeros, with few sweeps."""

import math
from typing import NamedTuple

import numpy as np

from fastiht._solvers.thresholding.base import HardThresholding, Trial
from fastiht._solvers.thresholding.gathered import GatheredColumns
from fastiht._solvers.thresholding.screening import Screen
from fastiht._solvers.vectors import direction_of, norm
from fastiht._types import Floats, Indices
from fastiht.constraints import Sparsity, largest
from fastiht.designs import Backend
from fastiht.losses import Evaluation, Loss

# Gathering a column costs as much as sweeping about this many.
_GATHER_COST = 24
# A sweep also takes in guesses at the slopes this many iterations ahead, where that is free.
_FORECASTS = (1, 2, 5)
# Those guesses pay once a sweep costs more than they do: this many entries, and columns per k.
_FORECAST_ENTRIES = 2_000_000
_FORECAST_COLUMNS = 100


class _Move(NamedTuple):
    """A truncated gradient step, on columns that cover the old support and the new one."""

    indices: Indices
    gradient: Floats  # of Σℓᵢ
    coef: Floats


class SparseThresholding(HardThresholding):
    """Trunc keeps the k largest magnitudes.

    The support's columns stay gathered. While `Screen` proves that no other column can enter,
    an iteration is exact on those alone; otherwise the few suspects are gathered, or X is swept.
    """

    def __init__(
        self,
        design: Backend,
        loss: Loss,
        constraint: Sparsity,
        init: Floats | None,
        step: float | None,
        tol: float,
    ) -> None:
        super().__init__(loss, constraint.k, tol)
        self._constraint, d = constraint, design.shape[1]
        self._gathered = GatheredColumns(design)
        self._looks_ahead = (
            design.sweep_width > len(_FORECASTS)
            and self._n * d >= _FORECAST_ENTRIES
            and d >= _FORECAST_COLUMNS * constraint.k
        )
        self._suspects_gathered = self._forward_sweeps = 0
        self._coef = np.zeros(d) if init is None else init / loss.scale
        self.point = loss.evaluate(np.zeros(self._n))
        ceiling = self.point.deviance
        if init is not None and init.any():
            ceiling = self._start_from_init(design)
        loss.check_start(ceiling)
        self._screen = Screen(design, self.point.slope)
        self._gradient: Floats | None = self._screen.first_gradient  # for all columns, if known
        self._begin(ceiling, step)

    @property
    def n_sweeps(self) -> int:
        return self._forward_sweeps + self._screen.n_sweeps

    def coefficients(self) -> Floats:
        return self._loss.restore(self._coef)

    def _start_from_init(self, design: Backend) -> float:
        """Evaluate the start, and return the worst deviance among it, its truncation and zero."""
        deviances, kept = [self.point.deviance], self._constraint.select(self._coef)
        self.point = self._evaluate(kept, self._coef[kept])
        deviances.append(self.point.deviance)
        if np.count_nonzero(self._coef) > kept.size:
            self.point = self._loss.evaluate(design @ self._coef)
            self._forward_sweeps = 1
        ceiling = float(np.max([*deviances, self.point.deviance]))
        if not math.isfinite(ceiling):
            design.refuse_nonfinite()
            self._loss.link.check(self.point.predictor)
        return ceiling

    def _first_direction(self) -> tuple[float, Floats]:
        kept = self._constraint.select(self._screen.first_gradient)
        direction = direction_of(self._screen.first_gradient[kept])
        return norm(direction), self._evaluate(kept, direction).predictor

    def _try(self) -> Trial | None:
        move = self._screened_move() if self._gradient is None else None
        move = move or self._swept_move()
        if move is None:
            return None
        self._moved, before = move.indices, self._coef[move.indices]
        return Trial(self._evaluate(move.indices, move.coef), before, move.coef, move.gradient)

    def _keep(self, trial: Trial) -> None:
        self._coef[self._moved], self._gradient = trial.after, None

    def _swept_move(self) -> _Move | None:
        if self._gradient is None:
            self._gradient = self._screen.sweep(self.point.slope, self._forecasts())
            self._suspects_gathered = 0
        moved = self._coef - self._step / self._n * self._gradient
        if not np.isfinite(moved).all():
            return None
        coef = self._constraint.truncate(moved)
        indices = ((coef != 0) | (self._coef != 0)).nonzero()[0]
        return _Move(indices, self._gradient[indices], coef[indices])

    def _screened_move(self) -> _Move | None:
        """Take the step without a sweep, or return None where a sweep is cheaper."""
        move, level = self._gathered_move(self._coef[self._gathered.indices], self.point.slope)
        bounds = self._screen.bounds(self.point.slope, level, move.indices)
        if bounds is None:
            return move
        # Outsiders that are sure to be large raise the bar for the others.
        lower, upper = bounds.size - bounds.radius, bounds.size + bounds.radius
        certain = np.concatenate([move.coef * (self._n / self._step), lower[lower > level]])
        suspects = ((upper >= self._constraint.entry_level(certain)) & (upper > 0)).nonzero()[0]
        self._suspects_gathered += suspects.size
        if self._suspects_gathered * _GATHER_COST > self._coef.size:
            if self._looks_ahead:  # the forecasts need the columns that are likely to enter
                self._hold(largest(bounds.size, self._constraint.k))
            return None
        self._hold(np.concatenate([suspects, move.indices[move.coef != 0]]))
        return self._gathered_move(self._coef[self._gathered.indices], self.point.slope)[0]

    def _gathered_move(self, before: Floats, slope: Floats) -> tuple[_Move, float]:
        rate = self._step / self._n
        gradient, coef, level = self._gathered.truncated_step(before, slope, rate, self._constraint)
        return _Move(self._gathered.indices, gradient, coef), level

    def _forecasts(self) -> list[Floats]:
        """Guess at later slopes, by iterating on the gathered columns alone."""
        coef, slopes = self._coef[self._gathered.indices], [self.point.slope]
        for _ in range(_FORECASTS[-1] if self._looks_ahead else 0):
            coef = self._gathered_move(coef, slopes[-1])[0].coef
            slopes.append(self._loss.evaluate(self._gathered.forward(coef)).slope)
        return [slopes[ahead] for ahead in _FORECASTS if ahead < len(slopes)]

    def _evaluate(self, indices: Indices, coef: Floats) -> Evaluation:
        """Return the loss for these coefficients, gathering the columns that they need."""
        if indices is not self._gathered.indices:
            self._hold(indices[coef != 0])
            everywhere = np.zeros(self._coef.size)
            everywhere[indices] = coef
            coef = everywhere[self._gathered.indices]
        return self._loss.evaluate(self._gathered.forward(coef))

    def _hold(self, wanted: Indices) -> None:
        """Gather ``wanted``, and keep the support's columns that are gathered already."""
        held = self._gathered.indices
        self._gathered.hold(np.concatenate([wanted, held[self._coef[held] != 0]]))
