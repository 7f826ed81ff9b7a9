"""Checks of scalar arguments."""

import math
from collections.abc import Collection
from numbers import Real
from typing import Any

import numpy as np

from fastiht._inputs.devices import on_host
from fastiht._inputs.labels import check_same_rows
from fastiht._types import Indices

#: The largest array that is formed from a compact one, such as factors or a seed.
LARGEST_DENSE_BYTES = 2**34


def as_number(value: object, name: str, *, positive: bool = False) -> float:
    """Return ``value`` as a finite float that is at least zero, or above it if ``positive``."""
    number = _as_real(value, name, "a number")
    if not (math.isfinite(number) and (number > 0 if positive else number >= 0)):
        raise ValueError(
            f"{name} must be finite and {'above' if positive else 'at least'} 0, got {value}"
        )
    return number


def as_count(value: object, name: str, *, least: int = 0, most: float = math.inf) -> int:
    """Return ``value`` as an int. Whole floats such as ``1e3`` pass."""
    number = _as_real(value, name, "a whole number")
    if not number.is_integer():
        raise ValueError(f"{name} must be a whole number, got {value}")
    if number < least:
        raise ValueError(f"{name} must be at least {least}, got {value}")
    count = int(value) if isinstance(value, int | np.integer) else int(number)
    if count > most:
        raise ValueError(f"{name} must be at most {most:,}, got {count:,}")
    return count


def as_sparsity(k: object, d: int, name: str = "k") -> int:
    """Return the number of nonzeros allowed among ``d`` coefficients."""
    count = as_count(k, name)
    if count > d:
        raise ValueError(f"{name} must be at most the number of columns of X, {d}, got {count}")
    return count


def as_rank(rank: object, shape: tuple[int, ...]) -> int:
    """Return the rank allowed for a matrix of this shape."""
    count = as_count(rank, "rank")
    if count > min(shape):
        raise ValueError(f"rank must be at most {min(shape)} for shape {shape}, got {count}")
    return count


def as_shape(shape: object) -> tuple[int, int]:
    """Return the two sizes of a matrix."""
    if not (isinstance(shape, tuple | list | np.ndarray) and len(shape) == 2):
        raise TypeError(f"shape must be two sizes (m1, m2), got {shape!r}")
    return as_count(shape[0], "shape[0]", least=1), as_count(shape[1], "shape[1]", least=1)


def as_indices(value: Any, name: str, size: int, things: str) -> Indices:
    """Return positions among ``size`` things. Negative ones count from the end."""
    positions = np.asarray(on_host(value))
    if np.ma.is_masked(value) or (positions.size and positions.dtype.kind not in "iu"):
        found = "masked entries" if np.ma.is_masked(value) else positions.dtype
        raise TypeError(f"{name} must hold integer positions, got {found}")
    for position in positions[(positions < -size) | (positions >= size)][:1]:
        raise IndexError(f"{name} holds {position}, but the matrix has {size} {things}")
    return positions.astype(np.int64) % size


def as_selection(key: Any, size: int, things: str, labels: Any = None) -> slice | Indices:
    """Return the part of an axis that a slice, a mask or positions choose."""
    if key is Ellipsis or isinstance(key, slice):
        return slice(None) if key is Ellipsis else key
    chosen = np.atleast_1d(on_host(key))
    if chosen.dtype == bool and chosen.shape == (size,):
        check_same_rows(labels, "X", key, "mask")
        return np.flatnonzero(chosen)
    if chosen.ndim > 1 or (chosen.size and chosen.dtype.kind not in "iu"):
        raise IndexError(
            f"choose {things} by a slice, by integer positions, or by a mask of {size} booleans "
            f"such as np.isin gives; got {chosen.dtype} of shape {chosen.shape}"
        )
    return as_indices(chosen, "the index", size, things)


def as_flag(value: object, name: str) -> bool:
    """Return ``value`` as a bool, refusing the likes of ``"False"``."""
    if not (isinstance(value, int | np.bool_ | np.integer) and value in (0, 1)):
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def as_choice(value: object, name: str, choices: Collection[str]) -> str:
    """Return ``value`` if it is one of ``choices``."""
    if not (isinstance(value, str) and value in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")
    return value


def check_dense_size(shape: tuple[int, ...], name: str, remedy: str) -> None:
    """Refuse to form a float64 array past the size limit."""
    size = 8 * math.prod(shape)
    if size > LARGEST_DENSE_BYTES:
        raise MemoryError(
            f"{name} has shape {shape} and would take {size / 2**30:,.1f} GiB ({size / 1e9:,.0f} "
            f"GB), past the limit of {LARGEST_DENSE_BYTES // 2**30} GiB; {remedy}"
        )


def _as_real(value: object, name: str, kind: str) -> float:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, int | float | Real):
        raise TypeError(f"{name} must be {kind}, got {value!r}")
    return float(value)
