"""A ridge regression for each *line*, row or column, of a matrix's observed entries.

Line i holds ``y[starts[i] : starts[i + 1]]`` at the places ``index[...]``. A symmetric matrix is
*packed*: its lower triangle is held row by row.
"""

import numpy as np

from fastiht._kernels.compilation import kernel, subroutine
from fastiht._types import Floats, Indices

Index = np.uint64
#: ``starts``, ``index``, y, and the roots of the weights if these differ. They have scaled y.
Entries = tuple[Indices, Indices, Floats, Floats]
#: The other side's means, the roots of its noise's precisions, its covariances' sizes, some of
#: those covariances, each line's slot if that is among them, and a typical covariance of size 1.
Other = tuple[Floats, Floats, Floats, Floats, Indices, Floats]
#: The prior's precision Λ⁻¹, each line's multiple of that and its pull, and its noise's precision.
Prior = tuple[Floats, Floats, Floats, Floats]
#: So many lines are solved side by side, one in each SIMD lane. LAPACK is ten times slower on one.
LANES = 32
#: So many entries are gathered for one BLAS product.
CHUNK = 128
#: Lines of up to so many entries are summed in their lanes, since calls of BLAS share a lock.
SHORT = 16
#: The rows of ``totals``: a line's sum of weights, expected and plain squared residuals, the fall
#: that its step made in twice the free energy, and its covariance's size tr(Σ Λ⁻¹).
MASS, MISFIT, SQUARES, GAIN, SIZE = range(5)
# This share of the diagonal keeps each pivot above rounding. It damps a step, and biases no answer.
_DAMPING = 1e-14


