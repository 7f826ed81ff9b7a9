"""Completion as a scikit-learn transformer."""

from functools import partial
from typing import Any, Self

import numpy as np
import scipy
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from fastiht._inputs.arguments import Controls
from fastiht._inputs.arrays import check_convertible
from fastiht._inputs.devices import on_host
from fastiht._inputs.frames import column_names, frame_like, in_memory, is_frame
from fastiht._inputs.labels import check_same_columns
from fastiht._inputs.observed import as_observed, checked_entries, with_nan_for_missing
from fastiht._inputs.options import as_count
from fastiht._kernels.blas_limit import serial_blas
from fastiht._solvers.driver import drive
from fastiht._solvers.low_rank.completion import start_completion
from fastiht._types import ColumnLabels, Floats
from fastiht._views.entries import Entries
from fastiht.exceptions import warn_if_unconverged
from fastiht.losses import as_loss
from fastiht.results import CompletionResult, Run


class LowRankImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Fills missing entries by the model of `complete_matrix`.

    ``transform`` gives each missing entry its posterior mean, from the other entries of its row and
    the fitted columns. It changes no other entry, and returns a frame for a frame. Columns need no
    centring or scaling.

    Parameters
    ----------
    rank : int, optional
        The highest rank allowed, from 1. The columns' means take up one.
    max_iter, tol
        As in `complete_matrix`.

    Attributes
    ----------
    rank_ : int
        The rank that was learned.
    n_iter_ : int
        The number of iterations.
    underobserved_columns_ : ndarray of int64
        The columns whose entries are only a guess, as in `CompletionResult`.

    Examples
    --------
    >>> import fastiht, numpy as np
    >>> imputer = fastiht.LowRankImputer().fit([[1, 10, 7], [2, 20, 7], [3, np.nan, 7], [5, 50, 7]])
    >>> imputer.transform([[4, np.nan, np.nan]]).round(3)
    array([[ 4., 40.,  7.]])
    """

    def __init__(self, rank: int | None = None, *, max_iter: int = 1000, tol: float = 1e-5) -> None:
        self.rank, self.max_iter, self.tol = rank, max_iter, tol

    def fit(self, X: Any, y: object = None) -> Self:
        """Learn from X, in which an entry that is NaN, missing or masked is unobserved."""
        rank = None if self.rank is None else as_count(self.rank, "rank", least=1)
        controls = Controls.checked(self.max_iter, self.tol, None)
        stored, rank = as_observed(self._read(X := in_memory(X), True), rank, "X")
        entries, loss = Entries(stored), as_loss("squared", None, stored.values)

        def build(solver: Any, run: Run) -> CompletionResult:
            self._model = solver.row_model()
            return CompletionResult._of(run, solver.factors(), entries, rank)

        begin = partial(start_completion, entries, loss, rank, None, controls.tol)
        result = warn_if_unconverged(drive(begin, build, loss, controls, ColumnLabels()))
        self.rank_, self.n_iter_ = int(np.count_nonzero(result.factors.s)), result.n_iter
        self.underobserved_columns_, self._names = result.underobserved_columns, column_names(X)
        return self

    def transform(self, X: Any) -> Any:
        """Return a copy of X with its missing entries filled."""
        check_is_fitted(self, "rank_")
        values = self._read(X := in_memory(X), False)
        if (names := column_names(X)) is not None and self._names is not None:
            check_same_columns(names, self._names, "X", "the fit")  # scikit-learn skips some labels
        filled, missing = values.copy(), np.isnan(values)
        stored = checked_entries(values, "X")
        if missing.any():
            with serial_blas(), np.errstate(all="ignore"):
                np.copyto(filled, self._model.complete(*stored[1:]), where=missing)
        return frame_like(X, filled) if is_frame(X) else filled

    def _read(self, X: Any, reset: bool) -> Floats:
        """Return X as an array, with NaN where it is missing."""
        if scipy.sparse.issparse(X):
            raise TypeError(
                "X is sparse, so the entries that it leaves out may be zeros or missing; pass "
                "X.toarray() for zeros, or give X to complete_matrix, which takes them as missing"
            )
        if is_frame(X) or np.ma.isMaskedArray(X):  # scikit-learn names no column, and drops a mask
            values = with_nan_for_missing(X, "X")
            check_array(values, ensure_all_finite=False, estimator=self)
            validate_data(self, X, reset=reset, skip_check_array=True)
            return values
        check_convertible(X := on_host(X), "X")
        kept = {"dtype": (np.float64, np.float32), "ensure_all_finite": False}
        return validate_data(self, X, reset=reset, **kept)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
