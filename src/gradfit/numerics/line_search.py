"""The line search that update rules share."""

import math
from collections.abc import Callable

import numpy as np

from gradfit.core.values import Array, Point

MAX_TRIALS = 60


def search_line(
    evaluate: Callable[[Array], Point],
    start: Point,
    direction: Array,
    *,
    absolute_penalty: Array | None = None,
    flatten_to: float = 0.5,
    cost_scale: float = 0.0,
) -> Point | None:
    """A lower point along `direction`, trying a whole step first, or None if there is none.

    Args:
        absolute_penalty: The problem's, if any. The step is then never lengthened, so that it can
            end on exact zeros.
        flatten_to: Accept a point whose slope is at most this share of the starting one.
        cost_scale: The size of the terms in the cost. Changes far below it are lost in rounding,
            so slopes alone judge them. Infinity leaves everything to the slopes.
    """

    def slope_at(point: Point, side: int) -> float:
        slope = float(np.vdot(point.smooth_gradient, direction))
        if absolute_penalty is None:
            return slope
        heading = np.where(point.theta == 0, side * np.sign(direction), np.sign(point.theta))
        return slope + float(np.vdot(absolute_penalty * heading, direction))

    first = slope_at(start, 1)
    if not first < 0:
        return None
    blur = 1e-7 * (abs(start.cost) + cost_scale)
    best, step = None, 1.0
    low, low_slope, high, high_slope = 0.0, first, math.inf, math.nan
    for trial in range(MAX_TRIALS):
        theta = start.theta + step * direction
        if trial and np.array_equal(theta, start.theta):
            break
        point = evaluate(theta)
        slope, gain = slope_at(point, -1), start.cost - point.cost
        lower = gain >= -1e-4 * step * first or (-step * first < blur and gain > -blur)
        if lower and abs(slope) <= -flatten_to * first:
            return point
        if lower and slope < 0:
            best, low, low_slope = point, step, slope
            if step == 1 and absolute_penalty is not None:
                break
        else:
            high, high_slope = step, slope
        if high == math.inf:
            step *= 4 if slope <= first else min(4, max(1.5, first / (first - slope)))
        elif high - low < 1e-3 * low:
            break
        else:
            share = low_slope / (low_slope - high_slope) if high_slope > 0 else 0.1
            bisect = trial % 3 == 2 and low > 0  # secants alone can creep along one end
            step = low + (high - low) * (0.5 if bisect else min(0.9, max(0.1, share)))
    return best
