"""The rows whose loss keeps falling for ever, which can leave a fit with no optimum."""

import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from gradfit.core.blocks import Block
from gradfit.core.cost import NO_SIDE, Cost
from gradfit.core.matrix import Positions
from gradfit.core.values import Array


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
