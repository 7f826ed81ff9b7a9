"""What a solver returns."""

import math
import warnings
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

import numpy as np

from fastiht._inputs.arrays import check_same_columns
from fastiht._types import Floats, Indices, Labels
from fastiht.designs import as_design
from fastiht.links import Link


class Status(Enum):
    """Why a solver stopped."""

    CONVERGED = "converged"
    MAX_ITER = "reached max_iter"
    STALLED = "stalled"
    STOPPED = "stopped by the callback"
    RUNNING = "still running"


class ConvergenceWarning(UserWarning):
    """A solver reached its iteration limit or stalled."""


class DivergenceError(ValueError):
    """A fixed step made the loss grow. The message suggests a smaller one."""

    @classmethod
    def for_step(cls, step: float, natural: float, iteration: int) -> "DivergenceError":
        """Build the error, given the step that minimises the loss along the first gradient."""
        suggestion = min(natural, step) / 2 if 0 < natural < math.inf else step / 10
        return cls(
            f"step={step:.3g} diverges: the loss had grown by iteration {iteration}. "
            f"Try step={suggestion:.2g}, or step=None to find a safe step"
        )


# A loss that rises by this factor, and by this share of its first value, has really risen.
_RISE = 1 + 1e-6
_NOISE = 1e-12
_ADVICE = {
    Status.MAX_ITER: "the solver reached max_iter without converging; raise max_iter or tol",
    Status.STALLED: (
        "the solver stalled without converging: the link is level or saturated at the fit; "
        "check that y lies within the link's range, or pass another init"
    ),
}


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A fitted model, ``y ≈ link.f(X @ coef + intercept)``. Its arrays are read-only.

    Attributes
    ----------
    coef : ndarray of shape (d,)
        The coefficients, as float64 and in the units of X and y.
    support : ndarray of int64
        The sorted positions of the nonzero coefficients.
    intercept : float
        Zero unless one was fitted.
    feature_names : ndarray of shape (d,), or None
        The column labels of a data frame. ``feature_names[support]`` are the chosen ones.
    link : Link
        The link of the model.
    history : ndarray of shape (n_iter,)
        The loss after each iteration.
    loss : float
        Half the mean squared residual.
    status : Status
        Why the solver stopped.
    converged : bool
        Whether ``status`` is ``Status.CONVERGED``.
    n_iter, n_sweeps : int
        The number of iterations, and of passes over all of X.

    Examples
    --------
    >>> import fastiht
    >>> result = fastiht.solve_sparse([[1, 0], [0, 1], [1, 1]], [0, 2, 2], 1)
    >>> result.support, result.predict([[5, 3]])
    (array([1]), array([6.]))
    """

    coef: Floats
    intercept: float
    feature_names: Labels | None
    link: Link
    history: Floats
    status: Status
    n_sweeps: int
    support: Indices = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "support", (self.coef != 0).nonzero()[0])
        for array in (self.coef, self.support, self.history, self.feature_names):
            if array is not None:
                array.setflags(write=False)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.__post_init__()  # a pickle forgets that the arrays are read-only

    @property
    def loss(self) -> float:
        return float(self.history[-1])

    @property
    def n_iter(self) -> int:
        return len(self.history)

    @property
    def converged(self) -> bool:
        return self.status is Status.CONVERGED

    def predict(self, X: Any) -> Floats:
        """Return the mean of y, ``link.f(X @ coef + intercept)``, for X of shape (m, d)."""
        design = as_design(X)
        if not design.shape[0]:
            raise ValueError(f"X is empty: it has shape {design.shape}")
        if design.shape[1] != self.coef.size:
            hint = "; X.T would fit" if design.shape[0] == self.coef.size else ""
            raise ValueError(
                f"X has shape {design.shape}, but the coefficients have shape "
                f"{self.coef.shape}{hint}"
            )
        if design.feature_names is not None and self.feature_names is not None:
            check_same_columns(design.feature_names, self.feature_names, "X", "the fit")
        predictor = design @ self.coef + self.intercept
        mean = self.link.evaluate(predictor)[0]
        if np.isnan(mean).any():
            self.link.check(predictor)
        return mean

    def __repr__(self) -> str:
        return (
            f"Result({self.support.size} of {self.coef.size} nonzero, loss={self.loss:.6g}, "
            f"{self.status.value}, n_iter={self.n_iter}, n_sweeps={self.n_sweeps})"
        )


def warn_if_unconverged(result: Result) -> Result:
    """Warn the caller of a public solver when its result needs that, and return the result."""
    if result.status in _ADVICE:
        advice, recent = _ADVICE[result.status], result.history[-3:]
        if (recent[1:] > _RISE * recent[:-1] + _NOISE * result.history[0]).any():
            advice += ". The loss is also oscillating: try a smaller step, or step=None"
        warnings.warn(advice, ConvergenceWarning, stacklevel=3)
    return result
