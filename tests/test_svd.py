"""randomized_svd comes within its tolerance of LAPACK."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastiht import randomized_svd
from fastiht._solvers.operators import Stored

SPECTRA = {
    "gap": lambda j, rank: np.where(j <= rank, 2 - j / rank, 0.05),
    "1/j": lambda j, rank: 1 / j,
    "steep": lambda j, rank: 0.3**j,
    "one huge": lambda j, rank: np.where(j == 1, 1e9, 1 / j),
    "plateau": lambda j, rank: np.where(j <= rank, 1, 0.9 * (j <= rank + 30)),
    "equal": lambda j, rank: np.where(j <= rank, 1, 0.3 / j**0.2),
    "steps": lambda j, rank: 0.7 ** (j // 6),
    "flat": lambda j, rank: 1 - j / 1000,
}


def build(spectrum, rank, shape=(150, 200), seed=0, imaginary=0):
    generator, side = np.random.default_rng(seed), min(shape)
    draws = (generator.standard_normal((m, side, 2)) @ [1, imaginary] for m in shape)
    U, V = (np.linalg.qr(draw)[0] for draw in draws)
    return U * SPECTRA[spectrum](np.arange(1.0, side + 1), rank) @ V.T


def assert_near_best(A, factors, tol=1e-3, rounding=1e-13):
    (U, s, Vt), exact = factors, np.linalg.svd(A + np.zeros(1), compute_uv=False)
    assert_allclose(U.T.conj() @ U, np.eye(s.size), atol=1e-10)
    assert_allclose(Vt @ Vt.T.conj(), np.eye(s.size), atol=1e-10)
    assert np.all(np.diff(s) <= 0)
    least = np.linalg.norm(exact[s.size :])
    assert np.linalg.norm(A - U * s @ Vt) <= (1 + tol) * least + rounding * exact[0]


@pytest.fixture
def products(monkeypatch):
    calls, times = [], Stored.times
    monkeypatch.setattr(Stored, "times", lambda *given: calls.append(1) or times(*given))
    return calls


@given(
    spectrum=st.sampled_from(sorted(SPECTRA)),
    rank=st.integers(1, 25),
    shape=st.sampled_from([(150, 200), (400, 90), (30, 500)]),
    tol=st.sampled_from([1e-3, 1e-9]),
    order=st.sampled_from("CF"),
    seed=st.integers(0, 10**6),
    imaginary=st.sampled_from([0, 1j]),
)
def test_any_spectrum_cold_and_warm(spectrum, rank, shape, tol, order, seed, imaginary):
    draws = (build(spectrum, rank, shape, seed + i, imaginary) for i in (0, 1))
    A, other = (np.asarray(draw, order=order) for draw in draws)
    cold = randomized_svd(A, rank, tol=tol, seed=seed)
    assert_near_best(A, cold, tol)
    assert_near_best(other, randomized_svd(other, rank, start=cold.Vt, tol=tol), tol)


@pytest.mark.parametrize("spectrum", ["gap", "1/j"])
def test_a_warm_start_saves_products(spectrum, products):
    A = build(spectrum, 8, (400, 500))
    Vt, cold = randomized_svd(A, 8).Vt, len(products)
    products.clear()
    A += 0.01 * A.std() * np.random.default_rng(1).standard_normal(A.shape)
    assert_near_best(A, randomized_svd(A, 8, start=Vt))
    assert len(products) < cold


@pytest.mark.parametrize("spectrum", ["gap", "1/j"])
@pytest.mark.parametrize(
    "pick",
    [
        lambda Vt: Vt[1:6],  # singular vectors exactly, but without the first
        lambda Vt: Vt[20:25],
        lambda Vt: Vt[:2],
        lambda Vt: Vt,
        lambda Vt: Vt[:0],
        lambda Vt: 0 * Vt[:5],
        lambda Vt: 1e200 * Vt[[0] * 5],
    ],
)
def test_a_misleading_start(spectrum, pick):
    A = build(spectrum, 5)
    assert_near_best(A, randomized_svd(A, 5, start=pick(np.linalg.svd(A, False).Vh), tol=1e-4))


@pytest.mark.parametrize("lacked", [1.05, 1.3, 2])
@pytest.mark.parametrize(
    "bulk", [0.3 * np.ones(50), np.linspace(0.9, 0.3, 294), 5 / np.arange(6, 300)]
)
def test_a_start_that_lacks_a_direction(lacked, bulk):
    generator = np.random.default_rng(0)
    U, V = (np.linalg.qr(generator.standard_normal((300, 6 + bulk.size)))[0] for _ in "UV")
    A = U * [3, 2.5, 1.8, 1.2, 1, lacked, *bulk] @ V.T
    for seed in range(5):
        assert_near_best(A, randomized_svd(A, 5, start=V.T[:5], tol=1e-4, seed=seed))


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
@pytest.mark.parametrize("mean", [1e3, 1e5])
def test_single_precision_with_a_large_mean(dtype, mean):
    A = (100 * build("gap", 5) + mean).astype(dtype)
    assert_near_best(A, randomized_svd(A, 6))


@pytest.mark.parametrize("shape", [(6, 4), (120, 150)])
@pytest.mark.parametrize(("true_rank", "rank"), [(0, 3), (2, 4), (2, 0), (4, 4)])
@pytest.mark.parametrize(("dtype", "scale"), [("f8", 1), ("f4", 1e8), ("f4", 1e30), ("i8", 1)])
def test_deficient_ranks_and_large_float32(shape, true_rank, rank, dtype, scale):
    generator = np.random.default_rng(0)
    left, right = (generator.integers(-5, 6, (m, true_rank)) for m in shape)
    A = (scale * (left @ right.T)).astype(dtype)
    assert_near_best(A, randomized_svd(A, rank))


@pytest.mark.parametrize("scale", [1e-200, 1e-150, 1e150, 1e200])
def test_any_scale(scale):
    A = build("flat", 5)
    U, s, Vt = randomized_svd(A * scale, 5)
    assert_near_best(A, (U, s / scale, Vt))


def test_small_matrices_go_to_lapack(products):
    A = build("flat", 3, (20, 300))
    assert_allclose(randomized_svd(A.tolist(), 3).s, np.linalg.svd(A).S[:3])
    assert not products


def test_the_seed_decides_the_result():
    A = build("1/j", 5)
    assert_array_equal(randomized_svd(A, 5, seed=1).U, randomized_svd(A, 5, seed=1).U)
    assert not np.array_equal(randomized_svd(A, 5, seed=1).U, randomized_svd(A, 5, seed=2).U)


@pytest.mark.parametrize("shape", [(6, 8), (120, 150)])
def test_bad_input(shape):
    A = np.ones(shape)
    holed = A.copy()
    holed[3, 5] = np.nan
    for matrix, rank, options, message in [
        (holed, 2, {}, r"A\[3, 5\] is NaN"),
        (holed, 2, {"start": A[:2]}, r"A\[3, 5\] is NaN"),
        (np.ma.masked_invalid(holed), 2, {}, r"A\[3, 5\] is masked"),
        (A * 1e308, 2, {}, "singular values of A overflow"),
        (holed + 1j, 2, {}, r"A\[3, 5\] is NaN"),
        (np.ma.masked_invalid(holed + 1j), 2, {}, r"A\[3, 5\] is masked"),
        (A, 2, {"start": A[:2] + 1j}, "start is complex, but A is real"),
        (A[0], 1, {}, "A must have 2 dimensions"),
        (A[:0], 0, {}, "A is empty"),
        (A, shape[0] + 1, {}, "rank must be at most"),
        (A, 2, {"start": A[:2].T}, "start.T would fit"),
        (A, 2, {"start": holed}, r"start\[3, 5\] is NaN"),
        (A, 2, {"tol": -1}, "tol must be"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            randomized_svd(matrix, rank, **options)
