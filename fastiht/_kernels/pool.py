"""The thread pool that runs kernels.

Numba's ``prange`` is not used: its OpenMP layer dies in a forked child, and its workqueue
layer aborts when two Python threads enter it.
"""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import pairwise
from queue import SimpleQueue
from typing import Any

import numba

from fastiht._inputs.options import as_count
from fastiht._kernels.blas_limit import limit_this_thread
from fastiht._kernels.quota import cpu_quota
from fastiht._types import Indices

# Waking a helper costs about as much as streaming this many entries from cache.
SERIAL_ENTRIES = 250_000

_limit: ContextVar[float] = ContextVar("fastiht_threads", default=math.inf)


@contextmanager
def threads(n: int) -> Iterator[None]:
    """Limit the kernel threads of the calls made inside a ``with`` block.

    Without a limit, kernels use as many threads as the CPU affinity, a container's quota and
    ``NUMBA_NUM_THREADS`` all allow. The limit binds the calling thread only, and results
    are the same, bit for bit, at every thread count.

    Parameters
    ----------
    n : int
        The most threads to use, at least 1.

    Examples
    --------
    >>> import fastiht
    >>> with fastiht.threads(1):
    ...     fastiht.solve_sparse([[1.0, 0.0], [0.0, 1.0]], [0.0, 2.0], 1).coef
    array([0., 2.])
    """
    token = _limit.set(as_count(n, "the number of threads", least=1))
    try:
        yield
    finally:
        _limit.reset(token)


def thread_count() -> int:
    """Return the number of threads that a kernel may use now."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else math.inf
    return int(min(cores, cpu_quota(), numba.config.NUMBA_NUM_THREADS, _limit.get()))


def task_count(entries: int) -> int:
    """Return the number of tasks for a pass over so many entries.

    It ignores the thread count, so that sums are split alike on every run. The square root
    gives mid-sized passes several tasks, and keeps each task of a huge one short enough for
    Ctrl-C.
    """
    if entries <= SERIAL_ENTRIES:
        return 1
    return 2 * max(1, round(math.sqrt(entries / SERIAL_ENTRIES) / 3))


def split_lines(starts: Indices, parts: int) -> list[tuple[int, int]]:
    """Cut the lines of a compressed matrix into spans with about equal numbers of entries."""
    cuts = starts.searchsorted([int(starts[-1]) * p // parts for p in range(parts)]).tolist()
    return list(pairwise([*cuts, starts.size - 1]))


def split(length: int, parts: int) -> list[tuple[int, int]]:
    """Cut ``range(length)`` into at most ``parts`` spans, at multiples of 8 to suit SIMD."""
    if parts == 1:
        return [(0, length)]
    cuts = {length * part // parts // 8 * 8 for part in range(parts)}
    return list(pairwise([*sorted(cuts), length]))


def run(function: Callable[..., object], calls: Sequence[tuple[Any, ...]]) -> None:
    """Call ``function(*arguments)`` for all of ``calls``, in parallel and in any order."""
    if len(calls) == 1:
        function(*calls[0])
        return
    n_helpers = min(len(calls), thread_count()) - 1
    # Unlike an iterator, a deque is safe to share with no GIL. Each thread takes one None.
    pending = deque([*calls, *[None] * (1 + n_helpers)])
    errors: list[Exception] = []

    def work() -> None:
        try:
            while (arguments := pending.popleft()) is not None:
                function(*arguments)
        except Exception as error:
            errors.append(error)

    tickets = [_helpers.invite(work, n_helpers) for _ in range(n_helpers)]
    try:
        work()
    finally:
        pending.extendleft([None] * n_helpers)  # after Ctrl-C, the helpers start nothing more
        for ticket in tickets:  # wait for a helper that began; lock out one that has not
            ticket.acquire()
    if errors:
        raise errors[0]


class _Helpers:
    """Daemon threads, started on demand and shared by all callers."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._invitations: SimpleQueue[tuple[Callable[[], None], threading.Lock]] = SimpleQueue()
        self._starting = threading.Lock()
        self._size = 0

    def invite(self, work: Callable[[], None], size: int) -> threading.Lock:
        """Offer ``work`` to a pool of ``size`` threads, and return the lock held while it runs."""
        with self._starting:
            while self._size < size:
                threading.Thread(target=self._serve, name="fastiht", daemon=True).start()
                self._size += 1
        ticket = threading.Lock()
        self._invitations.put((work, ticket))
        return ticket

    def _serve(self) -> None:
        limit_this_thread()
        while True:
            work, ticket = self._invitations.get()
            joined = ticket.acquire(blocking=False)
            if joined:
                work()
            del work  # it refers to the caller's X
            if joined:
                ticket.release()


_helpers = _Helpers()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_helpers.reset)
