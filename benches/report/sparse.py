"""The sparse solvers, paths and estimators, on the named workloads and on real data."""

from functools import partial

import numpy as np
from scipy.optimize import least_squares

import fastiht
from benches import problems
from benches.problems import LINK, LINKS, Sparse, model_problem, real_data, relative_error
from benches.report import peers
from benches.report.cells import BESIDE, REFERENCE, Cell, beside, fit_cell, warm
from benches.report.peers import load
from benches.timing import seconds
from fastiht import datasets, reference
from fastiht.datasets import WORKLOADS


def _workload(name, seed, **terms):
    X, y, coef = datasets.make_workload(name, seed=seed, **terms)
    return Sparse(X, y, WORKLOADS[name][2], terms, coef)


def linear(options):
    """Medians over the seeds. fastiht has X in C order, and each peer has its best setting."""
    yield BESIDE
    for name in WORKLOADS:
        draws = (_workload(name, seed) for seed in options.seeds)
        yield from beside(name, draws, partial(fit_cell, estimator=True))


def nonlinear(options):
    """The same, through the `linear_cosine` link."""
    yield BESIDE
    for name in ("small", "medium", "wide"):
        yield from beside(name, (_workload(name, s, link=LINK) for s in options.seeds), fit_cell)


def models(options):
    """At 1000 × 10000 with 20 nonzeros and an intercept. Medians over the seeds."""

    def path(problem):
        call = partial(fastiht.sparse_path, problem.X, problem.y, 40, cv=5, fit_intercept=True)
        return Cell("", problem.X, call, partial(peers.for_choice, problem.X, problem.y, 40, 5))

    def fit(problem):
        return fit_cell(problem._replace(terms=problem.terms | {"fit_intercept": True}))

    yield BESIDE
    for loss in ("squared", "logistic", "poisson"):
        label, cell = ("Path to 40, 5 folds", path) if loss == "squared" else (f"`{loss}`", fit)
        yield from beside(label, (model_problem(loss, seed) for seed in options.seeds), cell)


def iht(options):
    """`iht` on nonlinear wide with step 0.1. Medians over the seeds."""
    yield "tol", "Iterations", "Sweeps", "Time (ms)", "Reference (ms)", "Ratio", "Difference"
    for tol in (1e-6, 0):
        runs = []
        for X, y, k, *_ in (_workload("wide", seed, link=LINK) for seed in options.seeds):
            given = {"y": y, "k": k, "step": 0.1, "link": LINK, "tol": tol}
            plain = {REFERENCE: (X, partial(reference.iht, **given))}
            ours, theirs = Cell("", X, partial(fastiht.iht, X, **given), plain.copy).entries()
            times = 1e3 * ours.seconds, 1e3 * theirs.seconds, theirs.seconds / ours.seconds
            apart = np.abs(ours.answer.coef - theirs.answer.coef).max()
            runs.append((ours.answer.n_iter, ours.answer.n_sweeps, *times, apart))
        yield tol, *np.median(runs, axis=0)


def recovery(options):
    """Against a fit on the true support. Errors are relative, and medians over the problems."""
    yield "Problem", "Loss no higher", "Error", "True support's error"
    for label, draw, link, count in [
        *((name, partial(datasets.make_workload, name), None, 20) for name in WORKLOADS),
        ("Toeplitz, zero start", datasets.make_toeplitz, LINK, 200),
        ("Toeplitz, random start", datasets.make_toeplitz, LINK, 200),
        ("`tanh`", partial(datasets.make_sparse, 300, 500, 8, noise=0.05), "tanh", 200),
        ("`square`", partial(datasets.make_sparse, 1000, 1000, 10, noise=0), "square", 100),
    ]:
        f, runs = LINKS[link].f if link in LINKS else np.square if link else np.positive, []
        for seed in range(options.seed, options.seed + count):
            X, y, coef = draw(link=link, seed=seed)
            start = np.random.default_rng([seed, 1]).normal(size=coef.size)
            init = start if "random" in label else None
            result = fastiht.solve_sparse(X, y, np.count_nonzero(coef), link=link, init=init)
            A, values = X[:, coef != 0], coef[coef != 0]
            fit = least_squares(lambda c, A=A, y=y, f=f: f(A @ c) - y, values, ftol=1e-13)
            found = result.coef * np.sign(result.coef @ coef)
            errors = relative_error(found, coef), relative_error(fit.x, values)
            runs.append((result.loss <= fit.cost / y.size * (1 + 1e-9) + 1e-20, *errors))
        yield label, f"{sum(run[0] for run in runs)} of {count}", *np.median(runs, axis=0)[1:]


