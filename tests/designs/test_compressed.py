import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import fastiht
from tests import truth

pytestmark = pytest.mark.usefixtures("route")


def scrambled(X, kind, index):
    """Store each entry as two halves, with every line in reverse order."""
    plain = kind(X)
    order = np.concatenate(
        [np.arange(a, b)[::-1] for a, b in zip(plain.indptr, plain.indptr[1:], strict=False)]
    )
    matrix = kind(
        (plain.data[order].repeat(2) / 2, plain.indices[order].repeat(2), 2 * plain.indptr), X.shape
    )
    matrix.indices, matrix.indptr = matrix.indices.astype(index), matrix.indptr.astype(index)
    return matrix


def halves_in_int8(X):
    i, j = X.nonzero()
    return sp.coo_array((np.int8(X[i, j] / 2).repeat(2), (i.repeat(2), j.repeat(2))), X.shape)


FORMS = {
    "scrambled CSR": lambda X: scrambled(X, sp.csr_array, np.int32),
    "scrambled CSC": lambda X: scrambled(X, sp.csc_matrix, np.int64),
    "int8 halves": halves_in_int8,
    "integers": lambda X: sp.csr_matrix(X.astype(int)),
    **{kind.__name__: kind for kind in (sp.lil_array, sp.dok_array, sp.bsr_array, sp.dia_array)},
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_gives_the_dense_answer_and_is_left_alone(clean, form):
    X = np.where(np.abs(clean.X) > 0.7, 2 * np.round(30 * clean.X), 0)
    matrix, y = FORMS[form](X), X @ clean.coef + np.cos(np.arange(60))
    stored = matrix.nnz
    result, dense = (fastiht.solve_sparse(A, y, 3, fit_intercept=True) for A in (matrix, X))
    assert_allclose([*result.coef, result.intercept], [*dense.coef, dense.intercept], atol=1e-10)
    assert matrix.nnz == stored
    assert_array_equal(matrix.toarray() if "halves" not in form else X, X)


@pytest.mark.parametrize("kind", [sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("scale", [1e-150, 1, 1e150])
def test_every_term_with_empty_constant_and_offset_columns(kind, scale):
    X, y, terms = truth.draw("squared", 0)
    X[np.abs(X) < 0.5], X[:, 0], X[:, 1] = 0, 0, 4
    for shift in (0, 1e6):
        X[:, 2] += shift
        ours, dense = (fastiht.solve_sparse(A, y, 5, **terms) for A in (kind(scale * X), X))
        assert_allclose(scale * ours.coef, dense.coef, atol=1e-8)


@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_a_matrix_far_too_large_to_densify(layout):
    generator = np.random.default_rng(0)
    places = generator.integers(60_000, size=(2, 600_000))
    X = sp.coo_array((generator.normal(size=600_000), places), (60_000, 60_000)).asformat(layout)
    coef = np.isin(np.arange(60_000), [5, 40_000, 59_999]) * 2.0
    result = fastiht.solve_sparse(X, X @ coef + 1, 3, fit_intercept=True)
    assert_allclose([*result.coef, result.intercept], [*coef, 1], atol=1e-10)


def test_a_matrix_with_no_entries(clean):
    assert not fastiht.solve_sparse(sp.csr_array((60, 20)), clean.y, 3).coef.any()


@pytest.mark.parametrize("kind", [sp.csr_array, sp.csc_array])
def test_bad_matrices(clean, kind):
    X = clean.X.copy()
    X[9, 1], X[7, 3] = np.inf, np.nan
    with pytest.raises(ValueError, match=r"X\[7, 3\] is NaN"):
        fastiht.solve_sparse(kind(X), clean.y, 3)
    with pytest.raises(ValueError, match=r"X\.T would fit"):
        fastiht.solve_sparse(kind(X.T), clean.y, 3)
    for part, position, message in [("indices", 5, "outside its shape"), ("indptr", 3, "indptr")]:
        matrix = kind(clean.X)
        getattr(matrix, part)[position] = 10**6
        with pytest.raises(ValueError, match=message):
            fastiht.solve_sparse(matrix, clean.y, 3)


@pytest.mark.parametrize("form", [sp.csr_array, sp.csc_array])
def test_columns_may_repeat_or_count_from_the_end(form):
    X, indices = np.triu(np.arange(30.0).reshape(5, 6)), np.array([-1, 2, -2, 2, 0])
    assert_allclose(fastiht.designs.as_design(form(X)).columns(indices), X[:, indices])
