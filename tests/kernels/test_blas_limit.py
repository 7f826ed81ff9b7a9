"""BLAS is serial inside a solve, and the caller's outside one."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import fastiht
from fastiht._kernels import blas_limit, pool
from fastiht._kernels.blas_limit import Setting, serial_blas


def blas_threads():
    return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}


def test_overlapping_solves_leave_blas_to_the_caller(clean):
    X, y, _ = fastiht.datasets.make_workload("medium")
    expected, inside, before = fastiht.solve_sparse(X, y, 20).coef, [], blas_threads()
    with ThreadPoolExecutor(8) as executor:
        for result in executor.map(lambda _: fastiht.solve_sparse(X, y, 20), range(64)):
            assert_array_equal(result.coef, expected)
        with pytest.raises(ZeroDivisionError):
            fastiht.iht(
                clean.X, clean.y, 3, callback=lambda _: inside.append(blas_threads()) or 1 / 0
            )
        assert blas_threads() == inside[0] == before
        with threadpool_limits(1, "blas"):  # while the other threads live
            executor.submit(fastiht.solve_sparse, X, y, 20).result()
            assert blas_threads() <= {1}


def true_counts():
    return {setting.get() for setting in blas_limit.settings().values()}


def test_a_thread_is_limited_inside_the_callers_own_limit():
    def solve():
        with serial_blas():
            return true_counts()

    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as executor:
        before = blas_threads()
        assert executor.submit(solve).result() <= {1}
        assert blas_threads() == before


def test_the_callers_limit_may_begin_or_end_during_another_threads_solve():
    before, hold = blas_threads(), serial_blas()
    with ThreadPoolExecutor(1) as other:
        other.submit(hold.__enter__).result()
        assert blas_threads() == before
        with threadpool_limits(1, "blas"):
            other.submit(hold.__exit__).result()
            assert true_counts() <= {1}
            other.submit(hold.__enter__).result()
        assert other.submit(true_counts).result() <= {1}
        other.submit(hold.__exit__).result()
    assert blas_threads() == true_counts() == before


def test_a_limit_for_each_thread_reaches_the_helpers_and_no_other_thread(monkeypatch):
    own, seen, meeting = threading.local(), [], threading.Barrier(2, timeout=30)
    setting = Setting(lambda: getattr(own, "n", 8), lambda n: setattr(own, "n", n), True)
    monkeypatch.setattr(blas_limit, "settings", lambda: {"file": setting})
    monkeypatch.setattr(pool, "_helpers", pool._Helpers())
    monkeypatch.setattr(pool, "thread_count", lambda: 2)

    def solve():
        before = setting.get()
        with serial_blas():
            pool.run(lambda: (meeting.wait(), seen.append(setting.get())), [(), ()])
        return before, setting.get()

    with serial_blas(), ThreadPoolExecutor(1) as executor:
        assert executor.submit(solve).result() == (8, 8)
        assert (setting.get(), seen) == (1, [1, 1])
    assert setting.get() == 8


@pytest.mark.parametrize("call", [0, 1])
def test_ctrl_c_while_the_limit_changes_leaves_blas_as_it_was(clean, monkeypatch, call):
    apply, calls = blas_limit._limit._apply, itertools.count()

    def interrupted(thread):
        if next(calls) == call:
            raise KeyboardInterrupt
        apply(thread)

    with threadpool_limits(2):
        before = blas_threads()
        monkeypatch.setattr(blas_limit._limit, "_apply", interrupted)
        with pytest.raises(KeyboardInterrupt):
            fastiht.solve_sparse(clean.X, clean.y, 3)
        assert blas_threads() == before
        fastiht.solve_sparse(clean.X, clean.y, 3)
        assert blas_threads() == before
