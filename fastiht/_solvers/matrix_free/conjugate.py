"""A sparse solver that needs only products with X: thresholding, and conjugate gradients."""

import math

import numpy as np
from scipy.linalg.blas import dnrm2

from fastiht._solvers.problem.checks import Problem
from fastiht._solvers.problem.probes import closeness, neighbours, number_copies, random_probe
from fastiht._solvers.problem.refit import refit
from fastiht._solvers.problem.setup import fit_null
from fastiht._types import EPSILON, Floats, Indices
from fastiht._views.fixed import FixedColumns
from fastiht._views.rows import Rows
from fastiht.losses import Evaluation, Loss
from fastiht.losses.ridged import RidgedLoss
from fastiht.results import Coefficients, Status

# A thresholded step that does not lower the loss is shortened by this factor.
_BACKTRACK = 0.4
# A fit is perfect when it leaves this share of the deviance at zero. Coefficients under this many
# times `tol`, relative to the largest, are then only what is left of spare columns.
_PERFECT = 1e-10
_LEFT_OVER = 10
# A support is clear when the weakest member is this many times what the best outsider would get,
# and it was found and fitted within this many iterations.
_CLEAR = 2
_QUICK = 30
# Nor may a member have this correlation with an outsider.
_NEIGHBOUR = 0.6


