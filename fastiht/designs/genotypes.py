"""Genotypes in PLINK's packed form, which stay in their files."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastiht._inputs.labels import check_same_labels
from fastiht._inputs.options import as_selection
from fastiht._kernels import pool
from fastiht._kernels.genotypes import PLANE_SCALES, TILE, add_variants, count_calls, sweep_variants
from fastiht._types import FirstSweep, Floats, Indices, Moments, Samples, Variants
from fastiht.designs.summed import Summed

Packed = NDArray[np.uint8]

_PLACES = 4.0 ** np.arange(4)


class Genotypes(Summed):
    """A design from `read_plink`, with a row for each sample and a column for each variant.

    An entry is the number of copies of the variant's first allele, A1. A missing call is the
    variant's mean over the other samples, or 0 if all are missing.

    ``X[rows]``, ``X[:, variants]`` and ``X[rows, variants]`` are views, which have the same entries
    and copy none. Each index is a slice, a mask, or positions in any order.

    Attributes
    ----------
    phenotype : ndarray of shape (n,)
        NaN where it is missing. Controls are 0 and cases 1.
    sample_ids, family_ids : ndarray of shape (n,)
        The second and the first column of the ``.fam`` file.
    variant_ids, chromosomes : ndarray of shape (d,)
        As text, from the ``.bim`` file. Results name the variants by ID.
    positions : ndarray of int64, of shape (d,)
        In base pairs.
    counted_alleles, other_alleles : ndarray of shape (d,)
        A1 and A2.
    """

    sweep_width = 1
    row_labels: Samples
    variants: Variants

    def __init__(
        self,
        files: Sequence[Packed],
        columns: Indices,
        samples: Samples,
        phenotype: Floats,
        variants: Variants,
    ) -> None:
        """``columns`` are positions among the variants of all the files, taken in turn."""
        self._files, self._columns, self._rows = files, columns, samples.rows
        self.row_labels, self.phenotype = samples, phenotype
        self.family_ids, self.sample_ids = samples.family_ids, samples.ids
        self.variant_ids = self.feature_names = variants.ids
        self.chromosomes, self.positions = variants.chromosomes, variants.positions
        self.counted_alleles, self.other_alleles = variants.counted_alleles, variants.other_alleles
        self.shape, self._width = (samples.rows.size, columns.size), files[0].shape[1]
        starts = np.cumsum([0, *map(len, files)])
        self._owners = starts.searchsorted(columns, side="right") - 1
        self._lines, self.variants = columns - starts[self._owners], variants

    def __repr__(self) -> str:
        return "<genotypes of {:,} samples at {:,} variants>".format(*self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> "Genotypes":
        if isinstance(key, tuple) and len(key) not in (1, 2):
            raise IndexError(f"genotypes have 2 dimensions, but {len(key)} were indexed")
        first, second = (*key, ...)[:2] if isinstance(key, tuple) else (key, ...)
        rows = as_selection(first, self.shape[0], "samples", self.row_labels)
        check_same_labels(second, "the mask", self.variant_ids)
        columns = as_selection(second, self.shape[1], "variants")
        samples = Samples(
            self._rows[rows],
            self.family_ids[rows],
            self.sample_ids[rows],
            self.row_labels.ids_in_file,
        )
        variants = Variants._make(field[columns] for field in self.variants)
        phenotype = self.phenotype[rows].copy()
        return Genotypes(self._files, self._columns[columns], samples, phenotype, variants)

    def phenotyped(self) -> "Genotypes":
        """Return the samples that have a phenotype, whose mean then fills the missing calls."""
        known = ~np.isnan(self.phenotype)
        if not known.any():
            raise ValueError("no sample has a phenotype in the .fam file")
        return with_own_means(self[known])

    def forward(self, coef: Floats) -> Floats:
        variants = np.flatnonzero(coef)
        return self._add(variants, self._values(variants) * coef[variants, None], 1)[0]

    def columns(self, indices: Indices) -> Floats:
        variants = np.arange(self.shape[1])[indices]
        return self._add(variants, self._values(variants), variants.size).T

    def gather(self, indices: Indices, center: Floats, scale: Floats, out: Floats) -> None:
        values = (self._values(indices) - center[:, None]) * scale[:, None]
        out[:] = self._add(indices, values, indices.size)

    def sweep(self, vectors: Floats) -> Floats:
        return self._sweep(vectors, self._filled, True)

    def first_sweep(self, slope: Floats) -> FirstSweep:
        return self.adjoint(slope), self._moments

    def totals(self, slopes: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
        weights = np.ones(slopes.shape) if weights is None else weights
        products, sums = np.split(self.sweep(np.concatenate([slopes, weights])), 2)
        excess = self._sweep(weights, self._filled * (self._filled - 1), False)  # x² − x
        totals = np.stack([products, sums, sums + excess], axis=1)
        return np.zeros(self.shape[1]), totals.reshape(-1, self.shape[1])

    def refuse_nonfinite(self) -> None:
        """Do nothing: every entry is finite."""

    @cached_property
    def _counts(self) -> Indices:
        """Each variant's calls of two copies, of one, and that are missing."""
        counts, times = np.zeros((3, self.shape[1]), np.int64), np.bincount(self._rows)
        for repeat in range(times.max(initial=0)):
            rows = np.flatnonzero(times > repeat)
            kept = np.bincount(rows // 4, _PLACES[rows % 4], self._width).astype(np.uint8)
            pool.run(count_calls, [(*task, self._lines, kept, counts) for task in self._tasks])
        return counts

    @cached_property
    def _filled(self) -> Floats:
        """What a missing call stands for. Zero spares the kernel a variant that has none."""
        return np.nan_to_num(self.variants.means) * (self._counts[2] > 0)

    @cached_property
    def _moments(self) -> Moments:
        (twos, ones, missing), filled, n = self._counts, self._filled, self.shape[0]
        mean, zeros = (2 * twos + ones + filled * missing) / n, n - twos - ones - missing
        called = twos * (2 - mean) ** 2 + ones * (1 - mean) ** 2 + zeros * mean**2
        spread = np.sqrt(called + missing * (filled - mean) ** 2)
        return Moments(mean, spread, np.hypot(spread, mean * np.sqrt(n)))

    @cached_property
    def _tasks(self) -> list[tuple[Packed, Indices]]:
        """The columns in parts, each of which lies in one file."""
        return [
            (packed, columns[slice(*span)])
            for packed, columns in self._by_file(self._owners)
            for span in pool.split(columns.size, pool.task_count(4 * self._width * columns.size))
        ]

    def _by_file(self, owners: Indices) -> list[tuple[Packed, Indices]]:
        return [(packed, np.flatnonzero(owners == i)) for i, packed in enumerate(self._files)]

    def _values(self, variants: Indices) -> Floats:
        """Return what each of the four codes stands for."""
        values = np.tile([2.0, 0.0, 1.0, 0.0], (variants.size, 1))
        values[:, 1] = np.nan_to_num(self.variants.means[variants])
        return values

    def _add(self, variants: Indices, values: Floats, count: int) -> Floats:
        out, n = np.zeros((count, 4 * self._width)), self.shape[0]
        spans = pool.split(self._width, pool.task_count(16 * self._width * variants.size))
        lines = self._lines[variants]
        for part in self._by_file(self._owners[variants]):
            pool.run(add_variants, [(*part, lines, values, out, *span) for span in spans])
        leading = np.array_equal(self._rows, np.arange(n))
        return out[:, :n] if leading else out.take(self._rows, axis=1)

    def _sweep(self, vectors: Floats, filled: Floats, copies: bool) -> Floats:
        cells, places = np.divmod(self._rows, 4)
        width = -(-self._width // 8) * 8
        planes = _aligned((len(vectors), 4, width), np.float64)
        for plane, vector in zip(planes, vectors * PLANE_SCALES[places], strict=True):
            plane[:] = np.bincount(places * width + cells, vector, 4 * width).reshape(4, width)
        out = np.zeros((len(vectors), self.shape[1]))

        def work(packed: Packed, columns: Indices) -> None:
            scratch = _aligned((2, TILE), np.uint8), np.empty(len(vectors))
            sweep_variants(packed, columns, self._lines, filled, copies, planes, *scratch, out)

        pool.run(work, self._tasks)
        return out


def _aligned(shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    """Return an empty array that starts a cache line, so that no SIMD load spans two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    space = np.empty(size + 64, np.uint8)
    return space[-space.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def with_own_means(X: Genotypes) -> Genotypes:
    """Make a design that is not yet in use fill its missing calls from its own samples."""
    twos, ones, missing = X._counts
    with np.errstate(invalid="ignore"):
        X.variants = X.variants._replace(means=(2 * twos + ones) / (X.shape[0] - missing))
    return X
