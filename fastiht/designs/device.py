"""X as an array of another library, such as CuPy or PyTorch. It stays on its device."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastiht._inputs.devices import laid_out, namespace, own_device, to_device, to_host
from fastiht._types import Floats, Indices
from fastiht.designs.summed import Summed

# Rows that must change their precision do so this many entries at a time.
_BLOCK_ENTRIES = 2**24


class DeviceArray(Summed):
    """Uses only the array API. Vectors and gathered columns travel to and from the host.

    A change of precision costs a device several passes, so float32 keeps its own in `gradients`.
    """

    def __init__(self, array: Any) -> None:
        self._xp = xp = namespace(array)
        self.shape = (array.shape[0], array.shape[1])
        self.dtype = np.float32 if array.dtype == xp.float32 else np.float64
        with own_device(array):
            self._array = laid_out(array)
            try:
                exact = self._send(np.ones(1)).dtype == xp.float64
            except (TypeError, ValueError):
                exact = False
        if not exact:
            raise TypeError(
                f"X is on {array.device}, which does not compute in float64; move X to the CPU, "
                "or in JAX set jax_enable_x64"
            )

    def forward(self, coef: Floats) -> Floats:
        with own_device(self._array):
            vector = self._send(coef)
            return to_host(self._xp.concat([*self._map(lambda _, X: X @ vector, vector.dtype)]))

    def sweep(self, vectors: Floats) -> Floats:
        with own_device(self._array):
            sent = self._send(vectors)
            return to_host(sum(self._map(lambda rows, X: sent[:, rows] @ X, sent.dtype)))

    def gradients(self, slopes: Floats) -> Floats:
        if self.dtype == np.float32 and np.isfinite(products := self.single_sweep(slopes)).all():
            return products
        return self.sweep(slopes)

    def totals(self, slopes: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
        def sums(rows: slice, block: Any) -> Any:
            products, w = vectors[:, rows] @ block, shares[:, rows]
            if self._array.dtype == xp.float64:
                block = block - origin
            else:  # it is a copy already
                block -= origin
            first = w @ block
            block *= block
            return xp.stack([products, first, w @ block], axis=1)

        with own_device(self._array):
            xp, vectors = self._xp, self._send(slopes)
            shares = xp.ones_like(vectors) if weights is None else self._send(weights)
            origin = xp.astype(self._array[0, :], xp.float64)
            totals = to_host(sum(self._map(sums, xp.float64, False)))
            return np.array(to_host(origin)), np.array(totals.reshape(-1, self.shape[1]))

    def columns(self, indices: Indices) -> Floats:
        with own_device(self._array):
            taken = self._xp.take(self._array, self._send(indices), axis=1)
            return to_host(self._xp.astype(taken, self._xp.float64))

    def _send(self, values: Floats | Indices) -> Any:
        return to_device(values, self._array)

    def _map(
        self, work: Callable[[slice, Any], Any], dtype: Any, whole: bool = True
    ) -> Iterator[Any]:
        """Run ``work`` on X in this type: by blocks of rows, unless it can go ``whole``."""
        if dtype == self._array.dtype and whole:
            yield work(slice(None), self._array)
            return
        n, d = self.shape
        for top in range(0, n, height := 1 + _BLOCK_ENTRIES // d):
            rows = slice(top, min(top + height, n))
            yield work(rows, self._xp.astype(self._array[rows, :], dtype, copy=False))


def check_tensor(array: Any) -> None:
    """Refuse an array of another library that is not a dense, real matrix."""
    if array.ndim != 2:
        raise ValueError(f"X on a device must have 2 dimensions, got shape {tuple(array.shape)}")
    if "sparse" in str(getattr(array, "layout", "")):
        raise TypeError("X is a sparse tensor; pass it as a SciPy sparse array instead")
    if not namespace(array).isdtype(array.dtype, ("bool", "integral", "real floating")):
        raise TypeError(f"X must hold real numbers, but it holds {array.dtype}")
