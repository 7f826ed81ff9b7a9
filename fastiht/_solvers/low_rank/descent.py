"""The recommended low-rank solver: quasi-Newton steps on two factors whose rank grows."""

import math
from dataclasses import replace

import numpy as np
from scipy.linalg.blas import ddot

from fastiht._solvers.driver import tempered_start
from fastiht._solvers.low_rank.factors import Factored, Preconditioner, as_factors, padded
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
        self, objective: Objective, rank: int, init: Factors | Floats | None, tol: float
    ) -> None:
        self._objective, self._rank, self._tol = objective, rank, tol
        loss, shape = objective.loss, objective.measurements.shape
        deviance = loss.evaluate(np.zeros(loss.y.size)).deviance
        loss.check_start(deviance)
        self._point = Point(
            Factored.balanced(Factors.zero(shape)), deviance, deviance / 2, np.empty(0)
        )
        self._newton, self._gradient_step, self._reference = QuasiNewton(1.0), 0.0, 0.0
        self._slow = self._may_grow = True
        if init is not None:
            init = as_factors(init, rank)
            self._warm_start(init._replace(s=init.s / loss.scale))
        elif rank and (start := tempered_start(loss, self._easier)):
            self._warm_start(start.factors())

    @property
    def deviance(self) -> float:
        return self._point.deviance

    @property
    def n_sweeps(self) -> int:
        return self._objective.measurements.n_sweeps

    def predictor(self) -> Floats:
        at = self._point.at
        return self._objective.measurements.predictor(at.left * self._objective.scale, at.right)

    def factors(self) -> Factors:
        """Return the fit in the caller's units."""
        U, s, Vt = padded(self._point.at.svd, self._rank)
        return Factors(U, self._objective.loss.restore(s * self._objective.scale), Vt)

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
        stuck = self._rank and level and not loss.is_quadratic and loss.is_stuck(self.predictor())
        return Status.STALLED if stuck else status

    def _easier(self, loss: Loss, tol: float) -> "FactorDescent":
        objective = replace(self._objective, loss=loss, l2=0.0, nuclear=0.0)
        return FactorDescent(objective, self._rank, None, tol)

    def _warm_start(self, init: Factors) -> None:
        """Start from these factors, if they fit clearly better than zero does."""
        kept = init.leading(np.count_nonzero(init.s > EPSILON * init.s[:1])).leading(self._rank)
        if kept.s.size:
            objective = self._objective
            objective.scale = float(kept.s[0])
            point = objective(Factored.balanced(kept._replace(s=kept.s / objective.scale)))
            if point.value < (1 - _USEFUL_START) * self._point.value:
                # The start explains about this much of the objective, which gives the curvature.
                self._restart(point, 2 * (self._point.value - point.value) / point.at.norm**2)

    def _grow(self) -> bool:
        """Fill empty directions from the gradient. Say whether that helped."""
        old, objective = self._point, self._objective
        kept = old.at.svd.leading(np.count_nonzero(old.at.svd.s > EPSILON * old.at.norm))
        if kept.s.size == self._rank and self._rank:
            return False
        step, curvature = objective.new_directions(kept, max(1, self._rank - kept.s.size))
        smallest = self._resolution(_FINE) if kept.s.size else _SHORTEST_STEP
        while self._rank and step.s.size and step.s[0] > smallest:
            point = objective(Factored.balanced(kept.joined(step)))
            if point.value < old.value - objective.loss.uncertainty(old.deviance):
                self._restart(point, curvature)
                return True
            if objective.loss.is_quadratic:  # then the step was the best one
                break
            step = step._replace(s=step.s / 4)
        return False

    def _restart(self, point: Point, curvature: float) -> None:
        self._point, self._newton, self._slow = point, QuasiNewton(1 / curvature), False
        self._gradient_step, self._may_grow = 0.0, True
        self._reference = _RUNAWAY * point.at.norm
        self._precondition()  # the damping depends on the gradient step, and the reverse
        self._precondition()

    def _precondition(self) -> None:
        """Prepare the preconditioner at the current point, and measure a plain gradient step."""
        at, gradient, scale = self._point.at, self._point.gradient, self._newton.scale
        damping = self._gradient_step / math.sqrt(at.rank) + scale * self._objective.shrinkage
        coverage = self._objective.measurements.coverage
        self._preconditioner = Preconditioner(at, damping + _LEAST_DAMPING * at.norm, coverage)
        self._gradient_step = scale * self._preconditioner.size(gradient)

    def _step(self) -> Status:
        """Take one L-BFGS step, unless it and the gradient show that the factors have converged."""
        old = self._point
        direction = self._newton.solve(old.gradient, self._preconditioner)
        promised = ddot(direction, old.gradient)
        resolution = self._resolution(_FINE if promised > self._tol * old.value else 1)
        if (
            self._gradient_step <= _GRADIENT_SLACK * resolution
            and old.at.distance(direction) <= resolution
            and (
                promised > _VANISHING * old.value
                or self._is_orthogonal(max(_ORTHOGONAL, self._tol))
            )
        ):
            return Status.CONVERGED
        if (found := self._line_search(direction)) is None:
            kink = self._gradient_step <= _KINK * old.at.norm and self._is_orthogonal(
                _ORTHOGONAL_AT_KINK
            )
            return Status.CONVERGED if kink else Status.STALLED
        self._point, step = found
        change, fall = self._point.gradient - old.gradient, old.value - self._point.value
        self._newton.learn(step, change)
        self._precondition()
        fall = max(fall, self._gradient_step**2 / self._newton.scale)
        self._slow = self._may_grow and fall < _SLOW * old.value
        return Status.RUNNING

    def _is_orthogonal(self, allowed: float) -> bool:
        """Whether the gradient has left the directions in which the factors can move.

        Its part along them may be ``allowed`` times the part that a random gradient would have.
        Unlike the size of a step, this test does not rest on the curvature, which one very stiff
        direction can distort. It needs a residual, and enough other directions to compare with.
        """
        point, (m1, m2) = self._point, self._objective.measurements.shape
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
            point = self._objective(old.at.moved(step))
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
            further = self._objective(old.at.moved(_EXTENSION * step))
            if not further.value <= point.value + noise:
                break
            point, step = further, _EXTENSION * step
        return point, step

    def _resolution(self, share: float) -> float:
        """Return the change in the matrix that counts as none, at this share of ``tol``."""
        return max(share * self._tol, 8 * EPSILON) * min(self._point.at.norm, self._reference)


def _fell_short(old: Point, new: Point, step: Floats) -> bool:
    """Whether the objective still falls nearly as steeply after the step as before it."""
    return ddot(new.gradient, step) < _STILL_STEEP * ddot(old.gradient, step)
