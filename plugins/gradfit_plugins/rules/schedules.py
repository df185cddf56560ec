"""Schedules, which change an update rule's learning rate as the fit goes on. Several multiply."""

import math
from collections.abc import Generator

import attrs

import gradfit
from gradfit import RuleTraits, options


@attrs.frozen
class _Falling:
    @gradfit.hookimpl(wrapper=True, specname="rule_traits")
    def drop_the_stable_limit(self) -> Generator[None, RuleTraits, RuleTraits]:
        """A rate that starts too large may still fall in time."""
        return attrs.evolve((yield), stability=None)


@attrs.frozen
class StepDecay(_Falling):
    """Cut the learning rate at regular intervals.

    Attributes:
        every: The number of steps between cuts.
        factor: What each cut multiplies the rate by.
    """

    every: int = attrs.field(validator=options.whole(1))
    factor: float = attrs.field(default=0.1, validator=options.fraction)

    @gradfit.hookimpl
    def rate_factor(self, iteration: int) -> float:
        return self.factor ** (iteration // self.every)


@attrs.frozen
class ExponentialDecay(_Falling):
    """Multiply the learning rate by the same factor after every step.

    Attributes:
        factor: Just below 1, such as 0.999.
    """

    factor: float = attrs.field(validator=options.fraction)

    @gradfit.hookimpl
    def rate_factor(self, iteration: int) -> float:
        return self.factor**iteration


@attrs.frozen
class CosineDecay(_Falling):
    """Lower the learning rate along half a cosine wave, then keep it there.

    Attributes:
        steps: How many steps the fall takes.
        final: The share of the rate that is left at the end.
    """

    steps: int = attrs.field(validator=options.whole(1))
    final: float = attrs.field(default=0.0, validator=options.below_one)

    @gradfit.hookimpl
    def rate_factor(self, iteration: int) -> float:
        wave = (1 + math.cos(math.pi * min(iteration / self.steps, 1))) / 2
        return self.final + (1 - self.final) * wave


@attrs.frozen
class WarmUp:
    """Raise the learning rate in equal parts over the first steps, until it is the rule's own.

    Attributes:
        steps: The first step has 1 / steps of the rate, and this step all of it.
    """

    steps: int = attrs.field(validator=options.whole(1))

    @gradfit.hookimpl
    def rate_factor(self, iteration: int) -> float:
        return min((iteration + 1) / self.steps, 1)
