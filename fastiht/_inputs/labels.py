"""The labels of rows and columns, which must never be paired wrongly."""

from typing import Any

import numpy as np

from fastiht._inputs.frames import pandas_index
from fastiht._types import Labels, Samples


def check_same_rows(rows: Any, name: str, value: object, other: str) -> None:
    """Refuse a pandas object whose index differs from ``rows``: an index, samples or None."""
    if rows is None or (index := pandas_index(value)) is None:
        return
    if isinstance(rows, Samples):
        if not 0 < len(index) == rows.ids.size or _follows(index, rows):
            return
        remedy = f"{other}.rename(index=str).loc[{name}.sample_ids]"
    elif rows.equals(index):
        return
    else:
        remedy = f"{other}.loc[{name}.index]"
    raise ValueError(
        f"{name} and {other} have different indexes, so their rows may not belong together; "
        f"align them with {remedy}, or pass {other}.to_numpy() to pair them by position"
    )


def _follows(index: Any, samples: Samples) -> bool:
    """Whether an index holds the samples' IDs in their order, or else only numbers the rows."""
    numbered = index.dtype.kind in "iuf"
    if numbered and index.name is None and getattr(index, "step", 0) == 1 and index.start == 0:
        return True  # pandas's default
    levels = [index.get_level_values(level).tolist() for level in range(index.nlevels)]
    own = samples.ids.tolist(), samples.family_ids.tolist()
    if all(level in own or _as_ids(level) in map(_as_ids, own) for level in levels):
        return True
    if not numbered or set(labels := _as_ids(levels[0])) == set(_as_ids(own[0])):
        return False
    # After a split, row numbers rise with the rows in the file, and fall behind at each gap.
    order = samples.rows.argsort()
    numbers = index.to_numpy()[order]
    steps = np.diff([numbers, samples.rows[order] - numbers], prepend=0)
    if index.name is None and steps.min() >= 0:
        return True
    known = set(_as_ids(samples.ids_in_file.tolist()))
    return 2 * sum(label in known for label in labels) <= len(index)


def _as_ids(labels: list[Any]) -> list[str]:
    """Return IDs in a form that survives their being read as numbers."""
    return [str(label).removesuffix(".0").lstrip("0") for label in labels]


def check_same_labels(value: object, name: str, names: Labels | None) -> None:
    """Refuse a series or a result that has X's column labels in another order."""
    labels = getattr(value, "feature_names", pandas_index(value))
    if labels is not None and names is not None and set(labels) == set(names):
        check_same_columns(np.array(labels, dtype=object), names, name, "X")


def check_same_columns(names: Labels, expected: Labels, name: str, other: str) -> None:
    """Refuse to pair columns whose labels differ."""
    for position, (found, wanted) in enumerate(zip(names, expected, strict=True)):
        if found is not wanted and found != wanted:
            how = "in another order than" if set(names) == set(expected) else "that differ from"
            raise ValueError(
                f"{name} has columns {how} those of {other}: "
                f"column {position} is {found!r}, not {wanted!r}"
            )
