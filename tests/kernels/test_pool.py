"""The pool runs each task once, within its limits, and leaves BLAS as it found it."""

import itertools
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import fastiht
from fastiht._kernels import blas, pool


def blas_threads():
    return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}


def test_tasks_run_at_once_and_only_once(monkeypatch):
    monkeypatch.setattr(pool, "thread_count", lambda: 4)
    meeting, done = threading.Barrier(4, timeout=30), []
    pool.run(lambda task: (meeting.wait(), done.append(task)), [(task,) for task in range(20)])
    assert sorted(done) == list(range(20))


def test_a_tasks_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        pool.run(lambda x: 1 / x, [(1,), (0,), (2,)])


def test_the_limit_nests_and_binds_one_thread():
    default = pool.thread_count()
    with fastiht.threads(1), ThreadPoolExecutor(1) as other:
        with fastiht.threads(10**6):
            assert pool.thread_count() == default
        assert pool.thread_count() == 1
        assert other.submit(pool.thread_count).result() == default
    assert pool.thread_count() == default


@pytest.mark.parametrize("n", [0, -1, 1.5, None])
def test_a_bad_limit_is_refused(n):
    with pytest.raises((ValueError, TypeError), match="number of threads"), fastiht.threads(n):
        pass


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no CPU affinity here")
def test_threads_follow_the_affinity():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        assert pool.thread_count() == 1
    finally:
        os.sched_setaffinity(0, cores)


@pytest.mark.parametrize("solver", [fastiht.solve_sparse, fastiht.iht])
@pytest.mark.parametrize("order", "CF")
def test_results_repeat_bit_for_bit_at_any_thread_count(solver, order, monkeypatch):
    X, y, _ = fastiht.datasets.make_sparse(9000, 600, 30, correlation=0.5, link="linear_cosine")
    results = []
    for count in (1, 2, 7):
        monkeypatch.setattr(pool, "thread_count", lambda count=count: count)
        results.append(solver(np.asarray(X, order=order), y, 32, link="linear_cosine").coef)
    assert_array_equal(results[0], results[1])
    assert_array_equal(results[0], results[2])


def test_overlapping_solves_leave_blas_as_it_was(clean):
    X, y, _ = fastiht.datasets.make_workload("medium")
    expected, inside = fastiht.solve_sparse(X, y, 20).coef, []
    with threadpool_limits(2), ThreadPoolExecutor(8) as executor:
        before = blas_threads()
        for result in executor.map(lambda _: fastiht.solve_sparse(X, y, 20), range(64)):
            assert_array_equal(result.coef, expected)
        with pytest.raises(ZeroDivisionError):
            fastiht.iht(
                clean.X, clean.y, 3, callback=lambda _: inside.append(blas_threads()) or 1 / 0
            )
        assert blas_threads() == inside[0] == before
        with blas.serial_blas():
            assert blas_threads() <= {1}


@pytest.mark.parametrize("call", [0, 1])
def test_ctrl_c_while_the_limit_changes_leaves_blas_as_it_was(clean, monkeypatch, call):
    apply, calls = blas._limit._apply, itertools.count()

    def interrupted():
        if next(calls) == call:
            raise KeyboardInterrupt
        apply()

    with threadpool_limits(2):
        before = blas_threads()
        monkeypatch.setattr(blas._limit, "_apply", interrupted)
        with pytest.raises(KeyboardInterrupt):
            fastiht.solve_sparse(clean.X, clean.y, 3)
        assert blas_threads() == before
        fastiht.solve_sparse(clean.X, clean.y, 3)
        assert blas_threads() == before


@pytest.mark.parametrize("shape", [(3, 5000), (70, 333), (1100, 9)])
def test_split_products_match_numpy(shape, monkeypatch):
    monkeypatch.setattr(pool, "SERIAL_ENTRIES", 10)
    A, B = np.random.default_rng(0).standard_normal((2, *shape))
    assert_allclose(blas.inner_products(A, A), A @ A.T, atol=1e-10)
    assert_allclose(blas.inner_products(A[1:], B), A[1:] @ B.T, atol=1e-10)
