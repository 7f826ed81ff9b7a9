"""The public interface for storage of a user's own."""

from abc import ABC, abstractmethod
from typing import NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

import fastiht.designs  # a cycle, since the backend that checks a design's products is one too
from fastiht._types import Floats, Indices, Labels


class Design(ABC):
    """A matrix X of shape (n, d), in storage of your own. Every solver accepts one as X.

    A subclass sets ``shape`` and defines `forward` and `adjoint`. It should also define
    `columns` if it can: the default spends one forward product on each, so without it a design of
    over 256 columns is treated as an operator. An adjoint that is wrong is caught either way.

    Attributes
    ----------
    shape : tuple of int
        The number of rows and of columns.
    dtype : data type
        The precision of the stored entries; float64 unless set. With a complex type, both products
        take complex vectors, and `adjoint` conjugates X.
    feature_names : sequence of length d, or None
        Column labels, which reach the result.

    Examples
    --------
    >>> import fastiht, numpy as np
    >>> class Steps(fastiht.Design):
    ...     '''Column j is 0 above row j, and 1 from there on.'''
    ...     shape = (6, 6)
    ...     def forward(self, coef):
    ...         return np.cumsum(coef)
    ...     def adjoint(self, slope):
    ...         return np.cumsum(slope[::-1])[::-1]
    >>> fastiht.solve_sparse(Steps(), [0, 3, 3, 3, 1, 1], 2).support
    array([1, 4])
    """

    shape: tuple[int, int]
    dtype: DTypeLike = np.float64
    feature_names: Labels | None = None

    @abstractmethod
    def forward(self, coef: Floats) -> Floats:
        """Return ``X @ coef``, of shape (n,), for ``coef`` of shape (d,)."""

    @abstractmethod
    def adjoint(self, slope: Floats) -> Floats:
        """Return ``X.T @ slope``, of shape (d,), for ``slope`` of shape (n,)."""

    def columns(self, indices: Indices) -> Floats:
        """Return ``X[:, indices]``, of shape (n, len(indices))."""
        n, d = self.shape
        block = np.empty((n, indices.size), np.result_type(self.dtype, np.float64), "F")
        for position, j in enumerate(indices):
            block[:, position] = self.forward(np.eye(1, d, j)[0])
        return block

    def toarray(self) -> Floats:
        """Return X as a float64 array, if that takes at most 16 GiB."""
        return fastiht.designs.as_design(self).toarray()

    def __matmul__(self, coef: ArrayLike) -> Floats:
        """Return ``X @ coef`` for ``coef`` of shape (d,), with input and output checked."""
        return fastiht.designs.as_design(self) @ coef

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} is not an array; its toarray() forms one")
