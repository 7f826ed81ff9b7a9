"""X as a Dask array. Its chunks stay where they are, and each pass is one graph."""

import math
import uuid
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from fastiht._inputs.arrays import as_floats
from fastiht._inputs.extras import import_extra
from fastiht._types import Floats, Indices
from fastiht.designs.chunked import Chunked, Task, run_on_chunk

# Partial results are joined on the workers, this many at a time.
_FAN_IN = 16
# Each pass compares this many entries of a chunk with the first pass's. They may differ by this
# share of their size, or of a typical one, as sums do that another processor takes.
_SPOT_CHECKS = 64
_ROUNDING = 1e-4


@lru_cache
def _spots(height: int, width: int) -> tuple[Indices, Indices]:
    steps = np.arange(_SPOT_CHECKS)
    return steps * height // _SPOT_CHECKS, steps * 1_000_003 % width


class _Outcome(NamedTuple):
    """The joined values of some tasks, and a sample of each chunk that they read."""

    value: Any
    samples: dict[tuple[int, int], Floats]

    @staticmethod
    def of(band: int, strip: int, work: Any, chunk: Any) -> "_Outcome":
        value, entries = run_on_chunk(work, chunk), np.asarray(chunk)[_spots(*chunk.shape)]
        return _Outcome(value, {(band, strip): as_floats(entries, "X")})

    @staticmethod
    def joined(join: Callable[[list[Any]], Any], parts: list["_Outcome"]) -> "_Outcome":
        samples = {place: sample for part in parts for place, sample in part.samples.items()}
        return _Outcome(join([part.value for part in parts]), samples)


class DaskArray(Chunked):
    """Runs on Dask's current scheduler, which recomputes any chunk that a lost worker held."""

    def __init__(self, array: Any) -> None:
        if array.ndim != 2:
            raise ValueError(f"a Dask X must have 2 dimensions, got shape {array.shape}")
        if any(map(math.isnan, array.shape)):
            raise ValueError("X has chunks of unknown size; call X.compute_chunk_sizes() first")
        as_floats(array._meta, "X")
        super().__init__(array.chunks, array.dtype)
        # Optimising fuses a slice of a stored array with its reading. One layer needs none.
        several = len(getattr(array.__dask_graph__(), "layers", ())) > 1
        self._array = import_extra("dask", "dask").optimize(array)[0] if several else array
        self._samples: dict[tuple[int, int], Floats] = {}

    def _reduce(self, groups: list[list[Task]], join: Callable[[list[Any]], Any]) -> list[Any]:
        if not groups:
            return []
        name, roots, merge = f"fastiht-{uuid.uuid4().hex}", [], partial(_Outcome.joined, join)
        layer: dict[tuple[str, int], Any] = {}

        def add(*task: Any) -> tuple[str, int]:
            layer[key := (name, len(layer))] = task
            return key

        for group in groups:
            keys = [
                add(partial(_Outcome.of, band, strip, work), (self._array.name, band, strip))
                for band, strip, work in group
            ]
            while len(keys) > 1:
                keys = [add(merge, keys[i : i + _FAN_IN]) for i in range(0, len(keys), _FAN_IN)]
            roots.append(keys[0])
        graphs = import_extra("dask.highlevelgraph", "dask").HighLevelGraph
        graph = graphs.from_collections(name, layer, dependencies=[self._array])
        scheduler = import_extra("dask.base", "dask").get_scheduler(collections=[self._array])
        outcomes = scheduler(graph.cull(set(roots)), roots)
        for outcome in outcomes:
            for place, sample in outcome.samples.items():
                self._check_unchanged(place, sample)
        return [outcome.value for outcome in outcomes]

    def _check_unchanged(self, place: tuple[int, int], sample: Floats) -> None:
        first = self._samples.setdefault(place, sample)
        if first.tobytes() == sample.tobytes():
            return
        typical = np.median(np.abs(np.nan_to_num(first)))
        if not np.allclose(sample, first, _ROUNDING, _ROUNDING * typical, equal_nan=True):
            raise ValueError(
                f"chunk {place} of X changed between two passes, as random or overwritten data "
                "do; call X = X.persist() first"
            )


def is_dask_array(X: Any) -> bool:
    return hasattr(type(X), "__dask_graph__") and hasattr(type(X), "numblocks")
