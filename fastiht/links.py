"""Links: known maps from the linear predictor to the mean of y."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from fastiht._inputs.link_check import call, check_link
from fastiht._inputs.options import as_choice
from fastiht._kernels.links import LINK_NAMES, apply_link
from fastiht._types import Floats


@dataclass(frozen=True)
class Link:
    """A known function f in the model ``y = f(X @ coef) + noise``.

    A solver checks the derivative against finite differences of f. The built-in links go
    by name and need no ``Link``.

    Parameters
    ----------
    f, derivative : callable
        Each maps a float64 array of shape (n,) to an array of that shape, and is defined for
        every real number.

    Examples
    --------
    >>> import fastiht, numpy as np
    >>> link = fastiht.Link(np.sinh, np.cosh)
    >>> X, y, coef = fastiht.datasets.make_sparse(100, 300, 3, link=link, noise=0, seed=0)
    >>> np.allclose(fastiht.solve_sparse(X, y, 3, link=link).coef, coef)
    True
    """

    f: Callable[[Floats], Any]
    derivative: Callable[[Floats], Any]

    @property
    def code(self) -> int | None:
        """The number by which the kernels know a built-in link."""
        return None

    def __post_init__(self) -> None:
        for name, function in (("f", self.f), ("derivative", self.derivative)):
            if not callable(function):
                raise TypeError(f"the link's {name} must be callable, got {function!r}")

    def evaluate(self, predictor: Floats) -> tuple[Floats, Floats]:
        """Return f(predictor) and f′(predictor) as new float64 arrays."""
        return (
            call(self.f, "f", predictor).astype(np.float64),
            call(self.derivative, "derivative", predictor).astype(np.float64),
        )

    def check(self, predictor: Floats | None = None) -> None:
        """Raise an error if the link is undefined, or its derivative wrong, along a predictor."""
        check_link(self.f, self.derivative, predictor)


@dataclass(frozen=True, repr=False)
class _BuiltInLink(Link):
    _code: int

    @property
    def code(self) -> int:
        return self._code

    def evaluate(self, predictor: Floats) -> tuple[Floats, Floats]:
        return _evaluate(self.code, predictor)

    def check(self, predictor: Floats | None = None) -> None:
        """Do nothing: the built-in links are right everywhere."""

    def __repr__(self) -> str:
        return f"<link {LINK_NAMES[self.code]}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return as_link, (LINK_NAMES[self.code],)


def _evaluate(code: int, predictor: Floats) -> tuple[Floats, Floats]:
    mean, derivative = np.empty(predictor.size), np.empty(predictor.size)
    apply_link(code, predictor, mean, derivative)
    return mean, derivative


def _part(code: int, part: int, predictor: ArrayLike) -> Floats:
    values = np.array(predictor, np.float64)
    return _evaluate(code, values.ravel())[part].reshape(values.shape)


_BUILT_IN = {
    name: _BuiltInLink(partial(_part, code, 0), partial(_part, code, 1), code)
    for code, name in enumerate(LINK_NAMES)
}
IDENTITY, SQUARE = _BUILT_IN["identity"], _BUILT_IN["square"]


class _SignLink(Link):
    def check(self, predictor: Floats | None = None) -> None:
        """Do nothing: a step has no derivative to check, and no solver uses one."""

    def __repr__(self) -> str:
        return "<link sign>"


def sign_link(flip: float = 0.0, noise: float = 0.0) -> Link:
    """Return the mean of a sign that is taken after this noise, and then flipped at this rate."""
    return _SignLink(partial(_mean_sign, flip, noise), partial(_mean_sign_derivative, flip, noise))


def _mean_sign(flip: float, noise: float, predictor: Floats) -> Floats:
    if not noise:
        return (1 - 2 * flip) * np.where(predictor >= 0, 1, -1)
    return (1 - 2 * flip) * scipy.special.erf(predictor / (math.sqrt(2) * noise))


def _mean_sign_derivative(flip: float, noise: float, predictor: Floats) -> Floats:
    if not noise:
        return np.zeros(predictor.shape)
    bell = np.exp(np.square(np.clip(predictor / noise, -30, 30)) / -2)
    return (1 - 2 * flip) * math.sqrt(2 / math.pi) / noise * bell


def check_has_start(link: object, init: object) -> None:
    """Refuse phase retrieval from zero, for a solver with no spectral start."""
    if init is None and (link is SQUARE or link == "square"):
        raise ValueError(
            "link='square' needs init here, since its gradient at zero is zero; solve_sparse "
            "finds a start by itself"
        )


def as_link(link: str | Link | None) -> Link:
    """Return the checked link that a ``link`` argument stands for."""
    if link is None:
        return IDENTITY
    if isinstance(link, str):
        return _BUILT_IN[as_choice(link, "link", _BUILT_IN)]
    if not isinstance(link, Link):
        raise TypeError(f"link must be a name or a fastiht.Link(f, derivative), got {link!r}")
    link.check()
    return link
