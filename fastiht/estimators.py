"""Estimators for scikit-learn, which the ``sklearn`` extra installs."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_expit, log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from fastiht._inputs.arrays import as_floats, check_finite, is_missing, refuse_entry
from fastiht._inputs.complex_values import is_complex
from fastiht._inputs.devices import is_on_device, to_host
from fastiht._inputs.labels import check_same_rows, is_frame
from fastiht._inputs.options import as_choice, as_sparsity
from fastiht._inputs.terms import as_weights
from fastiht._types import Floats
from fastiht.designs import Design, as_design, is_stored_apart
from fastiht.links import Link
from fastiht.paths import sparse_path
from fastiht.results import SparseResult
from fastiht.sparse import solve_sparse

_CRITERIA = ("ebic", "bic", "cv")
_FOLDS = 5
_KEPT_TYPES = (np.float64, np.float32, np.float16, np.int16, np.int8, np.uint8, np.bool_)


class _SparseModel(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """What the two estimators share: reading X, choosing k, and selecting features."""

    n_nonzero_coefs: int | None
    max_k: int | None
    criterion: str | None
    cv: Any
    coef_: Floats

    def _read(self, X: Any, reset: bool) -> Any:
        """Check X as scikit-learn does, with no pass over it: the solvers find NaN for free."""
        if is_stored_apart(X) or (isinstance(X, np.memmap) and X.ndim == 2):
            if is_complex(X):
                raise ValueError("Complex data not supported in X")
            if isinstance(X, Design) and (names := as_design(X).labels()) is not None:
                if reset:  # otherwise the result compares the names
                    self.n_features_in_, self.feature_names_in_ = names.size, names
                return X
            return validate_data(self, X, reset=reset, skip_check_array=True)
        if is_frame(X):  # scikit-learn's check is slow on a wide frame, and names no column
            return validate_data(self, X, reset=reset, skip_check_array=True)
        if np.ma.isMaskedArray(X):
            as_floats(X, "X")  # scikit-learn would drop the mask
        return validate_data(self, X, reset=reset, dtype=_KEPT_TYPES, ensure_all_finite=False)

    def _read_target(self, X: Any, y: Any, **terms: Any) -> NDArray[Any]:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        check_same_rows(X, "X", y, "y")
        for name, term in terms.items():
            check_same_rows(y, "y", term, name)
        if np.ma.is_masked(y):
            refuse_entry("y", (y.mask.argmax(),), np.ma.masked)
        target = column_or_1d(to_host(y) if is_on_device(y) else y, warn=True)
        if target.dtype.kind == "f":
            check_finite(target, "y")
        for i, label in enumerate(target if target.dtype == object else ()):
            if is_missing(label) or label != label:
                refuse_entry("y", (i,), np.nan)
        return target

    def _solve(self, X: Any, y: Any, cv: Any, **terms: Any) -> tuple[SparseResult, int]:
        """Return the fit, and its k."""
        options = self.get_params(deep=False)
        k, max_k, criterion, search, _ = (
            options.pop(name) for name in ("n_nonzero_coefs", "max_k", "criterion", "search", "cv")
        )
        if k is not None:
            k = as_sparsity(k, X.shape[1], "n_nonzero_coefs")
            return solve_sparse(X, y, k, search=search, **options, **terms), k
        if criterion is not None and as_choice(criterion, "criterion", _CRITERIA) == "cv":
            cv = _FOLDS if cv is None else cv
        path_search = "exact" if search == "exact" else "fast"
        path = sparse_path(X, y, max_k, cv=cv, search=path_search, **options, **terms)
        k = path.best_k(criterion)
        return solve_sparse(X, y, k, search=search, init=path[k], **options, **terms), k

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _get_support_mask(self) -> NDArray[np.bool_]:
        check_is_fitted(self)
        return np.count_nonzero(np.atleast_2d(self.coef_), axis=0) > 0


class IHTRegressor(RegressorMixin, _SparseModel):  # type: ignore[misc]
    """Best-subset regression. It is also a feature selector, with ``transform``.

    Parameters
    ----------
    n_nonzero_coefs : int, optional
        The most nonzeros, or groups. By default `sparse_path` chooses it.
    max_k, cv
        As in `sparse_path`, when the size is chosen.
    criterion : {"ebic", "bic", "cv"}, optional
        How to choose it: by default ``"cv"`` if ``cv`` is given, and otherwise ``"ebic"``.
        ``"cv"`` alone uses five folds.
    loss, link, fit_intercept, groups, positive, l2, search, max_iter, tol
        As in `solve_sparse`.

    Attributes
    ----------
    coef_ : ndarray of shape (d,)
    intercept_ : float
    covariate_coef_ : ndarray of shape (q,)
    n_nonzero_coefs_ : int
        The size that was given or chosen.
    result_ : SparseResult
        The whole fit, with its status and loss.
    n_iter_, n_features_in_, feature_names_in_
        As usual in scikit-learn.

    Examples
    --------
    >>> import fastiht
    >>> X, y, coef = fastiht.datasets.make_sparse(200, 2000, 4, seed=0)
    >>> model = fastiht.IHTRegressor().fit(X, y)
    >>> model.n_nonzero_coefs_, model.transform(X).shape
    (4, (200, 4))
    """

    def __init__(
        self,
        n_nonzero_coefs: int | None = None,
        *,
        max_k: int | None = None,
        criterion: str | None = None,
        cv: Any = None,
        loss: str = "squared",
        link: str | Link | None = None,
        fit_intercept: bool = True,
        groups: Any = None,
        positive: bool = False,
        l2: float = 0.0,
        search: str = "auto",
        max_iter: int = 200,
        tol: float = 1e-8,
    ) -> None:
        self.n_nonzero_coefs, self.max_k, self.criterion = n_nonzero_coefs, max_k, criterion
        self.cv, self.loss, self.link, self.fit_intercept = cv, loss, link, fit_intercept
        self.groups, self.positive, self.l2 = groups, positive, l2
        self.search, self.max_iter, self.tol = search, max_iter, tol

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, covariates: Any = None, offset: Any = None
    ) -> Self:
        """Fit the model. The arguments are those of `solve_sparse`."""
        terms = {"sample_weight": sample_weight, "covariates": covariates, "offset": offset}
        target = self._read_target(X, y, **terms)
        if target.dtype.kind == "c":
            raise ValueError("Complex data not supported in y")
        result, self.n_nonzero_coefs_ = self._solve(self._read(X, True), target, self.cv, **terms)
        self.result_, self.coef_, self.intercept_ = result, result.coef, result.intercept
        self.covariate_coef_, self.n_iter_ = result.covariate_coef, result.n_iter
        return self

    def predict(self, X: Any, covariates: Any = None, offset: Any = None) -> Floats:
        """Return the mean of y."""
        check_is_fitted(self)
        return self.result_.predict(self._read(X, False), covariates=covariates, offset=offset)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss == "poisson"
        return tags


class IHTClassifier(ClassifierMixin, _SparseModel):  # type: ignore[misc]
    """Best-subset logistic regression. It is also a feature selector, with ``transform``.

    With more than two classes, each is fitted against the rest and has its own support. Separable
    classes get a weak ridge, as in `solve_sparse`.

    Parameters
    ----------
    n_nonzero_coefs, max_k, criterion, cv
        As in `IHTRegressor`.
    fit_intercept, groups, positive, l2, search, max_iter, tol
        As in `solve_sparse`.

    Attributes
    ----------
    classes_ : ndarray
        The sorted labels. With two there is one model, for the second; otherwise one for each.
    coef_ : ndarray of shape (models, d)
    covariate_coef_ : ndarray of shape (models, q)
    intercept_, n_nonzero_coefs_, n_iter_ : ndarray of shape (models,)
    results_ : list of SparseResult
    n_features_in_, feature_names_in_
        As usual in scikit-learn.

    Examples
    --------
    >>> import fastiht, numpy as np
    >>> X = np.random.default_rng(0).standard_normal((100, 500))
    >>> model = fastiht.IHTClassifier().fit(X, np.where(X[:, 7] > 0, "high", "low"))
    >>> model.get_support(indices=True), model.predict(np.ones((1, 500))).tolist()
    (array([7]), ['high'])
    """

    def __init__(
        self,
        n_nonzero_coefs: int | None = None,
        *,
        max_k: int | None = None,
        criterion: str | None = None,
        cv: Any = None,
        fit_intercept: bool = True,
        groups: Any = None,
        positive: bool = False,
        l2: float = 0.0,
        search: str = "auto",
        max_iter: int = 200,
        tol: float = 1e-8,
    ) -> None:
        self.n_nonzero_coefs, self.max_k, self.criterion = n_nonzero_coefs, max_k, criterion
        self.cv, self.fit_intercept = cv, fit_intercept
        self.groups, self.positive, self.l2 = groups, positive, l2
        self.search, self.max_iter, self.tol = search, max_iter, tol

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, covariates: Any = None, offset: Any = None
    ) -> Self:
        """Fit the model to labels of any type. The other arguments are those of `solve_sparse`."""
        terms = {"sample_weight": sample_weight, "covariates": covariates, "offset": offset}
        labels, matrix = self._read_target(X, y, **terms), self._read(X, True)
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        weights = as_weights(sample_weight, X, y, matrix.shape)
        if (
            0 < codes.size == matrix.shape[0]
            and np.ptp(codes if weights is None else codes[weights > 0]) == 0
        ):
            raise ValueError(
                "y must have at least two classes of positive weight, but has one class"
            )
        cv = list(self.cv) if isinstance(self.cv, Iterator) else self.cv  # each class needs it
        targets = range(self.classes_.size) if self.classes_.size > 2 else [1]
        fits = [
            self._solve(matrix, codes == code, cv, loss="logistic", **terms) for code in targets
        ]
        self.results_ = [result for result, _ in fits]
        self.n_nonzero_coefs_ = np.array([k for _, k in fits])
        self.coef_, self.intercept_, self.covariate_coef_, self.n_iter_ = (
            np.array([getattr(result, name) for result in self.results_])
            for name in ("coef", "intercept", "covariate_coef", "n_iter")
        )
        return self

    def decision_function(self, X: Any, covariates: Any = None, offset: Any = None) -> Floats:
        """Return each model's log odds: of shape (m,) for two classes, and else (m, classes)."""
        check_is_fitted(self)
        matrix, terms = self._read(X, False), {"covariates": covariates, "offset": offset}
        odds = [result.linear_predictor(matrix, **terms) for result in self.results_]
        return odds[0] if len(odds) == 1 else np.column_stack(odds)

    def predict_log_proba(self, X: Any, covariates: Any = None, offset: Any = None) -> Floats:
        """Return the log of `predict_proba`."""
        odds = self.decision_function(X, covariates, offset)
        return log_softmax(log_expit(np.column_stack([-odds, odds]) if odds.ndim == 1 else odds), 1)

    def predict_proba(self, X: Any, covariates: Any = None, offset: Any = None) -> Floats:
        """Return the probability of each of ``classes_``, scaled to sum to 1 in each row."""
        return np.exp(self.predict_log_proba(X, covariates, offset))

    def predict(self, X: Any, covariates: Any = None, offset: Any = None) -> NDArray[Any]:
        """Return the likeliest label."""
        odds = self.decision_function(X, covariates, offset)
        return self.classes_[(odds > 0).astype(int) if odds.ndim == 1 else odds.argmax(axis=1)]
