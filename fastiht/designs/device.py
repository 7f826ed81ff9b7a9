"""X as an array of another library, such as CuPy or PyTorch. It stays on its device."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastiht._inputs.devices import namespace, to_host
from fastiht._types import Floats, Indices
from fastiht.designs.summed import Summed

# Rows that must change their precision do so this many entries at a time.
_BLOCK_ENTRIES = 2**24


class DeviceArray(Summed):
    """Uses only the array API. Vectors and gathered columns travel to and from the host."""

    def __init__(self, array: Any) -> None:
        self._xp = xp = namespace(array)
        if array.ndim != 2:
            raise ValueError(
                f"X on a device must have 2 dimensions, got shape {tuple(array.shape)}"
            )
        if "sparse" in str(getattr(array, "layout", "")):
            raise TypeError("X is a sparse tensor; pass it as a SciPy sparse array instead")
        if not xp.isdtype(array.dtype, ("bool", "integral", "real floating")):
            raise TypeError(f"X must hold real numbers, but it holds {array.dtype}")
        self._array = array.detach() if hasattr(array, "detach") else array  # keep no gradients
        self.shape = (array.shape[0], array.shape[1])
        self.dtype = np.float32 if array.dtype == xp.float32 else np.float64

    def forward(self, coef: Floats) -> Floats:
        vector = self._send(coef)
        return to_host(self._xp.concat([block @ vector for _, block in self._rows(vector.dtype)]))

    def sweep(self, vectors: Floats) -> Floats:
        sent = self._send(vectors)
        if sent.dtype == self._array.dtype:
            return to_host(sent @ self._array)
        return to_host(sum(sent[:, rows] @ block for rows, block in self._rows(sent.dtype)))

    def totals(self, slopes: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
        xp, vectors = self._xp, self._send(slopes)
        shares = xp.ones_like(vectors) if weights is None else self._send(weights)
        origin = xp.astype(self._array[0, :], xp.float64)

        def sums(rows: slice, block: Any) -> Any:
            shifted, w = block - origin, shares[:, rows]
            first = w @ shifted
            shifted *= shifted
            return xp.stack([vectors[:, rows] @ block, first, w @ shifted], axis=1)

        totals = to_host(sum(sums(*part) for part in self._rows(xp.float64)))
        return np.array(to_host(origin)), np.array(totals.reshape(-1, self.shape[1]))

    def columns(self, indices: Indices) -> Floats:
        taken = self._xp.take(self._array, self._send(indices), axis=1)
        return to_host(self._xp.astype(taken, self._xp.float64))

    def _send(self, values: Floats | Indices) -> Any:
        return self._xp.asarray(np.array(values), device=self._array.device)

    def _rows(self, dtype: Any) -> Iterator[tuple[slice, Any]]:
        n, d = self.shape
        for top in range(0, n, height := 1 + _BLOCK_ENTRIES // d):
            rows = slice(top, min(top + height, n))
            yield rows, self._xp.astype(self._array[rows, :], dtype, copy=False)
