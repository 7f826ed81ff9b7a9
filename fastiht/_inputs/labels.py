"""The labels of rows and columns, which must never be paired wrongly."""

from typing import Any

import numpy as np

from fastiht._types import Labels


def check_same_rows(first: object, name: str, second: object, other: str) -> None:
    """Refuse to pair the rows of two pandas objects whose indexes differ."""
    rows, entries = pandas_index(first), pandas_index(second)
    if rows is not None and entries is not None and not rows.equals(entries):
        raise ValueError(
            f"{name} and {other} have different indexes, so their rows may not belong together; "
            f"align them with {other}.loc[{name}.index], or pass {other}.to_numpy() to pair them "
            "by position"
        )


def check_same_labels(value: object, name: str, names: Labels | None) -> None:
    """Refuse a series or a result that has X's column labels in another order."""
    labels = getattr(value, "feature_names", pandas_index(value))
    if labels is not None and names is not None and set(labels) == set(names):
        check_same_columns(np.array(labels, dtype=object), names, name, "X")


def column_names(X: Any) -> Labels | None:
    """Return the column labels of a pandas or Polars frame."""
    return np.array(X.columns, object) if is_frame(X) else None


def check_same_columns(names: Labels, expected: Labels, name: str, other: str) -> None:
    """Refuse to pair columns whose labels differ."""
    for position, (found, wanted) in enumerate(zip(names, expected, strict=True)):
        if found is not wanted and found != wanted:
            how = "in another order than" if set(names) == set(expected) else "that differ from"
            raise ValueError(
                f"{name} has columns {how} those of {other}: "
                f"column {position} is {found!r}, not {wanted!r}"
            )


def is_frame(value: Any) -> bool:
    return hasattr(type(value), "to_numpy") and hasattr(type(value), "columns")


def pandas_index(value: Any) -> Any:
    return value.index if hasattr(value, "iloc") else None
