"""Gram-Schmidt, for real or complex vectors that are held in rows."""

import numpy as np

from fastiht._kernels.compilation import kernel, subroutine
from fastiht._types import Floats

# A vector is orthogonal to rounding after a projection that leaves this share of its square.
_KEPT = 0.25
# One that is left with this little was in the span, and gives way to an arbitrary one.
_NULL = 1e-28


@subroutine
def _squares(vector: Floats) -> float:
    total = 0.0
    for j in range(vector.size):
        total += vector[j].real * vector[j].real + vector[j].imag * vector[j].imag
    return total


@subroutine
def _remove(vector: Floats, basis: Floats) -> None:
    for i in range(len(basis)):
        along = vector[0] * 0
        for j in range(vector.size):
            along += np.conj(basis[i, j]) * vector[j]
        for j in range(vector.size):
            vector[j] -= along * basis[i, j]


@kernel
def extend_basis(basis: Floats, size: int) -> None:
    """Make the rows from ``size`` on orthonormal, and orthogonal to those before."""
    for row in range(size, len(basis)):
        new, largest = basis[row], 1e-300
        for j in range(new.size):
            largest = max(largest, abs(new[j].real), abs(new[j].imag))
        for j in range(new.size):
            new[j] *= 1 / largest
        before = _squares(new)
        for attempt in range(1, 9):
            _remove(new, basis[:row])
            after = _squares(new)
            if after > _KEPT * before:
                break
            if not after > _NULL:
                for j in range(new.size):
                    new[j] = np.sin((row + attempt) * (j + 1.0) ** 1.5)
                after = _squares(new)
            before = after
        factor = 1 / np.sqrt(after)
        for j in range(new.size):
            new[j] *= factor
