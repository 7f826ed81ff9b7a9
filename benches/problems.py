"""The problems that asv and the report draw, and the public data that the report reads."""

import functools
import importlib
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy
from scipy.sparse.linalg import LinearOperator

import fastiht
from fastiht.designs import as_design

DATA = Path(os.environ.get("FASTIHT_DATA", "../shared/data"))
REGRESSIONS, CLASSES = ("riboflavin", "gasoline", "trim32"), ("leukemia_golub", "colon_alon")
KINDS = ["csr", "csc", "dct", "fft", "complex", "memmap", "int8", "float16", "plink", "seeded"]
KINDS += ["dask", "device"]
SENSING = {"100 × 100": (4000, (100, 100), 5), "25 × 25": (600, (25, 25), 3)}
# The link of the nonlinear workloads. The peers are handed each link's two functions.
LINK = "linear_cosine"
LINKS = {
    LINK: fastiht.Link(lambda u: 2 * u + np.cos(u), lambda u: 2 - np.sin(u)),
    "tanh": fastiht.Link(np.tanh, lambda u: 1 - np.tanh(u) ** 2),
}
USER_LINK = fastiht.Link(lambda u: u + np.arctan(u), lambda u: 1 + 1 / (1 + u * u))


class Sparse(NamedTuple):
    """The arguments of `solve_sparse`, and the true coefficients where they are known."""

    X: Any
    y: np.ndarray
    k: int
    terms: dict
    coef: np.ndarray | None = None

    def solve(self, **options):
        return fastiht.solve_sparse(self.X, self.y, self.k, **self.terms, **options)


def real_data(names):
    """Yield the name, X and y of each of these public data sets that is at hand."""
    for name in names:
        if (path := DATA / f"{name}.npz").exists():
            with np.load(path) as file:
                yield name, file["X"].astype(float), file["y"].astype(float)


def odd(generator, size, spread=1.4):
    """Draw an odd size within this factor of the one given."""
    return int(size * spread ** generator.uniform(-1, 1)) | 1


def signal(d, k, generator):
    coef = np.zeros(d)
    values = generator.choice([-1, 1], k) * generator.uniform(0.5, 1.5, k)
    coef[generator.choice(d, k, replace=False)] = values
    return coef


def noisy(mean, generator, snr=10):
    return mean + generator.normal(0, np.sqrt(np.var(mean) / snr), mean.size)


def array(generator, n, d, columns="independent", dtype=float, order="C"):
    """Draw X with columns of this kind."""
    X = generator.standard_normal((n, d) if order == "C" else (d, n), dtype)
    X = X if order == "C" else X.T
    if columns == "equicorrelated":
        X += generator.standard_normal((n, 1))
    elif columns in ("low rank plus noise", "strong factors"):
        size = 2 if columns == "strong factors" else 0.5
        X += size * generator.standard_normal((n, 10)) @ generator.standard_normal((10, d))
    elif columns in ("Toeplitz", "close", "shuffled"):
        rho = 0.8 if columns == "Toeplitz" else 0.96
        X[:] = scipy.signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], X)
        X[:] = X[:, generator.permutation(d)] if columns == "shuffled" else X
    elif columns in ("peaks", "steps", "decays"):
        t, places = np.linspace(0, 1, n)[:, None], np.linspace(0, 1, d, endpoint=False)
        shapes = {"peaks": np.exp(-np.square((t - places) / 0.03)), "steps": t >= places}
        X[:] = shapes.get(columns, np.exp(-t * (0.1 + 20 * places)))
    elif columns == "rare":
        X[:] = X > 1.5
    elif columns == "skewed":
        X[:] = np.exp(X)
    return X


