"""The objective on measurements by given matrices."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fastiht._solvers.low_rank.chart import Chart
from fastiht._solvers.low_rank.factors import Factored, Preconditioner, Steering, flat
from fastiht._solvers.low_rank.gauss_newton import GaussNewton
from fastiht._solvers.low_rank.metric import Metric
from fastiht._solvers.low_rank.objective import Candidates, Objective, Point
from fastiht._solvers.subspace import truncate
from fastiht._solvers.vectors import norm
from fastiht._types import Factors, Floats
from fastiht._views.sensing import Fit, Sensing
from fastiht.losses import Loss

# The gradient's largest singular value under noise is the mean over so many random signs of the
# slopes. It varies by 0.4 side^(−2/3), by Tracy and Widom's law, and this stands for 0.4 twice.
_FLIPS = 4
_MARGIN = 0.9
# X is correlated if that value passes this multiple of what independent entries would give.
_LOPSIDED = 1.05
# The excess squared error of an SVD that finds new directions.
_EXCESS = 1e-3
# With fewer rows than this for each unknown, a true direction may pull no harder than noise.
_MANY_ROWS = 3
# An imaginary part this small is the rounding of single precision.
_ROUNDING = 1e-6
# Unequal entries leave false minima at the true rank, as uneven ones do in completion.
_SPARE_RANK = 3


@dataclass(kw_only=True)
class SensingObjective(Objective):
    """It rescales the matrix's rows and columns, and steers round what is then still stiff.

    With ``tests_directions``, a new direction must stand out from the noise.
    """

    sensing: Sensing
    metric: Metric
    tests_directions: bool = False

    def __post_init__(self) -> None:
        self.shape, lines = self.sensing.shape, self.metric.lines
        self.is_stiff = self.metric.is_stiff
        self._units = 1.0 if lines is None else 1 / np.outer(*lines)

    @classmethod
    def of(cls, sensing: Sensing, loss: Loss, l2: float, nuclear: float, psd: bool) -> Self:
        """Sweep for the moments of X. Under a penalty, the matrix keeps the caller's units."""
        mean, spread = sensing.moments(loss)
        spread = np.hypot(spread, math.sqrt(loss.n_rows * l2))
        work = math.prod(sensing.design.shape) * sensing.design.fullness
        stiff = None if sensing.has_intercept else mean
        metric = Metric(stiff, spread, loss.n_rows, work, psd, not (l2 or nuclear))
        return cls(
            loss=loss,
            l2=l2,
            nuclear=nuclear,
            psd=psd,
            spare_rank=0 if metric.weights is None else _SPARE_RANK,
            sensing=sensing,
            metric=metric,
        )

    @property
    def n_sweeps(self) -> int:
        return self.sensing.n_sweeps

    @property
    def typical_entry(self) -> float:
        return self.metric.overall / math.sqrt(self.loss.n_rows)

    def zero(self) -> Point:
        fit = self._own(self.sensing.at_zero(self.loss))
        at = Factored.balanced(Factors.zero(self.shape, fit.gradient.dtype), self.psd)
        return Point(at, fit.deviance, fit.deviance / 2, np.empty(0), fit=fit)

    def __call__(self, at: Factored) -> Point:
        matrix = at.toarray()
        fit = self._own(self.sensing.fit(self.loss, matrix * (self.scale * self._units)))
        gradient = fit.gradient * self.scale
        if not self.is_stiff:
            point = self._penalised(at, fit.deviance, at.gradient_on(gradient))
            return Point(*point[:4], norm(flat(gradient)), fit)
        value = (fit.deviance + self.ridge * at.norm * at.norm) / 2
        gradient = gradient + self.ridge * matrix
        if self.nuclear and math.isfinite(value):
            U, s, Vt = at.svd
            value, gradient = value + self.shrinkage * s.sum(), gradient + self.shrinkage * U @ Vt
        return Point(
            at, fit.deviance, value, np.append(0 * flat(at.stacked), flat(gradient)), fit=fit
        )

    def predictor(self, point: Point) -> Floats:
        return point.fit.predictor

    def steering(self, at: Factored, damping: float) -> Steering:
        if self.is_stiff:
            return Chart(self.metric, at, damping)
        return Preconditioner(at, damping, None)

    def curvature(self, point: Point, estimate: float) -> float:
        return (self._stiffness(point) * self.scale) ** 2 if self.is_stiff else estimate

    def to_caller(self, factors: Factors) -> Factors:
        return super().to_caller(self._rescaled(factors, -1))

    def from_caller(self, factors: Factors) -> Factors:
        U, s, Vt = factors
        if self.psd:
            factors = _positive_part(factors.toarray(), s.size)
        elif self.sensing.is_complex:
            factors = Factors(U.astype(complex), s, Vt.astype(complex))
        return self._rescaled(super().from_caller(factors), 1)

    def fineness(self, at: Factored) -> float:
        if self.metric.lines is None or not at.norm:
            return 1.0
        typical = norm(np.ravel(self._units)) / math.sqrt(np.size(self._units))
        return min(1.0, norm(flat(at.toarray() * self._units)) / typical / at.norm)

    def measured_inverse(self, point: Point, curvature: float) -> GaussNewton | None:
        at, plain = point.at, not (self.is_stiff or self.psd) and self.metric.lines is None
        if not (plain and self.sensing.has_jacobian(at.rank)):
            return None
        weight = self.loss.evaluate(point.fit.predictor).weight * self.scale
        penalty = self.ridge + self.shrinkage * math.sqrt(at.rank) / at.norm
        return GaussNewton(self.sensing, at, weight, curvature, penalty)

    def grown(self, point: Point, kept: Factors, step: Factors) -> Point:
        """Where the loss is stiff, move all the factors to the least of its model first."""
        at = Factored.balanced(kept.joined(step), self.psd)
        if self.is_stiff:
            share, stiffness = step.s[0] / self._full_step, self._stiffness(point)
            gradient = point.fit.gradient * (share / stiffness / self.scale / stiffness)
            chart = Chart(self.metric, at, step.s[0])
            at = chart.corrected(at, point.at.toarray(), gradient, step.s[0])
        return self(at)

    def new_directions(self, point: Point, kept: Factors, count: int) -> tuple[Factors, float]:
        step, curvature = super().new_directions(point, kept, count)
        self._full_step = step.s[:1].sum()
        return step, curvature

    def _candidates(self, point: Point, kept: Factors, count: int) -> Candidates:
        """Leave out the stiff means, and flatten the heaviest entries, which any factor can fit."""
        weights, relief = self.metric.weights, np.ones(1)
        if weights is not None and not self.nuclear:
            cap = np.quantile(weights[weights > 0], max(0.5, 1 - sum(self.shape) / weights.size))
            relief = cap / np.maximum(weights, cap)
        directions = self._leading(point.fit.gradient, relief, kept, count)
        if self.tests_directions and (kept.s.size or not self.is_stiff):
            directions = directions.leading(self._count_clear(point, relief, kept, directions.s))
        stiffness = self._stiffness(point) * math.sqrt(
            1 if weights is None else np.mean(weights * relief)
        )
        return Candidates(
            directions, lambda shares: (shares.dot(directions.s[: shares.size]), stiffness)
        )

    def _leading(self, gradient: Floats, relief: Floats, kept: Factors, count: int) -> Factors:
        if self.is_stiff:
            gradient = self.metric.relaxed(gradient) * relief
        U, _, Vt = kept
        if kept.s.size:
            gradient = gradient - U @ (U.T.conj() @ gradient)
            gradient -= gradient @ Vt.T.conj() @ Vt
        if self.psd:
            U, s, Vt = _positive_part(-gradient, count)
            return Factors(-U, s, Vt)
        return truncate(np.ascontiguousarray(gradient), count, None, _EXCESS)

    def _count_clear(self, point: Point, relief: Floats, kept: Factors, pulls: Floats) -> int:
        """Count the pulls that noise would not give, while measurements outnumber unknowns."""
        slope = self.loss.evaluate(point.fit.predictor).slope
        nulls = self.sensing.gradients_of_noise(_FLIPS, slope, self.metric.stiffness.size > 0)
        tops = [self._leading(self._projected(null), relief, kept, 1).s.sum() for null in nulls]
        side = max(sum(self.shape) / 2 - kept.s.size, 1)
        clear = pulls > np.mean(tops) * (1 + _MARGIN * side ** (-2 / 3))
        ranks = kept.s.size + 1 + np.arange(pulls.size)
        return int(np.count_nonzero(clear & (self.unknowns(ranks) < self.n_measured)))

    def shows_directions(self, rank: int) -> bool:
        """Whether a direction at this rank would show: rows are many, and noise pulls evenly."""
        if self.is_stiff or _MANY_ROWS * self.unknowns(rank) > self.n_measured:
            return False
        noise = self.sensing.gradients_of_noise(_FLIPS)
        spectra = np.linalg.svd(np.array(noise) * self._units, compute_uv=False)
        edge = np.hypot.reduce(spectra, axis=1).mean() * sum(side**-0.5 for side in self.shape)
        return bool(spectra[:, 0].mean() < _LOPSIDED * edge)

    def size(self, factors: Factors) -> float:
        """Return the nuclear norm of the caller's matrix, as the solver's."""
        return float(self.from_caller(factors).s.sum())

    @property
    def n_measured(self) -> int:
        """The real numbers in y. Hermitian measurements of a Hermitian matrix are real."""
        y, parts = self.loss.y, self.loss.parts
        is_real = self.psd and norm(y[1::parts]) <= _ROUNDING * norm(y)
        return self.loss.n_rows if is_real else y.size

    def unknowns(self, rank: Any) -> Any:
        """Return the real degrees of freedom at a rank."""
        return rank * (sum(self.shape) - rank) * self.loss.parts / (1 + self.psd)

    def _stiffness(self, point: Point) -> float:
        return self.metric.root * self.loss.evaluate_tilted(point.fit.predictor).typical_weight

    def _own(self, fit: Fit) -> Fit:
        """Return a fit with its gradient on the solver's matrix."""
        if self.psd or self.metric.lines is not None:
            return fit._replace(gradient=self._projected(fit.gradient))
        return fit

    def _projected(self, gradient: Floats) -> Floats:
        gradient = gradient * self._units
        return (gradient + gradient.T.conj()) / 2 if self.psd else gradient

    def _rescaled(self, factors: Factors, power: int) -> Factors:
        """Multiply the rows and columns by a power of their scales."""
        if self.metric.lines is None:
            return factors
        rows, columns = (scales**power for scales in self.metric.lines)
        stacked = Factored.balanced(factors).stacked * np.append(rows, columns)[:, None]
        return Factored(stacked, rows.size, self.psd).svd


def _positive_part(matrix: Floats, count: int) -> Factors:
    """Return up to so many of the largest eigenvalues above zero, of a matrix's Hermitian part."""
    values, vectors = np.linalg.eigh((matrix + matrix.T.conj()) / 2)
    largest = Factors(vectors[:, ::-1], values[::-1], vectors[:, ::-1].T.conj())
    return largest.leading(min(count, int(np.count_nonzero(values > 0))))
