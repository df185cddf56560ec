"""The lowest point of a quadratic plus absolute values: exactly, or from products alone."""

from collections.abc import Callable

import numpy as np

from gradfit import Array

MAX_STEPS = 1_000


def lasso_target(hessian: Array, gradient: Array, start: Array, factor: Array) -> Array:
    """Minimise g·d + dᵀHd / 2 + Σ factor·|start + d|, and return start + d with exact zeros.

    With the signs fixed this is a linear system. Each round solves it on the active coefficients,
    and drops those that would cross zero or adds those that pull harder than their penalty.
    """
    point, slope, free = start.copy(), gradient, factor == 0
    limit, solved, batch = factor * (1 + 1e-11), False, 16
    for _ in range(50 + 20 * len(start)):
        sign, added = np.where(free, 0.0, np.sign(point)), np.zeros(0, np.intp)
        if solved:
            excess = np.abs(slope) - limit
            if not len(added := ((excess > 0) & ~free & (point == 0)).nonzero()[0]):
                break
            added = added[np.argsort(-excess[added])[:batch]]
            sign[added] = -np.sign(slope[added])
        pull = slope + factor * sign
        while True:
            active = np.logical_or(free, sign).nonzero()[0]
            rows, move = hessian.take(active, 0), np.zeros(len(point))
            own = rows.take(active, 1)
            move[active] = -np.linalg.solve(own, pull[active])
            if not len(added) or not (backward := move[added] * sign[added] <= 0).any():
                break
            if len(added) == 1:  # its pull was only rounding
                return point
            # Taken alone, the hardest puller is sure to move the right way.
            backward[0] &= not backward[1:].any()
            backward = np.arange(len(added)) > 0 if backward[0] else backward
            sign[added[backward]], added = 0, added[~backward]
        now, move, sign = point[active], move[active], sign[active]
        solved = ((now + move) * sign).min(initial=0) >= 0
        point[active] = now + move if solved else _stop_at_zeros(own, pull[active], now, move, sign)
        slope = slope + (point[active] - now) @ rows
        batch = 2 * batch if solved else batch
    return point


def _stop_at_zeros(hessian: Array, pull: Array, point: Array, move: Array, sign: Array) -> Array:
    """The lowest of the 1st, 2nd, 4th, ... crossing of 0 and the end. What crosses stays at 0."""
    crossing = (point + move) * sign < 0
    share = np.where(crossing, point / np.where(crossing, -move, 1.0), np.inf)
    ordered = np.sort(share[crossing])
    lengths = np.append(ordered[2 ** np.arange(len(ordered).bit_length()) - 1], 1.0)[:, None]
    targets = np.where(share <= lengths, 0.0, point + lengths * move)
    gaps = targets - point
    return np.asarray(targets[(gaps * (pull + gaps @ hessian / 2)).sum(axis=1).argmin()])


def approach_lasso_target(
    times: Callable[[Array], Array],
    diagonal: Array,
    factor: Array,
    gradient: Array,
    start: Array,
    tolerance: float,
) -> tuple[Array, Array, bool]:
    """Conjugate gradients towards `lasso_target`, in which whatever would cross 0 stops there.

    Any number of signs can change for the price of one product with the Hessian. It returns its
    last point, the quadratic's gradient there, and whether the objective's shrank by `tolerance`.
    """
    point, slope, held, floor = start, gradient, factor > 0, -factor
    heading, bent, curvature, goal = 0 * start, 0 * start, 1.0, None
    for _ in range(min(len(start), MAX_STEPS)):
        zero = point == 0
        pull = slope + factor * np.sign(point) - zero * np.minimum(np.maximum(slope, floor), factor)
        steepest = pull / diagonal
        size = pull.dot(steepest)
        goal = goal or tolerance**2 * size
        if not size > goal:
            return point, slope, True
        heading = max(steepest.dot(bent) / curvature, 0.0) * heading - steepest
        heading[zero & (heading * pull >= 0)] = 0.0
        if not (fall := -pull.dot(heading)) > 0:
            heading, fall = -steepest, size
        bent = times(heading)
        if not (curvature := heading.dot(bent)) > 0:
            break
        length = fall / curvature
        while True:
            target = point + length * heading
            if not len(crossing := (held & (target * point < 0)).nonzero()[0]):
                change = length * bent
                break
            target[crossing] = 0.0
            change = times(move := target - point)
            # Up to the first crossing, the objective is sure to fall.
            first = (-point[crossing] / heading[crossing]).min()
            if length <= first or move.dot(pull + change / 2) < 0:
                break
            length = max(length / 4, first)
        point, slope = target, slope + change
    return point, slope, False
