"""The pool runs each task once, within its limits."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastiht
from fastiht._kernels import blas, pool
from fastiht._kernels.quota import cpu_quota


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


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ("0::/a", {"b/cpu.max": "100000 100000"}, np.inf),
        ("2:cpu:/docker/c", {"cpu/cpu.cfs_quota_us": "10", "cpu/cpu.cfs_period_us": "100"}, 1),
        ("2:cpu:/\n0::/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, np.inf),
    ],
)
def test_the_quota_of_a_control_group(tmp_path, groups, files, cores):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": groups, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cpu_quota(tmp_path) == cores
    assert cpu_quota(tmp_path / "another system") == np.inf


def test_threads_follow_the_quota(monkeypatch):
    monkeypatch.setattr(pool, "cpu_quota", lambda: 1)
    assert pool.thread_count() == 1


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


@pytest.mark.parametrize("shape", [(3, 5000), (70, 333), (1100, 9)])
def test_split_products_match_numpy(shape, monkeypatch):
    monkeypatch.setattr(pool, "SERIAL_ENTRIES", 10)
    A, B = np.random.default_rng(0).standard_normal((2, *shape))
    assert_allclose(blas.inner_products(A, A), A @ A.T, atol=1e-10)
    assert_allclose(blas.inner_products(A[1:], B), A[1:] @ B.T, atol=1e-10)
