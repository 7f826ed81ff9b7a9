"""Reading PLINK 1 file sets."""

import os
import warnings
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fastiht._types import Floats, Labels
from fastiht.designs.genotypes import Genotypes, Samples

_MAGIC = b"\x6c\x1b"
_BY_VARIANT = b"\x01"
_MISSING_WORDS = ("na", "nan", ".")
_MISSING_NUMBER = -9


def read_plink(path: str | os.PathLike[str]) -> Genotypes:
    """Open a ``.bed``, ``.bim`` and ``.fam`` file as a design that every solver accepts.

    The genotypes stay in the file, at two bits each. Entry (i, j) is sample i's number of copies of
    variant j's first allele, A1, in the fifth column of the ``.bim`` file. A missing call is
    replaced by the variant's mean.

    Parameters
    ----------
    path : str or path
        The name that the three files share, or any one of them.

    Returns
    -------
    Genotypes
        It has ``phenotype``, ``sample_ids``, ``family_ids``, ``variant_ids`` and
        ``counted_alleles``. A phenotype of ``NA`` or -9 is NaN, and ``phenotyped()`` leaves those
        samples out. Controls and cases, which PLINK codes as 1 and 2 with 0 for missing, become 0
        and 1.

    Examples
    --------
    >>> import fastiht, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
    ...     stem = pathlib.Path(folder, "study")
    ...     _ = stem.with_suffix(".fam").write_text("f a 0 0 1 1.5\\nf b 0 0 2 -9\\n")
    ...     _ = stem.with_suffix(".bim").write_text("1 rs7 0 100 G T\\n")
    ...     _ = stem.with_suffix(".bed").write_bytes(bytes([0x6C, 0x1B, 1, 0b1000]))
    ...     X = fastiht.read_plink(stem)
    ...     X.toarray().tolist(), X.phenotype.tolist()
    ([[2.0], [1.0]], [1.5, nan])
    """
    stem = Path(path)
    stem = stem.with_suffix("") if stem.suffix in (".bed", ".bim", ".fam") else stem
    bed, bim, fam = (Path(f"{stem}.{suffix}") for suffix in ("bed", "bim", "fam"))
    _check_magic(bed)
    families, ids, phenotype = _read_columns(fam, (0, 1, 5))
    variants, alleles, _ = _read_columns(bim, (1, 4, 5))
    samples = Samples(np.arange(ids.size), families, ids, _as_phenotype(phenotype, ids, fam))
    return Genotypes(_map(bed, fam, ids.size, bim, variants.size), samples, variants, alleles)


def _check_magic(bed: Path) -> None:
    with bed.open("rb") as file:
        start = file.read(3)
    if start[:2] != _MAGIC or len(start) < 3:
        raise ValueError(
            f"{bed} is not a PLINK 1 .bed file: it starts with the bytes [{start.hex(' ')}], not "
            "the magic number [6c 1b 01]"
        )
    if start[2:] != _BY_VARIANT:
        raise ValueError(
            f"{bed} is not stored by variant: its magic number ends in {start[2]:02x}, not 01. "
            "Rewrite it with plink --make-bed"
        )


def _read_columns(path: Path, columns: tuple[int, ...]) -> list[Labels]:
    try:
        with path.open(encoding="utf-8-sig") as file, warnings.catch_warnings(action="ignore"):
            table = np.loadtxt(file, object, None, usecols=columns, ndmin=2, quotechar='"')
    except ValueError as error:
        raise ValueError(
            f"{path} must be UTF-8 text with at least six columns, split by spaces or tabs: {error}"
        ) from error
    if not table.size:
        raise ValueError(f"{path} is empty")
    return [column.copy() for column in table.T]


def _as_phenotype(texts: Labels, ids: Labels, fam: Path) -> Floats:
    values = np.full(texts.size, np.nan)
    for i, text in enumerate(texts):
        try:
            values[i] = np.nan if text.lower() in _MISSING_WORDS else float(text)
        except ValueError:
            values[i] = np.inf
    for position in np.flatnonzero(np.isinf(values))[:1]:
        raise ValueError(
            f"{fam} gives sample {position + 1} ({ids[position]}) the phenotype "
            f"{texts[position]!r}, which is not a number, NA or -9; the file must have no header, "
            "and a point for decimals"
        )
    values[values == _MISSING_NUMBER] = np.nan
    levels = set(values[~np.isnan(values)].tolist())
    # With both 0 and 1 but no 2, they are the classes already.
    if levels <= {0, 1, 2} and levels != {0, 1}:
        return np.where(values == 0, np.nan, values - 1)
    return values


def _map(bed: Path, fam: Path, n: int, bim: Path, d: int) -> NDArray[np.uint8]:
    width, size = -(-n // 4), bed.stat().st_size
    if size != 3 + d * width:
        raise ValueError(
            f"{bed} has {size:,} bytes, but the {n:,} samples of {fam} and the {d:,} variants of "
            f"{bim} need {3 + d * width:,}; a file is truncated, or they do not belong together"
        )
    packed = np.asarray(np.memmap(bed, np.uint8, "r", 3, (d, width)))
    # Writers fill the spare bits of a variant's last byte with one value.
    if n % 4 and np.ptp(packed[:, -1] >> 2 * (n % 4)):
        raise ValueError(f"{bed} holds genotypes for more than the {n:,} samples of {fam}")
    return packed
