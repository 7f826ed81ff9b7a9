"""What a solver returns."""

from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastiht._inputs.complex_values import interleaved, is_complex, paired
from fastiht._inputs.labels import check_same_columns
from fastiht._inputs.observed import as_positions
from fastiht._inputs.options import check_dense_size
from fastiht._inputs.terms import as_covariates, as_row_values
from fastiht._kernels.factored import entries_at
from fastiht._types import Factors, Floats, Indices, Labels
from fastiht._views.measurements import Sensing
from fastiht.designs import Backend, as_design
from fastiht.links import IDENTITY, Link


class Status(Enum):
    """Why a solver stopped."""

    CONVERGED = "converged"
    REGULARIZED = "converged under a ridge, since no optimum exists without one"
    MAX_ITER = "reached max_iter"
    STALLED = "stalled"
    STOPPED = "stopped by the callback"
    ZERO = "the estimate is zero"
    RUNNING = "still running"

    @property
    def is_converged(self) -> bool:
        return self in (Status.CONVERGED, Status.REGULARIZED)


class Run(NamedTuple):
    """The fields that every `Result` begins with."""

    link: Link
    feature_names: Labels | None
    history: Floats
    status: Status
    n_sweeps: int


class Coefficients(NamedTuple):
    """A sparse fit in the caller's units, without its zeros."""

    support: Indices
    values: Floats
    intercept: float
    covariate_coef: Floats

    def dense(self, d: int) -> Floats:
        coef = np.zeros(d, self.values.dtype)
        coef[self.support] = self.values
        return coef

    def result(self, run: Run, d: int, *labels: Labels | None) -> "SparseResult":
        """Return the whole result, given the covariates' names and any counted alleles."""
        return SparseResult(*run, self.dense(d), self.intercept, self.covariate_coef, *labels)


class Frozen:
    """Makes the arrays of a frozen dataclass read-only."""

    def __post_init__(self) -> None:
        for value in self.__dict__.values():
            for array in value if isinstance(value, Factors) else (value,):
                if isinstance(array, np.ndarray):
                    array.setflags(write=False)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.__post_init__()  # a pickle forgets that the arrays are read-only


@dataclass(frozen=True, eq=False, repr=False)
class Result(Frozen):
    """What every solver reports. A result is frozen, and its arrays are read-only.

    Attributes
    ----------
    link : Link
        The link of the model.
    feature_names : ndarray or None
        All the column labels of a data frame.
    history : ndarray of shape (n_iter,)
        The loss after each iteration.
    loss : float
        The weighted mean loss, without any penalty: by default half the mean squared residual.
    status : Status
        Why the solver stopped.
    converged : bool
        Whether ``status`` is ``Status.CONVERGED`` or ``Status.REGULARIZED``.
    n_iter, n_sweeps : int
        The number of iterations, and of passes over all the data.
    """

    link: Link
    feature_names: Labels | None
    history: Floats
    status: Status
    n_sweeps: int

    @property
    def loss(self) -> float:
        return float(self.history[-1])

    @property
    def n_iter(self) -> int:
        return len(self.history)

    @property
    def converged(self) -> bool:
        return self.status.is_converged

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({self._describe()}, loss={self.loss:.6g}, "
            f"{self.status.value}, n_iter={self.n_iter}, n_sweeps={self.n_sweeps})"
        )

    def _describe(self) -> str:
        raise NotImplementedError

    def _check_columns(self, design: Backend) -> None:
        if not design.shape[0]:
            raise ValueError(f"X is empty: it has shape {design.given_shape}")
        if design.feature_names is not None and self.feature_names is not None:
            check_same_columns(design.feature_names, self.feature_names, "X", "the fit")

    def _mean(self, predictor: Floats) -> Floats:
        if is_complex(predictor):
            if self.link is not IDENTITY:
                raise TypeError("X holds complex numbers, but the fit has a link")
            return predictor
        mean = self.link.evaluate(predictor)[0]
        if np.isnan(mean).any():
            self.link.check(predictor)
        return mean


