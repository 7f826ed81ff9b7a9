"""Measurements of a matrix by its inner products with given ones."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastiht._inputs.complex_values import interleaved, paired
from fastiht._inputs.options import as_shape
from fastiht._kernels.jacobian import jacobian
from fastiht._types import Floats
from fastiht._views.intercept import average, best_intercept, shifted
from fastiht.designs.backend import Backend
from fastiht.losses import Evaluation, Loss

# A trial step with an entry this large has overflowed.
_OVERFLOW = 1e250
# A Jacobian costs about a sweep for each 3 of the rank. It pays up to this rank and this share of
# X, and may take 512 MiB.
_JACOBIAN_RANK = 16
_JACOBIAN_SHARE = 0.3
_JACOBIAN_ENTRIES = 2**27


class Fit(NamedTuple):
    """The loss at a matrix, with its gradient on that, which is NaN on overflow."""

    predictor: Floats
    deviance: float
    gradient: Floats
    intercept: Any = 0.0


class Sensing:
    """Inner products with a stack of matrices, or with flattened ones of a given ``shape``.

    With an ``intercept``, each fit has the one that suits it best. A complex problem's predictors
    are in their real form, and its matrices are complex.
    """

    def __init__(self, design: Backend, shape: object = None, intercept: bool = False) -> None:
        given, sides = design.given_shape, None if shape is None else as_shape(shape)
        if design.stack and sides not in (None, given[1:]):
            hint = "; X.transpose(0, 2, 1) would fit" if sides == given[:0:-1] else ""
            raise ValueError(f"X has shape {given}, but coef has shape {sides}{hint}")
        if not design.stack and sides is None:
            raise ValueError(f"X has shape {given}: give it as (n, m1, m2), or pass shape=(m1, m2)")
        self.design, self.shape = design, sides or (given[1], given[2])
        self._order = design.order if design.stack else "C"
        if (size := math.prod(self.shape)) != design.shape[1] // design.parts:
            hint = "; use X[None] for one matrix" if given == sides else ""
            raise ValueError(
                f"X has shape {given}, but a matrix of shape {sides} flattens to {size} "
                f"columns{hint}"
            )
        self.has_intercept, self.is_complex, self.n_sweeps = intercept, design.parts == 2, 0
        self._first: tuple[Loss, Fit] | None = None
        self._mean: Floats = np.zeros(self.shape)
        self._middle = 0.0  # the intercept that goes with the zero matrix

    def measure(self, matrix: Floats) -> Floats:
        """Return the measurements of a dense matrix, and refuse an X that is not finite."""
        self.n_sweeps += 1
        coef = matrix.ravel(self._order)
        return self.design @ (interleaved(coef) if self.is_complex else coef)

    def adjoint(self, slope: Floats) -> Floats:
        """Return the gradient for these slopes."""
        self.n_sweeps += 1
        return self._as_matrix(self.design.checked_adjoint(slope))

    def moments(self, loss: Loss) -> tuple[Floats, Floats]:
        """Return the mean matrix and each entry's norm about it, from the sweep for `at_zero`.

        An X that has only products gives one norm for all entries, from random signs.
        """
        n, (intercept, point) = loss.n_rows, self._shifted(loss, None)
        loss.check_start(point.deviance)
        self._middle = intercept.real
        if self.design.is_matrix_free:
            gradient, zeros = self.adjoint(point.slope), np.zeros(point.slope.size)
            self._mean = self.adjoint(shifted(zeros, 1 / n, loss.parts)).conj()
            noise = self.gradients_of_noise(1, centred=True)[0]
            spread = np.full(self.shape, np.hypot.reduce(np.abs(noise), None))
            spread /= math.sqrt(self.design.shape[1])
        else:
            self.n_sweeps += 1
            product, (mean, spread, _) = self.design.first_sweep(point.slope)
            if self.is_complex:  # the real form mixes the two parts of each mean
                mean = paired(mean).conj() * (1 + 1j)
                gap = np.abs(mean.real - mean.imag) * math.sqrt(n / 2)
                spread = np.sqrt((spread[::2] - gap).clip(0)) * np.sqrt(spread[::2] + gap)
            self._mean, spread = (v.reshape(self.shape, order=self._order) for v in (mean, spread))
            gradient = self._as_matrix(product)
        self._first = loss, self._finished(point, gradient, intercept)
        return self._mean, spread

    def at_zero(self, loss: Loss) -> Fit:
        """Return the fit of the zero matrix. Its gradient shows a way down from a level spot."""
        if self._first is not None and self._first[0] is loss:
            return self._first[1]
        intercept, point = self._shifted(loss, None)
        return self._finished(point, self.adjoint(point.slope), intercept)

    def fit(self, loss: Loss, matrix: Floats) -> Fit:
        """Return the fit of a dense matrix, in one pass where X and the loss allow it."""
        if (fused := self._fused(loss, matrix)) is not None:
            return fused
        finite = np.abs(matrix).max() < _OVERFLOW
        predictor = self.measure(matrix) if finite else np.full(loss.y.size, np.inf)
        intercept, point = self._shifted(loss, predictor)
        finite = np.isfinite(point.deviance) and np.isfinite(point.slope).all()
        gradient = self.adjoint(point.slope) if finite else matrix * np.nan
        return self._finished(point, gradient, intercept)

    def has_jacobian(self, rank: int) -> bool:
        """Whether `jacobian` works on this X, and is quick and small beside it."""
        size, (n, d) = rank * sum(self.shape), self.design.shape
        small = size <= _JACOBIAN_SHARE * d and n * size <= _JACOBIAN_ENTRIES
        return small and rank <= _JACOBIAN_RANK and self.design.rows_in_memory is not None

    def jacobian(self, left: Floats, right: Floats, weight: Floats) -> Floats:
        """Return the weighted predictors' derivatives in two factors, which are held in rows."""
        self.n_sweeps += 1
        X, centre = np.asarray(self.design.rows_in_memory), self._mean * self.has_intercept
        return jacobian(X, np.ascontiguousarray(centre), weight, left, right)

    def gradients_of_noise(
        self, count: int, slope: Floats | None = None, centred: bool = False
    ) -> list[Floats]:
        """Return the gradients of random signs, or of slopes with those, which may be centred."""
        self.n_sweeps += 1
        slopes = np.random.default_rng(0).choice([-1.0, 1.0], (count, self.design.shape[0]))
        parts, centred = self.design.parts, centred or self.has_intercept
        if slope is not None:
            slopes *= shifted(slope, -average(slope, parts) * centred, parts)
        slopes = np.array([shifted(row, -average(row, parts) * centred, parts) for row in slopes])
        return [self._as_matrix(gradient) for gradient in self.design.sweep(slopes)]

    def _fused(self, loss: Loss, matrix: Floats) -> Fit | None:
        """Make one pass, if X can. The linear model's intercept is known beforehand."""
        if loss.code is None or self.is_complex or (self.has_intercept and not loss.is_quadratic):
            return None
        shift = float(loss.y.mean() - np.vdot(self._mean, matrix)) if self.has_intercept else 0.0
        y = loss.y - shift if shift else loss.y
        if (fused := self.design.fused_sweep(matrix.flatten(self._order), loss.code, y)) is None:
            return None
        self.n_sweeps += 1
        gradient = self._as_matrix(fused.gradient)
        if not self.has_intercept:
            return Fit(fused.predictor, fused.deviance, gradient)
        point = Evaluation(fused.predictor + shift, fused.deviance, fused.predictor - y, y)
        return self._finished(point, gradient, shift)

    def _shifted(self, loss: Loss, predictor: Floats | None) -> tuple[Any, Evaluation]:
        """Return any intercept, and the loss with it. None is the zero matrix's predictor."""
        evaluate = loss.evaluate_tilted if predictor is None else loss.evaluate
        predictor = np.zeros(loss.y.size) if predictor is None else predictor
        if self.has_intercept:
            return best_intercept(loss, evaluate, predictor, self._middle)
        return 0.0, evaluate(predictor)

    def _finished(self, point: Evaluation, gradient: Floats, intercept: Any) -> Fit:
        """With an intercept the slopes sum to zero, but a large mean magnifies their rounding."""
        if self.has_intercept:
            total = average(point.slope, self.design.parts) * self.design.given_shape[0]
            gradient = gradient - self._mean.conj() * total
        return Fit(point.predictor, point.deviance, gradient, intercept)

    def _as_matrix(self, gradient: Floats) -> Floats:
        numbers = paired(gradient) if self.is_complex else gradient
        return numbers.reshape(self.shape, order=self._order)
