"""Conversion of arrays, lists and data frames to float arrays."""

from typing import Any, NoReturn

import numpy as np
import scipy

from fastiht._inputs.devices import on_host
from fastiht._inputs.frames import (
    frame_values,
    in_memory,
    is_frame,
    is_missing,
    is_number,
    is_series,
)
from fastiht._inputs.labels import check_same_labels, check_same_rows
from fastiht._types import Floats, Labels, Samples

# The loss squares y, so larger values would overflow it.
LARGEST_RESPONSE = 1e153
_KINDS = {"c": "complex numbers", "M": "dates", "m": "durations", "S": "text", "U": "text"}


def as_matrix(value: Any, name: str = "X", *, stack: bool = False) -> Floats:
    """Return a contiguous float32 or float64 matrix, copying only when the value is not one.

    With ``stack``, it may also be a stack of matrices. Finite entries are not checked here, since
    the first sweep finds them for free.
    """
    return checked_matrix(as_floats(value, name), name, stack)


def checked_matrix(matrix: Floats, name: str, stack: bool = False) -> Floats:
    """Do `as_matrix` for an array whose type is settled."""
    if not 2 <= matrix.ndim <= 2 + stack:
        hints = {
            1: f"; use {name}[:, None] for one column or {name}[None] for one row",
            3: "; solve_low_rank takes a stack of matrices" if name == "X" else "",
        }
        raise ValueError(
            f"{name} must have {'2 or 3' if stack else 2} dimensions, "
            f"got shape {matrix.shape}{hints.get(matrix.ndim, '')}"
        )
    if not (matrix.flags.forc and matrix.flags.aligned):
        matrix = matrix.copy(order="K" if matrix.ndim == 2 else "C")
    return matrix


def as_response(y: Any, rows: Any, shape: tuple[int, ...], name: str = "y") -> Floats:
    """Return a float64 copy of y, or of other values by row, for X's row labels and shape."""
    response = as_vector(y := in_memory(y), name)
    if 0 in shape:
        raise ValueError(f"X is empty: X has shape {shape} and {name} has shape {response.shape}")
    if response.shape != shape[:1]:
        hint = "; X.T would fit" if response.shape == shape[1:] and name == "y" else ""
        if len(shape) == 3 and response.shape == shape[2:]:
            hint = "; np.moveaxis(X, 2, 0) would fit"
        hint = f"; {name}.T would fit" if response.shape == (1, shape[0]) else hint
        raise ValueError(
            f"{name} must have one entry per row of X, "
            f"but X has shape {shape} and {name} has shape {np.shape(y)}{hint}"
        )
    check_same_rows(rows, "X", y, name)
    if name == "y" and isinstance(rows, Samples) and np.isnan(response).any():
        raise ValueError(
            f"y[{np.isnan(response).argmax()}] is NaN or missing; X.phenotyped() leaves out the "
            "samples with no phenotype"
        )
    check_response_size(response, name)
    return response


def check_response_size(values: Floats, name: str) -> None:
    """Refuse measurements that are not finite, or whose squares would not be."""
    if (
        not -LARGEST_RESPONSE
        <= values[values.argmin()]
        <= values[values.argmax()]
        <= LARGEST_RESPONSE
    ):
        check_finite(values, name)
        raise ValueError(f"{name} has entries beyond {LARGEST_RESPONSE:g}, which overflow the loss")


def as_coefficients(value: Any, name: str, d: int, names: Labels | None) -> Floats:
    """Return one number for each column of X, given as a vector or as an earlier result."""
    coef = as_vector(getattr(value, "coef", value), name)
    if coef.shape != (d,):
        raise ValueError(f"{name} must have shape ({d},), one entry per column, got {coef.shape}")
    check_same_labels(value, name, names)
    check_finite(coef, name)
    return coef


