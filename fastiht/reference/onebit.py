"""One-bit measurement and the paper's estimators. X must be stored; it cannot be a `Design`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import norm
from scipy.special import ndtri

from fastiht._inputs.arguments import check_measurement, check_signs
from fastiht._inputs.arrays import as_matrix, check_finite
from fastiht._inputs.frames import column_names, in_memory, pandas_index
from fastiht._inputs.options import as_choice, as_count, as_number, as_sparsity
from fastiht._types import ColumnLabels, Floats
from fastiht.exceptions import UNMATCHED_SIGNS, warn_if_unconverged
from fastiht.links import sign_link
from fastiht.reference.thresholding import keep_largest
from fastiht.results import OneBitResult, Status

# Numbers that differ by less than this share are equal but for rounding.
_TIE = 2.0**-35


def measure(
    X: Any, signal: Any, *, flip: float = 0.0, noise: float = 0.0, seed: Any = None
) -> NDArray[np.int8]:
    """Return the signs that `fastiht.onebit.measure` does, from one product with all of X.

    Examples
    --------
    >>> from fastiht import reference
    >>> reference.measure([[1, 0], [-1, 5], [0, 2]], [3, 0])
    array([ 1, -1,  1], dtype=int8)
    """
    matrix = as_matrix(X := in_memory(X))
    vector, flip, noise, generator = check_measurement(
        matrix.shape, column_names(X), signal, flip, noise, seed
    )
    n, scale = len(matrix), norm(vector) or 1.0
    margin = _product(X, matrix, matrix, vector / scale)
    if noise:
        margin += noise / scale * generator.standard_normal(n)
    signs = np.where(margin >= 0, 1, -1)
    if flip:
        signs[generator.random(n) < flip] *= -1
    return signs.astype(np.int8)


def passive(X: Any, y: Any, k: int | None = None, *, gamma: float | None = None) -> OneBitResult:
    """Return the estimate that `fastiht.onebit.passive` does.

    Examples
    --------
    >>> from fastiht import reference
    >>> reference.passive([[4, 1, 0], [-4, 0, 5]], [1, -1], gamma=0.5).coef.round(3)
    array([ 0.868,  0.   , -0.496])
    """
    matrix = as_matrix(X := in_memory(X))
    signs, (n, d) = check_signs(pandas_index(X), matrix.shape, y), matrix.shape
    size = None if k is None else as_sparsity(k, d)
    a = _product(X, matrix, matrix.T, signs / n)
    level = _default_gamma(matrix, a, size) if gamma is None else as_number(gamma, "gamma")
    coef = _unit(np.sign(a) * (np.abs(a) - level) * ((1 - _TIE) * np.abs(a) > level))
    status = Status.CONVERGED if coef.any() or size == 0 else Status.ZERO
    history = np.array([-a @ coef])
    return OneBitResult(
        sign_link(), ColumnLabels(column_names(X)), history, status, 1, coef, gamma=level
    )


def biht(X: Any, y: Any, k: int, *, loss: str = "l1", max_iter: int = 100) -> OneBitResult:
    """Take the iterates of `fastiht.onebit.biht`, with two BLAS products for each.

    Examples
    --------
    >>> from fastiht import reference
    >>> reference.biht([[1, 3], [2, -1], [-1, 1]], [1, 1, -1], 1).coef
    array([1., 0.])
    """
    matrix = as_matrix(X := in_memory(X))
    signs, (n, d) = check_signs(pandas_index(X), matrix.shape, y), matrix.shape
    k, squared = as_sparsity(k, d), as_choice(loss, "loss", ("l1", "l2")) == "l2"
    scale = norm(matrix.ravel("K"), check_finite=False) / np.sqrt(n * d) or 1.0
    coef: Floats = np.zeros(d)
    pull, history, status = signs, [], Status.MAX_ITER
    for _ in range(as_count(max_iter, "max_iter", least=1)):
        coef = keep_largest(coef + _product(X, matrix, matrix.T, pull / n) / scale, k)
        coef = _unit(coef) if squared else coef
        predictor = _product(X, matrix, matrix, coef) / scale
        predictor[np.abs(predictor) <= _TIE * np.abs(predictor).max()] = 0
        history.append(np.mean(np.where(predictor >= 0, 1, -1) != signs))
        if not (history[-1] and coef.any()):
            status = Status.CONVERGED if coef.any() or k == 0 else Status.ZERO
            break
        wrong = np.maximum(-signs * predictor, 0)
        pull = 2 * signs * wrong if squared else signs - np.sign(predictor)
    run = (sign_link(), ColumnLabels(column_names(X)), np.array(history), status, 2 * len(history))
    return warn_if_unconverged(OneBitResult(*run, _unit(coef)), UNMATCHED_SIGNS)


def _default_gamma(X: Floats, a: Floats, k: int | None) -> float:
    (n, d), sizes = X.shape, np.sort(np.abs(a))[::-1]
    if k == 0 or not a.any():
        return float(sizes[0])
    if k == 1:
        return float(sizes[sizes < (1 - _TIE) * sizes[0]].max(initial=0))
    least = max((1 - _TIE) * sizes[:16][-1], _TIE * sizes[0])
    strongest = X[:, np.abs(a) >= least].astype(np.float64)
    deviation = norm(strongest.ravel()) / np.sqrt(strongest.size * n)

    def level(kept: Any) -> Any:
        return -deviation * ndtri(np.maximum(kept, 1) / d / 4)

    counts = np.arange(1, d + 1)
    kept = int(counts[sizes > level(counts)].max(initial=0))
    return float(level(kept if k is None else np.sqrt(max(kept, 1) * min(1.5 * k, d))))


def _product(X: Any, stored: Floats, matrix: Floats, vector: Floats) -> Floats:
    with np.errstate(all="ignore"):
        product = (matrix @ vector.astype(matrix.dtype, copy=False)).astype(np.float64)
    if not np.isfinite(product).all():
        check_finite(stored, "X", column_names(X))
        raise ValueError("the products with X overflow; rescale X")
    return product


def _unit(vector: Floats) -> Floats:
    return vector / (norm(vector) or 1.0)
