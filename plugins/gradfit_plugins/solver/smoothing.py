"""Costs with kinks, by continuation: smooth the cost, solve, and shrink the smoothing width."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import attrs
import numpy as np

import gradfit
from gradfit import Array, Block, Cost, Point, Problem
from gradfit.numerics import Scales, affine_transposed, norm, scales_at, search_line
from gradfit_plugins.solver.dense_step import WhitenedSpace
from gradfit_plugins.solver.newton import NewtonSearch
from gradfit_plugins.solver.space import Space
from gradfit_plugins.solver.wide_step import WideSpace

WIDTH_RATIO = 8.0
# The rows near a kink are gathered in memory, up to this many numbers.
MAX_NEAR_CELLS = 4_000_000


@attrs.frozen
class _Smoothed:
    """A cost averaged over z ± width. Slope and curvature are exact; the loss is approximate."""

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


class _SmoothedSearch(NewtonSearch):
    """The Hessian is valid only within the width, and the loss too inexact for a line search."""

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
            cost_error=2 * self.scales.width * self.scales.slope,
        )

    def settle(self) -> bool:
        """Go to the optimum, and say whether it was reached."""
        scales, size = self.scales, min(self.point.theta.size, 1000)
        # A wide step is damped, so it is short in a direction that only a weak ridge curves.
        doubted = 2 * size if self.problem.penalties and isinstance(self.space, WideSpace) else 0
        for steps in range(100 + 10 * size):
            if self.gradient_size <= 1e-14 * scales.slope:
                return True
            proposed = self.length
            moved = self.moved if self.advance() else 0.0
            # At a width near rounding error, the gradient is unreliable.
            rounding = 4 * self.space.rounding(self.point.theta)
            # Lengths are averaged over all rows, and one level's coefficient moves only a few.
            close = 1e-2 * scales.width / math.sqrt(self.point.theta.size) + rounding
            small = self.gradient_size <= 1e-7 * scales.slope + 10 * rounding * self.hessian.largest
            trusted = small or steps >= doubted
            if moved <= rounding or (trusted and max(proposed, moved) <= close):
                return self.gradient_size <= 10 * close * self.hessian.largest + 1e-9 * scales.slope
        return False


def smoothing_path(space: Space, theta: Array) -> Iterator[tuple[Array, float]]:
    """Yield θ for shrinking widths, with how far it may be from the optimum: 0 at the last."""
    problem = space.problem
    distances = functools.partial(_kink_distances, problem.cost, theta)
    sample = distances(problem.rows.sample(1000))
    typical = float(np.median(sample)) if len(sample) else 1.0
    typical = 2 * max(typical, 1e-3 * scales_at(problem, theta).spread)
    # Most rows may be within rounding of a kink, as tied targets are after a constant fit.
    farthest = float(problem.rows.sweep(lambda block: distances(block).max(initial=0), max))
    widest = farthest / 100 if 1e5 * typical < farthest < math.inf else typical
    stages = _continuation(space, theta, widest, 1e-16 * typical)
    may_preprocess = isinstance(space, WhitenedSpace) and not problem.penalties
    for smoothed, remaining, width in stages:
        yield smoothed, remaining
        if (
            may_preprocess
            and typical / 1000 < width < typical / 2
            and (exact := _by_preprocessing(space, smoothed, width)) is not None
        ):
            yield exact, 0.0
            return


def _continuation(
    space: Space, theta: Array, width: float, narrowest: float, like: Problem | None = None
) -> Iterator[tuple[Array, float, float]]:
    """Yield θ, distance and width at each stage. Scales come from the problem `like`, if given.

    Smoothing of width h moves the optimum by about h, along a path that is linear for small h.
    """
    problem, widest, drift, before = space.problem, width, None, width
    scales = scales_at(like or problem, theta)
    while True:
        start = theta
        if drift is not None:
            start = theta + drift * (width - before)
            if problem.penalties and not problem.penalty.smooth_only:
                start = space.enter(np.where(theta * start > 0, start, 0.0))
        smoothed = space.on(attrs.evolve(problem, cost=Cost(_Smoothed(problem.cost, width))))
        search = _SmoothedSearch(smoothed, start, scales._replace(width=width))
        settled = search.settle()
        space.kept = smoothed.kept
        drift = None if width == widest else (search.point.theta - theta) / (width - before)
        theta, before = search.point.theta, width
        scales = scales if like else scales_at(problem, theta, scales.width)
        least = max(1e-10 * scales.width, 50 * space.rounding(theta), narrowest)
        if width <= least or (like and not settled):
            yield theta, 0.0 if settled else math.inf, width
            return
        yield theta, max(width / scales.spread, 1e-5), width
        # Once the line predicts a stage, no more rows are crossing kinks, so stages can be skipped.
        straight = drift is not None and norm(smoothed.coordinates(theta - start)) < 1e-6 * width
        width /= WIDTH_RATIO
        # A width above the residuals, as an outlier sets at first, also gives a line.
        if straight and settled and width < scales.width / 1000:
            width = min(width, max(width / WIDTH_RATIO**4, least / 2))


def _by_preprocessing(space: Space, theta: Array, width: float) -> Array | None:
    """The optimum by Portnoy and Koenker's (1997) preprocessing, or None if that fails.

    Only the rows near a kink are kept. Where the loss is piecewise linear, the others add up to
    one linear term, as long as none of them crosses a kink.
    """
    problem, margin = space.problem, width / 3
    cost, rows = problem.cost, problem.rows
    share = _slopes_and_nearness(cost, theta, margin, rows.sample(1000))[1].mean()
    if not (share < 0.15 and 20 * len(theta) < share * rows.count < MAX_NEAR_CELLS / len(theta)):
        return None
    blocks, gradient = rows.sweep(functools.partial(_split_rows, cost, theta, margin))
    near = gradfit.Rows.of(*blocks)
    rest = gradfit.Plugin(_LinearTerm(gradient / near.total_weight))
    design = gradfit.Design((), (), problem.design.features, problem.design.intercept)
    few = attrs.evolve(problem, inputs=near, design=design, penalties=[rest])
    stages = _continuation(space.on(few), theta, width / WIDTH_RATIO, 1e-17 * width, problem)
    *_, (found, remaining, _) = stages
    crossed = remaining or rows.sweep(functools.partial(_crossings, cost, theta, margin, found))
    return None if crossed else found


@attrs.frozen(eq=False)
class _LinearTerm:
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


def _split_rows(cost: Cost, theta: Array, margin: float, block: Block) -> tuple[list[Block], Array]:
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


def _kink_distances(cost: Cost, theta: Array, block: Block) -> Array:
    """How far from their kinks the rows are, leaving out those that sit on one."""
    loss, slope = cost(gradfit.linear(block, theta), block.y, block.side)
    off_kink = (loss != 0) & (slope != 0)
    return np.asarray(np.abs(loss[off_kink] / slope[off_kink]))
