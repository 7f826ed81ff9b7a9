"""Fits on a block of gathered columns, and the descent from one support to a better one."""

from dataclasses import dataclass

import numpy as np

from fastiht._solvers.problem.refit import MOST_INFLATION, Fit, evaluate, refit
from fastiht._solvers.problem.setup import FIXED_LATITUDE, Setup, fallback_ridge
from fastiht._solvers.subset.tableau import Gram, Tableau, empty_table
from fastiht._types import Floats, Indices
from fastiht.constraints import Sparsity
from fastiht.losses import Loss

# A move must lower the deviance by this share of it. Less could be rounding in the tableau.
_LEAST_GAIN = 1e-11
# Supports are compared after a refit whose last step promised this share of the deviance. What
# is then left to gain is smaller again by the square of Gauss-Newton's rate, about a thousandth.
_ROUGH_SHARE = 1e-3
# A tableau stays accurate until the deviance has fallen by this factor.
STALE = 1e-5
# Under this variance inflation, a tableau's coefficients are good to ten digits.
_EXACT_INFLATION = 1e6
# The most models made in one descent. A link that saturates could ask for them without end.
_MOST_MODELS = 30


@dataclass(slots=True)
class Block:
    """Standardised columns of X, gathered so that a search among them needs no sweep.

    Attributes
    ----------
    indices : (m,)
        Each column's index in X; negative for the ``fixed`` leading ones, such as the intercept's.
    columns : (m, n)
        One column of X in each row.
    slots : int
        The most members that a fit may have, the fixed ones included.
    ridge : (m,) or None
        A fit's deviance includes ``ridge @ coef²``.
    ridged : bool
        Whether that includes the ridge that stands in when no optimum exists.
    """

    loss: Loss
    constraint: Sparsity
    indices: Indices
    columns: Floats
    fixed: int
    slots: int
    ridge: Floats | None
    ridged: bool
    _gram: Gram | None = None

    @classmethod
    def of(
        cls, setup: Setup, constraint: Sparsity, indices: Indices, columns: Floats, ridged: bool
    ) -> "Block":
        """Return a block of these columns, after the fixed ones, with their ridge.

        With ``ridged``, that includes the fallback ridge, which stands in when no optimum exists.
        """
        fixed, l2, ridge = len(setup.fixed.basis), setup.problem.l2, None
        if l2 or ridged:
            fallback = fallback_ridge(setup.rows) if ridged else 0.0
            ridge = np.full(indices.size, fallback / FIXED_LATITUDE**2)
            root = np.sqrt(l2 * setup.rows.size) * setup.design.scale[indices[fixed:]]
            ridge[fixed:] = root * root if l2 else fallback
        free = constraint.most_columns()
        slots = (
            fixed + free if ridge is not None else max(fixed, min(fixed + free, setup.rows.size))
        )
        return cls(setup.loss, constraint, indices, columns, fixed, slots, ridge, ridged)

    def know_gram(self, free: Floats) -> None:
        """Take the Gram matrix of the columns after the fixed ones, which are orthonormal."""
        rows = np.eye(self.indices.size)
        rows[self.fixed :, self.fixed :] = free
        self._gram = Gram(self.columns, rows, np.arange(self.indices.size + 1))

    def ridge_of(self, members: Indices) -> Floats | None:
        return None if self.ridge is None else self.ridge[members]

    def evaluate(self, members: Indices, coef: Floats) -> Fit:
        columns = self.columns.take(members, axis=0)
        return Fit(
            members, columns, coef, evaluate(self.loss, columns, coef, self.ridge_of(members))
        )

    def unpenalized(self, fit: Fit) -> float:
        """Return a fit's deviance without the ridge."""
        return (
            fit.point if self.ridge is None else self.loss.evaluate(fit.point.predictor)
        ).deviance

    def refit(
        self, fit: Fit, *, inverse: Floats | None = None, tol: float = 0.0, share: float = 0.0
    ) -> tuple[Fit, bool]:
        """Return the best fit on these members, less any that would break a constraint of sign.

        The options, and the second value, are those of the function `refit`.
        """
        members, columns, coef, point = fit
        ridge, fixed = self.ridge_of(members), self.fixed if tol else 0
        coef, point, converged = refit(
            self.loss,
            columns,
            coef,
            point,
            ridge,
            inverse=inverse,
            fixed=fixed,
            tol=tol,
            share=share,
        )
        if not self._breaks_sign(coef):
            return Fit(members, columns, coef, point), converged
        stay = np.arange(coef.size) != self.fixed + coef[self.fixed :].argmin()
        return self.refit(self.evaluate(members[stay], coef[stay]), tol=tol, share=share)

    def linearize(self, fit: Fit, expected: int = 0) -> Tableau:
        """Return the Gauss-Newton model around a fit, which ``expected`` columns may yet join."""
        point, quadratic, m = fit.point, self.loss.is_quadratic, self.indices.size
        weighted = self.columns[:0] if quadratic else np.empty(self.columns.shape)
        arrays = empty_table(self.columns, point.slope, point.weight, weighted, self.slots)
        if self._gram is None or not quadratic:
            columns = self.columns if quadratic else weighted
            expected = expected if self.constraint.groups is None else m  # groups need all of it
            self._gram = Gram.of(columns, fit.members, self.slots, expected)
        tableau = Tableau(self._gram, m, self.fixed, self.least_gain(fit), *arrays)
        if not (rule := self.constraint).is_plain:
            tableau.constrain(rule.group_of(self.indices[self.fixed :]), rule.k, rule.positive)
        if self.ridge is not None:
            tableau.penalize(self.ridge, self._coef_on(np.arange(m), fit))
        if fit.members.size:
            tableau.enter(fit.members)
            # The tableau has fitted the residual, so it holds the change in each coefficient.
            whole = tableau.size == fit.members.size
            tableau.coef[:] += fit.coef if whole else self._coef_on(tableau.members, fit)
        return tableau

    def settle(self, fit: Fit, expected: int = 0) -> tuple[Fit, Tableau]:
        """Improve a fit until no single addition, removal or swap helps; add the model there."""
        for _ in range(_MOST_MODELS):
            model = self.linearize(fit, expected)
            if not model.holds_fixed or not (tableau := model.copy()).descend():
                return fit, model
            better = self.attempt(fit, tableau)
            if better is None:  # the model misled over many moves; it is surer of one
                (single := model.copy()).descend(moves=1)
                if (better := self.attempt(fit, single)) is None:
                    return fit, model
            elif self.is_exact(tableau) and better.point.deviance > STALE * fit.point.deviance:
                return better, tableau
            fit, expected = better, expected // 4
            if fit.point.deviance < self.loss.separated:
                break
        return fit, self.linearize(fit)

    def attempt(self, fit: Fit, tableau: Tableau) -> Fit | None:
        """Fit the tableau's support to the true loss. Return the new fit if it beats ``fit``."""
        new = self.realize(fit, tableau)
        # Each member must pay its way, so that one which explains nothing can be dropped.
        needed = 0.75 * self.least_gain(fit) * (new.members.size - fit.members.size or 1)
        return new if new.point.deviance < fit.point.deviance - needed else None

    def realize(self, fit: Fit, tableau: Tableau) -> Fit:
        """Fit the support of a tableau, which was made around ``fit``, to the true loss."""
        new = self.evaluate(tableau.members.copy(), tableau.coef.copy())
        if self.is_exact(tableau) and not self._breaks_sign(new.coef):
            return new
        inverse = trusted_inverse(tableau)
        if not np.isfinite(new.point.deviance):  # far from the fit, the model can be wild
            new, inverse = self.evaluate(new.members, self._coef_on(new.members, fit)), None
        return self.refit(new, inverse=inverse, share=_ROUGH_SHARE)[0]

    def _breaks_sign(self, coef: Floats) -> bool:
        return self.constraint.positive and bool((coef[self.fixed :] < 0).any())

    def _coef_on(self, members: Indices, fit: Fit) -> Floats:
        coef = np.zeros(self.indices.size)
        coef[fit.members] = fit.coef
        return coef[members]

    def least_gain(self, fit: Fit) -> float:
        """Return the smallest fall in the deviance that is worth a move."""
        return _LEAST_GAIN * fit.point.deviance + self.loss.rounding

    def is_exact(self, tableau: Tableau) -> bool:
        """Whether the tableau's coefficients minimise the true loss on its support."""
        return self.loss.is_quadratic and tableau.inflation < _EXACT_INFLATION


def trusted_inverse(tableau: Tableau) -> Floats | None:
    """Return the tableau's inverse curvature, unless rounding has spoiled it."""
    return tableau.inverse if tableau.inflation < MOST_INFLATION else None
