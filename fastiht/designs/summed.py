"""The part that stored designs share: moments from sums that one pass can take."""

from abc import abstractmethod

import numpy as np

from fastiht._kernels.columns import finish_moments
from fastiht._types import FirstSweep, Floats, Indices, Moments
from fastiht.designs.backend import Backend


class Summed(Backend):
    """A backend that finds its moments from `totals`."""

    sweep_width = 4

    @abstractmethod
    def totals(self, slopes: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
        """Return an origin of shape (d,), and ``slope @ X, w @ D, w @ D**2`` for each slope.

        These make three rows for each slope, with ``D = X - origin``. No weights mean ones.
        """

    def first_sweep(self, slope: Floats) -> FirstSweep:
        return self._finish(*self.totals(slope[None], None), slope, np.ones(slope.size))

    def weighted_sweep(self, slopes: Floats, weights: Floats) -> list[FirstSweep]:
        origin, totals = self.totals(slopes, weights)
        parts = zip(np.split(totals, len(slopes)), slopes, weights, strict=True)
        return [self._finish(origin, *part) for part in parts]

    def _suspects(self) -> Indices:
        return np.flatnonzero(~np.isfinite(self.adjoint(np.full(self.shape[0], 1e-30))))

    def _finish(self, origin: Floats, totals: Floats, slope: Floats, weights: Floats) -> FirstSweep:
        moments = np.empty((3, self.shape[1]))
        if finish_moments(origin, totals, float(weights.sum()), moments):
            spoiled = np.isnan(moments[2]).nonzero()[0]
            moments[:, spoiled] = self.measure(spoiled, slope[None], weights[None])[0][1]
        return totals[0], Moments(moments[0], moments[1], moments[2])