@dataclass(frozen=True, eq=False, repr=False)
class SparseResult(Result):
    """A fitted sparse model, ``y ≈ link.f(X @ coef + intercept)``.

    Attributes
    ----------
    coef : ndarray of shape (d,)
        The coefficients, as float64 or complex128, and in the units of X and y.
    support : ndarray of int64
        The sorted positions of the nonzeros. ``feature_names[support]`` are their labels.
    intercept : float
        Zero unless one was fitted.
    covariate_coef : ndarray of shape (q,)
        One coefficient for each covariate; zero for one that the others make redundant.
    covariate_names : ndarray or None
        Their labels, if they came in a data frame.
    counted_alleles : ndarray or None
        For genotypes fitted by `solve_sparse` or `sparse_path`, the allele that each column counts.

    Examples
    --------
    >>> import fastiht
    >>> result = fastiht.solve_sparse([[1, 0], [0, 1], [1, 1]], [0, 2, 2], 1)
    >>> result.support, result.predict([[5, 3]])
    (array([1]), array([6.]))
    """

    coef: Floats
    intercept: float = 0.0
    covariate_coef: Floats = field(default_factory=lambda: np.empty(0))
    covariate_names: Labels | None = None
    counted_alleles: Labels | None = None

    @cached_property
    def support(self) -> Indices:
        support = (self.coef != 0).nonzero()[0]
        support.setflags(write=False)
        return support

    def predict(self, X: Any, *, covariates: Any = None, offset: Any = None) -> Floats:
        """Return the mean of y for X of shape (m, d): ``link.f`` of `linear_predictor`."""
        return self._mean(self.linear_predictor(X, covariates=covariates, offset=offset))

    def linear_predictor(self, X: Any, *, covariates: Any = None, offset: Any = None) -> Floats:
        """Return ``X @ coef + intercept + covariates @ covariate_coef + offset``.

        A fit with covariates needs them here too. No offset means one of zero.
        """
        design = as_design(X, real_form=is_complex(X) or is_complex(self.coef))
        shape = design.given_shape
        if shape[1] != self.coef.size:
            hint = "; X.T would fit" if shape[0] == self.coef.size else ""
            raise ValueError(
                f"X has shape {shape}, but the coefficients have shape {self.coef.shape}{hint}"
            )
        self._check_columns(design)
        if self.counted_alleles is not None and design.counted_alleles is not None:
            ours, theirs = self.counted_alleles, design.counted_alleles
            for j in self.support[ours[self.support] != theirs[self.support]][:1]:
                raise ValueError(
                    f"X counts allele {theirs[j]} of variant {j + 1}, but the fit counted "
                    f"{ours[j]}; give both file sets the same A1, as with plink --a1-allele"
                )
        extra, names = as_covariates(covariates, X, None, shape)
        if (count := 0 if extra is None else len(extra)) != self.covariate_coef.size:
            raise ValueError(
                f"the fit has {self.covariate_coef.size} covariates, but covariates= gives {count}"
            )
        if names is not None and self.covariate_names is not None:
            check_same_columns(names, self.covariate_names, "covariates", "the fit")
        shift = as_row_values(offset, "offset", X, None, shape)
        product = (
            design @ self.coef if design.parts == 1 else paired(design @ interleaved(self.coef))
        )
        predictor = product + self.intercept
        if extra is not None:
            predictor += np.einsum("j,ji->i", self.covariate_coef, extra)
        return predictor if shift is None else predictor + shift

    def _describe(self) -> str:
        return f"{self.support.size} of {self.coef.size} nonzero"