def sparse_problem(generator, n, d, k, term="none", snr=10, pairs=False, **layout):
    """Draw a problem with one further term. With ``pairs``, nonzeros have opposite neighbours."""
    X, coef, terms = array(generator, n, d, **layout), signal(d, k, generator), {}
    if pairs:
        coef = signal(d, k // 2, generator)
        coef -= np.roll(coef, 1)
    if "groups" in term:
        k, terms["groups"] = max(1, k // 2), np.arange(d) // 4
        coef = signal(-(-d // 4), k, generator)[terms["groups"]] * generator.standard_normal(d)
    if "positive" in term:
        coef, terms["positive"] = np.abs(coef), True
    if term == "complex":
        X, coef = X + 1j * X[::-1], coef * np.exp(2j * np.pi * generator.random(d))
    mean = X[:, coef != 0] @ coef[coef != 0]
    y, spread = noisy(mean, generator, snr), mean.std() or 1
    if term in ("tanh", "user", "exp", "square"):
        size = 2 if term == "exp" else 1
        f = {"tanh": np.tanh, "user": USER_LINK.f, "exp": np.exp, "square": np.square}[term]
        coef, terms["link"] = coef * size / spread, USER_LINK if term == "user" else term
        y = f(size * mean / spread) + generator.normal(0, np.sqrt(0.1 / snr), n)
    elif term in ("logistic", "poisson", "huge counts"):
        size, classes = 1 if term == "poisson" else 3, term == "logistic"
        coef, u = coef * size / spread, size * (mean - mean.mean()) / spread
        y = generator.logistic(u) > 0 if classes else generator.poisson(np.exp(u.clip(max=20)))
        terms = {"loss": "logistic" if classes else "poisson", "fit_intercept": True}
    elif term == "intercept":
        y, terms = y + 3, {"fit_intercept": True}
    elif term == "covariates":
        terms = {"covariates": generator.standard_normal((n, 5))}
        y = y + terms["covariates"].sum(axis=1)
    elif term in ("weights", "l2"):
        terms = {"l2": 0.01} if term == "l2" else {"sample_weight": generator.uniform(0.2, 2, n)}
    return Sparse(X, y + 0.0, k, terms, coef)


def model_problem(term, seed=0):
    """1000 × 10000 with 20 nonzeros, and a correlation of 0.5 between adjacent columns."""
    X, y, coef = fastiht.datasets.make_sparse(1000, 10_000, 20, correlation=0.5, seed=seed)
    generator, extra = np.random.default_rng([seed, 1]), np.random.default_rng(seed)
    if term == "logistic":
        y = (generator.random(y.size) < scipy.special.expit(X @ coef)).astype(float)
    if term == "poisson":
        coef = 0.3 * coef  # which gives counts up to a few hundred
        y = generator.poisson(np.exp(X @ coef)).astype(float)
    if term == "positive":
        X, coef = X * np.where(coef < 0, -1, 1), np.abs(coef)
    terms = {
        "weights": {"sample_weight": extra.uniform(0.5, 2, y.size)},
        "covariates": {"covariates": extra.standard_normal((y.size, 3))},
        "l2": {"l2": 0.01},
        "positive": {"positive": True},
        "groups": {"groups": np.arange(coef.size) // 4},
    }
    return Sparse(X, y, 20, terms.get(term, {"loss": term}), coef)


def sparse_matrix(n, d, generator, density=0.001, layout="csr"):
    draw = generator.standard_normal
    return scipy.sparse.random_array(
        (n, d), density=density, format=layout, rng=generator, data_sampler=draw
    )


class PartialTransform(LinearOperator):
    """Some rows of the orthonormal DCT or Fourier transform. It counts its products."""

    def __init__(self, n, d, generator, name="dct"):
        super().__init__(complex if name == "fft" else float, (n, d))
        self.rows, self.products = generator.choice(d, n, replace=False), 0
        self.there, self.back = getattr(scipy.fft, name), getattr(scipy.fft, "i" + name)

    def _matvec(self, coef):
        self.products += 1
        return self.there(coef.ravel(), norm="ortho")[self.rows]

    def _rmatvec(self, slope):
        self.products += 1
        whole = np.zeros(self.shape[1], self.dtype)
        whole[self.rows] = slope.ravel()
        return self.back(whole, norm="ortho")


def write_plink(stem, n, d, generator, missing=0.01):
    """Write variants with allele frequencies from 5% to 50%, for n a multiple of 4."""
    with open(f"{stem}.bed", "wb") as bed:
        bed.write(b"\x6c\x1b\x01")
        for count in np.diff([*range(0, d, 1000), d]):
            p = generator.uniform(0.05, 0.5)
            codes = np.array([p * p, 0, 2 * p * (1 - p), (1 - p) ** 2]) * (1 - missing)
            codes[1] = missing
            cumulative = np.einsum("a,b,c,d", *[codes] * 4).cumsum()
            table = cumulative.searchsorted((np.arange(2**16) + 0.5) / 2**16).astype(np.uint8)
            table[generator.integers(2**16, size=count * n // 4, dtype=np.uint16)].tofile(bed)
    Path(f"{stem}.fam").write_text("".join(f"f{i} s{i} 0 0 1 -9\n" for i in range(n)))
    Path(f"{stem}.bim").write_text("".join(f"1 rs{j} 0 {j} A G\n" for j in range(d)))


def stored_as(kind, n, d, generator, folder):
    """Return X of this kind. ``folder`` takes any files."""
    if kind in ("csr", "csc"):
        return sparse_matrix(n, d, generator, 0.01, kind)
    if kind in ("dct", "fft"):
        return PartialTransform(n, d, generator, kind)
    if kind == "seeded":
        return fastiht.GaussianDesign(n, d)
    if kind == "plink":
        write_plink(Path(folder, "study"), n, d, generator)
        return fastiht.read_plink(Path(folder, "study"))
    X = generator.standard_normal((n, d))
    if kind in ("array", "frame"):
        return X if kind == "array" else importlib.import_module("pandas").DataFrame(X)
    if kind == "memmap":
        np.save(Path(folder, "X.npy"), X)
        return np.load(Path(folder, "X.npy"), "r")
    if kind == "dask":
        return importlib.import_module("dask.array").from_array(X, "32MiB")
    if kind in ("device", "tensor"):  # an emulated device, and another library's array on the CPU
        xp = importlib.import_module("array_api_strict")
        return xp.asarray(X, device=xp.Device("device1") if kind == "device" else None)
    return X + 1j * X[::-1] if kind == "complex" else (20 * X).astype(kind)


def stored_problem(kind, n, d, k, folder, seed=0):
    generator = np.random.default_rng(seed)
    X, coef = stored_as(kind, n, d, generator, folder), signal(d, k, generator)
    mean = X @ coef if kind in ("fft", "complex") else as_design(X) @ coef
    return X, noisy(mean, generator), coef


def unit_signal(d, k, generator):
    """The paper's signal: k Gaussian nonzeros at random places, scaled to unit length."""
    signal = np.zeros(d)
    signal[generator.choice(d, k, replace=False)] = generator.standard_normal(k)
    return signal / np.linalg.norm(signal)


def sign_problem(n, d, k, seed=0, mean=0.0, **noise):
    generator = np.random.default_rng(seed)
    X, signal = generator.normal(mean, 1, (n, d)), unit_signal(d, k, generator)
    return X, fastiht.onebit.measure(X, signal, seed=generator, **noise), signal


def relative_error(estimate, truth):
    return float(np.linalg.norm(estimate - truth) / np.linalg.norm(truth))


def pauli_measurements(qubits, settings, shots, seed):
    """Return X, the mean outcomes and the pure state, for distinct products of Pauli matrices."""
    generator = np.random.default_rng(seed)
    transposed = np.array([np.eye(2), [[0, 1], [1, 0]], [[0, 1j], [-1j, 0]], [[1, 0], [0, -1]]])
    vector = generator.standard_normal((2**qubits, 2)) @ [1, 1j]
    state = np.outer(vector, vector.conj()) / np.vdot(vector, vector)
    numbers = 1 + generator.choice(4**qubits - 1, settings, replace=False)
    choices = np.transpose(np.unravel_index(numbers, (4,) * qubits))
    X = np.array([functools.reduce(np.kron, transposed[choice]) for choice in choices])
    return (
        X,
        2 * generator.binomial(shots, (1 + np.tensordot(X, state).real) / 2) / shots - 1,
        state,
    )
