"""The estimators that soft-threshold one product, ``a = X.T @ y / n``."""

import math
from typing import Any

import numpy as np
from scipy.linalg.blas import dnrm2
from scipy.special import ndtri

from fastiht._inputs.arguments import check_signs
from fastiht._inputs.options import as_number, as_sparsity
from fastiht._kernels.blas_limit import serial_blas
from fastiht._kernels.thresholding import TIE_MARGIN, TIED
from fastiht._solvers.vectors import unit
from fastiht._types import Floats
from fastiht.designs import Backend, as_design
from fastiht.links import sign_link
from fastiht.results import OneBitResult, Status

# The default threshold lets through this many entries of pure noise for each one that it keeps.
_FALSE_SHARE = 0.5
# About this many entries pass it for each nonzero of a signal.
_KEPT_PER_NONZERO = 1.5
# The scale of X is read from the columns of this many largest entries of a, and of their ties.
_SCALE_COLUMNS = 16


def passive(X: Any, y: Any, k: int | None = None, *, gamma: float | None = None) -> OneBitResult:
    """Estimate a sparse direction from signs in one pass: the paper's passive algorithm.

    Minimises ``−a @ coef + gamma · ‖coef‖₁`` over ``‖coef‖₂ ≤ 1``, for ``a = X.T @ y / n``. That
    is a, soft-thresholded at gamma and normalised. It assumes independent Gaussian entries in X,
    of any one scale. `recover` is far more accurate.

    Parameters
    ----------
    X : array, data frame or Design of shape (n, d)
        The measuring vectors, as rows.
    y : array of shape (n,)
        The signs, as −1 and +1, as 0 and 1, or as booleans.
    k : int, optional
        The number of nonzeros or, for an approximately sparse unit signal, ‖signal‖₁². It only
        helps to choose gamma, and the estimate usually has more than k nonzeros.
    gamma : float, optional
        The threshold. By default, half of the entries of a that pass it are expected to be noise.

    Returns
    -------
    OneBitResult
        Its ``loss`` is ``−a @ coef``. If no entry passes gamma, ``coef`` is zero and ``status``
        is ``Status.ZERO``.

    Examples
    --------
    >>> import fastiht, numpy as np
    >>> from fastiht import onebit
    >>> X, signal = fastiht.GaussianDesign(2000, 500), np.zeros(500)
    >>> signal[[4, 90]] = 0.6, -0.8
    >>> result = onebit.passive(X, onebit.measure(X, signal, flip=0.1, seed=0))
    >>> bool(np.linalg.norm(result.coef - signal) < 0.1)
    True
    """
    design = as_design(X)
    signs = check_signs(design.row_labels, design.shape, y)
    size = None if k is None else as_sparsity(k, design.shape[1])
    level = None if gamma is None else as_number(gamma, "gamma")
    with serial_blas(), np.errstate(all="ignore"):
        a = _correlate(design, signs)
        if level is None:
            level = _default_gamma(design, np.abs(a), size)
        return _result(design, a, soft_direction(a, level), level, size)


def convex(X: Any, y: Any, k: int) -> OneBitResult:
    """Estimate a sparse direction from signs by the convex program of Plan and Vershynin.

    Maximises ``a @ coef`` subject to ``‖coef‖₂ ≤ 1`` and ``‖coef‖₁ ≤ √k``, for ``a = X.T @ y / n``.
    The solution is that of `passive` at the gamma that meets the second bound, so it takes one
    pass and a sort. X, y and the result are as in `passive`.

    Examples
    --------
    >>> from fastiht import onebit
    >>> onebit.convex([[3, 1, 0], [-2, 0, 1]], [1, -1], 1).coef
    array([1., 0., 0.])
    """
    design = as_design(X)
    signs, size = check_signs(design.row_labels, design.shape, y), as_sparsity(k, design.shape[1])
    with serial_blas(), np.errstate(all="ignore"):
        a = _correlate(design, signs)
        peak = float(np.abs(a).max())
        gaps = (peak - np.abs(a)) / (peak or 1)  # unlike a itself, they keep near ties apart
        gaps[gaps <= TIE_MARGIN] = 0
        if np.count_nonzero(gaps == 0) >= size:  # any k of the ties are a solution
            depth, weights = 0.0, np.zeros(a.size)
            weights[np.flatnonzero(gaps == 0)[:size]] = 1
        else:
            depth = _depth_for_norm(np.sort(gaps), size)
            weights = np.maximum(depth - gaps, 0)
        coef = soft_direction(np.sign(a) * weights, 0.0)
        return _result(design, a, coef, peak * (1 - depth), size)


def soft_direction(a: Floats, gamma: float) -> Floats:
    """Return a, shrunk toward zero by gamma and normalised; or zero if nothing is left."""
    return unit(np.where(TIED * np.abs(a) > gamma, a - a.clip(-gamma, gamma), 0.0))


def _correlate(design: Backend, signs: Floats) -> Floats:
    design.check_adjoint()
    return design.checked_adjoint(signs / signs.size)


def _default_gamma(design: Backend, sizes: Floats, k: int | None) -> float:
    """Return the threshold with a false discovery rate of a half, blended with that for k.

    Outside the support, an entry of a is Gaussian noise with deviation ‖column‖ / n.
    """
    (n, d), peak = design.shape, float(sizes.max())
    if k == 0 or not peak:
        return peak
    if k == 1:  # such a signal has one nonzero, even approximately
        return float(sizes.max(where=sizes < TIED * peak, initial=0))
    last = max(0, d - _SCALE_COLUMNS)
    least = max(TIED * np.partition(sizes, last)[last], TIE_MARGIN * peak)
    norms = design.measure(np.flatnonzero(sizes >= least), *np.ones((2, 1, n)))[0][1].norm
    deviation = dnrm2(norms) / math.sqrt(norms.size) / n

    def level(kept: float) -> float:
        return deviation * -float(ndtri(_FALSE_SHARE * max(kept, 1) / d / 2))

    kept = d
    while (sizes := sizes[sizes > level(kept)]).size < kept:
        kept = sizes.size
    return level(kept if k is None else math.sqrt(max(kept, 1) * min(_KEPT_PER_NONZERO * k, d)))


def _depth_for_norm(gaps: Floats, k: int) -> float:
    """Return the t ≤ 1 at which ``max(t − gaps, 0)`` has ‖·‖₁ = √k ‖·‖₂, for sorted gaps."""
    count = np.arange(1, gaps.size + 1)
    mean = gaps.cumsum() / count
    variance = np.maximum(np.square(gaps).cumsum() / count - mean * mean, 0)
    # With m gaps under t, the squared ratio of the norms is m / (1 + variance / (t − mean)²).
    ends = np.append(gaps[1:], 1)
    enough = (count > k) & ((count - k) * np.square(ends - mean) >= k * variance)
    if not enough.any():
        return 1.0
    m = int(enough.argmax())
    return float(mean[m] + math.sqrt(k * variance[m] / (m + 1 - k)))


def _result(design: Backend, a: Floats, coef: Floats, gamma: float, k: int | None) -> OneBitResult:
    status = Status.CONVERGED if coef.any() or k == 0 else Status.ZERO
    history = np.array([0.0 - a.dot(coef)])
    return OneBitResult(sign_link(), design.labels(), history, status, 1, coef, gamma=gamma)
