"""The two schemes that put queries to an oracle."""

import pickle
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastiht
from fastiht import Status, onebit

SIGNAL = np.array([0.6, 0, 0, -0.64, 0, 0, 0.48, 0])
SCHEMES = {
    "active": partial(onebit.active, d=8, budget=150),
    "adaptive": partial(onebit.adaptive, d=8, k=3, flip=0.1, stages=6, n_start=100),
}


class Oracle:
    """Keeps what it was asked, and raises ``failure`` in place of its third batch."""

    def __init__(self, signal=SIGNAL, flip=0.0, failure=None):
        self.signal, self.flip, self.failure = signal, flip, failure
        self.queries, self.answers, self.generator = [], [], np.random.default_rng(7)

    def __call__(self, queries):
        if self.failure and len(self.queries) == 2:
            failure, self.failure = self.failure, None
            raise failure
        flipped = self.generator.random(len(queries)) < self.flip
        self.answers.append(np.where((queries @ self.signal >= 0) ^ flipped, 1, -1))
        self.queries.append(queries.copy())
        queries[:] = np.nan  # an oracle may use its argument as it likes
        return self.answers[-1]

    @property
    def count(self):
        return sum(map(len, self.queries))


@pytest.fixture(params=SCHEMES)
def scheme(request):
    return SCHEMES[request.param]


def test_active_gains_digits_despite_flips(sign_problem):
    for seed in range(4):
        oracle = Oracle(sign_problem(seed, 1)[2], 0.1)
        result = onebit.active(oracle, 1000, 1000, seed=seed)
        assert np.linalg.norm(result.coef - oracle.signal) < 1e-3
        assert result.flip == pytest.approx(0.1, abs=0.03)
        assert result.n_queries == oracle.count <= 1000


@pytest.mark.parametrize("budget", [1, 2, 63, 64, 65, 130])
def test_active_spends_just_its_budget(sign_problem, budget):
    oracle = Oracle(sign_problem(0, 1, 200, 5)[2], 0.1)
    assert onebit.active(oracle, 200, budget, seed=0).n_queries == oracle.count == budget


def test_active_stops_once_there_is_nothing_to_learn():
    result = onebit.active(Oracle(), 8, 10**6, seed=0)
    assert result.n_queries < 1000
    assert_allclose(result.coef, SIGNAL, atol=1e-5)


def test_active_takes_k_as_a_limit_and_survives_a_wrong_flip_rate():
    assert onebit.active(Oracle(), 8, 200, k=2, seed=0).support.tolist() == [0, 3]
    for flip in (0, 0.4):
        result = onebit.active(Oracle(flip=0.15), 8, 500, flip=flip, seed=0)
        assert_allclose(result.coef, SIGNAL, atol=1e-3)


@pytest.mark.parametrize(("schedule", "narrowing"), [("exact", 2**0.5), ("approximate", 2**0.25)])
def test_adaptive_is_algorithm_1(monkeypatch, schedule, narrowing):
    monkeypatch.setattr("fastiht.onebit.oracles._CALL_ENTRIES", 8 * 301)
    oracle = Oracle()
    result = onebit.adaptive(
        oracle, 8, 3, flip=0, stages=8, n_start=20, gamma=0.3, schedule=schedule, seed=0
    )
    vectors = fastiht.GaussianDesign(20 * 255, 8, result.transcript.seed).toarray()
    x, gamma, delta, asked = np.eye(8)[0], 0.3, 1, []
    for U in np.split(vectors, 20 * (2 ** np.arange(1, 8) - 1)):
        sure = np.abs(U @ x) / np.linalg.norm(U, axis=1) > delta
        a = np.sign(np.where(sure, U @ x, U @ SIGNAL)) @ U / len(U)
        x = np.sign(a) * np.maximum(np.abs(a) - gamma, 0)
        x, gamma, delta = x / np.linalg.norm(x), gamma / 2**0.5, delta / narrowing
        asked.append(U[~sure])
    assert_allclose(result.coef, x, atol=1e-12)
    assert_array_equal(np.concatenate(oracle.queries), np.concatenate(asked))
    assert result.n_queries == oracle.count < len(vectors)
    assert max(map(len, oracle.queries)) <= 301


