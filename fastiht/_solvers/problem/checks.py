"""The checked arguments of a sparse problem."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastiht._inputs.arrays import as_response
from fastiht._inputs.complex_values import as_complex_response, interleaved, is_complex, paired
from fastiht._inputs.frames import in_memory
from fastiht._inputs.options import as_choice, as_count, as_flag, as_number, as_sparsity
from fastiht._inputs.terms import as_covariates, as_groups, as_row_values, as_weights
from fastiht._types import Floats, Labels
from fastiht._views.rows import Rows, are_counts
from fastiht.constraints import Sparsity
from fastiht.designs import Backend, as_design
from fastiht.links import SQUARE
from fastiht.losses import Loss, as_loss
from fastiht.results import Coefficients

LARGEST_SUPPORT = 10_000
# A complex coefficient is a group of two columns. Past so many, products are quicker than a search
# among groups. With fewer complex rows for each, they find the true support more often.
_MOST_GATHERED_COMPLEX = 40
_ROWS_PER_GATHERED_COMPLEX = 10
# With more rows than columns, exact search can prove any k at this width in a minute.
_ALWAYS_COLUMNS = 40
# Otherwise its whole tree may need a visit. A kernel runs through the last two columns of each
# subset, and Python through the branches above them. Either limit takes about a minute.
_MOST_SUBSETS = 10**10
_MOST_BRANCHES = 4 * 10**6
# The Gram matrix must fit in memory.
_MOST_COLUMNS = 5000


class Problem(NamedTuple):
    """The checked arguments of `solve_sparse` or `sparse_path`."""

    design: Backend
    loss: Loss  # on all rows, with no weights
    constraint: Sparsity
    intercept: bool
    covariates: Floats | None
    covariate_names: Labels | None
    weights: Floats | None
    l2: float
    search: str

    @property
    def frequencies(self) -> Floats | None:
        """The weights, if they could mean repeated rows."""
        return self.weights if self.weights is not None and are_counts(self.weights) else None

    @property
    def starts_with_products(self) -> bool:
        """Whether gathered columns are dear, or slow to search, and a solve can do without them."""
        dear = self.design.is_matrix_free
        if self.design.parts == 2:
            rows = self._count_rows() // 2
            most = min(_MOST_GATHERED_COMPLEX, rows // _ROWS_PER_GATHERED_COMPLEX)
            dear |= self.constraint.most_columns() > 2 * most
        needs_columns = self.loss.can_separate or self.loss.link is SQUARE or self.search == "exact"
        return dear and not needs_columns

    @classmethod
    def checked(cls, X: Any, y: Any, k: object, k_name: str, **given: Any) -> "Problem":
        real_form = is_complex(X) or is_complex(y)
        design = as_design(X, real_form=real_form)
        shape, rows, y = design.given_shape, design.row_labels, in_memory(y)
        values = (as_complex_response if real_form else as_response)(y, rows, shape)
        offset = as_row_values(given["offset"], "offset", rows, y, shape)
        loss = as_loss(given["loss"], given["link"], values, offset, real_form=real_form)
        groups = as_groups(given["groups"], shape[1], design.feature_names)
        size = as_sparsity(k, shape[1], k_name) if groups is None else as_count(k, k_name)
        if groups is not None and size > groups.max() + 1:
            raise ValueError(
                f"{k_name} must be at most the number of groups, {groups.max() + 1}, got {size}"
            )
        problem = cls(
            design,
            loss,
            Sparsity(size, as_flag(given["positive"], "positive"), groups),
            as_flag(given["fit_intercept"], "fit_intercept"),
            *as_covariates(given["covariates"], rows, y, shape),
            as_weights(given["sample_weight"], rows, y, shape),
            as_number(given["l2"], "l2"),
            as_choice(given["search"], "search", ("fast", "auto", "exact")),
        )
        terms = problem.intercept or problem.covariates is not None or offset is not None
        if loss.link is SQUARE and terms:
            raise ValueError(
                "link='square' works with none of fit_intercept, covariates and offset, since its "
                "spectral start assumes y = (X @ coef)²"
            )
        problem = problem._real_form() if real_form else problem
        problem._refuse_unsupported(k_name)
        return problem

    def reported(self, fit: Coefficients) -> Coefficients:
        """Return a fit in the caller's form, which may be complex."""
        if self.design.parts == 1:
            return fit
        coef, effects = paired(fit.dense(self.design.shape[1])), paired(fit.covariate_coef)
        support = coef.nonzero()[0]
        return Coefficients(support, coef[support], effects[0], effects[1:])

    def resized(self, k: int, k_name: str) -> "Problem":
        """Return the same problem with another k, checked again."""
        problem = self._replace(constraint=self.constraint.resized(k))
        problem._refuse_unsupported(k_name)
        return problem

    def loss_on(self, rows: Rows) -> Loss:
        return self.loss if rows.weights is None else self.loss.on(rows.select, rows.root)

    def _count_rows(self) -> int:
        return self.design.shape[0] if self.weights is None else int(np.count_nonzero(self.weights))

    def _real_form(self) -> "Problem":
        """Give each complex coefficient a group. The intercept becomes two covariates."""
        if self.constraint.positive or self.search == "exact":
            raise ValueError("complex X or y work with neither positive nor search='exact'")
        (n, d), groups = self.design.given_shape, self.constraint.groups
        fixed = [np.full(n, self.intercept), *([] if self.covariates is None else self.covariates)]
        groups = np.arange(d) if groups is None else groups
        return self._replace(
            constraint=Sparsity(self.constraint.k, False, groups.repeat(2)),
            intercept=False,
            covariates=interleaved(np.array([z * column for column in fixed for z in (1, 1j)])),
            weights=None if self.weights is None else self.weights.repeat(2),
            l2=self.l2 / 2,
        )

    def _refuse_unsupported(self, k_name: str) -> None:
        (n, d), columns = self.design.shape, self.constraint.most_columns()
        gathers = k_name == "max_k" or not self.starts_with_products
        if gathers and (columns if self.l2 else min(columns, n)) > LARGEST_SUPPORT:
            raise ValueError(
                f"{k_name} may be at most {LARGEST_SUPPORT:,} columns, got {columns:,}: the "
                "memory grows as their square and the time as their cube. fastiht.iht has no "
                "such limit"
            )
        if self.search == "exact":
            if not self.loss.is_quadratic:
                raise ValueError(
                    "search='exact' needs the linear model, so link must be the identity and loss "
                    "'squared'"
                )
            if not self.constraint.is_plain:
                raise ValueError("search='exact' works with neither groups nor positive")
            fixed = 0 if self.covariates is None else len(self.covariates)
            _check_provable(self._count_rows() - fixed, d, columns)


def _check_provable(n: int, d: int, k: int) -> None:
    """Refuse a problem that could take too long to prove."""
    if k <= 1 or k == d or d <= min(_ALWAYS_COLUMNS, n - 2):
        return
    if (
        d > _MOST_COLUMNS
        or math.comb(d, k) > _MOST_SUBSETS
        or math.comb(d, min(k - 2, d // 2)) > _MOST_BRANCHES
    ):
        raise ValueError(
            f"search='exact' cannot prove the best {k} of {d} columns with {n} rows: the problem "
            f"is too large. It takes any k for up to {_ALWAYS_COLUMNS} columns with at least two "
            f"more rows, and a small k for up to {_MOST_COLUMNS} columns; use search='auto'"
        )
