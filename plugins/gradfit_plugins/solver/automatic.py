"""The update rule that is used when none is named."""

import attrs

import gradfit
from gradfit import Array, Centred, Point, Problem, Rows, RuleTraits, Stop
from gradfit_plugins.solver.many_penalties import quadratic_optima
from gradfit_plugins.solver.starting import Start
from gradfit_plugins.solver.strategy import Search, search_for_optimum

DEFAULT_CAP = 2_000


@attrs.define
class _Run:
    search: Search = attrs.field(init=False)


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
        return next(run.search)

    @gradfit.hookimpl
    def take_step(self, run: _Run) -> Point | Stop:
        try:
            return next(run.search)
        except StopIteration as end:
            stop: Stop = end.value
            return stop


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
        return RuleTraits(default_cap=DEFAULT_CAP, takes_absolute_penalty=True)
