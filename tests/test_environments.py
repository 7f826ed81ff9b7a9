"""Forks, workers, read-only installations, caches and Ctrl-C. Each runs in a new process."""

import importlib.util
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import fastiht

PACKAGE = Path(fastiht.__file__).parent
PROBLEM = """
import fastiht
X, y, coef = fastiht.datasets.make_workload("medium")
def solve(_=None):
    return fastiht.solve_sparse(X, y, 20).support.tolist()
expected = coef.nonzero()[0].tolist()
"""
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork, signals and file modes")


@pytest.fixture
def run(tmp_path):
    def run_script(*parts, **environment):
        script = tmp_path / "script.py"
        script.write_text("\n".join(map(textwrap.dedent, parts)))
        environment = {**os.environ, "PYTHONPATH": str(PACKAGE.parent), **environment}
        done = subprocess.run(
            [sys.executable, script], env=environment, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.split()

    return run_script


@posix
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_pool_of_processes_after_a_solve(run, method):
    script = f"""
    import multiprocessing
    if __name__ == "__main__":
        solve()
        with multiprocessing.get_context({method!r}).Pool(2) as pool:
            print(pool.map(solve, range(4)) == [expected] * 4)
    """
    assert run(PROBLEM, script) == ["True"]


def test_joblib_workers_on_a_read_only_memory_map(run):
    script = """
    from joblib import Parallel, delayed
    results = Parallel(2)(delayed(fastiht.solve_sparse)(X, y, 20) for _ in range(3))
    print(all(result.support.tolist() == expected for result in results))
    """
    assert run(PROBLEM, script) == ["True"]


def test_a_solve_while_the_interpreter_exits(run):
    assert run(PROBLEM, "import atexit; atexit.register(lambda: print(solve() == expected))") == [
        "True"
    ]


@pytest.mark.skipif(not importlib.util.find_spec("jax"), reason="JAX is not installed")
def test_a_sharded_array_of_jax(run):
    script = """
    import jax
    from fastiht.designs.device import DeviceArray
    shards = jax.NamedSharding(jax.make_mesh((4,), ["rows"]), jax.sharding.PartitionSpec("rows"))
    stored, X = X, jax.device_put(X, shards)
    print(solve() == expected)
    jax.config.update("jax_enable_x64", True)
    X = DeviceArray(jax.device_put(stored, shards))  # as on GPUs
    print(solve() == expected)
    """
    four = {"XLA_FLAGS": "--xla_force_host_platform_device_count=4", "JAX_PLATFORMS": "cpu"}
    assert run(PROBLEM, script, **four) == ["True", "True"]


def test_numba_num_threads_limits_the_pool(run):
    script = "import threading; solve(); print(threading.active_count())"
    assert run(PROBLEM, script, NUMBA_NUM_THREADS="1") == ["1"]


def test_seeded_entries_are_the_same_on_a_processor_with_no_simd_extensions(run, tmp_path):
    script = """
    import fastiht, zlib
    print(zlib.crc32(fastiht.GaussianDesign(999, 300, 5).toarray().tobytes()))
    """
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    assert run(script) == run(script, NUMBA_CACHE_DIR=str(tmp_path), **generic)


def test_neither_importing_nor_a_second_process_compiles(run, tmp_path):
    script = """
    from numba.core.event import install_recorder
    with install_recorder("numba:compile") as importing:
        import fastiht
    with install_recorder("numba:compile") as solving:
        X, y, _ = fastiht.datasets.make_workload("small", link="tanh")
        fastiht.solve_sparse(X, y, 12, link="tanh")
        fastiht.iht(X, y, 10, link="tanh")
        fastiht.solve_low_rank(X, y, 1, shape=(2, 128))
        fastiht.complete_matrix(X, 1).predict(0, 0)
        fastiht.onebit.recover(fastiht.GaussianDesign(200, 50), y > 0)
    print(len(importing.buffer), bool(solving.buffer))
    """
    cache = str(tmp_path / "cache")
    assert run(script, NUMBA_CACHE_DIR=cache) == ["0", "True"]
    assert run(script, NUMBA_CACHE_DIR=cache) == ["0", "False"]


def test_a_damaged_cache_is_compiled_again_and_mended(run, tmp_path):
    script = """
    import fastiht
    from numba.core.event import install_recorder
    with install_recorder("numba:compile") as compiling:
        print(fastiht.iht([[1, 2]], [4], 1).coef[1])
    print(bool(compiling.buffer))
    """
    cache = {"NUMBA_CACHE_DIR": str(tmp_path)}
    for pattern, kept in [("*.none", 0), ("*.nbi", 0), ("*.nbc", 99)]:
        for path in tmp_path.rglob(pattern):
            path.write_bytes(path.read_bytes()[:kept])
        assert run(script, **cache) == ["2.0", "True"]
    assert run(script, **cache) == ["2.0", "False"]


@posix
def test_an_installation_with_nowhere_to_write(run, tmp_path):
    # File modes do not bind root, so a plain file blocks each place where a cache could go.
    copy = shutil.copytree(PACKAGE, tmp_path / "site/fastiht", ignore=lambda *_: ["__pycache__"])
    blocker = copy / "_kernels/__pycache__"
    blocker.touch()
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocker / "no"))
    script = "import fastiht; print(fastiht.__file__, *fastiht.iht([[1, 2]], [4], 1).coef)"
    printed = run(script, PYTHONPATH=str(copy.parent), **nowhere)
    assert printed == [str(copy / "__init__.py"), "0.0", "2.0"]


@posix
@pytest.mark.parametrize(
    "endless",
    [
        "fastiht.iht(X, y, 20, tol=0, max_iter=10**9)",
        "fastiht.solve_sparse(X[:60, :40], X[:60, -1], 18, search='exact')",
        "fastiht.solve_sparse(X, y, 300)",
        "fastiht.solve_low_rank(X, y, 2, shape=(50, 100), tol=0)",
        "fastiht.complete_matrix(X, 20, tol=0)",
        "fastiht.onebit.recover(fastiht.GaussianDesign(500, 10**7), y > 0)",
    ],
)
def test_ctrl_c_stops_a_solve_and_the_next_one_works(run, endless):
    script = f"""
    import signal
    solve()
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.5)
    try:
        while True:
            {endless}
    except KeyboardInterrupt:
        print(solve() == expected)
    """
    assert run(PROBLEM, script) == ["True"]
