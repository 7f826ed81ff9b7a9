"""Fits of every size, and the choice among them."""

import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, SupportsIndex

import numpy as np

from fastiht._inputs.arguments import Controls
from fastiht._inputs.folds import Fold, as_folds
from fastiht._inputs.options import as_choice, check_dense_size
from fastiht._kernels.blas_limit import serial_blas
from fastiht._solvers.path.criteria import count_observations
from fastiht._solvers.path.fitting import PathFitting
from fastiht._solvers.problem.checks import Problem
from fastiht._solvers.progress import progress_bar
from fastiht._types import ColumnLabels, Floats, Labels
from fastiht.exceptions import warn_if_unconverged
from fastiht.links import Link
from fastiht.results import Coefficients, Frozen, Run, SparseResult, Status

# The largest size that a path reaches when it is not given one.
_LARGEST_AUTOMATIC = 1000
# A limit up to this is always reached. Among few columns, many equal effects can look like noise.
_ALWAYS_REACHED = 50


@dataclass(frozen=True, eq=False, repr=False)
class Path(Frozen):
    """The best fits found with at most 0, 1, …, ``max_k`` nonzeros. ``path[k]`` is a result.

    Every array has one entry for each of those sizes.

    Attributes
    ----------
    coefs : ndarray of shape (max_k + 1, d)
        The coefficients, formed at each use.
    intercepts, losses : ndarray
        Each fit's ``intercept`` and ``loss``.
    bic, ebic : ndarray
        The two information criteria, less their values at k = 0.
    cv_mean, cv_se : ndarray or None
        The mean over the folds of the loss on held-out rows, and its standard error.
    feature_names : ndarray or None
        All the column labels of a data frame.
    n_sweeps : int
        The passes over X for the whole path, folds included.
    """

    losses: Floats
    bic: Floats
    ebic: Floats
    cv_mean: Floats | None
    cv_se: Floats | None
    link: Link
    _labels: ColumnLabels
    n_sweeps: int
    _fits: tuple[tuple[Coefficients, Status], ...] = field(kw_only=True)
    _d: int = field(kw_only=True)
    _covariate_names: Labels | None = field(kw_only=True)

    @property
    def feature_names(self) -> Labels | None:
        return self._labels.names

    @property
    def max_k(self) -> int:
        return len(self) - 1

    @property
    def coefs(self) -> Floats:
        check_dense_size((len(self), self._d), "coefs", "use path[k].coef")
        return np.stack([fit.dense(self._d) for fit, _ in self._fits])

    @property
    def intercepts(self) -> Floats:
        return np.array([fit.intercept for fit, _ in self._fits])

    def best(self, criterion: str | None = None) -> SparseResult:
        """Return ``path[path.best_k(criterion)]``."""
        return self[self.best_k(criterion)]

    def best_k(self, criterion: str | None = None) -> int:
        """Return the size with the least ``"ebic"``, ``"bic"`` or ``"cv"``.

        The default is ``"cv"`` if the path was cross-validated, and otherwise ``"ebic"``. BIC picks
        too many columns unless d is well below n.
        """
        if criterion is None:
            criterion = "ebic" if self.cv_mean is None else "cv"
        criteria = {"ebic": self.ebic, "bic": self.bic, "cv": self.cv_mean}
        values = criteria[as_choice(criterion, "criterion", criteria)]
        if values is None:
            raise ValueError("criterion='cv' needs a path that was fitted with cv=, as in cv=5")
        # A larger size must win by more than rounding.
        least = np.nanmin(values)
        rounding = 1e-12 * (abs(least) + abs(values[0]))
        return int((values <= least + np.nan_to_num(rounding, posinf=0)).argmax())

    def __len__(self) -> int:
        return len(self._fits)

    def __iter__(self) -> Iterator[SparseResult]:
        return (self[k] for k in range(len(self)))

    def __getitem__(self, k: SupportsIndex) -> SparseResult:
        if not -len(self) <= operator.index(k) < len(self):
            raise IndexError(f"the path has sizes from 0 to {self.max_k}, not {k}")
        fit, status = self._fits[k]
        history = self.losses[[operator.index(k)]]
        run = Run(self.link, self._labels, history, status, self.n_sweeps)
        return fit.result(run, self._d, self._covariate_names)

    def __repr__(self) -> str:
        cv = "" if self.cv_mean is None else f", cv picks {self.best_k('cv')}"
        picks = f"ebic picks {self.best_k('ebic')}{cv}"
        return f"Path(max_k={self.max_k}, {picks}, n_sweeps={self.n_sweeps})"


