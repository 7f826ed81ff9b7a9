"""Genotypes in PLINK's packed form, which stay in their file."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastiht._kernels import pool
from fastiht._kernels.genotypes import PLANE_SCALES, TILE, add_variants, count_calls, sweep_variants
from fastiht._types import FirstSweep, Floats, Indices, Labels, Moments
from fastiht.designs.summed import Summed

_PLACES = 4.0 ** np.arange(4)


class Samples(NamedTuple):
    """Some of a file's samples: their positions in it, and their fields."""

    rows: Indices
    family_ids: Labels
    ids: Labels
    phenotype: Floats


class Genotypes(Summed):
    """A design from `read_plink`, with a row for each sample and a column for each variant.

    An entry is the number of copies of the variant's first allele, A1. A missing call is the
    variant's mean over the other samples, or 0 if all are missing.

    Attributes
    ----------
    phenotype : ndarray of shape (n,)
        NaN where it is missing. Controls are 0 and cases 1.
    sample_ids, family_ids : ndarray of shape (n,)
        The second and the first column of the ``.fam`` file.
    variant_ids, counted_alleles : ndarray of shape (d,)
        The second and the fifth column of the ``.bim`` file. Results name the variants.
    """

    sweep_width = 1

    def __init__(
        self, packed: NDArray[np.uint8], samples: Samples, variant_ids: Labels, alleles: Labels
    ) -> None:
        self._packed = packed
        self.counted_alleles: Labels = alleles
        self._rows, self.family_ids, self.sample_ids, self.phenotype = samples
        self.variant_ids = self.feature_names = variant_ids
        self.shape = n, d = self._rows.size, len(packed)
        kept = np.bincount(self._rows // 4, _PLACES[self._rows % 4], packed.shape[1])
        counts = np.empty((3, d), np.int64)
        pool.run(count_calls, [(packed, kept.astype(np.uint8), counts, *s) for s in self._spans()])
        twos, ones, missing = counts
        called = np.maximum(n - missing, 1)
        mean = (2 * twos + ones) / called
        zeros = n - missing - twos - ones
        spread = np.sqrt(twos * (2 - mean) ** 2 + ones * (1 - mean) ** 2 + zeros * mean**2)
        self._moments = Moments(mean, spread, np.hypot(spread, mean * np.sqrt(n)))
        self._filled = np.where(missing > 0, mean, 0)

    def __repr__(self) -> str:
        return "<genotypes of {:,} samples at {:,} variants>".format(*self.shape)

    def phenotyped(self) -> "Genotypes":
        """Return the samples that have a phenotype, whose mean then fills the missing calls."""
        known = ~np.isnan(self.phenotype)
        if not known.any():
            raise ValueError("no sample has a phenotype in the .fam file")
        fields = (self._rows, self.family_ids, self.sample_ids, self.phenotype)
        samples = Samples(*(field[known] for field in fields))  # type: ignore[arg-type]
        return Genotypes(self._packed, samples, self.variant_ids, self.counted_alleles)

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

    def _spans(self) -> list[tuple[int, int]]:
        return pool.split(self.shape[1], pool.task_count(4 * self._packed.size))

    def _values(self, variants: Indices) -> Floats:
        """Return what each of the four codes stands for."""
        values = np.tile([2.0, 0.0, 1.0, 0.0], (variants.size, 1))
        values[:, 1] = self._filled[variants]
        return values

    def _add(self, variants: Indices, values: Floats, count: int) -> Floats:
        width = self._packed.shape[1]
        out = np.zeros((count, 4 * width))
        spans = pool.split(width, pool.task_count(16 * width * variants.size))
        pool.run(add_variants, [(self._packed, variants, values, out, *span) for span in spans])
        n = self.shape[0]
        return out[:, :n] if self._rows[-1] == n - 1 else out.take(self._rows, axis=1)

    def _sweep(self, vectors: Floats, filled: Floats, copies: bool) -> Floats:
        planes = np.zeros((len(vectors), 4, self._packed.shape[1]))
        planes[:, self._rows % 4, self._rows // 4] = vectors * PLANE_SCALES[self._rows % 4]
        out = np.zeros((len(vectors), self.shape[1]))

        def work(top: int, bottom: int) -> None:
            scratch = np.empty((2, TILE), np.uint8), np.empty(len(vectors))
            sweep_variants(self._packed, filled, copies, planes, *scratch, out, top, bottom)

        pool.run(work, self._spans())
        return out
