"""Varied hard problems for the ablation, by solver family.

Each family yields a kind of problem, a call, and the true signal or None.
"""

from functools import partial
from itertools import product

import numpy as np
from scipy.sparse.linalg import aslinearoperator

import fastiht
from benches import problems
from benches.problems import odd, real_data, sparse_problem
from benches.report import peers
from fastiht import datasets, onebit

_RANDOM = ("independent", "Toeplitz", "close", "shuffled", "equicorrelated", "strong factors")
_COLUMNS = (*_RANDOM, "rare", "peaks", "steps", "decays")
_TERMS = ("logistic", "poisson", "huge counts", "tanh", "exp", "positive", "groups", "complex")
# The first is gathered whole, the second only for a search, and the third never.
_SIZES = ((50, 150, 7), (200, 1500, 14), (400, 5000, 20))


def _draw(generator, size, columns, term="none"):
    n, d, k = (odd(generator, side) for side in size)
    k = generator.choice([2, 3, k // 2]) if term in ("logistic", "poisson") else k
    snr, pairs = generator.choice([3, 30, 1000]), term == "none" and generator.random() < 0.3
    return sparse_problem(generator, n, d, int(k), term, snr, pairs, columns=columns)


def subset(generator):
    cases = [*product(_SIZES, _COLUMNS, ["none"] * 10), *product(_SIZES, _RANDOM, _TERMS)]
    cases += product([(300, 300, 6)], ["independent"], ["square", "positive groups"] * 10)
    cases += product([(25, 16, 4)], ["strong factors"], ["none"] * 10)
    cases += product([(300, 15, 7)], ["decays"], ["intercept"] * 10)
    for size, columns, term in cases:
        problem = _draw(generator, size, columns, term)
        k = round(problem.k * generator.choice([1, 1, 1, 0.6, 1.6]))
        call = problem._replace(k=min(k, problem.coef.size)).solve
        truth = None if term == "square" else problem.coef  # its sign cannot be known
        yield columns if term == "none" else term, call, truth
    for name, X, y in real_data((*problems.REGRESSIONS, *problems.CLASSES, "hitters")):
        for k in range(1, 16):
            loss = "logistic" if name in problems.CLASSES and k <= 4 else "squared"
            yield name, partial(fastiht.solve_sparse, X, y, k, loss=loss, fit_intercept=True), None


def workloads(generator):
    """Problems with rows to spare, at the true k and above it, where only time is at stake."""
    for name, (_, _, k, _) in datasets.WORKLOADS.items():
        X, y, coef = datasets.make_workload(name, seed=int(generator.integers(2**32)))
        for size in (k, k + 3):
            yield f"{name} at k = {size}", partial(fastiht.solve_sparse, X, y, size), coef
    X, y, coef = datasets.make_sparse(5000, 5000, 600, seed=int(generator.integers(2**32)))
    yield "large k", partial(fastiht.solve_sparse, X, y, 600), coef
    X, y, coef = problems.stored_problem("csc", 20_000, 20_000, 50, None, generator)
    yield "sparse", partial(fastiht.solve_sparse, X, y, 50), coef
    for term in ("logistic", "poisson", "positive", "groups"):
        problem = problems.model_problem(term, int(generator.integers(2**32)))
        yield term, problem.solve, problem.coef


def path(generator):
    def best(X, y, **terms):
        return fastiht.sparse_path(X, y, **terms).best("ebic")

    sizes = [(50, 150, 5), (150, 600, 8), (400, 3000, 12)]
    for size, columns, term in product(sizes, _RANDOM, ["none", "none", "logistic"]):
        X, y, _, terms, coef = _draw(generator, size, columns, term)
        yield columns, partial(best, X, y, cv=3 if term == "none" else None, **terms), coef


def matrix_free(generator):
    for size, columns, copies in product([(200, 1500, 10), (300, 2000, 25)], _RANDOM, (0, 0, 1)):
        X, y, k, _, coef = _draw(generator, size, columns)
        X = np.repeat(X[:, ::2], 2, axis=1)[:, : coef.size] if copies else X
        call = partial(fastiht.solve_sparse, aslinearoperator(X), X @ coef if copies else y, k)
        yield columns, call, None if copies else coef


def low_rank(generator):
    for condition, ratio, noise, _ in product((1, 30), (2, 3.5), (0, 0.1), range(2)):
        shape, rank = (odd(generator, 16), odd(generator, 16)), int(generator.integers(2, 5))
        options = {"condition": condition, "noise": noise, "seed": int(generator.integers(2**32))}
        n, solve = int(ratio * rank * sum(shape)), fastiht.solve_low_rank
        for link in ("exp", "leaky_relu", "identity"):
            X, y, coef = datasets.make_low_rank(n, shape, rank, link=link, **options)
            yield link, partial(solve, X, y, rank, link=link), coef
        stale = solve(X, y + generator.normal(0, y.std(), n), rank)
        yield "warm", partial(solve, X, y, rank, init=stale), coef
        yield "spare rank", partial(solve, X, y, rank + 1), coef
        yield "classes", partial(solve, X, generator.logistic(y) > 0, rank, loss="logistic"), coef
        shifted = X + generator.choice([3, 300])
        yield "means", partial(solve, shifted, y + np.tensordot(shifted - X, coef), rank), coef
        for kind, size in ("scaled lines", (shape[0], 1)), ("scaled entries", shape):
            scaled = X * generator.lognormal(0, 1.5, size)
            yield kind, partial(solve, scaled, y + np.tensordot(scaled - X, coef), rank), coef
        rank *= generator.choice([1, 8])
        yield from _completions(generator, rank, condition, ratio, noise)


def _completions(generator, rank, condition, ratio, noise):
    m1, m2 = odd(generator, 250), odd(generator, 250)
    truth = generator.standard_normal((m1, rank)) * np.geomspace(1, 1 / condition, rank)
    truth = truth @ generator.standard_normal((rank, m2))
    for kind, skew in ("even entries", 0), ("uneven entries", 0.7):
        chance = np.outer(*(generator.lognormal(0, skew, m) for m in (m1, m2)))
        chance *= 1.5 * ratio * rank * (m1 + m2) / chance.sum()
        hidden = np.where(generator.random(truth.shape) < chance, 0, np.nan)
        values = truth + generator.normal(0, noise / 10, truth.shape) + hidden
        yield kind, partial(fastiht.complete_matrix, values, rank, nuclear=0), truth
    signs = (generator.logistic(truth) > 0) + hidden
    yield (
        "one bit",
        partial(fastiht.complete_matrix, signs, min(rank, 4), loss="logistic", nuclear=0),
        truth,
    )


def completion(generator):
    def hide(values, chance):
        return np.where(generator.random(values.shape) < chance, values, np.nan)

    def product_of(shape, rank):
        return generator.normal(size=(shape[0], rank)) @ generator.normal(size=(rank, shape[1]))

    bundled, solve = peers.load("sklearn.datasets"), fastiht.complete_matrix
    for _ in range(6):
        for name in "breast_cancer", "wine", "diabetes", "iris":
            table = getattr(bundled, f"load_{name}")().data
            table = (table - table.mean(axis=0)) / table.std(
                axis=0
            ) + 1  # so that all columns count
            observed = hide(table, 0.8)
            yield "table", partial(solve, observed), np.where(np.isnan(observed), table, np.nan)
        shape = odd(generator, 400), odd(generator, 400)
        taste = product_of(shape, 3) / 3 + generator.normal(0, 0.5, (shape[0], 1))
        noise = generator.normal(size=shape) * generator.lognormal(-0.5, 0.5, (shape[0], 1))
        activity = np.outer(*(generator.lognormal(0, 1, side) for side in shape))
        yield (
            "ratings",
            partial(solve, hide(taste + noise, 0.1 * activity / activity.mean())),
            taste,
        )
        truth = product_of(shape, 30)
        yield "high rank", partial(solve, hide(truth + noise, 0.5)), truth
        truth, (i, j) = product_of(shape, 3), np.indices(shape)
        yield "band", partial(solve, hide(truth, abs(i / shape[0] - j / shape[1]) < 0.15), 3), truth
        yield "exact", partial(solve, hide(truth, 0.1), 3), truth
        counts = generator.poisson(np.exp(taste + 2) * generator.gamma(1, 1, shape))
        yield "counts", partial(solve, hide(counts, 0.3), loss="poisson"), taste + 2


def posterior(generator):
    sizes = [(600, 400, 6), (1000, 3000, 15), (500, 1000, 40)]
    kinds = (*_RANDOM, "skewed", "uneven rows", "repeated rows", "one factor")
    for size, columns, flip in product(sizes, kinds, (0, 0.05, 0.1, 0.2)):
        n, d, k = (odd(generator, side) for side in size)
        X, coef = problems.array(generator, n, d, columns), problems.unit_signal(d, k, generator)
        if flip == 0.1:  # no entry is zero
            coef = generator.permutation(np.arange(1.0, d + 1) ** -generator.choice([0.6, 1]))
            coef /= np.linalg.norm(coef)
        X = X + 4 * generator.standard_normal((n, 1)) if columns == "one factor" else X
        X = X * generator.lognormal(0, 3, (n, 1)) if columns == "uneven rows" else X
        X = X[np.arange(n) // 4] if columns == "repeated rows" else X
        y = onebit.measure(X, coef, flip=flip, seed=generator)
        yield columns, partial(onebit.recover, X, y), coef


def thresholding(generator):
    for n, d, k in ((500, 5000, 20), (1000, 10_000, 25), (2000, 20_000, 50)):
        X, y, k, _, coef = sparse_problem(generator, odd(generator, n), odd(generator, d), k)
        yield f"k = {k}", partial(fastiht.iht, X, y, k, step=0.3), coef
    X, y, coef = datasets.make_low_rank(2500, (70, 70), 3, seed=int(generator.integers(2**32)))
    yield "rank", partial(fastiht.iht, X, y, 3, step=0.3), coef
