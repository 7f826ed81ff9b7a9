"""Checks of the two functions that make up a user's link."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastiht._types import Floats

# Irregular points of both signs and several sizes, clear of the usual kinks at 0 and ±1.
_PROBES = np.outer([-1.0, 1.0], [0.0013, 0.017, 0.11, 0.37, 0.71, 1.13, 1.61, 2.3, 3.1]).ravel()
_STEP = 1e-4  # of the finite differences, relative to a point below 1
_SAMPLE = 33  # points of a predictor at which to check the derivative
_MISMATCH = 1e-3  # the relative error that a derivative may have


def call(function: Callable[[Floats], Any], name: str, predictor: Floats) -> Floats:
    """Return ``function(predictor)``, checked to be real and of the same shape."""
    try:
        with np.errstate(all="ignore"):  # a trial step may overflow; the solver then shortens it
            values = np.asarray(function(predictor.copy()))
    except (TypeError, ValueError) as error:
        error.add_note(f"The link's {name} must map a whole array to an array of the same shape.")
        raise
    if values.shape != predictor.shape:
        raise ValueError(
            f"the link's {name} returned shape {values.shape} for input of shape "
            f"{predictor.shape}; it must return one value per entry"
        )
    if values.dtype.kind not in "biuf":
        raise TypeError(f"the link's {name} must return real numbers, got {values.dtype}")
    return values


def check_link(
    f: Callable[[Floats], Any], derivative: Callable[[Floats], Any], predictor: Floats | None
) -> None:
    """Check that f and its derivative are defined, and agree, at probes and along a predictor."""
    if np.isinf(_defined(derivative, "derivative", np.zeros(1))).any():
        raise ValueError("the link's derivative is infinite at u = 0, where a solve starts")
    points = _PROBES
    if predictor is not None:
        ordered = np.sort(predictor[np.isfinite(predictor)])
        _defined(f, "f", ordered)
        sample = ordered[:: 1 + ordered.size // _SAMPLE]
        points = np.concatenate([points, sample, ordered[-1:]])
    size = np.abs(points)
    step = _STEP * np.minimum(size, 1) + 1e-8 * size + 1e-12
    values = _defined(f, "f", np.concatenate([points - step, points, points + step]))
    claimed = _defined(derivative, "derivative", points).astype(np.float64)
    precision = np.finfo(np.result_type(values.dtype, np.float32)).eps
    below, at, above = values.astype(np.float64).reshape(3, -1)
    with np.errstate(all="ignore"):
        left, right = (at - below) / step, (above - at) / step
        measured = (left + right) / 2
        # Where f is small, it may still round at the size of its usual values.
        usual = np.abs(at[: _PROBES.size]).mean()
        rounding = 4 * precision * (np.abs(at) + size * np.abs(measured) + usual) / step
        # At a kink, any value between the two one-sided differences passes.
        allowed = np.abs(right - left) + _MISMATCH * np.abs(measured) + rounding
        error = np.abs(claimed - measured)
    wrong = np.flatnonzero(error > allowed)
    if wrong.size:
        i = wrong[error[wrong].argmax()]
        raise ValueError(
            f"the link's derivative does not match its f: at u = {points[i]:.6g} it gives "
            f"{claimed[i]:.6g}, but finite differences of f give {measured[i]:.6g}"
        )


def _defined(function: Callable[[Floats], Any], name: str, points: Floats) -> Floats:
    values = call(function, name, points)
    for point in points[np.isnan(values)][:1]:
        raise ValueError(
            f"the link's {name} returned NaN at u = {point:.6g}; "
            "a link must be defined for every real u"
        )
    return values
