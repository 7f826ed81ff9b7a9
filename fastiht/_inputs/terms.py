"""The further terms of a model: weights, offsets, covariates and groups."""

from typing import Any

import numpy as np

from fastiht._inputs.arrays import as_floats, as_response, check_finite
from fastiht._inputs.devices import on_host
from fastiht._inputs.frames import column_names, in_memory, is_missing, pandas_index
from fastiht._inputs.labels import check_same_labels, check_same_rows
from fastiht._types import Floats, Indices, Labels

# Each covariate is kept as a float64 row of X's width, and joins every Gram matrix.
_MOST_COVARIATES = 2000


def as_weights(weights: Any, rows: Any, y: object, shape: tuple[int, ...]) -> Floats | None:
    """Return one weight for each row, of which some are positive and none negative."""
    values = as_row_values(weights, "sample_weight", rows, y, shape)
    if values is None:
        return None
    for i in np.flatnonzero(values < 0)[:1]:
        raise ValueError(f"sample_weight must not be negative, but entry {i} is {values[i]:g}")
    if not values.any():
        raise ValueError("every weight in sample_weight is zero, so there is nothing to fit")
    return values


def as_row_values(
    value: Any, name: str, rows: Any, y: object, shape: tuple[int, ...]
) -> Floats | None:
    """Return a finite number for each row of X; one number stands for all rows."""
    if value is None:
        return None
    value = in_memory(value)
    check_same_rows(pandas_index(y), "y", value, name)
    return as_response(np.full(shape[0], value) if np.isscalar(value) else value, rows, shape, name)


def as_covariates(
    covariates: Any, rows: Any, y: object, shape: tuple[int, ...]
) -> tuple[Floats | None, Labels | None]:
    """Return the covariates as the rows of a float64 matrix, and their labels."""
    if covariates is None:
        return None, None
    covariates = in_memory(covariates)
    matrix, names = as_floats(covariates, "covariates"), column_names(covariates)
    if matrix.ndim not in (1, 2) or len(matrix) != shape[0]:
        hint = "; covariates.T would fit" if matrix.shape[1:] == shape[:1] else ""
        raise ValueError(
            "covariates must hold columns of values, with one row per row of X, but X has shape "
            f"{shape} and covariates has shape {matrix.shape}{hint}"
        )
    if matrix.size > _MOST_COVARIATES * len(matrix):
        raise ValueError(
            f"covariates may have at most {_MOST_COVARIATES:,} columns, got {matrix.shape[1]:,}"
        )
    check_same_rows(rows, "X", covariates, "covariates")
    check_same_rows(pandas_index(y), "y", covariates, "covariates")
    check_finite(matrix, "covariates", names)
    return np.array(matrix.T, np.float64, order="C", ndmin=2), names


def as_groups(groups: Any, d: int, names: Labels | None) -> Indices | None:
    """Return each column's group, numbered from 0 in order of first appearance."""
    if groups is None:
        return None
    labels = np.asarray(groups := on_host(in_memory(groups)), object)
    if labels.shape != (d,) or isinstance(labels[0], list | np.ndarray):
        raise ValueError(
            f"groups must hold one label for each of the {d} columns of X, as in [0, 0, 1, 2, 2], "
            f"but it has shape {labels.shape}"
        )
    check_same_labels(groups, "groups", names)
    if type(groups) is np.ndarray and groups.dtype.kind in "iu":  # a loop would outlast the solve
        _, first, codes = np.unique(groups, return_index=True, return_inverse=True)
        return first.argsort().argsort()[codes]
    numbers: dict[object, int] = {}
    codes = np.array([numbers.setdefault(label, len(numbers)) for label in labels.tolist()])
    for label, number in numbers.items():
        if is_missing(label) or label != label:
            raise ValueError(
                f"groups[{(codes == number).argmax()}] is missing; give a column that is in no "
                "group a label of its own"
            )
    return codes
