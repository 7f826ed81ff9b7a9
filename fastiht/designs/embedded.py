"""A complex X of shape (n, d) as a real one of shape (2n, 2d).

A complex vector becomes its real and imaginary parts in turn, which is how it lies in memory. The
two columns of a coefficient form a group, whose norm is the modulus.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastiht._inputs.complex_values import interleaved
from fastiht._types import FirstSweep, Floats, Indices, Moments
from fastiht.designs.backend import Backend


class Parts(Backend):
    """The real form of a stored X: ``real + 1j * imaginary``, or only the first of those."""

    parts = 2

    def __init__(self, real: Backend, imaginary: Backend | None = None) -> None:
        self.shape, self.dtype = (2 * real.shape[0], 2 * real.shape[1]), real.dtype
        self.feature_names, self.variants = real.feature_names, real.variants
        self.row_labels, self.stack, self.order = real.row_labels, real.stack, real.order
        self.is_matrix_free = real.is_matrix_free
        self._parts = [(real, 1 + 0j)] + ([] if imaginary is None else [(imaginary, 1j)])

    def forward(self, coef: Floats) -> Floats:
        return self._combine(operator.matmul, coef)

    def sparse_forward(self, coef: Floats) -> Floats:
        return self._combine(lambda part, half: part.sparse_forward(half), coef)

    def sweep(self, vectors: Floats) -> Floats:
        halves = np.concatenate([vectors[:, ::2], vectors[:, 1::2]])
        real, imaginary = np.split(self._products(halves).conj(), 2)
        return interleaved(real + 1j * imaginary)

    def columns(self, indices: Indices) -> Floats:
        distinct, places = np.unique(indices // 2, return_inverse=True)
        return interleaved(self._take(distinct)[places] * np.where(indices % 2, 1j, 1)[:, None]).T

    def weighted_sweep(self, slopes: Floats, weights: Floats) -> list[FirstSweep]:
        if (weights[:, ::2] != weights[:, 1::2]).any():
            return super().weighted_sweep(slopes, weights)
        halves = slopes[:, ::2].copy(), weights[:, ::2].copy()
        found, sweeps = self._moments(*halves), []
        for product, total, parts in zip(self.sweep(slopes), halves[1].sum(1), found, strict=True):
            means, spreads, norms = zip(*parts, strict=True)
            a, b = means[0], means[1] if means[1:] else 0
            # The first column of a pair holds a and b in turn, and the second −b and a.
            mean, gap = (
                np.column_stack(pair).ravel() / 2 for pair in ((a + b, a - b), (a - b, a + b))
            )
            spread = np.hypot(np.hypot.reduce(spreads).repeat(2), gap * np.sqrt(2 * total))
            sweeps.append((product, Moments(mean, spread, np.hypot.reduce(norms).repeat(2))))
        return sweeps

    def check_adjoint(self) -> None:
        for part, _ in self._parts:
            part.check_adjoint()

    def refuse_nonfinite(self) -> None:
        for part, _ in self._parts:
            part.refuse_nonfinite()

    def _products(self, vectors: Floats) -> NDArray[Any]:
        """Return ``vectors @ X``, for real vectors."""
        return np.sum([factor * part.sweep(vectors) for part, factor in self._parts], axis=0)

    def _take(self, indices: Indices) -> NDArray[Any]:
        """Return ``X[:, indices].T``."""
        return np.sum([factor * part.gather_raw(indices) for part, factor in self._parts], axis=0)

    def _moments(self, slopes: Floats, weights: Floats) -> list[list[Moments]]:
        """Return the moments of each part, under each set of weights."""
        found = [part.weighted_sweep(slopes, weights) for part, _ in self._parts]
        return [[moments for _, moments in parts] for parts in zip(*found, strict=True)]

    def _combine(self, product: Callable[[Backend, Floats], Floats], coef: Floats) -> Floats:
        a, b = coef[::2].copy(), coef[1::2].copy()
        terms = [
            factor * (product(part, a) + 1j * product(part, b)) for part, factor in self._parts
        ]
        return interleaved(np.sum(terms, axis=0))
