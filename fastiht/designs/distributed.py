"""X as a Dask array. Its chunks stay where they are, and each pass is one graph."""

import math
import uuid
from collections.abc import Callable
from functools import partial
from typing import Any

from fastiht._inputs.arrays import as_floats
from fastiht._inputs.extras import import_extra
from fastiht.designs.chunked import Chunked, Task, run_on_chunk

# Partial results are joined on the workers, this many at a time.
_FAN_IN = 16


class DaskArray(Chunked):
    """Runs on Dask's current scheduler, which recomputes any chunk that a lost worker held."""

    def __init__(self, array: Any) -> None:
        if array.ndim != 2:
            raise ValueError(f"a Dask X must have 2 dimensions, got shape {array.shape}")
        if any(map(math.isnan, array.shape)):
            raise ValueError("X has chunks of unknown size; call X.compute_chunk_sizes() first")
        as_floats(array._meta, "X")
        super().__init__(array.chunks, array.dtype)
        self._array = array

    def _reduce(self, groups: list[list[Task]], join: Callable[[list[Any]], Any]) -> list[Any]:
        if not groups:
            return []
        name, roots = f"fastiht-{uuid.uuid4().hex}", []
        layer: dict[tuple[str, int], Any] = {}

        def add(*task: Any) -> tuple[str, int]:
            layer[key := (name, len(layer))] = task
            return key

        for group in groups:
            keys = [
                add(partial(run_on_chunk, work), (self._array.name, band, strip))
                for band, strip, work in group
            ]
            while len(keys) > 1:
                keys = [add(join, keys[i : i + _FAN_IN]) for i in range(0, len(keys), _FAN_IN)]
            roots.append(keys[0])
        graphs = import_extra("dask.highlevelgraph", "dask").HighLevelGraph
        graph = graphs.from_collections(name, layer, dependencies=[self._array])
        scheduler = import_extra("dask.base", "dask").get_scheduler(collections=[self._array])
        return list(scheduler(graph.cull(set(roots)), roots))


def is_dask_array(X: Any) -> bool:
    return hasattr(type(X), "__dask_graph__") and hasattr(type(X), "numblocks")
