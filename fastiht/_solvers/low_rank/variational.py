"""Completion that learns its rank, its shrinkage and its noise."""

import math
from functools import cached_property

import numpy as np

from fastiht._kernels.lines import GAIN, MASS, MISFIT, SQUARES
from fastiht._solvers.driver import run
from fastiht._solvers.low_rank.factors import graded_svd, padded
from fastiht._solvers.low_rank.leftover import Leftover
from fastiht._solvers.low_rank.noise import Dispersion, LineNoise
from fastiht._solvers.low_rank.profile import ColumnProfile
from fastiht._solvers.low_rank.side import RowModel, Side
from fastiht._solvers.vectors import norm
from fastiht._types import EPSILON, Factors, Floats, Indices
from fastiht._views.entries import Entries
from fastiht.losses import Loss
from fastiht.results import Status

#: From so many factors to twice as many join the offsets at the start: more find a better fit of a
#: table, but a pass costs the entries times the square of the rank, of which this much is cheap.
FIRST_FACTORS = 11
_CHEAP = 10**7
# Until it first settles, a fit may pass a given rank by this much. With no factor to spare, distant
# parts of a sparse pattern can settle with their factors twisted against each other.
_SPARE_FACTORS = 3
# The noise starts at this share of what those factors leave, and of all the variance at least.
# Started too high, it ends weak factors that the data would have borne.
_FIRST_NOISE = 0.5
_LEAST_FIRST_NOISE = 0.01
# Under so many entries it starts lower still, or it would never find them exact.
_FEW_ENTRIES = 100
# No factor lasts whose squares, in units of the noise, sum to less than √(m1 m2) (Nakajima,
# Sugiyama, Babacan and Tomioka). One is dropped at this share of that, since it may yet be turning.
_DEAD = 0.1
# Through a link the first steps are short, so none is dropped in so many passes.
_YOUNG = 3
# In a settled fit it is dropped at this share, if its squares are also this slight for each entry.
_DYING = 0.5
_SLIGHT = 0.005
# A pass's *change* is its squared move over the posterior's variance, with this multiple of the
# squared change in the log noise. The fit has settled at this multiple of `tol`.
_NOISE_WEIGHT = 30
_SETTLED = 200
# More factors are sought from this change on, unless some were spare at a log noise this near.
_SLOW = 0.02
_NEAR = 0.5
# A fit of the rough loss ends at this tolerance, or after so many passes.
_ROUGH_TOL = 1e-4
_ROUGH_PASSES = 30
# Through a link, a step moves no predictor by more than this, and half its size.
_REACH = 1.5


