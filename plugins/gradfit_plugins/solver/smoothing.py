"""Costs with kinks: round the kinks off, solve, and sharpen them again until nothing is left."""

import math
from collections.abc import Callable, Iterator, Mapping

import attrs
import numpy as np

import gradfit
from gradfit import Array, Cost, Point, Problem
from gradfit.numerics import Scales, scales_at, search_line
from gradfit_plugins.solver.newton import NewtonSearch
from gradfit_plugins.solver.space import Space

SHARPENING = 8.0


@attrs.frozen
class _Blurred:
    """A cost averaged over z ± width. Slope and curvature are exact; the loss is only near."""

    cost: Cost
    width: float

    @gradfit.hookimpl
    def pointwise_cost(self, z: Array, y: Array, side: Mapping[str, Array]) -> tuple[Array, Array]:
        low, low_slope = self.cost(z - self.width, y, side)
        high, high_slope = self.cost(z + self.width, y, side)
        # The secant lies between the two slopes, so clipping it removes only rounding.
        least, most = np.minimum(low_slope, high_slope), np.maximum(low_slope, high_slope)
        return low, np.clip((high - low) / (2 * self.width), least, most)

    @gradfit.hookimpl
    def pointwise_curvature(self, z: Array, y: Array, side: Mapping[str, Array]) -> Array:
        low, high = (self.cost(z + way * self.width, y, side)[1] for way in (-1, 1))
        return (high - low) / (2 * self.width)


class _BlurredSearch(NewtonSearch):
    """The Hessian holds only within the blur, and the loss is too rough to judge a step by."""

    _reweights = False

    def __init__(self, space: Space, theta: Array, scales: Scales) -> None:
        self.scales = scales
        super().__init__(space, space.problem.evaluate(theta), exact=True)

    def _scales_here(self, guess: float) -> Scales:
        return self.scales

    def _radius(self) -> float:
        return 4 * max(self.scales.width, self.moved)

    def _search(self, evaluate: Callable[[Array], Point]) -> Point | None:
        return search_line(
            evaluate,
            self.point,
            self.direction,
            proximal=self.hessian.proximal,
            flatten_to=0.2,
            cost_scale=math.inf,
        )

    def settle(self) -> bool:
        """Go to the optimum, and say whether it was reached."""
        scales = self.scales
        for _ in range(100 + 10 * min(self.point.theta.size, 1000)):
            if self.gradient_size <= 1e-14 * scales.slope:
                return True
            aimed = self.length
            moved = self.moved if self.advance() else 0.0
            # In a blur that is barely wider than rounding, the slopes are too noisy to aim by.
            rounding = 4 * self.space.rounding(self.point.theta)
            close = 1e-2 * scales.width + rounding
            if moved <= rounding or max(aimed, moved) <= close:
                return self.gradient_size <= 10 * close * self.hessian.largest + 1e-9 * scales.slope
        return False


def sharpen(space: Space, theta: Array) -> Iterator[tuple[Array, float]]:
    """Yield θ for ever narrower blurs, with how far it may be from the optimum: 0 at the last.

    A blur of width h moves the optimum by about h, along a path that ends as a straight line.
    """
    problem = space.problem
    scales, earlier = scales_at(problem, theta), None
    width = widest = 2 * max(_typical_miss(problem, theta), 1e-3 * scales.spread)
    while True:
        start = theta
        if earlier is not None:
            start = theta + (theta - earlier) / SHARPENING
            if problem.penalties and not problem.penalty.smooth_only:
                start = space.enter(np.where(theta * start > 0, start, 0.0))
        blurred = space.on(attrs.evolve(problem, cost=Cost(_Blurred(problem.cost, width))))
        search = _BlurredSearch(blurred, start, scales._replace(width=width))
        settled = search.settle()
        space.kept = blurred.kept
        earlier, theta = None if width == widest else theta, search.point.theta
        scales = scales_at(problem, theta, width)
        if width <= max(1e-10 * scales.width, 50 * space.rounding(theta), 1e-16 * widest):
            yield theta, 0.0 if settled else math.inf
            return
        yield theta, max(width / scales.spread, 1e-5)
        width /= SHARPENING


def _typical_miss(problem: Problem, theta: Array) -> float:
    """How far from their kinks the rows typically are, not counting those that sit on one."""
    block = problem.rows.sample(1000)
    loss, slope = problem.cost(gradfit.linear(block, theta), block.y, block.side)
    missed = (loss != 0) & (slope != 0)
    return float(np.median(np.abs(loss[missed] / slope[missed]))) if missed.any() else 1.0
