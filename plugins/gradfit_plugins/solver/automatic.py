"""The update rule that is used when none is named."""

import attrs

import gradfit
from gradfit import Array, Centred, Point, Problem, RuleTraits, Stop
from gradfit_plugins.solver.routes import Route, route_to_optimum
from gradfit_plugins.solver.starting import Start

DEFAULT_CAP = 2_000


@attrs.define
class Journey:
    """The route that one fit is on."""

    route: Route = attrs.field(init=False)


class RouteFollower:
    """The hooks of an update rule that plans a whole route. Subclasses provide `plan`."""

    __slots__ = ()

    def plan(self, problem: Problem, start: Start) -> Route:
        raise NotImplementedError

    @gradfit.hookimpl
    def on_start(self) -> Journey:
        return Journey()

    @gradfit.hookimpl
    def first_point(
        self, theta: Array | None, centred: Centred | None, problem: Problem, run: Journey
    ) -> Point:
        run.route = self.plan(problem, (theta, centred))
        return next(run.route)

    @gradfit.hookimpl
    def take_step(self, run: Journey) -> Point | Stop:
        try:
            return next(run.route)
        except StopIteration as end:
            stop: Stop = end.value
            return stop


@attrs.frozen
class AutomaticSolver(RouteFollower):
    """Find the optimum of any cost and penalty, whatever the columns' units. It has no settings."""

    def plan(self, problem: Problem, start: Start) -> Route:
        return route_to_optimum(problem, start)

    @gradfit.hookimpl
    def rule_traits(self) -> RuleTraits:
        return RuleTraits(default_cap=DEFAULT_CAP, takes_absolute_penalty=True)
