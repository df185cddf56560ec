"""The descent loop."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gradfit.core.errors import InputError
from gradfit.core.problem import Problem
from gradfit.core.values import Array, Centred, Point, State, Stop


def iterate(
    problem: Problem,
    state: State,
    should_stop: Callable[[State], Stop | None],
    take_step: Callable[[State], Any],
    evaluate: Callable[[Array], Point],
    restart: Callable[[Array, Centred | None], Point],
) -> Iterator[State | Stop]:
    """Yield every state from the given one on, and then the `Stop` that ends the fit.

    If the cost re-estimates its options, the rule must `restart`, even if it had converged.
    """
    retunes, new = "retune_cost" in problem.cost.plugin, tuple.__new__
    while True:
        yield state
        if not math.isfinite(state.cost):
            yield Stop(f"The cost is {state.cost} at iteration {state.iteration:,}.", "diverged")
            return
        point = should_stop(state) or take_step(state)
        if isinstance(point, Stop):
            if not (point.status == "converged" and problem.retune(state.theta, state.centred)):
                yield point
                return
            point = restart(state.theta, state.centred)
        elif type(point) is not Point:
            if (theta := np.array(point, np.float64)).shape != problem.shape:
                rule = problem.rule and problem.rule.name
                raise InputError(
                    f"{rule}.take_step must return a θ of shape {problem.shape}, not {theta.shape}."
                )
            point = evaluate(theta)
        iteration = state.iteration + 1
        # A slow rule may never converge, so its cost is also retuned at 1, 2, 4, ... steps.
        due = retunes and point.remaining is None and not iteration & (iteration - 1)
        if due and math.isfinite(point.cost) and problem.retune(point.theta, point.centred, False):
            point = restart(point.theta, point.centred)
        state = new(State, (iteration,) + point)  # noqa: RUF005  (every step pays for this line)