def test_adaptive_flips_the_signs_that_it_infers():
    result = onebit.adaptive(Oracle(flip=0.2), 8, 3, flip=0.2, stages=8, seed=0)
    assert result.loss == pytest.approx(-0.6 * np.sqrt(2 / np.pi), abs=0.01)
    assert np.linalg.norm(result.coef - SIGNAL) < 2**-4


def test_adaptive_says_when_no_stage_found_anything():
    result = onebit.adaptive(Oracle(), 8, 3, flip=0, stages=2, gamma=9, seed=0)
    assert (result.status, result.support.size) == (Status.ZERO, 0)


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError])
def test_a_run_that_is_cut_short_resumes_with_no_answer_lost_or_repeated(scheme, failure):
    whole, oracle = scheme(Oracle(flip=0.1), seed=1), Oracle(flip=0.1, failure=failure)
    with pytest.raises(failure) as caught:
        scheme(oracle, seed=1)
    partial = pickle.loads(pickle.dumps(caught.value.partial))
    assert_allclose(partial.X.toarray(), np.concatenate(oracle.queries), atol=1e-12)
    assert_array_equal(partial.y, np.concatenate(oracle.answers))
    assert np.linalg.norm(onebit.recover(partial.X, partial.y).coef - SIGNAL) < 0.4
    resumed = scheme(oracle, resume=partial)
    assert_allclose(resumed.coef, whole.coef, atol=1e-9)
    assert resumed.n_queries == oracle.count == whole.n_queries


def test_a_finished_run_resumes_with_a_larger_budget():
    oracle = Oracle(flip=0.1)
    first = onebit.active(oracle, 8, 100, seed=0)
    second = onebit.active(oracle, 8, 140, resume=first)
    assert second.n_queries == oracle.count == 140
    assert_allclose(second.transcript.X.toarray(), np.concatenate(oracle.queries), atol=1e-12)
    with pytest.raises(ValueError, match="budget counts the 140 queries"):
        onebit.active(oracle, 8, 120, resume=second)
    with pytest.raises(ValueError, match="answers to active with d=8, but this is active with d=9"):
        onebit.active(oracle, 9, 200, resume=second)


def test_answers_may_be_booleans_or_a_list(scheme):
    expected = scheme(Oracle(), seed=0).coef
    for oracle in (lambda U: U @ SIGNAL >= 0, lambda U: [int(u @ SIGNAL >= 0) for u in U]):
        assert_array_equal(scheme(oracle, seed=0).coef, expected)


@pytest.mark.parametrize(
    ("oracle", "message"),
    [
        (lambda U: 1, r"one sign for each row.* with shape \(\)"),
        (lambda U: np.sign(U), r"one sign for each row.* with shape \(\d+, 8\)"),
        (lambda U: np.ones(len(U) - 1), "one sign for each row"),
        (lambda U: U @ SIGNAL, r"oracle\(queries\) must hold signs"),
        (lambda U: np.full(len(U), np.nan), r"oracle\(queries\)\[0\] is NaN"),
        (lambda U: None, r"oracle\(queries\) is None"),
    ],
)
def test_a_bad_answer_is_refused(scheme, oracle, message):
    with pytest.raises((ValueError, TypeError), match=message) as caught:
        scheme(oracle)
    assert caught.value.partial.X.toarray().shape == (0, 8)
    assert scheme(Oracle(), resume=caught.value.partial).converged


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"flip": 0.5}, "flip must be below 0.5"),
        ({"k": 9}, "k must be at most 8"),
        ({"d": 0}, "d must be at least 1"),
        ({"resume": [1, -1]}, "resume must be"),
        ({"oracle": SIGNAL}, "oracle must be callable"),
    ],
)
def test_bad_arguments_cost_no_query(scheme, change, message):
    oracle = Oracle()
    with pytest.raises((ValueError, TypeError), match=message):
        scheme(**{"oracle": oracle, **change})
    assert oracle.count == 0


def test_too_many_stages_are_refused():
    with pytest.raises(ValueError, match="30 stages from n_start=100 would draw"):
        SCHEMES["adaptive"](Oracle(), stages=30)
