"""Each kind of design at full size, and how time and memory grow."""

import tempfile
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np

import fastiht
from benches import problems
from benches.problems import relative_error
from benches.report.peers import load
from benches.timing import peak_bytes, private_bytes, seconds
from fastiht.designs import as_design

K = 50


def sparse_matrices(options):
    """20,000 × 200,000 at a density of 0.1%, with k = 50."""
    yield "Format", "True support", "Time, ms", "SciPy's `X.T @ y`, ms", "Ratio"
    for layout in ("csr", "csc"):
        runs = []
        for generator in map(np.random.default_rng, options.seeds):
            X = problems.sparse_matrix(20_000, 200_000, generator, layout=layout)
            solve, coef = _problem(X, generator)
            spent, result = seconds(solve)
            product = seconds(partial(X.T.dot, np.ones(20_000)))[0]
            runs.append((_found(result, coef), 1e3 * spent, 1e3 * product, spent / product))
        yield (layout.upper(), f"{sum(r[0] for r in runs)} of {len(runs)}", *np.median(runs, 0)[1:])


def operators(options):
    """Noiseless partial transforms with n = d / 8, and Gaussian nonzeros; the worst seed."""
    yield "Transform", "d", "k", "Products", "Error", "Seconds"
    for name, d, k in [("dct", 2**16, 500), ("fft", 2**16, 500), ("dct", 2**22, 32_000)]:
        runs = []
        for generator in map(np.random.default_rng, options.seeds):
            X = problems.PartialTransform(d // 8, d, generator, name)
            coef = np.sign(problems.signal(d, k, generator)) * generator.standard_normal(d)
            solve = partial(fastiht.solve_sparse, X, X @ coef, k)
            X.products = 0
            error = relative_error(solve().coef, coef)
            runs.append((X.products, error, seconds(solve)[0]))
        yield name.upper(), d, k, *np.max(runs, axis=0)


def files(options):
    """Files that the system has cached, with k = 50. Private memory is the whole process's."""
    yield "File", "True support", "Sweeps", "Seconds", "Sweep, ns an entry", "Private memory, MB"
    generator, dense = np.random.default_rng(options.seed), as_design(np.ones((2000, 20_000)))
    yield "float64 in memory", "", "", "", _sweep_rate(dense), ""
    del dense
    with tempfile.TemporaryDirectory() as folder:
        for dtype, n in [("float64", 7500), ("float16", 30_000), ("int8", 60_000)]:
            X = np.memmap(Path(folder, "X"), dtype, "w+", shape=(n, 100_000))
            for rows in np.split(X, n // 250):
                rows[:] = generator.integers(-100, 101, rows.shape, np.int8)
            X.flush()
            yield _file_row(f"6 GB of {dtype}, {n} × 100000", X, generator)
            del X, rows
        for missing in (0, 0.01):
            problems.write_plink(Path(folder, "study"), 10_000, 500_000, generator, missing)
            X = fastiht.read_plink(Path(folder, "study"))
            yield _file_row(f"PLINK, 10000 × 500000, {missing:.0%} missing", X, generator)
            del X


def dask(options):
    """4 GB, 10,000 × 50,000 with k = 50, persisted on a local cluster of two one-thread workers."""
    array, distributed = load("dask.array"), load("dask.distributed")
    yield "Chunks", "Seconds", "In memory", "Ratio", "Same answer and sweeps"
    local = partial(distributed.LocalCluster, host="127.0.0.1", dashboard_address=None)
    for chunks in ["auto", (625, -1), (-1, 3125), (2500, -1)]:
        lazy = array.random.default_rng(options.seed).standard_normal(
            (10_000, 50_000), chunks=chunks
        )
        solve = _problem(lazy.compute(), np.random.default_rng(options.seed))[0]
        (in_memory, expected), y = seconds(solve, 2), solve.args[1]
        del solve
        with local(n_workers=2, threads_per_worker=1) as cluster, distributed.Client(cluster):
            distributed.wait(X := lazy.persist())
            solve = partial(fastiht.solve_sparse, X, y, K, fit_intercept=True)
            solve()
            spent, result = seconds(solve, 3)
        same = np.allclose(result.coef, expected.coef) and result.n_sweeps == expected.n_sweeps
        yield f"{lazy.npartitions} of {lazy.chunksize}", spent, in_memory, spent / in_memory, same


def scaling(options):
    """A solve with k = 10 at 1000 × 10000, and the factors by which its costs then grow."""
    yield "Design", "ms", "MB beyond X", "10n: time", "10n: memory", "10d: time", "10d: memory"
    for kind in problems.KINDS:
        figures = []
        for n, d in [(1000, 10_000), (10_000, 10_000), (1000, 100_000)]:
            with tempfile.TemporaryDirectory() as folder:
                X, y, _ = problems.stored_problem(kind, n, d, 10, folder, options.seed)
                solve = partial(fastiht.solve_sparse, X, y, 10, fit_intercept=True)
                megabytes = peak_bytes(solve) / 1e6
                figures.append(np.array([1e3 * seconds(solve)[0], megabytes]))
        yield kind, *np.concatenate([figures[0], *(figures[1:] / figures[0])])


def _problem(X, generator):
    coef = problems.signal(X.shape[1], K, generator)
    y = problems.noisy(as_design(X).sparse_forward(coef), generator)
    (solve := partial(fastiht.solve_sparse, X, y, K, fit_intercept=True))()
    return solve, coef


def _found(result, coef):
    return np.array_equal(result.support, coef.nonzero()[0])


def _sweep_rate(design):
    (sweep := partial(design.adjoint, np.ones(design.shape[0])))()
    return 1e9 * seconds(sweep, 1)[0] / design.shape[0] / design.shape[1]


def _file_row(name, X, generator):
    solve, coef = _problem(X, generator)
    (spent, result), megabytes = seconds(solve), _peak_private_bytes(solve) / 1e6
    return name, _found(result, coef), result.n_sweeps, spent, _sweep_rate(as_design(X)), megabytes


def _peak_private_bytes(call):
    (worker := threading.Thread(target=call)).start()
    peak = 0
    while worker.is_alive():
        peak = max(peak, private_bytes())
        time.sleep(0.002)
    return peak


SECTIONS = [sparse_matrices, operators, files, dask, scaling]