@subroutine
def _sweep(system: Floats, column: Floats, rank: int) -> None:
    """Turn each lane's packed [[P, g], [gᵀ, 0]] into [[−P⁻¹, P⁻¹g], [gᵀP⁻¹, −gᵀP⁻¹g]]."""
    lanes, inverse, scaled = system.shape[1], Index(rank + 1), Index(rank + 2)
    for k in range(rank):
        first = k * (k + 1) // 2
        for a in range(rank + 1):
            p = Index(first + a if a < k else a * (a + 1) // 2 + k)
            for lane in range(lanes):
                column[a, lane] = system[p, lane]
        for lane in range(lanes):
            column[inverse, lane] = 1 / column[k, lane]
        for a in range(rank + 1):
            for lane in range(lanes):
                column[scaled, lane] = column[a, lane] * column[inverse, lane]
            for b in range(a + 1):
                p = Index(a * (a + 1) // 2 + b)
                for lane in range(lanes):
                    system[p, lane] -= column[scaled, lane] * column[b, lane]
        for a in range(rank + 1):
            p = Index(first + a if a < k else a * (a + 1) // 2 + k)
            for lane in range(lanes):
                system[p, lane] = (column[a, lane] if a != k else -1.0) * column[inverse, lane]


@subroutine
def _sum_covariances(entries: Entries, other: Other, line: int, out: Floats) -> float:
    """Write the weighted sum of the covariances that a line meets, and return the sum of weights.

    Those that are not kept take the mean shape of the kept ones and of one typical one.
    """
    starts, index, _, root = entries
    _, roots, sizes, covariances, slots, typical = other
    for p in range(out.size):
        out[p] = 0.0
    mass = kept = absent = 0.0
    for entry in range(Index(starts[line]), Index(starts[line + 1])):
        j = Index(index[entry])
        weight = (roots[j] * root[entry] if root.size else roots[j]) ** 2
        mass += weight
        if slots[j] >= len(covariances):
            absent += weight * sizes[j]
        else:
            kept, slot = kept + weight * sizes[j], Index(slots[j])
            for p in range(out.size):
                out[p] += weight * covariances[slot, p]
    if absent > 0:
        one = (kept + absent) / (starts[line + 1] - starts[line])
        share = absent / (kept + one)
        for p in range(out.size):
            out[p] += share * (out[p] + one * typical[p])
    return mass


@subroutine
def _gather(
    entries: Entries, other: Other, means: Floats, line: int, first: int, stop: int, rows: Floats
) -> None:
    """Write each entry's factors and then its residual, scaled by the root of its weight."""
    _, index, y, root = entries
    factors, roots, rank, i = other[0], other[1], means.shape[1], Index(line)
    for row in range(stop - first):
        entry = Index(first + row)
        j, fit = Index(index[entry]), 0.0
        scale = roots[j] * root[entry] if root.size else roots[j]
        for a in range(rank):
            rows[row, a] = scale * factors[j, a]
        for a in range(rank):
            fit += factors[j, a] * means[i, a]
        rows[row, rank] = roots[j] * y[entry] - scale * fit


@subroutine
def _squares(entries: Entries, other: Other, means: Floats, line: int) -> tuple[float, float]:
    """Return a line's sum of squared residuals, over the other side's noise and plain."""
    starts, index, y, root = entries
    factors, roots, i = other[0], other[1], Index(line)
    weighted = plain = 0.0
    for entry in range(Index(starts[line]), Index(starts[line + 1])):
        j, fit = Index(index[entry]), 0.0
        for a in range(means.shape[1]):
            fit += factors[j, a] * means[i, a]
        square = (y[entry] - (root[entry] * fit if root.size else fit)) ** 2
        weighted, plain = weighted + roots[j] ** 2 * square, plain + square
    return weighted, plain


@subroutine
def _blur(system: Floats, column: Floats, rank: int) -> None:
    """For each lane's packed B and its mean u in ``column``, write −Bu after B, and then uᵀBu."""
    packed, lanes = rank * (rank + 1) // 2, system.shape[1]
    for a in range(rank + 1):
        for lane in range(lanes):
            system[Index(packed + a), lane] = 0.0
    for a in range(rank):
        out = Index(packed + a)
        for b in range(rank):
            p = Index(max(a, b) * (max(a, b) + 1) // 2 + min(a, b))
            for lane in range(lanes):
                system[out, lane] -= system[p, lane] * column[b, lane]
        for lane in range(lanes):
            system[Index(packed + rank), lane] -= system[out, lane] * column[a, lane]


@subroutine
def _add_square(system: Floats, vectors: Floats) -> None:
    """Add each lane's outer product to its packed matrix, and clear the vectors."""
    for a in range(len(vectors) - 1, -1, -1):
        for b in range(a + 1):
            p = Index(a * (a + 1) // 2 + b)
            for lane in range(system.shape[1]):
                system[p, lane] += vectors[Index(a), lane] * vectors[b, lane]
        for lane in range(system.shape[1]):
            vectors[Index(a), lane] = 0.0


@subroutine
def _add_prior(system: Floats, prior: Prior, first: int, count: int) -> None:
    """Divide each lane's packed [[P, g], [gᵀ, ·]] by its noise, and add its prior's."""
    precision, multiples, pulls, trust = prior
    rank, packed, top = pulls.shape[1], precision.size, Index(first)
    for p in range(packed):
        for lane in range(Index(count)):
            system[p, lane] = (
                trust[top + lane] * system[p, lane] + multiples[top + lane] * precision[p]
            )
    for a in range(rank):
        diagonal, out = Index(a * (a + 3) // 2), Index(packed + a)
        for lane in range(Index(count)):
            system[diagonal, lane] *= 1 + _DAMPING
            system[out, lane] = trust[top + lane] * system[out, lane] + pulls[top + lane, a]
    for lane in range(count):
        system[packed + rank, lane] = 0.0


@subroutine
def _measure(system: Floats, prior: Prior, column: Floats, summed: Floats, count: int) -> None:
    """Given each lane's −Σ and its weight in ``column[0]``, add to ``summed``. Write tr(Σ Λ⁻¹)."""
    precision = prior[0]
    for lane in range(count):
        column[1, lane] = 0.0
    for a in range(prior[2].shape[1]):
        for b in range(a + 1):
            p, total = Index(a * (a + 1) // 2 + b), 0.0
            factor = precision[p] if a == b else 2 * precision[p]
            for lane in range(count):
                column[1, lane] -= factor * system[p, lane]
            for lane in range(count):
                total += column[0, lane] * system[p, lane]
            summed[p] -= total


@kernel
def fit_lines(
    entries: Entries,
    other: Other,
    prior: Prior,
    posterior: tuple[Floats, Floats, Indices, Floats],
    scratch: tuple[Floats, Floats, Floats, Floats, Floats, Floats],
    summed: Floats,
    top: int,
    bottom: int,
) -> None:
    """Find the Gaussian posterior of some lines' factors, given that of the other side's.

    ``posterior`` holds the means, which move by a Newton step, the covariances that are kept,
    the slots, and the totals. ``summed`` gains each covariance, times its line's multiple.
    """
    means, covariances, slots, totals = posterior
    system, column, few, rows, gram, met = scratch
    starts, rank, packed = entries[0], means.shape[1], summed.size
    for first in range(top, bottom, LANES):
        count = min(LANES, bottom - first)
        for lane in range(count):
            totals[MASS, first + lane] = _sum_covariances(entries, other, first + lane, met)
            for p in range(packed):
                system[p, lane] = met[p]
            for a in range(rank):
                column[a, lane] = means[first + lane, a]
        _blur(system, column, rank)
        longest = 0
        for lane in range(count):
            i = first + lane
            totals[MISFIT, i] = system[packed + rank, lane]
            for low in range(starts[i], starts[i + 1], CHUNK):
                high = min(low + CHUNK, starts[i + 1])
                _gather(entries, other, means, i, low, high, rows)
                if starts[i + 1] - starts[i] <= SHORT:
                    longest = max(longest, high - low)
                    for row in range(high - low):
                        for a in range(rank + 1):
                            few[row, a, lane] = rows[row, a]
                    continue
                np.dot(rows[: high - low].T, rows[: high - low], gram)
                for a in range(rank + 1):
                    for b in range(a + 1):
                        system[Index(a * (a + 1) // 2 + b), lane] += gram[a, b]
        for row in range(longest):
            _add_square(system, few[row])
        _add_prior(system, prior, first, count)
        _sweep(system, column, rank)
        for lane in range(count):
            i = first + lane
            column[0, lane] = prior[1][i] if starts[i] < starts[i + 1] else 0.0
        _measure(system, prior, column, summed, count)
        for lane in range(count):
            i = first + lane
            for a in range(rank):
                means[i, a] += system[Index(packed + a), lane]
            if slots[i] < len(covariances):
                for p in range(packed):
                    covariances[Index(slots[i]), p] = -system[p, lane]
            weighted, totals[SQUARES, i] = _squares(entries, other, means, i)
            totals[MISFIT, i] += weighted
            totals[SIZE, i], totals[GAIN, i] = column[1, lane], -system[packed + rank, lane]