def real(_):
    """Each solver's residual sum of squares over fastiht's, for k = 1 … 15 with an intercept."""
    yield "Data", "Solver", "Geometric mean", "Smallest", "Median time (ms)", "Longest (ms)"
    for name, X, y in real_data(problems.REGRESSIONS):
        standardized, ours = (X - X.mean(axis=0)) / X.std(axis=0), None
        for label, (A, solve) in {
            "fastiht": (X, fastiht.solve_sparse),
            'fastiht, `search="fast"`': (X, partial(fastiht.solve_sparse, search="fast")),
            "abess": (X, peers.abess),
            "`orthogonal_mp`, standardised": (standardized, peers.omp),
        }.items():
            runs = [warm(partial(solve, A, y, k, fit_intercept=True)) for k in range(1, 16)]
            losses = np.array([peers.scorer(A, y, 15)(fit) for _, fit in runs])
            ours = losses if ours is None else ours
            times, ratios = 1e3 * np.array([time for time, _ in runs]), losses / ours
            mean = np.exp(np.log(ratios).mean())
            yield name, label, mean, ratios.min(), np.median(times), times.max()


def choice(options):
    """How often `IHTRegressor()` finds the true k in 40 trials."""
    yield "Workload", "True k", "k = 0 on pure noise", "Median time (ms)"
    for name, (n, _, k, _) in WORKLOADS.items():
        runs = []
        for seed in range(options.seed, options.seed + 40):
            X, y, _ = datasets.make_workload(name, seed=seed)
            spent, model = seconds(partial(fastiht.IHTRegressor().fit, X, y), 1e-9, rest=0)
            null = fastiht.IHTRegressor().fit(X, np.random.default_rng([seed, 1]).normal(size=n))
            runs.append((model.n_nonzero_coefs_ == k, null.n_nonzero_coefs_ == 0, spent))
        found, empty, _ = np.sum(runs, axis=0).astype(int)
        yield name, f"{found} of 40", f"{empty} of 40", 1e3 * np.median(runs, axis=0)[2]


def held_out(options):
    """Mean squared error, or misclassification rate, on a quarter held out in 50 random splits."""
    yield "Data", "fastiht", "fastiht, `cv=5`", "abess", "`LassoCV`"
    table = []
    for name, X, y in real_data(problems.REGRESSIONS + problems.CLASSES):
        table.append(_held_out(X, y, name in problems.CLASSES, options.seed))
        yield name, *table[-1]
    if table:
        yield "Geometric mean over abess's", *np.exp(np.mean([np.log(e / e[2]) for e in table], 0))


def _held_out(X, y, classes, seed):
    abess, splitters = load("abess"), load("sklearn.model_selection")
    ours = fastiht.IHTClassifier if classes else fastiht.IHTRegressor
    lasso = load("sklearn.pipeline").make_pipeline(
        load("sklearn.preprocessing").StandardScaler(), load("sklearn.linear_model").LassoCV()
    )
    models = [
        ours(),
        ours(cv=5),
        abess.LogisticRegression() if classes else abess.LinearRegression(),
        lasso,
    ]
    splitter = splitters.StratifiedShuffleSplit if classes else splitters.ShuffleSplit
    errors = []
    for train, test in splitter(50, test_size=0.25, random_state=seed).split(X, y):
        misses = np.array([m.fit(X[train], y[train]).predict(X[test]) - y[test] for m in models])
        if classes:  # the Lasso fits the labels, 0 and 1, and is cut at a half
            misses = (misses + y[test] > 0.5) != y[test]
        errors.append(np.square(misses).mean(axis=1))
    return np.mean(errors, axis=0)


SECTIONS = [linear, nonlinear, iht, recovery, real, models, choice, held_out]