def as_floats(value: Any, name: str) -> Floats:
    """Return float32 where that holds the values exactly, and float64 otherwise."""
    if type(value) is not np.ndarray:
        value = _unwrap(value, name)
    kind = value.dtype.kind
    if kind == "O":
        return _from_objects(value, name)
    if kind not in "biuf":
        raise TypeError(
            f"{name} must hold real numbers, but it holds {_KINDS.get(kind, value.dtype)}"
        )
    single = value.itemsize <= (4 if kind == "f" else 2)
    return np.asarray(value, np.float32 if single else np.float64)


def as_float_entries(matrix: Any, name: str) -> Any:
    """Return a sparse matrix in COO form and float64, before its duplicates add up and overflow."""
    entries = matrix.tocoo()
    values = as_floats(entries.data, name).astype(np.float64)
    return scipy.sparse.coo_array((values, (entries.row, entries.col)), matrix.shape)


def check_finite(values: Floats, name: str, names: Labels | None = None) -> None:
    """Raise an error that names the first NaN or infinity, if there is one."""
    rows = max(1, 2**20 * len(values) // max(1, values.size))  # a block at a time, to spare memory
    for top in range(0, len(values), rows):
        finite = np.isfinite(values[top : top + rows])
        if not finite.all():
            row, *rest = np.unravel_index(finite.argmin(), finite.shape)
            position = (top + row, *rest)
            refuse_entry(name, position, values[position], names)


def refuse_entry(
    name: str, position: tuple[Any, ...], value: Any, names: Labels | None = None
) -> NoReturn:
    """Raise the error for one entry that is masked, missing or infinite."""
    what = (
        "masked" if value is np.ma.masked else "NaN or missing" if np.isnan(value) else "infinite"
    )
    label = "" if names is None else f" (column {names[position[-1]]!r})"
    raise ValueError(
        f"{_entry(name, position)}{label} is {what}; remove or fill in such entries first"
    )


def _entry(name: str, position: tuple[Any, ...]) -> str:
    return f"{name}[{', '.join(map(str, position))}]" if position else name


def as_vector(value: Any, name: str) -> Floats:
    """Return a float64 copy, with a single column flattened."""
    vector = as_floats(value, name).astype(np.float64)
    return vector.ravel() if vector.shape[1:] == (1,) else vector


def _unwrap(value: Any, name: str) -> np.ndarray[Any, Any]:
    """Return the plain array inside a frame, series, masked array or list."""
    if hasattr(value, "tocsr"):
        raise TypeError(
            f"{name} is a sparse matrix, which is not supported here; pass {name}.toarray()"
        )
    value = on_host(in_memory(value))
    if is_frame(value) or is_series(value):
        return frame_values(value, name)
    check_convertible(value, name)
    try:
        # np.ma also keeps the masks of the rows in a list, but it is slow on other input.
        listed = isinstance(value, list | tuple) and any(map(np.ma.is_masked, value))
        array = np.ma.stack(value) if listed else np.asanyarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: its rows differ in length") from error
    if np.ma.is_masked(array):
        mask = np.ma.getmaskarray(array)
        refuse_entry(name, np.unravel_index(mask.argmax(), mask.shape), np.ma.masked)
    return np.asarray(array)


def check_convertible(value: Any, name: str) -> None:
    """Refuse a matrix, such as a sparse one of JAX, that NumPy would read entry by entry."""
    if hasattr(type(value), "collect"):
        raise TypeError(f"{name} is a {type(value).__name__}; pass {name}.collect()")
    if hasattr(value, "shape") and not (hasattr(value, "__array__") or type(value) is memoryview):
        raise TypeError(
            f"{name} is a {type(value).__name__}, which cannot be read as an array; convert it to "
            f"one of NumPy{', or to a SciPy sparse array' if name in ('X', 'observed') else ''}"
        )


def _from_objects(array: np.ndarray[Any, Any], name: str) -> Floats:
    floats = np.empty(array.shape)
    for position, entry in np.ndenumerate(array):
        if not is_number(entry) or (entry is None and not position):
            raise TypeError(
                f"{name} must hold real numbers, but {_entry(name, position)} is {entry!r:.80}"
            )
        floats[position] = np.nan if is_missing(entry) else entry
    return floats
