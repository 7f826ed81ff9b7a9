"""The survey's cells for each call that takes a design, on each kind of design."""

import tempfile
from functools import partial

import numpy as np
import scipy.sparse

import fastiht
from benches import problems
from benches.problems import odd
from benches.report import peers as rivals
from benches.report.cells import REFERENCE, Cell
from fastiht import onebit, reference
from fastiht.designs import as_design

KINDS = ("array", "frame", "tensor", *problems.KINDS)
_COMPLEX = ("fft", "complex")
_OPERATORS = ("dct", "fft")
_TAKE_COMPLEX = ("solve_sparse", "sparse_path", "iht")


class _Stored:
    """X of one kind, a sparse signal measured through it, and X as a peer can take it."""

    def __init__(self, generator, kind, name):
        self.kind, self.generator, self.k = kind, generator, int(generator.integers(10, 21))
        self.shape = (odd(generator, 64), odd(generator, 64))
        n = odd(generator, 2000 if name == "solve_low_rank" else 1000, 1.2) // 4 * 4
        d = self.shape[0] * self.shape[1] if name == "solve_low_rank" else odd(generator, 5000)
        self.folder = tempfile.TemporaryDirectory()
        drawn = problems.stored_problem(kind, n, d, self.k, self.folder.name, generator)
        self.X, self.y, self.coef = drawn
        self.cell = partial(Cell, f"{n} × {d}", self.X)

    @property
    def array(self):
        if self.kind in _COMPLEX:
            return self.X @ np.eye(self.X.shape[1]) if self.kind == "fft" else self.X
        if self.kind in ("int8", "float16"):
            return self.X.astype(np.float32)
        return as_design(self.X).toarray()

    @property
    def stored(self):
        """A peer gets a sparse matrix as it is, and anything else as an array, at no charge."""
        return self.X if scipy.sparse.issparse(self.X) else self.array

    @property
    def signs(self):
        return onebit.measure(self.X, self.coef, flip=0.05, seed=self.generator)

    def beside_reference(self, ours, theirs, *arguments, **options):
        call = partial(ours, self.X, *arguments, **options)
        return self.cell(call, self.reference(lambda X: theirs(X, *arguments, **options)))

    def reference(self, solve):
        return lambda: {REFERENCE: (self.array, solve)}

    def choosers(self, y, *options):
        return lambda: {} if self.kind in _COMPLEX else rivals.for_choice(self.stored, y, *options)


def _solve_sparse(p):
    def peers():
        if p.kind in (*_OPERATORS, *_COMPLEX):
            return rivals.for_operator(p.X, p.y, p.k)
        return rivals.for_fit(stored := p.stored, p.y.astype(stored.dtype), p.k)

    return p.cell(partial(fastiht.solve_sparse, p.X, p.y, p.k), peers, rivals.scorer(p.X, p.y, p.k))


def _sparse_path(p):
    call = partial(fastiht.sparse_path, p.X, p.y, 2 * p.k, cv=5, fit_intercept=True)
    return p.cell(call, p.choosers(p.y, 2 * p.k, 5))


def _regressor(p):
    return p.cell(lambda: fastiht.IHTRegressor().fit(p.X, p.y), p.choosers(p.y, None, None))


def _classifier(p):
    y = (p.y > np.median(p.y)).astype(float)
    return p.cell(
        lambda: fastiht.IHTClassifier().fit(p.X, y), p.choosers(y, None, None, "logistic")
    )


def _iht(p):
    if p.kind in _COMPLEX:
        return p.cell(partial(fastiht.iht, p.X, p.y, p.k))
    return p.beside_reference(fastiht.iht, reference.iht, p.y, p.k)


def _solve_low_rank(p):
    left, right = (p.generator.standard_normal((side, 2)) for side in p.shape)
    y = problems.noisy(as_design(p.X) @ (left @ right.T).ravel(), p.generator)

    def peers():
        stack = np.ascontiguousarray(p.array).reshape(-1, *p.shape)
        return {REFERENCE: (stack, lambda X: reference.iht(X, y, 2, tol=1e-5))}

    call = partial(fastiht.solve_low_rank, p.X, y, 2, shape=p.shape)
    return p.cell(call, peers, lambda result: result.loss / np.mean(y * y))


def _predict(p):
    result = fastiht.solve_sparse(p.X, p.y, p.k)
    return p.cell(partial(result.predict, p.X), p.reference(lambda X: X @ result.coef))


CALLS = {
    "solve_sparse": _solve_sparse,
    "sparse_path": _sparse_path,
    "IHTRegressor": _regressor,
    "IHTClassifier": _classifier,
    "iht": _iht,
    "solve_low_rank": _solve_low_rank,
    "predict": _predict,
    "measure": lambda p: p.beside_reference(onebit.measure, reference.measure, p.coef, flip=0.05),
    "passive": lambda p: p.beside_reference(onebit.passive, reference.passive, p.signs, gamma=0.01),
    "convex": lambda p: p.cell(partial(onebit.convex, p.X, p.signs, p.k)),
    "biht": lambda p: p.beside_reference(onebit.biht, reference.biht, p.signs, p.k),
    "recover": lambda p: p.beside_reference(onebit.recover, reference.biht, p.signs, p.k),
}


def _cell(generator, name, kind):
    problem = _Stored(generator, kind, name)
    cell = CALLS[name](problem)
    cell.call.problem = problem  # its files must outlast the cell
    return cell


CELLS = {
    f"{name}: {kind}": partial(_cell, name=name, kind=kind)
    for name in CALLS
    for kind in KINDS
    if name in _TAKE_COMPLEX or kind not in _COMPLEX
}
