"""Each kernel beside the NumPy expression that it replaces."""

import numpy as np

from fastiht import datasets
from fastiht.constraints import Sparsity
from fastiht.designs import as_design
from fastiht.links import as_link
from fastiht.losses import SquaredLoss

from .timing import needs

IMPLEMENTATIONS = ["fastiht", "numpy"]


class Passes:
    """Passes over the wide X."""

    params = (
        ["sweep", "four vectors", "moments", "gather"],
        ["f8", "f4"],
        ["C", "F"],
        IMPLEMENTATIONS,
    )
    param_names = ("kernel", "dtype", "order", "implementation")

    def setup(self, kernel, dtype, order, implementation):
        generator = np.random.default_rng(0)
        n, d, k, _ = datasets.WORKLOADS["wide"]
        X = generator.random((n, d), dtype) if order == "C" else generator.random((d, n), dtype).T
        design, vectors = as_design(X), generator.random((4, n), dtype)
        slope, chosen = vectors[0], np.sort(generator.choice(d, 3 * k, replace=False))
        ones, out = np.ones(3 * k), np.empty((3 * k, n))
        self.call = {
            "sweep": (lambda: design.adjoint(slope), lambda: X.T @ slope),
            "four vectors": (lambda: design.sweep(vectors), lambda: vectors @ X),
            "moments": (
                lambda: design.first_sweep(slope.astype(float)),
                lambda: (X.T @ slope, X.mean(axis=0), np.einsum("ij,ij->j", X, X)),
            ),
            "gather": (
                lambda: design.gather(chosen, ones, ones, out),
                lambda: (X[:, chosen] - ones) * ones,
            ),
        }[kernel][IMPLEMENTATIONS.index(implementation)]
        self.call()

    def time_pass(self, *_):
        self.call()


class Steps:
    """The work of one screened iteration, on 150 gathered columns of 2000 rows."""

    params = (["gradient and truncation", "link and loss"], IMPLEMENTATIONS)
    param_names = ("kernel", "implementation")

    def setup(self, kernel, implementation):
        kind = needs("_solvers.thresholding.gathered").GatheredColumns
        X, y, coef = datasets.make_sparse(2000, 150, 50, seed=0)
        gathered, loss = kind(as_design(X)), SquaredLoss(y, as_link("linear_cosine"))
        gathered.hold(np.arange(150))
        u = X @ coef
        self.call = {
            "gradient and truncation": (
                lambda: gathered.truncated_step(coef, y, 1e-4, Sparsity(50)),
                lambda: np.argpartition(abs(coef - 1e-4 * (X.T @ y)), -50),
            ),
            "link and loss": (
                lambda: loss.evaluate(u),
                lambda: ((r := 2 * u + np.cos(u) - y) @ r, r * (2 - np.sin(u))),
            ),
        }[kernel][IMPLEMENTATIONS.index(implementation)]
        self.call()

    def time_step(self, *_):
        self.call()
