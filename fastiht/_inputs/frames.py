"""Data frames and series, of any library that Narwhals knows."""

from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import scipy

from fastiht._types import Labels

_NAMES_SHOWN = 10
# Asking Narwhals about every column would outlast a small solve, so its answers are kept: what each
# class is, and which types of column in Polars and Arrow hold numbers.
_kinds: dict[type, str | None] = dict.fromkeys([np.ndarray, list, tuple, int, float, type(None)])
_numeric_types: set[Any] = set()


def _narwhals() -> Any:
    import narwhals.stable.v2  # at first use, so that a program of arrays starts no later

    return narwhals.stable.v2


def in_memory(value: Any) -> Any:
    """Compute a Dask frame or series, and make a table of an Arrow batch. Pass anything else."""
    if hasattr(type(value), "__dask_graph__") and not hasattr(type(value), "numblocks"):
        return value.compute()
    if hasattr(type(value), "__arrow_c_array__") and hasattr(type(value), "column_names"):
        return _narwhals().from_arrow(value, backend="pyarrow").to_native()
    return value


def is_frame(value: Any) -> bool:
    return _kind(value) == "frame"


def is_series(value: Any) -> bool:
    return _kind(value) == "series"


def _kind(value: Any) -> str | None:
    if type(value) not in _kinds:
        known = _narwhals().dependencies
        series = "series" if known.is_into_series(value) else None
        _kinds[type(value)] = "frame" if known.is_into_dataframe(value) else series
    return _kinds[type(value)]


def pandas_index(value: Any) -> Any:
    """Return the index of a frame or series that has one."""
    return in_memory(value).index if hasattr(type(value), "iloc") else None


def column_names(X: Any) -> Labels | None:
    """Return the column labels of a frame."""
    if not is_frame(X):
        return None
    return np.array(X.column_names if hasattr(type(X), "column_names") else X.columns, object)


def frame_like(frame: Any, values: Any) -> Any:
    """Return an array as a frame of the same library, with the same labels."""
    if (index := pandas_index(frame)) is not None:
        return type(frame)(values, index=index, columns=frame.columns)
    nw = _narwhals()
    table = nw.from_native(frame)
    return nw.from_numpy(values, table.columns, backend=table.implementation).to_native()


def frame_values(frame: Any, name: str, missing: bool | None = None) -> Any:
    """Return the entries of a frame or series of numbers, with NaN or None where one is missing.

    A frame of mostly sparse columns becomes a CSC array if ``missing`` is given. That leaves out
    the missing entries if it is True, and otherwise the zeros.
    """
    if pandas_index(frame) is None:
        _check_columnar(frame, name)
        if hasattr(type(frame), "num_columns") and frame.num_columns:  # Arrow's own way is slower
            return np.array([part.to_numpy() for part in frame.columns]).T
        return np.asarray(frame)
    if not is_frame(frame):
        return frame_values(frame.to_frame(name), name)[:, 0]
    dtypes = {*frame.dtypes.tolist()}
    if (precision := _check_pandas(frame, name, dtypes)) is object:
        return np.asarray(frame, object)
    fills = {dtype: dtype.fill_value for dtype in dtypes if hasattr(dtype, "fill_value")}
    if missing is None or not fills or 2 * count_sparse_columns(frame) <= frame.shape[1]:
        return np.asarray(frame.to_numpy(precision))
    return _compressed(frame, name, fills, precision, missing)


def _compressed(frame: Any, name: str, fills: dict[Any, Any], precision: Any, missing: bool) -> Any:
    rows, values = [], []
    for label, column in frame.items():
        fill, array = fills.get(column.dtype, 1), column.array
        has_gaps = is_missing(fill) or fill != fill
        if has_gaps and not missing and array.npoints < len(array):
            raise ValueError(
                f"column {label!r} of {name} is sparse with a fill value of {fill}, so the entries "
                f"that it leaves out are missing; use {name}.fillna(0) if they are zeros"
            )
        compact = has_gaps if missing else not has_gaps and fill == 0
        stored = array.sp_values if compact else column.to_numpy(precision)
        kept = np.flatnonzero(stored == stored if missing else stored)
        rows.append(array.sp_index.indices[kept] if compact else kept)
        values.append(stored[kept])
    starts = np.cumsum([0, *map(len, rows)])
    entries = np.concatenate(values, dtype=precision), np.concatenate(rows), starts
    return scipy.sparse.csc_array(entries, frame.shape)


def count_sparse_columns(frame: Any) -> int:
    return sum(hasattr(dtype, "fill_value") for dtype in getattr(frame, "dtypes", ()))


def is_missing(entry: object) -> bool:
    return entry is None or type(entry).__name__ == "NAType"


def is_number(entry: object) -> bool:
    return isinstance(entry, float | Real | Decimal | np.bool_) or is_missing(entry)


def _check_columnar(frame: Any, name: str) -> None:
    """Refuse a frame or series of Polars or Arrow whose columns are not all of numbers."""
    if is_series(frame):
        types = {getattr(frame, "dtype", None) or frame.type}
    else:
        types = {*(getattr(frame, "dtypes", None) or getattr(frame.schema, "types", ()))}
    if types <= _numeric_types:
        return
    nw = _narwhals()
    table = nw.from_native(frame, allow_series=True)
    refused = [
        f"{label!r} ({dtype})"
        for label, dtype in ({name: table.dtype} if is_series(frame) else table.schema).items()
        if not (dtype.is_numeric() or dtype in (nw.Boolean, nw.Unknown))  # all null is Unknown
    ]
    if refused:
        _refuse_columns(name, refused)
    _numeric_types.update(types)


def _check_pandas(frame: Any, name: str, dtypes: set[Any]) -> Any:
    """Refuse columns that are not of numbers, and return the type that holds the others."""
    suspects = {dtype for dtype in dtypes if dtype.kind not in "biuf"}
    if not suspects:
        single = all(dtype.type in (np.float16, np.float32) for dtype in dtypes)
        return np.float32 if single else np.float64
    refused = [
        f"{label!r} ({dtype})"
        for j, (label, dtype) in enumerate(frame.dtypes.items())
        if dtype in suspects
        and not (dtype == np.dtype(object) and all(map(is_number, frame.iloc[:, j])))
    ]
    if refused:
        _refuse_columns(name, refused)
    return object


def _refuse_columns(name: str, refused: list[str]) -> None:
    raise TypeError(
        f"{name} must hold real numbers, but these columns do not: {listed(refused)}; drop them "
        "or encode them as numbers"
    )


def listed(names: list[str]) -> str:
    """Return the first few names for a message, and the number of the others."""
    more = f" and {len(names) - _NAMES_SHOWN} more" if names[_NAMES_SHOWN:] else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more
