"""The peers, which come with the ``peers`` extra, and the one way in which a fit is scored.

Each ``for_`` function returns the peers of a job: X as each takes it, and its function of that X.
"""

import importlib
import os
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy

from benches.problems import LINKS
from fastiht.designs import as_design

_ABESS = {
    "squared": "LinearRegression",
    "logistic": "LogisticRegression",
    "poisson": "PoissonRegression",
}

# abess holds several float64 copies of X.
_ABESS_ENTRIES = 10**8


class Fit(NamedTuple):
    coef: np.ndarray
    intercept: float = 0.0
    covariate_coef: np.ndarray = np.empty(0)


def load(module):
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise SystemExit(f"{error}. Install the peers with: pip install '.[peers]'") from error


def for_fit(X, y, k, estimator=False, **terms):
    """Return every peer that can fit this model on an array or a sparse matrix."""
    if "link" in terms:
        return {
            "skscope": (X, partial(_scope, y=y, k=k, link=LINKS.get(terms["link"], terms["link"])))
        }
    rivals, dense, names = {}, not scipy.sparse.issparse(X), set(terms)
    if dense and names <= {"fit_intercept", "sample_weight", "covariates"}:
        rivals["`orthogonal_mp`"] = partial(omp, y=y, k=k, **terms)
    if estimator:
        rivals["`OrthogonalMatchingPursuit`"] = partial(_omp_estimator, y=y, k=k)
    if names <= {"fit_intercept", "positive"}:
        rivals["skglm"] = _mcp(X, y, k, **terms)
    if names.isdisjoint({"positive", "l2"}) and np.prod(X.shape) <= _ABESS_ENTRIES:
        rivals["abess"] = partial(abess, y=y, k=k, **terms)
    return {name: (X, solve) for name, solve in rivals.items()}


def for_operator(X, y, k):
    """Return PyLops's orthogonal matching pursuit, which also takes complex data."""
    pylops = load("pylops")

    def solve(X):
        operator = pylops.MatrixMult(X, dtype=X.dtype) if isinstance(X, np.ndarray) else X
        pursue = pylops.optimization.sparsity.omp
        return Fit(pursue(pylops.aslinearoperator(operator), y, niter_outer=k, sigma=0)[0])

    return {"PyLops": (X, solve)}


def for_choice(X, y, max_k, cv, loss="squared"):
    """Return the peers that choose k up to ``max_k``: by their own criterion, or by folds."""
    model = getattr(load("abess"), _ABESS[loss])
    sizes = {} if max_k is None else {"support_size": range(max_k + 1)}
    rivals = {"abess": lambda X: model(cv=cv or 1, **sizes).fit(_for_abess(X), y)}
    if cv:  # abess has threads of its own, which help only with its folds
        threaded = partial(model, cv=cv, thread=os.cpu_count(), **sizes)
        rivals["abess, all threads"] = lambda X: threaded().fit(_for_abess(X), y)
    if cv and loss == "squared" and not scipy.sparse.issparse(X):
        pursuit = load("sklearn.linear_model").OrthogonalMatchingPursuitCV
        rivals = {"OMP-CV": lambda X: pursuit(max_iter=max_k, cv=cv).fit(X, y)} | rivals
    return {name: (X, solve) for name, solve in rivals.items()}


def scorer(X, y, k, *, loss="squared", link=None, sample_weight=None, covariates=None, **terms):
    """Return the function that gives a fit's loss over that at zero; infinite past k units."""
    design, link = as_design(X, real_form=True), LINKS.get(link, link)
    groups = terms.get("groups", np.arange(X.shape[1]))

    def mean(u):
        if loss == "squared":
            rows = np.abs((link.f(u) if link else u) - y) ** 2
        else:
            rows = (
                np.logaddexp(0, u)
                if loss == "logistic"
                else np.exp(u) - y + scipy.special.xlogy(y, y)
            )
            rows = rows - y * u
        return np.average(rows, weights=sample_weight)

    def score(answer):
        fit = getattr(answer, "result_", answer)
        if np.unique(groups[fit.coef != 0]).size > k:
            return np.inf
        u = (
            design.sparse_forward(fit.coef.astype(complex).view(float)).view(complex)
            + fit.intercept
        )
        u = u if np.iscomplexobj(y) else u.real
        u = u if covariates is None else u + covariates @ fit.covariate_coef
        return mean(u) / mean(np.zeros(y.size))

    return score


def omp(X, y, k, fit_intercept=False, sample_weight=None, covariates=None):
    """Run the bare `orthogonal_mp`, which is quicker than the estimator, on projected columns."""
    pursue = partial(load("sklearn.linear_model").orthogonal_mp, n_nonzero_coefs=k)
    if sample_weight is not None:
        root = np.sqrt(sample_weight)
        X, y = X * root[:, None], y * root
    if covariates is None and not fit_intercept:
        return Fit(pursue(X, y))
    fixed = np.ones((y.size, 1)) if fit_intercept else covariates
    inverse = np.linalg.pinv(fixed)
    loadings, along = inverse @ X, inverse @ y
    outside = X - (loadings if fit_intercept else fixed @ loadings)
    coef = pursue(outside, y - fixed @ along)
    rest = along - loadings @ coef
    return Fit(coef, rest[0]) if fit_intercept else Fit(coef, 0.0, rest)


