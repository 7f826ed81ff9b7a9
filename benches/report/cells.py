"""One cell of the survey: a call, its peers and its floor, all timed in one run."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from benches.measure import AtItsBest, seconds
from fastiht.designs import as_embedded, as_sensing

COLUMNS = ("Input", "ms", "× floor", "Best peer", "Lead", "Its loss", "Fast: lead", "Fast: loss")
REFERENCE = "reference"

# A peer reaches a loss when it comes within this share of it, or of the loss at zero.
_CLOSE = 1e-3
_PERFECT = 1e-10

_SPEND = 0.1
_REST = 0.12


class Cell(NamedTuple):
    """A call on X. ``peers`` prepares each peer: X as it takes it, and its function of that X.

    ``loss`` scores any answer, ours too, relative to the loss at zero. Without it, all answers
    count as equal. ``fast`` is the same call with no further search.
    """

    input: str
    X: Any
    call: Callable[[], Any]
    peers: Callable[[], dict[str, tuple[Any, Callable[[Any], Any]]]] = dict
    loss: Callable[[Any], float] | None = None
    fast: Callable[[], Any] | None = None


class Entry(NamedTuple):
    name: str
    seconds: float
    loss: float

    def reaches(self, other):
        return self.loss <= (1 + _CLOSE) * other.loss + _PERFECT

    def loss_over(self, other):
        return (self.loss + _PERFECT) / (other.loss + _PERFECT)


class Timing(NamedTuple):
    input: str
    ours: Entry
    floor: float | None
    peer: Entry | None
    fast: Entry | None
    is_scored: bool
    is_beaten: bool  # whether any peer has a clearly lower loss

    @property
    def has_peer(self):
        return self.peer is not None and self.peer.name != REFERENCE

    @property
    def is_matched(self):
        return self.peer.reaches(self.ours)

    @property
    def lead(self):
        return self.peer.seconds / self.ours.seconds

    @property
    def over_floor(self):
        return self.ours.seconds / self.floor

    def cells(self):
        ours, peer, fast = self.ours, self.peer, self.fast
        cells = [self.input, 1e3 * ours.seconds, self.over_floor if self.floor else ""]
        cells += [peer.name, self.lead] if peer else ["", ""]
        cells.append(f"{peer.loss_over(ours):.3f}" if peer and self.is_scored else "")
        if peer and fast and (fast.seconds < ours.seconds / 1.5 or not fast.reaches(ours)):
            return [*cells, peer.seconds / fast.seconds, f"{fast.loss_over(ours):.3f}"]
        return [*cells, "", ""]


def measure(cell):
    """The best peer is the quickest that reaches our loss, or else the one with the least loss."""

    def entry(name, spent, answer):
        return Entry(name, spent, float(cell.loss(answer)) if cell.loss else 1.0)

    def warm(call):
        first = seconds(call, 1e-9, _REST)  # this also compiles
        return seconds(call, max(2 * _SPEND, min(2 * first[0], 1)), 0)

    spent, result = warm(cell.call)
    ours, fast = entry("fastiht", spent, result), cell.fast and entry("fast", *warm(cell.fast))
    sweeps, peers = cell.X is not None and getattr(result, "n_sweeps", 0), []
    floor = sweeps and sweeps * warm(_sweep(cell.X))[0]
    for name, (X, solve) in cell.peers().items():
        bar = min((peer.seconds for peer in peers if peer.reaches(ours)), default=math.inf)
        peers.append(entry(name, *AtItsBest(solve, _SPEND, _REST, bar)(X)))
    matched = [peer for peer in peers if peer.reaches(ours)]
    best = min(matched or peers, key=lambda p: p.seconds if matched else p.loss, default=None)
    beaten = not all(map(ours.reaches, peers))
    return Timing(cell.input, ours, floor, best, fast, cell.loss is not None, beaten)


def odd(generator, size, spread=1.4):
    """Draw an odd size within this factor of the one given."""
    return int(size * spread ** generator.uniform(-1, 1)) | 1


def _sweep(X):
    if len(X.shape) == 3:
        design = as_sensing(X, None).design
    else:
        embedded = as_embedded(X)
        design = embedded if "complex" in str(getattr(X, "dtype", "")) else embedded.source
    return partial(design.sweep, np.ones((1, design.shape[0]), design.dtype))
