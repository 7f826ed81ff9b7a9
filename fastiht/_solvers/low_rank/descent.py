"""The recommended low-rank solver: quasi-Newton steps on two factors whose rank grows."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg.blas import ddot

from fastiht._solvers.driver import run, tempered_start
from fastiht._solvers.low_rank.factors import Factored, as_factors, flat, padded
from fastiht._solvers.low_rank.objective import Objective, Point
from fastiht._solvers.low_rank.quasi_newton import QuasiNewton
from fastiht._types import EPSILON, Factors, Floats
from fastiht.losses import Loss
from fastiht.results import Status

# The rank grows once the last step and the next lower the objective by less than this share.
_SLOW = 0.1
# A step must achieve this share of the fall that its slope promises.
_SUFFICIENT = 1e-4
_SHORTEST_STEP = 1e-10
# A step fell short when this share of its slope remains. It is then lengthened by this factor.
_STILL_STEEP = 0.8
_EXTENSION = 5
_MOST_EXTENSIONS = 20
# A residual is on its way to zero when a step promises this share of the objective, and is there
# within this factor of rounding. Any other must give a gradient orthogonal to the factors' moves,
# unless these span more than this share of all directions.
_VANISHING = 0.02
_PERFECT = 1e4
_MOST_MOVABLE = 0.75
_ORTHOGONAL = 0.015
_ORTHOGONAL_AT_KINK = 0.1
# `tol` is relative to the matrix, but to at most this multiple of its size when the rank last grew.
# Otherwise a fit that runs away would seem to settle.
_RUNAWAY = 10
# This much damping, relative to the matrix, keeps a singular Gram matrix invertible.
_LEAST_DAMPING = 1e-14
# At convergence, a plain gradient step may be this many times `tol`.
_GRADIENT_SLACK = 3
# While the objective still falls fast, as it does on data with no noise, a change counts down to
# this share of `tol`. So does a new direction.
_FINE = 1e-3
# At a kink of the link, no step helps though the gradient is not zero. Up to this relative size
# that counts as a minimum.
_KINK = 1e-2
# With no rank given, so many directions are sought at first, and then as many as there are. One
# that ends under this share of `tol` was not needed.
_FIRST_COUNT = 8
_SPARE = 0.05
# A fit with rank to spare is only a start. It ends at this tolerance, or after so many iterations.
_ROOMY_TOL = 1e-3
_ROOMY_ITERATIONS = 400
# The curvature is measured at a gradient step under this share of the least singular value, and
# over this multiple of the change that counts as none; and again after a move of twice that share.
_NEAR = 0.45
_FAR = 30
# A start must lower the objective by this share. One that does less has the wrong scale.
_USEFUL_START = 0.02


class FactorDescent:
    """Minimises an objective over matrices of at most a given rank.

    The factors are those of Burer and Monteiro, scaled as in Tong, Ma and Chi's gradient descent.
    It starts from zero and adds the gradient's leading directions, the strong ones first. Between
    additions it takes preconditioned L-BFGS steps, each of which costs one pass over the data. It
    has converged when the step and the gradient are both small, and no new direction helps.
    """

    def __init__(
        self, objective: Objective, rank: int | None, init: Factors | Floats | None, tol: float
    ) -> None:
        """With no ``rank``, it grows for as long as the objective offers directions."""
        self._objective, self._given_rank, self._tol = objective, rank, tol
        self._rank = min(objective.shape) if rank is None else rank
        self._point = objective.zero()
        objective.loss.check_start(self._point.deviance)
        self._newton, self._gradient_step, self._reference = QuasiNewton(1.0), 0.0, 0.0
        self._slow = self._may_grow = True
        self._measured: Floats | None = None  # the factors at which the curvature was
        if init is not None:
            self._warm_start(as_factors(init, self._rank))
        elif self._rank and (start := tempered_start(objective.loss, self._easier)):
            self._warm_start(start.factors())
        elif rank and (roomier := min(rank + objective.spare_rank, *objective.shape)) > rank:
            wide = FactorDescent(replace(objective, spare_rank=0), roomier, None, _ROOMY_TOL)
            self._warm_start(run(wide, _ROOMY_ITERATIONS)[0].factors())

    @property
    def deviance(self) -> float:
        return self._point.deviance

    @property
    def n_sweeps(self) -> int:
        return self._objective.n_sweeps

    @property
    def intercept(self) -> Any:
        """In the caller's units."""
        return self._point.fit.intercept * self._objective.loss.scale

    def predictor(self) -> Floats:
        return self._objective.predictor(self._point)

    def factors(self) -> Factors:
        """Return the fit in the caller's units, with as many triplets as any given rank."""
        svd = self._point.at.svd
        if self._given_rank is None:
            svd = svd.leading(np.count_nonzero(svd.s > self._resolution(_SPARE)))
        return padded(self._objective.to_caller(svd), self._given_rank or 0)

    def advance(self, last: bool) -> Status:
        rank = self._point.at.rank
        if self._slow and (rank < self._rank or not rank):
            if self._grow():
                return Status.RUNNING
            self._may_grow = False  # until these factors converge
        status = self._step() if rank else Status.CONVERGED
        if status is Status.RUNNING or (rank and self._grow()):
            return Status.RUNNING
        loss, level = self._objective.loss, not self._point.gradient.any()
        if self._rank and level and not loss.is_quadratic and loss.is_stuck(self.predictor()):
            return Status.STALLED
        return status

    def _easier(self, loss: Loss, tol: float) -> "FactorDescent":
        objective = replace(self._objective, loss=loss, l2=0.0, nuclear=0.0)
        return FactorDescent(objective, self._given_rank, None, tol)

    def _warm_start(self, init: Factors) -> None:
        """Start from these factors, if they fit clearly better than zero does."""
        objective = self._objective
        init = objective.from_caller(init).leading(self._rank)
        if (kept := init.leading(np.count_nonzero(init.s > EPSILON * init.s[:1]))).s.size:
            objective.scale = float(kept.s[0])
            kept = kept._replace(s=kept.s / objective.scale)
            point = objective(Factored.balanced(kept, objective.psd))
            if point.value < (1 - _USEFUL_START) * self._point.value:
                # The start explains about this much of the objective, which gives the curvature.
                self._restart(point, 2 * (self._point.value - point.value) / point.at.norm**2)

    def _grow(self) -> bool:
        """Fill empty directions from the gradient. Say whether that helped."""
        old, objective = self._point, self._objective
        kept = old.at.svd.leading(np.count_nonzero(old.at.svd.s > EPSILON * old.at.norm))
        if kept.s.size == self._rank and self._rank:
            return False
        count = min(self._rank - kept.s.size, self._given_rank or max(kept.s.size, _FIRST_COUNT))
        step, curvature = objective.new_directions(old, kept, max(1, count))
        smallest = self._resolution(_FINE) if kept.s.size else _SHORTEST_STEP
        while self._rank and step.s.size and step.s[0] > smallest:
            point = objective.grown(old, kept, step)
            # A stiff loss can rise along its first directions at any length, but has steps from
            # there.
            bar = old.value - objective.loss.uncertainty(old.deviance)
            if point.value < (math.inf if objective.is_stiff and not kept.s.size else bar):
                self._restart(point, curvature)
                return True
            step = step._replace(s=step.s / 4)
        return False

    def _restart(self, point: Point, curvature: float) -> None:
        curvature = self._objective.curvature(point, curvature)
        self._point, self._newton, self._slow = point, QuasiNewton(1 / curvature), False
        self._gradient_step, self._may_grow, self._measured = 0.0, True, None
        self._reference = _RUNAWAY * point.at.norm
        self._steer()  # the damping depends on the gradient step, and the reverse
        self._steer()

    def _steer(self) -> None:
        """Prepare the steering at the current point, and measure a plain gradient step."""
        at, gradient, scale = self._point.at, self._point.gradient, self._newton.scale
        damping = self._gradient_step / math.sqrt(at.rank) + scale * self._objective.shrinkage
        self._steering = self._objective.steering(at, damping + _LEAST_DAMPING * at.norm)
        self._gradient_step = scale * self._steering.size(gradient)

    def _measure(self) -> None:
        """Measure the curvature once the factors hold still, and again when they have moved."""
        near, at = _NEAR * self._steering.weakest, self._point.at
        grown = at.rank == self._rank or not self._may_grow
        if not (grown and _FAR * self._resolution(1) < self._gradient_step < near):
            return
        if (
            self._measured is None
            or self._steering.distance(flat(at.stacked - self._measured)) > 2 * near
        ):
            self._measured = at.stacked
            if inverse := self._objective.measured_inverse(self._point, 1 / self._newton.scale):
                self._newton.forget()
                self._newton.inverse = inverse

    def _step(self) -> Status:
        """Take one L-BFGS step, unless it and the gradient show that the factors have converged."""
        old = self._point
        self._measure()
        direction = self._steering.tangent(self._newton.solve(old.gradient, self._steering))
        promised = ddot(direction, old.gradient)
        resolution = self._resolution(_FINE if promised > self._tol * old.value else 1)
        if (
            self._gradient_step <= _GRADIENT_SLACK * resolution
            and self._steering.distance(direction) <= resolution
            and (
                promised > _VANISHING * old.value
                or self._is_orthogonal(max(_ORTHOGONAL, self._tol))
            )
        ):
            return Status.CONVERGED
        if (found := self._line_search(direction)) is None:
            if self._newton.forget():
                return Status.RUNNING
            kink = self._gradient_step <= _KINK * old.at.norm and self._is_orthogonal(
                _ORTHOGONAL_AT_KINK
            )
            return Status.CONVERGED if kink else Status.STALLED
        self._point, step = found
        change, fall = self._point.gradient - old.gradient, old.value - self._point.value
        self._newton.learn(step, change)
        self._steer()
        fall = max(fall, self._gradient_step**2 / self._newton.scale)
        self._slow = self._may_grow and fall < _SLOW * old.value
        return Status.RUNNING

    def _is_orthogonal(self, allowed: float) -> bool:
        """Whether the gradient has left the directions in which the factors can move.

        Its part along them may be ``allowed`` times the part that a random gradient would have.
        Unlike the size of a step, this test does not rest on the curvature, which one very stiff
        direction can distort. It needs a residual, and enough other directions to compare with.
        """
        point, (m1, m2) = self._point, self._objective.shape
        share = point.at.rank * (m1 + m2 - point.at.rank) / (m1 * m2)
        if share > _MOST_MOVABLE or point.deviance <= _PERFECT * self._objective.loss.negligible:
            return True
        along = self._gradient_step / self._newton.scale
        return along <= allowed * math.sqrt(share) * point.pull

    def _line_search(self, direction: Floats) -> tuple[Point, Floats] | None:
        """Return the next point and the step to it, or None if no step lowers the objective."""
        old = self._point
        promised, length = ddot(direction, old.gradient), 1.0
        noise = self._objective.loss.uncertainty(old.deviance) + 8 * EPSILON * old.value
        while length > _SHORTEST_STEP and 0 < promised < math.inf:
            step = direction * -length
            point = self._objective(self._steering.moved(step))
            excess = point.value - old.value + length * promised
            if excess <= (1 - _SUFFICIENT) * length * promised + noise * (length == 1):
                return self._extend(point, step, noise) if length == 1 else (point, step)
            # Go to the minimum of the parabola through the two values, within limits.
            length *= (
                min(0.5, max(0.1, length * promised / excess / 2)) if excess < math.inf else 0.1
            )
            if length * promised < noise:
                break
        return None

    def _extend(self, point: Point, step: Floats, noise: float) -> tuple[Point, Floats]:
        """Lengthen a step that fell short, as one does when a stiff direction has set the scale."""
        old = self._point
        for _ in range(_MOST_EXTENSIONS):
            if not _fell_short(old, point, step):
                break
            further = self._objective(self._steering.moved(_EXTENSION * step))
            if not further.value <= point.value + noise:
                break
            point, step = further, _EXTENSION * step
        return point, step

    def _resolution(self, share: float) -> float:
        """Return the change in the matrix that counts as none, at this share of ``tol``."""
        return max(share * self._tol * self._objective.fineness(self._point.at), 8 * EPSILON) * min(
            self._point.at.norm, self._reference
        )


def _fell_short(old: Point, new: Point, step: Floats) -> bool:
    """Whether the objective still falls nearly as steeply after the step as before it."""
    return ddot(new.gradient, step) < _STILL_STEEP * ddot(old.gradient, step)
