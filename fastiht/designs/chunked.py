"""X as a grid of chunks, each of which is a `Dense` only while it is in use."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastiht._inputs.arrays import as_matrix
from fastiht._kernels import pool
from fastiht._kernels.halves import widen
from fastiht._types import Floats, Indices
from fastiht.designs.dense import Dense, is_native
from fastiht.designs.summed import Summed

# A chunk that is converted for each use has about this many entries, so that it stays in cache.
# Neither side is shorter than its root unless X is, which keeps the partial sums small.
_CHUNK_SIDE = 2**10
# A batch of chunks is reduced before the next one starts, which bounds their memory.
_BATCH = 256


class Task(NamedTuple):
    """A function of the chunk in this band of rows and this strip of columns."""

    band: int
    strip: int
    work: Callable[[Summed], Any]


class Chunked(Summed):
    """A subclass says where its chunks are, and runs tasks on them."""

    def __init__(self, chunks: Sequence[Sequence[int]], dtype: Any) -> None:
        heights, widths = chunks
        self._bands, self._strips = (
            [slice(*ends) for ends in pairwise([0, *np.cumsum(sizes).tolist()])]
            for sizes in (heights, widths)
        )
        self.shape = (sum(heights), sum(widths))
        self.dtype = np.float32 if np.can_cast(dtype, np.float32) else np.float64

    @abstractmethod
    def _reduce(self, groups: list[list[Task]], join: Callable[[list[Any]], Any]) -> list[Any]:
        """Return, for each group, the ``join`` of its tasks' values, which may be nested."""

    def forward(self, coef: Floats) -> Floats:
        groups = [
            [Task(i, j, methodcaller("forward", coef[strip])) for j, strip in _some(self._strips)]
            for i, _ in _some(self._bands)
        ]
        return np.concatenate(self._reduce(groups, sum))

    def sweep(self, vectors: Floats) -> Floats:
        return np.hstack(
            self._down(lambda rows: methodcaller("sweep", vectors[:, rows].copy()), sum)
        )

    def totals(self, slopes: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
        def work(rows: slice) -> Callable[[Summed], _Totals]:
            return partial(
                _Totals.of,
                slopes[:, rows].copy(),
                None if weights is None else weights[:, rows].copy(),
            )

        origins, totals, _ = zip(*self._down(work, _Totals.joined), strict=True)
        return np.concatenate(origins), np.hstack(totals)

    def columns(self, indices: Indices) -> Floats:
        owners = np.searchsorted([strip.stop for strip in self._strips], indices, side="right")
        places = {j: np.flatnonzero(owners == j) for j in np.unique(owners).tolist()}
        groups = [
            [
                Task(i, j, methodcaller("columns", indices[place] - self._strips[j].start))
                for i, _ in _some(self._bands)
            ]
            for j, place in places.items()
        ]
        block = np.empty((self.shape[0], indices.size), order="F")
        for place, columns in zip(places.values(), self._reduce(groups, np.vstack), strict=True):
            block[:, place] = columns
        return block

    def gather(self, indices: Indices, center: Floats, scale: Floats, out: Floats) -> None:
        np.subtract(self.columns(indices).T, center[:, None], out=out)
        out *= scale[:, None]

    def _down(self, work: Callable[[slice], Any], join: Callable[[list[Any]], Any]) -> list[Any]:
        """Join the work on each band, within each strip."""
        works = [(i, work(band)) for i, band in _some(self._bands)]
        return self._reduce(
            [[Task(i, j, w) for i, w in works] for j, _ in _some(self._strips)], join
        )


def run_on_chunk(work: Callable[[Summed], Any], chunk: Any) -> Any:
    """Run a task with one kernel thread, since other chunks have the other cores."""
    with pool.threads(1), np.errstate(all="ignore"):
        return work(_as_stored(chunk))


def _as_stored(chunk: Any) -> Summed:
    if type(chunk) not in (np.ndarray, np.memmap) or chunk.dtype.kind not in "biuf":
        return Dense(as_matrix(chunk))
    if is_native(chunk := np.asarray(chunk)):
        return Dense(chunk)
    if chunk.size > 2 * _CHUNK_SIDE**2:  # such as a slice of a wider array
        return Converted(chunk)
    if chunk.dtype != np.float16:
        return Dense(as_matrix(chunk))
    bits = (chunk if chunk.flags.forc else chunk.copy("K")).view(np.uint16)
    bits.setflags(write=False)
    widen(bits.ravel("K"), (widened := np.empty_like(bits, np.float32)).ravel("K"))
    return Dense(widened)


class Converted(Chunked):
    """An array that the kernels cannot read as it is, and that is too large to convert whole."""

    def __init__(self, stored: NDArray[Any]) -> None:
        self._stored = self._flattened(stored)
        n, d = self._stored.shape
        height = max(_CHUNK_SIDE, _CHUNK_SIDE**2 // d)
        width = max(_CHUNK_SIDE, _CHUNK_SIDE**2 // n)
        sizes = (
            np.diff([*range(0, whole, part), whole]) for whole, part in ((n, height), (d, width))
        )
        super().__init__([size.tolist() for size in sizes], stored.dtype)

    def columns(self, indices: Indices) -> Floats:
        return self._stored[:, indices].astype(np.float64)

    def _reduce(self, groups: list[list[Task]], join: Callable[[list[Any]], Any]) -> list[Any]:
        joined: list[list[Any]] = [[] for _ in groups]
        tasks = [
            (values, task) for values, group in zip(joined, groups, strict=True) for task in group
        ]

        def run(values: list[Any], position: int, task: Task) -> None:
            chunk = self._stored[self._bands[task.band], self._strips[task.strip]]
            values[position] = run_on_chunk(task.work, chunk)

        for first in range(0, len(tasks), _BATCH):
            batch = tasks[first : first + _BATCH]
            found: list[Any] = [None] * len(batch)
            pool.run(run, [(found, position, task) for position, (_, task) in enumerate(batch)])
            for (values, _), value in zip(batch, found, strict=True):
                values[:] = [join([*values, value])]
        return [values[0] for values in joined]


class _Totals(NamedTuple):
    """The values of `Summed.totals` on some rows, and the sum of each set of weights there."""

    origin: Floats
    totals: Floats
    weights: Floats

    @staticmethod
    def of(slopes: Floats, weights: Floats | None, chunk: Summed) -> "_Totals":
        sums = np.full(len(slopes), float(slopes.shape[1])) if weights is None else weights.sum(1)
        return _Totals(*chunk.totals(slopes, weights), sums)

    @staticmethod
    def joined(parts: list["_Totals"]) -> "_Totals":
        """Add up several, after moving each to the first one's origin."""
        origin, totals = parts[0].origin, np.zeros(parts[0].totals.shape)
        with np.errstate(all="ignore"):
            for part in parts:
                shift = part.origin - origin
                moved = part.weights[:, None] * shift
                totals += part.totals
                totals[1::3] += moved
                totals[2::3] += shift * (2 * part.totals[1::3] + moved)
        return _Totals(origin, totals, np.sum([part.weights for part in parts], axis=0))


def _some(spans: list[slice]) -> list[tuple[int, slice]]:
    """Number the spans, and leave out the empty ones."""
    return [(i, span) for i, span in enumerate(spans) if span.stop > span.start]
