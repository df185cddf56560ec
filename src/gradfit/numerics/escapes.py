"""The rows whose loss keeps falling for ever, which can leave a fit with no optimum."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradfit.core.blocks import Block
from gradfit.core.cost import NO_SIDE, Cost
from gradfit.core.matrix import Positions
from gradfit.core.values import Array

# How fast some rows' losses fall, at these distances along their direction of escape.
Descent = Callable[[Any], Array]

# In log odds or logs, a slope has faded by the first distance and is not yet rounded to 0 by the
# second. At the third, an exponential is about to overflow.
FADED, STILL_THERE, LAST_FINITE = 20.0, 30.0, 700.0
# A slope has faded once it is this share of what it was.
TINY = 1e-6


@np.errstate(all="ignore")
def escape_directions(cost: Cost, block: Block) -> Array:
    """For each row: 1 or −1 if its loss keeps falling for ever as z goes that way, and else 0.

    Under the logistic cost a 1 escapes upwards. A 0 escapes downwards, as a count of 0 does.
    """
    # Without side columns, rows with the same target behave alike.
    sides = block.side if cost.traits.side_columns else NO_SIDE
    y = block.y if sides else np.unique(block.y)

    def descent(way: int, origin: Array, rows: Positions, distance: Any) -> Array:
        side = {name: values[rows] for name, values in sides.items()}
        return -way * cost(origin[rows] + way * distance, y[rows], side)[1]

    ways, zero = np.zeros(len(y)), np.zeros(len(y))
    for way in (1, -1):
        rows = np.flatnonzero(descent(way, zero, np.arange(len(y)), 0.0) >= 0)
        rows = rows[~(descent(way, zero, rows, 1e100) < 0)] if len(rows) else rows
        # A censored row's slope fades near its target or the log of it, which may be far from 0.
        for origin in (zero, y, np.log(np.where(y > 0, y, 1.0))):
            if len(rows := rows[ways[rows] == 0]):
                ways[rows[_is_asymptotic(functools.partial(descent, way, origin, rows))]] = way
    return ways if sides else np.isin(block.y, y[ways > 0]) * 1.0 - np.isin(block.y, y[ways < 0])


def _is_asymptotic(descent: Descent) -> NDArray[np.bool_]:
    """Whether each descent gets tiny but stays positive. A hinge's reaches 0; others reverse."""
    first = descent(0.0)
    possible = (first > 0) & (first < np.inf) & ~(descent(1e100) > 1e-30 * first)
    possible &= ~(descent(LAST_FINITE) < 0)
    fades = (descent(FADED) < TINY * first) & (descent(STILL_THERE) > 0)
    if (possible & ~fades).any():  # z may have other units
        small, tiny = _crossing(descent, TINY**0.5 * first)[0], _crossing(descent, TINY * first)[1]
        goes_on = descent(tiny + (tiny - small) / 2) > 0
        for doublings in range(1, 12):
            goes_on &= ~(descent(tiny * 2**doublings) < 0)
        fades |= goes_on
    return np.asarray(possible & fades)


def _crossing(descent: Descent, level: Array) -> Array:
    """Two distances, 1% apart and from 1e-100 to 1e100, that bracket where a descent is `level`."""
    low, high = np.full((2, len(level)), [[-100.0], [100.0]])
    for _ in range(16):
        above = descent(10 ** (middle := (low + high) / 2)) > level
        low, high = np.where(above, middle, low), np.where(above, high, middle)
    return np.asarray(10 ** np.array([low, high]))
