"""The quickest exact way to evaluate a quadratic cost many times."""

from collections.abc import Callable

import attrs
import numpy as np

import gradfit
from gradfit import Array, Point, Problem
from gradfit_plugins.solver.quadratic import quadratic_loss

MOST_COEFFICIENTS = 1000


@attrs.frozen
class QuadraticShortcut:
    """Let any update rule evaluate a quadratic cost with no pass over the rows. It is always on."""

    @gradfit.hookimpl(tryfirst=True)
    def on_start(self, problem: Problem) -> Problem:
        assert problem.rule
        # A rule that chooses its own first point works in its own coordinates.
        suits = "first_point" not in problem.rule and "retune_cost" not in problem.cost.plugin
        if (
            suits
            and not problem.parameters
            and problem.shape[0] <= min(problem.rows.count, MOST_COEFFICIENTS)
        ):
            problem.shortcut = _evaluator(problem)
        return problem

    @gradfit.hookimpl
    def on_close(self, run: Problem) -> None:
        run.shortcut = None


def _evaluator(problem: Problem) -> Callable[[Array], Point] | None:
    if not (quadratic := quadratic_loss(problem)):
        return None
    centring, loss = quadratic
    optimum = loss.optimum[0]
    # Expand the cost about the optimum: about 0 it would suffer catastrophic cancellation.
    root = loss.whitening.root * np.sqrt(loss.curvature)
    target, lowest = root @ optimum.theta, optimum.cost
    transposed = np.ascontiguousarray(centring.gradient_to_user(root.T))
    forward, backward, new = np.ascontiguousarray(transposed.T).dot, transposed.dot, tuple.__new__
    penalise = problem.penalise if problem.penalties else None

    def evaluate(theta: Array) -> Point:
        gap = forward(theta) - target
        cost, gradient = lowest + float(gap.dot(gap)) / 2, backward(gap)
        if penalise:
            return penalise(theta, cost, gradient)
        return new(Point, (theta, cost, gradient, gradient, None, None))

    return evaluate
