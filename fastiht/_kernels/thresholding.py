"""One step of iterative hard thresholding, with gradient and truncation fused."""

import numpy as np

from fastiht._kernels.compilation import kernel, subroutine
from fastiht._types import Floats, Indices

# Magnitudes are compared after rounding to this many units in the last place. Entries that are
# equal in exact arithmetic then tie, in whatever order their sums were taken.
TIE = 2**16
# So magnitudes can tie when they differ by up to this share, or when their ratio is TIED.
TIE_MARGIN = 2 * TIE * 2.0**-52
TIED = 1 - TIE_MARGIN


@subroutine
def _ranks_below(moved: Floats, indices: Indices, a: int, b: int) -> bool:
    """Order by magnitude; of two equal entries, the lower index ranks higher."""
    first = (np.float64(abs(moved[a])).view(np.int64) + TIE // 2) // TIE
    second = (np.float64(abs(moved[b])).view(np.int64) + TIE // 2) // TIE
    return bool(first < second or (first == second and indices[a] > indices[b]))


@subroutine
def _sift_down(heap: Indices, moved: Floats, indices: Indices, node: int) -> None:
    while 2 * node + 1 < heap.size:
        child = 2 * node + 1
        if child + 1 < heap.size and _ranks_below(moved, indices, heap[child + 1], heap[child]):
            child += 1
        if not _ranks_below(moved, indices, heap[child], heap[node]):
            return
        heap[node], heap[child] = heap[child], heap[node]
        node = child


@kernel
def step_and_truncate(
    columns: Floats,
    indices: Indices,
    slope: Floats,
    coef: Floats,
    rate: float,
    gradient: Floats,
    moved: Floats,
    kept: Indices,
    top: int,
    bottom: int,
) -> None:
    """Take ``gradient = columns @ slope`` and ``moved = coef - rate * gradient`` on a span of rows.

    ``kept`` receives the positions of the largest entries of ``moved``, in no order. It is a
    heap with the weakest on top, which each new entry meets as soon as it is formed.
    """
    # The forward product ran through the columns in order, so the last ones are still in cache.
    for b in range(bottom - 1, top - 1, -2):  # two at a time share the loads of the slope
        a, first, second = b - (b > top), 0.0, 0.0
        for i in range(slope.size):
            first, second = first + columns[a, i] * slope[i], second + columns[b, i] * slope[i]
        gradient[a], gradient[b] = first, second
        for j in range(b, a - 1, -1):
            moved[j] = coef[j] - rate * gradient[j]
            node = kept.size - (bottom - j)  # the heap fills from its leaves
            if node >= 0 or _ranks_below(moved, indices, kept[0], j):
                kept[max(node, 0)] = j
                _sift_down(kept, moved, indices, max(node, 0))
