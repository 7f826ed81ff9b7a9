"""Algorithm 1 of Zhang, Yang and Wang, with the same iterates and few sweeps."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dnrm2

from fastiht._solvers.gathered import GatheredColumns
from fastiht._solvers.screening import Screen
from fastiht._types import Floats, Indices
from fastiht.constraints import Sparsity, largest
from fastiht.designs import Design
from fastiht.losses import Evaluation, SquaredLoss
from fastiht.results import DivergenceError, Status

# A fixed step has diverged once the loss is this many times its starting value, or if the run
# ends with the loss above that value by more than rounding.
_DIVERGED = 1e6
_WORSE = 1 + 1e-9
# The rounding that backtracking allows in a residual, relative to the starting one. It is far
# above the real rounding, so that the reference decides each halving in the same way.
_SLACK = 1e-12
# Gathering a column costs as much as sweeping about this many.
_GATHER_COST = 24
# Columns outside the support are let go this often, when their upkeep has cost a new gather.
_PRUNING_PERIOD = 16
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


class HardThresholding:
    """Repeats ``coef ← Trunc(coef − step · ∇loss, k)``.

    The support's columns stay gathered. While `Screen` proves that no other column can enter,
    an iteration is exact on those alone; otherwise the few suspects are gathered, or X is swept.
    """

    def __init__(
        self,
        design: Design,
        loss: SquaredLoss,
        constraint: Sparsity,
        init: Floats | None,
        step: float | None,
        tol: float,
    ) -> None:
        self._n, d = design.shape
        self._loss, self._constraint, self._tol = loss, constraint, tol
        self._gathered = GatheredColumns(design)
        self._looks_ahead = (
            design.sweep_width > len(_FORECASTS)
            and self._n * d >= _FORECAST_ENTRIES
            and d >= _FORECAST_COLUMNS * constraint.k
        )
        self._iteration = self._suspects_gathered = self._forward_sweeps = 0
        self._coef = np.zeros(d) if init is None else init / loss.unit
        self.point = loss.evaluate(np.zeros(self._n))
        self._ceiling = self.point.deviance  # the worst of the ways to read the start
        if init is not None and init.any():
            self._start_from_init(design)
        loss.check_start(self._ceiling)
        self._start = self.point
        self._screen = Screen(design, self.point.slope)
        self._gradient: Floats | None = self._screen.first_gradient  # for all columns, if known
        self._backtracks = step is None
        self._step = self._natural_step() if step is None else step
        if not 0 < self._step / self._n < math.inf:
            raise ValueError("no step that float64 can hold suits the scale of X; rescale X")

    @property
    def n_sweeps(self) -> int:
        return self._forward_sweeps + self._screen.n_sweeps

    def coefficients(self) -> tuple[Floats, float]:
        return self._coef.copy(), 0.0

    def advance(self, last: bool) -> Status:
        self._iteration += 1
        if self._iteration % _PRUNING_PERIOD == 0:
            self._hold(np.empty(0, np.int64))
        while True:
            move = self._propose()
            before = self._coef[move.indices]
            change = move.coef - before
            point = self._evaluate(move.indices, move.coef)
            if not self._backtracks or self._descends(point, move.gradient, change):
                break
            self._step /= 2
            if self._step / self._n == 0:
                return Status.STALLED
        self._coef[move.indices], self.point, self._gradient = move.coef, point, None

        distance = _norm(change)
        settled = distance < self._tol * _norm(before) or (distance == 0 and self._tol > 0)
        final = settled or last
        stuck = final and self._constraint.k > 0 and self._loss.is_stuck(point.predictor)
        if not self._backtracks:
            grown = not point.deviance <= self._ceiling * (_WORSE if final else _DIVERGED)
            if grown or (stuck and not self._start.is_flat):
                raise self._divergence()
        if not settled:
            return Status.RUNNING
        return Status.STALLED if stuck else Status.CONVERGED

    def _start_from_init(self, design: Design) -> None:
        kept = self._constraint.select(self._coef)
        self.point = self._evaluate(kept, self._coef[kept])
        deviances = [self._ceiling, self.point.deviance]
        if np.count_nonzero(self._coef) > kept.size:
            self.point = self._loss.evaluate(design @ self._coef)
            self._forward_sweeps = 1
        self._ceiling = float(np.max([*deviances, self.point.deviance]))
        if not math.isfinite(self._ceiling):
            design.refuse_nonfinite()
            self._loss.link.check(self.point.predictor)

    def _natural_step(self) -> float:
        """Return the best step along the k largest entries of the first gradient."""
        kept = self._constraint.select(self._screen.first_gradient)
        direction = self._screen.first_gradient[kept]
        direction = direction / np.abs(direction).max() if direction.any() else direction + 1
        response = _norm(self._start.weight * self._evaluate(kept, direction).predictor)
        return float(self._n * np.square(_norm(direction) / response)) if response else 1.0

    def _propose(self) -> _Move:
        if self._gradient is None:
            move = self._screened_move()
            if move is not None:
                return move
            self._gradient = self._screen.sweep(self.point.slope, self._forecasts())
            self._suspects_gathered = 0
        moved = self._coef - self._step / self._n * self._gradient
        if not np.isfinite(moved).all():
            raise self._divergence()
        kept = self._constraint.select(moved)
        coef = np.zeros_like(moved)
        coef[kept] = moved[kept]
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

    def _descends(self, point: Evaluation, gradient: Floats, change: Floats) -> bool:
        """Whether the loss lies under its quadratic bound for this step, up to rounding."""
        stride = _norm(change) / math.sqrt(self._step)
        bound = self.point.deviance + 2 * (gradient @ change) + self._n * stride * stride
        rounding = _SLACK * math.sqrt(self._ceiling)
        return bool(
            point.deviance <= bound + rounding * (math.sqrt(self.point.deviance) + rounding)
        )

    def _divergence(self) -> DivergenceError:
        if math.isnan(self.point.deviance):  # the link, not the step, may be at fault
            self._loss.link.check(self.point.predictor)
        return DivergenceError.for_step(self._step, self._natural_step(), self._iteration)


def _norm(vector: Floats) -> float:
    """Return the Euclidean norm, without overflow."""
    return float(dnrm2(vector)) if vector.size else 0.0
