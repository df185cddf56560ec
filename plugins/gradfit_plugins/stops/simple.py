"""Stops that need only the state."""

import collections
import time
from collections.abc import Iterable
from typing import Any

import attrs
import numpy as np

import gradfit
from gradfit import Plugin, State, Stop, StopTraits, options


@attrs.frozen
class ConvergenceTest:
    """A stop that takes the place of the default convergence test."""

    @gradfit.hookimpl
    def stop_traits(self) -> StopTraits:
        return StopTraits(tests_convergence=True)


@attrs.frozen
class GradientThreshold(ConvergenceTest):
    """The textbook's stop: every part of the gradient is within a tolerance of zero.

    Attributes:
        tolerance: In the gradient's own units, so it depends on those of the data.
    """

    tolerance: float = attrs.field(default=1e-5, validator=options.positive)

    @gradfit.hookimpl
    def should_stop(self, state: State) -> Stop | None:
        gradient, tolerance = state.gradient, self.tolerance
        # The first part alone usually settles it, and `argmax` is much quicker than `max`.
        if abs(gradient.item(0)) > tolerance:
            return None
        if not abs(gradient.item(np.abs(gradient).argmax())) <= tolerance:
            return None
        return Stop(f"Every part of the gradient is within {tolerance:g} of zero.", "converged")


@attrs.frozen
class IterationCap:
    """End the fit after a number of steps, in place of the update rule's default cap.

    Attributes:
        iterations: The number of steps.
    """

    iterations: int = attrs.field(default=1_000_000, validator=options.whole(0))

    @gradfit.hookimpl
    def should_stop(self, state: State) -> Stop | None:
        if state.iteration < self.iterations:
            return None
        return Stop(f"Reached the cap of {self.iterations:,} iterations.", "capped")

    @gradfit.hookimpl
    def stop_traits(self) -> StopTraits:
        return StopTraits(caps_iterations=True)


@attrs.frozen
class Steps:
    """Take exactly n steps, with no warning or error unless a number stops being finite.

    Attributes:
        n: The number of steps.
    """

    n: int = attrs.field(validator=options.whole(0))

    @gradfit.hookimpl
    def should_stop(self, state: State) -> Stop | None:
        if state.iteration < self.n:
            return None
        return Stop(f"Took {state.iteration:,} step{'s' * (state.iteration != 1)}.")

    @gradfit.hookimpl
    def stop_traits(self) -> StopTraits:
        return StopTraits(tests_convergence=True, caps_iterations=True, counts_steps=True)


def counts_steps(plugins: Iterable[Plugin]) -> bool:
    """Whether a fit was asked for a number of steps, however well or badly they go."""
    return any(p.call("stop_traits").counts_steps for p in plugins if "stop_traits" in p)


@attrs.frozen
class CostPlateau(ConvergenceTest):
    """Converge when the cost has all but stopped changing.

    Attributes:
        tolerance: The largest change that counts as none, relative to the cost.
        patience: Over how many steps it is measured.
    """

    tolerance: float = attrs.field(default=1e-9, validator=options.positive)
    patience: int = attrs.field(default=10, validator=options.whole(1, 10_000))

    @gradfit.hookimpl
    def on_start(self, saved: dict[str, Any] | None) -> collections.deque[float]:
        return collections.deque(saved["recent"] if saved else [], maxlen=self.patience + 1)

    @gradfit.hookimpl
    def should_stop(self, state: State, run: collections.deque[float]) -> Stop | None:
        run.append(state.cost)
        allowed = self.tolerance * abs(state.cost)
        if len(run) <= self.patience or any(abs(cost - state.cost) > allowed for cost in run):
            return None
        return Stop(
            f"The cost changed by under {self.tolerance:g} of itself in {self.patience} steps.",
            "converged",
        )

    @gradfit.hookimpl
    def save_run(self, run: collections.deque[float]) -> dict[str, Any]:
        return {"recent": np.array(run)}


@attrs.frozen
class TimeLimit:
    """End the fit at the first step past a time limit.

    Attributes:
        seconds: Counted from the start of this run.
    """

    seconds: float = attrs.field(validator=options.positive)

    @gradfit.hookimpl
    def on_start(self) -> float:
        return time.monotonic() + self.seconds

    @gradfit.hookimpl
    def should_stop(self, run: float) -> Stop | None:
        if time.monotonic() < run:
            return None
        return Stop(f"Reached the time limit of {self.seconds:g} s.")
