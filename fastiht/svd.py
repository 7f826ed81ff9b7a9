"""The projection onto matrices of a given rank."""

from typing import Any

import numpy as np

from fastiht._inputs.arrays import check_finite, checked_matrix
from fastiht._inputs.complex_values import as_numbers
from fastiht._inputs.options import as_count, as_number, as_rank
from fastiht._kernels.blas_limit import serial_blas
from fastiht._solvers.subspace import truncate
from fastiht._types import Factors


def randomized_svd(
    A: Any, rank: int, *, start: Any = None, tol: float = 1e-3, seed: int = 0
) -> Factors:
    """Return the leading singular triplets of a dense matrix.

    It runs block Lanczos from random vectors until the measured accuracy suffices.
    A small matrix, a high rank or a spectrum too flat for that goes to LAPACK instead.

    Parameters
    ----------
    A : array of shape (m1, m2)
        The matrix. It may be complex. A contiguous array in single or double precision is used in
        place, and multiplied in double.
    rank : int
        The number of triplets, from 0 to min(m1, m2).
    start : array of shape (r, m2), optional
        The ``Vt`` of a similar matrix, which saves work. r need not equal ``rank``, and ``tol``
        holds whatever the start lacks.
    tol : float
        How far the Frobenius error of ``U * s @ Vt`` may exceed the least possible, relative.
        The default of 0.1% gives a good approximation; single vectors may need a far smaller one.
    seed : int
        The same seed gives the same result.

    Returns
    -------
    U, s, Vt : ndarray of shapes (m1, rank), (rank,) and (rank, m2)
        In double precision, with s in descending order. The vectors are orthonormal even where s is
        zero.

    Examples
    --------
    >>> import fastiht, numpy as np
    >>> A = np.diag(0.5 ** np.arange(200))
    >>> U, s, Vt = fastiht.randomized_svd(A, 3)
    >>> fastiht.randomized_svd(2 * A, 3, start=Vt).s.round(3)
    array([2. , 1. , 0.5])
    """
    matrix = checked_matrix(as_numbers(A, "A"), "A")
    if not matrix.size:
        raise ValueError(f"A is empty: it has shape {matrix.shape}")
    size, excess = as_rank(rank, matrix.shape), as_number(tol, "tol")
    if start is not None:
        start = as_numbers(start, "start")
        if np.iscomplexobj(start) and not np.iscomplexobj(matrix):
            raise TypeError("start is complex, but A is real")
        if start.ndim != 2 or start.shape[1] != matrix.shape[1]:
            hint = (
                "; start.T would fit"
                if start.shape[:1] == matrix.shape[1:] and start.ndim == 2
                else ""
            )
            raise ValueError(
                f"start must be an earlier Vt, with {matrix.shape[1]} columns for A of shape "
                f"{matrix.shape}, but it has shape {start.shape}{hint}"
            )
        check_finite(start, "start")
    # The squared error may exceed the least by twice tol. Half of that covers the estimate's error.
    with serial_blas(), np.errstate(all="ignore"):
        return truncate(matrix, size, start, excess, as_count(seed, "seed"))
