"""Costs with kinks: round the kinks off, solve, and sharpen them again until nothing is left."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import attrs
import numpy as np

import gradfit
from gradfit import Array, Block, Cost, Point, Problem
from gradfit.numerics import Scales, affine_transposed, scales_at, search_line
from gradfit_plugins.solver.dense_step import WhitenedSpace
from gradfit_plugins.solver.newton import NewtonSearch
from gradfit_plugins.solver.space import Space

SHARPENING = 8.0
# The rows near a kink are gathered in memory, up to this many numbers.
MAX_LUMPED_CELLS = 4_000_000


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
            # At a width near rounding error, the gradient is unreliable.
            rounding = 4 * self.space.rounding(self.point.theta)
            # Lengths are averaged over all rows, and one level's coefficient moves only a few.
            close = 1e-2 * scales.width / math.sqrt(self.point.theta.size) + rounding
            if moved <= rounding or max(aimed, moved) <= close:
                return self.gradient_size <= 10 * close * self.hessian.largest + 1e-9 * scales.slope
        return False


def sharpen(space: Space, theta: Array) -> Iterator[tuple[Array, float]]:
    """Yield θ for ever narrower blurs, with how far it may be from the optimum: 0 at the last."""
    problem = space.problem
    widest = 2 * max(_typical_miss(problem, theta), 1e-3 * scales_at(problem, theta).spread)
    may_lump = isinstance(space, WhitenedSpace) and not problem.penalties
    for level, (blurred, remaining, width) in enumerate(_narrowing(space, theta, widest)):
        yield blurred, remaining
        if (
            may_lump
            and level in (1, 2, 3)
            and (exact := _by_lumping(space, blurred, width)) is not None
        ):
            yield exact, 0.0
            return


def _narrowing(
    space: Space, theta: Array, width: float, like: Problem | None = None
) -> Iterator[tuple[Array, float, float]]:
    """Each blur's θ, distance and width. Scales come from the problem `like` this one, if given.

    A blur of width h moves the optimum by about h, along a path that ends as a straight line.
    """
    problem, widest, earlier = space.problem, width, None
    scales = scales_at(like or problem, theta)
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
        scales = scales if like else scales_at(problem, theta, width)
        last = width <= max(1e-10 * scales.width, 50 * space.rounding(theta), 1e-16 * widest)
        if last or (like and not settled):
            yield theta, 0.0 if settled else math.inf, width
            return
        yield theta, max(width / scales.spread, 1e-5), width
        width /= SHARPENING


def _by_lumping(space: Space, theta: Array, width: float) -> Array | None:
    """The optimum from the rows near a kink alone, if that works (Portnoy and Koenker, 1997).

    Where the loss is straight between kinks, the other rows add up to one straight term for as
    long as none of them crosses a kink.
    """
    problem, margin = space.problem, width / 3
    cost, rows = problem.cost, problem.rows
    share = _slopes_and_nearness(cost, theta, margin, rows.sample(1000))[1].mean()
    if not (share < 0.15 and 20 * len(theta) < share * rows.count < MAX_LUMPED_CELLS / len(theta)):
        return None
    blocks, gradient = rows.sweep(functools.partial(_lump, cost, theta, margin))
    near = gradfit.Rows.of(*blocks)
    rest = gradfit.Plugin(_Straight(gradient / near.total_weight))
    design = gradfit.Design((), (), problem.design.features, problem.design.intercept)
    few = attrs.evolve(problem, inputs=near, design=design, penalties=[rest])
    *_, (found, remaining, _) = _narrowing(space.on(few), theta, width / SHARPENING, problem)
    crossed = remaining or rows.sweep(functools.partial(_crossings, cost, theta, margin, found))
    return None if crossed else found


@attrs.frozen(eq=False)
class _Straight:
    gradient: Array

    @gradfit.hookimpl
    def row_penalty(self, theta: Array) -> tuple[float, Array]:
        return float(self.gradient @ theta), self.gradient


def _slopes_and_nearness(
    cost: Cost, theta: Array, margin: float, block: Block
) -> tuple[Array, Any]:
    z = gradfit.linear(block, theta)
    below, above = (cost(z + move, block.y, block.side)[1] for move in (-margin, margin))
    return below, below != above


def _lump(cost: Cost, theta: Array, margin: float, block: Block) -> tuple[list[Block], Array]:
    slope, near = _slopes_and_nearness(cost, theta, margin, block)
    intercept = len(theta) > block.matrix.shape[1]
    return [block.pick(near)], affine_transposed(
        block.matrix, block.weigh(slope * ~near), intercept
    )


def _crossings(cost: Cost, theta: Array, margin: float, found: Array, block: Block) -> int:
    slope, near = _slopes_and_nearness(cost, theta, margin, block)
    return int(
        ((cost(gradfit.linear(block, found), block.y, block.side)[1] != slope) & ~near).sum()
    )


def _typical_miss(problem: Problem, theta: Array) -> float:
    """How far from their kinks the rows typically are, not counting those that sit on one."""
    block = problem.rows.sample(1000)
    loss, slope = problem.cost(gradfit.linear(block, theta), block.y, block.side)
    missed = (loss != 0) & (slope != 0)
    return float(np.median(np.abs(loss[missed] / slope[missed]))) if missed.any() else 1.0