class VariationalBayes:
    """Finds the posterior mean of a matrix whose rows and columns have Gaussian factors.

    This is Lim and Teh's variational Bayes. A pass finds each row's Gaussian given the columns',
    and then the reverse. The priors' means and covariances are learned, and so is the noise. An
    offset is thus a factor that hardly varies on one side. Factors that the data do not bear shrink
    away, which chooses the rank, and without noise the shrinkage vanishes. Through a link, each
    entry is taken as Gaussian about the current fit, as in penalised quasi-likelihood.
    """

    def __init__(
        self,
        entries: Entries,
        loss: Loss,
        rank: int | None,
        start: Factors | None,
        tol: float,
        share: float,
    ) -> None:
        """Use a ``start`` if it leaves at most this ``share`` of what the columns' offsets do."""
        self._entries, self._loss, self._rank, self._tol = entries, loss, rank, tol
        profile, seen = ColumnProfile.of(entries, loss), [count > 0 for count in entries.counts]
        self._most = min(*entries.used_shape, *([] if rank is None else [rank + _SPARE_FACTORS]))
        self._noise = (
            Dispersion(entries, loss) if loss.can_separate else LineNoise(entries, loss, profile)
        )
        units = (profile.variances, profile.anchor(seen[1])) if loss.is_quadratic else ()
        self._sides = Side(seen[0], profile.places[0]), Side(seen[1], profile.places[1], *units)
        self._places = profile.places[1]
        # The short side comes last in a pass, so that only its covariances outlive a turn.
        self._short = int(entries.shape[1] <= entries.shape[0])
        self._grown_from, self._spare_at, self._passes = 0, math.inf, 0
        if start is None or not self._warm_start(start, profile, share):
            self._cold_start(profile)

    @property
    def n_sweeps(self) -> int:
        return self._entries.n_sweeps

    @property
    def _size(self) -> int:
        return self._sides[0].rank

    @cached_property
    def _fixed(self) -> list[tuple[Indices, Indices, Floats, Floats]]:
        """The entries of a linear model, by row and by column."""
        return [(*self._entries.lines(self._loss.y, axis), np.empty(0)) for axis in (0, 1)]

    def predictor(self) -> Floats:
        return self._entries.predictor(*(side.means for side in self._sides))

    def factors(self) -> Factors:
        """Return the fit in the caller's units."""
        svd = graded_svd(*(side.means[:, : self._rank] for side in self._sides))
        U, s, Vt = padded(svd, self._rank or 0)
        return Factors(U, self._loss.restore(s), Vt)

    def row_model(self) -> RowModel:
        """Return what a linear model needs in order to complete other rows."""
        for axis in (1 - self._short, self._short):  # an exact start has had no pass
            self._fit(axis)
            self._sides[axis].learn_prior()
        return RowModel(*self._sides, self._noise.variances[1], self._loss.scale)

    def advance(self, last: bool) -> Status:
        level, size = self._noise.level, self._size
        if self._noise.has_vanished and not self._passes and self._entries.determine(size):
            self.deviance = self._loss.evaluate(self.predictor()).deviance
            return Status.CONVERGED
        self._passes += 1
        for axis in (1 - self._short, self._short):
            self._fit(axis)
            if self._passes > 1:
                self._learn(axis)
        gain = sum(side.totals[GAIN].sum() for side in self._sides)
        freedom = 1 + sum(side.freedom.sum() for side in self._sides)
        change = gain / freedom + _NOISE_WEIGHT * (self._noise.level - level) ** 2
        # The first passes are not yet under learned priors.
        settled = change <= _SETTLED * self._tol and self._passes > _YOUNG
        if (settled or last) and self._rank:
            self._most = min(self._most, self._rank)
        self._prune(settled)
        if self._size == size and self._loss.is_quadratic:
            self.deviance = float(self._sides[self._short].totals[SQUARES].sum())
        else:
            self.deviance = self._loss.evaluate(self.predictor()).deviance
        if self._size < size <= self._most:
            self._spare_at = level
        settled = settled and self._size == size
        if (settled or change < _SLOW) and not last and self._regrow():
            return Status.RUNNING
        return Status.CONVERGED if settled or not self._size else Status.RUNNING

    def _cold_start(self, profile: ColumnProfile) -> None:
        """Start from the columns' offsets, and the leading directions of what they leave."""
        (rows, columns), n = self._sides, self._loss.y.size
        # The offsets' factor may vary as far as adds about one variance, and none in a constant.
        allowed = np.where(profile.constant, self._noise.variances[1], columns.units)
        relative = np.mean(np.square(profile.offsets) / allowed)
        rows.add(np.ones((rows.units.size, 1)), 1 / (1 + relative))
        columns.add(profile.offsets[:, None], 1)
        self._noise.start(self.predictor(), 1)
        leftover = self._leftover()
        count = np.clip(math.isqrt(_CHEAP // n), FIRST_FACTORS, 2 * FIRST_FACTORS)
        directions, explained = leftover.leading(min(self._most, int(count)))
        self._add(directions, leftover.variance)
        del leftover
        share = self._rough_share() or _FIRST_NOISE * (1 - explained)
        least = _LEAST_FIRST_NOISE * min(1, n / _FEW_ENTRIES)
        self._noise.start(self.predictor(), max(share, least))

    def _rough_share(self) -> float | None:
        """Return the share of the squared residuals that a fit of the loss's rough form leaves.

        Skewed noise, once set too low, is soaked up by factors for good.
        """
        if (rough := self._loss.rough) is None:
            return None
        start = VariationalBayes(self._entries, rough, self._rank, None, _ROUGH_TOL, 1)
        fits = run(start, _ROUGH_PASSES)[0], self
        left, whole = (norm(self._loss.evaluate(fit.predictor()).residual) for fit in fits)
        return (left / whole) ** 2 if left < whole else 1.0

    def _warm_start(self, start: Factors, profile: ColumnProfile, share: float) -> bool:
        """Start from these factors if they fit well, both in all and in a typical column."""
        U, s, Vt = start.leading(np.count_nonzero(start.s[: self._rank or self._most]))
        means = U * math.sqrt(len(U)), Vt.T * (s / self._loss.scale / math.sqrt(len(U)))
        scores = []
        for predictor in (
            profile.offsets[self._entries.positions(1)],
            self._entries.predictor(*means),
        ):
            self._noise.start(predictor, 1)
            scores.append([self._noise.level, np.log(self._loss.evaluate(predictor).deviance)])
        if better := bool(s.size) and bool(np.all(-np.diff(scores, axis=0) >= -math.log(share))):
            for side, values in zip(self._sides, means, strict=True):
                side.add(values, 0)
        return better

    def _fit(self, axis: int) -> None:
        """Find one side's posterior. Through a link, shorten the steps of lines that overshoot."""
        side, other, entries = self._sides[axis], self._sides[1 - axis], self._entries
        noise, others_noise = self._noise.variances[axis], self._noise.variances[1 - axis]
        entries.n_sweeps += 1
        if self._loss.is_quadratic:
            side.fit(self._fixed[axis], noise, other, others_noise)
            return
        old, point = side.means.copy(), self._noise.sites(self.predictor())
        target = entries.lines(point.weight * point.predictor - point.residual, axis)
        side.fit((*target, entries.lines(point.weight, axis)[2]), noise, other, others_noise)
        change, excess = self.predictor() - point.predictor, np.ones(len(old))
        lines, reach = entries.positions(axis), _REACH + np.abs(point.predictor) / 2
        np.maximum.at(excess, lines, np.abs(change) / reach)
        # The secant along each line's step shows any curvature that the weights understated.
        taken = change / excess[lines]
        surprise = self._noise.sites(point.predictor + taken).slope - point.slope
        surprise -= np.square(point.weight) * taken
        surprise *= change / others_noise[entries.positions(1 - axis)]
        overshoot = np.bincount(lines, surprise, len(old)) / noise / side.totals[GAIN]
        side.means = old + (side.means - old) / np.fmax(excess, 1 + overshoot * excess)[:, None]

    def _learn(self, axis: int) -> None:
        """Update one side's prior, and the noise.

        Both sides count the rank² ways to mix the factors among what they determine. Counted twice,
        those would keep the noise of a small exact matrix from vanishing.
        """
        side, freedoms = self._sides[axis], [each.freedom for each in self._sides]
        side.learn_prior()
        if self._noise.has_vanished:
            return
        twice = math.prod(map(np.max, freedoms)) / (sum(map(np.sum, freedoms)) or 1)
        uncertain = self._noise.variances[axis] * freedoms[axis] * (1 - twice)
        self._noise.learn(axis, side.totals[MISFIT] + uncertain)

    def _prune(self, settled: bool) -> None:
        """Turn the factors to the fit's singular vectors, in units of the noise. Drop dead ones."""
        pairs = zip(self._sides, self._noise.variances, strict=True)
        weights = [side.totals[MASS] / noise for side, noise in pairs]
        left, right = map(Side.root_of_gram, self._sides, weights)
        P, s, Qt = np.linalg.svd(left.T @ right)
        squares = s * s * weights[self._short].sum()
        lasting = math.sqrt(math.prod(self._entries.used_shape))
        least = lasting * (_DEAD if self._passes > _YOUNG else EPSILON)
        if settled:
            least = max(least, min(_DYING * lasting, _SLIGHT * self._loss.y.size))
        # A link can be so level at the fit, as for rare events, that even its mean seems slight.
        alive = max((squares > least).sum(), (s[:1] > 0).sum() * (not self._loss.is_quadratic))
        size = min(self._most, int(alive))
        for axis, turn in enumerate((right @ Qt.T, left @ P)):
            self._sides[axis].turn(turn[:, :size] / np.sqrt(s[:size]), axis == self._short)

    def _regrow(self) -> bool:
        """Add factors if the residuals show some, and the last that were added left any."""
        size, level = self._size, self._noise.level
        room = self._grown_from < size < self._most and level < self._spare_at - _NEAR
        if not room or self._noise.has_vanished:
            return False
        leftover = self._leftover()
        directions = leftover.significant(min(self._most - size, max(size, 4)), size)
        if not self._add(directions, leftover.variance):
            self._spare_at = level
            return False
        self._grown_from, self._spare_at = size, math.inf
        return True

    def _leftover(self) -> Leftover:
        units = self._sides[1].units
        return Leftover(self._entries, self._noise, self.predictor(), units, self._places)

    def _add(self, directions: tuple[Floats, Floats], variance: float) -> bool:
        """Add factors along these directions on the short side, to share this variance."""
        short, long = self._sides[self._short], self._sides[1 - self._short]
        variance = variance if self._loss.is_quadratic else min(variance, _REACH**2)
        if count := directions[0].shape[1]:
            short.add(directions[self._short] * np.sqrt(short.units)[:, None], 0)
            long.add(np.zeros((long.units.size, count)), variance / count)
        return count > 0
