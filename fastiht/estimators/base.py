"""What the estimators share: reading the data, choosing k, scoring, and selecting features."""

from collections.abc import Callable
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import scipy
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, is_classifier
from sklearn.feature_selection import SelectorMixin
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from fastiht._inputs.arrays import as_floats, check_convertible, check_finite, refuse_entry
from fastiht._inputs.complex_values import is_complex
from fastiht._inputs.devices import on_host
from fastiht._inputs.frames import (
    column_names,
    count_sparse_columns,
    in_memory,
    is_frame,
    is_missing,
    pandas_index,
)
from fastiht._inputs.labels import check_same_columns, check_same_rows
from fastiht._inputs.options import as_choice, as_count, as_sparsity, check_dense_size
from fastiht._inputs.terms import as_weights
from fastiht._types import Floats
from fastiht.designs import Backend, Design, as_design, is_stored_apart
from fastiht.paths import sparse_path
from fastiht.results import SparseResult
from fastiht.sparse import solve_sparse

_CRITERIA = ("ebic", "bic", "cv")
_FOLDS = 5
_KEPT_TYPES = (np.float64, np.float32, np.float16, np.int16, np.int8, np.uint8, np.bool_)
_TERMS = {"covariates": True, "offset": True}


class SparseModel(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """A subclass defines ``_predict`` for a backend, and ``_result`` as one of its fits."""

    # With scikit-learn's metadata routing on, these reach each method with nothing to set.
    __metadata_request__fit: ClassVar = _TERMS | {"groups": True}
    __metadata_request__score = __metadata_request__predict = _TERMS
    __metadata_request__predict_proba = __metadata_request__predict_log_proba = _TERMS
    __metadata_request__decision_function = _TERMS

    coef_: Floats

    def transform(self, X: Any) -> Any:
        """Return the chosen columns of X: sparse if all of X is, and otherwise a NumPy array."""
        X = in_memory(X)
        # scikit-learn would make these dense, or bring them into memory whole.
        partly_sparse = is_frame(X) and 0 < count_sparse_columns(X) < X.shape[1]
        if scipy.sparse.issparse(X) or not (is_stored_apart(X) or partly_sparse):
            check_convertible(X, "X")
            chosen, names, fitted = (
                super().transform(X),
                column_names(X),
                self._result.feature_names,
            )
            if names is not None and fitted is not None:  # scikit-learn compares only some labels
                check_same_columns(names, fitted, "X", "the fit")
            return chosen
        support, design = self.get_support(indices=True), self._read(X, False)
        check_dense_size((design.shape[0], support.size), "the output", "choose fewer columns")
        columns, signs, shifts = self._result._match(design, support, self.n_features_in_)
        chosen = design.gather_raw(columns).T * signs + shifts
        if not np.isfinite(chosen).all():
            design.refuse_nonfinite()
            check_finite(chosen, "the chosen columns of X")
        return chosen.astype(np.result_type(design.dtype, np.float32), copy=False)

    def inverse_transform(self, X: Any) -> Any:
        """Return the output of `transform` with zeros for the columns that it left out."""
        return super().inverse_transform(on_host(in_memory(X)))

    def _read(self, X: Any, reset: bool) -> Backend:
        """Check X as scikit-learn does, with no pass over it: the solvers find NaN for free."""
        X = in_memory(X)
        if is_stored_apart(X) or (isinstance(X, np.memmap) and X.ndim == 2):
            if is_complex(X):
                raise ValueError("Complex data not supported in X")
            if isinstance(X, Design) and (design := as_design(X)).feature_names is not None:
                if reset:  # otherwise the result compares the columns
                    self.n_features_in_ = design.shape[1]
                    self.feature_names_in_ = design.labels().names
                return design
        elif not is_frame(X):  # scikit-learn's check is slow on a wide frame, and names no column
            check_convertible(X, "X")
            if np.ma.isMaskedArray(X):
                as_floats(X, "X")  # scikit-learn would drop the mask
            kept = {"dtype": _KEPT_TYPES, "ensure_all_finite": False}
            return as_design(validate_data(self, X, reset=reset, **kept))
        return as_design(validate_data(self, X, reset=reset, skip_check_array=True))

    def _read_target(self, design: Backend, y: Any, **terms: Any) -> NDArray[Any]:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        y = in_memory(y)
        for name, term in {"y": y, **terms}.items():
            check_same_rows(design.row_labels, "X", term, name)
            check_same_rows(pandas_index(y), "y", term, name)
        if np.ma.is_masked(y):
            refuse_entry("y", (y.mask.argmax(),), np.ma.masked)
        check_convertible(y := np.asarray(y) if is_frame(y) else on_host(y), "y")
        target = column_or_1d(y, warn=True)
        if target.dtype.kind == "f":
            check_finite(target, "y")
        for i, label in enumerate(target if target.dtype == object else ()):
            if is_missing(label) or label != label:
                refuse_entry("y", (i,), np.nan)
        return target

    def _solve(
        self, design: Backend, y: Any, cv: Any, row_groups: Any, **terms: Any
    ) -> tuple[SparseResult, int]:
        """Return the fit, and its k."""
        options = self.get_params(deep=False)
        k, max_k, criterion, search, _ = (
            options.pop(name) for name in ("n_nonzero_coefs", "max_k", "criterion", "search", "cv")
        )
        self._has_offset = terms["offset"] is not None
        row_groups = None if row_groups is None else _as_row_groups(row_groups, design.shape)
        if k is not None:
            k = as_sparsity(k, design.shape[1], "n_nonzero_coefs")
            return solve_sparse(design, y, k, search=search, **options, **terms), k
        if criterion is not None and as_choice(criterion, "criterion", _CRITERIA) == "cv":
            cv = _FOLDS if cv is None else cv
        if row_groups is not None and isinstance(cv, Real):
            splitter = StratifiedGroupKFold if is_classifier(self) else GroupKFold
            cv = splitter(as_count(cv, "cv", least=2))
        if row_groups is not None and hasattr(cv, "split") and not isinstance(cv, str):
            cv = cv.split(np.zeros((len(y), 1)), y, row_groups)
        path_search = "exact" if search == "exact" else "fast"
        path = sparse_path(design, y, max_k, cv=cv, search=path_search, **options, **terms)
        k = path.best_k(criterion)
        return solve_sparse(design, y, k, search=search, init=path[k], **options, **terms), k

    def _terms(self, covariates: Any, offset: Any) -> dict[str, Any]:
        """Refuse to predict without a term of the fit, which scikit-learn's scorers would drop."""
        check_is_fitted(self)
        terms = {"covariates": covariates, "offset": offset}
        needed = {"covariates": self._result.covariate_coef.size, "offset": self._has_offset}
        for name, term in terms.items():
            if needed[name] and term is None:
                raise ValueError(
                    f"the model was fitted with {name}=, and needs it here too"
                    f"{'; offset=0 leaves it out' if name == 'offset' else ''}. In scikit-learn's "
                    "cross-validation, call sklearn.set_config(enable_metadata_routing=True) and "
                    "use the default scoring; named scorers and cross_val_predict pass no terms"
                )
        return terms

    def _score(
        self, metric: Callable[..., Any], X: Any, y: Any, weights: Any, covariates: Any, offset: Any
    ) -> float:
        terms, design = self._terms(covariates, offset), self._read(X, False)
        target = self._read_target(design, y, sample_weight=weights, **terms)
        weights = as_weights(weights, None, None, design.shape)
        return float(metric(target, self._predict(design, terms), sample_weight=weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _get_support_mask(self) -> NDArray[np.bool_]:
        check_is_fitted(self)
        return np.count_nonzero(np.atleast_2d(self.coef_), axis=0) > 0


def _as_row_groups(groups: Any, shape: tuple[int, int]) -> NDArray[Any]:
    labels = np.asarray(on_host(in_memory(groups)))
    if labels.shape not in (shape[:1], (shape[0], 1)):
        raise ValueError(
            f"groups in fit must hold a label for each of the {shape[0]} rows of X, but it has "
            f"shape {labels.shape}; groups of columns go to the constructor"
        )
    return labels.ravel()
