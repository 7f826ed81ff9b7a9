"""The calls that take no design, or a stack of matrices."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import fastiht
from benches.compare import peers
from benches.designs import write_plink
from benches.onebit import unit_signal
from benches.survey.timing import REFERENCE, Cell, odd
from fastiht import datasets, onebit, reference


def _stack(generator, solver, side, rank):
    shape = odd(generator, side), odd(generator, side)
    n, seed = 4 * rank * sum(shape), int(generator.integers(2**32))
    X, y, _ = datasets.make_low_rank(n, shape, rank, link="linear_cosine", seed=seed)
    return Cell(
        "{} × {} × {}, rank {}".format(n, *shape, rank),
        X,
        partial(solver, X, y, rank, link="linear_cosine"),
        lambda: {REFERENCE: (X, lambda X: reference.iht(X, y, rank, link="linear_cosine"))},
        lambda result: result.loss / np.mean(y * y),
    )


def _svd(generator, side, rank):
    m1, m2 = odd(generator, side), odd(generator, side)
    left, right = (generator.standard_normal((m, 4 * rank)) for m in (m1, m2))
    A = left / np.arange(1, 4 * rank + 1) @ right.T + generator.normal(0, 0.02, (m1, m2))

    def rivals():
        return {name: (A, partial(solve, rank=rank)) for name, solve in peers.svds(A, rank).items()}

    def loss(factors):
        return np.linalg.norm(A - factors[0] * factors[1] @ factors[2]) / np.linalg.norm(A)

    call = partial(fastiht.randomized_svd, A, rank)
    return Cell(f"{m1} × {m2}, rank {rank}", A, call, rivals, loss)


def _completion(generator, side, rank):
    """PyProximal has another objective, so it is scored by whether it finds the matrix to 1%."""
    m1, m2 = odd(generator, side), odd(generator, side)
    truth = generator.standard_normal((m1, rank)) @ generator.standard_normal((rank, m2))
    observed = np.where(generator.random(truth.shape) < 0.4, truth, np.nan)

    def error(answer):
        return np.linalg.norm(getattr(answer, "coef", answer) - truth) / np.linalg.norm(truth)

    def rivals():
        penalty = 3e-3 * np.linalg.norm(truth, 2)
        errors = np.array(peers.nuclear_norm_errors(observed, penalty, error))
        needed = int(np.argmax(errors <= max(0.01, errors.min()))) + 1
        return {"PyProximal": (observed, lambda X: peers.nuclear_norm(X, penalty, needed))}

    return Cell(
        f"{m1} × {m2}, rank {rank}",
        None,
        partial(fastiht.complete_matrix, observed, rank),
        rivals,
        lambda answer: max(0.01, error(answer)),
    )


def _querying(generator, solver, **options):
    d = odd(generator, 1000)
    oracle = partial(onebit.measure, signal=unit_signal(d, 10, generator), flip=0.1, seed=generator)
    return Cell(f"d = {d}", None, partial(solver, oracle, d, seed=0, **options))


def _plink(generator):
    n, d, folder = (
        odd(generator, 2000) // 4 * 4,
        odd(generator, 50_000),
        tempfile.TemporaryDirectory(),
    )
    write_plink(Path(folder.name, "study"), n, d, generator)
    return Cell(f"{n} × {d}", None, lambda: fastiht.read_plink(Path(folder.name, "study")))


def _generated(generator):
    n, d = odd(generator, 1000), odd(generator, 5000)
    rival = (None, lambda _: np.random.default_rng(0).standard_normal((n, d)))
    return Cell(
        f"{n} × {d}", None, partial(datasets.make_sparse, n, d, 10), lambda: {REFERENCE: rival}
    )


CELLS = {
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
