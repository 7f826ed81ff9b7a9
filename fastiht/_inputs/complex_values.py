"""Complex arguments, which are checked and solved as their two real parts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastiht._inputs.arrays import as_coefficients, as_floats, as_response
from fastiht._inputs.devices import on_host
from fastiht._inputs.frames import in_memory
from fastiht._inputs.labels import check_same_labels, check_same_rows
from fastiht._types import Floats, Labels


def interleaved(values: NDArray[Any]) -> Floats:
    """Return the real form of complex values, along the last axis."""
    return np.ascontiguousarray(values, np.complex128).view(np.float64)


def paired(values: Floats) -> NDArray[Any]:
    """Undo `interleaved`."""
    return np.ascontiguousarray(values, np.float64).view(np.complex128)


def is_complex(value: Any) -> bool:
    """Whether an array of any kind, an operator or a nested list is complex."""
    if type(value) is np.ndarray:
        return value.dtype.kind == "c"
    if isinstance(value, list | tuple):
        nested = bool(value) and isinstance(value[0], list | tuple | np.ndarray)
        kinds = {complex, np.complex64, np.complex128}
        return any(map(is_complex, value)) if nested else not kinds.isdisjoint(map(type, value))
    return not hasattr(type(value), "iterrows") and "complex" in str(getattr(value, "dtype", ""))


def as_numbers(value: Any, name: str) -> NDArray[Any]:
    """Like `as_floats`, but a complex array stays complex, in single or double precision."""
    if not is_complex(value):
        return as_floats(value, name)
    values = np.asanyarray(on_host(in_memory(value)))
    as_floats(values.real if np.ma.is_masked(values) else 0, name)  # it names a masked entry
    return np.asarray(values, np.complex64 if values.itemsize == 8 else np.complex128)


def as_complex_response(y: Any, rows: Any, shape: tuple[int, ...]) -> Floats:
    """Like `as_response`, for the real form of a y that may be complex."""
    check_same_rows(rows, "X", y, "y")
    if not is_complex(y):
        return interleaved(as_response(y, rows, shape))
    values = on_host(in_memory(y))
    real, imaginary = (as_response(part(values), None, shape) for part in (np.real, np.imag))
    return interleaved(real + 1j * imaginary)


def as_complex_start(init: Any, d: int, names: Labels | None) -> Floats:
    """Like `as_coefficients`, for the real form of an ``init`` that may be complex."""
    check_same_labels(init, "init", names)
    coef = on_host(getattr(init, "coef", init))
    real, imaginary = (as_coefficients(part(coef), "init", d, None) for part in (np.real, np.imag))
    return interleaved(real + 1j * imaginary)
