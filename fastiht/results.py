"""What a solver returns."""

from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from fastiht._inputs.complex_values import interleaved, is_complex, paired
from fastiht._inputs.labels import check_same_columns
from fastiht._inputs.observed import as_positions
from fastiht._inputs.options import check_dense_size
from fastiht._inputs.terms import as_covariates, as_row_values
from fastiht._inputs.variants import Match, match_variants
from fastiht._kernels.factored import entries_at
from fastiht._types import ColumnLabels, Factors, Floats, Indices, Labels, Variants
from fastiht._views.entries import Entries
from fastiht._views.sensing import Sensing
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
    labels: ColumnLabels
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

    def result(self, run: Run, d: int, names: Labels | None) -> "SparseResult":
        """Return the whole result, given the covariates' names."""
        return SparseResult(*run, self.dense(d), self.intercept, self.covariate_coef, names)


class Frozen:
    """Makes the arrays of a frozen dataclass read-only."""

    def __post_init__(self) -> None:
        values = [*self.__dict__.values()]
        for value in values:
            if isinstance(value, np.ndarray):
                value.setflags(write=False)
            elif isinstance(value, Factors | ColumnLabels | Variants):
                values.extend(value)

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
        All the column labels of a data frame, or the IDs of genotypes' variants.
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
    _labels: ColumnLabels
    history: Floats
    status: Status
    n_sweeps: int

    @property
    def feature_names(self) -> Labels | None:
        return self._labels.names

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

    def _match(self, design: Backend, wanted: Indices, d: int) -> Match:
        """Find some of the fit's d columns in X. Only genotypes may hold them elsewhere."""
        if self._labels.variants is not None and design.variants is not None and design.shape[0]:
            return match_variants(self._labels.variants, wanted, design.variants)
        self._check_columns(design, d)
        return Match(wanted, np.ones(wanted.size), np.zeros(wanted.size))

    def _check_columns(self, design: Backend, d: int) -> None:
        shape, names = design.given_shape, self.feature_names
        if not shape[0]:
            raise ValueError(f"X is empty: it has shape {shape}")
        if design.shape[1] != d * design.parts:
            hint = "; X.T would fit" if shape[0] == d else ""
            raise ValueError(f"X has shape {shape}, but the coefficients have shape {(d,)}{hint}")
        if design.feature_names is not None and names is not None:
            check_same_columns(design.feature_names, names, "X", "the fit")

    def _product(self, design: Backend, coef: Floats) -> Floats:
        """Return ``X @ coef``, wherever X holds the fit's columns."""
        if design.variants is None:
            self._check_columns(design, coef.size)
            return _times(design, coef)
        support = np.flatnonzero(coef)
        (columns, signs, shifts), values = self._match(design, support, coef.size), coef[support]
        coef = np.zeros(design.shape[1] // design.parts, coef.dtype)
        np.add.at(coef, columns, signs * values)
        return _times(design, coef) + (shifts * values).sum()

    def _mean(self, predictor: Floats) -> Floats:
        if is_complex(predictor):
            if self.link is not IDENTITY:
                raise TypeError("X holds complex numbers, but the fit has a link")
            return predictor
        mean = self.link.evaluate(predictor)[0]
        if np.isnan(mean).any():
            self.link.check(predictor)
        return mean


def _times(design: Backend, coef: Floats) -> Floats:
    return design @ coef if design.parts == 1 else paired(design @ interleaved(coef))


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
        For genotypes, the allele that each column counts.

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

    @property
    def counted_alleles(self) -> Labels | None:
        variants = self._labels.variants
        return None if variants is None else variants.counted_alleles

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

        A fit with covariates needs them here too. No offset means one of zero. Genotypes of another
        cohort need only the chosen variants, in any order and counting either allele.
        """
        design = as_design(X, real_form=is_complex(X) or is_complex(self.coef))
        predictor = self._product(design, self.coef) + self.intercept
        shape, rows = design.given_shape, design.row_labels
        extra, names = as_covariates(covariates, rows, None, shape)
        if (count := 0 if extra is None else len(extra)) != self.covariate_coef.size:
            raise ValueError(
                f"the fit has {self.covariate_coef.size} covariates, but covariates= gives {count}"
            )
        if names is not None and self.covariate_names is not None:
            check_same_columns(names, self.covariate_names, "covariates", "the fit")
        shift = as_row_values(offset, "offset", rows, None, shape)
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
    """A fitted low-rank model, ``y[i] ≈ link.f(sum(X[i] * coef) + intercept)``.

    Attributes
    ----------
    factors : tuple of ndarray
        ``U, s, Vt`` of shapes (m1, rank), (rank,) and (rank, m2), as from an SVD.
    coef : ndarray of shape (m1, m2)
        ``U * s @ Vt``, formed at each use. It is complex if X or y is.
    intercept : float or complex
        Zero unless one was fitted.

    Examples
    --------
    >>> import fastiht, numpy as np
    >>> X, y, coef = fastiht.datasets.make_low_rank(200, (8, 6), 2, noise=0)
    >>> result = fastiht.solve_low_rank(X, y, 2)
    >>> result.factors.s.round(3), np.allclose(result.predict(X), y, atol=1e-3)
    (array([1., 1.]), True)
    """

    intercept: float = 0.0

    def predict(self, X: Any) -> Floats:
        """Return the mean of y for X of shape (m, m1, m2), or flattened to (m, m1 · m2)."""
        design = as_design(X, stack=True, real_form=is_complex(X) or is_complex(self.factors.U))
        if design.variants is None or self._labels.variants is None:
            Sensing(design, self.factors.shape)  # it checks the shape
        coef = self.coef.ravel(design.order if design.stack else "C")
        return self._mean(self._product(design, coef) + self.intercept)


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
        Those with fewer observations than the rank, given or else learned, or cut off from the main
        part of the observations. Their other entries are only a guess.

    Examples
    --------
    >>> import fastiht, numpy as np
    >>> result = fastiht.complete_matrix([[1, 2], [3, np.nan], [np.nan, np.nan]], 1)
    >>> result.predict([1], [1]).round(2), result.underobserved_rows
    (array([6.]), array([2]))
    """

    underobserved_rows: Indices
    underobserved_columns: Indices

    intercept = 0.0

    @classmethod
    def _of(cls, run: Run, factors: Factors, entries: Entries, rank: int | None) -> Self:
        needed = (int(np.count_nonzero(factors.s)) or 1) if rank is None else rank
        return cls(*run, factors, *entries.underobserved(needed))

    def predict(self, rows: Any, columns: Any) -> Floats:
        """Return ``link.f(coef[rows, columns])`` for integer positions, with no dense matrix."""
        U, s, Vt = self.factors
        i, j = as_positions(rows, columns, self.factors.shape)
        return self._mean(entries_at(U * s, Vt.T, i.flatten(), j.flatten())).reshape(i.shape)

    def _describe(self) -> str:
        rows, columns = self.underobserved_rows.size, self.underobserved_columns.size
        lacking = f", {rows} rows and {columns} columns underobserved" if rows or columns else ""
        return super()._describe() + lacking
