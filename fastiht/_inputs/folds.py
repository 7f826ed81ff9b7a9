"""The ``cv`` argument."""

from collections.abc import Iterable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fastiht._inputs.devices import on_host
from fastiht._inputs.options import as_count
from fastiht._types import Floats


class Fold(NamedTuple):
    """How many times each of the n rows is trained on, and tested on."""

    train: Floats
    test: Floats


def as_folds(cv: Any, y: Floats, weights: Floats | None, classes: bool, seed: object) -> list[Fold]:
    """Return the folds for a number, a splitter, or pairs of row positions."""
    if cv is None:
        return []
    present = np.ones(y.size, bool) if weights is None else weights > 0
    if isinstance(cv, Real):
        count = as_count(cv, "cv", least=2, most=int(present.sum()))
        order = np.random.default_rng(as_count(seed, "seed")).permutation(present.nonzero()[0])
        if classes:  # dealing the rows out class by class gives each fold its share of both
            order = order[y[order].argsort(kind="stable")]
        cv = [(np.delete(order, np.s_[i::count]), order[i::count]) for i in range(count)]
    elif isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise TypeError(
            "cv must be a number of folds, a splitter with a split method, or (train, test) "
            f"pairs of row positions; got {cv!r:.80}"
        )
    elif hasattr(cv, "split"):
        cv = cv.split(np.zeros((y.size, 1)), y)
    folds = [_as_fold(pair, f"split {i} of cv", present) for i, pair in enumerate(cv)]
    if not folds:
        raise ValueError("cv gives no splits; a generator can be used only once")
    return folds


def _as_fold(pair: Any, name: str, present: np.ndarray[Any, Any]) -> Fold:
    if not hasattr(pair, "__len__") or len(pair) != 2:
        raise TypeError(f"{name} must be a pair (train, test) of row positions, got {pair!r:.80}")
    n, counts = present.size, []
    for part, side in zip(map(np.asarray, map(on_host, pair)), ("training", "test"), strict=True):
        rows = part.nonzero()[0] if part.dtype == bool and part.shape == (n,) else part
        if rows.size and not (
            rows.ndim == 1 and rows.dtype.kind in "iu" and 0 <= rows.min() <= rows.max() < n
        ):
            raise ValueError(f"the {side} rows of {name} must be positions from 0 to {n - 1}")
        counts.append(np.bincount(rows.astype(np.int64).ravel(), minlength=n).astype(np.float64))
        if not counts[-1][present].any():
            raise ValueError(f"{name} has no {side} rows of positive weight")
    return Fold(*counts)
