"""The update rule that is used when none is named."""

import attrs
import numpy as np

import gradfit
from gradfit import Array, Centred, Point, Problem, Rows, RuleTraits, State, Stop
from gradfit.numerics import centre
from gradfit_plugins.solver.many_penalties import quadratic_optima
from gradfit_plugins.solver.starting import Start
from gradfit_plugins.solver.strategy import Search, search_for_optimum

DEFAULT_CAP = 2_000


@attrs.define
class _Run:
    search: Search = attrs.field(init=False)
    theta: Array = attrs.field(init=False)  # where the search last was
    restarted_at: Array | None = None

    def advance(self) -> Point:
        point = next(self.search)
        self.theta = point.theta
        self.theta.setflags(False)  # type: ignore[call-arg]  # a wrapper must change a copy
        return point


class SearchRule:
    """The hooks of an update rule whose steps come from a generator. Subclasses give `search`."""

    __slots__ = ()

    def search(self, problem: Problem, start: Start) -> Search:
        raise NotImplementedError

    @gradfit.hookimpl
    def on_start(self) -> _Run:
        return _Run()

    @gradfit.hookimpl
    def first_point(
        self, theta: Array | None, centred: Centred | None, problem: Problem, run: _Run
    ) -> Point:
        run.search = self.search(problem, (theta, centred))
        return run.advance()

    @gradfit.hookimpl
    def take_step(self, state: State, problem: Problem, run: _Run) -> Point | Stop:
        try:
            return run.advance()
        except StopIteration as end:
            stop: Stop = end.value
        if stop.status != "converged" or _is_same(state.theta, run.theta):
            return stop
        # Another plugin changed the steps, so the fit is not where the search ended.
        if run.restarted_at is not None and _is_same(state.theta, run.restarted_at):
            return Stop("The steps that other plugins allow no longer change θ.", "converged")
        centring, run.restarted_at = centre(problem), state.theta
        moved = Centred(centring.problem.design, centring.from_user(state.theta))
        self.first_point(state.theta, moved, problem, run)
        return self.take_step(state, problem, run)


def _is_same(theta: Array, other: Array) -> bool:
    return theta is other or np.allclose(theta, other, 1e-12, 0)


@attrs.frozen
class AutomaticSolver(SearchRule):
    """Find the optimum of any cost and penalty, whatever the columns' units. It has no settings."""

    def search(self, problem: Problem, start: Start) -> Search:
        return search_for_optimum(problem, start)

    @gradfit.hookimpl
    def find_optima(
        self, problem: Problem, strengths: Array, left_out: Rows | None
    ) -> list[Centred] | None:
        return quadratic_optima(problem, strengths, left_out)

    @gradfit.hookimpl
    def rule_traits(self) -> RuleTraits:
        return RuleTraits(default_cap=DEFAULT_CAP, takes_absolute_penalty=True, reads_rows=True)
