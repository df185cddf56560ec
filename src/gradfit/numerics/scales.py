"""The natural scales of a problem, from a few rows."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from gradfit.core.blocks import Block, linear
from gradfit.core.cost import NO_SIDE, Cost, Side
from gradfit.core.problem import Problem
from gradfit.core.values import Array
from gradfit.numerics.dense import Dense
from gradfit.numerics.matrices import parts_of

EPSILON = float(np.finfo(np.float64).eps)
SCALE_ROWS = 255


class Scales(NamedTuple):
    """Sizes at one θ, which make tolerances independent of the data's units.

    Attributes:
        spread: The standard deviation of the fitted values z, but at least 1% of `width`.
        size: Their root mean square.
        slope: The mean size of the cost's slope, weighted if that makes it less.
        width: The distance in z over which slopes change by about their own size.
    """

    spread: float
    size: float
    slope: float
    width: float


@np.errstate(all="ignore")
def scales_at(problem: Problem, theta: Array, guess: float = 1.0) -> Scales:
    """The scales at θ, from a small sample. A `guess` near `width` saves time."""
    block, (cost, theta) = problem.rows.sample(SCALE_ROWS), problem.split(theta)
    z = linear(block, theta)
    root = math.sqrt(z.size)
    size, spread = norm(z) / root, norm(z - np.add.reduce(z) / len(z)) / root
    slope, width = slope_and_width(cost, z, block.y, guess, 64 * EPSILON * size, block.side)
    if block.weight is not None:  # a row of next to no weight may be left with any slope
        sizes = np.abs(cost(z, block.y, block.side)[1])
        slope = min(slope, float(np.mean(block.total(sizes)) / block.weight.sum()))
    return Scales(max(spread, width / 100), size, slope, width)


def column_sizes(problem: Problem) -> Array:
    """Each column's root mean square, after a 1 for any intercept."""
    # Penalties need the moments anyway. Without them, plain squares are quicker.
    size = None if problem.penalties else problem.memo(_root_mean_squares)
    if size is None or not ((size > 1e-140) & (size < 1e140)).all():
        size = np.hypot(*problem.rows.moments)
    return np.append([1.0] * problem.design.intercept, size)


def _root_mean_squares(problem: Problem) -> Array:
    def squares(block: Block) -> Array:
        sums, weight = np.empty(block.matrix.shape[1]), block.weigh(np.ones(len(block.y)))
        part: Any
        for part, at in parts_of(block.matrix):
            if isinstance(part, Dense):
                sums[at] = np.einsum("ij,ij->j", block.weigh(part.x), part.x)
            else:
                sums[at] = part.squared().rmatvec(weight)
        return sums

    return np.sqrt(problem.rows.sweep(squares) / problem.rows.total_weight)


def norm(values: Array) -> float:
    """The Euclidean length, safe from overflow and underflow."""
    if 1e-280 < (square := float(np.vdot(values, values))) < 1e280:
        return math.sqrt(square)
    return float(np.hypot.reduce(values.ravel(), initial=0.0))


def slope_and_width(
    cost: Cost, z: Array, y: Array, guess: float, least: float, side: Side = NO_SIDE
) -> tuple[float, float]:
    """The mean size of the slopes, and the least power of 2 over which they change by half that."""
    if cost.traits.z_unit or z.ndim == 2:  # class scores are log odds
        return float(np.abs(cost(z, y, side)[1]).sum()) / z.size, cost.traits.z_unit or 1.0

    def try_widths(*exponents: int) -> tuple[float, list[bool]]:
        moves = [0.0, *(way * 2.0**k for way in (1, -1) for k in exponents)]
        at = np.add.outer(moves, z)
        sides = {name: np.tile(values, len(moves)) for name, values in side.items()}
        slopes = cost(at.ravel(), np.concatenate([y] * len(moves)), sides)[1].reshape(at.shape)
        total = float(np.abs(slopes[0]).sum())
        change = np.abs(slopes[1 : len(exponents) + 1] - slopes[len(exponents) + 1 :]).sum(axis=1)
        return total / len(z), [not value < total / 2 for value in change.tolist()]

    long = int(math.log2(guess))
    short = long - 1
    slope, (short_is_enough, long_is_enough) = try_widths(short, long)
    if not 0 < slope < np.inf:
        return 0.0, max(least, 1e-300)
    if short_is_enough or not long_is_enough:  # bracket the exponent by doubling, then bisect
        upward, size = not long_is_enough, math.frexp(max(np.abs(y).max(), np.abs(z).max()))[1]
        for leap in (1 << k for k in range(11)):
            short, long = (long, long + leap) if upward else (max(short - leap, -1000), short)
            if long > min(size + 64, 1000):
                # A slope that fades far from the target changes only over a few of the exponents.
                every = range(max(size - 64, -1000), min(size + 65, 1000))
                found = next(itertools.compress(every, try_widths(*every)[1]), None)
                return slope, guess if found is None else max(2.0**found, least)
            if try_widths(long if upward else short)[1] == [upward]:
                break
        else:
            return slope, guess
    while long - short > 1:
        middle = (short + long) // 2
        short, long = (short, middle) if try_widths(middle)[1][0] else (middle, long)
    return slope, max(float(2.0**long), least)
