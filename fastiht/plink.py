"""Reading PLINK 1 file sets."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from fastiht._inputs.plink_text import read_bim, read_fam
from fastiht._types import Floats, Samples, Variants
from fastiht.designs.genotypes import Genotypes, Packed, with_own_means

_SUFFIXES = (".bed", ".bim", ".fam")
_MAGIC = b"\x6c\x1b"
_BY_VARIANT = b"\x01"


def read_plink(path: str | os.PathLike[str] | Iterable[str | os.PathLike[str]]) -> Genotypes:
    """Open a ``.bed``, ``.bim`` and ``.fam`` file as a design that every solver accepts.

    The genotypes stay in the file, at two bits each. Entry (i, j) is sample i's number of copies of
    variant j's first allele, A1. A missing call is replaced by the variant's mean.

    Parameters
    ----------
    path : str or path, or a list of them
        The name that the three files share, or any one of them. Several file sets, such as one for
        each chromosome, are read side by side, and must list the same samples in the same order.

    Returns
    -------
    Genotypes
        A phenotype of ``NA`` or -9 is NaN, and ``phenotyped()`` leaves those samples out. Controls
        and cases, which PLINK codes as 1 and 2 with 0 for missing, become 0 and 1.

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
    paths = map(Path, [path] if isinstance(path, str | os.PathLike) else path)
    stems = dict.fromkeys(p.with_suffix("") if p.suffix in _SUFFIXES else p for p in paths)
    if not stems:
        raise ValueError("path is an empty list; it must name at least one file set")
    fams, samples, phenotypes, variants, files = zip(*map(_read_set, stems), strict=True)
    joined = Variants._make(map(np.concatenate, zip(*variants, strict=True)))
    phenotype = _shared_phenotype(fams, samples, phenotypes)
    return with_own_means(
        Genotypes(files, np.arange(joined.ids.size), samples[0], phenotype, joined)
    )


def _read_set(stem: Path) -> tuple[Path, Samples, Floats, Variants, Packed]:
    bed, bim, fam = (Path(f"{stem}{suffix}") for suffix in _SUFFIXES)
    _check_magic(bed)
    (samples, phenotype), variants = read_fam(fam), read_bim(bim)
    return fam, samples, phenotype, variants, _map(bed, fam, phenotype.size, bim, variants.ids.size)


def _shared_phenotype(
    fams: tuple[Path, ...], lists: tuple[Samples, ...], phenotypes: tuple[Floats, ...]
) -> Floats:
    """Refuse file sets whose samples differ. A phenotype may be missing from some of them."""
    first, shared = lists[0], phenotypes[0]
    for fam, samples, phenotype in zip(fams[1:], lists[1:], phenotypes[1:], strict=True):
        rule = "file sets that are read as one must list the same samples in the same order"
        if phenotype.size != shared.size:
            raise ValueError(
                f"{fam} has {phenotype.size:,} samples, but {fams[0]} has {shared.size:,}; {rule}"
            )
        strangers = (samples.ids != first.ids) | (samples.family_ids != first.family_ids)
        for i in np.flatnonzero(strangers)[:1]:
            raise ValueError(
                f"sample {i + 1} is {samples.family_ids[i]} {samples.ids[i]} in {fam}, but "
                f"{first.family_ids[i]} {first.ids[i]} in {fams[0]}; {rule}"
            )
        for i in np.flatnonzero(np.abs(phenotype - shared) > 0)[:1]:
            raise ValueError(
                f"{fam} gives sample {i + 1} ({first.ids[i]}) another phenotype than an earlier "
                "file set does"
            )
        shared = np.fmax(shared, phenotype)
    return shared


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


def _map(bed: Path, fam: Path, n: int, bim: Path, d: int) -> Packed:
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
