"""One-bit recovery: its error beside the paper's methods, and its speed beside NumPy."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

import fastiht
from benches.onebit import FLIP, SHAPES
from benches.problems import relative_error, sign_problem, unit_signal
from benches.report.cells import warm
from benches.timing import peak_bytes, seconds
from fastiht import onebit

TRIALS = 100
CASES = {
    "No noise": {},
    "5% flips": {"flip": 0.05},
    "10% flips": {"flip": 0.1},
    "σ = 0.3 before the sign": {"noise": 0.3},
    "10% flips, columns with mean 0.3": {"flip": 0.1, "mean": 0.3},
    "25% flips": {"flip": 0.25},
    "10% flips, k = 30": {"flip": 0.1, "k": 30},
    "10% flips, entries that fall as 1/j": {"flip": 0.1, "power": 1},
}


def signs(options):
    """Mean error of the unit vector over 100 trials, at d = n = 1000 and k = 10."""
    yield "Case", "`recover`, not told k", "`passive`", "`convex`", "`biht`", "`biht`, ℓ₂"
    trials = [(options.seed, trial) for trial in range(TRIALS)]
    for name, case in CASES.items():
        yield name, *np.mean([_errors(seed, **case) for seed in trials], axis=0)


def active(options):
    """The same for `active`, which chooses its queries."""
    trials = [(options.seed, trial) for trial in range(TRIALS)]
    yield "`active`", "Queries used", "Mean error", "Largest error", "Seconds"
    for budget, label in [
        (500, "10% flips"),
        (1000, "10% flips"),
        (1000, "σ = 0.3 before the sign"),
    ]:
        runs = np.array([_active(seed, budget, CASES[label]) for seed in trials])
        queries, error, spent = runs.mean(axis=0)
        yield f"{label}, budget {budget}", queries, error, runs[:, 1].max(), spent


def seeded(options):
    """One pass over a `GaussianDesign` of the wide size, beside NumPy drawing as many entries."""
    yield "Call", "fastiht, ms", "`Generator`", "Its time, ms", "Ratio"
    X = fastiht.GaussianDesign(*SHAPES["wide"][:2], options.seed)
    y = onebit.measure(X, dense := np.linspace(-1, 1, X.shape[1]))
    for function, vector in (onebit.measure, dense), (onebit.passive, y):
        ours = warm(partial(function, X, vector))[0]
        for dtype, threads in [("float64", 1), ("float32", 1), ("float32", 2)]:
            draw = partial(_draw_in_blocks, *X.shape, vector.astype(dtype), vector is y, threads)
            theirs, setting = seconds(draw, 2)[0], f"{dtype}, {threads} thread"
            yield f"`{function.__name__}`", 1e3 * ours, setting, 1e3 * theirs, theirs / ours


def million(options):
    """`recover` on a GaussianDesign with d = 1,000,000, n = 20,000, k = 50 and 5% flips."""
    yield "Error", "Sweeps", "Seconds", "Peak memory, MB", "`measure`, ms"
    for seed in options.seeds:
        X = fastiht.GaussianDesign(20_000, 10**6, seed)
        signal = unit_signal(10**6, 50, np.random.default_rng(seed))
        measuring, y = seconds(partial(onebit.measure, X, signal, flip=FLIP, seed=seed))
        spent, result = seconds(partial(onebit.recover, X, y))
        peak = peak_bytes(partial(onebit.recover, X, y), warm=True) / 1e6
        yield relative_error(result.coef, signal), result.n_sweeps, spent, peak, 1e3 * measuring


def _errors(seed, k=10, power=0, **case):
    X, y, signal = sign_problem(1000, 1000, k, seed, **case)
    if power:
        signal = np.arange(1.0, 1001) ** -power * y
        signal /= np.linalg.norm(signal)
        y = onebit.measure(X, signal, seed=seed[1], **case)
    results = [onebit.recover(X, y), onebit.passive(X, y, k), onebit.convex(X, y, k)]
    results += [onebit.biht(X, y, k, loss=loss) for loss in ("l1", "l2")]
    return [relative_error(result.coef, signal) for result in results]


def _active(seed, budget, noise):
    generator = np.random.default_rng(seed)
    signal, start = unit_signal(1000, 10, generator), time.perf_counter()
    oracle = partial(onebit.measure, signal=signal, seed=generator, **noise)
    result = onebit.active(oracle, 1000, budget, seed=generator)
    return result.n_queries, relative_error(result.coef, signal), time.perf_counter() - start


def _draw_in_blocks(n, d, vector, transposed, threads, height=4):
    """Multiply by a Gaussian matrix that is drawn a few rows at a time, which stay in cache."""

    def part(number):
        generator, block = np.random.default_rng(number), np.empty((height, d), vector.dtype)
        out = np.zeros(d if transposed else n, vector.dtype)
        for top in range(number * height, n, threads * height):
            generator.standard_normal(dtype=vector.dtype, out=block)
            if transposed:
                out += vector[top : top + height] @ block
            else:
                out[top : top + height] = block @ vector
        return out

    with ThreadPoolExecutor(threads) as pool:
        return sum(pool.map(part, range(threads)))


SECTIONS = [signs, active, seeded, million]
