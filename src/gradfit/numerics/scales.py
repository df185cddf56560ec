"""The natural scales of a problem, from a few rows."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradfit.core.blocks import Block, linear
from gradfit.core.cost import NO_SIDE, Cost, Side
from gradfit.core.matrix import Positions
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
    if short_is_enough or not long_is_enough:  # gallop to a bracket of exponents, then halve it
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


def escape_directions(cost: Cost, block: Block) -> Array:
    """For each row: 1 or −1 if its loss keeps falling for ever as z goes that way, and else 0.

    Under the logistic cost a 1 escapes upwards. A 0 escapes downwards, as a count of 0 does.
    """
    # Without side columns, rows with the same target behave alike.
    sides = block.side if cost.traits.side_columns else NO_SIDE
    y = block.y if sides else np.unique(block.y)

    def falling(way: int, origin: Array, rows: Positions, distance: Array | float) -> Array:
        side = {name: values[rows] for name, values in sides.items()}
        return -way * cost(origin[rows] + way * distance, y[rows], side)[1]

    ways, every, zero = np.zeros(len(y)), np.arange(len(y)), np.zeros(len(y))
    with np.errstate(all="ignore"):
        for way in (1, -1):
            at_zero, at_target = (falling(way, start, every, 0.0) for start in (zero, y))
            # A censored row's slope fades near its target, which may be far from 0.
            moved = (at_target > 0) & (at_zero >= 0)
            along = functools.partial(falling, way, np.where(moved, y, 0.0))
            first = np.where(moved, at_target, at_zero)
            if len(rows := np.flatnonzero(first > 0)):
                far = along(rows, 1e100)
                rows = rows[~((far < 0) | (far > 1e-30 * first[rows]))]
            if len(rows):
                ways[rows[_fades(functools.partial(along, rows), first[rows])]] = way
    return ways if sides else np.isin(block.y, y[ways > 0]) * 1.0 - np.isin(block.y, y[ways < 0])


def _fades(slope: Callable[[Array | float], Array], first: Array) -> NDArray[np.bool_]:
    """Whether each slope gets tiny with distance, and yet stays above 0, as a hinge's does not."""
    if (usual := (slope(20.0) < 1e-6 * first) & (slope(30.0) > 0)).all():
        return usual

    def distance_to(share: float) -> Array:
        """Two distances between which each slope falls below this share, in any units."""
        low, high = np.full((2, len(first)), [[-330.0], [330.0]])
        for _ in range(16):
            above = slope(np.exp2(middle := (low + high) / 2)) > share * first
            low, high = np.where(above, middle, low), np.where(above, high, middle)
        return np.exp2([low, high])

    small, tiny = distance_to(1e-3)[0], distance_to(1e-6)[1]
    return np.asarray(usual | (slope(tiny + (tiny - small) / 2) > 0))
