"""Arrays of other libraries, which may be on another device."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastiht._inputs.extras import import_extra

_HOST_TYPES = ("float64", "float32", "float16", "int8", "uint8", "bool")


def is_on_device(value: object) -> bool:
    """Whether this is an array of CuPy, PyTorch or another library that follows the array API."""
    kind = type(value)
    return (
        not isinstance(value, np.ndarray)
        and hasattr(kind, "__dlpack__")
        and hasattr(value, "device")
    )


def shares_host_memory(array: Any) -> bool:
    """Whether such an array is on the CPU, in a type that is read in place."""
    return "cpu" in str(array.device).lower() and str(array.dtype).split(".")[-1] in _HOST_TYPES


def namespace(array: Any) -> Any:
    """Return the array API's functions for this array."""
    return import_extra("array_api_compat", "device").array_namespace(array)


def to_host(array: Any) -> NDArray[Any]:
    """Return an array as one of NumPy."""
    compat = import_extra("array_api_compat", "device")
    if compat.is_torch_array(array):
        return (array.float() if "bfloat16" in str(array.dtype) else array).numpy(force=True)
    if compat.is_cupy_array(array):
        return np.asarray(compat.to_device(array, "cpu"))
    default = namespace(array).__array_namespace_info__().default_device()
    return np.asarray(array if default is None else array.to_device(default))
