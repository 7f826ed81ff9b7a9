"""The one place that says how kernels are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {
    "nogil": True,
    # These two flags vectorise sums. Full fastmath would also delete the NaN checks.
    "fastmath": {"reassoc", "contract"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


class _Cache(FunctionCache):  # type: ignore[misc]
    """Numba's cache, in which a damaged file or a full disk costs only the time to compile."""

    def load_overload(self, *key: Any) -> Any:
        try:
            return super().load_overload(*key)
        except Exception:  # unpickling can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *entry: Any) -> None:
        with suppress(Exception):
            super().save_overload(*entry)


def kernel(function: Function) -> Function:
    """Compile ``function`` at its first call, and cache it on disk where that is possible."""
    compiled = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # no cache folder is writable
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


def subroutine(function: Function) -> Function:
    """Mark a function that only kernels call. It compiles faster with no Python wrapper."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def exact_subroutine(function: Function) -> Function:
    """Like `subroutine`, with each operation rounded as written, so alike on every processor."""
    options = _OPTIONS | {"fastmath": False, "forceinline": True}  # a call would stop SIMD
    return cast(Function, numba.njit(no_cpython_wrapper=True, **options)(function))