class ConjugateThresholding:
    """Conjugate gradient iterative hard thresholding, after Blanchard, Tanner and Wei.

    Each iteration takes one product with X and one with its adjoint.
    It proposes a thresholded gradient step, whose length is the best one along the last proposal.
    If that keeps the support, the loss is minimised over the proposal and the step before, which
    for a linear model is the method of conjugate gradients. Otherwise the proposal stands if it
    lowers the loss. The fixed columns are refitted at every step.
    """

    def __init__(
        self, problem: Problem, rows: Rows, loss: Loss, init: Floats | None, tol: float
    ) -> None:
        self._design, self._constraint, self._tol = problem.design, problem.constraint, tol
        self._rows, self._loss, self._ridge = rows, loss, math.sqrt(problem.l2 * rows.size)
        self._fixed = FixedColumns(rows, problem.intercept, problem.covariates)
        _, _, self._fixed_coef, self._point = fit_null(loss, self._fixed, rows)
        self._null, d = self._point.deviance, self._design.shape[1]
        self._coef: Floats = np.zeros(d)  # the caller's, over the loss's scale
        self._support: Indices = np.empty(0, np.int64)
        self._scale: Floats | float = 1.0  # by which a column's norm becomes about 1
        self._last: tuple[Floats, Floats] | None = None  # a step on the support, and its predictor
        self._rate = self._rival = 0.0
        self.n_sweeps = self._iterations = 0
        if self._design.is_matrix_free:
            self._design.check_adjoint()
        else:
            weights = np.ones(rows.n) if rows.weights is None else rows.weights
            norm = self._design.weighted_sweep(weights[None], weights[None])[0][1].norm
            self._scale, self.n_sweeps = np.where(norm > 0, 1 / np.hypot(norm, self._ridge), 0), 1
        if init is not None:
            self._warm_start(init / loss.scale)

    @property
    def deviance(self) -> float:
        return self._point.deviance

    @property
    def is_perfect(self) -> bool:
        return self.deviance <= _PERFECT * self._null

    def has_near_ties(self) -> bool:
        """Whether the fit was slow, or an outsider comes close to the weakest member."""
        if not self._support.size:
            return self._constraint.k > 0
        scores = self._constraint.scores(self._standardized(self._coef))[self._support]
        return self._iterations > _QUICK or not scores.min() > _CLEAR * self._rival

    def has_neighbours(self) -> bool:
        """Probe with the weakest and the strongest member, which takes up to four products."""
        order = self._support[np.abs(self._standardized(self._coef)[self._support]).argsort()]
        members = self._constraint.whole(self._support)
        for member in [*order[:1], *order[-1:]]:
            probe = self._outside(
                self._respond(np.eye(1, self._coef.size, member)[0] * self._scale)
            )
            products = self._adjoint(probe)[None] * self._scale
            if neighbours(closeness(products, _NEIGHBOUR * probe.dot(probe)), members, 1).size:
                return True
        return False

    def has_copies(self) -> bool:
        """Whether two members are copies of each other, which takes one product."""
        products = self._adjoint(self._outside(random_probe(self._rows.size))) * self._scale
        leaders = np.unique(self._constraint.group_of(self._support), return_index=True)[1]
        marks = self._constraint.scores(products)[self._support[leaders]]
        return np.unique(number_copies(marks)).size < marks.size

    def predictor(self) -> Floats:
        return self._loss.argument(self._point.predictor)

    def coefficients(self) -> Coefficients:
        intercept, effects = self._fixed.coefficients(self._fixed_coef * self._loss.scale)
        return Coefficients(
            self._support, self._loss.restore(self._coef[self._support]), intercept, effects
        )

    def advance(self, last: bool) -> Status:
        self._iterations += 1
        before, size = self._objective(self._point, self._coef), self._size(self._coef)
        descent = -(self._adjoint(self._point.slope) + self._ridge**2 * self._coef) * self._scale
        if before <= self._loss.negligible or not (self._constraint.k and descent.any()):
            return self._finish()
        change = self._step(descent) if self._rate else self._first_step(descent)
        fall = before - self._objective(self._point, self._coef)
        if change > self._tol * size and fall > 4 * EPSILON * before:
            return Status.RUNNING
        outside = self._constraint.scores(descent)
        outside[self._constraint.whole(self._support)] = 0
        self._rival = self._rate * float(outside.max())
        return self._finish()

    def _warm_start(self, init: Floats) -> None:
        target = self._constraint.truncate(self._standardized(init)) * self._scale
        self._jump(target, self._respond(target))

    def _first_step(self, descent: Floats) -> float:
        """Search along the gradient, on the support if there is one. This also finds X's scale."""
        kept = self._support if self._support.size else self._constraint.select(descent)
        direction = np.zeros(descent.size)
        direction[kept] = descent[kept] / (dnrm2(descent[kept]) if descent[kept].any() else 1)
        direction *= self._scale
        response = self._respond(direction)
        stiffness = self._stiffness(direction, response)
        if not stiffness:
            return 0.0
        warm, self._scale, self._rate = self._support.size, self._scale / stiffness, 1.0
        self._search(direction, response, kept)
        return math.inf if warm or self._support.size else 0.0

    def _step(self, descent: Floats) -> float:
        """Move, and return how far."""
        old, standardized, rate = self._coef, self._standardized(self._coef), self._rate
        while rate * dnrm2(descent) > EPSILON * dnrm2(standardized):
            target = self._constraint.truncate(standardized + rate * descent)
            kept = np.flatnonzero(target != 0)
            stays = np.array_equal(kept, self._support)
            if stays:  # a difference would lose the digits of a short step
                target[kept] = descent[kept]
            step = target * self._scale if stays else target * self._scale - old
            if not step.any():
                break
            response = self._respond(step)
            if stiffness := self._stiffness(step, response):
                self._rate = (self._size(step) / stiffness) ** 2
            if stays and self._search(step, response, kept):
                break
            if (
                self._jump(old + rate * step, rate * response)
                if stays
                else self._jump(target * self._scale, response)
            ):
                break
            rate = min(_BACKTRACK * rate, self._rate)
        return self._size(self._coef - old)

    def _search(self, step: Floats, response: Floats, kept: Indices) -> bool:
        """Minimise over this step and the last, unless that breaks a sign."""
        steps = [(step[kept], response), *([self._last] if self._last else [])]
        directions, responses = (np.stack(part) for part in zip(*steps, strict=True))
        sizes = np.array([[math.hypot(dnrm2(r), self._ridge * dnrm2(s)) or 1.0] for s, r in steps])
        directions, responses = directions / sizes, responses / sizes
        if _are_parallel(directions[0], directions[-1]):
            directions, responses = directions[:1], responses[:1]
        lengths, fixed, point = self._refit(
            self._point.predictor, self._coef[kept], responses, directions
        )
        coef = self._coef.copy()
        coef[kept] += lengths @ directions
        if self._constraint.positive and coef[kept].min() < 0:
            return False
        self._accept(coef, fixed, point)
        self._last = (
            (lengths @ directions, lengths @ responses) if self._support.size == kept.size else None
        )
        return True

    def _jump(self, coef: Floats, response: Floats) -> bool:
        """Go to these coefficients if that lowers the objective."""
        none = np.empty((0, response.size))
        _, fixed, point = self._refit(self._point.predictor + response, coef[:0], none, none[:, :0])
        if not self._objective(point, coef) < self._objective(self._point, self._coef):
            return False
        self._accept(coef, fixed, point)
        self._last = None
        return True

    def _refit(
        self, predictor: Floats, coef: Floats, responses: Floats, directions: Floats
    ) -> tuple[Floats, Floats, Evaluation]:
        """Return the best lengths of some directions and of the fixed columns, and the loss."""
        loss, basis = RidgedLoss(self._loss, predictor, self._ridge * coef), self._fixed.basis
        fixed = np.pad(basis, ((0, 0), (0, coef.size)))
        columns = np.vstack([fixed, np.hstack([responses, self._ridge * directions])])
        start = loss.evaluate(np.zeros(columns.shape[1]))
        lengths: Floats = np.zeros(len(columns))
        if math.isfinite(start.deviance):
            lengths = refit(
                loss, columns, lengths, start, share=1.0 if loss.is_quadratic else 1e-3
            ).coef
        point = self._loss.evaluate_tilted(predictor + lengths @ columns[:, : predictor.size])
        return lengths[len(basis) :], lengths[: len(basis)], point

    def _accept(self, coef: Floats, fixed: Floats, point: Evaluation) -> None:
        self._coef, self._fixed_coef, self._point = coef, self._fixed_coef + fixed, point
        self._support = np.flatnonzero(coef)

    def _finish(self) -> Status:
        if not self._support.size:  # then no step has refined the fixed columns
            fit = refit(self._loss, self._fixed.basis, self._fixed_coef, self._point, tol=self._tol)
            self._fixed_coef, self._point, _ = fit
        if self._support.size and self.is_perfect:
            scores = self._constraint.scores(self._standardized(self._coef))
            spare = np.where(
                scores < _LEFT_OVER * min(self._tol, 1e-6) * scores.max(), self._coef, 0
            )
            if spare.any():
                point = self._loss.evaluate(self._point.predictor - self._respond(spare))
                self._accept(self._coef - spare, 0 * self._fixed_coef, point)
        stuck = self._constraint.k and self._loss.is_stuck(self._point.predictor)
        return Status.STALLED if stuck else Status.CONVERGED

    def _adjoint(self, vector: Floats) -> Floats:
        self.n_sweeps += 1
        return self._design.checked_adjoint(self._rows.lift(vector))

    def _respond(self, step: Floats) -> Floats:
        self.n_sweeps += 1
        return self._rows.restrict(self._design.sparse_forward(step))

    def _stiffness(self, step: Floats, response: Floats) -> float:
        """Return the root of the curvature along a step that the fixed columns follow."""
        weighted = self._outside(response) * self._point.weight
        return math.hypot(dnrm2(weighted), self._ridge * dnrm2(step))

    def _outside(self, response: Floats) -> Floats:
        return response - self._fixed.basis.dot(response).dot(self._fixed.basis)

    def _objective(self, point: Evaluation, coef: Floats) -> float:
        return point.deviance + (self._ridge * dnrm2(coef)) ** 2 if self._ridge else point.deviance

    def _standardized(self, coef: Floats) -> Floats:
        return np.divide(
            coef, self._scale, out=np.zeros(coef.size), where=np.not_equal(self._scale, 0)
        )

    def _size(self, coef: Floats) -> float:
        return float(dnrm2(self._standardized(coef)))


def _are_parallel(one: Floats, other: Floats) -> bool:
    """Whether two steps are so alike that their difference would be mostly rounding."""
    return not abs((one / dnrm2(one)).dot(other / dnrm2(other))) < 1 - 1e-8