@dataclass(frozen=True, eq=False, repr=False)
class OneBitResult(SparseResult):
    """A direction estimated from signs. ``coef`` is a unit vector, unless it is zero.

    ``predict`` gives the mean of a sign: −1 or +1, or less in size where noise was estimated.

    Attributes
    ----------
    gamma : float or None
        The soft threshold, for an estimator that has one.
    flip, noise : float or None
        The flip rate, and the deviation of the noise before the sign, where they were estimated.
        ``noise`` includes any part of the signal that ``coef`` misses.
    """

    gamma: float | None = None
    flip: float | None = None
    noise: float | None = None

    def _describe(self) -> str:
        values = {"gamma": self.gamma, "flip": self.flip, "noise": self.noise}
        known = [f"{name}={value:.3g}" for name, value in values.items() if value is not None]
        return ", ".join([super()._describe(), *known])


@dataclass(frozen=True, eq=False, repr=False)
class _MatrixResult(Result):
    factors: Factors

    intercept = 0.0

    @property
    def coef(self) -> Floats:
        check_dense_size(self.factors.shape, "coef", "use factors or predict")
        coef = self.factors.toarray()
        coef.setflags(write=False)
        return coef

    def _describe(self) -> str:
        return "{} × {} of rank {}".format(*self.factors.shape, np.count_nonzero(self.factors.s))


@dataclass(frozen=True, eq=False, repr=False)
class LowRankResult(_MatrixResult):
    """A fitted low-rank model, ``y[i] ≈ link.f(sum(X[i] * coef))``.

    Attributes
    ----------
    factors : tuple of ndarray
        ``U, s, Vt`` of shapes (m1, rank), (rank,) and (rank, m2), as from an SVD.
    coef : ndarray of shape (m1, m2)
        ``U * s @ Vt``, formed at each use.

    Examples
    --------
    >>> import fastiht, numpy as np
    >>> X, y, coef = fastiht.datasets.make_low_rank(200, (8, 6), 2, noise=0)
    >>> result = fastiht.solve_low_rank(X, y, 2)
    >>> result.factors.s.round(3), np.allclose(result.predict(X), y, atol=1e-3)
    (array([1., 1.]), True)
    """

    def predict(self, X: Any) -> Floats:
        """Return the mean of y for X of shape (m, m1, m2), or flattened to (m, m1 · m2)."""
        sensing = Sensing(as_design(X, stack=True), self.factors.shape)
        self._check_columns(sensing.design)
        return self._mean(sensing.measure(self.coef))


@dataclass(frozen=True, eq=False, repr=False)
class CompletionResult(_MatrixResult):
    """A completed matrix, ``observed ≈ link.f(coef)``.

    Attributes
    ----------
    factors : tuple of ndarray
        ``U, s, Vt`` of shapes (m1, rank), (rank,) and (rank, m2), as from an SVD.
    coef : ndarray of shape (m1, m2)
        ``U * s @ Vt``, formed at each use if it takes at most 16 GiB.
    underobserved_rows, underobserved_columns : ndarray of int64
        Those with fewer observations than the rank, or cut off from the main part of the
        observations. The data do not determine their other entries.

    Examples
    --------
    >>> import fastiht, numpy as np
    >>> result = fastiht.complete_matrix([[1, 2], [3, np.nan], [np.nan, np.nan]], 1)
    >>> result.predict([1], [1]).round(2), result.underobserved_rows
    (array([6.]), array([2]))
    """

    underobserved_rows: Indices
    underobserved_columns: Indices

    def predict(self, rows: Any, columns: Any) -> Floats:
        """Return ``link.f(coef[rows, columns])`` for integer positions, with no dense matrix."""
        U, s, Vt = self.factors
        i, j = as_positions(rows, columns, self.factors.shape)
        return self._mean(entries_at(U * s, Vt.T, i.flatten(), j.flatten())).reshape(i.shape)

    def _describe(self) -> str:
        rows, columns = self.underobserved_rows.size, self.underobserved_columns.size
        lacking = f", {rows} rows and {columns} columns underobserved" if rows or columns else ""
        return super()._describe() + lacking
