import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastiht
from fastiht import onebit, reference

pytestmark = pytest.mark.usefixtures("route")


@pytest.mark.parametrize("k", [1, 5, 300])
@pytest.mark.parametrize("options", [{}, {"flip": 0.2}, {"noise": 0.5, "flip": 0.1}])
def test_every_storage_gives_the_references_signs(sign_problem, k, options):
    design, signal = fastiht.GaussianDesign(203, 300), 7 * sign_problem(0, 1, 300, k)[2]
    X = design.toarray()
    expected = reference.measure(X, signal, seed=3, **options)
    if not options:
        assert_array_equal(expected, np.sign(X @ signal))
    for stored in (design, X, np.ascontiguousarray(X, np.float32)):
        assert_array_equal(onebit.measure(stored, signal, seed=3, **options), expected, strict=True)


def test_a_zero_margin_is_positive():
    assert onebit.measure([[1, -1], [-0.0, -0.0]], [2, 2]).tolist() == [1, 1]
    assert onebit.measure(fastiht.GaussianDesign(3, 2), [0, 0]).tolist() == [1, 1, 1]


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_extreme_scales_change_no_sign(sign_problem, scale):
    X, y, signal = sign_problem(0, 50, 20, 3)
    assert_array_equal(onebit.measure(scale * X, scale * signal), y)


@pytest.mark.parametrize(
    ("options", "share"), [({"flip": 0.1}, 0.1), ({"noise": 0.6}, np.arctan(0.3) / np.pi)]
)
def test_the_share_of_wrong_signs(options, share):
    X = fastiht.GaussianDesign(100_000, 1)
    wrong = onebit.measure(X, [2], seed=0, **options) != onebit.measure(X, [2])
    assert wrong.mean() == pytest.approx(share, abs=0.004)


def test_noise_and_flips_are_independent_of_a_design_with_the_same_seed():
    draws = np.random.default_rng(5).standard_normal, np.random.default_rng(5).random
    for X in (fastiht.GaussianDesign(20_000, 1, 5).toarray(), *(f((20_000, 1)) for f in draws)):
        for options in ({"noise": 1}, {"flip": 0.3}):
            signs = onebit.measure(X, [0], seed=5, **options)
            assert abs(np.corrcoef(signs, X[:, 0])[0, 1]) < 0.03


def test_a_generator_or_no_seed_gives_fresh_flips():
    for seed in (None, np.random.default_rng(0)):
        one, other = (onebit.measure(np.ones((200, 1)), [1], flip=0.4, seed=seed) for _ in range(2))
        assert (one != other).any()


def test_a_sparse_signal_reads_only_its_columns(sign_problem):
    X, y, signal = sign_problem(0, 50, 200, 3)
    X[:, signal == 0] = np.nan
    assert_array_equal(onebit.measure(X, signal), y)


@pytest.mark.parametrize("measure", [onebit.measure, reference.measure])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"flip": 0.5}, "flip must be below 0.5"),
        ({"flip": -0.1}, "flip must be finite and at least 0"),
        ({"noise": np.nan}, "noise must be finite"),
        ({"seed": "a"}, "seed must be a whole number"),
        ({"signal": [1, 2, 3]}, r"X has shape \(3, 2\) and signal has shape \(3,\); X.T would"),
        ({"signal": [1, np.inf]}, r"signal\[1\] is infinite"),
        ({"signal": [1, 1j]}, "signal must hold real numbers"),
        ({"X": np.empty((0, 2))}, "X is empty"),
        ({"X": [[1, 2], [3, np.nan]]}, r"X\[1, 1\] is NaN"),
    ],
)
def test_bad_input(measure, change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        measure(**{"X": np.ones((3, 2)), "signal": [1, 1], **change})