def _mcp(X, y, k, fit_intercept=False, positive=False):
    """Return skglm's MCP, handed the smallest penalty that was found to keep k columns."""
    model = partial(load("skglm").MCPRegression, fit_intercept=fit_intercept)

    def solve(X, penalty):
        fitted = model(alpha=penalty, positive=positive).fit(X, y)
        return Fit(fitted.coef_, fitted.intercept_)

    arranged = X.tocsc() if scipy.sparse.issparse(X) else np.asfortranarray(X)
    enough, too_small = np.abs(X.T @ (y - fit_intercept * y.mean())).max() / y.size, 0
    for _ in range(7):
        penalty = np.sqrt(enough * too_small) if too_small else enough / 2.5
        if np.count_nonzero(solve(arranged, penalty).coef) <= k:
            enough = penalty
        else:
            too_small = penalty
    return partial(solve, penalty=enough)


def abess(X, y, k, loss="squared", fit_intercept=False, covariates=None, groups=None, **weights):
    extra = 0 if covariates is None else covariates.shape[1]
    model = getattr(load("abess"), _ABESS[loss])(
        support_size=[k + extra],
        fit_intercept=fit_intercept,
        group=groups,
        always_select=list(range(extra)),
    )
    model.fit(np.hstack([covariates, X]) if extra else _for_abess(X), y, **weights)
    return Fit(model.coef_[extra:], model.intercept_, model.coef_[:extra])


def _for_abess(X):
    return scipy.sparse.coo_matrix(X) if scipy.sparse.issparse(X) else X


def _omp_estimator(X, y, k):
    # The default would form the Gram matrix of a tall X, which is slower for one fit.
    kind = load("sklearn.linear_model").OrthogonalMatchingPursuit
    return Fit(kind(n_nonzero_coefs=k, fit_intercept=False, precompute=False).fit(X, y).coef_)


def _scope(X, y, k, link):
    """Run skscope's ScopeSolver with a NumPy gradient, which is faster than its JAX one here."""

    def objective(coef):
        return np.mean((link.f(X @ coef) - y) ** 2) / 2

    def gradient(coef):
        predictor = X @ coef
        return X.T @ ((link.f(predictor) - y) * link.derivative(predictor)) / len(y)

    return Fit(load("skscope").ScopeSolver(X.shape[1], k).solve(objective, gradient=gradient))


def for_svd(A, rank):
    """Return two truncated SVDs, each at its cheapest setting within 0.1% of the least error."""
    least = np.linalg.norm(np.linalg.svd(A, compute_uv=False)[rank:])

    def cheapest(solver, name, settings):
        for setting in settings:
            U, s, Vt = solver(A, rank, **{name: setting})
            if np.linalg.norm(A - U * s @ Vt) <= 1.001 * least:
                break
        return A, lambda A: solver(A, rank, **{name: setting})

    sklearn = partial(load("sklearn.utils.extmath").randomized_svd, random_state=0)
    propack = partial(scipy.sparse.linalg.svds, solver="propack", maxiter=len(A), random_state=0)
    return {
        "scikit-learn": cheapest(sklearn, "n_iter", range(30)),
        "PROPACK": cheapest(propack, "tol", [0.3, 0.1, 0.01, 0]),
    }


def _nuclear_norm(observed, penalty, iterations, callback=None):
    """Complete a NaN-marked matrix by PyProximal's accelerated proximal gradient."""
    pyproximal, present = load("pyproximal"), np.flatnonzero(~np.isnan(observed))
    restriction = load("pylops").Restriction(observed.size, present)
    estimate = pyproximal.optimization.primal.ProximalGradient(
        pyproximal.L2(restriction, observed.ravel()[present]),
        pyproximal.Nuclear(observed.shape, penalty),
        np.zeros(observed.size),
        tau=1.0,
        acceleration="fista",
        niter=iterations,
        callback=callback,
    )
    return estimate.reshape(observed.shape)


def _nuclear_norm_errors(observed, penalty, error):
    """Return the error after each iteration, for as many as the penalty needs to settle."""
    errors, size = [], np.linalg.norm(np.nan_to_num(observed), 2)
    iterations = int(50 + 6 * np.sqrt(size / penalty))
    _nuclear_norm(
        observed, penalty, iterations, lambda x: errors.append(error(x.reshape(observed.shape)))
    )
    return errors


def for_completion(observed, penalties, error, goal):
    """Return PyProximal with the fewest iterations that reach ``goal(least error)``, and that."""
    traces = {penalty: _nuclear_norm_errors(observed, penalty, error) for penalty in penalties}
    bar = goal(min(map(min, traces.values())))
    needed = {p: np.argmax(np.array(t) <= bar) + 1 for p, t in traces.items() if min(t) <= bar}
    penalty = min(needed, key=needed.get)
    return {"PyProximal": (observed, lambda X: _nuclear_norm(X, penalty, needed[penalty]))}, bar


def iterative_imputer(observed, scaled):
    """Fill a table by scikit-learn's chained regressions, on standardised columns if ``scaled``."""
    load("sklearn.experimental.enable_iterative_imputer")
    mean, unit = (np.nanmean(observed, 0), np.nanstd(observed, 0)) if scaled else (0, 1)
    return (
        load("sklearn.impute").IterativeImputer().fit_transform((observed - mean) / unit) * unit
        + mean
    )


def projected_gradient(X, y, pure):
    """Fit a positive Hermitian matrix in NumPy: of rank 1 if ``pure``, and otherwise of trace 1."""
    A, state = X.reshape(len(X), -1), np.zeros(X.shape[1:], complex)
    step, adjoint = np.linalg.norm(A, 2) ** -2, A.conj()
    for _ in range(2000):
        moved = state - step * ((A @ state.ravel() - y) @ adjoint).reshape(state.shape)
        values, vectors = np.linalg.eigh((moved + moved.T.conj()) / 2)
        cuts = (values[::-1].cumsum() - 1) / np.arange(1, values.size + 1)
        values = values * (values == values[-1]) if pure else values - cuts.max()
        before, state = state, vectors * values.clip(0) @ vectors.T.conj()
        if np.linalg.norm(state - before) < 1e-5:
            break
    return state
