"""The rules of the textbooks: raw features, a learning rate, and no hidden scaling."""

from typing import Any

import attrs
import numpy as np

import gradfit
from gradfit import Array, Problem, RuleTraits, State, options

# What one run carries from step to step, by name.
Memory = dict[str, Any]


@attrs.frozen
class Remembering:
    """A plugin whose `run` is a dict, all of which goes into a checkpoint."""

    @gradfit.hookimpl
    def on_start(self, saved: Memory | None) -> Memory:
        return dict(saved or {})

    @gradfit.hookimpl
    def save_run(self, run: Memory) -> Memory:
        return dict(run)


@attrs.frozen
class RateRule(Remembering):
    """A rule with a learning rate.

    Attributes:
        learning_rate: The rate.
        decay: At step t the rate is divided by 1 + decay × t.
    """

    learning_rate: float = attrs.field(default=0.01, validator=options.positive)
    decay: float = attrs.field(default=0.0, validator=options.non_negative, kw_only=True)

    def rate(self, state: State) -> float:
        rate = self.learning_rate
        return rate / (1 + self.decay * state.iteration) if self.decay else rate

    def traits(self, stability: float | None, **others: Any) -> RuleTraits:
        fixed = None if self.decay else stability
        return RuleTraits(learning_rate=self.learning_rate, stability=fixed, **others)


@attrs.frozen
class GradientDescent(RateRule):
    """θ ← θ − rate × gradient. Under a lasso, each step is followed by the proximal one."""

    @gradfit.hookimpl
    def take_step(self, state: State, problem: Problem) -> Array:
        rate = self.rate(state)
        theta = state.theta - rate * state.smooth_gradient
        return problem.penalty.proximal_step(theta, rate) if problem.penalties else theta

    @gradfit.hookimpl
    def rule_traits(self) -> RuleTraits:
        return self.traits(2.0, takes_absolute_penalty=True)


@attrs.frozen
class Momentum(RateRule):
    """Polyak's heavy ball: v ← momentum × v + gradient, then θ ← θ − rate × v.

    Attributes:
        momentum: The share of the velocity that carries over.
    """

    momentum: float = attrs.field(default=0.9, validator=options.below_one)

    @gradfit.hookimpl
    def take_step(self, state: State, run: Memory) -> Array:
        velocity = self.momentum * run.get("velocity", 0.0) + state.gradient
        run["velocity"] = velocity
        return state.theta - self.rate(state) * self.direction(state, velocity)

    def direction(self, state: State, velocity: Array) -> Array:
        return velocity

    @gradfit.hookimpl
    def rule_traits(self) -> RuleTraits:
        return self.traits(2 * (1 + self.momentum))


@attrs.frozen
class Nesterov(Momentum):
    """Momentum that looks ahead: θ ← θ − rate × (gradient + momentum × v)."""

    def direction(self, state: State, velocity: Array) -> Array:
        return state.gradient + self.momentum * velocity

    @gradfit.hookimpl
    def rule_traits(self) -> RuleTraits:
        return self.traits(2 * (1 + self.momentum) / (1 + 2 * self.momentum))


@attrs.frozen
class AdaptiveRule(RateRule):
    """A rule that divides each coefficient's step by the size of its past gradients."""

    @gradfit.hookimpl
    def rule_traits(self) -> RuleTraits:
        return self.traits(None)


def _running_mean(run: Memory, name: str, kept: float, value: Array) -> Array:
    mean: Array = kept * run.get(name, 0.0) + (1 - kept) * value
    run[name] = mean
    return mean


@attrs.frozen
class AdaGrad(AdaptiveRule):
    """s ← s + gradient², then θ ← θ − rate × gradient / (√s + epsilon).

    Attributes:
        epsilon: Keeps the division finite.
    """

    epsilon: float = attrs.field(default=1e-10, validator=options.positive)

    @gradfit.hookimpl
    def take_step(self, state: State, run: Memory) -> Array:
        total: Array = run.get("sum", 0.0) + state.gradient**2
        run["sum"] = total
        return state.theta - self.rate(state) * state.gradient / (np.sqrt(total) + self.epsilon)


@attrs.frozen
class RMSProp(AdaptiveRule):
    """s ← alpha × s + (1 − alpha) × gradient², then θ ← θ − rate × gradient / (√s + epsilon).

    Attributes:
        alpha: The share of the running mean that carries over.
        epsilon: Keeps the division finite.
    """

    alpha: float = attrs.field(default=0.99, validator=options.below_one)
    epsilon: float = attrs.field(default=1e-8, validator=options.positive)

    @gradfit.hookimpl
    def take_step(self, state: State, run: Memory) -> Array:
        square = _running_mean(run, "square", self.alpha, state.gradient**2)
        return state.theta - self.rate(state) * state.gradient / (np.sqrt(square) + self.epsilon)


@attrs.frozen
class Adam(AdaptiveRule):
    """Steps of about the learning rate in each coefficient, whatever its gradient's size.

    Attributes:
        beta1: The share of the gradient's running mean that carries over.
        beta2: The same for its square.
        epsilon: Added to the root of the latter.
    """

    beta1: float = attrs.field(default=0.9, validator=options.below_one)
    beta2: float = attrs.field(default=0.999, validator=options.below_one)
    epsilon: float = attrs.field(default=1e-8, validator=options.positive)

    @gradfit.hookimpl
    def take_step(self, state: State, run: Memory) -> Array:
        steps = state.iteration + 1
        mean = _running_mean(run, "mean", self.beta1, state.gradient) / (1 - self.beta1**steps)
        square = _running_mean(run, "square", self.beta2, state.gradient**2)
        size = np.sqrt(square / (1 - self.beta2**steps))
        return state.theta - self.rate(state) * mean / (size + self.epsilon)
