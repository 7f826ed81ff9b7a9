"""The squared loss through a link."""

import math

import numpy as np

from fastiht._kernels.links import squared_loss
from fastiht._types import EPSILON, Floats
from fastiht.links import IDENTITY, Link
from fastiht.losses.base import Evaluation, Loss

# The error that rounding leaves in a predictor or in y, relative to the largest entry of y.
_ROUNDING = 2 * EPSILON
# Tails count as heavy above this kurtosis. A Gaussian has 3, and its positive part 5.4.
_HEAVY_KURTOSIS = 8


class SquaredLoss(Loss):
    """ℓ = (f(u) − y)² / 2.

    The linear model is solved for y / ``scale``, a power of two near the largest entry of y.
    That changes no digit and keeps the squares far from overflow. Its ``y`` also takes in the
    offset. Any model's ``y`` is scaled by ``root``.
    """

    def __init__(
        self,
        y: Floats,
        link: Link,
        offset: Floats | None = None,
        root: Floats | None = None,
        parts: int = 1,
    ) -> None:
        self.is_quadratic, self.parts = link is IDENTITY, parts
        super().__init__(y, link, offset, root)

    def _take_rows(self, y: Floats, offset: Floats | None, root: Floats | None) -> None:
        super()._take_rows(y, offset, root)
        y = y if root is None else y * root
        # No BLAS here: this runs before the solve has limited its threads.
        self._largest = largest = float(max(y[y.argmax()], -y[y.argmin()]))
        if self.is_quadratic:
            if offset is not None:
                shift, offset = offset if root is None else offset * root, None
                y, largest = y - shift, max(largest, float(np.abs(shift).max()))
            self.scale = math.ldexp(1.0, math.frexp(largest)[1])
        self.y, self._ones = y / self.scale, np.ones(y.size)
        self.code = self.link.code if root is None and offset is None else None
        self.negligible = self.rounding = (_ROUNDING * largest / self.scale) ** 2 * y.size

    def evaluate(self, predictor: Floats) -> Evaluation:
        self.n_evaluations += 1
        mean, weight = (predictor, self._ones) if self.is_quadratic else self._link_at(predictor)
        slope = np.empty(predictor.size)
        return Evaluation(predictor, squared_loss(self.y, mean, weight, slope), slope, weight)

    def evaluate_tilted(self, predictor: Floats) -> Evaluation:
        point = self.evaluate(predictor)
        if not point.is_flat:
            return point
        below, above = (self.link.evaluate(self.argument(predictor) + u)[0] for u in (-1.0, 1.0))
        secant = (above - below) / 2
        squared_loss(self.y, self._link_at(predictor)[0], secant, point.slope)
        tilted = point._replace(weight=secant)
        # On a plateau the slopes are zero, and any curvature keeps the model solvable.
        return tilted._replace(weight=self._ones) if tilted.is_flat else tilted

    def _tempered(self) -> Loss | None:
        """Pass both y and f through asinh if y has heavy tails, which gives every row a say.

        With a steep link such as exp, almost any support can otherwise fit the few largest rows.
        """
        if self.is_quadratic:
            return None
        y = self.response
        squares = np.square((y - y.sum() / y.size) / (self._largest or 1))
        if not y.size * squares.dot(squares) > _HEAVY_KURTOSIS * squares.sum() ** 2:
            return None
        middle = float(np.median(y))
        distances = np.abs(y - middle)
        spread, link = float(np.median(distances[distances > 0])), self.link

        def f(predictor: Floats) -> Floats:
            return np.arcsinh((link.evaluate(predictor)[0] - middle) / spread)

        def derivative(predictor: Floats) -> Floats:
            mean, slope = link.evaluate(predictor)
            return slope / np.hypot(mean - middle, spread)

        tamed = np.arcsinh((y - middle) / spread)
        return SquaredLoss(tamed, Link(f, derivative), self._offset, self._root)

    def is_stuck(self, predictor: Floats) -> bool:
        if self.is_quadratic:
            return False
        point = self.evaluate(predictor)
        return point.is_flat and point.deviance > self.negligible

    def _link_at(self, predictor: Floats) -> tuple[Floats, Floats]:
        mean, derivative = self.link.evaluate(self.argument(predictor))
        return mean if self._root is None else mean * self._root, derivative
