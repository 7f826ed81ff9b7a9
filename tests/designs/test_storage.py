"""Arrays on disk, in narrow types, on other workers and on other devices."""

import os
import signal
import tracemalloc

import array_api_strict
import array_api_strict as xp
import dask
import dask.array as da
import numpy as np
import pytest
from dask.distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import fastiht
from fastiht import datasets, solve_sparse
from fastiht.designs import as_design
from fastiht.designs.chunked import Converted
from fastiht.designs.dense import Dense


@pytest.mark.parametrize("dtype", ["f8", ">f8", "f2", "i1", "i2", "i8"])
@pytest.mark.parametrize("order", "CF")
def test_a_mapped_file_is_never_converted_whole(tmp_path, dtype, order):
    X = np.random.default_rng(0).integers(-9, 10, (600, 20_000), np.int8)
    np.save(tmp_path / "X.npy", X.astype(dtype, order=order))
    mapped, y = np.load(tmp_path / "X.npy", "r"), X[:, [5, 9000, 19_999]] @ [1.0, 2, 3] + 4
    solve_sparse(mapped, y, 3)
    tracemalloc.start()
    result = solve_sparse(mapped, y, 3, fit_intercept=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose([*result.coef[[5, 9000, 19_999]], result.intercept], [1, 2, 3, 4])
    assert peak < 2 * X.size


def test_every_float16_value_is_read_exactly():
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)[None]
    read, finite = Converted(values).adjoint(np.ones(1)), np.isfinite(values[0])
    assert_array_equal(np.isfinite(read), finite)
    assert_array_equal(read[finite], values[0, finite])


STORES = {
    "converted": Converted,
    "Dask": lambda X: da.from_array(X, (25, 7)),
    "device": lambda X: xp.asarray(X, device=xp.Device("device1")),
}


@pytest.mark.parametrize("store", STORES)
def test_hard_columns_and_a_nan(clean, store):
    X = clean.X * np.geomspace(1e-8, 1e8, 20)
    X[:, 7], X[:, 0], X[:, 1] = X[:, 7] + 1e6 * X[:, 7].std(), 0, 5
    coef = clean.coef / np.geomspace(1e-8, 1e8, 20)
    assert_allclose(
        solve_sparse(STORES[store](X), X @ coef, 4, fit_intercept=True).coef, coef, 1e-7
    )
    X[41, 12] = np.nan
    with pytest.raises(ValueError, match=r"X\[41, 12\] is NaN"):
        solve_sparse(STORES[store](X), clean.y, 3)


@pytest.mark.parametrize("store", ["Dask", "device"])
def test_y_and_complex_data_in_the_same_store(clean, store):
    X = clean.X + 1j * clean.X[::-1]
    y = (
        xp.asarray(X @ clean.coef, device=xp.Device("device1"))
        if store == "device"
        else da.asarray(X @ clean.coef)
    )
    assert_allclose(solve_sparse(STORES[store](X), y, 3).coef, clean.coef, atol=1e-7)


@pytest.mark.parametrize("store", [da.asarray, xp.asarray])
def test_a_stack_of_matrices(store):
    X, y, coef = datasets.make_low_rank(100, (4, 5), 1, noise=0)
    assert_allclose(fastiht.solve_low_rank(store(X), y, 1).coef, coef, atol=1e-5)


def test_dask_arrays_that_cannot_work(clean):
    X = da.from_array(clean.X, 10)
    for spoiled, message in [
        (X[X[:, 0] > 0], "unknown size"),
        (X[0], "2 dimensions"),
        (X.astype(str), "text"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            solve_sparse(spoiled, clean.y, 3)


def test_a_dask_sweep_is_one_graph_and_a_gather_reads_only_its_chunks():
    read, graphs = [], []

    def scheduler(graph, keys, **_):
        graphs.append(graph)
        return dask.get(graph, keys)

    X = da.ones((8, 8), chunks=2).map_blocks(lambda x: read.append(1) or x, meta=np.empty((0, 0)))
    with dask.config.set(scheduler=scheduler):
        assert_array_equal(as_design(X).first_sweep(np.ones(8))[0], 8)
        assert (len(graphs), len(read)) == (1, 16)
        as_design(X).columns(np.array([0, 1]))
        assert (len(graphs), len(read)) == (2, 20)


def test_a_slice_of_a_stored_dask_array_reads_only_itself():
    class Store:
        shape, dtype, ndim, read = (40, 1000), np.dtype(float), 2, 0

        def __getitem__(self, key):
            self.read += (part := np.ones(self.shape)[key]).size
            return part

    X = da.from_array(store := Store(), (40, 500), name=False)[:, 100:130]
    assert_array_equal(as_design(X).adjoint(np.ones(40)), np.full(30, 40))
    assert store.read == 40 * 30


@pytest.mark.parametrize(("noise", "is_refused"), [(1e-2, True), (1e-13, False)])
def test_dask_chunks_that_change_by_more_than_rounding(clean, noise, is_refused):
    generator = np.random.default_rng(0)
    X = da.from_array(clean.X, (30, 10)).map_blocks(lambda x: generator.normal(x, noise))
    if is_refused:
        with pytest.raises(ValueError, match=r"chunk \(0, 0\) of X changed.*persist"):
            solve_sparse(X, clean.y, 3)
    fit = solve_sparse(X.persist() if is_refused else X, clean.y, 3)
    assert_allclose(fit.coef, clean.coef, atol=10 * noise + 1e-9)


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
@pytest.mark.filterwarnings("ignore:Sending large graph")
def test_a_cluster_gives_the_same_answer_even_when_a_worker_dies():
    lazy = da.random.default_rng(0).standard_normal((400, 3000), chunks=(100, 1000))
    X = lazy.compute()
    y = X @ datasets.make_sparse(1, 3000, 12)[2] + np.cos(np.arange(400))
    expected = solve_sparse(X, y, 12, fit_intercept=True)
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options, silence_logs=50) as cluster, Client(cluster) as client:
        stored, victims = lazy.persist(), list(client.run(os.getpid).values())

        def kill_a_worker(current):
            if current.n_iter == 1:
                os.kill(victims[0], signal.SIGKILL)

        for callback in (None, kill_a_worker):
            result = solve_sparse(stored, y, 12, fit_intercept=True, callback=callback)
            assert_allclose(result.coef, expected.coef, atol=1e-10)
            assert result.n_sweeps == expected.n_sweeps > 1
        assert victims[0] not in client.run(os.getpid).values()
        assert fastiht.sparse_path(stored, y, 15, cv=3).best_k("ebic") == 12


def test_a_tensor_on_the_cpu_is_read_in_place():
    X = np.ones((3, 2))
    design = as_design(array_api_strict.asarray(X))
    X[0, 0] = 5
    assert isinstance(design, Dense)
    assert design.adjoint(np.eye(3)[0]).tolist() == [5, 1]


def test_large_dask_chunks_that_are_slices_of_an_array(monkeypatch):
    monkeypatch.setattr("fastiht.designs.chunked._CHUNK_SIDE", 16)
    X, y, _ = fastiht.datasets.make_sparse(100, 1500, 4, seed=0)
    result = fastiht.solve_sparse(dask.array.from_array(X, (50, 700)), y, 4)
    assert_allclose(result.coef, fastiht.solve_sparse(X, y, 4).coef)
