"""Kernels that each read one tile, ``A[top:bottom, left:right]``, of a C-ordered matrix.

``dot_*`` sum along the rows of A and ``combine_*`` sum down its columns. A sweep of X is the
first on Fortran order and the second on C order. Each streams several rows at once, which
the memory system serves faster than one. The last group of rows is padded by repeating a
row, so no kernel needs a second loop for the remainder. Indices are unsigned, since the test
for a negative one would stop the loops from vectorising.

Arithmetic has the precision of ``vectors``; ``out`` has it too, and starts at zero.
"""

from typing import Any

import numpy as np

from fastiht._kernels.compilation import kernel, subroutine
from fastiht._types import Floats, Indices

Index = np.uint64
_Rows = tuple[Index, Index, Index, Index]
_Weights = tuple[Any, ...]
# This many rows stay in cache while several vectors use them. Were the loop over the vectors next
# to the innermost one, the compiler would fear that the outputs overlap, and not vectorise.
_BAND = 16


@subroutine
def _four_rows(i: int, bottom: int) -> _Rows:
    last = bottom - 1
    return (
        Index(i if i < last else last),
        Index(i + 1 if i + 1 < last else last),
        Index(i + 2 if i + 2 < last else last),
        Index(i + 3 if i + 3 < last else last),
    )


@subroutine
def _four_weights(vectors: Floats, p: int, i: int, bottom: int) -> _Weights:
    zero = vectors.dtype.type(0)
    return (
        vectors[p, i] if i < bottom else zero,
        vectors[p, i + 1] if i + 1 < bottom else zero,
        vectors[p, i + 2] if i + 2 < bottom else zero,
        vectors[p, i + 3] if i + 3 < bottom else zero,
    )


@kernel
def dot_one(
    A: Floats, vectors: Floats, out: Floats, top: int, bottom: int, left: int, right: int
) -> None:
    """``out[0] = A @ vectors[0]``."""
    for i in range(top, bottom, 4):
        a, b, c, d = _four_rows(i, bottom)
        sa = sb = sc = sd = vectors.dtype.type(0)
        for j in range(Index(left), Index(right)):
            v = vectors[0, j]
            sa, sb, sc, sd = sa + A[a, j] * v, sb + A[b, j] * v, sc + A[c, j] * v, sd + A[d, j] * v
        out[0, a], out[0, b], out[0, c], out[0, d] = sa, sb, sc, sd


@kernel
def dot_four(
    A: Floats, vectors: Floats, out: Floats, top: int, bottom: int, left: int, right: int
) -> None:
    """``out = vectors @ A.T``, by fours. Three rows at a time fill the registers."""
    for i in range(top, bottom, 3):
        a, b, c, _ = _four_rows(i, bottom)
        for first in range(0, len(vectors), 4):
            t, u, v, w = _four_rows(first, len(vectors))
            pa = pb = pc = qa = qb = qc = ra = rb = rc = sa = sb = sc = vectors.dtype.type(0)
            for j in range(Index(left), Index(right)):
                aj, bj, cj = A[a, j], A[b, j], A[c, j]
                p, q, r, s = vectors[t, j], vectors[u, j], vectors[v, j], vectors[w, j]
                pa, pb, pc = pa + aj * p, pb + bj * p, pc + cj * p
                qa, qb, qc = qa + aj * q, qb + bj * q, qc + cj * q
                ra, rb, rc = ra + aj * r, rb + bj * r, rc + cj * r
                sa, sb, sc = sa + aj * s, sb + bj * s, sc + cj * s
            out[t, a], out[u, a], out[v, a], out[w, a] = pa, qa, ra, sa
            out[t, b], out[u, b], out[v, b], out[w, b] = pb, qb, rb, sb
            out[t, c], out[u, c], out[v, c], out[w, c] = pc, qc, rc, sc


@kernel
def dot_moments(
    A: Floats,
    vectors: Floats,
    weights: Floats | None,
    out: Floats,
    top: int,
    bottom: int,
    left: int,
    right: int,
) -> None:
    """``out[3p : 3p + 3] = A @ vectors[p], D @ weights[p], D**2 @ weights[p]``.

    D is ``A - A[:, :1]``. Without weights the compiler leaves out their products.
    """
    for i in range(top, bottom, 3):
        a, b, c, _ = _four_rows(i, bottom)
        a0, b0, c0 = np.float64(A[a, 0]), np.float64(A[b, 0]), np.float64(A[c, 0])
        for p in range(len(vectors)):
            va = vb = vc = sa = sb = sc = qa = qb = qc = 0.0
            for j in range(Index(left), Index(right)):
                aj, bj, cj, v = A[a, j], A[b, j], A[c, j], vectors[p, j]
                da, db, dc = aj - a0, bj - b0, cj - c0
                w = 1.0 if weights is None else weights[p, j]
                wa, wb, wc = w * da, w * db, w * dc
                va, vb, vc = va + aj * v, vb + bj * v, vc + cj * v
                sa, sb, sc = sa + wa, sb + wb, sc + wc
                qa, qb, qc = qa + wa * da, qb + wb * db, qc + wc * dc
            out[3 * p, a], out[3 * p + 1, a], out[3 * p + 2, a] = va, sa, qa
            out[3 * p, b], out[3 * p + 1, b], out[3 * p + 2, b] = vb, sb, qb
            out[3 * p, c], out[3 * p + 1, c], out[3 * p + 2, c] = vc, sc, qc


