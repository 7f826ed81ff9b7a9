"""The arguments that every sparse solver takes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastiht._inputs.arrays import as_response, as_start
from fastiht._inputs.options import as_count, as_number, as_sparsity
from fastiht._types import Floats, Labels


class Arguments(NamedTuple):
    """Checked values, none of which shares memory with the caller's."""

    y: Floats
    k: int
    init: Floats | None
    max_iter: int
    tol: float
    callback: Callable[[Any], object] | None
    feature_names: Labels | None

    def asks_to_stop(self, result: object) -> bool:
        """Run the callback. Only True stops a solve, not the likes of a count of bytes written."""
        answer = self.callback and self.callback(result)
        return answer is True or answer is np.True_


def check_arguments(
    X: object,
    shape: tuple[int, ...],
    names: Labels | None,
    y: object,
    k: object,
    init: object,
    max_iter: object,
    tol: object,
    callback: object,
) -> Arguments:
    """Check the arguments against an X of the given shape and column names."""
    if not (callback is None or callable(callback)):
        raise TypeError(f"callback must be callable or None, got {callback!r}")
    labels = None if names is None else np.fromiter(names, object)
    return Arguments(
        as_response(y, X, shape),
        as_sparsity(k, shape[1]),
        None if init is None else as_start(init, shape[1], labels),
        as_count(max_iter, "max_iter", least=1),
        as_number(tol, "tol"),
        callback,
        labels,
    )
