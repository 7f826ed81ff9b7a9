"""Slow, obvious answers that share no code with the package."""

from itertools import combinations

import numpy as np
from scipy.optimize import least_squares

LINKS = {
    "identity": lambda u: u,
    "linear_cosine": lambda u: 2 * u + np.cos(u),
    "tanh": np.tanh,
    "sigmoid": lambda u: 1 / (1 + np.exp(-u)),
    "softplus": lambda u: np.log(1 + np.exp(u)),
    "leaky_relu": lambda u: np.maximum(u, 0.01 * u),
    "exp": np.exp,
}


def rss(X, y, support, intercept=False):
    columns = X[:, list(support)]
    if intercept:
        columns, y = columns - columns.mean(axis=0), y - y.mean()
    return np.sum((y - columns @ np.linalg.lstsq(columns, y)[0]) ** 2)


def best_rss(X, y, k, intercept=False):
    return min(rss(X, y, support, intercept) for support in combinations(range(X.shape[1]), k))


def pursuit_rss(X, y, k):
    """Orthogonal matching pursuit on standardised columns, with an intercept."""
    Z, residual, support = (X - X.mean(axis=0)) / X.std(axis=0), y - y.mean(), []
    for _ in range(k):
        support.append(np.abs(Z.T @ residual).argmax())
        residual = residual - Z[:, support] @ np.linalg.lstsq(Z[:, support], residual)[0]
    return residual @ residual


def fit_true_support(X, y, coef, link="identity"):
    """Return the loss and the coefficients of the best fit on the support of ``coef``."""
    support, fitted = coef != 0, np.zeros_like(coef)
    columns = X[:, support]
    fit = least_squares(
        lambda c: LINKS[link](columns @ c) - y, coef[support], ftol=1e-14, xtol=1e-14, gtol=1e-14
    )
    fitted[support] = fit.x
    return fit.cost / y.size, fitted
