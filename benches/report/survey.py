"""Every public call on inputs drawn from a seed, beside its best peer and its floor."""

import re
import statistics
import tempfile
import zlib
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

import fastiht
from benches.problems import LINK, odd, relative_error, sparse_problem, unit_signal, write_plink
from benches.report import peers, storage
from benches.report.cells import REFERENCE, Cell, fit_cell, svd_cell, warm
from fastiht import datasets, onebit, reference
from fastiht._inputs.complex_values import is_complex
from fastiht.designs import as_design

_COLUMNS = ("Cell", "Input", "ms", "× floor", "Best peer", "Lead", "Its loss")
_FAST = ("Fast: lead", "Fast: loss")
_LOOP = 1000


def survey(options):
    """The best peer is the quickest that reaches our loss, or else the one with the least loss."""
    yield (*_COLUMNS, *_FAST)
    groups = defaultdict(list)
    for name in filter(re.compile(options.match).search, CELLS):
        cell = CELLS[name](np.random.default_rng([options.seed, zlib.crc32(name.encode())]))
        row = _measure(cell._replace(peers=dict) if options.alone else cell)
        yield name, cell.input, *row
        groups[name.partition(":")[0]].append(row)
        del cell
    everything = [row for rows in groups.values() for row in rows]
    for name, rows in [*groups.items(), ("all", everything)]:
        floor = _mean([over_floor for _, over_floor, *_ in rows if over_floor])
        for kind, is_reference in ("peers", False), (REFERENCE, True):
            leads = [r[3] for r in rows if r[2] and (r[2] == REFERENCE) == is_reference]
            if len(leads) > 1:
                label = f"{len(leads)} cells, least lead {min(leads):.2g}"
                yield f"**{name}**", label, None, floor, kind, _mean(leads), None, None, None


def _mean(ratios):
    return statistics.geometric_mean(ratios) if ratios else None


def _measure(cell):
    ours, *others = cell.entries(hurried=True)
    row, matched = [1e3 * ours.seconds] + [None] * 6, [e for e in others if e.reaches(ours)]
    if cell.X is not None and (sweeps := getattr(ours.answer, "n_sweeps", 0)):
        design = as_design(cell.X, stack=True, real_form=is_complex(cell.X))
        sweep = partial(design.sweep, np.ones((1, design.shape[0]), design.dtype))
        row[1] = ours.seconds / sweeps / warm(sweep)[0]
    if peer := min(matched or others, key=lambda e: e.seconds if matched else e.loss, default=None):
        row[2:5] = peer.name, peer.seconds / ours.seconds, cell.loss and peer.loss_over(ours)
        fast = cell.fast and cell.entry("fast", *warm(cell.fast))
        if fast and (fast.seconds < ours.seconds / 1.5 or not fast.reaches(ours)):
            row[5:] = peer.seconds / fast.seconds, fast.loss_over(ours)
    return row


def _fit(generator, n, d, k, *, asked=1.0, spread=1.4, **options):
    n, d = odd(generator, n, spread), odd(generator, d, spread)
    k = k if k in (1, 1000) else round(k * 1.25 ** generator.uniform(-1, 1))
    problem = sparse_problem(
        generator, n, d, k, **{"order": generator.choice(["C", "F"])} | options
    )
    return fit_cell(problem._replace(k=round(asked * problem.k)), "" if asked == 1 else f" of {k}")


def _loop(generator, n, d, k):
    """A simulation study, with a new X for each solve."""
    n, d = odd(generator, n), odd(generator, d)
    Xs, ys, *_ = zip(*(sparse_problem(generator, n, d, k) for _ in range(_LOOP)), strict=True)

    def each(solve, **options):
        return lambda Xs=Xs: [solve(X, y, k, **options) for X, y in zip(Xs, ys, strict=True)]

    def loss(fits):
        fitted = [X @ fit.coef for X, fit in zip(Xs, fits, strict=True)]
        return np.square(np.subtract(fitted, ys)).sum() / np.square(ys).sum()

    rivals = {"`orthogonal_mp`": (Xs, each(peers.omp)), "abess": (Xs, each(peers.abess))}
    ours, fast = (each(fastiht.solve_sparse, search=search) for search in ("auto", "fast"))
    return Cell(f"{_LOOP} of {n} × {d}, k = {k}", None, ours, rivals.copy, loss, fast)


def _stack(generator, solver, side, rank):
    shape = odd(generator, side), odd(generator, side)
    n, seed = 4 * rank * sum(shape), int(generator.integers(2**32))
    X, y, _ = datasets.make_low_rank(n, shape, rank, link=LINK, seed=seed)
    return Cell(
        "{} × {} × {}, rank {}".format(n, *shape, rank),
        X,
        partial(solver, X, y, rank, link=LINK),
        lambda: {REFERENCE: (X, lambda X: reference.iht(X, y, rank, link=LINK))},
        lambda result: result.loss / np.mean(y * y),
    )


def _svd(generator, side, rank):
    m1, m2 = odd(generator, side), odd(generator, side)
    left, right = (generator.standard_normal((m, 4 * rank)) for m in (m1, m2))
    A = left / np.arange(1, 4 * rank + 1) @ right.T + generator.normal(0, 0.02, (m1, m2))
    return svd_cell(A, rank)


