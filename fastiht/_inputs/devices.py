"""Arrays of other libraries, which may be on another device."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastiht._inputs.extras import import_extra


def is_on_device(value: object) -> bool:
    """Whether this is an array of CuPy, PyTorch or another library that follows the array API."""
    kind = type(value)
    return (
        not isinstance(value, np.ndarray)
        and hasattr(kind, "__dlpack__")
        and hasattr(value, "device")
    )


def on_host(value: Any) -> Any:
    """Return such an array as one of NumPy, and any other value as it is."""
    return to_host(value) if is_on_device(value) else value


def is_on_cpu(array: Any) -> bool:
    """Whether such an array, or each shard of it, is in the host's memory."""
    return "cpu" in str(getattr(array.device, "device_set", array.device)).lower()


def namespace(array: Any) -> Any:
    """Return the array API's functions for this array."""
    return _compat().array_namespace(array)


def own_device(array: Any) -> AbstractContextManager[Any]:
    """Make the array's device the current one, on which CuPy computes wherever the array is."""
    return array.device if _compat().is_cupy_array(array) else nullcontext()


def to_device(values: NDArray[Any], array: Any) -> Any:
    """Return a copy of ``values`` beside ``array``."""
    # A sharded JAX array has no one device. JAX moves values that name none to where they are used.
    device = None if _compat().is_jax_array(array) else array.device
    return namespace(array).asarray(np.array(values), device=device)


def to_host(array: Any) -> NDArray[Any]:
    """Return an array as one of NumPy."""
    compat = _compat()
    if compat.is_torch_array(array):
        return (array.float() if "bfloat16" in str(array.dtype) else array).numpy(force=True)
    if compat.is_cupy_array(array):
        return np.asarray(compat.to_device(array, "cpu"))
    if compat.is_jax_array(array):
        return np.asarray(array.astype(np.float32) if array.dtype.kind == "V" else array)
    default = namespace(array).__array_namespace_info__().default_device()
    return np.asarray(array if default is None else array.to_device(default))


def laid_out(array: Any) -> Any:
    """Return a matrix ready for products: a copy, if its strides would make each one take one."""
    compat = _compat()
    if compat.is_jax_array(array) and hasattr(array.sharding, "mesh"):
        # On explicit axes, JAX wants to be told the sharding of every product.
        jax, mesh = import_extra("jax", "device"), array.sharding.mesh
        automatic = jax.sharding.Mesh(mesh.devices, mesh.axis_names)
        return jax.device_put(array, jax.sharding.NamedSharding(automatic, array.sharding.spec))
    if compat.is_torch_array(array):
        array = array.detach()  # keep no gradients
        return array if 1 in array.stride() else array.contiguous()
    return array.copy() if compat.is_cupy_array(array) and not array.flags.forc else array


def _compat() -> Any:
    return import_extra("array_api_compat", "device")
