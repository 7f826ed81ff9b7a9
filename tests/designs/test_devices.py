"""Arrays on another device. That of array-api-strict refuses implicit conversion, as CUDA does."""

import contextlib
import tracemalloc
from types import SimpleNamespace

import array_api_strict as xp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastiht
from fastiht import IHTClassifier, IHTRegressor, solve_sparse
from fastiht._inputs import devices
from fastiht.designs import as_design, device


def sent(array):
    return xp.asarray(np.array(array), device=xp.Device("device1"))


ROWS = np.arange(60)
CALLS = {
    "transform": lambda to, X, y: IHTRegressor(3).fit(to(X), to(y)).transform(to(X)),
    "inverse": lambda to, X, y: IHTRegressor(3).fit(X, y).inverse_transform(to(X[:, :3])),
    "score": lambda to, X, y: IHTRegressor(2).fit(X, y).score(to(X), to(y), to(1.0 + ROWS)),
    "accuracy": lambda to, X, y: IHTClassifier(2).fit(X, to(y > 0)).score(to(X), to(y > 0)),
    "groups": lambda to, X, y: solve_sparse(to(X), y, 2, groups=to(ROWS[:20] // 2)).coef,
    "row groups": lambda to, X, y: IHTRegressor(cv=3).fit(X, y, groups=to(ROWS // 5)).coef_,
    "folds": lambda to, X, y: (
        fastiht.sparse_path(X, y, 2, cv=[(to(ROWS[9:]), to(ROWS < 9))]).cv_mean
    ),
    "positions": lambda to, X, y: fastiht.complete_matrix(to(X), 1).predict(to([1, 2]), to([3, 4])),
    "complex start": lambda to, X, y: solve_sparse(X, 1j * y, 3, init=to(1j * X[0])).coef,
}


@pytest.mark.parametrize("call", CALLS)
def test_every_argument_may_be_on_the_device(clean, call):
    found, expected = (CALLS[call](to, clean.X, clean.y) for to in (sent, np.asarray))
    assert_allclose(found, expected, atol=1e-9)


@pytest.mark.filterwarnings("ignore::fastiht.ConvergenceWarning")
@pytest.mark.parametrize(
    "solve",
    [
        lambda X, y: solve_sparse(X, y, 5),
        lambda X, y: fastiht.iht(X, y, 5),
        lambda X, y: fastiht.onebit.biht(X, y > 0, 5, max_iter=5),
    ],
)
def test_only_the_first_sweep_widens_float32(monkeypatch, solve):
    X, y, _ = fastiht.datasets.make_sparse(200, 3000, 5, seed=0)
    X, astype, widened = X.astype(np.float32), xp.astype, []
    monkeypatch.setattr(
        xp, "astype", lambda x, *a, **k: widened.append(x.size) or astype(x, *a, **k)
    )
    result = solve(sent(X), y)
    assert result.n_sweeps > 1
    assert sum(widened) < 1.5 * X.size
    assert_allclose(result.coef, solve(X, y).coef, atol=1e-5)


def test_float32_with_large_means(clean):
    X = (clean.X + 1e4).astype(np.float32)
    result = solve_sparse(sent(X), X.astype(float) @ clean.coef, 3, fit_intercept=True)
    assert_allclose(result.coef, clean.coef, atol=1e-9)


def test_one_widened_block_exists_at_a_time(monkeypatch):
    monkeypatch.setattr(device, "_BLOCK_ENTRIES", 200_000)
    design = as_design(sent(np.ones((4000, 500), np.float32)))
    tracemalloc.start()
    design.totals(np.ones((1, 4000)), None), design.sweep(np.ones((1, 4000))), design @ np.ones(500)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.3 * 8 * 200_000


def test_all_work_is_done_with_the_arrays_own_device_selected(clean, monkeypatch):
    selected = []

    @contextlib.contextmanager
    def own_device(array):
        selected.append(array.device)
        yield
        selected.pop()

    def checked(function):
        return lambda *arguments: selected[-1] and function(*arguments)

    monkeypatch.setattr(device, "own_device", own_device)
    for name in ("to_device", "to_host", "laid_out"):
        monkeypatch.setattr(device, name, checked(getattr(device, name)))
    assert_allclose(
        fastiht.iht(sent(clean.X), clean.y, 3).predict(sent(clean.X)), clean.y, atol=1e-4
    )


def test_a_strided_array_of_cupy_is_copied_once_on_its_device(monkeypatch):
    monkeypatch.setattr("array_api_compat.is_cupy_array", lambda _: True)
    whole = np.ones((4, 6))  # it has CuPy's flags and copy
    assert devices.laid_out(whole[:, ::2]).flags.c_contiguous
    assert devices.laid_out(whole.T).base is whole
    assert devices.own_device(SimpleNamespace(device="second")) == "second"


def test_a_device_with_no_float64_is_refused(clean, monkeypatch):
    monkeypatch.setattr(device, "to_device", lambda values, _: sent(np.float32(values)))
    with pytest.raises(TypeError, match="does not compute in float64"):
        solve_sparse(sent(np.float32(clean.X)), clean.y, 3)


class Foreign:
    """Like a sparse matrix of JAX, it offers NumPy nothing but its rows."""

    shape = (60, 20)

    def __len__(self):
        return 60

    def __getitem__(self, _):
        pytest.fail("read entry by entry")


@pytest.mark.parametrize(
    "call",
    [
        lambda X, y: solve_sparse(X, y, 3),
        lambda X, y: IHTRegressor().fit(X, y),
        lambda X, y: fastiht.complete_matrix(X, 1),
    ],
)
def test_a_foreign_matrix_is_refused_unread(clean, call):
    with pytest.raises(TypeError, match=r"is a Foreign.*SciPy sparse array"):
        call(Foreign(), clean.y)
