"""One-bit recovery: its error beside the paper's methods, and its speed beside NumPy."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

import fastiht
from benches.measure import (
    AtItsBest,
    header,
    peak_bytes,
    ratio_of_times,
    relative_error,
    row,
    seconds,
)
from benches.onebit import FLIP, SHAPES, sign_problem, unit_signal
from fastiht import onebit, reference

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


def accuracy(seeds):
    """Mean error of the unit vector over 100 trials, at d = n = 1000 and k = 10."""
    header("Case", "`recover`, not told k", "`passive`", "`convex`", "`biht`", "`biht`, ℓ₂")
    trials = [(seeds[0], trial) for trial in range(TRIALS)]
    for name, case in CASES.items():
        row(name, *np.mean([_errors(seed, **case) for seed in trials], axis=0).tolist())
    print()
    header("`active`", "Queries used", "Mean error", "Largest error", "Seconds")
    for budget, noise in [(500, {"flip": 0.1}), (1000, {"flip": 0.1}), (1000, {"noise": 0.3})]:
        runs = np.array([_active(seed, budget, noise) for seed in trials])
        (queries, error, spent), name = runs.mean(axis=0).tolist(), f"{noise}, budget {budget}"
        row(name, queries, error, float(runs[:, 1].max()), spent)


def speed(seeds):
    """Times with 5% flips. The reference has its best order and thread count."""
    header("Call", "fastiht, ms", "Against", "Its time, ms", "Ratio")
    n, d, k = SHAPES["wide"]
    seeded, dense = fastiht.GaussianDesign(n, d, seeds[0]), np.linspace(-1, 1, d)
    X, y, _ = sign_problem(n, d, k, seeds[0], flip=FLIP)
    onebit.passive(seeded, onebit.measure(seeded, dense))  # compile
    for name, call, transposed in [
        ("`measure`, seeded", partial(onebit.measure, seeded, dense), False),
        ("`passive`, seeded", partial(onebit.passive, seeded, y), True),
    ]:
        for dtype, threads in [("float64", 1), ("float32", 1), ("float32", 2)]:
            vector = (y if transposed else dense).astype(dtype)
            theirs = seconds(partial(_draw_in_blocks, n, d, vector, transposed, threads), 2)[0]
            _compare(name, seconds(call, 1)[0], f"`Generator`, {dtype}, {threads} thread", theirs)
    signs = y.astype(float)
    for order in "CF":
        A = np.asarray(X, order=order)
        ours = partial(onebit.passive, A, y)
        spent, ratio = seconds(ours)[0], ratio_of_times(ours, partial(np.matmul, A.T, signs))
        _compare(f"`passive`, {order} order", spent, "`X.T @ y`", spent / ratio)
    theirs = AtItsBest(reference.biht)(X, y, k)[0]
    for order in "CF":
        ours = seconds(partial(onebit.biht, np.asarray(X, order=order), y, k), 2)[0]
        _compare(f"`biht`, {order} order", ours, "`reference.biht`", theirs)
    _compare("`recover`", seconds(partial(onebit.recover, X, y), 1)[0], "`reference.biht`", theirs)
    problems = [sign_problem(*SHAPES["square"], seed, flip=FLIP)[:2] for seed in seeds]
    theirs = np.mean([AtItsBest(reference.biht)(X, y, 10)[0] for X, y in problems])
    ours = np.mean([seconds(partial(onebit.recover, X, y))[0] for X, y in problems])
    _compare("`recover`, d = n = 1000", ours, "`reference.biht`", theirs)


def million(seeds):
    """`recover` on a GaussianDesign with d = 1,000,000, n = 20,000, k = 50 and 5% flips."""
    header("Error", "Sweeps", "Seconds", "Peak memory, MB", "`measure`, ms")
    for seed in seeds:
        X = fastiht.GaussianDesign(20_000, 10**6, seed)
        signal = unit_signal(10**6, 50, np.random.default_rng(seed))
        measuring, y = seconds(partial(onebit.measure, X, signal, flip=FLIP, seed=seed))
        spent, result = seconds(partial(onebit.recover, X, y))
        peak = peak_bytes(partial(onebit.recover, X, y), warm=True) / 1e6
        row(relative_error(result.coef, signal), result.n_sweeps, spent, peak, 1e3 * measuring)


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


def _compare(name, ours, other, theirs):
    row(name, 1e3 * float(ours), other, 1e3 * float(theirs), float(theirs / ours))
