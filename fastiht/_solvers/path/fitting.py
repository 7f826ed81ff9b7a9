"""A whole path: growing fits on all rows and on the folds, then a closer look at some sizes."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from fastiht._inputs.arguments import Controls
from fastiht._inputs.folds import Fold
from fastiht._solvers.driver import run
from fastiht._solvers.path.criteria import Criteria
from fastiht._solvers.path.growth import Candidate, GrowingFit, grow_together, stages
from fastiht._solvers.problem.checks import Problem
from fastiht._solvers.problem.setup import set_up
from fastiht._solvers.progress import Tick
from fastiht._solvers.subset.finish import Refinement
from fastiht._solvers.subset.near_ties import is_rough, selection_bias
from fastiht._solvers.subset.working_set import SEARCH_ENTRIES, WorkingSet
from fastiht._types import Floats
from fastiht._views.rows import Rows
from fastiht.results import Coefficients, Status

# This many fits share their sweeps, and hold their blocks at the same time.
_TOGETHER = 12

# From this selection_bias, even independent columns give each size a search of its own.
_HARD_BIAS = 0.8


class Final(NamedTuple):
    """A finished fit. ``objective`` is its deviance with the caller's penalty, if any."""

    coefficients: Coefficients
    deviance: float
    objective: float
    status: Status


class PathFitting:
    """Fits every size up to a limit, or with ``automatic`` only until the gains look like noise.

    Attributes
    ----------
    finals : list of Final
        The fit on all rows with at most 0, 1, … groups.
    held_out : list of (sizes,)
        Each fold's mean loss on its held-out rows.
    """

    def __init__(
        self,
        problem: Problem,
        observations: float,
        folds: Sequence[Fold],
        automatic: bool,
        controls: Controls,
        tick: Tick,
    ) -> None:
        self._problem, self._controls, self._tick = problem, controls, tick
        self._observations, self._other_sweeps = observations, 0
        self.held_out: list[Floats] = []
        everything = Fold(np.ones(problem.design.shape[0]), np.empty(0))
        main, *others = self._grow([everything, *folds[: _TOGETHER - 1]], None, automatic)
        self.setup, limit = main.setup, len(main.best) - 1
        self._score(others, folds[: _TOGETHER - 1])
        for first in range(_TOGETHER - 1, len(folds), _TOGETHER):
            batch = folds[first : first + _TOGETHER]
            self._score(self._grow(batch, limit, False), batch)

        self.finals: list[Final] = []
        for k, fitted in enumerate(main.best):
            repeated = k and fitted is main.best[k - 1]
            self.finals.append(self.finals[-1] if repeated else self._finish(k, fitted))
        solved = {0, *self._hard_sizes(main)}
        for k in sorted(solved)[1:]:
            self._solve(k, None)
        while (k := int(self.criteria().ebic.argmin())) not in solved:
            self._solve(k, self.finals[k].coefficients)
            solved.add(k)
        for k in range(1, limit + 1):
            if self.finals[k].objective > self.finals[k - 1].objective:
                self._solve(k, self.finals[k - 1].coefficients)

    @property
    def n_sweeps(self) -> int:
        return self._other_sweeps + self.setup.design.n_sweeps

    def criteria(self) -> Criteria:
        supports = [final.coefficients.support for final in self.finals]
        return Criteria(
            self.setup,
            self._observations,
            supports,
            np.array([final.deviance for final in self.finals]),
        )

    def _grow(self, folds: Sequence[Fold], limit: int | None, automatic: bool) -> list[GrowingFit]:
        problem = self._problem
        row_sets = [self._rows(fold.train) for fold in folds]
        setups = set_up(problem, row_sets, [problem.loss_on(rows) for rows in row_sets])
        sizes = stages(setups[0], problem.constraint.k if limit is None else limit)
        growths = [GrowingFit(setup, sizes[0], self._controls.tol) for setup in setups]

        def is_enough() -> bool:
            supports, _, deviances, _ = zip(*growths[0].best, strict=True)
            return (
                automatic
                and Criteria(
                    setups[0], self._observations, list(supports), np.array(deviances)
                ).ends_in_noise
            )

        grow_together(growths, sizes[1:], is_enough, self._controls.max_iter, self._tick)
        return growths

    def _rows(self, counts: Floats) -> Rows:
        weights = self._problem.weights
        return Rows(counts.size, counts if weights is None else counts * weights)

    def _score(self, growths: Sequence[GrowingFit], folds: Sequence[Fold]) -> None:
        """Evaluate each fold's fits on its held-out rows."""
        problem = self._problem
        for growth, fold in zip(growths, folds, strict=True):
            self._other_sweeps += growth.setup.design.n_sweeps
            fits = [
                growth.setup.coefficients(fitted.support, fitted.coef) for fitted in growth.best
            ]
            used, rows = (
                np.unique(np.concatenate([fit.support for fit in fits])),
                self._rows(fold.test),
            )
            columns, coef = growth.setup.design.raw(used), np.zeros((len(fits), used.size))
            for row, fit in zip(coef, fits, strict=True):
                row[used.searchsorted(fit.support)] = fit.values
            linear = coef @ rows.select(columns) + np.array([[fit.intercept] for fit in fits])
            if problem.covariates is not None:
                linear += np.stack([f.covariate_coef for f in fits]) @ rows.select(
                    problem.covariates
                )
            loss = problem.loss_on(rows)
            self.held_out.append(np.array([loss.score(predictor) for predictor in linear]))

    def _hard_sizes(self, growth: GrowingFit) -> list[int]:
        """Return the sizes that need a whole solve of their own."""
        n, d, sizes = (self.setup.rows.size, self.setup.gradient.size, range(1, len(growth.best)))
        if self._problem.search == "exact":
            return list(sizes)
        if self._problem.search == "fast" or n * d > SEARCH_ENTRIES:
            return []
        hard = [selection_bias(k, n, d) > _HARD_BIAS or is_rough(self.setup.loss, k) for k in sizes]
        return list(sizes if growth.correlated else compress(sizes, hard))

    def _finish(self, k: int, fitted: Candidate) -> Final:
        """Bring a candidate to the caller's tolerance, with no fallback ridge if it needs none."""
        setup, constraint = self.setup, self._problem.constraint.resized(k)
        if fitted.exact and not self._problem.l2:
            coefficients = setup.coefficients(fitted.support, fitted.coef)
            return Final(coefficients, fitted.deviance, fitted.deviance, Status.CONVERGED)
        solver = Refinement(setup, constraint, fitted.support, fitted.coef, self._controls.tol)
        return self._final(solver)

    def _solve(self, k: int, start: Coefficients | None) -> None:
        """Solve for one size, with sweeps and a search of its own, and keep the better fit."""
        problem, tol = self._problem, self._controls.tol
        init = None if start is None else start.dense(self.setup.gradient.size)
        solver = WorkingSet(self.setup, problem.constraint.resized(k), problem.search, init, tol)
        final = self._final(solver)
        self.finals[k] = min(final, self.finals[k], key=lambda fit: fit.objective)
        self._tick(self.setup.loss.mean(self.finals[k].deviance))

    def _final(self, solver: Refinement | WorkingSet) -> Final:
        solver, status = run(solver, self._controls.max_iter)
        block, fit = solver.block, solver.fit
        support, deviance = block.indices[fit.members[block.fixed :]], block.unpenalized(fit)
        objective = fit.point.deviance if self._problem.l2 else deviance
        return Final(self.setup.coefficients(support, fit.coef), deviance, objective, status)
