"""Low-rank sensing, the randomized SVD, and matrix completion."""

import multiprocessing
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

import fastiht
from benches.problems import LINK, SENSING, real_data, relative_error
from benches.report import peers
from benches.report.cells import BESIDE, Cell, beside, svd_cell, warm
from benches.timing import AtItsBest, seconds
from fastiht import datasets, reference


def sensing(options):
    """`solve_low_rank` beside both `iht`s at step 0.1, through `linear_cosine`."""
    yield BESIDE
    for label, (n, shape, rank) in SENSING.items():
        draws = (datasets.make_low_rank(n, shape, rank, link=LINK, seed=s) for s in options.seeds)
        yield from beside(label, draws, partial(_sensing_cell, rank=rank))


def _sensing_cell(problem, rank):
    X, y, _ = problem
    steps = {"y": y, "k": rank, "step": 0.1, "link": LINK}
    others = {f"`{m.__name__}.iht`": (X, partial(m.iht, **steps)) for m in (fastiht, reference)}
    call = partial(fastiht.solve_low_rank, X, y, rank, link=LINK)
    return Cell("", X, call, others.copy, lambda result: result.loss)


def conditioning(options):
    """Noiseless 60 × 60 of rank 5, from three times its degrees of freedom, with `tol=1e-10`."""
    yield "Condition number", "Most sweeps", "Largest error"
    for condition in (1, 100):
        runs = []
        for seed in options.seeds:
            draw = partial(datasets.make_low_rank, condition=condition, noise=0, seed=seed)
            X, y, coef = draw(3 * 5 * (60 + 60 - 5), (60, 60), 5)
            result = fastiht.solve_low_rank(X, y, 5, tol=1e-10)
            runs.append((result.n_sweeps, relative_error(result.coef, coef)))
        yield condition, *np.max(runs, axis=0)


def svd(options):
    """Within 0.1% of the least error. The warm call follows a random change of 1% in norm."""
    yield "Side", "Rank", "Spectrum", "Best peer", "Its time (ms)", "Cold", "Warm", "Excess error"
    generator = np.random.default_rng(options.seed)
    for side in (200, 1000, 2000):
        U, V = (np.linalg.qr(generator.standard_normal((side, side)))[0] for _ in "UV")
        for rank in (5, 20):
            gap = np.concatenate([np.linspace(2, 1, rank), np.linspace(0.05, 0, side - rank)])
            for label, s in (("gap", gap), ("1/j", 1 / np.arange(1, side + 1))):
                before, noise = U * s @ V.T, generator.standard_normal((side, side))
                A = before + 0.01 * np.linalg.norm(s) / side * noise
                yield side, rank, label, *_svd_figures(A, rank, before)


def completion(options):
    """Half of each matrix is hidden, and the error is relative on that half."""
    yield "Matrix", "Solver", "Setting", "Error", "Time (s)"
    matrices = {"photograph": peers.load("skimage.data").camera() / 255}
    matrices |= {name: X for name, X, _ in real_data(["gasoline"])}
    for name, truth in matrices.items():
        hidden = np.random.default_rng(options.seed).random(truth.shape) < 0.5
        yield from _completion_rows(name, truth, hidden)


def huge(options):
    """100,000 × 100,000 of rank 10 from 2e7 noiseless entries, in a process of its own."""
    yield "Error on unseen entries", "Sweeps", "Seconds", "The process's peak, GB"
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        yield pool.apply(_huge, [options.seed])


def _huge(seed):
    side = 100_000
    observed, (U, s, Vt) = datasets.make_completion(2 * 10**7, (side, side), 10, seed=seed)
    time, result = seconds(partial(fastiht.complete_matrix, observed, 10))
    # Unlike getrusage, this figure of Linux's leaves out the parent process.
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9
    rows, columns = np.random.default_rng(seed).integers(side, size=(2, 10**6))
    error = relative_error(result.predict(rows, columns), np.vecdot(U[rows] * s, Vt.T[columns]))
    return error, result.n_sweeps, time, peak


def _svd_figures(A, rank, before):
    cold, *others = (cell := svd_cell(A, rank)).entries()
    started = cell.entry(
        "", *warm(partial(cell.call, start=fastiht.randomized_svd(before, rank).Vt))
    )
    least = np.linalg.norm(np.linalg.svd(A, compute_uv=False)[rank:]) / np.linalg.norm(A)
    best = min(others, key=lambda entry: entry.seconds)
    speedups = [best.seconds / entry.seconds for entry in (cold, started)]
    return best.name, 1e3 * best.seconds, *speedups, max(cold.loss, started.loss) / least - 1


def _completion_rows(name, truth, hidden):
    """Give each side its quickest setting that comes within 5% of the peer's least error."""
    observed, count = np.where(hidden, np.nan, truth), np.count_nonzero(~hidden)
    penalties = np.linalg.norm(truth, 2) * np.logspace(-2, -4.5, 6)

    def error(estimate):
        return relative_error(estimate[hidden], truth[hidden])

    rivals, goal = peers.for_completion(observed, penalties, error, lambda least: 1.05 * least)
    time, estimate = AtItsBest(rivals["PyProximal"][1])(observed)
    yield name, "PyProximal", f"least error {goal / 1.05:.3g}", error(estimate), time
    runs = []
    for rank, nuclear, tol in product((12, 20, 30, 45), penalties / count, (1e-2, 1e-3, 1e-4)):
        solve = partial(fastiht.complete_matrix, observed, rank, nuclear=nuclear, tol=tol)
        time, result = seconds(solve, 0.02)
        runs.append((f"rank {rank}, `{nuclear=:.1e}`, `{tol=}`", error(result.coef), time))
    yield name, "fastiht", *min((run for run in runs if run[1] <= goal), key=lambda run: run[2])


SECTIONS = [sensing, conditioning, svd, completion, huge]
