"""Low-rank sensing, and the randomized SVD."""

from collections import defaultdict
from functools import partial
from itertools import product

import numpy as np

import fastiht
from benches.problems import LINK, SENSING, odd, pauli_measurements, relative_error
from benches.report import peers
from benches.report.cells import BESIDE, Cell, beside, svd_cell, warm
from benches.timing import seconds
from fastiht import datasets, reference


def sensing(options):
    """`solve_low_rank` beside both `iht`s at step 0.1, through `linear_cosine`."""
    yield BESIDE
    generator = np.random.default_rng(options.seed)
    for label, (n, shape, rank) in SENSING.items():
        seeds = range(options.seed, options.seed + 3 * len(options.seeds))
        shapes = [[odd(generator, side, 1.15) for side in shape] for _ in seeds]
        draws = (
            datasets.make_low_rank(n * sum(sides) // sum(shape), sides, rank, link=LINK, seed=seed)
            for sides, seed in zip(shapes, seeds, strict=True)
        )
        yield from beside(f"near {label}", draws, partial(_sensing_cell, rank=rank))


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
    yield "Shape", "Rank", "Spectrum", "PROPACK (ms)", "scikit-learn (ms)", "Cold", "Warm", "Excess"
    generator = np.random.default_rng(options.seed)
    for size in (200, 1000, 2000):
        shape = odd(generator, 1.15 * size, 1.1), (side := odd(generator, 0.85 * size, 1.1))
        U, V = (np.linalg.qr(generator.standard_normal((m, side)))[0] for m in shape)
        for rank in (5, 20):
            gap = np.concatenate([np.linspace(2, 1, rank), np.linspace(0.05, 0, side - rank)])
            for label, s in (("gap", gap), ("1/j", 1 / np.arange(1, side + 1))):
                before, noise = U * s @ V.T, generator.standard_normal(shape)
                A = before + 0.01 * np.linalg.norm(s) / np.linalg.norm(noise) * noise
                yield "{} × {}".format(*shape), rank, label, *_svd_figures(A, rank, before)


def tomography(options):
    """A pure state of 5 qubits from 150 Paulis with 1,000 shots each, over 20 draws."""
    yield "Solver", "Mean error", "Least eigenvalue", "Time (ms)"
    solvers = {
        "fastiht": lambda X, y: fastiht.solve_low_rank(X, y, psd=True).coef,
        "fastiht, rank 1": lambda X, y: fastiht.solve_low_rank(X, y, 1, psd=True).coef,
        "Projected gradient, rank 1": partial(peers.projected_gradient, pure=True),
        "Projected gradient, trace 1": partial(peers.projected_gradient, pure=False),
    }
    draws = [pauli_measurements(5, 150, 1000, options.seed + draw) for draw in range(20)]
    for name, solve in solvers.items():
        runs = [(*seconds(partial(solve, X, y), 0.02, 0), state) for X, y, state in draws]
        errors = [np.linalg.norm(estimate - state) for _, estimate, state in runs]
        least = min(np.linalg.eigvalsh(estimate)[0] for _, estimate, _ in runs)
        yield name, np.mean(errors), least, 1e3 * np.median([run[0] for run in runs])


def unknown_rank(options):
    """Exact data with no rank given, from 3.5 times the degrees of freedom."""
    yield "Call", "Cases", "True rank", "Largest error"
    generator, runs = np.random.default_rng(options.seed), defaultdict(list)
    for rank, condition, seed in product((1, 3, 8), (1, 100), options.seeds):
        draw = {"condition": condition, "seed": seed}
        shape = odd(generator, 40), odd(generator, 40)
        X, y, coef = datasets.make_low_rank(
            7 * rank * sum(shape) // 2, shape, rank, noise=0, **draw
        )
        runs["`solve_low_rank`"].append((fastiht.solve_low_rank(X, y), coef, rank))
        shape = odd(generator, 400), odd(generator, 400)
        count = max(7 * rank // 2, 10) * sum(shape)  # fewer would leave some column empty
        observed, truth = datasets.make_completion(count, shape, rank, **draw)
        runs["`complete_matrix`"].append((fastiht.complete_matrix(observed), truth.toarray(), rank))
    for name, cases in runs.items():
        found = sum(result.factors.s.size == rank for result, _, rank in cases)
        yield name, len(cases), found, max(relative_error(r.coef, coef) for r, coef, _ in cases)


def _svd_figures(A, rank, before):
    cold, *others = (cell := svd_cell(A, rank)).entries()
    started = cell.entry(
        "", *warm(partial(cell.call, start=fastiht.randomized_svd(before, rank).Vt))
    )
    least = np.linalg.norm(np.linalg.svd(A, compute_uv=False)[rank:]) / np.linalg.norm(A)
    times = [1e3 * entry.seconds for entry in sorted(others)]
    speedups = [min(times) / 1e3 / entry.seconds for entry in (cold, started)]
    return *times, *speedups, max(cold.loss, started.loss) / least - 1


SECTIONS = [sensing, conditioning, unknown_rank, tomography, svd]
