"""The natural scales of a problem, from a few rows."""

import math
from typing import NamedTuple

import numpy as np

from gradfit.core.blocks import Block, linear
from gradfit.core.cost import Cost
from gradfit.core.problem import Problem
from gradfit.core.values import Array

EPSILON = float(np.finfo(np.float64).eps)
SCALE_ROWS = 256


class Scales(NamedTuple):
    """Sizes at one θ, which make tolerances independent of the data's units.

    Attributes:
        spread: The standard deviation of the fitted values z, but at least 1% of `reach`.
        size: Their root mean square.
        slope: The mean size of the cost's slope, weighted if that makes it less.
        reach: The distance in z over which slopes change by about their own size.
    """

    spread: float
    size: float
    slope: float
    reach: float


def scales_at(problem: Problem, theta: Array, guess: float = 1.0) -> Scales:
    """The scales at θ, from a small sample. A `guess` near `reach` saves time."""
    rows = problem.rows
    if (key := ("scale sample", rows)) not in problem.cache:
        problem.cache[key] = rows.sample(SCALE_ROWS)
    block: Block = problem.cache[key]
    with np.errstate(all="ignore"):
        z = linear(block, theta)
        size = _root_mean_square(z)
        slope, reach = slope_and_reach(problem.cost, z, block.y, guess, 64 * EPSILON * size)
        if block.weight is not None:  # a row of next to no weight may be left with any slope
            sizes = np.abs(problem.cost(z, block.y)[1])
            slope = min(slope, float(np.mean(block.total(sizes)) / block.weight.sum()))
        spread = _root_mean_square(z - z.sum(axis=0) / len(z))
    return Scales(max(spread, reach / 100), size, slope, reach)


def _root_mean_square(values: Array) -> float:
    largest = float(np.abs(values).max())
    scaled = values.ravel() / (largest or 1.0)
    return largest * math.sqrt(scaled @ scaled / len(scaled))


def slope_and_reach(
    cost: Cost, z: Array, y: Array, guess: float, least: float
) -> tuple[float, float]:
    """The mean size of the slopes, and the least power of 2 over which they change by half that."""
    if z.ndim == 2:  # class scores are log odds, whose unit is fixed
        return float(np.abs(cost(z, y)[1]).mean()), 1.0

    def try_widths(*exponents: int) -> tuple[float, list[bool]]:
        moves = [0.0, *(side * 2.0**k for side in (1, -1) for k in exponents)]
        at = np.add.outer(moves, z)
        slopes = cost(at.ravel(), np.concatenate([y] * len(moves)))[1].reshape(at.shape)
        total = float(np.abs(slopes[0]).sum())
        change = np.abs(slopes[1 : len(exponents) + 1] - slopes[len(exponents) + 1 :]).sum(axis=1)
        return total / len(z), [not value < total / 2 for value in change.tolist()]

    long = int(math.log2(guess))
    short = long - 1
    slope, (short_is_enough, long_is_enough) = try_widths(short, long)
    if not 0 < slope < np.inf:
        return 0.0, max(least, 1e-300)
    if short_is_enough or not long_is_enough:  # gallop to a bracket of exponents, then halve it
        upward = not long_is_enough
        for leap in (1 << k for k in range(11)):
            short, long = (
                (long, min(long + leap, 1000)) if upward else (max(short - leap, -1000), short)
            )
            if try_widths(long if upward else short)[1] == [upward]:
                break
        else:
            return slope, guess
    while long - short > 1:
        middle = (short + long) // 2
        short, long = (short, middle) if try_widths(middle)[1][0] else (middle, long)
    return slope, max(float(2.0**long), least)
