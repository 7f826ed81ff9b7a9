"""Limited-memory BFGS directions."""

from collections import deque
from collections.abc import Callable

from scipy.linalg.blas import daxpy, ddot

from fastiht._types import Floats

# More steps than this hardly save a sweep, and each one takes twice the variables' memory.
_MEMORY = 8
# The scale that best matches a step leans toward the stiffest directions, so steps fall short.
_BOLDNESS = 1.3


class QuasiNewton:
    """Estimates the inverse curvature from recent steps, on top of a preconditioner.

    Attributes
    ----------
    scale : float
        The multiple of the preconditioner that best matched the last step.
    inverse : callable or None
        A measured inverse curvature, which then stands in for that multiple.
    """

    def __init__(self, scale: float) -> None:
        self.scale = scale
        self.inverse: Callable[[Floats], Floats] | None = None
        self._pairs: deque[tuple[Floats, Floats, float]] = deque(maxlen=_MEMORY)

    def learn(self, step: Floats, change: Floats) -> None:
        """Take in a step, and the change that it made to the gradient."""
        curvature = ddot(step, change)
        if curvature > 0:
            self._pairs.append((step, change, curvature))

    def forget(self) -> bool:
        """Drop the steps so far and any measured inverse, and say whether there was something."""
        any_held, self.inverse = bool(self._pairs or self.inverse), None
        self._pairs.clear()
        return any_held

    def solve(self, gradient: Floats, precondition: Callable[[Floats], Floats]) -> Floats:
        """Return the inverse curvature times a flat gradient, by the two-loop recursion."""
        direction, weights = gradient.copy(), []
        for step, change, curvature in reversed(self._pairs):
            weights.append(ddot(step, direction) / curvature)
            direction = daxpy(change, direction, a=-weights[-1])
        if self.inverse:
            direction = self.inverse(direction)
        elif self._pairs:
            _, change, curvature = self._pairs[-1]
            self.scale = curvature / (ddot(change, precondition(change)) or curvature)
            direction = precondition(direction) * (self.scale * _BOLDNESS)
        else:
            direction = precondition(direction) * self.scale
        for step, change, curvature in self._pairs:
            direction = daxpy(
                step, direction, a=weights.pop() - ddot(change, direction) / curvature
            )
        return direction
