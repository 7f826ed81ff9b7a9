"""The observed entries of a matrix, and positions in it."""

from typing import Any, NamedTuple

import numpy as np
import scipy

from fastiht._inputs.arrays import as_float_entries, as_floats, check_response_size, refuse_entry
from fastiht._inputs.frames import frame_values, is_frame
from fastiht._inputs.options import as_indices, as_rank
from fastiht._types import Floats, Indices

# The solver holds about 25 arrays the size of the two factors. This limit also lets column
# indices be kept in 32 bits, which halves their memory.
_MOST_FACTOR_ENTRIES = 2**30
# With no rank given, there must be room for this one.
_USUAL_RANK = 12


class Observed(NamedTuple):
    """Entries in CSR form: those of row i run from ``starts[i]`` to ``starts[i + 1]``."""

    shape: tuple[int, int]
    starts: Indices
    columns: Indices
    values: Floats


def as_observed(observed: Any, rank: object, name: str = "observed") -> tuple[Observed, int | None]:
    """Read a sparse matrix's stored entries, or an array's entries that are not missing.

    The checked rank follows. A problem that is too large is refused before it is converted.
    """
    if is_frame(observed):
        observed = frame_values(observed, name, missing=True)
    sparse = scipy.sparse.issparse(observed)
    matrix = observed if sparse else with_nan_for_missing(observed, name)
    if matrix.ndim != 2:
        raise ValueError(f"{name} must have 2 dimensions, got shape {matrix.shape}")
    size = None if rank is None else as_rank(rank, matrix.shape)
    _check_size(matrix.shape, min(*matrix.shape, _USUAL_RANK) if size is None else size)
    if not (stored := checked_entries(matrix, name)).values.size:
        raise ValueError(f"{name}, of shape {matrix.shape}, has no observed entries")
    return stored, size


def checked_entries(matrix: Any, name: str) -> Observed:
    """Return the entries of a sparse matrix, or those of a float array that are not NaN."""
    if scipy.sparse.issparse(matrix):
        starts, columns, values = _stored_entries(matrix)
    else:
        present = ~np.isnan(matrix)
        starts = np.concatenate([[0], present.sum(axis=1).cumsum()])
        columns, values = present.nonzero()[1], matrix[present]
    for entry in (~np.isfinite(values)).nonzero()[0][:1]:
        row = starts.searchsorted(entry, side="right") - 1
        refuse_entry(name, (row, columns[entry]), values[entry])
    values = np.require(values, np.float64, ["C", "A"])
    if values.size:
        check_response_size(values, name)
    columns = np.require(columns, np.int32, ["C", "A", "W"])
    return Observed(matrix.shape, starts.astype(np.int64), columns, values)


def as_positions(rows: Any, columns: Any, shape: tuple[int, int]) -> tuple[Indices, Indices]:
    """Return row and column positions, broadcast together. Negative ones count from the end."""
    checked = [
        as_indices(value, name, size, name).astype(np.int32)
        for name, value, size in (("rows", rows, shape[0]), ("columns", columns, shape[1]))
    ]
    try:
        first, second = np.broadcast_arrays(*checked)
    except ValueError as error:
        shapes = " and ".join(str(positions.shape) for positions in checked)
        raise ValueError(f"rows and columns must pair up, but have shapes {shapes}") from error
    return first, second


def _check_size(shape: tuple[int, int], rank: int) -> None:
    entries = sum(shape) * max(rank, 1)
    if entries > _MOST_FACTOR_ENTRIES:
        raise ValueError(
            f"factors of rank {rank} for shape {shape} would take {entries / 2**27:.3g} GiB, and "
            f"the solver about 25 times that; the limit is {_MOST_FACTOR_ENTRIES // 2**27} GiB"
        )


def with_nan_for_missing(observed: Any, name: str) -> Floats:
    """Return an array, masked array or frame as floats."""
    if not np.ma.isMaskedArray(observed):
        return as_floats(observed, name)
    return np.where(np.ma.getmaskarray(observed), np.nan, as_floats(observed.data, name))


def _stored_entries(matrix: Any) -> tuple[Indices, Indices, Floats]:
    if matrix.format in ("dia", "bsr"):
        raise TypeError(
            f"observed is in {matrix.format.upper()} format, whose padding cannot be told from "
            "observed zeros; pass it in COO, CSR or CSC format"
        )
    if matrix.dtype != np.float64:
        matrix = as_float_entries(matrix, "observed")
    rows = scipy.sparse.csr_array(matrix)
    rows.check_format()  # the kernels trust these indices
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows.indptr, rows.indices, rows.data
