"""Fits on a block of gathered columns, and the descent from one support to a better one."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastiht._solvers.refit import MOST_INFLATION, evaluate, refit
from fastiht._solvers.tableau import Gram, Tableau, empty_table
from fastiht._types import Floats, Indices
from fastiht.losses import Evaluation, SquaredLoss

# A move must lower the deviance by this share of it. Less could be rounding in the tableau.
_LEAST_GAIN = 1e-11
# Supports are compared after a refit whose last step promised this share of the deviance. What
# is then left to gain is smaller again by the square of Gauss-Newton's rate, about a thousandth.
_ROUGH_SHARE = 1e-3
# A tableau stays accurate until the deviance has fallen by this factor.
_STALE = 1e-5
# Under this variance inflation, a tableau's coefficients are good to ten digits.
_EXACT_INFLATION = 1e6
# The most models made in one descent. A link that saturates could ask for them without end.
_MOST_MODELS = 30


class Fit(NamedTuple):
    """Coefficients for some of a block's columns. The fixed columns come first."""

    members: Indices  # positions in the block
    columns: Floats  # (members, n)
    coef: Floats
    point: Evaluation

    @property
    def variance(self) -> float:
        """An estimate of the noise's variance."""
        return self.point.deviance / max(1, self.columns.shape[1] - self.members.size)


@dataclass(slots=True)
class Block:
    """Standardised columns of X, gathered so that a search among them needs no sweep.

    Attributes
    ----------
    indices : (m,)
        Each column's index in X; -1 for the ``fixed`` leading ones, such as the intercept's.
    columns : (m, n)
        One column of X in each row.
    slots : int
        The most members that a fit may have, the fixed ones included.
    """

    loss: SquaredLoss
    indices: Indices
    columns: Floats
    fixed: int
    slots: int
    _gram: Gram | None = None

    def linearize(self, fit: Fit, expected: int = 0) -> Tableau:
        """Return the Gauss-Newton model around a fit, which ``expected`` columns may yet join."""
        point, quadratic = fit.point, self.loss.is_quadratic
        weighted = self.columns[:0] if quadratic else np.empty(self.columns.shape)
        arrays = empty_table(self.columns, point.slope, point.weight, weighted, self.slots)
        if self._gram is None or not quadratic:
            columns = self.columns if quadratic else weighted
            self._gram = Gram.of(columns, fit.members, self.slots, expected)
        tableau = Tableau(self._gram, self.indices.size, self.fixed, self.least_gain(fit), *arrays)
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
            tableau = model.copy()
            if not tableau.descend():
                return fit, model
            better = self.attempt(fit, tableau)
            if better is None:  # the model misled over many moves; it is surer of one
                tableau = model.copy()
                tableau.descend(moves=1)
                better = self.attempt(fit, tableau)
                if better is None:
                    return fit, model
            elif self._is_exact(tableau) and better.point.deviance > _STALE * fit.point.deviance:
                return better, tableau
            fit, expected = better, expected // 4
        return fit, self.linearize(fit)

    def attempt(self, fit: Fit, tableau: Tableau) -> Fit | None:
        """Fit the tableau's support to the true loss. Return the new fit if it beats ``fit``."""
        new = self.realize(fit, tableau)
        # Each member must pay its way, so that one which explains nothing can be dropped.
        needed = 0.75 * self.least_gain(fit) * (new.members.size - fit.members.size or 1)
        return new if new.point.deviance < fit.point.deviance - needed else None

    def realize(self, fit: Fit, tableau: Tableau) -> Fit:
        """Fit the support of a tableau, which was made around ``fit``, to the true loss."""
        members, coef = tableau.members.copy(), tableau.coef.copy()
        columns = self.columns.take(members, axis=0)
        point = evaluate(self.loss, columns, coef)
        if self._is_exact(tableau):
            return Fit(members, columns, coef, point)
        inverse = trusted_inverse(tableau)
        if not point.deviance < fit.point.deviance:
            # Far from the fit the model can be wild, so also try what the supports share.
            shared = self._coef_on(members, fit)
            cautious = evaluate(self.loss, columns, shared)
            if not point.deviance < cautious.deviance:
                coef, point, inverse = shared, cautious, None
        coef, point, _ = refit(self.loss, columns, coef, point, inverse=inverse, share=_ROUGH_SHARE)
        return Fit(members, columns, coef, point)

    def _coef_on(self, members: Indices, fit: Fit) -> Floats:
        coef = np.zeros(self.indices.size)
        coef[fit.members] = fit.coef
        return coef[members]

    def least_gain(self, fit: Fit) -> float:
        """Return the smallest fall in the deviance that is worth a move."""
        return _LEAST_GAIN * fit.point.deviance + self.loss.negligible

    def _is_exact(self, tableau: Tableau) -> bool:
        """Whether the tableau's coefficients minimise the true loss on its support."""
        return self.loss.is_quadratic and tableau.inflation < _EXACT_INFLATION


def trusted_inverse(tableau: Tableau) -> Floats | None:
    """Return the tableau's inverse curvature, unless rounding has spoiled it."""
    return tableau.inverse if tableau.inflation < MOST_INFLATION else None
