"""The intercept that suits a predictor best."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastiht._types import EPSILON, Floats
from fastiht.losses import Evaluation, Loss

# Through a link it takes up to so many steps, until one promises this share of the deviance.
_MOST_STEPS = 50
_SETTLED = 16 * EPSILON


def average(values: Floats, parts: int) -> Any:
    """Return the mean of the rows' numbers, which are complex if they have two parts."""
    means = values.reshape(-1, parts).mean(axis=0)
    return complex(*means) if parts == 2 else float(means[0])


def shifted(values: Floats, number: Any, parts: int) -> Floats:
    """Add a number to each row's."""
    return (values.reshape(-1, parts) + [number.real, number.imag][:parts]).ravel()


def best_intercept(
    loss: Loss, evaluate: Callable[[Floats], Evaluation], predictor: Floats, middle: float
) -> tuple[Any, Evaluation]:
    """Return it, and the loss with it. Through a link, the mean predictor starts at ``middle``."""
    if loss.is_quadratic:
        intercept = average(loss.y - predictor, loss.parts)
        return intercept, evaluate(shifted(predictor, intercept, loss.parts))
    centred, length = predictor - (mean := predictor.mean()), 1.0
    point = evaluate(centred + middle)
    for _ in range(_MOST_STEPS):
        slope, reach = point.slope.sum(), 1 + abs(middle)
        step = length * np.clip(slope / point.weight.dot(point.weight), -reach, reach)
        if not step * slope > _SETTLED * point.deviance:
            break
        if (trial := evaluate(centred + (middle - step))).deviance < point.deviance:
            point, middle, length = trial, middle - step, 1.0
        else:
            length /= 4
    return float(middle - mean), point