def _completion(generator, side, rank):
    """PyProximal has another objective, so it is scored by whether it finds the matrix to 1%."""
    m1, m2 = odd(generator, side), odd(generator, side)
    truth = generator.standard_normal((m1, rank)) @ generator.standard_normal((rank, m2))
    observed = np.where(generator.random(truth.shape) < 0.4, truth, np.nan)

    def error(answer):
        return max(0.01, relative_error(getattr(answer, "coef", answer), truth))

    def rivals():
        return peers.for_completion(observed, [3e-3 * np.linalg.norm(truth, 2)], error, float)[0]

    call = partial(fastiht.complete_matrix, observed, rank)
    return Cell(f"{m1} × {m2}, rank {rank}", None, call, rivals, error)


def _querying(generator, solver, **options):
    d = odd(generator, 1000)
    oracle = partial(onebit.measure, signal=unit_signal(d, 10, generator), flip=0.1, seed=generator)
    return Cell(f"d = {d}", None, partial(solver, oracle, d, seed=0, **options))


def _plink(generator):
    n, d = odd(generator, 2000) // 4 * 4, odd(generator, 50_000)
    folder = tempfile.TemporaryDirectory()
    write_plink(Path(folder.name, "study"), n, d, generator)
    return Cell(f"{n} × {d}", None, lambda: fastiht.read_plink(Path(folder.name, "study")))


def _generated(generator):
    n, d = odd(generator, 1000), odd(generator, 5000)
    rival = (None, lambda _: np.random.default_rng(0).standard_normal((n, d)))
    return Cell(
        f"{n} × {d}", None, partial(datasets.make_sparse, n, d, 10), lambda: {REFERENCE: rival}
    )


def _cell(n, d, k, **options):
    return partial(_fit, n=n, d=d, k=k, **options)


CELLS = {
    "size: tiny": _cell(50, 100, 3, spread=1.02),
    "size: 0.5 MB": _cell(150, 400, 6),
    "size: 4 MB": _cell(300, 1700, 12),
    "size: 20 MB, float32": _cell(700, 7000, 20, dtype=np.float32),
    "size: 40 MB, tall": _cell(10_000, 500, 20),
    "size: 100 MB, square": _cell(3500, 3500, 40),
    "size: 200 MB, few rows": _cell(300, 80_000, 8),
    "size: 400 MB, float32, C": _cell(2500, 40_000, 40, dtype=np.float32, order="C"),
    "size: 400 MB, F": _cell(2500, 20_000, 40, order="F"),
    "size: 4 GB": _cell(5000, 100_000, 40, spread=1.02),
    **{f"k: {k}": _cell(max(500, 12 * k), 6000, k) for k in (1, 3, 10, 30, 100, 300)},
    "k: 1000": _cell(7000, 10_000, 1000, spread=1.1),
    **{f"noise: SNR {snr:g}": _cell(1000, 6000, 20, snr=snr) for snr in (0.5, 2, 100)},
    "noise: none": _cell(1000, 6000, 20, snr=np.inf),
    "asked: 3k, small": _cell(150, 400, 6, asked=3),
    "asked: 3k": _cell(1000, 6000, 20, asked=3),
    "asked: k / 3, small": _cell(150, 400, 12, asked=1 / 3),
    "asked: k / 3": _cell(1000, 6000, 30, asked=1 / 3),
    **{
        f"columns: {columns}{size}": _cell(*shape, columns=columns)
        for columns in ("equicorrelated", "low rank plus noise", "Toeplitz")
        for size, shape in ((", small", (150, 400, 6)), ("", (1200, 8000, 25)))
    },
    **{
        f"term: {term}": _cell(1000, 6000, 16, term=term)
        for term in (
            *("intercept", "weights", "covariates", "groups", "positive", "l2"),
            *("logistic", "poisson", "tanh", "user"),
        )
    },
    **{
        f"term: {term}, Toeplitz": _cell(1000, 6000, 16, term=term, columns="Toeplitz")
        for term in ("groups", "positive", "logistic")
    },
    "loop: tiny": partial(_loop, n=50, d=100, k=3),
    "loop: small": partial(_loop, n=100, d=250, k=6),
    **storage.CELLS,
    **{
        f"{solver.__name__}: stack, {size}": partial(_stack, solver=solver, side=side, rank=rank)
        for solver in (fastiht.solve_low_rank, fastiht.iht)
        for size, side, rank in (("small", 16, 2), ("large", 70, 4))
    },
    "randomized_svd: small": partial(_svd, side=200, rank=5),
    "randomized_svd: large": partial(_svd, side=2000, rank=15),
    "complete_matrix: small": partial(_completion, side=80, rank=3),
    "complete_matrix: large": partial(_completion, side=400, rank=8),
    "adaptive": partial(_querying, solver=onebit.adaptive, k=10, flip=0.1, stages=3, n_start=500),
    "active": partial(_querying, solver=onebit.active, budget=600),
    "read_plink": _plink,
    "make_sparse": _generated,
}
SECTIONS = [survey]
