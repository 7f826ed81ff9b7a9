"""A user's design or operator, whose every output is checked."""

from typing import Any

import numpy as np

from fastiht._inputs.arrays import as_floats, check_finite
from fastiht._inputs.complex_values import interleaved, paired
from fastiht._kernels.blas_limit import serial_blas
from fastiht._types import FirstSweep, Floats, Indices, Moments
from fastiht.designs.backend import Backend
from fastiht.designs.base import Design

# Up to this many columns are all read even at a product each. Beyond, their spreads are estimated
# from this many products, to about 10%, and count as zero under this share of their norms.
_READABLE_COLUMNS = 256
_PROBES = 48
_PROBE_ROUNDING = 1e-12
# An adjoint may differ from the columns by this much, relative to ‖column‖ ‖slope‖: above the
# rounding of float32, and below the effect of a mistake.
_ADJOINT_MISMATCH = 1e-4


class Wrapped(Backend):
    """It reads only the public members of `Design`. A complex one gets its real form."""

    def __init__(self, design: Design) -> None:
        self._design = design
        self._name = name = "X" if isinstance(design, Operator) else type(design).__name__
        shape, self.feature_names = getattr(design, "shape", None), design.feature_names
        if not (
            isinstance(shape, tuple)
            and len(shape) == 2
            and all(isinstance(size, int | np.integer) and size >= 0 for size in shape)
        ):
            raise TypeError(f"{name}.shape must be a tuple of two sizes (n, d), got {shape!r}")
        if self.feature_names is not None and len(self.feature_names) != shape[1]:
            raise ValueError(
                f"{name} has {len(self.feature_names)} feature_names for {shape[1]} columns"
            )
        self._is_complex = np.dtype(design.dtype).kind == "c"
        self.parts = 1 + self._is_complex
        self.shape = (self.parts * shape[0], self.parts * shape[1])
        self.dtype = np.empty(0, design.dtype).real.dtype
        self._has_columns = self.parts == 1 and type(design).columns is not Design.columns
        self.is_matrix_free = not self._has_columns and self.shape[1] > _READABLE_COLUMNS

    def forward(self, coef: Floats) -> Floats:
        return self._call("forward", coef, self.shape[:1])

    def sweep(self, vectors: Floats) -> Floats:
        products = np.stack([self._call("adjoint", vector, self.shape[1:]) for vector in vectors])
        for product in products:
            if not np.isfinite(product).all():
                self.refuse_nonfinite()
                check_finite(product, f"{self._name}.adjoint(slope)")
        return products

    def columns(self, indices: Indices) -> Floats:
        if not self._has_columns:
            return super().columns(indices)
        return self._call("columns", indices, (self.shape[0], indices.size))

    def weighted_sweep(self, slopes: Floats, weights: Floats) -> list[FirstSweep]:
        if self.is_matrix_free:
            self.check_adjoint()
            return [self._estimate(*pair) for pair in zip(slopes, weights, strict=True)]
        product, sweeps = self.adjoint(slopes[0]), super().weighted_sweep(slopes, weights)
        expected, moments = sweeps[0]
        unweighted = slopes[0] / np.sqrt(np.where(weights[0] > 0, weights[0], 1))
        allowed = _ADJOINT_MISMATCH * moments.norm * np.linalg.norm(unweighted)
        for j in np.flatnonzero(np.abs(product - expected) > allowed + 1e-12 * allowed.max())[:1]:
            raise ValueError(
                f"{self._name}.adjoint does not match the columns of X: entry {j} of "
                f"adjoint(slope) is {product[j]:.6g}, but column {j} gives {expected[j]:.6g}"
            )
        return sweeps

    def check_adjoint(self) -> None:
        """Try one pair of random vectors, with no column read."""
        generator = np.random.default_rng(0)
        forward = self @ (coef := generator.standard_normal(self.shape[1]))
        # Along the product itself, an error of scale shows in full.
        slope = forward / (np.abs(forward).max() or 1) + generator.uniform(-1, 1, forward.size)
        expected, found = np.sum(slope * forward), np.sum(self.adjoint(slope) * coef)
        if abs(found - expected) > _ADJOINT_MISMATCH * np.abs(slope * forward).sum():
            raise ValueError(
                f"{self._name}.adjoint does not match forward: for random vectors, "
                f"slope @ forward(coef) is {expected:.6g}, but adjoint(slope) @ coef is {found:.6g}"
            )

    def _estimate(self, slope: Floats, weights: Floats) -> FirstSweep:
        """Find the spreads from random combinations of the rows, or from each of a few rows."""
        n, generator, root = self.shape[0], np.random.default_rng(0), np.sqrt(weights)
        product, mean = self.sweep(np.stack([slope, weights / weights.sum()]))
        spread = np.zeros(self.shape[1])
        for i in range(min(n, _PROBES)):
            signs = (
                np.eye(1, n, i)[0] if n <= _PROBES else generator.choice([-1, 1], n) / _PROBES**0.5
            )
            probe = root * signs
            spread = np.hypot(spread, self.adjoint(probe) - probe.sum() * mean)
        norm = np.hypot(spread, mean * np.sqrt(weights.sum()))
        return product, Moments(mean, np.where(spread > _PROBE_ROUNDING * norm, spread, 0), norm)

    def _call(self, method: str, argument: Any, shape: tuple[int, ...]) -> Floats:
        """Call the user's method with the caller's BLAS threads, and check what it returns."""
        name, call = f"the output of {self._name}.{method}", getattr(self._design, method)
        with serial_blas(False):
            copy = argument.copy()
            output = interleaved(call(paired(copy))) if self._is_complex else call(copy)
        output = as_floats(output, name)
        if output.shape != shape:
            raise ValueError(f"{name} must have shape {shape}, got {output.shape}")
        return output.astype(np.float64)


class Operator(Design):
    """A linear operator of SciPy or PyLops: anything with ``shape``, ``matvec`` and ``rmatvec``."""

    def __init__(self, operator: Any) -> None:
        self._operator = operator
        self.shape = (int(operator.shape[0]), int(operator.shape[1]))
        self.dtype = np.result_type(getattr(operator, "dtype", None) or np.float64, np.float32)

    def forward(self, coef: Floats) -> Floats:
        return self._operator.matvec(coef)

    def adjoint(self, slope: Floats) -> Floats:
        try:
            return self._operator.rmatvec(slope)
        except NotImplementedError as error:
            raise TypeError("X has no adjoint: give the operator an rmatvec") from error


def is_operator(X: object) -> bool:
    return not hasattr(type(X), "to_numpy") and hasattr(X, "matvec") and hasattr(X, "rmatvec")
