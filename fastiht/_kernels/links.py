"""The built-in links and likelihoods, chosen by integer code, and kernels that evaluate them.

The fused passes are here, beside `_link`, so that the cache sees an edit to it.
"""

import math

import numpy as np

from fastiht._kernels.compilation import kernel, subroutine
from fastiht._types import Floats, Indices

Index = np.uint64
LINK_NAMES = (
    "identity", "linear_cosine", "tanh", "sigmoid", "softplus", "leaky_relu", "exp", "square"
)  # fmt: skip
_IDENTITY, _LINEAR_COSINE, _TANH, _SIGMOID, _SOFTPLUS, _LEAKY_RELU, _EXP, _SQUARE = range(8)
# To a fused kernel, a link's code means the squared loss through it, and these mean a likelihood.
LOGISTIC, POISSON = -1, -2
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
    if code == _SQUARE:
        return u * u, 2.0 * u
    if code == _TANH:
        tail = math.exp(-2.0 * abs(u))
        return math.tanh(u), 4.0 * tail / ((1.0 + tail) * (1.0 + tail))
    tail = math.exp(-abs(u))
    sigmoid = (1.0 if u >= 0.0 else tail) / (1.0 + tail)
    if code == _SIGMOID:
        return sigmoid, tail / ((1.0 + tail) * (1.0 + tail))
    if code == _SOFTPLUS:
        return (u if u >= 0.0 else 0.0) + math.log1p(tail), sigmoid
    raise ValueError("no link has this code")


@subroutine
def _likelihood(code: int, u: float, y: float) -> tuple[float, float, float]:
    """Return a row's deviance, slope and curvature, in forms that do not cancel."""
    if code == POISSON:
        mean = np.exp(u)
        if y == 0.0:
            return 2.0 * mean, mean, mean
        excess = u - math.log(y)
        rise = y * np.expm1(excess) if abs(excess) < 0.5 else mean - y
        return 2.0 * (rise - y * excess), rise, mean
    if code != LOGISTIC:
        raise ValueError("no likelihood has this code")
    tail = math.exp(-abs(u))
    unlikely = tail / (1.0 + tail)  # the probability of the class that u speaks against
    against, side = (1.0 - y, 1.0) if u >= 0.0 else (y, -1.0)
    loss = math.log1p(tail) + against * abs(u)
    if 0.0 < y < 1.0:
        loss = max(0.0, loss + y * math.log(y) + (1.0 - y) * math.log1p(-y))
    return 2.0 * loss, side * (against - unlikely), unlikely * (1.0 - unlikely)


@subroutine
def _residual_and_slope(code: int, predictor: float, y: float) -> tuple[float, float]:
    """Return a number whose square is the row's deviance, and its slope."""
    if code < 0:
        deviance, slope, _ = _likelihood(code, predictor, y)
        return np.sqrt(abs(deviance)), slope
    mean, derivative = (predictor, 1.0) if code == _IDENTITY else _link(code, predictor)
    return mean - y, (mean - y) * derivative


@kernel
def apply_link(code: int, predictor: Floats, mean: Floats, derivative: Floats) -> None:
    """Write f(predictor) and f′(predictor)."""
    for i in range(predictor.size):
        mean[i], derivative[i] = _link(code, predictor[i])


@kernel
def squared_loss(y: Floats, mean: Floats, derivative: Floats, slope: Floats) -> float:
    """Return Σ (mean − y)², and write each row's slope (mean − y) · derivative."""
    for i in range(y.size):
        slope[i] = (mean[i] - y[i]) * derivative[i]
    # A loop that also stores is vectorised or not by where its arrays lie, which changes a sum.
    total = 0.0
    for i in range(y.size):
        total += (mean[i] - y[i]) * (mean[i] - y[i])
    return total


@kernel
def likelihood(
    code: int, argument: Floats, y: Floats, root: Floats, slope: Floats, weight: Floats
) -> float:
    """Return the deviance of rows scaled by ``root``, and write their slopes and √curvatures."""
    total = 0.0
    for i in range(y.size):
        deviance, first, second = _likelihood(code, argument[i], y[i])
        slope[i], weight[i] = root[i] * first, np.sqrt(second)
        total += root[i] * root[i] * deviance
    return total


@kernel
def fused_rows(
    A: Floats,
    coef: Floats,
    code: int,
    y: Floats,
    predictor: Floats,
    residual: Floats,
    gradient: Floats,
    top: int,
    bottom: int,
) -> None:
    """Write ``A @ coef`` and its residual, and add ``slope @ A`` to ``gradient``, on some rows.

    Each loop over the columns forms the predictors of four rows, from memory, while it adds the
    gradient of the four rows before, which are still in cache.
    """
    last = bottom - 1
    e = f = g = h = Index(top)
    se = sf = sg = sh = 0.0
    for i in range(top, bottom + 4, 4):
        a, b = Index(min(i, last)), Index(min(i + 1, last))
        c, d = Index(min(i + 2, last)), Index(min(i + 3, last))
        ua = ub = uc = ud = 0.0
        for j in range(coef.size):
            x = coef[j]
            ua, ub, uc, ud = ua + A[a, j] * x, ub + A[b, j] * x, uc + A[c, j] * x, ud + A[d, j] * x
            gradient[j] += A[e, j] * se + A[f, j] * sf + A[g, j] * sg + A[h, j] * sh
        predictor[a], predictor[b], predictor[c], predictor[d] = ua, ub, uc, ud
        e, f, g, h = a, b, c, d
        residual[a], se = _residual_and_slope(code, ua, y[a])
        residual[b], sf = _residual_and_slope(code, ub, y[b])
        residual[c], sg = _residual_and_slope(code, uc, y[c])
        residual[d], sh = _residual_and_slope(code, ud, y[d])
        sf, sg, sh = sf if b > a else 0.0, sg if c > b else 0.0, sh if d > c else 0.0


@kernel
def fused_entries(
    starts: Indices,
    columns: Indices,
    left: Floats,
    right: Floats,
    code: int,
    y: Floats,
    left_gradient: Floats,
    right_gradient: Floats,
    deviance: Floats,
    top: int,
    bottom: int,
) -> None:
    """Add the loss and its gradients for ``left @ right.T``, on a span of rows in CSR form."""
    rank, total = left.shape[1], 0.0
    for i in range(Index(top), Index(bottom)):
        for entry in range(Index(starts[i]), Index(starts[i + Index(1)])):
            j, predictor = Index(columns[entry]), 0.0
            for a in range(rank):
                predictor += left[i, a] * right[j, a]
            residual, slope = _residual_and_slope(code, predictor, y[entry])
            total += residual * residual
            for a in range(rank):
                left_gradient[i, a] += slope * right[j, a]
            for a in range(rank):
                right_gradient[j, a] += slope * left[i, a]
    deviance[0] = total
