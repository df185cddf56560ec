"""The lowest point of a quadratic plus absolute values, by an active-set method."""

import numpy as np

from gradfit import Array


def lasso_target(hessian: Array, gradient: Array, start: Array, factor: Array) -> Array:
    """Minimise g·d + dᵀHd / 2 + Σ factor·|start + d|, and return start + d with exact zeros.

    With the signs fixed this is a linear system. Each round solves it on the active coefficients,
    and drops those that would cross zero or adds those that pull harder than their penalty.
    """
    point, free = start.copy(), factor == 0
    sign = np.sign(point) * ~free
    solved, batch = False, 16
    for _ in range(50 + 20 * len(start)):
        moved = np.flatnonzero(point != start)
        slope = gradient + (point - start)[moved] @ hessian[moved]
        added = np.zeros(0, dtype=np.intp)
        if solved:
            excess = np.where(free | (sign != 0), 0.0, np.abs(slope) - factor * (1 + 1e-11))
            added = np.argsort(-excess)[: min(batch, np.count_nonzero(excess > 0))]
            if not len(added):
                break
            sign[added] = -np.sign(slope[added])
        while True:
            active = np.flatnonzero(free | (sign != 0))
            move = np.zeros(len(point))
            pull = (slope + factor * sign)[active]
            move[active] = -np.linalg.solve(hessian[np.ix_(active, active)], pull)
            backward = move[added] * sign[added] <= 0
            if not backward.any():
                break
            if len(added) == 1:  # its pull was only rounding
                return point
            # Taken alone, the hardest puller is sure to move the right way.
            backward[0] &= not backward[1:].any()
            backward = np.arange(len(added)) > 0 if backward[0] else backward
            sign[added[backward]], added = 0, added[~backward]
        crossing = (point + move) * sign < 0
        solved = not crossing.any()
        point = (
            point + move if solved else _stop_at_zeros(hessian, slope, factor, point, move, sign)
        )
        sign = np.sign(point) * ~free
        batch = 2 * batch if solved else batch
    return point


def _stop_at_zeros(
    hessian: Array, slope: Array, factor: Array, point: Array, move: Array, sign: Array
) -> Array:
    """Go to the first zero crossing or, if that is lower, all the way with every crossing at 0."""
    crossing = (point + move) * sign < 0
    share = np.where(crossing, point / np.where(crossing, -move, 1.0), np.inf)
    first = np.where(share <= share.min(), 0.0, point + share.min() * move)
    whole = np.where(crossing, 0.0, point + move)

    def change(target: Array) -> float:
        gap = target - point
        return float(gap @ (slope + factor * sign + hessian @ gap / 2))

    return min(first, whole, key=change)
