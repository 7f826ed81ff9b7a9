"""What a whole process pays: starting up, and many solves in a row."""

import compileall
import gc
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import fastiht
from benches.timing import private_bytes
from fastiht import datasets, onebit

_SCRIPT = """
import numpy as np
generator = np.random.default_rng(0)
X = generator.standard_normal((200, 256))
y = X[:, :10].sum(axis=1) + generator.standard_normal(200)
"""
_OURS = _SCRIPT + "import fastiht; fastiht.solve_sparse(X, y, 10)"
_SKGLM = _SCRIPT + "import skglm; skglm.MCPRegression(alpha=0.1).fit(X, y)"
_OMP = _SCRIPT + (
    "from sklearn.linear_model import OrthogonalMatchingPursuit as OMP;"
    "OMP(n_nonzero_coefs=10).fit(X, y)"
)

_SOLVES = 10_000


def start_up(_):
    """Whole processes, which take turns. The script imports its library and solves at 200 × 256."""
    compileall.compile_dir(Path(fastiht.__file__).parent, quiet=1)  # as pip does on installing
    yield "Process", "Seconds", "Against", "Its seconds", "Ratio"
    for name, ours, other, theirs, turns, cold in [
        ("`import fastiht`", "import fastiht", "`import numba, scipy.linalg`", None, 15, False),
        ("The script, with an empty cache", _OURS, "skglm", _SKGLM, 3, True),
        ("The script, run again", _OURS, "scikit-learn's OMP", _OMP, 7, False),
    ]:
        codes = ours, theirs or other.strip("`")
        runs = [[_process_seconds(code, cold) for code in codes] for _ in range(turns)]
        first, second = map(statistics.median, zip(*runs, strict=True))
        yield name, first, other, second, first / second


def endurance(options):
    """Solves of six kinds in turn, in one process. Each X is new, and most need threads."""
    yield "Solves", "Private memory, MB", "Threads", "Python objects"
    for count in range(_SOLVES + 1):
        _solve(count, options.seed + count)
        if count in (100, 1000, _SOLVES // 2, _SOLVES):
            gc.collect()
            threads = len(os.listdir("/proc/self/task"))
            yield count, round(private_bytes() / 1e6), threads, len(gc.get_objects())


def _process_seconds(code, cold):
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | ({"NUMBA_CACHE_DIR": folder} if cold else {})
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", code], env=environment, check=True)
        return time.perf_counter() - start


def _solve(count, seed):
    X, y, _ = datasets.make_sparse(150 + seed % 50, 1800, 4, seed=seed)
    if count % 6 == 5:
        return fastiht.complete_matrix(X[:20, :2] @ X[:2, :30], 2)
    return [
        lambda: fastiht.solve_sparse(X, y, 4),
        lambda: fastiht.solve_sparse(X, y > 0, 4, loss="logistic"),
        lambda: fastiht.iht(X, y, 4),
        lambda: fastiht.sparse_path(X, y, 6),
        lambda: onebit.passive(X, y > 0),
    ][count % 6]()


SECTIONS = [start_up, endurance]
