"""One run of the loop, with its plugins started, resumed, consulted and closed."""

import copy
import math
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from gradfit.core.composition import Composition
from gradfit.core.cost import Cost
from gradfit.core.errors import InputError
from gradfit.core.loop import iterate
from gradfit.core.plugin import Plugin
from gradfit.core.problem import Problem
from gradfit.core.values import Array, Centred, Point, Snapshot, State, Stop, StopTraits
from gradfit.fitting.history import History
from gradfit.fitting.output import Output


class Descent:
    """One run of a composition on a problem. Leaving its `with` block closes the plugins' runs."""

    def __init__(self, composition: Composition, problem: Problem, output: Output) -> None:
        self.composition, self.problem, self.output = composition, problem, output
        self.history = History(math.prod(problem.shape))
        self.runs: dict[Plugin, Any] = dict.fromkeys(composition.plugins)
        self._fixed = {"problem": problem, "output": output, "runs": self.runs}
        self._savers: dict[Plugin, str] = {}
        for plugin in composition.having("save_run"):
            duplicates = sum(other.name == plugin.name for other in self._savers)
            self._savers[plugin] = plugin.name + "'" * duplicates
        self._unstarted: list[Plugin] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if (unstarted := self._unstarted) is not None:
            started = [p for p in self.composition.having("on_close") if p not in unstarted]
            self.wrap("on_close", lambda: self._close(started))()
        self.runs.clear()  # a run may refer to this dict, and that cycle keeps the rows in memory

    def _close(self, plugins: list[Plugin]) -> None:
        """Call `on_close` on each plugin in order, even if an earlier one fails."""
        if plugins:
            try:
                self.call(plugins[0], "on_close")
            finally:
                self._close(plugins[1:])

    def states(self, theta: Array | None) -> Iterator[State]:
        """Yield each state from θ (or the rule's own start), and then set `stop` and `state`."""
        problem, record = self.problem, self.history.record
        self.state, self.history.start_given = self._start(theta), theta is not None
        estimator, show = self.composition.sole("estimate_point"), self._observer()
        estimate = estimator and self._bind(estimator, "estimate_point", "theta")
        evaluate = self.wrap("estimate_point", estimate or problem.shortcut or problem.evaluate)
        stops = dict(self.composition.stops)
        step = self._stepper()
        if any(traits.counts_steps for traits in stops.values()):
            step = self._stay_after_stop(step)
        loop = iterate(
            problem, self.state, self._stop_test(stops), step, evaluate, self._first_point
        )
        try:
            for state in loop:
                if isinstance(state, Stop):
                    stop = state
                    break
                # `write=False`, by position, which is twice as quick.
                state.theta.setflags(False)  # type: ignore[call-arg]
                state.gradient.setflags(False)  # type: ignore[call-arg]
                self.state = state
                record(state)
                if show:
                    show(state)
                yield state
            if estimator:
                self._end_at(self.state.theta)
            self.stop = self._reviewed(stop)
        except KeyboardInterrupt:
            reason = f"Interrupted after {self.state.iteration:,} iterations."
            # A stop that names its θ is not compared with the optimum, which could take long.
            reviewed = self._reviewed(stop := Stop(reason, theta=self.state.theta))
            self.stop = reviewed if reviewed.status == "stopped" else stop
        if self.stop.theta is not None and (estimator or self.stop.theta is not self.state.theta):
            self._end_at(self.stop.theta)

    def _reviewed(self, stop: Stop) -> Stop:
        review = self._chain("review_stop", "stop", state=self.state, history=self.history)
        reviewed: Stop = review(stop)
        return reviewed

    def _end_at(self, theta: Array) -> None:
        self.state = State(self.state.iteration, *self.problem.evaluate(theta))

    def call(self, plugin: Plugin, hook: str, **offered: Any) -> Any:
        offered.update(self._fixed, run=self.runs[plugin])
        return plugin.invoke(plugin.methods[hook], offered)

    def wrap(self, hook: str, plain: Callable[..., Any], **offered: Any) -> Any:
        if hook not in self.composition.wrapped:
            return plain
        return self.composition.wrap(hook, plain, self.runs, **self._fixed, **offered)

    def snapshot(self, state: State) -> Snapshot:
        savers = self._savers.items()
        saved = self.wrap("save_run", lambda: {n: self.call(p, "save_run") for p, n in savers})()
        return Snapshot(state.iteration, state.theta, saved, self.problem.cost.retuned)

    def _bind(self, plugin: Plugin, hook: str, varying: str = "state") -> Callable[[Any], Any]:
        return plugin.bind(hook, varying, problem=self.problem, run=self.runs[plugin])

    def _chain(self, hook: str, varying: str, **offered: Any) -> Any:
        """A hook whose plugins each get the value that the one before returned."""
        plugins = self.composition.having(hook)

        def plain(value: Any) -> Any:
            for plugin in plugins:
                value = self.call(plugin, hook, **{varying: value}, **offered) or value
            return value

        return self.wrap(hook, plain, **offered)

    def _start(self, theta: Array | None) -> State:
        problem, composition = self.problem, self.composition
        resumer = composition.sole("resume_from")
        resumed = self.wrap("resume_from", lambda: resumer and self.call(resumer, "resume_from"))()
        if resumed:
            theta = resumed.theta
            problem.use_cost(Cost(problem.cost.plugin.instance, resumed.retuned_cost))
        elif "retune_cost" in problem.cost.plugin:
            problem.retune(np.zeros(problem.shape) if theta is None else theta, None, False)
        self._unstarted = unstarted = composition.having("on_start")

        def start() -> None:
            while unstarted:
                plugin = unstarted[0]
                saved = resumed.runs.get(self._savers.get(plugin)) if resumed else None
                self.runs[plugin] = self.call(
                    plugin, "on_start", saved=saved, snapshot=self.snapshot
                )
                del unstarted[0]

        self.wrap("on_start", start, saved=None, snapshot=self.snapshot)()
        state = State(resumed.iteration if resumed else 0, *self._first_point(theta))
        if not math.isfinite(state.cost):
            raise InputError(
                f"The cost is {state.cost} before the first step. Rescale very large targets or "
                "offsets, or choose another initial_theta."
            )
        return state

    def _first_point(self, theta: Array | None, centred: Centred | None = None) -> Point:
        problem, rule = self.problem, self.composition.rule
        offered = {"theta": theta, "centred": centred}

        def plain() -> Any:
            point = "first_point" in rule and self.call(rule, "first_point", **offered)
            return point or problem.evaluate(np.zeros(problem.shape) if theta is None else theta)

        point: Point = self.wrap("first_point", plain, **offered)()
        return point

    def _stepper(self) -> Any:
        """`take_step`, on the state that other plugins prepare and at the rate that they set."""
        composition, rule = self.composition, self.composition.rule
        step = self.wrap("take_step", self._bind(rule, "take_step"))
        if composition.having("rate_factor"):
            step = self._scheduled(rule)
        if not composition.sole("prepare_step") and "prepare_step" not in composition.wrapped:
            return step
        prepare = self._chain("prepare_step", "state")
        return lambda state: step(prepare(state))

    def _scheduled(self, rule: Plugin) -> Callable[[State], Any]:
        rate = self.problem.rule_traits.learning_rate
        computed = isinstance(getattr(type(rule.instance), "learning_rate", None), property)
        if rate is None or computed or getattr(rule.instance, "learning_rate", None) != rate:
            raise InputError(
                f"A schedule sets the update rule's learning_rate, and {rule.name} has no fixed "
                "one. Name a rule that has, such as GradientDescent."
            )
        own = Plugin(copy.copy(rule.instance))  # the user's instance may serve other fits
        step = own.bind("take_step", "state", problem=self.problem, run=self.runs[rule])
        step = self.wrap("take_step", step)
        schedules = self.composition.having("rate_factor")
        calls = [self._bind(plugin, "rate_factor", "iteration") for plugin in schedules]
        factor = self.wrap("rate_factor", lambda at: math.prod(call(at) for call in calls))

        def scheduled(state: State) -> Any:
            object.__setattr__(own.instance, "learning_rate", rate * factor(state.iteration))
            return step(state)

        return scheduled

    def _stay_after_stop(self, step: Callable[[State], Any]) -> Callable[[State], Any]:
        """Once a rule has no step left, stay where it is for the steps that were asked for."""
        ended = False

        def step_or_stay(state: State) -> Any:
            nonlocal ended
            if not ended and not isinstance(taken := step(state), Stop):
                return taken
            if not ended and self.problem.retune(state.theta, state.centred):
                return self._first_point(state.theta, state.centred)
            ended = True
            return Point(*state[1:])

        return step_or_stay

    def _stop_test(self, stops: dict[Plugin, StopTraits]) -> Any:
        """`should_stop`, for all stops."""
        calls = [self._bind(plugin, "should_stop") for plugin in stops]

        def within_cap(stop: Stop, state: State) -> Stop:
            """Apply the cap even on convergence, or a cost that keeps retuning would never stop."""
            if stop.status != "converged" or "retune_cost" not in self.problem.cost.plugin:
                return stop
            caps = [plugin for plugin, traits in stops.items() if traits.caps_iterations]
            capped = next(
                filter(None, (self.call(p, "should_stop", state=state) for p in caps)), None
            )
            return capped if capped and self.problem.retune(state.theta, state.centred) else stop

        def first_stop(state: State) -> Stop | None:
            for should_stop in calls:
                if stop := should_stop(state):
                    if not isinstance(stop, Stop):
                        raise InputError(f"should_stop must return None or a Stop, not {stop!r}.")
                    return within_cap(stop, state)
            return None

        return self.wrap("should_stop", first_stop)

    def _observer(self) -> Any:
        """`on_iteration`, for all observers, or None if there are none."""
        observers = [self._bind(p, "on_iteration") for p in self.composition.having("on_iteration")]

        def show(state: State) -> None:
            for observe in observers:
                observe(state)

        wrapped = self.wrap("on_iteration", show)
        return wrapped if observers or wrapped is not show else None
