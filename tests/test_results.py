"""Results, callbacks and the ways in which a solve stops."""

import copy
import dataclasses
import pickle
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastiht
from fastiht import Status


def test_a_result_describes_its_fit(solve, clean):
    y = np.tanh(clean.y) + 0.01 * np.cos(np.arange(60))
    result = solve(clean.X, y, 3, link="tanh")
    assert_allclose(result.predict(clean.X), np.tanh(clean.X @ result.coef))
    assert result.loss == pytest.approx(np.mean((result.predict(clean.X) - y) ** 2) / 2)
    assert result.support.dtype == np.int64
    assert (result.status, result.intercept, result.feature_names) == (Status.CONVERGED, 0, None)
    assert repr(result).startswith("SparseResult(3 of 20 nonzero, loss=")


@pytest.mark.parametrize("link", ["tanh", fastiht.Link(np.sinh, np.cosh)])
def test_a_result_is_frozen_and_pickles(solve, clean, link):
    result = solve(clean.X, np.tanh(clean.y), 3, link=link)
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.intercept = 1
    with pytest.raises(ValueError, match="read-only"):
        result.coef[0] = 1
    for twin in (pickle.loads(pickle.dumps(result)), copy.deepcopy(result)):
        assert_array_equal(twin.predict(clean.X), result.predict(clean.X))
        assert not twin.coef.flags.writeable


def test_nothing_keeps_X_alive(solve, clean, route):
    X = clean.X.copy()
    watcher = weakref.ref(X)
    result = solve(X, clean.y, 3)
    del X
    assert watcher() is None
    assert result.converged


def test_the_callback_sees_each_iteration(solve, clean):
    seen = []
    result = solve(clean.X, clean.y, 3, callback=lambda current: seen.append(current) or 7)
    assert [current.n_iter for current in seen] == list(range(1, result.n_iter + 1))
    assert [current.loss for current in seen] == list(result.history)
    assert (seen[0].status, seen[-1].status) == (Status.RUNNING, Status.CONVERGED)


def test_the_callback_stops_the_solve_without_a_warning(solve, clean):
    result = solve(clean.X, clean.y, 3, callback=lambda current: current.history[0] < np.inf)
    assert (result.status, result.converged, result.n_iter) == (Status.STOPPED, False, 1)


def test_the_callback_runs_under_the_callers_error_settings(solve, clean):
    with np.errstate(all="raise"), pytest.raises(FloatingPointError, match="divide by zero"):
        solve(clean.X, clean.y, 3, callback=lambda current: 1 / current.coef)


def test_the_iteration_limit_warns(solve, clean):
    with pytest.warns(fastiht.ConvergenceWarning, match="max_iter"):
        result = solve(clean.X, clean.y, 3, max_iter=1)
    assert (result.status, result.converged, result.n_iter) == (Status.MAX_ITER, False, 1)


def test_a_warning_points_at_the_callers_line(clean):
    with pytest.warns(fastiht.ConvergenceWarning) as caught:
        fastiht.solve_sparse(clean.X, clean.y, 3, max_iter=1)
    assert caught[0].filename == __file__
