"""The two text files of a PLINK 1 file set: ``.fam`` for samples, and ``.bim`` for variants."""

import warnings
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastiht._types import Floats, Labels, Samples, Variants

_MISSING_WORDS = {"na", "n/a", "#n/a", "<na>", "nan", "null", "none", "."}
_MISSING_NUMBER = -9
_UNKNOWN = {"0", "0.0", "-9", "u", "unknown", *_MISSING_WORDS}
_SEXES = {"1", "2", "1.0", "2.0", "m", "f", "male", "female"}
# PLINK numbers no chromosome higher, so a larger number there counts something else.
_MOST_CHROMOSOMES = 99
_FAM = "family ID, sample ID, father, mother, sex and phenotype"
_BIM = "chromosome, ID, centimorgans (optional), position, A1 and A2"


class _Table:
    """A file's fields as columns of text, less its blank lines and comments."""

    def __init__(self, path: Path, least: int, layout: str) -> None:
        self._path, self._layout, self._numbers = path, layout, list[int]()
        try:
            with path.open(encoding="utf-8-sig") as file, warnings.catch_warnings(action="ignore"):
                rows = np.loadtxt(self._lines(file), object, None, ndmin=2, quotechar='"')
        except UnicodeError as error:
            raise ValueError(f"{path} must be UTF-8 text: {error}") from error
        except ValueError as error:
            cause = f"has another number of fields than line {self._numbers[0]}"
            raise self.fault(-1, cause) from error
        if not rows.size:
            raise ValueError(f"{path} is empty")
        self.columns: list[Labels] = [column.copy() for column in rows.T]
        if len(self.columns) < least:
            raise self.fault(0, f"has only {len(self.columns)} of the {least} fields needed")

    def fault(self, row: Any, cause: str) -> ValueError:
        return ValueError(
            f"line {self._numbers[row]} of {self._path} {cause}. Each line must hold "
            f"{self._layout}, split by spaces or tabs, with no header, no row index, no empty "
            "field and no space inside one"
        )

    def numbers(self, texts: Labels, what: str, missing_words: Container[str] = ()) -> Floats:
        """Return a column's finite values, with NaN for the ``missing_words``."""
        try:
            values = texts.astype(np.float64)
        except ValueError:
            values = np.array([*map(_number_or_nan, texts)])
        for row in np.flatnonzero(~np.isfinite(values)):
            if texts[row].lower() not in missing_words:
                hint = "; use a point for decimals, and nothing for thousands" * ("," in texts[row])
                raise self.fault(row, f"has the {what} {texts[row]!r}, which is not a number{hint}")
        return values

    def _lines(self, file: Iterator[str]) -> Iterator[str]:
        for number, line in enumerate(file, 1):
            if line.lstrip()[:1] not in "#":
                self._numbers.append(number)
                yield line


def read_fam(path: Path) -> tuple[Samples, Floats]:
    """Return the samples and their phenotype."""
    table = _Table(path, 6, _FAM)
    families, ids, *fields = table.columns

    _refuse_shift(table, fields)
    values = table.numbers(texts := fields[3], "phenotype", _MISSING_WORDS)
    values[values == _MISSING_NUMBER] = np.nan
    # As in PLINK, any other spelling of a class, such as 1.0, makes the trait quantitative. With
    # both 0 and 1 but no 2, they are the classes already.
    levels = set(texts[~np.isnan(values)])
    if levels <= {"0", "1", "2"} and levels != {"0", "1"}:
        values = np.where(values == 0, np.nan, values - 1)
    return Samples(np.arange(ids.size), families, ids, ids), values


def read_bim(path: Path) -> Variants:
    """Return the variants, whose means are not yet known."""
    table = _Table(path, 5, _BIM)
    chromosomes, ids, *fields = table.columns
    if len(fields) > 3:
        table.numbers(fields.pop(0), "centimorgan position", ("na", "nan"))
    texts, counted, other = fields[:3]
    positions = table.numbers(texts, "position")
    odd = (positions % 1 != 0) | (np.abs(positions) > 2**53)
    for row in np.flatnonzero(positions < 1000):  # 12.000 has a mark for thousands
        odd[row] |= texts[row].endswith(".000")
    for row in np.flatnonzero(odd)[:1]:
        raise table.fault(row, f"has the position {texts[row]!r}, which is not a whole number")
    # Alleles may be numbered from 1 to 4. A longer number is a position, shifted or cut off.
    if len(table.columns) != 6:
        numbers = {allele for allele in set(counted) if allele[1:].isdigit()}
        for row in np.flatnonzero(_among(counted, numbers))[:1]:
            raise table.fault(row, f"has the number {counted[row]} where A1 belongs")
    # With a row index, five fields look like six.
    if chromosomes[-1] in map(str, (ids.size - 1, ids.size)) and ids.size > _MOST_CHROMOSOMES:
        raise table.fault(-1, "starts with its own number, where the chromosome belongs")
    means = np.full(ids.size, np.nan)
    return Variants(ids, chromosomes, positions.astype(np.int64), counted, other, means)


def _refuse_shift(table: _Table, fields: list[Labels]) -> None:
    """Refuse a pedigree that has no founders, where later fields make a likelier one.

    Further columns are allowed, so their number shows nothing. But a shift puts an ID in the
    father's place on every line, and at most one ID is 0.
    """

    def founders(shift: int) -> int:
        return int((_among(fields[shift], _UNKNOWN) & _among(fields[shift + 1], _UNKNOWN)).sum())

    if (in_place := founders(0)) > 1:
        return
    lacks_sex = not in_place and not _among(fields[2], _SEXES).any()
    for shift in range(1, len(fields) - 2):
        likelier = founders(shift) > in_place or (lacks_sex and shift + 3 < len(fields))
        if likelier and _among(fields[shift + 2], _SEXES | _UNKNOWN).all():
            raise table.fault(0, "seems to have its parents and sex later than in fields 3 to 5")


def _among(texts: Labels, words: set[str]) -> NDArray[np.bool_]:
    found = {text for text in set(texts) if text.lower() in words}
    return np.fromiter(map(found.__contains__, texts), bool, texts.size)


def _number_or_nan(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return np.nan
