"""The penalised loss as a function of the two factors."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dnrm2

from fastiht._solvers.low_rank.factors import Factored
from fastiht._solvers.operators import Outside, Sparse, Stored
from fastiht._solvers.subspace import rough_svd
from fastiht._types import Factors, Floats
from fastiht._views.measurements import Measurements
from fastiht.losses import Loss

# New directions must pull with this share of the strongest one's force. Weaker ones may be the
# echo of sampling, which in matrix completion leads to spiky false solutions.
_SHARE = 0.75
# New directions are only a start, so a rough SVD serves.
_ROUGH_EXCESS = 0.2
_MOST_PRODUCTS = 20


class Point(NamedTuple):
    """The objective at some factors, and its flat gradient on them."""

    at: Factored
    deviance: float
    value: float
    gradient: Floats
    pull: float = math.inf  # the norm of the loss's gradient on the whole matrix, if it is known


@dataclass
class Objective:
    """n times ``loss + l2 ‖Θ‖² / 2 + nuclear ‖Θ‖_*``, for ``Θ = scale · left @ right.T``.

    The nuclear norm is the least ``(‖left‖² + ‖right‖²) / 2`` over all factors of a matrix, so it
    enters in that smooth form. ``scale`` keeps the factors near 1 at any scale of X.
    """

    measurements: Measurements
    loss: Loss
    l2: float
    nuclear: float
    scale: float = 1.0

    @property
    def shrinkage(self) -> float:
        """The objective's slope in each singular value of ``left @ right.T``, from ``nuclear``."""
        return self.loss.y.size * self.nuclear / self.loss.scale * self.scale

    @property
    def ridge(self) -> float:
        """The objective's curvature in ``left @ right.T``, from ``l2``."""
        return self.loss.y.size * self.l2 * self.scale * self.scale

    def __call__(self, at: Factored) -> Point:
        deviance, left, right, norm = self.measurements.factor_gradient(
            self.loss, at.left * self.scale, at.right
        )
        value, gradient = deviance / 2, np.concatenate([left * self.scale, right])
        if self.l2:
            value += self.ridge * at.norm * at.norm / 2
            pulls = at.left.dot(at.right_gram), at.right.dot(at.left_gram)
            gradient += self.ridge * np.concatenate(pulls)
        if self.nuclear:
            value += self.shrinkage * float(at.left_gram.trace() + at.right_gram.trace()) / 2
            gradient += self.shrinkage * at.stacked
        return Point(at, deviance, value, gradient.ravel(), norm * self.scale)

    def new_directions(self, kept: Factors, count: int) -> tuple[Factors, float]:
        """Return the best step orthogonal to ``kept``, and the curvature along it.

        It has up to ``count`` of the gradient's leading directions: those that pull nearly as hard
        as the strongest. The first step also sets ``scale``.
        """
        n, measurements = self.loss.y.size, self.measurements
        root = kept.U * (kept.s * self.scale)
        predictor = measurements.predictor(root, kept.Vt.T) if kept.s.size else np.zeros(n)
        _, deviance, slope, weight, _ = self.loss.evaluate_tilted(predictor)
        self.loss.check_start(deviance)
        del predictor, _
        # A nuclear norm keeps out spikes by itself, and needs the true pull to weigh against.
        guide = slope if self.nuclear else measurements.steadied(slope)
        gradient = measurements.adjoint(guide)
        outside = Outside((Stored if isinstance(gradient, np.ndarray) else Sparse)(gradient), kept)
        U, pull, Vt = rough_svd(outside, count, _ROUGH_EXCESS, _MOST_PRODUCTS)
        del guide, gradient, outside
        pull = pull - self.shrinkage / self.scale
        size = int(np.count_nonzero((pull > 0) & (pull >= _SHARE * pull[0])))
        if not size:
            return Factors.zero(kept.shape), math.nan
        U, direction, Vt = U[:, :size], pull[:size] / dnrm2(pull[:size]), Vt[:size]
        response = measurements.predictor(U * direction, Vt.T)
        strength = response.dot(slope) - self.shrinkage / self.scale * direction.sum()
        response *= weight
        stiffness = math.hypot(dnrm2(response), math.sqrt(n * self.l2))
        if not (strength > 0 and stiffness > 0):
            return Factors.zero(kept.shape), math.nan
        length = strength / stiffness / stiffness
        if not kept.s.size:
            if not 0 < length < math.inf:
                raise ValueError(
                    "the coefficients overflow or underflow float64; rescale X or y, or lower l2"
                )
            self.scale = length
        return Factors(-U, direction * (length / self.scale), Vt), (stiffness * self.scale) ** 2
