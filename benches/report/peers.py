"""The peers, each as a function that returns coefficients. They come with the ``peers`` extra."""

import importlib
from functools import partial

import numpy as np
import scipy.sparse.linalg

from benches.measure import relative_error

LINKS = {
    "linear_cosine": (lambda u: 2 * u + np.cos(u), lambda u: 2 - np.sin(u)),
    "tanh": (np.tanh, lambda u: 1 - np.tanh(u) ** 2),
}


def load(module):
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise SystemExit(f"{error}. Install the peers with: pip install '.[peers]'") from error


def omp(X, y, k, intercept=False):
    # The default would form the Gram matrix of a tall X, which is slower for one fit.
    model = load("sklearn.linear_model").OrthogonalMatchingPursuit(
        n_nonzero_coefs=k, fit_intercept=intercept, precompute=False
    )
    return model.fit(X, y).coef_


def omp_function(X, y, k):
    return load("sklearn.linear_model").orthogonal_mp(X, y, n_nonzero_coefs=k)


def abess(X, y, k, intercept=False):
    model = load("abess").LinearRegression(support_size=[k], fit_intercept=intercept)
    return model.fit(X, y).coef_


def mcp(X, y, penalty):
    return load("skglm").MCPRegression(alpha=penalty, fit_intercept=False).fit(X, y).coef_


def good_penalty(X, y, truth):
    """Return the MCP penalty that comes closest to the truth, the largest of any near ties."""
    X = np.asfortranarray(X)
    errors = {p: relative_error(mcp(X, y, p), truth) for p in np.geomspace(0.6, 0.05, 10)}
    return max(p for p, error in errors.items() if error <= 1.05 * min(errors.values()))


def scope(X, y, k, link):
    """Run skscope's ScopeSolver with a NumPy gradient, which is faster than its JAX one here."""
    f, derivative = LINKS[link] if isinstance(link, str) else (link.f, link.derivative)

    def objective(coef):
        return np.mean((f(X @ coef) - y) ** 2) / 2

    def gradient(coef):
        predictor = X @ coef
        return X.T @ ((f(predictor) - y) * derivative(predictor)) / len(y)

    return load("skscope").ScopeSolver(X.shape[1], k).solve(objective, gradient=gradient)


def svds(A, rank):
    """Return two truncated SVDs, each at its cheapest setting within 0.1% of the least error."""
    least = np.linalg.norm(np.linalg.svd(A, compute_uv=False)[rank:])

    def cheapest(solver, name, settings):
        for setting in settings:
            U, s, Vt = solver(A, rank, **{name: setting})
            if np.linalg.norm(A - U * s @ Vt) <= 1.001 * least:
                break
        return lambda A, rank: solver(A, rank, **{name: setting})

    sklearn = partial(load("sklearn.utils.extmath").randomized_svd, random_state=0)
    propack = partial(scipy.sparse.linalg.svds, solver="propack", maxiter=len(A), random_state=0)
    return {
        "scikit-learn": cheapest(sklearn, "n_iter", range(30)),
        "PROPACK": cheapest(propack, "tol", [0.3, 0.1, 0.01, 0]),
    }


def nuclear_norm(observed, penalty, iterations, callback=None):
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


def nuclear_norm_errors(observed, penalty, error):
    """Return the error after each iteration, for as many as the penalty needs to settle."""
    errors, size = [], np.linalg.norm(np.nan_to_num(observed), 2)
    iterations = int(50 + 6 * np.sqrt(size / penalty))
    nuclear_norm(
        observed, penalty, iterations, lambda x: errors.append(error(x.reshape(observed.shape)))
    )
    return errors
