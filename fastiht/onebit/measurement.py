"""Signs of linear measurements."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastiht._inputs.arguments import check_measurement
from fastiht._kernels.blas_limit import serial_blas
from fastiht.designs import as_design


def measure(
    X: Any, signal: Any, *, flip: float = 0.0, noise: float = 0.0, seed: Any = None
) -> NDArray[np.int8]:
    """Return the signs of ``X @ signal``, with noise before the sign and flips after it.

    A margin of zero gives +1. A sparse signal reads only its own columns of X, and the others are
    not checked for NaN.

    Parameters
    ----------
    X : array, data frame or Design of shape (n, d)
        The measuring vectors, as rows.
    signal : array of shape (d,)
        The vector to measure.
    flip : float
        The probability that each sign is reversed, from 0 up to, but not including, 0.5.
    noise : float
        The standard deviation of Gaussian noise that is added to ``X @ signal``.
    seed : int or numpy.random.Generator, optional
        The source of the noise and the flips; fresh by default. An integer gives numbers that are
        independent of a design made from the same integer. An oracle should pass a generator, so
        that its batches differ.

    Returns
    -------
    ndarray of int8, of shape (n,)
        Each −1 or +1.

    Examples
    --------
    >>> from fastiht import onebit
    >>> onebit.measure([[1, 0], [-1, 5], [0, 2]], [3, 0])
    array([ 1, -1,  1], dtype=int8)
    """
    design = as_design(X)
    vector, flip, noise, generator = check_measurement(
        design.shape, design.feature_names, signal, flip, noise, seed
    )
    # A power of two changes no sign, and keeps the products from overflow and underflow.
    scale = math.ldexp(0.5, math.frexp(np.abs(vector).max())[1])
    with serial_blas(), np.errstate(all="ignore"):
        margin = design.sparse_forward(vector / scale)
        if noise:
            margin += noise / scale * generator.standard_normal(margin.size)
    positive = margin >= 0
    if flip:
        positive ^= generator.random(margin.size) < flip
    return np.where(positive, np.int8(1), np.int8(-1))
