"""complete_matrix fills in the entries that it was not shown."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import fastiht
from fastiht import complete_matrix, datasets
from fastiht._kernels import pool
from tests import truth

GENERATOR = np.random.default_rng(0)
# Small whole numbers, many of them zero, so that every dtype holds them.
FULL = GENERATOR.integers(-2, 3, (40, 2)) @ GENERATOR.integers(-2, 3, (2, 30)).astype(float)
SHOWN = GENERATOR.random(FULL.shape) < 0.6
OBSERVED = np.where(SHOWN, FULL, np.nan)
OBSERVED.setflags(write=False)


def coo(values=FULL[SHOWN], positions=SHOWN.nonzero()):  # noqa: B008
    return scipy.sparse.coo_array((values, positions), FULL.shape)


def unsorted_csr_with_duplicates():
    rows = coo().tocsr()
    order = np.concatenate(
        [np.arange(a, b)[::-1] for a, b in zip(rows.indptr, rows.indptr[1:], strict=False)]
    )
    parts = rows.data[order].repeat(2) / 2, rows.indices[order].repeat(2), 2 * rows.indptr
    return scipy.sparse.csr_array(parts, FULL.shape)


FORMS = {
    "array": lambda: OBSERVED,
    "float16": lambda: OBSERVED.astype(np.float16),
    "big-endian Fortran": lambda: OBSERVED.astype(">f8", order="F"),
    "lists with None": lambda: np.where(SHOWN, FULL, None).tolist(),
    "masked": lambda: np.ma.array(np.where(SHOWN, FULL, 99).astype(int), mask=~SHOWN),
    "pandas nullable": lambda: pd.DataFrame(OBSERVED).convert_dtypes(),
    "Polars nulls": lambda: pl.DataFrame(OBSERVED).fill_nan(None),
    "COO": coo,
    "COO int8": lambda: coo().astype(np.int8),
    "COO duplicates": lambda: coo(np.tile(FULL[SHOWN], 2) / 2, np.tile(SHOWN.nonzero(), 2)),
    "CSC matrix": lambda: scipy.sparse.csc_matrix(coo()),
    "CSR unsorted": unsorted_csr_with_duplicates,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("rank", [2, None])
def test_any_form_of_the_entries(form, rank, route):
    assert_allclose(complete_matrix(FORMS[form](), rank).coef, FULL, atol=1e-5)


def test_a_stored_zero_is_an_observation_and_the_input_is_untouched():
    observed = unsorted_csr_with_duplicates()
    before = observed.data.copy(), observed.indices.copy()
    result = complete_matrix(observed, 1)
    assert result.loss == pytest.approx(np.mean((result.coef - FULL)[SHOWN] ** 2) / 2)
    assert_array_equal(observed.data, before[0])
    assert_array_equal(observed.indices, before[1])


@pytest.mark.parametrize(
    ("shape", "rank", "per_row", "condition"),
    [((1500, 1500), 1, 20, 1), ((1000, 1000), 2, 20, 30), ((300, 900), 6, 90, 1e4)],
)
@pytest.mark.parametrize("seed", range(3))
def test_few_entries_and_ill_conditioning(shape, rank, per_row, condition, seed):
    n = per_row * shape[0]
    observed, (U, s, Vt) = datasets.make_completion(n, shape, rank, condition=condition, seed=seed)
    for result in complete_matrix(observed, rank), complete_matrix(observed):
        assert np.linalg.norm(result.coef - U * s @ Vt) < 1e-6 * s[0]
        assert (result.factors.s.size, result.n_sweeps < 150) == (rank, True)


@pytest.mark.parametrize("link", [*truth.LINKS, fastiht.Link(np.sinh, np.cosh)])
def test_each_link(link):
    means = (truth.LINKS.get(link) or link.f)(FULL / 4)
    result = complete_matrix(np.where(SHOWN, means, np.nan), 2, link=link)
    assert_allclose(result.predict(*np.indices(FULL.shape)), means, atol=1e-4)


@pytest.mark.parametrize("scale", [1e-150, 1e150])
@pytest.mark.parametrize("rank", [2, None])
def test_scaled_entries(scale, rank):
    assert_allclose(complete_matrix(OBSERVED * scale, rank).coef / scale, FULL, atol=1e-5)


def test_the_penalties_shrink_a_fully_observed_matrix_as_their_formulas_say():
    A = np.random.default_rng(1).standard_normal((12, 10))
    U, s, Vt = np.linalg.svd(A, False)
    result = complete_matrix(A, 6, l2=0.5 / A.size, nuclear=s[4] / A.size, tol=1e-9)
    assert_allclose(result.coef, U * np.maximum(s - s[4], 0) / 1.5 @ Vt, atol=1e-3)
    unlimited = complete_matrix(A, nuclear=1.01 * s[4] / A.size, tol=1e-8).factors
    assert_allclose(unlimited.s, s[:4] - 1.01 * s[4], atol=1e-5)
    with pytest.raises(ValueError, match="nothing limits the rank"):
        complete_matrix(A, nuclear=0)
    assert_allclose(
        complete_matrix(A, 3, nuclear=0, tol=1e-9).coef, U[:, :3] * s[:3] @ Vt[:3], atol=1e-6
    )


def test_half_of_the_gasoline_spectra(data):
    X = data("gasoline")["X"]
    hidden = np.random.default_rng(0).random(X.shape) >= 0.5
    result = complete_matrix(np.where(hidden, np.nan, X), 30, nuclear=1e-6)
    # The nuclear-norm solution's least error on this mask is 0.0099.
    assert np.linalg.norm((result.coef - X)[hidden]) < 1.05 * 0.0099 * np.linalg.norm(X[hidden])


def test_rows_and_columns_with_too_few_observations_are_named():
    observed = OBSERVED.copy()
    observed[[0, 39]] = observed[:, 7] = np.nan
    observed[39, 3] = FULL[39, 3]
    result = complete_matrix(observed, 2)
    assert (list(result.underobserved_rows), list(result.underobserved_columns)) == ([0, 39], [7])
    assert "2 rows and 1 columns underobserved" in repr(result)
    assert_allclose(result.coef[1:39, 8:], FULL[1:39, 8:], atol=1e-5)
    assert_allclose(result.coef[0, 8:], FULL[1:39, 8:].mean(axis=0), atol=0.1)
    assert result.coef[39, 3] == pytest.approx(FULL[39, 3], abs=1e-5)
    assert_allclose(complete_matrix(observed, 2, nuclear=0).coef[0], 0, atol=1e-9)


def test_a_huge_matrix_is_never_formed():
    rows, columns = SHOWN.nonzero()
    observed = scipy.sparse.coo_array((FULL[SHOWN], (rows * 2500, columns * 3000)), (10**5, 10**5))
    result = complete_matrix(observed, 2, init=complete_matrix(observed, 1))
    assert_allclose(result.predict(np.arange(40) * 2500, 3000), FULL[:, 1], atol=1e-5)
    with pytest.raises(MemoryError, match=r"74\.5 GiB"):
        _ = result.coef


def test_predict_takes_positions_as_numpy_does():
    result = complete_matrix(OBSERVED, 2)
    for rows, columns in [(3, -1), ([0, -40], [29, 2]), ([[1], [2]], np.uint8([4, 5])), ([], [])]:
        expected = FULL[np.array(rows, int), np.array(columns, int)]
        assert_allclose(result.predict(rows, columns), expected, atol=1e-5, strict=True)
    for rows, columns, message in [
        ([40], [0], "rows holds 40, but the matrix has 40 rows"),
        ([0], [-31], "columns holds -31"),
        ([0.5], [0], "rows must hold integer positions"),
        ([True], [0], "rows must hold integer positions"),
        ([0, 1], [0, 1, 2], r"shapes \(2,\) and \(3,\)"),
    ]:
        with pytest.raises((IndexError, TypeError, ValueError), match=message):
            result.predict(rows, columns)


def test_a_loose_tolerance_still_uses_the_weak_directions():
    observed, _ = datasets.make_completion(30_000, (300, 300), 20, condition=100)
    assert np.count_nonzero(complete_matrix(observed, 20, tol=1e-2).factors.s) == 20


@pytest.mark.parametrize("rank", [3, None])
def test_a_large_offset_hides_no_direction(rank):
    assert_allclose(complete_matrix(OBSERVED + 1e6, rank).coef - 1e6, FULL, atol=1e-4)


def test_a_part_that_is_cut_off_is_named():
    observed = np.full((7, 6), np.nan)
    observed[:4, :4], observed[4:, 4:] = 1, 2
    result = complete_matrix(observed, 1)
    assert list(result.underobserved_rows) == [4, 5, 6]
    assert list(result.underobserved_columns) == [4, 5]


@pytest.mark.filterwarnings("ignore::fastiht.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(4))
def test_a_band_is_completed_where_least_squares_may_run_away(seed):
    generator = np.random.default_rng(seed)
    full = generator.normal(size=(300, 3)) @ generator.normal(size=(3, 200))
    i, j = np.indices(full.shape)
    observed = np.where(abs(i / 300 - j / 200) < 0.15, full, np.nan)
    assert_allclose(complete_matrix(observed, 3).coef, full, atol=1e-3)
    plain = complete_matrix(observed, 3, nuclear=0)
    assert plain.converged == np.allclose(plain.coef, full, atol=1e-3)


def test_spare_rank_stays_zero():
    assert np.count_nonzero(complete_matrix(OBSERVED, 6).factors.s) == 2


def test_trivial_problems():
    assert not complete_matrix(0 * OBSERVED, 2).coef.any()
    assert not complete_matrix(OBSERVED, 0).coef.any()
    assert_allclose(complete_matrix([[3]], 1).coef, [[3]])
    assert_allclose(complete_matrix([[3, np.nan, -1]], 1).coef, [[3, 1, -1]], atol=1e-5)
    assert not complete_matrix(0 * OBSERVED).coef.any()
    assert_allclose(complete_matrix([[3]]).coef, [[3]])
    assert_allclose(complete_matrix([[1, 2], [2, 4], [3, np.nan]]).coef[2], [3, 6], atol=1e-4)
    assert_allclose(complete_matrix([[1, 2], [3, np.nan]], 1).coef[1], [3, 6], atol=1e-4)


def test_results_repeat_bit_for_bit_at_any_thread_count(monkeypatch):
    observed, results = datasets.make_completion(300_000, (2000, 500), 4)[0], []
    observed.data += np.cos(np.arange(observed.nnz))
    for count in (1, 5):
        monkeypatch.setattr(pool, "thread_count", lambda count=count: count)
        results.append(complete_matrix(observed, 4).coef)
    assert_array_equal(*results)


@pytest.mark.parametrize(
    ("observed", "rank", "message"),
    [
        ([[1, np.nan], [2, np.inf]], 1, r"observed\[1, 1\] is infinite"),
        (scipy.sparse.csr_array([[0, 0], [np.nan, 1]]), 1, r"observed\[1, 0\] is NaN"),
        ([[np.nan]], 1, "no observed entries"),
        (np.empty((0, 3)), 0, "no observed entries"),
        ([1, 2], 1, "must have 2 dimensions"),
        ([[1j]], 1, "complex"),
        (scipy.sparse.csr_array([[1j]]), 1, "complex"),
        (pd.DataFrame({"name": ["a"]}), 1, "'name'"),
        (scipy.sparse.eye_array(3), 1, "DIA format"),
        ([[1e200]], 1, "beyond"),
        (OBSERVED, 31, "rank must be at most 30"),
        (scipy.sparse.coo_array(([1.0], ([0], [0])), (10**9, 10**9)), 10, "would take 149 GiB"),
    ],
)
def test_bad_input(observed, rank, message):
    with pytest.raises((ValueError, TypeError), match=message):
        complete_matrix(observed, rank)
