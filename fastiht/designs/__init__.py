"""Designs: the ways in which X can be stored. They never see y or the constraint."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy

from fastiht._inputs.arrays import as_matrix
from fastiht._inputs.complex_values import is_complex
from fastiht._inputs.devices import is_on_cpu, is_on_device, namespace, own_device, to_host
from fastiht._inputs.frames import column_names, frame_values, in_memory, is_frame, pandas_index
from fastiht.designs.backend import Backend
from fastiht.designs.base import Design
from fastiht.designs.chunked import Converted
from fastiht.designs.complex_array import ComplexArray
from fastiht.designs.compressed import Compressed
from fastiht.designs.dense import Dense, is_native
from fastiht.designs.device import DeviceArray, check_tensor
from fastiht.designs.distributed import DaskArray, is_dask_array
from fastiht.designs.embedded import Parts
from fastiht.designs.wrapped import Operator, Wrapped, is_operator

__all__ = ["Backend", "Design", "as_design", "is_stored_apart"]

# An array with more entries is not converted whole if it is mapped from a file, or if that would
# multiply its size.
_LARGEST_CONVERTED = 2**20


def as_design(X: Any, *, stack: bool = False, real_form: bool = False) -> Backend:
    """Recognise how X is stored, check it, and return its backend.

    With ``stack`` it may have the shape (n, m1, m2). With ``real_form`` the problem is complex,
    whether or not X is.
    """
    if real_form and not is_complex(X):
        return Parts(as_design(X, stack=stack))
    if real_form and not (isinstance(X, Design) or is_operator(X)):
        plain = type(X) in (np.ndarray, np.memmap) and X.dtype in (np.complex64, np.complex128)
        if plain and 2 <= X.ndim <= 2 + stack and X.flags.c_contiguous and X.flags.aligned:
            return ComplexArray(np.asarray(X))
        xp = namespace(X) if is_on_device(X) else np
        return Parts(*(as_design(part(X), stack=stack) for part in (xp.real, xp.imag)))
    if (backend := _backend_for(X)) is None:
        X = in_memory(X)
        return _from_frame(X) if is_frame(X) else _from_array(X, stack)
    if stack and len(shape := tuple(getattr(X, "shape", ()))) == 3 and not isinstance(X, Design):
        flat = (shape[0], shape[1] * shape[2])
        if is_on_device(X):
            with own_device(X):
                design = backend(namespace(X).reshape(X, flat))
        else:
            design = backend(X.reshape(flat))
        design.stack, design.order = shape, "C"
        return design
    if (design := backend(X)).parts == 2 and not real_form:
        raise TypeError(
            "X must hold real numbers here, but it holds complex numbers; only solve_sparse, "
            "sparse_path, iht and solve_low_rank take those"
        )
    return design


def is_stored_apart(X: Any) -> bool:
    """Whether X is of a kind that must not be turned into a NumPy array."""
    return _backend_for(X) is not None


def _backend_for(X: Any) -> Callable[[Any], Backend] | None:
    """Return what builds the backend for each kind of storage but an array in memory."""
    if isinstance(X, np.ndarray):
        return None
    if isinstance(X, Design):
        return (lambda X: X) if isinstance(X, Backend) else Wrapped
    if scipy.sparse.issparse(X):
        return Compressed
    if is_operator(X):
        return lambda X: Wrapped(Operator(X))
    if is_dask_array(X):
        return DaskArray
    return _from_device if is_on_device(X) else None


def _from_device(X: Any) -> Backend:
    check_tensor(X)
    return _from_array(to_host(X), False) if is_on_cpu(X) else DeviceArray(X)


def _from_frame(X: Any) -> Backend:
    stored = frame_values(X, "X", missing=False)
    design = Dense(as_matrix(stored)) if isinstance(stored, np.ndarray) else Compressed(stored)
    design.feature_names, design.row_labels = (names := column_names(X)), pandas_index(X)
    if names is not None and names.size and str(last := names[-1]).startswith("__index_level_"):
        raise ValueError(f"column {last!r} of X is the index of a pandas frame; drop it")
    return design


def _from_array(X: Any, stack: bool) -> Backend:
    usable = type(X) in (np.ndarray, np.memmap) and 2 <= X.ndim <= 2 + stack
    if usable and is_native(X):
        return Dense(np.asarray(X))
    if (
        usable
        and X.size > _LARGEST_CONVERTED
        and X.dtype.kind in "biuf"
        and (X.itemsize <= 2 or isinstance(X, np.memmap))
        and (X.ndim == 2 or X.flags.forc)
    ):
        return Converted(np.asarray(X))
    return Dense(as_matrix(X, stack=stack))
