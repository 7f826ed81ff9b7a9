"""What every loss offers the solvers."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np
import scipy

from fastiht._types import Floats
from fastiht.links import Link

# A smaller derivative counts as zero, since its square is about to underflow.
_LEVEL = 1e-140
# A row's posterior is integrated at these multiples of its deviation around its mode, which takes
# up to so many Newton steps to find.
_NODES = np.linspace(-10, 10, 161)
_MODE_STEPS = 100


class Evaluation(NamedTuple):
    """A loss at one predictor.

    ``deviance`` is 2 Σℓᵢ, the residual sum of squares for the squared loss. ``slope`` holds
    each ℓᵢ′, and ``weight``² each ℓᵢ″ in its Gauss-Newton form. For a change δ in the predictor,
    the deviance changes by about 2 slope·δ + ‖weight ∘ δ‖².
    """

    predictor: Floats
    deviance: float
    slope: Floats
    weight: Floats
    least_variance: float = 0.0  # of the noise, where the model fixes its scale

    @property
    def residual(self) -> Floats:
        """The vector r for which that change is ‖r + weight ∘ δ‖² − ‖r‖²."""
        return np.divide(self.slope, self.weight, np.zeros(self.slope.size), where=self.weight != 0)

    @property
    def typical_weight(self) -> float:
        """The root mean square of the weights, or 1 where that is zero."""
        return math.sqrt(self.weight.dot(self.weight) / self.weight.size) or 1.0

    @property
    def is_flat(self) -> bool:
        """Whether the link is level at every row, so that no derivative shows a way down."""
        return abs(self.weight[0]) < _LEVEL and np.abs(self.weight).max() < _LEVEL


class Loss(ABC):
    """The sum of wᵢℓᵢ over the rows, for weights whose mean is 1.

    The solvers see weighted rows as scaled ones: their predictor is ``root ∘ (X @ coef)``, with
    ``root`` = √w. A weighted linear model is then an ordinary one.

    A loss is built once, with its parameters, and `on` gives the same loss on other rows. Solvers
    read what it declares here, and never test its type.

    Attributes
    ----------
    response : (n,)
        The caller's y on these rows. ``y`` is the solvers' form of it.
    code : int or None
        The number by which the fused kernels know this loss, if they do.
    is_quadratic : bool
        Whether every curvature is 1, so that the model in `Evaluation` is exact.
    can_separate : bool
        Whether its infimum may lie at infinity. It then defines `outward`.
    has_classes : bool
        Whether y holds labels, of which each fold should get its share.
    parts : int
        2 where each row is followed by its imaginary part.
    scale : float
        The solvers' coefficients are the caller's divided by this.
    negligible, separated : float
        A deviance that counts as a perfect fit; one that only a fit on its way to infinity reaches.
    n_evaluations : int
        The calls of `evaluate` so far, by which a search counts its work.
    """

    only_link: ClassVar[str | None] = None
    code: int | None
    is_quadratic = can_separate = has_classes = False
    parts = 1
    scale = 1.0
    negligible: float
    separated = 0.0
    rounding: float  # the deviance that rounding alone leaves in a perfect fit

    def __init__(
        self, y: Floats, link: Link, offset: Floats | None = None, root: Floats | None = None
    ) -> None:
        self.link = link
        self._take_rows(y, offset, root)

    def on(self, select: Callable[[Floats], Floats], root: Floats | None) -> Self:
        """Return this loss on the rows that ``select`` takes, with these roots of their weights."""
        loss = copy.copy(self)
        vars(loss).pop("tempered", None)
        loss._take_rows(
            select(self.response), None if self._offset is None else select(self._offset), root
        )
        return loss

    def _take_rows(self, y: Floats, offset: Floats | None, root: Floats | None) -> None:
        """Set all that depends on the rows."""
        self.response = self.y = y
        self._offset, self._root = offset, root
        self.n_rows, self.n_evaluations = y.size // self.parts, 0

    @staticmethod
    def checked_response(y: Floats, name: str) -> Floats:
        """Return y in the form that this loss takes, and refuse values outside its range."""
        return y

    @abstractmethod
    def evaluate(self, predictor: Floats) -> Evaluation:
        """Return the loss and its derivatives. Overflow gives a deviance that is not finite."""

    def evaluate_tilted(self, predictor: Floats) -> Evaluation:
        """Like `evaluate`, but show a way down from a level spot, such as zero for u³."""
        return self.evaluate(predictor)

    @cached_property
    def tempered(self) -> "Loss | None":
        """An easier loss with about the same minimiser, if a few rows dominate this one."""
        if (easier := self._tempered()) is not None:
            easier.tempered = None
        return easier

    @property
    def rough(self) -> "Loss | None":
        """A squared loss with about the same minimiser, if this one's noise is skewed."""
        return None

    def _tempered(self) -> "Loss | None":
        return None

    def is_stuck(self, predictor: Floats) -> bool:
        """Whether the link is level at every row, short of a perfect fit."""
        return False

    def outward(self, argument: Floats) -> Floats:
        """Return how far each value lies toward the infinity at which its row would fit best."""
        return np.zeros(argument.size)

    def misfit(self, deviances: Floats, n: float) -> Floats:
        """Return −2 log likelihood, up to a constant, for the deviances of n observations.

        By default the noise's variance is unknown, and is fitted too.
        """
        return n * np.log(deviances)

    def dispersed_misfit(self, deviances: Floats, n: float, frequencies: Floats | None) -> Floats:
        """Like `misfit`, but allow for more noise than the model has, where the data could."""
        return (
            self.misfit(deviances, n) if self.counts_events(frequencies) else n * np.log(deviances)
        )

    def counts_events(self, frequencies: Floats | None) -> bool:
        """Whether y, or y times these frequencies, counts events, which fixes its noise's scale."""
        return False

    def gaussian_moments(self, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """Return ∂log Z/∂μ and −∂²log Z/∂μ² of each row's Z = E exp(−wℓ), for Gaussian predictors.

        This is the update of a row's site in expectation propagation. It needs only the slopes.
        """
        mode, reach = mean, np.sqrt(variance)
        for _ in range(_MODE_STEPS):
            point = self.evaluate(mode)
            spread = (point.weight**2 + 1 / variance) ** -0.5
            step = (point.slope + (mode - mean) / variance) * spread**2
            if (np.abs(step) < spread / 10).all():
                break
            mode = mode - step.clip(-reach, reach)
        nodes = mode + np.outer(_NODES, spread)
        slopes = np.array([self.evaluate(at).slope for at in nodes]) + (nodes - mean) / variance
        # The integral of the slopes starts at the mode, since it may be huge in the tails.
        right, left = (
            scipy.integrate.cumulative_simpson(half, dx=_NODES[1] - _NODES[0], axis=0, initial=0)
            for half in (slopes[_NODES.size // 2 :], -slopes[_NODES.size // 2 :: -1])
        )
        shares = scipy.special.softmax(-spread * np.vstack([left[:0:-1], right]), axis=0)
        middle = (shares * nodes).sum(axis=0)
        tilted = (shares * np.square(nodes - middle)).sum(axis=0)
        return (middle - mean) / variance, (1 - tilted / variance) / variance

    def argument(self, predictor: Floats) -> Floats:
        """Return what the link is applied to: the predictor unscaled, with the offset."""
        plain = predictor if self._root is None else predictor / self._root
        return plain if self._offset is None or self.is_quadratic else plain + self._offset

    def score(self, linear: Floats) -> float:
        """Return the held-out loss of ``X @ coef + intercept``, both in the caller's units."""
        predictor = linear if self._root is None else linear * self._root
        return self.mean(self.evaluate(predictor / self.scale).deviance)

    @staticmethod
    def check_start(deviance: float) -> None:
        """Refuse a start from which no step can be judged."""
        if not math.isfinite(deviance):
            raise ValueError(
                "the loss overflows at the start: init, offset or y is too large for the link"
            )

    def uncertainty(self, deviance: float) -> float:
        """Return how far rounding can move a deviance of this size."""
        return 2 * math.sqrt(deviance) * math.sqrt(self.rounding) + self.rounding

    def restore(self, coef: Floats) -> Floats:
        """Return coefficients in the caller's units."""
        restored = coef * self.scale
        if np.count_nonzero(restored / restored == 1) < np.count_nonzero(coef):  # NaN for 0 or ∞
            raise ValueError("the coefficients overflow or underflow float64; rescale X or y")
        return restored

    def mean(self, deviance: float) -> float:
        """Return Σℓᵢ / n in the caller's units."""
        return deviance / (2 * self.n_rows) * self.scale * self.scale
