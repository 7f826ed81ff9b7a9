"""The derivatives of a matrix's measurements in its two factors, and least squares on those."""

import numpy as np

from fastiht._kernels import pool
from fastiht._kernels.compilation import kernel
from fastiht._types import Floats

Index = np.uint64
# Rows are padded to a multiple of this, so that the loops along them have no scalar tail.
_LANES = 16


def jacobian(X: Floats, centre: Floats, weight: Floats, left: Floats, right: Floats) -> Floats:
    """Return the rows ``hstack([right @ Z.T, left @ Z])``, for ``Z = weight[i] * (X[i] - centre)``.

    X is in C order with its matrices flattened. The factors have one row for each rank. The work
    and the result are in float32.
    """
    (rank, m1), m2 = left.shape, right.shape[1]
    out = np.empty((len(X), rank, m1 + m2), np.float32)
    height, width = m1 + -m1 % 4, m2 + -m2 % _LANES
    lefts, rights = np.zeros((rank, height), np.float32), np.zeros((rank, width), np.float32)
    lefts[:, :m1], rights[:, :m2] = left, right
    shared = (X.reshape(-1, m1, m2), centre, weight, lefts, rights, out)
    calls = [
        (
            *shared,
            np.zeros((4, width), np.float32),
            np.empty_like(lefts),
            np.empty_like(rights),
            *span,
        )
        for span in pool.split(len(X), pool.task_count(X.size * rank // 2))
    ]
    pool.run(_jacobian, calls)
    return out.reshape(len(X), -1)


@kernel
def _jacobian(
    X: Floats,
    centre: Floats,
    weight: Floats,
    left: Floats,
    right: Floats,
    out: Floats,
    Z: Floats,
    for_left: Floats,
    for_right: Floats,
    top: int,
    bottom: int,
) -> None:
    (rank, width), (m1, m2) = right.shape, centre.shape
    for i in range(Index(top), Index(bottom)):
        for k in range(rank):
            for j in range(width):
                for_right[k, j] = 0
        for first in range(0, m1, 4):
            for row in range(min(4, m1 - first)):
                a, w = Index(first + row), weight[i]
                for j in range(m2):
                    Z[row, j] = w * (X[i, a, j] - centre[a, j])
            a, b, c, d = Index(first), Index(first + 1), Index(first + 2), Index(first + 3)
            for k in range(rank):
                la, lb, lc, ld = left[k, a], left[k, b], left[k, c], left[k, d]
                ua = ub = uc = ud = np.float32(0)
                for j in range(width):
                    za, zb, zc, zd, r = Z[0, j], Z[1, j], Z[2, j], Z[3, j], right[k, j]
                    ua, ub, uc, ud = ua + za * r, ub + zb * r, uc + zc * r, ud + zd * r
                    for_right[k, j] += za * la + zb * lb + zc * lc + zd * ld
                for_left[k, a], for_left[k, b], for_left[k, c], for_left[k, d] = ua, ub, uc, ud
        for k in range(rank):
            for j in range(m1):
                out[i, k, j] = for_left[k, j]
            for j in range(m2):
                out[i, k, Index(m1) + Index(j)] = for_right[k, j]


@kernel
def solve_normal(J: Floats, ridge: float, steps: int, work: Floats) -> None:
    """Take steps of conjugate gradients on ``(J.T @ J + ridge) x = work[0]``, into ``work[1]``."""
    residual, x, direction, product = work[0], work[1], work[2], work[3]
    size, last, before = x.size, len(J) - 1, np.float32(1)
    for _ in range(steps):
        squares = curvature = np.float32(0)
        for j in range(size):
            squares += residual[j] * residual[j]
        for j in range(size):
            direction[j] = residual[j] + squares / before * direction[j]
            product[j] = ridge * direction[j]
        for i in range(0, len(J), 4):
            a, b = Index(i), Index(min(i + 1, last))
            c, d = Index(min(i + 2, last)), Index(min(i + 3, last))
            ua = ub = uc = ud = np.float32(0)
            for j in range(size):
                p = direction[j]
                ua, ub, uc, ud = (
                    ua + J[a, j] * p,
                    ub + J[b, j] * p,
                    uc + J[c, j] * p,
                    ud + J[d, j] * p,
                )
            ub, uc, ud = ub * np.float32(b > a), uc * np.float32(c > b), ud * np.float32(d > c)
            for j in range(size):
                product[j] += J[a, j] * ua + J[b, j] * ub + J[c, j] * uc + J[d, j] * ud
        for j in range(size):
            curvature += direction[j] * product[j]
        if not curvature > 0:
            return
        length, before = squares / curvature, squares
        for j in range(size):
            x[j] += length * direction[j]
            residual[j] -= length * product[j]
