"""BLAS products on the kernel pool, since a solve holds BLAS itself to one thread."""

import numpy as np

from fastiht._kernels import pool
from fastiht._types import Floats

# A product is split as a sweep with this many times fewer entries would be. Its multiply-adds
# run from cache, and its tasks pass the GIL back and forth more often.
_PRODUCT_SPEEDUP = 24
# Rows of a Gram matrix per task: enough for BLAS's full speed.
_PANEL = 512


def inner_products(left: Floats, right: Floats) -> Floats:
    """Return ``left @ right.T``. It takes half the work when ``left is right``."""
    height, depth = left.shape
    tasks = pool.task_count(height * right.size // _PRODUCT_SPEEDUP)
    if tasks == 1:
        return left @ right.T
    panels = pool.split(height, -(-height // _PANEL))
    # Each layer of the depth needs its own output: keep these smaller than the input.
    layers = pool.split(depth, max(1, min(tasks // len(panels), depth // height // 4 * 2 or 2)))
    partial = np.empty((len(layers), height, len(right)))

    def multiply(rows: slice, layer: slice, out: Floats) -> None:
        panel = left[rows, layer]
        if left is right:
            np.matmul(panel, panel.T, out=out[rows, rows])
            np.matmul(panel, left[rows.stop :, layer].T, out=out[rows, rows.stop :])
            out[rows.stop :, rows] = out[rows, rows.stop :].T
        else:
            np.matmul(panel, right[:, layer].T, out=out[rows])

    pool.run(
        multiply,
        [
            (slice(*rows), slice(*layer), out)
            for rows in panels
            for layer, out in zip(layers, partial, strict=True)
        ],
    )
    return partial.sum(axis=0)
