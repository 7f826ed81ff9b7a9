"""Threaded passes over a dense float matrix in C or Fortran order."""

from collections.abc import Callable
from functools import lru_cache, partial, reduce
from typing import Any, NamedTuple

import numpy as np

from fastiht._kernels import pool, tiles
from fastiht._kernels.columns import gather_rows
from fastiht._kernels.links import fused_rows
from fastiht._types import Floats, Indices

# A tile is as wide as keeps this many bytes of vectors, or of sums, in the second cache.
_TILE_BYTES = 2**18

# Beyond this many vectors a narrower tile would cost more in streaming than it saves in cache.
_MOST_CACHED = 4

_Tile = tuple[int, int, int, int]


def adjoint(X: Floats, vectors: Floats) -> Floats:
    """Return ``vectors @ X`` in the precision of ``vectors``, in one pass."""
    count = len(vectors)
    if count == 1:
        return _reduce(X, (vectors,), 1, tiles.dot_one, partial(tiles.combine_one, None))
    padded = np.pad(vectors, ((0, -count % 4), (0, 0))) if count % 4 else vectors
    return _reduce(X, (padded,), len(padded), tiles.dot_four, tiles.combine_four)[:count]


def adjoint_and_moments(X: Floats, vectors: Floats, weights: Floats | None) -> Floats:
    """Return ``v @ X, w @ D, w @ D**2`` in three rows for each v and w, with ``D = X - X[0]``."""
    arguments = (vectors, weights)
    return _reduce(X, arguments, 3 * len(vectors), tiles.dot_moments, tiles.combine_moments)


def adjoint_of_rows(X: Floats, vector: Floats, rows: Indices) -> Floats:
    """Return ``vector[rows] @ X[rows]`` for a C-ordered X."""
    return _reduce(X, (vector[rows][None],), 1, tiles.dot_one, partial(tiles.combine_one, rows))[0]


def combine(weights: Floats, columns: Floats) -> Floats:
    """Return ``weights @ columns`` for gathered columns, on the pool if they are many."""
    if columns.size <= pool.SERIAL_ENTRIES:
        return np.dot(weights, columns)
    frozen = columns.view()
    frozen.setflags(write=False)  # like X, so that the same compiled kernel serves
    return adjoint(frozen, weights[None])[0]


def multiply(vectors: Floats, X: Floats) -> Floats:
    """Return ``vectors @ X`` by BLAS, in the precision of ``vectors``. It takes complex arrays."""
    out = np.empty((X.shape[1], len(vectors)), vectors.dtype)
    spans = [slice(*span) for span in pool.split(X.shape[1], pool.task_count(X.size))]
    pool.run(np.matmul, [(X.T[span], vectors.T, out[span]) for span in spans])
    return out.T


class Fused(NamedTuple):
    """``X @ coef``, the residual sum of squares there, and ``slope @ X``."""

    predictor: Floats
    deviance: float
    gradient: Floats


def fused_gradient(X: Floats, coef: Floats, code: int, y: Floats) -> Fused:
    """Evaluate the squared loss through a built-in link, in one pass over a C-ordered X."""
    spans = pool.split(len(X), pool.task_count(X.size // 2))  # each task also has a gradient to sum
    predictor, residual = np.empty(len(X)), np.empty(len(X))
    layers = [np.zeros(X.shape[1]) for _ in spans]
    shared = (X, coef, code, y, predictor, residual)
    pool.run(fused_rows, [(*shared, out, *span) for out, span in zip(layers, spans, strict=True)])
    return Fused(predictor, float(residual.dot(residual)), reduce(np.add, layers))


def gather(X: Floats, indices: Indices, center: Floats, scale: Floats, out: Floats) -> None:
    """Write ``((X[:, indices] - center) * scale).T`` to ``out``."""
    # In C order a gathered entry costs a cache line, until all the lines are read.
    entries = min(8 * out.size, X.size + out.size) if X.flags.c_contiguous else 2 * out.size
    spans = pool.split(len(X), pool.task_count(entries))
    pool.run(gather_rows, [(X, indices, center, scale, out, *span) for span in spans])


def _reduce(
    X: Floats,
    arguments: tuple[Any, ...],
    n_outputs: int,
    dot_tile: Callable[..., None],
    combine_tile: Callable[..., None],
) -> Floats:
    """Sum over the rows of X with whichever kernel suits its order."""
    along_rows, vectors = not X.flags.c_contiguous, arguments[0]
    A = X.T if along_rows else X
    widest = _TILE_BYTES // vectors.itemsize // min(n_outputs, _MOST_CACHED)
    shape = A.shape if along_rows else (vectors.shape[1], X.shape[1])
    n_layers, layout = _layout(shape, along_rows, widest, pool.task_count(shape[0] * shape[1]))
    out = np.zeros((n_layers, n_outputs, X.shape[1]), vectors.dtype)
    tile_kernel = dot_tile if along_rows else combine_tile
    pool.run(tile_kernel, [(A, *arguments, out[layer], *tile) for layer, tile in layout])
    return out[0] if n_layers == 1 else out.sum(axis=0)


@lru_cache(maxsize=64)
def _layout(
    shape: tuple[int, int], along_rows: bool, widest: int, tasks: int
) -> tuple[int, list[tuple[int, _Tile]]]:
    """Cut a matrix into tiles, and give tiles that share outputs separate layers to sum into."""
    height, width = shape
    across = -(-width // widest)
    down = -(-tasks // across)
    down += tasks > 1 and across * down % 2  # an odd tile would leave a thread idle
    bands, strips = pool.split(height, down), pool.split(width, across)
    layout = [
        (strip if along_rows else band, (*bands[band], *strips[strip]))
        for band in range(len(bands))
        for strip in range(len(strips))
    ]
    return len(strips if along_rows else bands), layout
