"""The recommended one-bit solver: few sweeps, with a posterior on gathered columns between them."""

import copy
import math

import numpy as np
from scipy.linalg.blas import dnrm2
from scipy.special import expit

from fastiht._solvers.posterior.propagation import SignPosterior
from fastiht._solvers.problem.probes import (
    PROBES,
    closeness,
    mixture,
    neighbours,
    number_copies,
    random_probe,
)
from fastiht._solvers.vectors import unit
from fastiht._types import Floats, Indices
from fastiht._views.rows import Rows
from fastiht._views.signed import SignedColumns
from fastiht.constraints import largest
from fastiht.designs import Backend
from fastiht.links import sign_link
from fastiht.losses.signs import SignLoss, SignNoise
from fastiht.results import OneBitResult, Run, Status

# A block has this many columns for each expected nonzero, within these limits.
_ROOM = 3
_NARROWEST = 40
_WIDEST = 4096
# The number of nonzeros assumed before any is seen.
_FIRST_COUNT = 5
# The posterior settles to this share of its spread, and to a rougher one while it is pruned.
_FINE = 0.05
_ROUGH = 0.15
# A column belongs in the block above the first log odds, and in the answer above 0. But where
# those under 0 hold so many nonzeros between them that no support is clear, above the second.
_POSSIBLE, _PLAUSIBLE, _UNCLEAR = -3, -1.4, 2
# A new block that moves the mean by less than this share of its spread has added nothing.
_UNMOVED = 0.3
# The search is going round in circles once a support has come up more often than this.
_VISITS = 2
# Columns under these log odds are dropped all at once.
_HOPELESS = -4
# The median magnitude of a standard Gaussian.
_MEDIAN_SIZE = 0.6745


