"""Holding BLAS to one thread while a solve runs.

Its idle threads spin after each call and take cores from the kernels, and the way it splits a sum
changes the last bits. So large products go to the kernel pool instead.

Most builds of OpenBLAS have one count for the whole process. A caller's ``threadpool_limits`` in
another thread would take our 1 for the count to restore, and we would undo its limit. So during a
hold, threadpoolctl is made to read and write the count that we will restore.
"""

import os
import threading
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the limit covers it)
from threadpoolctl import ThreadpoolController


class Setting(NamedTuple):
    """A library's thread count, which binds either the whole process or one thread."""

    get: Callable[[], int]
    set: Callable[[int], object]
    per_thread: bool


@cache  # the search takes milliseconds
def settings() -> dict[str, Setting]:
    """Return each library's setting, by its file."""
    libraries = ThreadpoolController().select(user_api="blas").lib_controllers
    found = {library.filepath: _setting(library) for library in libraries}
    for kind in {type(library) for library in libraries if not found[library.filepath].per_thread}:
        _limit.hide_from(kind)
    return found


def _setting(library: Any) -> Setting:
    if library.internal_api == "mkl":
        # Zero means the process's count, to which threadpoolctl cannot return a thread.
        swap = library.dynlib.MKL_Set_Num_Threads_Local

        def get() -> int:
            swap(count := swap(1))
            return count

        return Setting(get, swap, True)
    is_openblas = library.internal_api == "openblas"
    if not is_openblas or library.threading_layer == "openmp":
        return Setting(library.get_num_threads, library.set_num_threads, is_openblas)
    # threadpoolctl's own setter obeys only the first thread that called it.
    name = next(name for name in library.check_symbols if hasattr(library.dynlib, name))
    return Setting(library.dynlib[name], library.dynlib[name.replace("_get_", "_set_")], False)


def limit_this_thread() -> None:
    """Keep BLAS serial in a thread of our own, for good, where that binds no other thread."""
    with _limit.lock:
        for setting in settings().values():
            if setting.per_thread:
                setting.set(1)


class _Limit:
    """Holds each setting at 1 for as long as a thread that it binds asks for that."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._holders: set[int] = set()
        # The callers' counts, by library and by thread. Those of the process are under None.
        self._saved: dict[tuple[str, int | None], int] = {}

    def hold(self, wanted: bool) -> bool:
        """Set this thread's wish, and return its earlier one."""
        me = threading.get_ident()
        with self.lock:
            before = me in self._holders
            (self._holders.add if wanted else self._holders.discard)(me)
            self._apply(me)
        return before

    def hide_from(self, controller: Any) -> None:
        """Make a class of threadpoolctl use a library's saved count while there is one."""
        get, put = controller.get_num_threads, controller.set_num_threads

        def get_num_threads(library: Any) -> int:
            with self.lock:
                return self._saved.get((library.filepath, None)) or get(library)

        def set_num_threads(library: Any, num_threads: int) -> None:
            with self.lock:
                if (library.filepath, None) in self._saved:
                    self._saved[library.filepath, None] = num_threads
                else:
                    put(library, num_threads)

        controller.get_num_threads, controller.set_num_threads = get_num_threads, set_num_threads

    def forget_other_threads(self) -> None:
        self.lock, me = threading.RLock(), threading.get_ident()
        self._holders &= {me}
        self._saved = {key: count for key, count in self._saved.items() if key[1] in (None, me)}
        if self._saved:
            self._apply(me)

    def _apply(self, me: int) -> None:
        for file, (get, put, per_thread) in settings().items():
            key = file, me if per_thread else None
            if me in self._holders if per_thread else self._holders:
                if key not in self._saved:
                    self._saved[key] = get()
                    put(1)
            elif key in self._saved:
                put(self._saved[key])
                del self._saved[key]


_limit = _Limit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_limit.forget_other_threads)


class serial_blas:
    """Holds BLAS to one thread, or, given False, lends its threads back to the caller's code."""

    def __init__(self, wanted: bool = True) -> None:
        self._wanted = wanted

    def __enter__(self) -> None:
        # A hold always ends released, so that one which Ctrl-C cut short is mended by the next.
        self._after = self._set(self._wanted) and not self._wanted

    def __exit__(self, *_: object) -> None:
        self._set(self._after)

    def _set(self, wanted: bool) -> bool:
        try:
            return _limit.hold(wanted)
        except KeyboardInterrupt:
            _limit.hold(False)
            raise
