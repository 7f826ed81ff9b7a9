"""A view of a design with its columns centred and scaled, for which nothing is copied."""

from collections.abc import Sequence

import numpy as np

from fastiht._types import EPSILON, Floats, Indices, Moments
from fastiht._views.remembered import RememberedColumns
from fastiht._views.rows import Rows
from fastiht.designs.backend import Backend

# A column whose spread is below this share of its mean is constant up to rounding.
_CONSTANT = 4 * EPSILON
# The reciprocal of a smaller norm could overflow.
_SMALLEST_NORM = 1e-300
# Sweeps only rank the columns, so float32 arithmetic serves float32 data. That holds while no
# mean exceeds this multiple of its standard deviation, and the norms stay inside this range.
_SINGLE_OFFSET = 30
_SINGLE_RANGE = 1e15
# The covariates explain a column when they leave less than this share of its whole norm.
_EXPLAINED = 1e-10
_CANCELLED = 1e-6
_BLOCK_ENTRIES = 2**20
# A Gram matrix of raw columns serves while centring leaves a tenth of each, short of underflow.
_GRAM_OFFSET = 10
_GRAM_RANGE = 1e140


class Standardized:
    """``(X - center) * scale`` on some rows, with columns of norm 1.

    A column with no variation becomes zero. The ``moments`` must be those of the weighted rows.
    ``n_sweeps`` counts its passes over X; of views that share one, the first counts it.
    Columns are gathered from ``source``, if there is one.
    """

    def __init__(
        self,
        design: Backend,
        moments: Moments,
        centered: bool,
        rows: Rows,
        source: Backend | RememberedColumns | None = None,
    ) -> None:
        self._design, self._centered, self._rows = design, centered, rows
        self._source = source or design
        self.center = moments.mean if centered else np.zeros(design.shape[1])
        self._uncentered, norm = moments.norm, moments.spread if centered else moments.norm
        floor = _CONSTANT * moments.norm + _SMALLEST_NORM if centered else _SMALLEST_NORM
        self.scale = 1 / np.where(norm > floor, norm, np.inf)
        self._covariates: tuple[Floats, Floats] | None = None
        self.n_sweeps = 0
        self._single = (
            design.dtype == np.float32
            and (moments.norm * self.scale).max() < _SINGLE_OFFSET
            and max(norm.max(), self.scale.max()) < _SINGLE_RANGE
        )

    def project_out(self, basis: Floats) -> None:
        """Keep only each column's part outside these orthonormal ones. It takes a sweep."""
        self._single = False
        loadings = self.sweep(basis)
        outside = 1 - np.square(loadings).sum(axis=0)
        self._covariates = basis, np.where(self.scale > 0, loadings / self.scale, 0)
        # That difference cancels where the covariates nearly explain a column, so read it instead.
        close = np.flatnonzero(outside < _CANCELLED)
        for part in np.array_split(close, 1 + close.size * self._rows.n // _BLOCK_ENTRIES):
            self.fill(part, columns := np.empty((part.size, self._rows.size)))
            remains = columns @ basis.T
            self._covariates[1][:, part] += remains.T / self.scale[part]
            outside[part] = np.square(columns - remains @ basis).sum(axis=1)
        new = np.sqrt(outside) > _EXPLAINED * self._uncentered * self.scale
        self.scale = np.where(new, self.scale / np.sqrt(outside), 0)

    def allow_for(self, ridge: float) -> None:
        """Rescale so that a column's squared norm and its ``ridge · scale²`` add up to 1."""
        self.scale = 1 / np.hypot(1 / self.scale, np.sqrt(ridge))

    def sweep(self, vectors: Floats) -> Floats:
        """Return ``vectors @ X``, accurately enough to rank the columns."""
        return sweep_together([self], [vectors])[0]

    def convert(self, products: Floats, vectors: Floats) -> Floats:
        """Turn the wrapped X's product with the lifted vectors into this design's with them."""
        if self._centered:
            root = self._rows.root
            sums = vectors.sum(axis=-1) if root is None else vectors @ root
            products = products - sums[..., None] * self.center
        if self._covariates is not None:
            products = products - vectors @ self._covariates[0].T @ self._covariates[1]
        return products * self.scale

    def fill(self, indices: Indices, out: Floats) -> None:
        """Write these columns to the rows of ``out``."""
        center, scale = self.center[indices], self.scale[indices]
        if self._rows.weights is None:
            self._source.gather(indices, center, scale, out)
        else:
            whole = np.empty((indices.size, self._rows.n))
            self._source.gather(indices, center, scale, whole)
            out[:] = self._rows.restrict(whole)
        if self._covariates is not None:
            out -= (self._covariates[1][:, indices] * scale).T @ self._covariates[0]

    def raw(self, indices: Indices) -> Floats:
        """Return these columns as they are in X, on all its rows."""
        out = np.empty((indices.size, self._rows.n))
        self._source.gather(indices, np.zeros(indices.size), np.ones(indices.size), out)
        return out

    def gram(self, indices: Indices) -> Floats | None:
        """Return these columns' Gram matrix, where the design has a quick and accurate way."""
        gram = self._design.gram(indices, self._rows.weights)
        if gram is None or not np.isfinite(gram).all():
            return None
        scale, norm = self.scale[indices], self._uncentered[indices]
        if (norm * scale).max(initial=0) > _GRAM_OFFSET or scale.max(initial=0) > _GRAM_RANGE:
            return None
        gram -= self._rows.size * np.outer(self.center[indices], self.center[indices])
        if self._covariates is not None:
            loadings = self._covariates[1][:, indices]
            gram -= loadings.T @ loadings
        return gram * scale * scale[:, None]

    def removed(self, indices: Indices, coef: Floats) -> tuple[float, Floats]:
        """Return what ``X[:, indices] @ coef`` lost: a constant, and its covariates' part."""
        along = coef[:0] if self._covariates is None else self._covariates[1][:, indices] @ coef
        return float(coef.dot(self.center[indices])), along

    def resolution(self, indices: Indices) -> Floats:
        """Return the norm of the rounding error that each of these columns may carry."""
        precision = np.finfo(np.result_type(self._design.dtype, np.float32)).eps
        return float(precision) * self._uncentered[indices] * self.scale[indices]


def sweep_together(views: Sequence[Standardized], requests: Sequence[Floats]) -> list[Floats]:
    """Return each view's product with its own vectors, from one pass over the X that they share."""
    lifted = [view._rows.lift(vectors) for view, vectors in zip(views, requests, strict=True)]
    stacked, design = lifted[0] if len(lifted) == 1 else np.concatenate(lifted), views[0]._design
    single = all(view._single for view in views)
    products = design.single_sweep(stacked) if single else design.sweep(stacked)
    views[0].n_sweeps += 1
    converted = []
    for view, vectors in zip(views, requests, strict=True):
        converted.append(view.convert(products[: len(vectors)], vectors))
        products = products[len(vectors) :]
    return converted
