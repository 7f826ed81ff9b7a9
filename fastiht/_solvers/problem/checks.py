"""The checked arguments of a sparse problem."""

from typing import Any, NamedTuple, cast

import numpy as np

from fastiht._inputs.arrays import as_coefficients, as_response
from fastiht._inputs.complex_values import as_complex_response, as_complex_start, is_complex
from fastiht._inputs.options import as_choice, as_count, as_flag, as_number, as_sparsity
from fastiht._inputs.terms import as_covariates, as_groups, as_row_values, as_weights
from fastiht._solvers.subset.exact import check_size
from fastiht._types import Floats, Labels
from fastiht._views.rows import Rows
from fastiht.constraints import Sparsity
from fastiht.designs import Design, as_design, as_embedded
from fastiht.designs.embedded import Embedded, interleaved, paired
from fastiht.links import IDENTITY, SQUARE, Link, as_link
from fastiht.losses import Loss, as_loss
from fastiht.losses.squared import ComplexLoss, SquaredLoss
from fastiht.results import Coefficients

LARGEST_SUPPORT = 10_000
# A complex coefficient is a group of two columns. Past so many, products are quicker than a search
# among groups. With fewer complex rows for each, they find the true support more often.
_MOST_GATHERED_COMPLEX = 40
_ROWS_PER_GATHERED_COMPLEX = 10


class Problem(NamedTuple):
    """The checked arguments of `solve_sparse` or `sparse_path`."""

    design: Design
    y: Floats
    kind: type[Loss]
    link: Link
    constraint: Sparsity
    intercept: bool
    covariates: Floats | None
    covariate_names: Labels | None
    weights: Floats | None
    offset: Floats | None
    l2: float
    search: str

    @property
    def source(self) -> Design:
        """The design with the caller's shape and names. ``design`` is its real form."""
        return cast(Embedded, self.design).source if self.kind is ComplexLoss else self.design

    @property
    def starts_with_products(self) -> bool:
        """Whether gathered columns are dear, or slow to search, and a solve can do without them."""
        suits = issubclass(self.kind, SquaredLoss) and self.link is not SQUARE
        dear = self.design.is_matrix_free
        if self.kind is ComplexLoss:
            rows = self.y.size if self.weights is None else np.count_nonzero(self.weights)
            most = min(_MOST_GATHERED_COMPLEX, int(rows) // 2 // _ROWS_PER_GATHERED_COMPLEX)
            dear |= self.constraint.most_columns() > 2 * most
        return suits and dear and self.search != "exact"

    @classmethod
    def checked(cls, X: Any, y: Any, k: object, k_name: str, **given: Any) -> "Problem":
        embedded = as_embedded(X) if is_complex(X) or is_complex(y) else None
        design = embedded.source if embedded else as_design(X)
        shape = design.shape
        values = (
            interleaved(as_complex_response(y, X, shape)) if embedded else as_response(y, X, shape)
        )
        if embedded and not (given["loss"] == "squared" and as_link(given["link"]) is IDENTITY):
            raise ValueError("complex X or y need the linear model: loss='squared' and no link")
        kind, link, response = as_loss(given["loss"], given["link"], values)
        groups = as_groups(given["groups"], shape[1], design.feature_names)
        size = as_sparsity(k, shape[1], k_name) if groups is None else as_count(k, k_name)
        if groups is not None and size > groups.max() + 1:
            raise ValueError(
                f"{k_name} must be at most the number of groups, {groups.max() + 1}, got {size}"
            )
        problem = cls(
            design,
            response,
            kind,
            link,
            Sparsity(size, as_flag(given["positive"], "positive"), groups),
            as_flag(given["fit_intercept"], "fit_intercept"),
            *as_covariates(given["covariates"], X, y, shape),
            as_weights(given["sample_weight"], X, y, shape),
            as_row_values(given["offset"], "offset", X, y, shape),
            as_number(given["l2"], "l2"),
            as_choice(given["search"], "search", ("fast", "auto", "exact")),
        )
        problem = problem._embedded(embedded) if embedded else problem
        problem._refuse_unsupported(k_name)
        return problem

    def start(self, init: Any) -> Floats:
        """Return the checked coefficients that ``init`` stands for."""
        d, names = self.source.shape[1], self.source.feature_names
        if self.kind is ComplexLoss:
            return interleaved(as_complex_start(init, d, names))
        return as_coefficients(init, "init", d, names)

    def reported(self, fit: Coefficients) -> Coefficients:
        """Return a fit in the caller's form, which may be complex."""
        if self.kind is not ComplexLoss:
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
        offset = None if self.offset is None else rows.select(self.offset)
        return self.kind(rows.select(self.y), self.link, rows.root, offset)

    def _embedded(self, design: Embedded) -> "Problem":
        """Return the real form of a complex problem. Its intercept becomes two covariates."""
        if self.constraint.positive or self.search == "exact":
            raise ValueError("complex X or y work with neither positive nor search='exact'")
        (n, d), groups = design.source.shape, self.constraint.groups
        fixed = [np.full(n, self.intercept), *([] if self.covariates is None else self.covariates)]
        return self._replace(
            design=design,
            kind=ComplexLoss,
            constraint=Sparsity(
                self.constraint.k, False, (np.arange(d) if groups is None else groups).repeat(2)
            ),
            intercept=False,
            covariates=interleaved(
                np.array([factor * column for column in fixed for factor in (1, 1j)])
            ),
            weights=None if self.weights is None else self.weights.repeat(2),
            offset=None if self.offset is None else interleaved(self.offset),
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
            if self.link is not IDENTITY:
                raise ValueError(
                    "search='exact' needs the linear model, so link must be the identity and loss "
                    "'squared'"
                )
            if not self.constraint.is_plain:
                raise ValueError("search='exact' works with neither groups nor positive")
            rows = n if self.weights is None else int(np.count_nonzero(self.weights))
            check_size(rows - (0 if self.covariates is None else len(self.covariates)), d, columns)
        terms = self.intercept or self.covariates is not None or self.offset is not None
        if self.link is SQUARE and terms:
            raise ValueError(
                "link='square' works with none of fit_intercept, covariates and offset, since its "
                "spectral start assumes y = (X @ coef)²"
            )
