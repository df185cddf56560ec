"""Rules that choose their own step length."""

from typing import Any

import attrs
import numpy as np

import gradfit
from gradfit import Array, Centred, Point, Problem, RuleTraits, State, Stop, options
from gradfit.numerics import Centring, centre, norm, scales_at, search_line
from gradfit_plugins.rules.fixed_rate import Memory, Remembering
from gradfit_plugins.solver.automatic import DEFAULT_CAP, SearchRule
from gradfit_plugins.solver.space import TOLERANCE, Space, two_loops
from gradfit_plugins.solver.starting import Start
from gradfit_plugins.solver.strategy import Search, enter, newton_search, note_redundant

NO_LOWER_POINT = Stop("No step lowers the cost any further.", "converged")


@attrs.frozen
class Backtracking(Remembering):
    """Plain descent on the raw features, with the rate cut until the cost falls enough.

    Attributes:
        learning_rate: The first rate to try. Later steps start from twice the last one that worked.
        shrink: What a rate that fails is multiplied by.
    """

    learning_rate: float = attrs.field(default=1.0, validator=options.positive)
    shrink: float = attrs.field(default=0.5, validator=options.fraction)

    @gradfit.hookimpl
    def take_step(self, state: State, problem: Problem, run: Memory) -> Point | Stop:
        rate = 2 * float(run.get("rate", self.learning_rate / 2))
        while rate > 1e-300:
            theta = problem.penalty.proximal_step(state.theta - rate * state.smooth_gradient, rate)
            move = theta - state.theta
            if not move.any():
                break
            point, enough = problem.evaluate(theta), float(np.vdot(move, move)) / rate
            if enough > 1e-10 * abs(state.cost):
                accepted = point.cost <= state.cost - enough / 2
            else:  # the cost's own change is lost in rounding, but the gradient's is not
                change = point.smooth_gradient - state.smooth_gradient
                accepted = float(np.vdot(change, move)) <= enough
            if accepted:
                run["rate"] = np.array(rate)
                return point
            rate *= self.shrink
        return NO_LOWER_POINT

    @gradfit.hookimpl
    def rule_traits(self) -> RuleTraits:
        return RuleTraits(takes_kinks=False, takes_absolute_penalty=True, reads_rows=True)


@attrs.define
class _LBFGSRun:
    """The L-BFGS iterate in centred columns, and its recent (step, gradient change) pairs."""

    saved: dict[str, Any] | None
    centring: Centring = attrs.field(init=False)
    space: Space = attrs.field(init=False)
    point: Point = attrs.field(init=False)
    pairs: list[tuple[Array, Array]] = attrs.field(init=False)


@attrs.frozen
class LBFGS:
    """Limited-memory BFGS, in whitened coordinates so that the columns' units do not matter.

    Attributes:
        memory: How many past steps shape the next.
    """

    memory: int = attrs.field(default=10, validator=options.whole(1, 1000))

    @gradfit.hookimpl
    def on_start(self, saved: dict[str, Any] | None) -> _LBFGSRun:
        return _LBFGSRun(saved)

    @gradfit.hookimpl
    def first_point(
        self, theta: Array | None, centred: Centred | None, problem: Problem, run: _LBFGSRun
    ) -> Point:
        run.centring, run.pairs = centre(problem), []
        run.space, start = enter(run.centring, (theta, centred))
        note_redundant(problem, run.space)
        if run.saved and theta is not None:
            run.pairs = [tuple(pair) for pair in run.saved["pairs"]]
            # The centred θ has more digits, but a checkpoint of format 1 used another centre.
            if np.array_equal(run.centring.to_user(run.saved["theta"]), theta):
                start = run.saved["theta"]
            run.saved = None
        run.point = run.centring.problem.evaluate(start)
        return run.centring.user_point(run.point, np.inf)

    @gradfit.hookimpl
    def take_step(self, run: _LBFGSRun) -> Point | Stop:
        working, space, point, pairs = run.centring.problem, run.space, run.point, run.pairs
        gradient, scales = space.gradient(point.gradient), scales_at(working, point.theta)
        if not gradient.any():
            return NO_LOWER_POINT
        unit = scales.width / norm(gradient)
        if pairs:
            unit = float(pairs[-1][0] @ pairs[-1][1] / (pairs[-1][1] @ pairs[-1][1]))
        step = two_loops(gradient, pairs, lambda left: left * unit)
        if norm(step) <= TOLERANCE / 10 * scales.spread + space.rounding(point.theta):
            return NO_LOWER_POINT
        better = search_line(
            working.evaluate,
            point,
            -space.direction(step),
            flatten_to=0.9,
            cost_scale=scales.slope * scales.width,
        )
        if better is None:
            return NO_LOWER_POINT
        move = space.coordinates(better.theta - point.theta)
        change = space.gradient(better.gradient) - gradient
        if move @ change > 0:
            run.pairs = [*pairs, (move, change)][-self.memory :]
        run.point = better
        return run.centring.user_point(better, np.inf)

    @gradfit.hookimpl
    def save_run(self, run: _LBFGSRun) -> dict[str, Any]:
        return {"theta": run.point.theta, "pairs": np.array(run.pairs)}

    @gradfit.hookimpl
    def rule_traits(self) -> RuleTraits:
        return RuleTraits(default_cap=DEFAULT_CAP, takes_kinks=False, reads_rows=True)


@attrs.frozen
class Newton(SearchRule):
    """Newton's method with a line search, and an exact Hessian at every step."""

    def search(self, problem: Problem, start: Start) -> Search:
        return newton_search(problem, start, exact=True)

    @gradfit.hookimpl
    def rule_traits(self) -> RuleTraits:
        return RuleTraits(
            default_cap=DEFAULT_CAP, takes_kinks=False, takes_absolute_penalty=True, reads_rows=True
        )
