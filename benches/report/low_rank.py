"""Low-rank sensing, the randomized SVD, and matrix completion."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np

import fastiht
from benches.compare import peers
from benches.compare.answers import DATA
from benches.low_rank import LINK, SENSING
from benches.measure import AtItsBest, header, ratio_of_times, relative_error, row, seconds
from fastiht import datasets, reference
from fastiht.designs import as_design


def sensing(seeds):
    """Against `reference.iht` with step 0.1, through `linear_cosine`. Medians over the seeds."""
    header("Problem", "Solver", "Sweeps", "Time (ms)", "Speed-up", "Loss, relative", "Difference")
    for label, (n, shape, rank) in SENSING.items():
        baseline = AtItsBest(partial(reference.iht, k=rank, step=0.1, link=LINK))
        runs = {"reference.iht": [], "iht": [], "solve_low_rank": []}
        for seed in seeds:
            X, y, _ = datasets.make_low_rank(n, shape, rank, link=LINK, seed=seed)
            timed = {"reference.iht": baseline(X, y)}
            for name, options in (("iht", {"step": 0.1}), ("solve_low_rank", {})):
                solve = partial(getattr(fastiht, name), X, y, rank, link=LINK, **options)
                solve()
                timed[name] = seconds(solve, 1)
            slowest, expected = timed["reference.iht"]
            for name, (time, result) in timed.items():
                gap, apart = result.loss / expected.loss - 1, abs(result.coef - expected.coef).max()
                runs[name].append((result.n_sweeps, 1e3 * time, slowest / time, gap, apart))
        for name, figures in runs.items():
            row(label, f"`{name}`", *np.median(figures, axis=0).tolist())

    X, y, coef = datasets.make_low_rank(*SENSING["100 × 100"], seed=seeds[0])
    flat, coef = X.reshape(len(X), -1), coef.ravel()
    fused = partial(as_design(flat).fused_sweep, coef, 0, y)
    ratio = 1 / ratio_of_times(fused, lambda: flat.T @ (flat @ coef - y))
    print(f"\nThe fused gradient is {ratio:.2f} times as fast as two BLAS products.")


def conditioning(seeds):
    """Noiseless 60 × 60 of rank 5, from three times its degrees of freedom, with `tol=1e-10`."""
    header("Condition number", "Most sweeps", "Largest error")
    for condition in (1, 100):
        runs = []
        for seed in seeds:
            draw = partial(datasets.make_low_rank, condition=condition, noise=0, seed=seed)
            X, y, coef = draw(3 * 5 * (60 + 60 - 5), (60, 60), 5)
            result = fastiht.solve_low_rank(X, y, 5, tol=1e-10)
            runs.append((result.n_sweeps, relative_error(result.coef, coef)))
        row(condition, *np.max(runs, axis=0).tolist())


def svd(seeds):
    """Within 0.1% of the least error. The warm call follows a random change of 1% in norm."""
    header("Side", "Rank", "Spectrum", "Best peer", "Its time (ms)", "Cold", "Warm", "Excess error")
    generator = np.random.default_rng(seeds[0])
    for side in (200, 1000, 2000):
        U, V = (np.linalg.qr(generator.standard_normal((side, side)))[0] for _ in "UV")
        for rank in (5, 20):
            gap = np.concatenate([np.linspace(2, 1, rank), np.linspace(0.05, 0, side - rank)])
            for label, s in (("gap", gap), ("1/j", 1 / np.arange(1, side + 1))):
                before, noise = U * s @ V.T, generator.standard_normal((side, side))
                A = before + 0.01 * np.linalg.norm(s) / side * noise
                row(side, rank, label, *_svd_figures(A, rank, fastiht.randomized_svd(before, rank)))


def completion(seeds):
    """Half of each matrix is hidden, and the error is relative on that half."""
    header("Matrix", "Solver", "Setting", "Error", "Time (s)")
    matrices = {"photograph": peers.load("skimage.data").camera() / 255}
    if DATA.is_dir():
        matrices["gasoline"] = np.load(DATA / "gasoline.npz")["X"]
    for name, truth in matrices.items():
        hidden = np.random.default_rng(seeds[0]).random(truth.shape) < 0.5
        _completion_rows(name, truth, hidden)
    print()
    # A process of its own, so that the peak memory is this problem's.
    code = f"from benches.compare.low_rank import huge; huge({seeds[0]})"
    subprocess.run([sys.executable, "-c", code], check=True)


def huge(seed):
    side = 100_000
    observed, (U, s, Vt) = datasets.make_completion(2 * 10**7, (side, side), 10, seed=seed)
    time, result = seconds(partial(fastiht.complete_matrix, observed, 10))
    # Unlike getrusage, this figure of Linux's leaves out the parent process.
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9
    rows, columns = np.random.default_rng(seed).integers(side, size=(2, 10**6))
    error = relative_error(result.predict(rows, columns), np.vecdot(U[rows] * s, Vt.T[columns]))
    print(
        f"100,000 × 100,000 of rank 10 from 2e7 entries: error {error:.1e} on unseen entries, "
        f"{result.n_sweeps} sweeps, {time:.1f} s, and {peak:.2f} GB for the whole process."
    )


def _svd_figures(A, rank, earlier):
    least = np.linalg.norm(np.linalg.svd(A, compute_uv=False)[rank:])

    def excess(factors):
        return np.linalg.norm(A - factors[0] * factors[1] @ factors[2]) / least - 1

    rivals = {name: AtItsBest(call)(A, rank)[0] for name, call in peers.svds(A, rank).items()}
    best = min(rivals, key=rivals.get)
    ours = [
        seconds(partial(fastiht.randomized_svd, A, rank, start=Vt)) for Vt in (None, earlier.Vt)
    ]
    speedups = [f"{rivals[best] / time:.1f}×" for time, _ in ours]
    return best, 1e3 * rivals[best], *speedups, float(max(excess(factors) for _, factors in ours))


def _completion_rows(name, truth, hidden):
    """Give each side its quickest setting that comes within 5% of the peer's least error."""
    observed, count = np.where(hidden, np.nan, truth), np.count_nonzero(~hidden)
    penalties = np.linalg.norm(truth, 2) * np.logspace(-2, -4.5, 6)

    def error(estimate):
        return relative_error(estimate[hidden], truth[hidden])

    traces = {p: peers.nuclear_norm_errors(observed, p, error) for p in penalties}
    goal = 1.05 * min(map(min, traces.values()))
    needed = {p: np.argmax(np.array(t) <= goal) + 1 for p, t in traces.items() if min(t) <= goal}
    penalty = min(needed, key=needed.get)
    time, estimate = AtItsBest(peers.nuclear_norm)(observed, penalty, needed[penalty])
    print_row = partial(row, name)
    print_row("PyProximal", "least error", goal / 1.05, "")
    print_row("PyProximal", f"{needed[penalty]} iterations", error(estimate), time)

    runs = []
    for rank in (12, 20, 30, 45):
        for penalty in penalties:
            for tol in (1e-2, 1e-3, 1e-4):
                options = {"nuclear": penalty / count, "tol": tol}
                time, result = seconds(
                    partial(fastiht.complete_matrix, observed, rank, **options), 0.02
                )
                setting = f"rank {rank}, `nuclear={penalty / count:.1e}`, `tol={tol}`"
                runs.append((setting, error(result.coef), time))
    print_row("fastiht", *min((run for run in runs if run[1] <= goal), key=lambda run: run[2]))
