"""Kernels on PLINK's packed genotypes, for some columns that lie in one file.

Column j is row ``lines[j]`` of ``packed``. Each byte holds four samples, from its lowest two bits
up. The codes 0, 2 and 3 mean two, one and no copies of the first allele, and 1 a missing call.

A vector over the samples is laid out in four *planes*, one for each place in a byte. To save a
conversion, a byte b is written into the mantissa of 1.0, which makes 1 + b / 256. A mask then keeps
one sample's two bits, and plane s is multiplied by 256 / 4ˢ to suit. What the ones add is found on
a blank variant, and subtracted.
"""

import numpy as np
from numpy.typing import NDArray

from fastiht._kernels.compilation import kernel, subroutine
from fastiht._types import Floats, Indices

Index = np.uint64
Byte = np.uint8
Bytes = NDArray[Byte]
# The lower bit of each sample.
_LOW = 0x55
# This many bytes of a variant are done at a time, which keeps their planes in the first cache.
TILE = 512
_VARIANTS = 64
_ONE, _SHIFT = Index(0x3FF << 52), Index(44)
PLANE_SCALES = 256 / 4.0 ** np.arange(4)


@subroutine
def _flags(byte: Byte) -> tuple[Byte, Byte, Byte]:
    """Return a bit for each sample with two copies, with one, and with a missing call."""
    low, high = Byte(byte & _LOW), Byte((byte >> 1) & _LOW)
    return Byte((low | high) ^ _LOW), Byte(high & ~low), Byte(low & ~high)


@subroutine
def _field(bits: Index, s: int) -> np.float64:
    return Index(bits & (Index(3 << 2 * s) << _SHIFT | _ONE)).view(np.float64)


@subroutine
def _dot(fields: Bytes, planes: Floats, left: int, size: int) -> float:
    p = q = r = s = 0.0  # one sum would wait on itself
    for b in range(Index(size)):
        bits, at = Index(Index(fields[b]) << _SHIFT | _ONE), Index(left) + b
        p, q = p + _field(bits, 0) * planes[0, at], q + _field(bits, 1) * planes[1, at]
        r, s = r + _field(bits, 2) * planes[2, at], s + _field(bits, 3) * planes[3, at]
    return p + q + r + s


@kernel
def count_calls(
    packed: Bytes, columns: Indices, lines: Indices, kept: Bytes, counts: Indices
) -> None:
    """Add each column's three kinds of flag, among the samples whose bit is in ``kept``."""
    for j in columns:
        calls = packed[lines[j]]
        twos = ones = missing = np.int32(0)
        for b in range(Index(kept.size)):
            two, one, none = _flags(calls[b])
            twos = np.int32(twos + _bits(Byte(two & kept[b])))
            ones = np.int32(ones + _bits(Byte(one & kept[b])))
            missing = np.int32(missing + _bits(Byte(none & kept[b])))
        counts[0, j] += twos
        counts[1, j] += ones
        counts[2, j] += missing


@subroutine
def _bits(flags: Byte) -> Byte:
    pairs = Byte(Byte(flags + Byte(flags >> 2)) & 0x33)
    return Byte(Byte(pairs + Byte(pairs >> 4)) & 7)


@kernel
def sweep_variants(
    packed: Bytes,
    columns: Indices,
    lines: Indices,
    filled: Floats,
    copies: bool,
    planes: Floats,
    scratch: Bytes,
    blank: Floats,
    out: Floats,
) -> None:
    """Add ``planes[p]`` times the variants to ``out[p]``. A missing call counts as ``filled[j]``.

    A known call counts its ``copies``; or else 2 for two copies, and 0 for fewer. ``scratch`` has
    the shape (2, TILE), and ``blank`` one entry for each vector.
    """
    ones = Byte(_LOW if copies else 0)
    for first in range(0, columns.size, _VARIANTS):
        for left in range(0, packed.shape[1], TILE):
            size = min(TILE, packed.shape[1] - left)
            scratch[0] = 0
            # The blank variant takes the same path, so that a variant of zeros gives exactly zero.
            for turn in range(first - 1, min(first + _VARIANTS, columns.size)):
                j = Index(columns[Index(max(turn, first))])
                line = Index(lines[j])
                for b in range(Index(size if turn >= first else 0)):
                    two, one, scratch[1, b] = _flags(packed[line, Index(left) + b])
                    scratch[0, b] = two + two + (one & ones)
                for p in range(len(planes)):
                    for kind in range(2 if turn >= first and filled[j] else 1):
                        total = _dot(scratch[kind], planes[p], left, size)
                        if turn < first:
                            blank[p] = total
                        else:
                            out[p, j] += (total - blank[p]) * (filled[j] if kind else 1.0)


@kernel
def add_variants(
    packed: Bytes,
    columns: Indices,
    lines: Indices,
    values: Floats,
    out: Floats,
    left: int,
    right: int,
) -> None:
    """Add each column's ``values``, by code, to its row of ``out``, or all to its only row."""
    for j in columns:
        line, row, value = lines[j], out[min(j, len(out) - 1)], values[j]
        for b in range(Index(left), Index(right)):
            byte, i = packed[line, b], Index(4) * b
            for s in range(4):
                row[i + Index(s)] += value[Index((byte >> (2 * s)) & 3)]
