"""A dense X is used in place, at any size."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastiht
from fastiht._inputs.arrays import as_matrix


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("order", "CF")
def test_a_contiguous_array_or_frame_is_not_copied(dtype, order):
    X = np.ones((6, 4), dtype, order)
    assert np.shares_memory(as_matrix(X), X)
    assert np.shares_memory(as_matrix(pd.DataFrame(X, copy=False)), X)


@pytest.mark.parametrize("order", "CF")
def test_more_entries_than_a_32_bit_offset_holds(order):
    n, d = 2**15 + 8, 2**16 + 8
    try:
        X = np.zeros((n, d), np.float32, order)  # untouched pages take no memory
    except MemoryError:
        pytest.skip("this system will not reserve 8 GiB of address space")
    X[-4:, -4:] = np.eye(4)
    y = np.zeros(n)
    y[-2:] = 3, -5
    result = fastiht.solve_sparse(X, y, 1)
    assert_allclose(result.coef[-2:], [0, -5])


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_a_complex_array_in_C_order_is_read_in_place(dtype):
    X = np.ones((3, 2), dtype)
    design = fastiht.designs.as_design(X, real_form=True)
    X[0, 0] = 2 + 5j
    assert design.forward(np.array([1.0, 0, 0, 0]))[:2].tolist() == [2, 5]
    assert design.adjoint(np.eye(6)[0])[:2].tolist() == [2, -5]
