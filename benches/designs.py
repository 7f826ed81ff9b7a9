"""Each kind of design: the time of a sweep, and a solve's time, memory, sweeps and error."""

import importlib
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import scipy.fft
import scipy.sparse
from scipy.sparse.linalg import LinearOperator

import fastiht

from .measure import _Solve, needs


def signal(d, k, generator):
    coef = np.zeros(d)
    coef[generator.choice(d, k, replace=False)] = generator.choice([-1, 1], k) * generator.uniform(
        0.5, 1.5, k
    )
    return coef


def noisy(mean, generator):
    """Add noise at the workloads' signal-to-noise ratio of 10."""
    return mean + generator.normal(0, np.sqrt(np.var(mean) / 10), mean.size)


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
            codes = np.array([p * p, 0, 2 * p * (1 - p), (1 - p) ** 2]) * (1 - missing) + [
                0,
                missing,
                0,
                0,
            ]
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


def problem(kind, n, d, k, folder, seed=0):
    generator = np.random.default_rng(seed)
    X, coef = stored_as(kind, n, d, generator, folder), signal(d, k, generator)
    mean = X @ coef if kind in ("fft", "complex") else fastiht.designs.as_design(X) @ coef
    return X, noisy(mean, generator), coef


KINDS = [
    "csr",
    "csc",
    "dct",
    "fft",
    "complex",
    "memmap",
    "int8",
    "float16",
    "plink",
    "seeded",
    "dask",
    "device",
]


class Designs(_Solve):
    params = (KINDS,)
    param_names = ("kind",)

    def setup(self, kind):
        needs("read_plink")
        self.folder = tempfile.TemporaryDirectory()
        X, y, coef = problem(kind, 2000, 16_384, 20, self.folder.name)
        self.prepare(partial(fastiht.solve_sparse, X, y, 20, fit_intercept=True), coef)
        self.design = (
            fastiht.designs.as_embedded if np.iscomplexobj(y) else fastiht.designs.as_design
        )(X)
        self.time_sweep(kind)

    def teardown(self, _):
        self.folder.cleanup()

    def time_sweep(self, _):
        self.design.adjoint(np.ones(self.design.shape[0]))
