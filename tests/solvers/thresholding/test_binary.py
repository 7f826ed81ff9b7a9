import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastiht
from fastiht import ConvergenceWarning, onebit, reference

unconverged = pytest.mark.filterwarnings("ignore::fastiht.ConvergenceWarning")


def error(result, signal):
    return np.linalg.norm(result.coef - signal)


@unconverged
@pytest.mark.parametrize("loss", ["l1", "l2"])
@pytest.mark.parametrize("flip", [0, 0.05])
@pytest.mark.parametrize("storage", ["C", "F", "seeded"])
def test_biht_takes_the_references_steps(sign_problem, route, loss, flip, storage):
    design = fastiht.GaussianDesign(301, 203, 1)
    X, y = (
        design.toarray(),
        onebit.measure(design, sign_problem(0, 1, 203, 4)[2], flip=flip, seed=0),
    )
    stored = design if storage == "seeded" else np.asarray(X, order=storage)
    ours, theirs = onebit.biht(stored, y, 4, loss=loss), reference.biht(X, y, 4, loss=loss)
    assert_allclose(ours.coef, theirs.coef, atol=1e-10)
    assert_array_equal(ours.history, theirs.history)
    assert ours.status is theirs.status


@unconverged
def test_the_second_iterate_of_biht_is_the_formulas(sign_problem):
    X, y, _ = sign_problem(0, 80, 6, 6, flip=0.2)
    X, a = X / np.sqrt(np.mean(X**2)), y @ X / np.sqrt(np.mean(X**2)) / 80
    unit = a / np.linalg.norm(a)
    expected = {
        "l1": a + (y - np.sign(X @ a)) @ X / 80,
        "l2": unit + 2 * (y * np.maximum(-y * (X @ unit), 0)) @ X / 80,
    }
    for loss, coef in expected.items():
        assert_allclose(
            onebit.biht(X, y, 6, loss=loss, max_iter=2).coef, coef / np.linalg.norm(coef)
        )


def test_biht_stops_when_every_sign_agrees_and_warns_when_none_can(sign_problem):
    X, y, _ = sign_problem(0, 300, 100, 3)
    result = onebit.biht(X, y, 3)
    assert result.converged
    assert_array_equal(result.predict(X), y)
    with pytest.warns(ConvergenceWarning, match="recover allows for noise"):
        assert onebit.biht(*sign_problem(0, 300, 100, 3, flip=0.1)[:2], 3).n_iter == 100
