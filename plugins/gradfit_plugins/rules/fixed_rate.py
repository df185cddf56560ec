"""The rules of the textbooks: raw features, a learning rate, and no hidden scaling."""

from typing import Any

import attrs
import numpy as np

import gradfit
from gradfit import Array, Point, Problem, RuleTraits, State, options
from gradfit_plugins.rules.shortcut import Evaluate, evaluator, shrink


@attrs.define
class Memory:
    """What one run carries from step to step."""

    evaluate: Evaluate
    arrays: dict[str, Array]


@attrs.frozen
class RateRule:
    """A learning rate, which at step t is divided by 1 + decay × t."""

    learning_rate: float = attrs.field(default=0.01, validator=options.positive)
    decay: float = attrs.field(default=0.0, validator=options.non_negative, kw_only=True)

    @gradfit.hookimpl
    def on_start(self, problem: Problem, saved: dict[str, Any] | None) -> Memory:
        return Memory(evaluator(problem), dict(saved or {}))

    @gradfit.hookimpl
    def first_point(self, theta: Array | None, problem: Problem, run: Memory) -> Point:
        return run.evaluate(np.zeros(problem.shape) if theta is None else theta)

    @gradfit.hookimpl
    def save_run(self, run: Memory) -> dict[str, Any]:
        return dict(run.arrays)

    def rate(self, state: State) -> float:
        return self.learning_rate / (1 + self.decay * state.iteration)

    def traits(self, stability: float | None, **others: Any) -> RuleTraits:
        fixed = None if self.decay else stability
        return RuleTraits(learning_rate=self.learning_rate, stability=fixed, **others)


@attrs.frozen
class GradientDescent(RateRule):
    """θ ← θ − rate × gradient. Under a lasso, each step is followed by the proximal one.

    Attributes:
        learning_rate: The rate.
        decay: At step t the rate is divided by 1 + decay × t.
    """

    @gradfit.hookimpl
    def take_step(self, state: State, problem: Problem, run: Memory) -> Point:
        rate = self.rate(state)
        return run.evaluate(shrink(state.theta - rate * state.smooth_gradient, problem, rate))

    @gradfit.hookimpl
    def rule_traits(self) -> RuleTraits:
        return self.traits(2.0, takes_absolute_penalty=True)


@attrs.frozen
class Momentum(RateRule):
    """Polyak's heavy ball: v ← momentum × v + gradient, then θ ← θ − rate × v.

    Attributes:
        learning_rate: The rate.
        momentum: The share of the velocity that carries over.
        decay: At step t the rate is divided by 1 + decay × t.
    """

    momentum: float = attrs.field(default=0.9, validator=options.below_one)

    @gradfit.hookimpl
    def take_step(self, state: State, run: Memory) -> Point:
        velocity = self.momentum * run.arrays.get("velocity", 0.0) + state.gradient
        run.arrays["velocity"] = velocity
        return run.evaluate(state.theta - self.rate(state) * self.heading(state, velocity))

    def heading(self, state: State, velocity: Array) -> Array:
        return velocity

    @gradfit.hookimpl
    def rule_traits(self) -> RuleTraits:
        return self.traits(2 * (1 + self.momentum))


@attrs.frozen
class Nesterov(Momentum):
    """Momentum that looks ahead: θ ← θ − rate × (gradient + momentum × v).

    Attributes:
        learning_rate: The rate.
        momentum: The share of the velocity that carries over.
        decay: At step t the rate is divided by 1 + decay × t.
    """

    def heading(self, state: State, velocity: Array) -> Array:
        return state.gradient + self.momentum * velocity

    @gradfit.hookimpl
    def rule_traits(self) -> RuleTraits:
        return self.traits(2 * (1 + self.momentum) / (1 + 2 * self.momentum))


@attrs.frozen
class Adam(RateRule):
    """Steps of about the learning rate in each coefficient, whatever its gradient's size.

    Attributes:
        learning_rate: The rate.
        beta1: The share of the gradient's running mean that carries over.
        beta2: The same for its square.
        epsilon: Added to the root of the latter.
        decay: At step t the rate is divided by 1 + decay × t.
    """

    beta1: float = attrs.field(default=0.9, validator=options.below_one)
    beta2: float = attrs.field(default=0.999, validator=options.below_one)
    epsilon: float = attrs.field(default=1e-8, validator=options.positive)

    @gradfit.hookimpl
    def take_step(self, state: State, run: Memory) -> Point:
        def running(name: str, beta: float, value: Array) -> Array:
            run.arrays[name] = beta * run.arrays.get(name, 0.0) + (1 - beta) * value
            return run.arrays[name] / (1 - beta ** (state.iteration + 1))

        mean = running("mean", self.beta1, state.gradient)
        square = running("square", self.beta2, state.gradient**2)
        return run.evaluate(
            state.theta - self.rate(state) * mean / (np.sqrt(square) + self.epsilon)
        )

    @gradfit.hookimpl
    def rule_traits(self) -> RuleTraits:
        return self.traits(None)