class SignRecovery:
    """Finds the posterior mean of a sparse direction by Minka's expectation propagation.

    Each iteration sweeps X for every outsider's odds of being nonzero, gathers the likeliest, and
    settles a `SignPosterior` on the new block. It has converged when no outsider is likely.
    """

    def __init__(
        self, design: Backend, loss: SignLoss, k: int | None, noise: SignNoise, rows: Rows
    ) -> None:
        n, d = design.shape
        self._k, self.n_sweeps = d if k is None else k, 0
        self._posterior = SignPosterior(n, d, max(0.5, min(_FIRST_COUNT, self._k, d / 2)), noise)
        self._tried, self._supports = np.zeros(d, bool), list[bytes]()
        self._first: Floats | None  # the first sweep's pulls, until they have been used
        self._read(design, loss, rows)

    @property
    def deviance(self) -> float:
        return self._loss.misses(self.predictor())

    def predictor(self) -> Floats:
        return self._posterior.margin * self._loss.y

    @property
    def uncertainty(self) -> float:
        """About how far a row's true predictor, with noise, lies from one of size 1."""
        return math.sqrt(self._posterior.spread**2 + self._posterior.noise.variance)

    def direction(self) -> Floats:
        """Return the posterior mean as a unit vector in the caller's units, unless it is zero."""
        return unit(self._coef())

    def result(self, run: Run) -> OneBitResult:
        if self._posterior.indices.size > self._k:  # the solve is under way, or was stopped
            pruned = copy.copy(self)
            pruned._posterior = copy.deepcopy(self._posterior)
            pruned._prune()
            history = np.append(run.history[:-1], self._loss.mean(pruned.deviance))
            return pruned.result(run._replace(history=history))
        learned, size = self._posterior.noise, dnrm2(self._coef())
        if not size:
            return OneBitResult(*run, self._coef())
        flip, noise = learned.flip, math.sqrt(learned.variance) / size / self._columns.typical_row
        run = run._replace(link=sign_link(flip, noise))
        return OneBitResult(*run, self.direction(), flip=flip, noise=noise)

    def add_rows(self, design: Backend, loss: SignLoss) -> None:
        """Go on with a design that has further rows after the present ones."""
        self._read(design, loss, Rows(loss.y.size))
        self._supports.clear()
        self._posterior.add_rows(self._columns.gather(self._posterior.indices))
        if self._posterior.indices.size:
            self._posterior.settle(_ROUGH)
            self._first = None

    def advance(self, last: bool) -> Status:
        going = self._k > 0 and self.improve()
        if last or not going:
            self._prune()
        if going:
            return Status.RUNNING
        return Status.CONVERGED if self._posterior.indices.size or not self._k else Status.ZERO

    def improve(self) -> bool:
        """Run one iteration, and say whether it changed the fit."""
        posterior, held = self._posterior, self._posterior.indices
        if held.size == self._tried.size:
            posterior.settle(_FINE)
            return False
        pull, close = self._sweep()
        precision = _outside_precision(pull, posterior.slope)
        odds = posterior.log_odds_of(precision, pull)
        odds[self._columns.constant] = np.inf  # it may be needed only to offset the others' means
        odds[self._columns.scale == 0] = odds[held] = -np.inf
        if not (held.size or pull.any() or self._columns.constant.size):
            return False
        if held.size and odds.max() < _POSSIBLE and self._tried[close].all():
            return False

        odds[held] = posterior.log_odds
        odds[self._columns.constant] = np.inf
        wanted = np.union1d(largest(odds, self._room(odds)), close)
        wanted = wanted[odds[wanted] > -np.inf]
        staying = np.isin(held, wanted) | (posterior.log_odds > _POSSIBLE)
        if held.size:
            staying[posterior.log_odds.argmax()] = True
            posterior.keep(staying.nonzero()[0])
        self._enter(np.setdiff1d(wanted, held), precision)
        before = posterior.mean
        posterior.settle(_FINE)
        self._supports.append(np.sort(posterior.indices[posterior.log_odds > 0]).tobytes())
        if self._supports.count(self._supports[-1]) > _VISITS:
            return False
        return not held.size or dnrm2(posterior.mean - before) > _UNMOVED * posterior.spread

    def _coef(self) -> Floats:
        held, coef = self._posterior.indices, np.zeros(self._tried.size)
        coef[held] = self._posterior.mean * self._columns.scale[held]
        return coef

    def _read(self, design: Backend, loss: SignLoss, rows: Rows) -> None:
        self._loss, self._columns = loss, SignedColumns(design, loss.y, rows)
        self._first = self._columns.totals
        self.n_sweeps += 1

    def _sweep(self) -> tuple[Floats, Indices]:
        """Return each column's pull on the fit, and the outsiders that are close to a member."""
        posterior = self._posterior
        if self._first is not None:
            pull, self._first = self._first * posterior.slope[0], None
            return pull, posterior.indices[:0]
        likely = posterior.log_odds > 0
        sums = mixture(size := int(likely.sum()), min(PROBES, self._columns.sweep_width - 1))
        vectors = np.vstack([posterior.slope, sums @ posterior.columns[likely]])
        products, (n, d) = self._columns.sweep(vectors), (vectors.shape[1], self._tried.size)
        self.n_sweeps += 1
        deviations = math.sqrt(n) * (vectors[1:] * self._loss.y).std(axis=1, keepdims=True)
        close = closeness(products[1:], (math.sqrt(2 * math.log(d)) + 1) * deviations)
        return products[0], neighbours(close, posterior.indices[likely], min(_ROOM * size, _WIDEST))

    def _room(self, odds: Floats) -> int:
        """Return the size of the next block.

        Many outsiders that look likely may be echoes of a few. So a block grows in steps, unless a
        sweep costs more than the wider block would.
        """
        expected = min(expit(odds[odds > _HOPELESS]).sum(), self._k)
        step = max(_NARROWEST, math.isqrt(odds.size) // 2)
        most = min(_ROOM * int((self._posterior.log_odds > 0).sum()) + step, _WIDEST)
        return min(max(_NARROWEST, int(_ROOM * expected)), most)

    def _enter(self, indices: Indices, precision: float) -> None:
        """Add these columns to the block, except copies of earlier ones."""
        posterior, columns = self._posterior, self._columns.gather(indices)
        self._tried[indices] = True
        probe = random_probe(columns.shape[1])
        copies = number_copies(np.abs(np.append(posterior.columns.dot(probe), columns.dot(probe))))
        new = np.sort(np.unique(copies, return_index=True)[1]) - posterior.indices.size
        new = new[new >= 0]
        posterior.extend(indices[new], columns[new], precision)

    def _prune(self) -> None:
        """Keep at most k columns, and only likely ones.

        They leave a few at a time, since one of several near twins becomes likely once the others
        have gone.
        """
        posterior = self._posterior
        doubtful = expit(posterior.log_odds[posterior.log_odds < 0]).sum()
        bar = _PLAUSIBLE if doubtful > _UNCLEAR else 0
        while size := posterior.indices.size:
            unlikely, hopeless = (int((posterior.log_odds < o).sum()) for o in (bar, _HOPELESS))
            leaving = max(hopeless, (max(unlikely, size - self._k) + 1) // 2)
            if not min(leaving, size - 1):
                return
            posterior.keep(largest(posterior.log_odds, max(1, size - leaving)))
            posterior.settle(_ROUGH)


def _outside_precision(pull: Floats, slope: Floats) -> float:
    """Return the precision that the rows lend an outsider, which is also the variance of its pull.

    Where the block spans a factor that all columns share, it is far below that of independent ones.
    """
    independent, sizes = float(slope.dot(slope)), np.abs(pull[pull != 0])
    found = np.median(sizes / _MEDIAN_SIZE) ** 2 if sizes.size >= _NARROWEST else np.inf
    return float(found) if found < independent / 2 else independent
