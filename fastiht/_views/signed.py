"""A view of a design for one-bit recovery: each row times its sign, each column of deviation 1."""

import math

import numpy as np

from fastiht._types import Floats, Indices
from fastiht._views.rows import Rows
from fastiht._views.standardized import Standardized
from fastiht.designs.backend import Backend

# The sizes of the rows are judged on this many columns, m. A row is out of proportion when it is
# 1 + this / √m times the median, which chance does not reach.
_SAMPLED_COLUMNS = 32
_DISPROPORTION = 20


class SignedColumns:
    """Gathered columns keep their means. Swept ones are centred, since a shared mean ranks none.

    Attributes
    ----------
    scale : (d,)
        What each column of X is multiplied by; zero for one that is of no use.
    constant : (0,) or (1,)
        The first constant column. It is scaled to the size of the others' means.
    totals : (d,)
        The sum of each centred column.
    typical_row : float
        The factor by which most rows are scaled.
    """

    def __init__(self, design: Backend, y: Floats, rows: Rows) -> None:
        self._y, self.sweep_width, root = y, design.sweep_width, math.sqrt(y.size)
        if rows.weights is None:
            product, moments = design.first_sweep(y)
        else:
            product, moments = design.weighted_sweep(rows.lift(y)[None], rows.weights[None])[0]
        self._plain, self._centered = (
            Standardized(design, moments, c, rows) for c in (False, True)
        )
        varying = self._centered.scale > 0
        self.constant: Indices = np.flatnonzero(~varying & (self._plain.scale > 0))[:1]
        self.scale = root * self._centered.scale
        offsets = (moments.mean * self.scale)[varying]
        size = math.sqrt(1 + offsets.dot(offsets) / max(1, offsets.size))
        self.scale[self.constant] = root * size * self._plain.scale[self.constant]
        self.totals = root * self._centered.convert(product, y)
        self.typical_row = 1.0 if rows.root is None else float(np.median(rows.root))

    def sweep(self, vectors: Floats) -> Floats:
        return math.sqrt(self._y.size) * self._centered.sweep(vectors * self._y)

    def gather(self, indices: Indices) -> Floats:
        columns = np.empty((indices.size, self._y.size))
        self._plain.fill(indices, columns)
        columns *= (self.scale[indices] / self._plain.scale[indices])[:, None]
        columns *= self._y
        return columns


def evened_rows(design: Backend) -> Rows:
    """Return weights that even out rows of wildly unequal size. That changes no sign."""
    n, d = design.shape
    sampled = np.unique(np.linspace(0, d - 1, _SAMPLED_COLUMNS).astype(np.int64))
    entries = design.gather_raw(sampled)
    typical = np.median(np.abs(entries, out=entries)[:, :: 1 + n // 256], axis=1)
    if not (np.isfinite(entries).all() and typical.any()):
        return Rows(n)
    sizes = (entries[typical > 0] / typical[typical > 0, None]).mean(axis=0)
    sizes /= np.median(sizes)
    limit = 1 + _DISPROPORTION / math.sqrt(np.count_nonzero(typical))
    if not limit < sizes.max() < 1e100:
        return Rows(n)
    apart = (sizes > limit) | ((sizes < 1 / limit) & (sizes > 1e-50))
    return Rows(n, np.where(apart, sizes, 1) ** -2.0)
