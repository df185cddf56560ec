"""The natural scales of a problem, from a few rows."""

import math
from typing import NamedTuple

import numpy as np

from gradfit.core.blocks import Block
from gradfit.core.cost import Cost
from gradfit.core.design import linear
from gradfit.core.problem import Problem
from gradfit.core.values import Array

EPSILON = float(np.finfo(np.float64).eps)
SCALE_ROWS = 256


class Scales(NamedTuple):
    """Sizes at one θ, which make tolerances independent of the data's units.

    Attributes:
        spread: The standard deviation of the fitted values z, but at least 1% of `reach`.
        size: Their root mean square.
        slope: The mean size of the cost's slope.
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
        spread = _root_mean_square(z - z.sum(axis=0) / len(z))
    return Scales(max(spread, reach / 100), size, slope, reach)


def _root_mean_square(values: Array) -> float:
    largest = float(np.abs(values).max())
    scaled = values.ravel() / (largest or 1.0)
    return largest * math.sqrt(scaled @ scaled / len(scaled))


def slope_and_reach(
    cost: Cost, z: Array, y: Array, guess: float, least: float
) -> tuple[float, float]:
    slope = float(np.abs(cost(z, y)[1]).sum()) / z.size
    if z.ndim == 2:  # class scores are log odds, whose unit is fixed
        return slope, 1.0
    twice = np.concatenate([y, y])

    def changes_enough(width: float) -> bool:
        slopes = cost(np.concatenate([z + width, z - width]), twice)[1]
        return not np.abs(slopes[: len(z)] - slopes[len(z) :]).sum() < 0.5 * slope * len(z)

    if not 0 < slope < np.inf:
        return 0.0, max(least, 1e-300)
    # Gallop from the guess to a bracket of exponents, then halve it.
    short = long = int(np.log2(guess))
    upward = not changes_enough(2.0**long)
    for leap in (1 << k for k in range(11)):
        short, long = (
            (long, min(long + leap, 1000)) if upward else (max(short - leap, -1000), short)
        )
        if changes_enough(2.0**long if upward else 2.0**short) == upward:
            break
    else:
        return slope, guess
    while long - short > 1:
        middle = (short + long) // 2
        short, long = (short, middle) if changes_enough(2.0**middle) else (middle, long)
    return slope, max(float(2.0**long), least)
