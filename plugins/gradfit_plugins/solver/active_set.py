"""The lowest point of a quadratic plus absolute values, by an active-set method."""

import numpy as np

from gradfit import Array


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
