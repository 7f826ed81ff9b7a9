"""The built-in links and the squared loss, chosen by integer code."""

import math

import numpy as np

from fastiht._kernels.compilation import kernel, subroutine
from fastiht._types import Floats

LINK_NAMES = ("identity", "linear_cosine", "tanh", "sigmoid", "softplus", "leaky_relu", "exp")
_IDENTITY, _LINEAR_COSINE, _TANH, _SIGMOID, _SOFTPLUS, _LEAKY_RELU, _EXP = range(len(LINK_NAMES))
_LEAK = 0.01


@subroutine
def _link(code: int, u: float) -> tuple[float, float]:
    """Return f(u) and f′(u), in forms that neither overflow nor cancel."""
    if code == _IDENTITY:
        return u, 1.0
    if code == _LINEAR_COSINE:
        return 2.0 * u + np.cos(u), 2.0 - np.sin(u)
    if code == _LEAKY_RELU:
        return (u, 1.0) if u >= 0.0 else (_LEAK * u, _LEAK)
    if code == _EXP:
        mean = np.exp(u)
        return mean, mean
    if code == _TANH:
        tail = math.exp(-2.0 * abs(u))
        return math.tanh(u), 4.0 * tail / ((1.0 + tail) * (1.0 + tail))
    tail = math.exp(-abs(u))
    sigmoid = (1.0 if u >= 0.0 else tail) / (1.0 + tail)
    if code == _SIGMOID:
        return sigmoid, tail / ((1.0 + tail) * (1.0 + tail))
    return (u if u >= 0.0 else 0.0) + math.log1p(tail), sigmoid


@kernel
def apply_link(code: int, predictor: Floats, mean: Floats, derivative: Floats) -> None:
    """Write f(predictor) and f′(predictor)."""
    for i in range(predictor.size):
        mean[i], derivative[i] = _link(code, predictor[i])


@kernel
def squared_loss(y: Floats, mean: Floats, derivative: Floats, slope: Floats) -> float:
    """Return Σ (mean − y)², and write each row's slope (mean − y) · derivative."""
    total = 0.0
    for i in range(y.size):
        residual = mean[i] - y[i]
        slope[i] = residual * derivative[i]
        total += residual * residual
    return total
