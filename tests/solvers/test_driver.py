from fastiht import Status
from fastiht._solvers.driver import Handover, NoOptimum, iterate, run


class Scripted:
    def __init__(self, *steps):
        self.steps, self.lasts = iter(steps), []

    def advance(self, last):
        self.lasts.append(last)
        if isinstance(step := next(self.steps), Exception):
            raise step
        return step


def test_the_last_iteration_is_announced_and_ends_at_the_limit():
    solver = Scripted(*[Status.RUNNING] * 5)
    assert [status for _, status in iterate(solver, 2)] == [Status.RUNNING, Status.MAX_ITER]
    assert solver.lasts == [False, True]


def test_a_successor_goes_on_in_the_same_iteration():
    successor = Scripted(Status.CONVERGED)
    assert run(Scripted(Handover(successor)), 1) == (successor, Status.CONVERGED)


def test_a_solve_with_no_optimum_ends_as_regularized_only_if_it_then_converges():
    assert run(Scripted(NoOptimum(Scripted(Status.CONVERGED))), 9)[1] is Status.REGULARIZED
    assert run(Scripted(NoOptimum(Scripted(Status.STALLED))), 9)[1] is Status.STALLED
