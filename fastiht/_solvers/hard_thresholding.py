"""Algorithm 1 of Zhang, Yang and Wang, with the same iterates and few sweeps."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dnrm2

from fastiht._kernels import pool
from fastiht._kernels.products import combine
from fastiht._kernels.thresholding import step_and_truncate
from fastiht._solvers.screening import Screen
from fastiht._types import Floats, Indices
from fastiht.constraints import Sparsity
from fastiht.designs import Design
from fastiht.losses import Evaluation, SquaredLoss
from fastiht.results import DivergenceError, Status

# A fixed step has diverged once the loss is this many times its starting value.
_DIVERGED = 1e6
# Gathering a column costs as much as sweeping about this many.
_GATHER_COST = 24
# Columns outside the support are let go this often, when their upkeep has cost a new gather.
_PRUNING_PERIOD = 16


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
        self._design, self._loss, self._constraint, self._tol = design, loss, constraint, tol
        self._indices, self._columns = np.empty(0, np.int64), np.empty((0, self._n))
        self._coef = np.zeros(d) if init is None else init / loss.unit
        self._iteration = self._suspects_gathered = self._forward_sweeps = 0
        self.point = loss.evaluate(np.zeros(self._n))
        self._ceiling = self.point.deviance
        if self._coef.any():
            self._start_from_init()
        self._screen = Screen(design, self.point.slope)
        loss.check_start(self._ceiling)
        self._gradient: Floats | None = self._screen.first_gradient
        self._start = self.point
        self._backtracks = step is None
        self._step = self._natural_step() if step is None else step
        if not 0 < self._step < math.inf:
            raise ValueError("no step that float64 can hold suits the scale of X; rescale X")

    @property
    def n_sweeps(self) -> int:
        return self._forward_sweeps + self._screen.n_sweeps

    def coefficients(self) -> tuple[Floats, float]:
        return self._coef.copy(), 0.0

    def advance(self, last: bool) -> Status:
        self._iteration += 1
        if self._iteration % _PRUNING_PERIOD == 0:
            self._hold(self._indices[:0])
        while True:
            move = self._propose()
            before = self._coef[move.indices]
            change = move.coef - before
            point = self._evaluate(move.indices, move.coef)
            if not self._backtracks or self._descends(point, move.gradient, change):
                break
            self._step /= 2
            if self._step == 0:
                return Status.STALLED
        self._coef[move.indices], self.point, self._gradient = move.coef, point, None

        distance = _norm(change)
        settled = distance < self._tol * _norm(before) or (distance == 0 and self._tol > 0)
        if not self._backtracks:
            self._refuse_divergence(settled or last)
        if not settled:
            return Status.RUNNING
        stuck = point.is_flat and point.deviance > self._loss.negligible and self._constraint.k
        return Status.STALLED if stuck else Status.CONVERGED

    def _start_from_init(self) -> None:
        kept = self._constraint.select(self._coef)
        self.point = self._evaluate(kept, self._coef[kept])
        deviances = [self._ceiling, self.point.deviance]
        if np.count_nonzero(self._coef) > kept.size:
            self.point = self._loss.evaluate(self._design @ self._coef)
            self._forward_sweeps = 1
        if not np.isfinite(self.point.slope).all():
            self._design.refuse_nonfinite()
            self._loss.link.check(self.point.predictor)
            self._loss.check_start(math.inf)
        self._ceiling = float(np.max([*deviances, self.point.deviance]))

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
            self._gradient, self._suspects_gathered = self._screen.sweep(self.point.slope), 0
        moved = self._coef - self._step / self._n * self._gradient
        if not np.isfinite(moved).all():
            raise DivergenceError.for_step(self._step, self._natural_step(), self._iteration)
        kept = self._constraint.select(moved)
        coef = np.zeros_like(moved)
        coef[kept] = moved[kept]
        indices = ((coef != 0) | (self._coef != 0)).nonzero()[0]
        return _Move(indices, self._gradient[indices], coef[indices])

    def _screened_move(self) -> _Move | None:
        """Take the step without a sweep, or return None where a sweep is cheaper."""
        rate = self._step / self._n
        move, level = self._gathered_move(rate)
        suspects, lower, upper = self._screen.suspects(self.point.slope, level / rate, self._indices)
        if not suspects.size:
            return move
        # Suspects that are sure to be large raise the bar for the others.
        certain = np.concatenate([move.coef / rate, np.maximum(lower, 0)])
        suspects = suspects[upper >= self._constraint.entry_level(certain)]
        self._suspects_gathered += suspects.size
        if self._suspects_gathered * _GATHER_COST > self._coef.size:
            return None
        self._hold(np.union1d(suspects, self._indices[move.coef != 0]))
        return self._gathered_move(rate)[0]

    def _gathered_move(self, rate: float) -> tuple[_Move, float]:
        """Take the step on the gathered columns, and return the level that entry requires."""
        size, k = self._indices.size, self._constraint.k
        gradient, moved, coef = np.zeros((3, size))
        if not k:
            return _Move(self._indices, gradient, coef), math.inf
        shared = (self._columns, self.point.slope, self._coef[self._indices], rate, gradient, moved)
        spans = pool.split(size, pool.task_count(self._columns.size))
        heaps = [np.empty(min(k, bottom - top), np.int64) for top, bottom in spans]
        pool.run(step_and_truncate, [(*shared, h, *s) for h, s in zip(heaps, spans, strict=True)])
        kept = heaps[0]
        if len(heaps) > 1:
            kept = np.sort(np.concatenate(heaps))
            kept = kept[self._constraint.select(moved[kept])]
        coef[kept] = values = moved[kept]
        level = float(np.abs(values).min()) if kept.size == k else 0.0
        return _Move(self._indices, gradient, coef), level

    def _evaluate(self, indices: Indices, coef: Floats) -> Evaluation:
        """Return the loss for these coefficients, gathering the columns that they need."""
        if indices is not self._indices:
            needed = coef != 0
            self._hold(indices[needed])
            spread = np.zeros(self._indices.size)
            spread[self._indices.searchsorted(indices[needed])] = coef[needed]
            coef = spread
        return self._loss.evaluate(combine(coef, self._columns))

    def _hold(self, wanted: Indices) -> None:
        """Gather ``wanted``, and keep the support's columns that are gathered already."""
        old = self._indices
        indices = np.union1d(wanted, old[self._coef[old] != 0])
        if np.array_equal(indices, old):
            return
        held = np.isin(indices, old, assume_unique=True)
        missing = indices[~held]
        fresh = np.empty((missing.size, self._n))
        self._design.gather(missing, np.zeros(missing.size), np.ones(missing.size), fresh)
        columns = np.empty((indices.size, self._n))
        columns[held], columns[~held] = self._columns[old.searchsorted(indices[held])], fresh
        self._indices, self._columns = indices, columns

    def _descends(self, point: Evaluation, gradient: Floats, change: Floats) -> bool:
        """Whether the loss lies under its quadratic bound for this step, up to rounding."""
        stride = _norm(change) / math.sqrt(self._step)
        bound = self.point.deviance + 2 * (gradient @ change) + self._n * stride * stride
        slack = 1e-12 * math.sqrt(self.point.deviance) * math.sqrt(self._ceiling)
        return bool(point.deviance <= bound + slack + 1e-24 * self._ceiling)

    def _refuse_divergence(self, final: bool) -> None:
        grown = not self.point.deviance <= self._ceiling * (1 + 1e-9 if final else _DIVERGED)
        saturated = final and self.point.is_flat and not self._start.is_flat
        if grown or (saturated and self.point.deviance > self._loss.negligible):
            if math.isnan(self.point.deviance):
                self._loss.link.check(self.point.predictor)
            raise DivergenceError.for_step(self._step, self._natural_step(), self._iteration)


def _norm(vector: Floats) -> float:
    """Return the Euclidean norm, without overflow."""
    return float(dnrm2(vector)) if vector.size else 0.0
