"""The descent loop."""

import contextlib
import copy
import math
from collections.abc import Callable, Generator, Iterator
from typing import Any

import numpy as np

from gradfit.core.composition import Composition
from gradfit.core.cost import Cost
from gradfit.core.errors import InputError
from gradfit.core.history import History
from gradfit.core.output import Output
from gradfit.core.plugin import Plugin
from gradfit.core.problem import Problem
from gradfit.core.values import Array, Centred, Point, Snapshot, State, Stop


class Descent(contextlib.ExitStack):
    """One run of a composition on a problem. Leaving its `with` block closes the plugins' runs."""

    def __init__(self, composition: Composition, problem: Problem, output: Output) -> None:
        super().__init__()
        self.composition, self.problem, self.output = composition, problem, output
        self.history = History(math.prod(problem.shape))
        self.runs: dict[Plugin, Any] = dict.fromkeys(composition.plugins)
        self._fixed = {"problem": problem, "output": output, "runs": self.runs}
        self._savers: dict[Plugin, str] = {}
        for plugin in composition.having("save_run"):
            namesakes = sum(other.name == plugin.name for other in self._savers)
            self._savers[plugin] = plugin.name + "'" * namesakes

    def states(self, theta: Array | None) -> Iterator[State]:
        """Each state from θ (or where the rule chooses) on. Then `stop` and `state` are the end."""
        self.state = self._start(theta)
        try:
            stop = yield from self._iterate()
            if self.composition.sole("estimate_point"):
                self.state = State(self.state.iteration, *self.problem.evaluate(self.state.theta))
            self.stop = self._chain("review_stop", "stop", state=self.state, history=self.history)(
                stop
            )
        except KeyboardInterrupt:
            estimated = self.composition.sole("estimate_point")
            reason = f"Interrupted after {self.state.iteration:,} iterations."
            self.stop = Stop(reason, theta=self.state.theta if estimated else None)
        if self.stop.theta is not None:
            self.state = State(self.state.iteration, *self.problem.evaluate(self.stop.theta))

    def call(self, plugin: Plugin, hook: str, **offered: Any) -> Any:
        return plugin.call(hook, run=self.runs[plugin], **self._fixed, **offered)

    def wrap(self, hook: str, plain: Callable[..., Any], **offered: Any) -> Any:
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
        else:
            problem.retune(np.zeros(problem.shape) if theta is None else theta, None, False)
        unstarted = composition.having("on_start")

        def start() -> None:
            while unstarted:
                plugin = unstarted[0]
                saved = resumed.runs.get(self._savers.get(plugin)) if resumed else None
                self.runs[plugin] = self.call(
                    plugin, "on_start", saved=saved, snapshot=self.snapshot
                )
                del unstarted[0]

        def close() -> None:
            with contextlib.ExitStack() as closing:  # so that one failure skips no other plugin
                for plugin in reversed(composition.having("on_close")):
                    if plugin not in unstarted:
                        closing.callback(self.call, plugin, "on_close")

        self.callback(self.wrap("on_close", close))
        self.wrap("on_start", start, saved=None, snapshot=self.snapshot)()
        state = State(resumed.iteration if resumed else 0, *self._first_point(theta))
        if not math.isfinite(state.cost):
            raise InputError(
                f"The cost is {state.cost} before the first step. Rescale very large targets or "
                "offsets, or choose another initial_theta."
            )
        return state

    def _first_point(self, theta: Array | None, centred: Centred | None = None) -> Point:
        def plain() -> Point:
            point = self.call(self.composition.rule, "first_point", theta=theta, centred=centred)
            return point or self.problem.evaluate(
                np.zeros(self.problem.shape) if theta is None else theta
            )

        point: Point = self.wrap("first_point", plain, theta=theta, centred=centred)()
        return point

    def _stepper(self) -> Callable[[State], Any]:
        """`take_step`, on the state that other plugins prepare and at the rate that they set."""
        composition, rule = self.composition, self.composition.rule
        step = self.wrap("take_step", self._bind(rule, "take_step"))
        if schedules := [
            self._bind(p, "rate_factor", "iteration") for p in composition.having("rate_factor")
        ]:
            rate = self.problem.rule_traits.learning_rate
            if rate is None or getattr(rule.instance, "learning_rate", None) != rate:
                raise InputError(
                    f"A schedule sets the update rule's learning_rate, and {rule.name} has no "
                    "fixed one. Name a rule that has, such as GradientDescent."
                )
            own = Plugin(copy.copy(rule.instance))  # the user's instance may serve other fits
            take = self.wrap(
                "take_step",
                own.bind("take_step", "state", problem=self.problem, run=self.runs[rule]),
            )
            factor = self.wrap("rate_factor", lambda i: math.prod(s(i) for s in schedules))

            def step(state: State) -> Any:
                object.__setattr__(own.instance, "learning_rate", rate * factor(state.iteration))
                return take(state)

        if not any("prepare_step" in plugin.hooks for plugin in composition.plugins):
            return step
        prepare = self._chain("prepare_step", "state")
        return lambda state: step(prepare(state))

    def _iterate(self) -> Generator[State, None, Stop]:
        composition, problem, state = self.composition, self.problem, self.state
        observers = [self._bind(p, "on_iteration") for p in composition.having("on_iteration")]
        traits = dict(composition.stops)
        stops = [self._bind(plugin, "should_stop") for plugin in traits]
        estimator, step = composition.sole("estimate_point"), self._stepper()
        evaluate = self._bind(estimator, "estimate_point", "theta") if estimator else None
        evaluate = self.wrap("estimate_point", evaluate or problem.shortcut or problem.evaluate)
        record, isfinite, new = self.history.record, math.isfinite, tuple.__new__
        retunes, retuned = "retune_cost" in problem.cost.plugin, False

        def stands(stop: Stop) -> bool:
            """Convergence counts only once the cost has stopped re-estimating its options."""
            nonlocal retuned
            if not isinstance(stop, Stop):
                raise InputError(f"should_stop must return None or a Stop, not {stop!r}.")
            if stop.status == "converged":
                retuned = retuned or problem.retune(state.theta, state.centred)
            return not (retuned and stop.status == "converged")

        def first_stop(state: State) -> Stop | None:
            for should_stop in stops:
                if (stop := should_stop(state)) and stands(stop):
                    return stop  # type: ignore[no-any-return]
            return None

        def observe(state: State) -> None:
            for observer in observers:
                observer(state)

        ask, show = self.wrap("should_stop", first_stop), self.wrap("on_iteration", observe)
        watched = observers or show is not observe
        while True:
            state.theta.setflags(False)
            state.gradient.setflags(False)
            record(state)
            if watched:
                show(state)
            yield state
            if not isfinite(state.cost):
                return Stop(
                    f"The cost is {state.cost} at iteration {state.iteration:,}.", "diverged"
                )
            if stop := ask(state):
                return stop  # type: ignore[no-any-return]
            point = None if retuned else step(state)
            if isinstance(point, Stop) and stands(point):
                if not any(its.counts_steps for its in traits.values()):
                    return point
                step = lambda state: Point(*state[1:])  # noqa: E731  (the rule has no step left)
                point = step(state)
            if retuned:
                point, retuned = self._first_point(state.theta, state.centred), False
            elif type(point) is not Point:
                if (theta := np.array(point, np.float64)).shape != problem.shape:
                    raise InputError(
                        f"{composition.rule.name}.take_step must return a θ of shape "
                        f"{problem.shape}, not {theta.shape}."
                    )
                point = evaluate(theta)
            iteration = state.iteration + 1
            # A slow rule may never converge, so its cost is also retuned at 1, 2, 4, ... steps.
            due = retunes and point.remaining is None and not iteration & (iteration - 1)
            if due and isfinite(point.cost) and problem.retune(point.theta, point.centred, False):
                point = self._first_point(point.theta, point.centred)
            self.state = state = new(State, (iteration, *point))
