import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import fastiht
from fastiht import reference
from fastiht._kernels import pool

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.register_profile("long", deadline=None, database=None, max_examples=1000)
settings.load_profile("seeded")


def converging(iht):
    return lambda X, y, k, **options: iht(X, y, k, **{"tol": 1e-12, "max_iter": 5000, **options})


SOLVERS = {
    "solve_sparse": fastiht.solve_sparse,
    "iht": converging(fastiht.iht),
    "reference": converging(reference.iht),
}


@pytest.fixture(params=SOLVERS)
def solve(request):
    """Each public solver, set to converge fully."""
    return SOLVERS[request.param]


@pytest.fixture(params=[fastiht.iht, reference.iht], ids=["iht", "reference"])
def iht(request):
    return request.param


@pytest.fixture
def clean():
    """A noiseless 60 × 20 Gaussian problem with three nonzeros, in read-only arrays."""
    X = np.random.default_rng(0).standard_normal((60, 20))
    coef = np.zeros(20)
    coef[[2, 7, 15]] = 1.5, -1.0, 1.25
    problem = fastiht.datasets.Problem(X, X @ coef, coef)
    for array in problem:
        array.setflags(write=False)
    return problem


@pytest.fixture(params=["whole", "in blocks"])
def route(request, monkeypatch):
    """Send small problems down the route for large ones too: shortlists, sweeps and threads."""
    if request.param == "in blocks":
        monkeypatch.setattr("fastiht._solvers.subset.working_set._SMALL_ENTRIES", 0)
        monkeypatch.setattr("fastiht._solvers.subset.tableau._BLOCKED_ENTRY", 2)
        monkeypatch.setattr("fastiht.designs.compressed._SMALL_GRAM", 0)
        monkeypatch.setattr(pool, "SERIAL_ENTRIES", 100)


@pytest.fixture
def data_folder():
    folder = Path(os.environ.get("FASTIHT_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public data sets are absent; set FASTIHT_DATA to their folder")
    return folder


@pytest.fixture
def data(data_folder):
    """Load a public data set by name."""

    def load(name):
        with np.load(data_folder / f"{name}.npz") as file:
            return dict(file)

    return load


@pytest.fixture(scope="session")
def sign_problem():
    """Draw X, its signs and a unit signal, with none of the package's code."""

    def draw(seed=0, n=1000, d=1000, k=10, *, flip=0, noise=0, mean=0, power=0, correlation=0):
        generator = np.random.default_rng(seed)
        X, signal = generator.standard_normal((n, d)), np.zeros(d)
        for j in range(1, d if correlation else 0):
            X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
        signal[generator.choice(d, k, replace=False)] = generator.standard_normal(k)
        if power:
            signal = generator.permutation(np.arange(1, d + 1) ** -float(power))
        X, signal = X + mean, signal / np.linalg.norm(signal)
        y = np.where(X @ signal + noise * generator.standard_normal(n) >= 0, 1, -1)
        return X, np.where(generator.random(n) < flip, -y, y), signal

    return draw
