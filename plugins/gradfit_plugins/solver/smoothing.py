"""Costs with kinks: round the kinks off, solve, and sharpen them again until nothing is left."""

import math
from collections.abc import Iterator

import attrs
import numpy as np

import gradfit
from gradfit import Array, Cost, Problem
from gradfit.numerics import Scales, scales_at, search_line
from gradfit_plugins.solver.space import Space, length

SHARPENING = 8.0


@attrs.frozen
class _Blurred:
    """A cost averaged over z ± width. Slope and curvature are exact; the loss is only near."""

    cost: Cost
    width: float

    @gradfit.hookimpl
    def pointwise_cost(self, z: Array, y: Array) -> tuple[Array, Array]:
        (low, low_slope), (high, high_slope) = (self.cost(z + s * self.width, y) for s in (-1, 1))
        # The secant lies between the two slopes, so clipping it removes only rounding.
        least, most = np.minimum(low_slope, high_slope), np.maximum(low_slope, high_slope)
        return low, np.clip((high - low) / (2 * self.width), least, most)

    @gradfit.hookimpl
    def pointwise_curvature(self, z: Array, y: Array) -> Array:
        low, high = (self.cost(z + side * self.width, y)[1] for side in (-1, 1))
        return (high - low) / (2 * self.width)


def sharpen(problem: Problem, space: Space, theta: Array) -> Iterator[tuple[Array, float]]:
    """Yield θ for ever narrower blurs, with how far it may be from the optimum: 0 at the last.

    A blur of width h moves the optimum by about h, along a path that ends as a straight line.
    """
    scales, earlier = scales_at(problem, theta), None
    width = widest = 2 * max(_typical_miss(problem, theta), 1e-3 * scales.spread)
    while True:
        blurred = attrs.evolve(problem, cost=Cost(_Blurred(problem.cost, width)))
        start = theta
        if earlier is not None:
            start = theta + (theta - earlier) / SHARPENING
            if problem.absolute_penalty is not None:
                start = np.where(theta * start > 0, start, 0.0)
        solved, settled = _solve_blurred(blurred, space, start, width, scales)
        earlier, theta = None if width == widest else theta, solved
        scales = scales_at(problem, theta, width)
        if width <= max(1e-10 * scales.reach, 50 * space.rounding(theta), 1e-16 * widest):
            yield theta, 0.0 if settled else math.inf
            return
        yield theta, max(width / scales.spread, 1e-5)
        width /= SHARPENING


def _typical_miss(problem: Problem, theta: Array) -> float:
    """How far from their kinks the rows typically are, not counting those that sit on one."""
    block = problem.rows.sample(1000)
    loss, slope = problem.cost(gradfit.linear(block, theta), block.y)
    missed = (loss != 0) & (slope != 0)
    return float(np.median(np.abs(loss[missed] / slope[missed]))) if missed.any() else 1.0


def _solve_blurred(
    problem: Problem, space: Space, theta: Array, width: float, scales: Scales
) -> tuple[Array, bool]:
    """The optimum of a blurred problem, and whether it was reached."""
    point, radius = problem.evaluate(theta), 4 * width
    for _ in range(100 + 10 * theta.size):
        if length(space.gradient(point.gradient)) <= 1e-14 * scales.slope:
            return point.theta, True
        hessian = space.hessian(problem, point.theta, width)
        direction = space.newton_step(hessian, point, scales._replace(reach=width), radius)
        better = search_line(
            problem.evaluate,
            point,
            direction,
            absolute_penalty=problem.absolute_penalty,
            flatten_to=0.2,
            cost_scale=math.inf,
        )
        aimed = length(space.whitening.root @ direction)
        moved = length(space.whitening.root @ ((better or point).theta - point.theta))
        point, radius = better or point, max(4 * width, 4 * moved)
        # In a blur that is barely wider than rounding, the slopes are too noisy to aim by.
        rounding = 4 * space.rounding(point.theta)
        close = 1e-2 * width + rounding
        if moved <= rounding or max(aimed, moved) <= close:
            allowed = 10 * close * hessian.diagonal().max(initial=0) + 1e-9 * scales.slope
            return point.theta, length(space.gradient(point.gradient)) <= allowed
    return point.theta, False
