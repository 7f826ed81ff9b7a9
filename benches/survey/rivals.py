"""The peers of a sparse fit. Each returns the linear predictor's terms: coefficients, intercept."""

from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse
from scipy.special import xlogy

from benches.compare import peers
from fastiht.designs import as_embedded
from fastiht.designs.embedded import interleaved, paired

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


def for_fit(X, y, k, **terms):
    """Return every peer that can fit this model on an array or a sparse matrix."""
    if "link" in terms:
        return {"skscope": (X, partial(_scope, y=y, k=k, link=terms["link"]))}
    rivals, dense, names = {}, not scipy.sparse.issparse(X), set(terms)
    if dense and names <= {"fit_intercept", "sample_weight", "covariates"}:
        rivals["OMP"] = partial(_omp, y=y, k=k, **terms)
    if names <= {"fit_intercept", "positive"}:
        rivals["skglm"] = _mcp(X, y, k, **terms)
    if names.isdisjoint({"positive", "l2"}) and np.prod(X.shape) <= _ABESS_ENTRIES:
        rivals["abess"] = partial(_abess, y=y, k=k, **terms)
    return {name: (X, solve) for name, solve in rivals.items()}


def for_operator(X, y, k):
    """Return PyLops's orthogonal matching pursuit, which also takes complex data."""
    pylops = peers.load("pylops")

    def solve(X):
        operator = pylops.MatrixMult(X, dtype=X.dtype) if isinstance(X, np.ndarray) else X
        omp = pylops.optimization.sparsity.omp
        return Fit(omp(pylops.aslinearoperator(operator), y, niter_outer=k, sigma=0)[0])

    return {"PyLops": (X, solve)}


def for_choice(X, y, max_k, cv, loss="squared"):
    """Return the peers that choose k up to ``max_k``: by their own criterion, or by folds."""
    model = getattr(peers.load("abess"), _ABESS[loss])
    sizes = {} if max_k is None else {"support_size": range(max_k + 1)}
    rivals = {"abess": lambda X: model(cv=cv or 1, **sizes).fit(_for_abess(X), y)}
    if loss == "squared" and not scipy.sparse.issparse(X):
        omp = peers.load("sklearn.linear_model").OrthogonalMatchingPursuitCV
        if cv:
            rivals = {"OMP-CV": lambda X: omp(max_iter=max_k, cv=cv).fit(X, y)} | rivals
    return {name: (X, solve) for name, solve in rivals.items()}


def scorer(X, y, k, *, loss="squared", link=None, sample_weight=None, covariates=None, **terms):
    """Return the function that gives a fit's loss over that at zero; infinite past k units."""
    design, groups = as_embedded(X), terms.get("groups", np.arange(X.shape[1]))

    def mean(u):
        if loss == "squared":
            rows = np.abs((link.f(u) if link else u) - y) ** 2
        else:
            rows = np.logaddexp(0, u) if loss == "logistic" else np.exp(u) - y + xlogy(y, y)
            rows = rows - y * u
        return np.average(rows, weights=sample_weight)

    def score(answer):
        fit = getattr(answer, "result_", answer)
        if np.unique(groups[fit.coef != 0]).size > k:
            return np.inf
        u = paired(design.sparse_forward(interleaved(fit.coef))) + fit.intercept
        u = u if np.iscomplexobj(y) else u.real
        u = u if covariates is None else u + covariates @ fit.covariate_coef
        return mean(u) / mean(np.zeros(y.size))

    return score


def _omp(X, y, k, fit_intercept=False, sample_weight=None, covariates=None):
    """Run the bare `orthogonal_mp`, which is quicker than the estimator, on projected columns."""
    if sample_weight is not None:
        root = np.sqrt(sample_weight)
        X, y = X * root[:, None], y * root
    if covariates is None and not fit_intercept:
        return Fit(peers.omp_function(X, y, k))
    fixed = np.ones((y.size, 1)) if fit_intercept else covariates
    inverse = np.linalg.pinv(fixed)
    loadings, along = inverse @ X, inverse @ y
    outside = X - (loadings if fit_intercept else fixed @ loadings)
    coef = peers.omp_function(outside, y - fixed @ along, k)
    rest = along - loadings @ coef
    return Fit(coef, rest[0]) if fit_intercept else Fit(coef, 0.0, rest)


def _mcp(X, y, k, fit_intercept=False, positive=False):
    """Return skglm's MCP, handed the smallest penalty that was found to keep k columns."""
    model = partial(peers.load("skglm").MCPRegression, fit_intercept=fit_intercept)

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


def _abess(X, y, k, loss="squared", fit_intercept=False, covariates=None, groups=None, **weights):
    extra = 0 if covariates is None else covariates.shape[1]
    model = getattr(peers.load("abess"), _ABESS[loss])(
        support_size=[k + extra],
        fit_intercept=fit_intercept,
        group=groups,
        always_select=list(range(extra)),
    )
    model.fit(np.hstack([covariates, X]) if extra else _for_abess(X), y, **weights)
    return Fit(model.coef_[extra:], model.intercept_, model.coef_[:extra])


def _for_abess(X):
    return scipy.sparse.coo_matrix(X) if scipy.sparse.issparse(X) else X


def _scope(X, y, k, link):
    return Fit(peers.scope(X, y, k, link))
