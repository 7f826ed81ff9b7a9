"""Iterative hard thresholding through a link, to k nonzeros or to a rank."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np
from scipy.linalg import norm
from scipy.special import expit

from fastiht._inputs.arguments import Controls, check_arguments
from fastiht._inputs.arrays import as_matrix, check_finite
from fastiht._inputs.frames import column_names, in_memory, pandas_index
from fastiht._inputs.options import as_choice, as_number
from fastiht._types import ColumnLabels, Factors, Floats
from fastiht.exceptions import DivergenceError, warn_if_unconverged
from fastiht.links import Link, as_link, check_has_start
from fastiht.results import LowRankResult, SparseResult, Status

_LINKS: dict[str, tuple[Callable[[Floats], Floats], Callable[[Floats], Floats]]] = {
    "identity": (lambda u: u, np.ones_like),
    "linear_cosine": (lambda u: 2 * u + np.cos(u), lambda u: 2 - np.sin(u)),
    "tanh": (np.tanh, lambda u: np.cosh(u) ** -2.0),
    "sigmoid": (expit, lambda u: expit(u) * expit(-u)),
    "softplus": (lambda u: np.logaddexp(0, u), expit),
    "leaky_relu": (lambda u: np.where(u >= 0, u, 0.01 * u), lambda u: np.where(u >= 0, 1, 0.01)),
    "exp": (np.exp, np.exp),
    "square": (np.square, lambda u: 2 * u),
}


def iht(
    X: Any,
    y: Any,
    k: int,
    *,
    step: float | None = None,
    link: str | Link | None = None,
    init: Any = None,
    max_iter: int = 1000,
    tol: float = 1e-6,
    callback: Callable[[Any], object] | None = None,
) -> SparseResult | LowRankResult:
    """Run iterative hard thresholding with two BLAS products an iteration, and a full SVD.

    It takes the arguments of `fastiht.iht`, except ``progress``, and X cannot be a `Design`. The
    products have the precision of X.

    Examples
    --------
    >>> from fastiht import reference
    >>> reference.iht([[1, 0], [0, 1]], [1, 3], 1).coef
    array([0., 3.])
    """
    X = in_memory(X)
    matrix, names = as_matrix(X, stack=True), column_names(X)
    response, k, first = check_arguments(pandas_index(X), matrix.shape, names, y, k, init)
    controls = Controls.checked(max_iter, tol, callback)
    check_has_start(link, init)
    fixed = None if step is None else as_number(step, "step", positive=True)
    model = _Model(matrix, response, k, _as_link(link))
    coef = np.zeros(model.X.shape[1]) if first is None else first.ravel(model.order) / model.scale
    history: list[float] = []

    def result() -> SparseResult | LowRankResult:
        losses = np.array(history) * model.scale * model.scale
        run = (model.link, ColumnLabels(names), losses, status, model.n_sweeps)
        if matrix.ndim == 2:
            return SparseResult(*run, coef * model.scale)
        return LowRankResult(*run, model.factors(coef * model.scale))

    callers_errors = np.geterr()
    with np.errstate(all="ignore"):
        loss, predictor = model.loss(coef)
        if not np.isfinite(predictor).all():
            check_finite(matrix, "X", names)
        ceiling = model.ceiling(coef, loss)
        rounding = max(1e-12, float(np.finfo(matrix.dtype).eps)) * np.sqrt(ceiling)
        gradient, start = model.gradient(predictor), predictor
        natural = partial(model.natural_step, gradient, start)
        rate = natural() if fixed is None else fixed
        if not 0 < rate < np.inf:
            raise ValueError("no step that float64 can hold suits the scale of X; rescale X")

        for iteration in range(1, controls.max_iter + 1):
            while True:
                new = model.truncate(coef - rate * gradient)
                new_loss, predictor = model.loss(new)
                distance = norm(new - coef, check_finite=False)
                bound = loss + gradient @ (new - coef) + np.square(distance / np.sqrt(rate)) / 2
                if fixed is not None or new_loss <= bound + rounding * (np.sqrt(loss) + rounding):
                    break
                rate /= 2
            settled = distance < controls.tol * norm(coef) or (distance == 0 and controls.tol > 0)
            coef, loss = new, new_loss
            history.append(loss)

            final = settled or iteration == controls.max_iter
            stuck = final and k > 0 and model.is_stuck(predictor)
            grown = not loss <= ceiling * (1 + 1e-9 if final else 1e6)
            if fixed is not None and (grown or (stuck and not model.is_stuck(start))):
                if np.isnan(loss):
                    model.link.check(predictor)
                raise DivergenceError.for_step(rate, natural(), iteration)
            status = Status.MAX_ITER if final else Status.RUNNING
            if settled:
                status = Status.STALLED if stuck else Status.CONVERGED
            if controls.callback:
                current = result()
                with np.errstate(**callers_errors):
                    if controls.asks_to_stop(current) and status is not Status.CONVERGED:
                        status = Status.STOPPED
            if status is not Status.RUNNING:
                break
            gradient = model.gradient(predictor)
        model.link.check(predictor)
    return warn_if_unconverged(result())


class _Model:
    """The loss mean((f(X @ coef) − y)²) / 2. A linear model's y is scaled to avoid overflow."""

    def __init__(self, X: Floats, y: Floats, k: int, link: Link) -> None:
        self.order: Literal["C", "F"] = "C" if X.flags.c_contiguous else "F"
        self.X, self.shape = X.reshape(len(X), -1, order=self.order), X.shape[1:]
        self.k, self.link, self.n_sweeps = k, link, 0
        linear = link is _BUILT_IN["identity"]
        self.scale = float(np.ldexp(1.0, np.frexp(np.abs(y).max())[1])) if linear else 1.0
        self.y = y / self.scale

    def factors(self, coef: Floats) -> Factors:
        U, s, Vt = np.linalg.svd(coef.reshape(self.shape, order=self.order), full_matrices=False)
        return Factors(U[:, : self.k], s[: self.k], Vt[: self.k])

    def truncate(self, coef: Floats) -> Floats:
        if len(self.shape) == 1:
            return keep_largest(coef, self.k)
        if not np.isfinite(coef).all():  # an overflow stays, and shows in the loss
            return coef
        U, s, Vt = self.factors(coef)
        return (U * s @ Vt).ravel(self.order)

    def loss(self, coef: Floats) -> tuple[float, Floats]:
        predictor = self._product(self.X, coef)
        return self._loss_at(predictor), predictor

    def gradient(self, predictor: Floats) -> Floats:
        slope = (self.link.f(predictor.copy()) - self.y) * self.link.derivative(predictor.copy())
        return self._product(self.X.T, slope) / len(self.y)

    def ceiling(self, init: Floats, loss: float) -> float:
        """Return the largest loss among zero, the start and the truncated start."""
        losses = [loss, self._loss_at(np.zeros(len(self.y)))]
        if init.any():
            losses.append(self.loss(self.truncate(init))[0])
        if not np.isfinite(losses).all():
            self.link.check(self._product(self.X, init))
            raise ValueError("the loss overflows at the start: init or y is too large for the link")
        return max(losses)

    def natural_step(self, gradient: Floats, predictor: Floats) -> float:
        """Return the best step along the truncated gradient."""
        scaled = gradient / np.abs(gradient).max() if gradient.any() else np.ones(gradient.size)
        direction = self.truncate(scaled)
        moved = self.link.derivative(predictor.copy()) * self._product(self.X, direction)
        response = norm(moved, check_finite=False)
        return float(len(self.y) * np.square(norm(direction) / response)) if response else 1.0

    def is_stuck(self, predictor: Floats) -> bool:
        """Whether the link is level at every row, short of a perfect fit."""
        level = bool(np.abs(self.link.derivative(predictor.copy())).max() < 1e-140)
        return level and self._loss_at(predictor) > 1e-30 * float(np.mean(self.y**2))

    def _loss_at(self, predictor: Floats) -> float:
        return float(np.mean((self.link.f(predictor.copy()) - self.y) ** 2) / 2)

    def _product(self, matrix: Floats, vector: Floats) -> Floats:
        self.n_sweeps += 1
        return (matrix @ vector.astype(matrix.dtype, copy=False)).astype(np.float64, copy=False)


def keep_largest(values: Floats, k: int) -> Floats:
    """Keep the k largest magnitudes, compared to 37 bits. Ties go to the lowest index."""
    if k == 0:
        return np.zeros_like(values)
    size = (np.abs(values).view(np.int64) + 2**15) >> 16  # a NaN ranks first, and shows in the loss
    level = size[np.argpartition(size, -k)[-k]]
    keep = size > level
    keep[np.flatnonzero(size == level)[: k - keep.sum()]] = True
    return np.where(keep, values, 0.0)


def _part(name: str, part: int, predictor: Floats) -> Floats:
    """Look a built-in link up at each call, since a lambda would not pickle."""
    return _LINKS[name][part](predictor)


_BUILT_IN = {name: Link(partial(_part, name, 0), partial(_part, name, 1)) for name in _LINKS}


def _as_link(link: str | Link | None) -> Link:
    if link is None or isinstance(link, str):
        return _BUILT_IN[as_choice("identity" if link is None else link, "link", _BUILT_IN)]
    return as_link(link)
