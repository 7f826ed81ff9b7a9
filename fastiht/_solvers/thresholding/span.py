"""The products of a matrix that are known without a sweep."""

import numpy as np
from scipy.linalg.blas import dnrm2

from fastiht._types import Floats

# A remainder below this share of its vector is rounding.
_NOTHING = 1e-15


class Span:
    """Orthonormal vectors, and their products with a matrix. Any combination's product follows."""

    def __init__(self, capacity: int, length: int, product_length: int) -> None:
        self.vectors = np.empty((capacity, length))
        self.products = np.empty((capacity, product_length))
        self.size = 0

    @property
    def room(self) -> int:
        return len(self.vectors) - self.size

    def split(self, vector: Floats) -> tuple[Floats, Floats]:
        """Return the part of a vector outside the span, and the product of the part inside."""
        basis = self.vectors[: self.size]
        weights = basis.dot(vector)
        return vector - weights.dot(basis), weights.dot(self.products[: self.size])

    def add(self, vector: Floats, product: Floats | None = None) -> None:
        """Extend the span to hold a vector. With no product, the caller fills in the new row's."""
        basis, remainder, weights = self.vectors[: self.size], vector, np.zeros(self.size)
        for _ in range(2):  # the second projection removes the rounding of the first
            part = basis.dot(remainder)
            remainder, weights = remainder - part.dot(basis), weights + part
        length = dnrm2(remainder)
        if _NOTHING * dnrm2(vector) < length < np.inf:
            self.vectors[self.size] = remainder / length
            if product is not None:
                inside = weights.dot(self.products[: self.size])
                self.products[self.size] = (product - inside) / length
            self.size += 1
