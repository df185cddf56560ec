"""The quickest exact way to evaluate a problem many times in the user's own coordinates."""

from collections.abc import Callable

import numpy as np

from gradfit import Array, Point, Problem
from gradfit_plugins.solver.quadratic import quadratic_loss

Evaluate = Callable[[Array], Point]


def evaluator(problem: Problem) -> Evaluate:
    """`problem.evaluate`, or for a quadratic cost the same values at O(p²) with no pass."""
    quadratic = problem.shape[0] <= min(problem.rows.count, 1000) and quadratic_loss(problem)
    if not quadratic:
        return problem.evaluate
    centring, parabola = quadratic
    optimum = parabola.optimum[0]
    # The cost is written about the optimum: expanded about 0 it would cancel to noise.
    root = parabola.whitening.root * np.sqrt(parabola.curvature)
    aim, lowest = root @ optimum.theta, optimum.cost
    transposed = np.ascontiguousarray(centring.gradient_to_user(root.T))
    forward, backward, new = np.ascontiguousarray(transposed.T).dot, transposed.dot, tuple.__new__
    penalise = problem.penalise if problem.penalties else None

    def evaluate(theta: Array) -> Point:
        gap = forward(theta) - aim
        cost, gradient = lowest + float(gap.dot(gap)) / 2, backward(gap)
        if penalise:
            return penalise(theta, cost, gradient)
        return new(Point, (theta, cost, gradient, gradient, None, None))

    return evaluate


def shrink(theta: Array, problem: Problem, rate: float) -> Array:
    """The proximal step for an absolute penalty: move towards 0, and stop there."""
    if not problem.penalties or (factor := problem.absolute_penalty) is None:
        return theta
    return theta - np.clip(theta, -rate * factor, rate * factor)
