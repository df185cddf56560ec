"""The descent loop."""

import contextlib
import math
from typing import Any, NamedTuple

import numpy as np

from gradfit.core.composition import Composition
from gradfit.core.cost import Cost
from gradfit.core.errors import InputError
from gradfit.core.history import History
from gradfit.core.output import Output
from gradfit.core.plugin import Plugin
from gradfit.core.problem import Problem
from gradfit.core.values import Array, Centred, Point, Snapshot, State, Stop


class Outcome(NamedTuple):
    """How a descent ended, where, and by what path."""

    stop: Stop
    state: State
    history: History


class Descent(contextlib.ExitStack):
    """One run of a composition on a problem. Leaving its `with` block closes the plugins' runs."""

    def __init__(self, composition: Composition, problem: Problem, output: Output) -> None:
        super().__init__()
        self.composition, self.problem, self.output = composition, problem, output
        self.history = History(math.prod(problem.shape))
        self.runs: dict[Plugin, Any] = {}
        self._savers: dict[Plugin, str] = {}
        for plugin in composition.having("save_run"):
            namesakes = sum(other.name == plugin.name for other in self._savers)
            self._savers[plugin] = plugin.name + "'" * namesakes

    def run(self, theta: Array | None) -> Outcome:
        """Step from θ (or from where the rule chooses) until something stops the fit."""
        with np.errstate(all="ignore"):
            self.state = self._start(theta)
            try:
                stop = self._iterate()
                for plugin in self.composition.having("review_stop"):
                    stop = self._call(plugin, "review_stop", stop=stop, state=self.state) or stop
            except KeyboardInterrupt:
                stop = Stop(f"Interrupted after {self.state.iteration:,} iterations.")
            if stop.theta is not None:
                self.state = State(self.state.iteration, *self.problem.evaluate(stop.theta))
        return Outcome(stop, self.state, self.history)

    def finish(self, result: object) -> list[str]:
        """Show observers the result, and say which failed: a picture must not cost it."""
        failures = []
        for plugin in self.composition.having("on_finish"):
            try:
                self._call(plugin, "on_finish", result=result)
            except Exception as error:
                failures.append(f"{plugin.name} failed after the fit: {error}")
        return failures

    def snapshot(self, state: State) -> Snapshot:
        saved = {name: self._call(plugin, "save_run") for plugin, name in self._savers.items()}
        return Snapshot(state.iteration, state.theta, saved, self.problem.cost.retuned)

    def _call(self, plugin: Plugin, hook: str, **offered: Any) -> Any:
        run = self.runs.get(plugin)
        return plugin.call(hook, problem=self.problem, output=self.output, run=run, **offered)

    def _start(self, theta: Array | None) -> State:
        problem, plugins = self.problem, self.composition.plugins
        resumer = self.composition.sole("resume_from")
        resumed: Snapshot | None = self._call(resumer, "resume_from") if resumer else None
        if resumed:
            theta = resumed.theta
            problem.use_cost(Cost(problem.cost.plugin.instance, resumed.retuned_cost))
        else:
            problem.retune(np.zeros(problem.shape) if theta is None else theta, None, False)
        for plugin in plugins:
            saved = resumed.runs.get(self._savers.get(plugin, "")) if resumed else None
            self.runs[plugin] = self._call(plugin, "on_start", saved=saved, snapshot=self.snapshot)
            if "on_close" in plugin:
                self.callback(self._call, plugin, "on_close")
        state = State(resumed.iteration if resumed else 0, *self._first_point(theta))
        if not math.isfinite(state.cost):
            raise InputError(
                f"The cost is {state.cost} before the first step. Rescale very large targets or "
                "offsets, or choose another initial_theta."
            )
        return state

    def _first_point(self, theta: Array | None, centred: Centred | None = None) -> Point:
        point: Point | None = self._call(
            self.composition.rule, "first_point", theta=theta, centred=centred
        )
        return point or self.problem.evaluate(
            np.zeros(self.problem.shape) if theta is None else theta
        )

    def _iterate(self) -> Stop:
        composition, problem, state = self.composition, self.problem, self.state

        def bound(plugin: Plugin, hook: str) -> Any:
            return plugin.bind(hook, problem=problem, run=self.runs[plugin])

        step = bound(composition.rule, "take_step")
        stops = [bound(plugin, "should_stop") for plugin, _ in composition.stops]
        observers = [bound(plugin, "on_iteration") for plugin in composition.having("on_iteration")]
        record, isfinite, new = self.history.record, math.isfinite, tuple.__new__
        retunes = "retune_cost" in problem.cost.plugin
        while True:
            state.theta.setflags(write=False)
            state.gradient.setflags(write=False)
            record(state)
            for observe in observers:
                observe(state)
            if not isfinite(state.cost):
                return Stop(
                    f"The cost is {state.cost} at iteration {state.iteration:,}.", "diverged"
                )
            settled = None
            for should_stop in stops:
                if stop := should_stop(state):
                    if not isinstance(stop, Stop):
                        raise InputError(f"should_stop must return None or a Stop, not {stop!r}.")
                    if not (retunes and stop.status == "converged"):
                        return stop
                    if settled is None:
                        settled = not problem.retune(state.theta, state.centred)
                    if settled:
                        return stop
            if settled is False:
                point = self._first_point(state.theta, state.centred)
            elif type(point := step(state)) is not Point:
                if not isinstance(point, Stop):
                    point = problem.evaluate(self._checked(point))
                elif point.status == "converged" and problem.retune(state.theta, state.centred):
                    point = self._first_point(state.theta, state.centred)
                else:
                    return point
            iteration = state.iteration + 1
            # A slow rule may never converge, so its cost is also retuned at 1, 2, 4, ... steps.
            due = retunes and point.remaining is None and not iteration & (iteration - 1)
            if due and isfinite(point.cost) and problem.retune(point.theta, point.centred, False):
                point = self._first_point(point.theta, point.centred)
            self.state = state = new(State, (iteration, *point))

    def _checked(self, returned: Any) -> Array:
        theta = np.array(returned, dtype=np.float64)
        if theta.shape != self.problem.shape:
            raise InputError(
                f"{self.composition.rule.name}.take_step must return a θ of shape "
                f"{self.problem.shape}, not {theta.shape}."
            )
        return theta
