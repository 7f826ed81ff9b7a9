"""The arguments that the solvers share."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastiht._inputs.arrays import as_coefficients, as_floats, as_response, as_vector, check_finite
from fastiht._inputs.complex_values import as_complex_response, as_complex_start, as_numbers
from fastiht._inputs.options import as_count, as_flag, as_number, as_rank, as_sparsity
from fastiht._inputs.signs import as_flip, as_generator, as_signs
from fastiht._types import Factors, Floats, Labels


class Controls(NamedTuple):
    """When a solve stops, and who watches it."""

    max_iter: int
    tol: float
    callback: Callable[[Any], object] | None
    progress: bool = False

    @classmethod
    def checked(
        cls, max_iter: object, tol: object, callback: object, progress: object = False
    ) -> "Controls":
        if not (callback is None or callable(callback)):
            raise TypeError(f"callback must be callable or None, got {callback!r}")
        limit, shown = as_count(max_iter, "max_iter", least=1), as_flag(progress, "progress")
        return cls(limit, as_number(tol, "tol"), callback, shown)

    def asks_to_stop(self, result: object) -> bool:
        """Run the callback. Only True stops a solve, not the likes of a count of bytes written."""
        answer = self.callback and self.callback(result)
        return answer is True or answer is np.True_


def check_arguments(
    rows: Any,
    shape: tuple[int, ...],
    names: Labels | None,
    y: object,
    k: object,
    init: object,
    real_form: bool = False,
) -> tuple[Floats, int, Floats | None]:
    """Check y, k and ``init`` against an X of shape (n, d), or (n, m1, m2) where k is a rank."""
    response = (as_complex_response if real_form else as_response)(y, rows, shape)
    if len(shape) == 2:
        return response, as_sparsity(k, shape[1]), as_start(init, shape[1], names, real_form)
    start = as_matrix_start(init, shape[1:])
    return response, as_rank(k, shape[1:]), start.toarray() if isinstance(start, Factors) else start


def check_signs(rows: Any, shape: tuple[int, ...], y: object) -> Floats:
    """Return one sign, −1 or +1, for each row of X."""
    return as_signs(as_response(y, rows, shape), "y")


def check_measurement(
    shape: tuple[int, ...], names: Labels | None, signal: Any, flip: Any, noise: Any, seed: Any
) -> tuple[Floats, float, float, "np.random.Generator"]:
    """Check the arguments of a one-bit measurement against an X of this shape."""
    found = as_vector(getattr(signal, "coef", signal), "signal").shape
    if 0 in shape or found != shape[1:]:
        problem = "X is empty" if 0 in shape else "signal must have one entry per column of X"
        hint = "; X.T would fit" if found == shape[:1] and 0 not in shape else ""
        raise ValueError(f"{problem}: X has shape {shape} and signal has shape {found}{hint}")
    vector = as_coefficients(signal, "signal", shape[1], names)
    return vector, as_flip(flip), as_number(noise, "noise"), as_generator(seed, "measure")


def as_start(init: Any, d: int, names: Labels | None, real_form: bool) -> Floats | None:
    """Return a start given as a vector or as an earlier result."""
    if init is None:
        return None
    return (
        as_complex_start(init, d, names) if real_form else as_coefficients(init, "init", d, names)
    )


def as_matrix_start(
    init: Any, shape: tuple[int, ...], real_form: bool = False
) -> Factors | Floats | None:
    """Return a start given as a matrix or as an earlier result, whose matrix is not formed."""
    if init is None:
        return None
    start = getattr(init, "factors", init)
    if not isinstance(start, Factors):
        start = (as_numbers if real_form else as_floats)(getattr(init, "coef", init), "init")
        start = start.astype(np.complex128 if real_form else np.float64, order="C")
    elif not real_form:
        as_floats(start.U, "init")  # it refuses a complex one
    if start.shape != shape:
        hint = "; init.T would fit" if start.shape == shape[::-1] else ""
        raise ValueError(f"init must have shape {shape}, got {start.shape}{hint}")
    for array in start if isinstance(start, Factors) else (start,):
        check_finite(array, "init")
    return start
