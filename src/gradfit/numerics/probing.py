"""What a few rows reveal about a cost: its scale, its kinks, and whether its claims are true."""

import math
from typing import NamedTuple

import numpy as np

from gradfit.core.blocks import Block
from gradfit.core.cost import Cost
from gradfit.core.design import linear
from gradfit.core.errors import InputError
from gradfit.core.problem import Problem
from gradfit.core.values import Array

EPSILON = float(np.finfo(np.float64).eps)
SCALE_ROWS, CHECK_ROWS = 256, 24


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
        slope, reach = _slope_and_reach(problem.cost, z, block.y, guess, 64 * EPSILON * size)
        spread = _root_mean_square(z - z.sum(axis=0) / len(z))
    return Scales(max(spread, reach / 100), size, slope, reach)


def _root_mean_square(values: Array) -> float:
    largest = float(np.abs(values).max())
    scaled = values.ravel() / (largest or 1.0)
    return largest * math.sqrt(scaled @ scaled / len(scaled))


def _slope_and_reach(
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


def examine_cost(problem: Problem) -> bool:
    """Refuse a cost whose slope or claims are wrong, and say whether it is smooth."""
    cost, y = problem.cost, problem.inputs.sample(CHECK_ROWS).y
    with np.errstate(all="ignore"):
        zero = np.zeros((len(y), *problem.shape[1:]))
        reach = _slope_and_reach(cost, zero, y, 1.0, 0.0)[1]
        z, y, width = _probes(cost, zero, y, reach if reach > 1e-300 else 1.0)
        for direction in np.eye(z.shape[1]) if z.ndim == 2 else [np.array(1.0)]:
            _check_slope(cost, z, y, width, direction)
        if cost.traits.quadratic:
            _check_quadratic(cost, z, y, width)
        if cost.traits.smooth is not None:
            return cost.traits.smooth
        return z.ndim == 2 or not _has_kink(cost, z, y, width)


def _probes(cost: Cost, zero: Array, y: Array, reach: float) -> tuple[Array, Array, float]:
    """Values of z on both sides of zero and, for a cost that compares z with y, of the target."""
    centres = [zero]
    if zero.ndim == 1 and cost(y.copy(), y)[0].sum() <= cost(zero, y)[0].sum():
        centres.append(y)
    wobble = 1 + 0.4 * np.sin(np.arange(zero.size) * 2.4).reshape(zero.shape)
    moves = [size * reach * wobble for size in (-2.5, -0.6, -0.02, 0.02, 0.6, 2.5)]
    z = np.concatenate([centre + move for centre in centres for move in moves])
    return z, np.tile(y, len(z) // len(y)), reach


def _check_slope(cost: Cost, z: Array, y: Array, reach: float, direction: Array) -> None:
    """By the mean value theorem, kinks included, a secant lies among the slopes along it."""
    wrong = np.ones(len(y), dtype=bool)
    for width in (1e-4 * reach, 1e-3 * reach, 1e-6 * reach):
        nudge = width * direction
        loss, slope = cost(np.concatenate([z - nudge, z, z + nudge]), np.tile(y, 3))
        loss, slope = loss.reshape(3, -1), np.dot(slope, direction).reshape(3, -1)
        secant = (loss[2] - loss[0]) / (2 * width)
        typical = np.sort(np.abs(slope[1]))[len(y) // 2]
        rounding = (
            1e3 * EPSILON * (np.abs(loss[1]) + np.abs(slope[1]) * np.abs(np.dot(z, direction)))
        )
        slack = 1e-5 * (np.abs(secant) + typical) + rounding / width
        wrong &= (secant < slope.min(axis=0) - slack) | (secant > slope.max(axis=0) + slack)
        if not wrong.any():
            return
    at = int(wrong.argmax())
    raise InputError(
        f"{cost.plugin.name}.pointwise_cost returns a slope that is not the derivative of its "
        f"loss: at z = {np.dot(z[at], direction):.6g}, y = {y[at]:.6g} it gives "
        f"{slope[1, at]:.6g}, and finite differences give {secant[at]:.6g}."
    )


def _check_quadratic(cost: Cost, z: Array, y: Array, reach: float) -> None:
    for width in (reach, 1e6 * reach):
        below, at, above = (cost(z + shift, y)[1] for shift in (-width, 0.0, 2 * width))
        left, right = at - below, (above - at) / 2
        if z.ndim == 2 or not (np.abs(left - right) <= 1e-9 * (np.abs(left) + np.abs(at))).all():
            raise InputError(
                f"{cost.plugin.name} claims to be quadratic, but its slope is not linear in z."
            )


def _has_kink(cost: Cost, z: Array, y: Array, reach: float) -> bool:
    """Chase the steeper half of an interval. Only a jump stays large as the interval vanishes."""
    low, high = z - reach, z + reach
    at_low, at_high = cost(low, y)[1], cost(high, y)[1]
    whole = np.abs(at_high - at_low)
    for _ in range(36):
        middle = (low + high) / 2
        at_middle = cost(middle, y)[1]
        left = np.abs(at_middle - at_low) > np.abs(at_high - at_middle)
        low, at_low = np.where(left, low, middle), np.where(left, at_low, at_middle)
        high, at_high = np.where(left, middle, high), np.where(left, at_middle, at_high)
    typical = np.nanmedian(np.abs(at_low))
    return bool((np.abs(at_high - at_low) > 1e-3 * whole + 1e-9 * typical).any())
