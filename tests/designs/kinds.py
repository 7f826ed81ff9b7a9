"""Each kind of design, as a function from a matrix to a design and the entries that it holds."""

import array_api_strict
import dask.array
import numpy as np
import scipy.sparse
from scipy.sparse.linalg import aslinearoperator

import fastiht
from fastiht._types import Samples, Variants
from fastiht.designs import as_design
from fastiht.designs.chunked import Converted
from fastiht.designs.genotypes import Genotypes, with_own_means
from fastiht.designs.queries import Queries
from tests import truth


class Products(fastiht.Design):
    def __init__(self, matrix):
        self.matrix, self.shape = matrix, matrix.shape

    def forward(self, coef):
        return self.matrix @ coef

    def adjoint(self, slope):
        return self.matrix.T @ slope


class WithColumns(Products):
    def columns(self, indices):
        return self.matrix[:, indices]


def seeded(X):
    design = fastiht.GaussianDesign(*X.shape)
    return design, design.toarray()


def queries(X, step):
    (n, d), bends = X.shape, np.where(np.arange(X.shape[1]) < 3, 0.5 * np.tanh(X[[0, -1]]), 0)
    rows, batches = step * np.arange(n), np.arange(n) % 2
    plain, bend = fastiht.GaussianDesign(step * n, d).toarray()[rows], bends[batches]
    design = Queries(0, rows, batches, scipy.sparse.csr_array(bends))
    return design, plain - (plain * bend).sum(axis=1, keepdims=True) * bend


def stored_as(convert, adjust=np.asarray):
    return lambda X: (as_design(convert(adjust(X))), adjust(X))


def thinned(X):
    return np.where(np.abs(X) > 2, X, 0)


def on_device(dtype):
    return lambda X: array_api_strict.asarray(
        X.astype(dtype), device=array_api_strict.Device("device1")
    )


def genotypes(X, n_files):
    calls = np.where(X > 3, np.nan, np.round(X) % 3)
    rows, columns = map(np.arange, X.shape)
    ids, files = columns.astype(object), np.array_split(truth.pack_genotypes(calls), n_files)
    labels = Samples(rows, rows, rows, rows), 1.0 * rows, Variants(ids, ids, columns, ids, ids, ids)
    return with_own_means(Genotypes(files, columns, *labels)), truth.imputed(calls)


def view_of_genotypes(X):
    """Rows with gaps and repeats, and the columns of three files, both out of order."""
    design, entries = genotypes(np.vstack([X, X[::-1] + 1]), 3)
    generator = np.random.default_rng(0)
    rows, columns = generator.integers(2 * len(X), size=len(X)), generator.permutation(X.shape[1])
    return design[rows, columns], entries[rows][:, columns]


def embedded(X, convert):
    Z = (X + 1j * np.cos(X))[: -(-len(X) // 2), : -(-X.shape[1] // 2)]
    design = as_design(convert(Z), real_form=True)
    design.parts = 1  # so that the solvers take it for the real matrix that it acts as
    return design, np.kron(Z.real, np.eye(2)) + np.kron(Z.imag, [[0, -1], [1, 0]])


DESIGNS = {
    "C": lambda X: (as_design(X), X),
    "Fortran": lambda X: (as_design(np.asfortranarray(X)), X),
    "C float32": lambda X: (as_design(X.astype(np.float32)), X),
    "Fortran float32": lambda X: (as_design(X.astype(np.float32, order="F")), X),
    "products": lambda X: (as_design(Products(X)), X),
    "with columns": lambda X: (as_design(WithColumns(X)), X),
    "int8": stored_as(np.int8, np.round),
    "Fortran bool": stored_as(lambda X: X.astype(bool, order="F"), lambda X: 1.0 * (X > 0)),
    "converted": lambda X: (Converted(X.astype(">f4")), X),
    "CSR": stored_as(scipy.sparse.csr_array, thinned),
    "CSC float32": stored_as(lambda X: scipy.sparse.csc_matrix(X, dtype=np.float32), thinned),
    "operator": stored_as(aslinearoperator),
    "Dask": stored_as(lambda X: dask.array.from_array(X, [1 + side // 3 for side in X.shape])),
    "device": stored_as(on_device(np.float64)),
    "device float32": stored_as(on_device(np.float32)),
    "genotypes": lambda X: genotypes(X, 1),
    "view of genotypes": view_of_genotypes,
    "complex": lambda X: embedded(X, np.asarray),
    "complex Fortran": lambda X: embedded(X, np.asfortranarray),
    "complex operator": lambda X: embedded(X, aslinearoperator),
    "seeded": seeded,
    "queries": lambda X: queries(X, 1),
    "some queries": lambda X: queries(X, 3),
}