@kernel
def combine_one(
    rows: Indices | None,
    A: Floats,
    vectors: Floats,
    out: Floats,
    top: int,
    bottom: int,
    left: int,
    right: int,
) -> None:
    """``out[0] = vectors[0] @ A``. Given ``rows``, the tile is one of ``A[rows]``."""
    for i in range(top, bottom, 8):
        a, b, c, d = _four_rows(i, bottom)
        e, f, g, h = _four_rows(i + 4, bottom)
        if rows is not None:
            a, b, c, d = Index(rows[a]), Index(rows[b]), Index(rows[c]), Index(rows[d])
            e, f, g, h = Index(rows[e]), Index(rows[f]), Index(rows[g]), Index(rows[h])
        va, vb, vc, vd = _four_weights(vectors, 0, i, bottom)
        ve, vf, vg, vh = _four_weights(vectors, 0, i + 4, bottom)
        for j in range(Index(left), Index(right)):
            upper = A[a, j] * va + A[b, j] * vb + A[c, j] * vc + A[d, j] * vd
            out[0, j] += upper + A[e, j] * ve + A[f, j] * vf + A[g, j] * vg + A[h, j] * vh


@kernel
def combine_four(
    A: Floats, vectors: Floats, out: Floats, top: int, bottom: int, left: int, right: int
) -> None:
    """``out = vectors @ A``, for a multiple of four vectors."""
    for band in range(top, bottom, _BAND):
        for p in range(0, len(vectors), 4):
            t, u, v, w = Index(p), Index(p + 1), Index(p + 2), Index(p + 3)
            for i in range(band, min(band + _BAND, bottom), 4):
                a, b, c, d = _four_rows(i, bottom)
                pa, pb, pc, pd = _four_weights(vectors, p, i, bottom)
                qa, qb, qc, qd = _four_weights(vectors, p + 1, i, bottom)
                ra, rb, rc, rd = _four_weights(vectors, p + 2, i, bottom)
                sa, sb, sc, sd = _four_weights(vectors, p + 3, i, bottom)
                for j in range(Index(left), Index(right)):
                    aj, bj, cj, dj = A[a, j], A[b, j], A[c, j], A[d, j]
                    out[t, j] += aj * pa + bj * pb + cj * pc + dj * pd
                    out[u, j] += aj * qa + bj * qb + cj * qc + dj * qd
                    out[v, j] += aj * ra + bj * rb + cj * rc + dj * rd
                    out[w, j] += aj * sa + bj * sb + cj * sc + dj * sd


@kernel
def combine_moments(
    A: Floats,
    vectors: Floats,
    weights: Floats | None,
    out: Floats,
    top: int,
    bottom: int,
    left: int,
    right: int,
) -> None:
    """Like `dot_moments` for ``A.T``."""
    for band in range(top, bottom, _BAND):
        for p in range(len(vectors)):
            t, u, v = Index(3 * p), Index(3 * p + 1), Index(3 * p + 2)
            for i in range(band, min(band + _BAND, bottom), 8):
                upper, lower = _rows_or_first(i, bottom), _rows_or_first(i + 4, bottom)
                above = _four_weights(vectors, p, i, bottom)
                below = _four_weights(vectors, p, i + 4, bottom)
                over = under = (1.0, 1.0, 1.0, 1.0)
                if weights is not None:
                    over = _four_weights(weights, p, i, bottom)
                    under = _four_weights(weights, p, i + 4, bottom)
                for j in range(Index(left), Index(right)):
                    a, b, c = _four_moments(A, j, upper, above, over)
                    d, e, f = _four_moments(A, j, lower, below, under)
                    out[t, j] += a + d
                    out[u, j] += b + e
                    out[v, j] += c + f


@subroutine
def _rows_or_first(i: int, bottom: int) -> _Rows:
    """Return four rows, padded with row 0, which adds nothing to the moments."""
    return (
        Index(i if i < bottom else 0),
        Index(i + 1 if i + 1 < bottom else 0),
        Index(i + 2 if i + 2 < bottom else 0),
        Index(i + 3 if i + 3 < bottom else 0),
    )


@subroutine
def _four_moments(A: Floats, j: Any, rows: _Rows, v: _Weights, w: _Weights) -> _Weights:
    aj, bj, cj, dj = A[rows[0], j], A[rows[1], j], A[rows[2], j], A[rows[3], j]
    origin = np.float64(A[0, j])
    da, db, dc, dd = aj - origin, bj - origin, cj - origin, dj - origin
    ea, eb, ec, ed = w[0] * da, w[1] * db, w[2] * dc, w[3] * dd
    return (
        aj * v[0] + bj * v[1] + cj * v[2] + dj * v[3],
        ea + eb + ec + ed,
        ea * da + eb * db + ec * dc + ed * dd,
    )
