"""BLAS products on the kernel pool.

OpenBLAS threads spin after each call and take cores from the kernels. So a solve holds BLAS
to one thread, and spreads its large products over the pool instead.
"""

import os
import threading
from typing import Any

import numpy as np
import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the limit covers it)
from threadpoolctl import ThreadpoolController

from fastiht._kernels import pool
from fastiht._types import Floats

# A product is split as a sweep with this many times fewer entries would be. Its multiply-adds
# run from cache, and its tasks pass the GIL back and forth more often.
_PRODUCT_SPEEDUP = 24
# Rows of a Gram matrix per task: enough for BLAS's full speed.
_PANEL = 512


class _Limit:
    """Holds BLAS to one thread for as long as any Python thread asks for that."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders: set[int] = set()
        self._libraries: list[Any] | None = None
        self._saved: list[tuple[Any, int]] = []

    def hold(self, wanted: bool) -> bool:
        """Set this thread's wish, and return its earlier one."""
        me = threading.get_ident()
        with self._lock:
            before = me in self._holders
            (self._holders.add if wanted else self._holders.discard)(me)
            self._apply()
        return before

    def forget_other_threads(self) -> None:
        self._lock = threading.Lock()
        self._holders &= {threading.get_ident()}
        self._apply()

    def _apply(self) -> None:
        if not self._holders:
            for library, count in self._saved:
                library.set_num_threads(count)
            self._saved = []
        elif not self._saved:
            if self._libraries is None:  # the search takes milliseconds
                self._libraries = ThreadpoolController().select(user_api="blas").lib_controllers
            self._saved = [(library, library.get_num_threads()) for library in self._libraries]
            for library in self._libraries:
                library.set_num_threads(1)


_limit = _Limit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_limit.forget_other_threads)


class serial_blas:
    """Holds BLAS to one thread, or, given False, lends its threads back to the caller's code."""

    def __init__(self, wanted: bool = True) -> None:
        self._wanted = wanted

    def __enter__(self) -> None:
        # A hold always ends released, so that one which Ctrl-C cut short is mended by the next.
        self._after = self._set(self._wanted) and not self._wanted

    def __exit__(self, *_: object) -> None:
        self._set(self._after)

    def _set(self, wanted: bool) -> bool:
        try:
            return _limit.hold(wanted)
        except KeyboardInterrupt:
            _limit.hold(False)
            raise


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
