"""The penalised loss as a function of the two factors."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.blas import dnrm2

from fastiht._solvers.low_rank.factors import Factored, Preconditioner, Steering, flat
from fastiht._solvers.operators import Outside, Sparse
from fastiht._solvers.subspace import rough_svd
from fastiht._types import Factors, Floats
from fastiht._views.entries import Entries
from fastiht.losses import Loss

# New directions are only a start, so an SVD with this excess serves.
_ROUGH_EXCESS = 0.03
_MOST_PRODUCTS = 20
# New directions must pull with this share of the strongest one's force. Weaker ones may be the
# echo of sampling, which leads to false solutions.
_SHARE = 0.75


class Point(NamedTuple):
    """The objective at some factors, and its flat gradient. ``fit`` is what else a pass gave."""

    at: Factored
    deviance: float
    value: float
    gradient: Floats
    pull: float = math.inf  # the norm of the loss's gradient on the whole matrix, if it is known
    fit: Any = None


class Candidates(NamedTuple):
    """The loss's leading directions outside a fit, and their pulls.

    Given weights for the first few, ``along`` returns the slope and the root of the curvature.
    """

    directions: Factors
    along: Callable[[Floats], tuple[float, float]]


@dataclass(kw_only=True)
class Objective(ABC):
    """n times ``loss + l2 ‖Θ‖² / 2 + nuclear ‖Θ‖_*``, for ``Θ = scale · left @ right.T.conj()``.

    The nuclear norm is the least ``(‖left‖² + ‖right‖²) / 2`` over all factors of a matrix, so it
    enters in that smooth form. ``scale`` keeps the factors near 1 at any scale of X. With ``psd``
    the two factors are equal. ``spare_rank`` is how many more a first fit needs to avoid false
    minima.
    """

    loss: Loss
    l2: float = 0.0
    nuclear: float = 0.0
    scale: float = 1.0
    psd: bool = False
    spare_rank: int = 0
    is_stiff: bool = field(init=False, default=False)
    shape: tuple[int, int] = field(init=False)

    @property
    def shrinkage(self) -> float:
        """The objective's slope in each singular value of the product, from ``nuclear``."""
        return self.loss.n_rows * self.nuclear / self.loss.scale * self.scale

    @property
    def ridge(self) -> float:
        """The objective's curvature in the factors' product, from ``l2``."""
        return self.loss.n_rows * self.l2 * self.scale * self.scale

    @property
    @abstractmethod
    def n_sweeps(self) -> int: ...

    @property
    @abstractmethod
    def typical_entry(self) -> float:
        """The root mean square entry of the measuring matrices."""

    @abstractmethod
    def zero(self) -> Point:
        """Return the point with no factors."""

    @abstractmethod
    def __call__(self, at: Factored) -> Point: ...

    @abstractmethod
    def predictor(self, point: Point) -> Floats: ...

    @abstractmethod
    def steering(self, at: Factored, damping: float) -> Steering:
        """Return what turns gradients into steps at these factors."""

    @abstractmethod
    def curvature(self, point: Point, estimate: float) -> float:
        """Return the curvature that `steering` leaves, given an estimate along one direction."""

    @abstractmethod
    def _candidates(self, point: Point, kept: Factors, count: int) -> Candidates: ...

    def to_caller(self, factors: Factors) -> Factors:
        """Return the triplets of the factors' product as those of the caller's matrix."""
        return factors._replace(s=self.loss.restore(factors.s * self.scale))

    def from_caller(self, factors: Factors) -> Factors:
        """Undo `to_caller`, but for ``scale``."""
        return factors._replace(s=factors.s / self.loss.scale)

    def fineness(self, at: Factored) -> float:
        """Return the ratio of a relative change in the factors' product to that in ``coef``."""
        return 1.0

    def measured_inverse(self, point: Point, curvature: float) -> Callable[[Floats], Floats] | None:
        """Return what divides gradients by the true curvature near this point, if that pays."""
        return None

    def grown(self, point: Point, kept: Factors, step: Factors) -> Point:
        """Return the point that `new_directions`, or a share of them, lead to."""
        return self(Factored.balanced(kept.joined(step), self.psd))

    def new_directions(self, point: Point, kept: Factors, count: int) -> tuple[Factors, float]:
        """Return the best step orthogonal to ``kept``, and the curvature along it.

        It has up to ``count`` of the gradient's leading directions: those that pull nearly as hard
        as the strongest. The first step also sets ``scale``.
        """
        (U, pull, Vt), along = self._candidates(point, kept, count)
        pull = pull - self.shrinkage / self.scale
        if not (size := int(np.count_nonzero((pull > 0) & (pull >= _SHARE * pull[:1])))):
            return Factors.zero(kept.shape), math.nan
        strength, stiffness = along(weights := pull[:size] / dnrm2(pull[:size]))
        strength -= self.shrinkage / self.scale * weights.sum()
        stiffness = math.hypot(stiffness, math.sqrt(self.loss.n_rows * self.l2))
        if not (strength > 0 and stiffness > 0):
            return Factors.zero(kept.shape), math.nan
        length = strength / stiffness / stiffness
        if not kept.s.size:
            if not 0 < length < math.inf:
                raise ValueError(
                    "the coefficients overflow or underflow float64; rescale X or y, or lower l2"
                )
            self.scale = length
        step = Factors(-U[:, :size], weights * (length / self.scale), Vt[:size])
        return step, (stiffness * self.scale) ** 2

    def _penalised(self, at: Factored, deviance: float, gradient: Floats) -> Point:
        """Add the penalties to the loss, and to its gradient on the stacked factors."""
        value = deviance / 2
        if self.l2:
            value += self.ridge * at.norm * at.norm / 2
            pulls = at.left.dot(at.right_gram), at.right.dot(at.left_gram)
            gradient += self.ridge * np.concatenate(pulls)
        if self.nuclear:
            value += self.shrinkage * float((at.left_gram + at.right_gram).trace().real) / 2
            gradient += self.shrinkage * at.stacked
        return Point(at, deviance, value, flat(gradient))