def sparse_path(
    X: Any,
    y: Any,
    max_k: int | None = None,
    *,
    cv: Any = None,
    link: str | Link | None = None,
    loss: str = "squared",
    fit_intercept: bool = False,
    covariates: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    groups: Any = None,
    positive: bool = False,
    l2: float = 0.0,
    search: str = "auto",
    max_iter: int = 200,
    tol: float = 1e-8,
    seed: int = 0,
    progress: bool = False,
) -> Path:
    """Fit every number of nonzeros from 0 to ``max_k``, so that one can be chosen.

    All sizes, and all folds, share their passes over X. Nothing is copied for a fold, and it sees
    nothing of its held-out rows.

    Parameters
    ----------
    X, y
        As in `solve_sparse`.
    max_k : int, optional
        The largest size. By default it is d if that is at most n / 2, and otherwise n / log d, up
        to 1,000. A default above 50 is not reached if further columns look like noise.
    cv : int, splitter or iterable, optional
        A number of folds, which are shuffled, and stratified for the logistic loss. Or an object
        with scikit-learn's ``split(X, y)`` method, or (train, test) pairs of row positions.
    search : {"auto", "fast", "exact"}
        The size that EBIC picks gets a solve of its own, with this search. So does every size for
        ``"exact"``, and for ``"auto"`` when X is small and the supports are hard to tell apart.
        The other sizes, and the folds, are stable under swaps among the columns that were gathered.
    seed : int
        The source of the shuffle when ``cv`` is a number.
    link, loss, fit_intercept, covariates, sample_weight, offset, groups, positive, l2
        As in `solve_sparse`.
    max_iter, tol, progress
        As in `solve_sparse`.

    Returns
    -------
    Path

    Examples
    --------
    >>> import fastiht
    >>> X, y, coef = fastiht.datasets.make_sparse(200, 2000, 4, seed=0)
    >>> path = fastiht.sparse_path(X, y, 12, cv=5)
    >>> path.best_k("ebic"), path.best_k("cv"), path[2].support.size
    (4, 4, 2)
    """
    problem = Problem.checked(
        X, y, 0 if max_k is None else max_k, "max_k", link=link, loss=loss,
        fit_intercept=fit_intercept, covariates=covariates, sample_weight=sample_weight,
        offset=offset, groups=groups, positive=positive, l2=l2, search=search,
    )  # fmt: skip
    with serial_blas(), np.errstate(all="ignore"):
        observations, counting_sweeps = count_observations(problem)
    if max_k is None:
        problem = problem.resized(_automatic_limit(problem, observations), "max_k")
    stops_early = max_k is None and problem.constraint.k > _ALWAYS_REACHED
    for k in range(problem.constraint.k if search == "exact" else 0):
        problem.resized(k, "max_k")  # a middle size can be harder to prove than the largest
    controls = Controls.checked(max_iter, tol, None, progress)
    parts = problem.design.parts  # two rows stand for a complex one
    weights = None if problem.weights is None else problem.weights[::parts]
    folds = as_folds(cv, problem.loss.response[::parts], weights, problem.loss.has_classes, seed)
    folds = [Fold(train.repeat(parts), test.repeat(parts)) for train, test in folds]
    with progress_bar(controls.progress) as tick, serial_blas(), np.errstate(all="ignore"):
        fitting = PathFitting(problem, observations, folds, stops_early, controls, tick)
        finals, criteria, scores = fitting.finals, fitting.criteria(), np.array(fitting.held_out)
        path = Path(
            np.array([fitting.setup.loss.mean(final.deviance) for final in finals]),
            criteria.bic,
            criteria.ebic,
            scores.mean(axis=0) if folds else None,
            _standard_error(scores) if folds else None,
            problem.loss.link,
            problem.design.labels(),
            counting_sweeps + fitting.n_sweeps,
            _fits=tuple((problem.reported(final.coefficients), final.status) for final in finals),
            _d=problem.design.given_shape[1],
            _covariate_names=problem.covariate_names,
        )
    for k in [k for k, final in enumerate(finals) if not final.status.is_converged][:1]:
        warn_if_unconverged(path[k])
    return path


def _automatic_limit(problem: Problem, observations: float) -> int:
    """Return the most groups that so many observations could identify."""
    d = problem.design.shape[1]
    groups = problem.constraint.count(np.arange(d))
    identified = (
        groups if 2 * d <= observations else observations / max(math.log(groups), 2 * d / groups)
    )
    return max(1, min(groups, _LARGEST_AUTOMATIC * groups // d, int(identified + 1e-9)))


def _standard_error(scores: Floats) -> Floats:
    """Return the standard error of the mean over folds; NaN for one fold."""
    size = np.abs(scores).max(axis=0) + 1e-300  # a loss can be too large to square
    squares = np.square((scores - scores.mean(axis=0)) / size).sum(axis=0)
    return size * np.sqrt(squares / (len(scores) * (len(scores) - 1)))
