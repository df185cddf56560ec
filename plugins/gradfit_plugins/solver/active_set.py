"""Minimise a quadratic plus an L1 penalty: by an active-set method, or matrix-free."""

from collections.abc import Callable

import numpy as np

from gradfit import Array

MAX_STEPS = 1_000


def lasso_target(hessian: Array, gradient: Array, start: Array, factor: Array) -> Array:
    """Minimise g·d + dᵀHd / 2 + Σ factor·|start + d|, and return start + d with exact zeros.

    With the signs fixed this is a linear system. Each round solves it on the active coefficients,
    and drops those that would cross zero or adds those whose gradient exceeds their penalty.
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
        grad = slope + factor * sign
        while True:
            active = np.logical_or(free, sign).nonzero()[0]
            rows, move = hessian.take(active, 0), np.zeros(len(point))
            own = rows.take(active, 1)
            move[active] = -np.linalg.solve(own, grad[active])
            if not len(added) or not (backward := move[added] * sign[added] <= 0).any():
                break
            if len(added) == 1:  # its violation was only rounding
                return point
            # Added alone, the largest violator is sure to move in the direction of its sign.
            backward[0] &= not backward[1:].any()
            backward = np.arange(len(added)) > 0 if backward[0] else backward
            sign[added[backward]], added = 0, added[~backward]
        now, move, sign = point[active], move[active], sign[active]
        solved = ((now + move) * sign).min(initial=0) >= 0
        point[active] = now + move if solved else _stop_at_zeros(own, grad[active], now, move, sign)
        slope = slope + (point[active] - now) @ rows
        batch = 2 * batch if solved else batch
    return point


def _stop_at_zeros(hessian: Array, grad: Array, point: Array, move: Array, sign: Array) -> Array:
    """Projected line search over the 1st, 2nd, 4th, ... zero crossing and the full step."""
    crossing = (point + move) * sign < 0
    share = np.where(crossing, point / np.where(crossing, -move, 1.0), np.inf)
    ordered = np.sort(share[crossing])
    lengths = np.append(ordered[2 ** np.arange(len(ordered).bit_length()) - 1], 1.0)[:, None]
    targets = np.where(share <= lengths, 0.0, point + lengths * move)
    gaps = targets - point
    return np.asarray(targets[(gaps * (grad + gaps @ hessian / 2)).sum(axis=1).argmin()])


def approach_lasso_target(
    times: Callable[[Array], Array],
    diagonal: Array,
    factor: Array,
    gradient: Array,
    start: Array,
    tolerance: float,
) -> tuple[Array, Array, bool]:
    """Projected conjugate gradients for `lasso_target`: an entry that would cross 0 stops there.

    One Hessian-vector product can change any number of signs. Returns the last point, the
    quadratic's gradient there, and whether the objective's subgradient shrank by `tolerance`.
    """
    point, slope, penalised, floor = start, gradient, factor > 0, -factor
    direction, product, curvature, goal = 0 * start, 0 * start, 1.0, None
    for _ in range(min(len(start), MAX_STEPS)):
        zero = point == 0
        grad = slope + factor * np.sign(point) - zero * np.minimum(np.maximum(slope, floor), factor)
        steepest = grad / diagonal
        size = grad.dot(steepest)
        goal = goal or tolerance**2 * size
        if not size > goal:
            return point, slope, True
        direction = max(steepest.dot(product) / curvature, 0.0) * direction - steepest
        direction[zero & (direction * grad >= 0)] = 0.0
        if not (descent := -grad.dot(direction)) > 0:
            direction, descent = -steepest, size
        product = times(direction)
        if not (curvature := direction.dot(product)) > 0:
            break
        length = descent / curvature
        while True:
            target = point + length * direction
            if not len(crossing := (penalised & (target * point < 0)).nonzero()[0]):
                change = length * product
                break
            target[crossing] = 0.0
            change = times(move := target - point)
            # Up to the first crossing, the objective is sure to fall.
            first = (-point[crossing] / direction[crossing]).min()
            if length <= first or move.dot(grad + change / 2) < 0:
                break
            length = max(length / 4, first)
        point, slope = target, slope + change
    return point, slope, False
