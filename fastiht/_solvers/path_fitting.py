"""A whole path: ladders on all rows and on the folds, then a closer look at some sizes."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from fastiht._inputs.arguments import Controls
from fastiht._inputs.folds import Fold
from fastiht._solvers.block import Block, Fit
from fastiht._solvers.contest import flattery, is_rough
from fastiht._solvers.criteria import Criteria
from fastiht._solvers.finish import finish
from fastiht._solvers.ladder import Ladder, Rung, climb_together, stages
from fastiht._solvers.problem import Problem
from fastiht._solvers.progress import Tick
from fastiht._solvers.setup import set_up
from fastiht._solvers.working_set import SEARCH_ENTRIES, WorkingSet
from fastiht._types import Floats, Indices
from fastiht.designs.rows import Rows
from fastiht.results import Coefficients, Status

# This many fits share their sweeps, and hold their blocks at the same time.
_TOGETHER = 12

# From this flattery, even independent columns give each size a search of its own.
_HARD_FLATTERY = 0.8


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
        The fit on all rows with at most 0, 1, … units.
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
        everything = Fold(np.ones(problem.y.size), np.empty(0))
        main, *others = self._climb([everything, *folds[: _TOGETHER - 1]], None, automatic)
        self.setup, limit = main.setup, len(main.rungs) - 1
        self._score(others, folds[: _TOGETHER - 1])
        for first in range(_TOGETHER - 1, len(folds), _TOGETHER):
            batch = folds[first : first + _TOGETHER]
            self._score(self._climb(batch, limit, False), batch)

        self.finals: list[Final] = []
        for k, rung in enumerate(main.rungs):
            repeated = k and rung is main.rungs[k - 1]
            self.finals.append(self.finals[-1] if repeated else self._finish(k, rung))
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

    def _climb(self, folds: Sequence[Fold], limit: int | None, automatic: bool) -> list[Ladder]:
        problem = self._problem
        row_sets = [self._rows(fold.train) for fold in folds]
        setups = set_up(problem, row_sets, [problem.loss_on(rows) for rows in row_sets])
        sizes = stages(setups[0], problem.constraint.k if limit is None else limit)
        ladders = [Ladder(setup, sizes[0], self._controls.tol) for setup in setups]

        def is_enough() -> bool:
            supports, _, deviances, _ = zip(*ladders[0].rungs, strict=True)
            return (
                automatic
                and Criteria(
                    setups[0], self._observations, list(supports), np.array(deviances)
                ).ends_in_noise
            )

        climb_together(ladders, sizes[1:], is_enough, self._controls.max_iter, self._tick)
        return ladders

    def _rows(self, counts: Floats) -> Rows:
        weights = self._problem.weights
        return Rows(counts.size, counts if weights is None else counts * weights)

    def _score(self, ladders: Sequence[Ladder], folds: Sequence[Fold]) -> None:
        """Evaluate each fold's fits on its held-out rows."""
        problem = self._problem
        for ladder, fold in zip(ladders, folds, strict=True):
            self._other_sweeps += ladder.setup.design.n_sweeps
            fits = [ladder.setup.coefficients(rung.support, rung.coef) for rung in ladder.rungs]
            used, rows = (
                np.unique(np.concatenate([fit.support for fit in fits])),
                self._rows(fold.test),
            )
            columns, coef = ladder.setup.design.raw(used), np.zeros((len(fits), used.size))
            for row, fit in zip(coef, fits, strict=True):
                row[used.searchsorted(fit.support)] = fit.values
            linear = coef @ rows.select(columns) + np.array([[fit.intercept] for fit in fits])
            if problem.covariates is not None:
                linear += np.stack([f.covariate_coef for f in fits]) @ rows.select(
                    problem.covariates
                )
            loss = problem.loss_on(rows)
            self.held_out.append(np.array([loss.mean_at(predictor) for predictor in linear]))

    def _hard_sizes(self, ladder: Ladder) -> list[int]:
        """Return the sizes that need a whole solve of their own."""
        n, d, sizes = self.setup.rows.size, self.setup.gradient.size, range(1, len(ladder.rungs))
        if self._problem.search == "exact":
            return list(sizes)
        if self._problem.search == "fast" or n * d > SEARCH_ENTRIES:
            return []
        hard = [flattery(k, n, d) > _HARD_FLATTERY or is_rough(self.setup.loss, k) for k in sizes]
        return list(sizes if ladder.correlated else compress(sizes, hard))

    def _finish(self, k: int, rung: Rung) -> Final:
        """Bring a rung to the caller's tolerance, without the guard's ridge if it needs none."""
        setup, constraint = self.setup, self._problem.constraint.resized(k)
        if rung.exact and not self._problem.l2:
            coefficients = setup.coefficients(rung.support, rung.coef)
            return Final(coefficients, rung.deviance, rung.deviance, Status.CONVERGED)
        fixed, columns = len(setup.fixed.basis), np.empty((rung.coef.size, setup.rows.size))
        columns[:fixed] = setup.fixed.basis
        setup.design.fill(rung.support, columns[fixed:])
        indices = np.concatenate([np.arange(-fixed, 0), rung.support])
        for guarded in (False, True):
            block = setup.block(setup.loss, constraint, indices, columns, guarded)
            start = block.evaluate(np.arange(indices.size), rung.coef)
            fit, status = finish(setup, block, start, None, self._controls.tol, False)
            if status is not Status.RUNNING:
                break
        return self._final(block, fit, status)

    def _solve(self, k: int, start: Coefficients | None) -> None:
        """Solve for one size, with sweeps and a search of its own, and keep the better fit."""
        problem, status = self._problem, Status.RUNNING
        init = None if start is None else start.dense(self.setup.gradient.size)
        solver = WorkingSet(
            self.setup, problem.constraint.resized(k), problem.search, init, self._controls.tol
        )
        for _ in range(self._controls.max_iter):
            if (status := solver.advance(False)) is not Status.RUNNING:
                break
        status = Status.MAX_ITER if status is Status.RUNNING else status
        final = self._final(solver.block, solver.fit, status)
        self.finals[k] = min(final, self.finals[k], key=lambda fit: fit.objective)
        self._tick(self.setup.loss.mean(self.finals[k].deviance))

    def _final(self, block: Block, fit: Fit, status: Status) -> Final:
        support: Indices = block.indices[fit.members[block.fixed :]]
        deviance = block.unpenalized(fit)
        objective = fit.point.deviance if self._problem.l2 else deviance
        return Final(self.setup.coefficients(support, fit.coef), deviance, objective, status)
