"""The best-subset regressor and classifier."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_expit, log_softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.multiclass import check_classification_targets

from fastiht._inputs.terms import as_weights
from fastiht._types import Floats
from fastiht.designs import Backend
from fastiht.estimators.base import SparseModel
from fastiht.links import Link
from fastiht.results import SparseResult


class IHTRegressor(RegressorMixin, SparseModel):  # type: ignore[misc]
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
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        covariates: Any = None,
        offset: Any = None,
        groups: Any = None,
    ) -> Self:
        """Fit the model. The terms are those of `solve_sparse`.

        ``groups`` labels the rows, for ``cv``: a number of folds then keeps each group in one fold.
        """
        terms = {"sample_weight": sample_weight, "covariates": covariates, "offset": offset}
        design = self._read(X, True)
        target = self._read_target(design, y, groups=groups, **terms)
        if target.dtype.kind == "c":
            raise ValueError("Complex data not supported in y")
        result, self.n_nonzero_coefs_ = self._solve(design, target, self.cv, groups, **terms)
        self.result_, self.coef_, self.intercept_ = result, result.coef, result.intercept
        self.covariate_coef_, self.n_iter_ = result.covariate_coef, result.n_iter
        return self

    def predict(self, X: Any, covariates: Any = None, offset: Any = None) -> Floats:
        """Return the mean of y. A model that was fitted with either term needs it here too."""
        terms = self._terms(covariates, offset)
        return self._predict(self._read(X, False), terms)

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, covariates: Any = None, offset: Any = None
    ) -> float:
        """Return the R² of `predict`."""
        return self._score(r2_score, X, y, sample_weight, covariates, offset)

    def _predict(self, design: Backend, terms: dict[str, Any]) -> Floats:
        return self.result_.predict(design, **terms)

    @property
    def _result(self) -> SparseResult:
        return self.result_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss == "poisson"
        return tags


class IHTClassifier(ClassifierMixin, SparseModel):  # type: ignore[misc]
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
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        covariates: Any = None,
        offset: Any = None,
        groups: Any = None,
    ) -> Self:
        """Fit the model to labels of any type. The other arguments are as in `IHTRegressor`."""
        terms = {"sample_weight": sample_weight, "covariates": covariates, "offset": offset}
        design = self._read(X, True)
        labels = self._read_target(design, y, groups=groups, **terms)
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        weights = as_weights(sample_weight, None, None, design.shape)
        if (
            0 < codes.size == design.shape[0]
            and np.ptp(codes if weights is None else codes[weights > 0]) == 0
        ):
            raise ValueError(
                "y must have at least two classes of positive weight, but has one class"
            )
        cv = list(self.cv) if isinstance(self.cv, Iterator) else self.cv  # each class needs it
        targets = range(self.classes_.size) if self.classes_.size > 2 else [1]
        fits = [
            self._solve(design, codes == code, cv, groups, loss="logistic", **terms)
            for code in targets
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
        terms = self._terms(covariates, offset)
        return self._odds(self._read(X, False), terms)

    def predict_log_proba(self, X: Any, covariates: Any = None, offset: Any = None) -> Floats:
        """Return the log of `predict_proba`."""
        odds = self.decision_function(X, covariates, offset)
        return log_softmax(log_expit(np.column_stack([-odds, odds]) if odds.ndim == 1 else odds), 1)

    def predict_proba(self, X: Any, covariates: Any = None, offset: Any = None) -> Floats:
        """Return the probability of each of ``classes_``, scaled to sum to 1 in each row."""
        return np.exp(self.predict_log_proba(X, covariates, offset))

    def predict(self, X: Any, covariates: Any = None, offset: Any = None) -> NDArray[Any]:
        """Return the likeliest label."""
        terms = self._terms(covariates, offset)
        return self._predict(self._read(X, False), terms)

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, covariates: Any = None, offset: Any = None
    ) -> float:
        """Return the accuracy of `predict`."""
        return self._score(accuracy_score, X, y, sample_weight, covariates, offset)

    def _odds(self, design: Backend, terms: dict[str, Any]) -> Floats:
        odds = [result.linear_predictor(design, **terms) for result in self.results_]
        return odds[0] if len(odds) == 1 else np.column_stack(odds)

    def _predict(self, design: Backend, terms: dict[str, Any]) -> NDArray[Any]:
        odds = self._odds(design, terms)
        return self.classes_[(odds > 0).astype(int) if odds.ndim == 1 else odds.argmax(axis=1)]

    @property
    def _result(self) -> SparseResult:
        return self.results_[0]