@dataclass(kw_only=True)
class EntryObjective(Objective):
    """The objective on some observed entries."""

    entries: Entries

    def __post_init__(self) -> None:
        self.shape = self.entries.shape

    @property
    def n_sweeps(self) -> int:
        return self.entries.n_sweeps

    @property
    def typical_entry(self) -> float:
        return math.prod(self.shape) ** -0.5

    def zero(self) -> Point:
        deviance = self.loss.evaluate(np.zeros(self.loss.y.size)).deviance
        return Point(
            Factored.balanced(Factors.zero(self.shape)), deviance, deviance / 2, np.empty(0)
        )

    def __call__(self, at: Factored) -> Point:
        deviance, left, right = self.entries.factor_gradient(
            self.loss, at.left * self.scale, at.right
        )
        return self._penalised(at, deviance, np.concatenate([left * self.scale, right]))

    def predictor(self, point: Point) -> Floats:
        if not point.at.rank:
            return np.zeros(self.loss.y.size)
        return self.entries.predictor(point.at.left * self.scale, point.at.right)

    def steering(self, at: Factored, damping: float) -> Steering:
        return Preconditioner(at, damping, self.entries.coverage)

    def curvature(self, point: Point, estimate: float) -> float:
        return estimate

    def _candidates(self, point: Point, kept: Factors, count: int) -> Candidates:
        entries = self.entries
        deviance, slope, weight = self.loss.evaluate_tilted(self.predictor(point))[1:4]
        self.loss.check_start(deviance)
        # A nuclear norm keeps out spikes by itself, and needs the true pull to weigh against.
        gradient = Sparse(entries.adjoint(slope if self.nuclear else entries.steadied(slope)))
        U, pull, Vt = rough_svd(Outside(gradient, kept), count, _ROUGH_EXCESS, _MOST_PRODUCTS)

        def along(weights: Floats) -> tuple[float, float]:
            response = entries.predictor(U[:, : weights.size] * weights, Vt[: weights.size].T)
            return response.dot(slope), dnrm2(np.multiply(response, weight, response))

        return Candidates(Factors(U, pull, Vt), along)
