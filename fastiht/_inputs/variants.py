"""Finding a fit's variants in another cohort."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from fastiht._inputs.frames import listed
from fastiht._types import Floats, Indices, Variants

# PLINK's numbers for the human chromosomes that have names.
_NUMBERS = {"X": "23", "Y": "24", "XY": "25", "MT": "26", "M": "26"}
# These stand for the allele that a monomorphic variant lacks.
_UNSEEN = ("0", ".")


class Match(NamedTuple):
    """The fit's columns are ``X[:, columns] * signs + shifts``."""

    columns: Indices
    signs: Floats
    shifts: Floats


def match_variants(fitted: Variants, wanted: Indices, given: Variants) -> Match:
    """Find the ``wanted`` among the ``given`` variants, by chromosome, position and alleles.

    One that has no calls there stands at its mean in the fit.
    """
    signs: Floats
    if all(a is b or np.array_equal(a, b) for a, b in zip(fitted[:-1], given[:-1], strict=True)):
        columns, signs = wanted, np.ones(wanted.size)
    else:
        columns, signs = _search(fitted, wanted, given)
    called = ~np.isnan(given.means[columns])
    shifts = np.where(called, 1 - signs, np.nan_to_num(fitted.means[wanted]))
    return Match(columns, signs * called, shifts)


def _search(fitted: Variants, wanted: Indices, given: Variants) -> tuple[Indices, Floats]:
    ours, theirs = (_by_site(variants, fitted.positions[wanted]) for variants in (fitted, given))
    columns, signs, absent = np.zeros(wanted.size, np.int64), np.zeros(wanted.size), []
    for slot, j in enumerate(wanted):
        site, name, alleles = _site(fitted, j), fitted.ids[j], _alleles(fitted, j)
        # Where positions are unknown or all alike, as in simulated data, the ID must agree too.
        twinned = any(i != j and {*_alleles(fitted, i)} == {*alleles} for i in ours[site])
        # An insertion and a deletion may have the same two alleles, in the other order.
        mirrored = any(_alleles(fitted, i) == alleles[::-1] for i in ours[*site, name])
        found = []
        for i in theirs[(*site, name) if twinned or not site[1] else site]:
            other = _alleles(given, i)
            flips = not mirrored and _agree(alleles, other[::-1])
            if sign := 1 if _agree(alleles, other) else -flips:
                found.append(((other in (alleles, alleles[::-1]), given.ids[i] == name), i, sign))
        if not found:
            absent.append(_describe(fitted, j))
            continue
        rank, columns[slot], signs[slot] = max(found)
        if rank[0] and sum(rival == rank for rival, *_ in found) > 1:
            raise ValueError(
                f"X has several variants that could be {_describe(fitted, j)} of the fit; give "
                "them different IDs in both file sets, or keep only one"
            )
    if absent:
        raise ValueError(
            f"X lacks {len(absent)} of the fit's {wanted.size} variants: {listed(absent)}. They "
            "are matched by chromosome, position and alleles, so both file sets need the same "
            "genome build and strand"
        )
    return columns, signs


def _by_site(variants: Variants, positions: Indices) -> dict[tuple[Any, ...], list[int]]:
    """Return the variants at these positions, under their site and under their site and ID."""
    index: dict[tuple[Any, ...], list[int]] = defaultdict(list)
    for j in np.flatnonzero(np.isin(variants.positions, positions)).tolist():
        index[site := _site(variants, j)].append(j)
        index[*site, variants.ids[j]].append(j)
    return index


def _site(variants: Variants, j: int) -> tuple[str, int]:
    chromosome = variants.chromosomes[j].upper().removeprefix("CHR").removesuffix(".0").lstrip("0")
    return _NUMBERS.get(chromosome, chromosome), int(variants.positions[j])


def _alleles(variants: Variants, j: int) -> tuple[str, str]:
    return variants.counted_alleles[j].upper(), variants.other_alleles[j].upper()


def _agree(first: tuple[str, str], second: tuple[str, str]) -> bool:
    pairs = zip(first, second, strict=True)
    return all(a == b or a in _UNSEEN or b in _UNSEEN for a, b in pairs)


def _describe(variants: Variants, j: int) -> str:
    return "{} ({}:{} {}/{})".format(*(field[j] for field in variants[:-1]))
