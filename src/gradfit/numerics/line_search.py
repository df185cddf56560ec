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
    proximal: tuple[Array, float] | None = None,
    flatten_to: float = 0.5,
    cost_scale: float = 0.0,
    cost_error: float = 0.0,
) -> Point | None:
    """A lower point along `direction`, trying a whole step first, or None if there is none.

    Args:
        proximal: Under a nonsmooth penalty, where a whole step ends and the penalty's slope there.
            The step is then never lengthened, so that it can end on exact zeros or bounds.
        flatten_to: Accept a point whose slope is at most this share of the starting one.
        cost_scale: The size of the terms in the cost. Changes far below it are lost in rounding,
            so only slopes are compared there.
        cost_error: How wrong the cost may be, if it is approximate. Slopes then decide, except
            that a step past the minimum may not raise the cost by more than this.
    """
    end, added = proximal or (None, 0.0)
    first = float(np.vdot(start.smooth_gradient, direction)) + added
    if not first < 0:
        return None
    noise = 1e-7 * (abs(start.cost) + cost_scale)
    best, step = None, 1.0
    low, low_slope, high, high_slope = 0.0, first, math.inf, math.nan
    for trial in range(MAX_TRIALS):
        theta = start.theta + step * direction if trial or end is None else end
        if trial and np.array_equal(theta, start.theta):
            break
        point = evaluate(theta)
        slope, gain = (
            float(np.vdot(point.smooth_gradient, direction)) + added,
            start.cost - point.cost,
        )
        lower = gain >= -1e-4 * step * first or (-step * first < noise and gain > -noise)
        if cost_error:
            lower = slope < 0 or gain > -cost_error - noise
        if lower and abs(slope) <= -flatten_to * first:
            return point
        if lower and slope < 0:
            best, low, low_slope = point, step, slope
            if step == 1 and proximal:
                break
        else:
            high, high_slope = step, slope
        if high == math.inf:
            step *= 4 if slope <= first else min(4, max(1.5, first / (first - slope)))
        elif high - low < 1e-3 * low:
            break
        else:
            share = low_slope / (low_slope - high_slope) if high_slope > 0 else 0.1
            bisect = trial % 3 == 2 and low > 0  # regula falsi alone can stall at one end
            step = low + (high - low) * (0.5 if bisect else min(0.9, max(0.1, share)))
    return best
