"""The columns that are always in the model: the intercept's and the covariates."""

import numpy as np
from scipy.linalg.blas import dnrm2

from fastiht._types import EPSILON, Floats
from fastiht._views.rows import Rows

# A covariate is redundant when its part outside the earlier ones is within this share of the sizes
# that were combined to find it.
_REDUNDANT = 64 * EPSILON


class FixedColumns:
    """An orthonormal basis for the fixed columns, on some rows.

    Attributes
    ----------
    basis : (size, rows)
        The intercept's column comes first. A redundant covariate has none.
    """

    def __init__(self, rows: Rows, intercept: bool, covariates: Floats | None) -> None:
        """Take covariates of shape (q, n)."""
        self.intercept, n = int(intercept), rows.size
        self.basis: Floats = np.full((self.intercept, n), n**-0.5)
        if rows.root is not None:
            self.basis *= rows.root
        # Row i of the basis is `recipes[i] @ [1, *covariates]`.
        self._recipes: Floats | None = None
        if covariates is not None:
            self._recipes = np.eye(self.intercept, 1 + len(covariates)) * n**-0.5
            columns = rows.restrict(covariates)
            norms = np.array([n**0.5, *map(dnrm2, columns)])
            for j in (norms[1:].nonzero()[0] + 1).tolist():
                recipe = np.eye(1, norms.size, j)[0] / norms[j]
                self._add(columns[j - 1] / norms[j], recipe, self._recipes, norms)

    def coefficients(self, coef: Floats) -> tuple[float, Floats]:
        """Return the intercept and the covariates' coefficients for ``coef @ basis``."""
        if self._recipes is None:
            return float(coef[0]) * self.basis.shape[1] ** -0.5 if coef.size else 0.0, coef[:0]
        plain = coef @ self._recipes
        return float(plain[0]), plain[1:]

    def _add(self, column: Floats, recipe: Floats, recipes: Floats, norms: Floats) -> None:
        for _ in range(2):  # one pass of Gram-Schmidt leaves a part along a large mean
            overlap = self.basis @ column
            column, recipe = column - overlap @ self.basis, recipe - overlap @ recipes
        if (size := dnrm2(column)) > _REDUNDANT * np.abs(recipe).dot(norms):
            self.basis = np.vstack([self.basis, column / size])
            self._recipes = np.vstack([recipes, recipe / size])
