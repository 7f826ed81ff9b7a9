from fastiht import Status
from fastiht._solvers.driver import NoOptimum, iterate


class Scripted:
    def __init__(self, *steps):
        self.steps, self.log = iter(steps), []

    def advance(self, last):
        self.log.append(last)
        if (step := next(self.steps)) is None:
            raise NoOptimum(lambda: self.log.append("restart"))
        return step


def test_the_last_iteration_is_announced_and_ends_at_the_limit():
    solver = Scripted(*[Status.RUNNING] * 5)
    assert [*iterate(solver, 2)] == [Status.RUNNING, Status.MAX_ITER]
    assert solver.log == [False, True]


def test_a_solver_with_no_optimum_starts_again_and_ends_as_regularized():
    solver = Scripted(None, Status.CONVERGED)
    assert [*iterate(solver, 9)] == [Status.RUNNING, Status.REGULARIZED]
    assert solver.log == [False, "restart", False]
    assert [*iterate(Scripted(None), 1)] == [Status.MAX_ITER]
