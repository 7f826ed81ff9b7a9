"""Designs: the ways in which X can be stored. They never see the constraint."""

from typing import Any, Literal

import numpy as np
import scipy

from fastiht._inputs.arrays import as_matrix
from fastiht._inputs.complex_values import is_complex
from fastiht._inputs.devices import is_on_device, namespace, shares_host_memory, to_host
from fastiht._inputs.labels import column_names
from fastiht._inputs.options import as_shape
from fastiht._views.measurements import Sensing
from fastiht.designs.base import Design
from fastiht.designs.chunked import Converted
from fastiht.designs.complex_array import ComplexArray
from fastiht.designs.compressed import Compressed
from fastiht.designs.dense import Dense, is_native
from fastiht.designs.device import DeviceArray
from fastiht.designs.distributed import DaskArray
from fastiht.designs.embedded import Embedded, Parts
from fastiht.designs.operators import Operator, is_operator

__all__ = [
    "Design",
    "as_design",
    "as_design_or_sensing",
    "as_embedded",
    "as_sensing",
    "is_stored_apart",
]

# An array with more entries is not converted whole if it is mapped from a file, or if that would
# multiply its size.
_LARGEST_CONVERTED = 2**20


def as_design(X: Any) -> Design:
    """Return the design that a real ``X`` argument of shape (n, d) stands for."""
    design = _from_storage(X) if is_stored_apart(X) else _from_array(X, False)[0]
    if design.is_complex:
        raise TypeError(
            "X must hold real numbers here, but it holds complex numbers; only solve_sparse, "
            "sparse_path and iht take those"
        )
    return design


def as_embedded(X: Any) -> Embedded:
    """Return the real form of an X that may be complex."""
    if not is_complex(X):
        return Parts(as_design(X), None)
    if isinstance(X, Design) or is_operator(X):
        return Embedded(_from_storage(X))
    plain = type(X) in (np.ndarray, np.memmap) and X.dtype in (np.complex64, np.complex128)
    if plain and X.ndim == 2 and X.flags.c_contiguous and X.flags.aligned:
        return ComplexArray(np.asarray(X))
    xp = namespace(X) if is_on_device(X) else np
    return Parts(as_design(xp.real(X)), as_design(xp.imag(X)))


def as_design_or_sensing(X: Any) -> Design | Sensing:
    """Like `as_design`, but also take a stack of matrices."""
    if is_stored_apart(X):
        if len(shape := tuple(getattr(X, "shape", ()))) != 3 or isinstance(X, Design):
            return as_design(X)
        flat = (shape[0], shape[1] * shape[2])
        return Sensing(
            as_design(namespace(X).reshape(X, flat) if is_on_device(X) else X.reshape(flat)),
            shape[1:],
            "C",
        )
    design, shape, order = _from_array(X, True)
    return design if len(shape) == 2 else Sensing(design, shape[1:], order)


def as_sensing(X: Any, shape: object) -> Sensing:
    """Return the measurements for a stack of matrices, or for flattened ones and their shape."""
    design, sides = as_design_or_sensing(X), None if shape is None else as_shape(shape)
    if isinstance(design, Sensing):
        if sides in (None, design.shape):
            return design
        hint = "; X.transpose(0, 2, 1) would fit" if sides == design.shape[::-1] else ""
        raise ValueError(f"X has shape {design.stacked_shape}, but coef has shape {sides}{hint}")
    if sides is None:
        raise ValueError(
            f"X has shape {design.shape}: give it as (n, m1, m2), or pass shape=(m1, m2)"
        )
    if sides[0] * sides[1] != design.shape[1]:
        hint = "; use X[None] for one matrix" if design.shape == sides else ""
        raise ValueError(
            f"X has shape {design.shape}, but a matrix of shape {sides} flattens to "
            f"{sides[0] * sides[1]} columns{hint}"
        )
    return Sensing(design, sides, "C")


def is_stored_apart(X: Any) -> bool:
    """Whether X is of a kind that must not be turned into a NumPy array."""
    return not isinstance(X, np.ndarray) and (
        isinstance(X, Design)
        or scipy.sparse.issparse(X)
        or is_operator(X)
        or _is_dask_array(X)
        or is_on_device(X)
    )


def _is_dask_array(X: Any) -> bool:
    return hasattr(type(X), "__dask_graph__") and hasattr(type(X), "numblocks")


def _from_storage(X: Any) -> Design:
    if isinstance(X, Design):
        X.check_attributes()
        return X
    if scipy.sparse.issparse(X):
        return Compressed(X)
    if is_operator(X):
        return Operator(X)
    if _is_dask_array(X):
        return DaskArray(X)
    design = DeviceArray(X)  # it also checks the array
    return _from_array(to_host(X), False)[0] if shares_host_memory(X) else design


def _from_array(X: Any, stack: bool) -> tuple[Design, tuple[int, ...], Literal["C", "F"]]:
    """Return the design, the array's shape, and the order in which a stack is flattened."""
    usable = type(X) in (np.ndarray, np.memmap) and 2 <= X.ndim <= 2 + stack
    if usable and is_native(X):
        stored = np.asarray(X)
    elif (
        usable
        and X.size > _LARGEST_CONVERTED
        and X.dtype.kind in "biuf"
        and (X.itemsize <= 2 or isinstance(X, np.memmap))
        and (X.ndim == 2 or X.flags.forc)
    ):
        order: Literal["C", "F"] = "C" if X.flags.c_contiguous else "F"
        return Converted(np.asarray(X).reshape(len(X), -1, order=order)), X.shape, order
    else:
        stored = as_matrix(X, stack=stack)
    design = Dense(stored, column_names(X))
    return design, stored.shape, design.order
