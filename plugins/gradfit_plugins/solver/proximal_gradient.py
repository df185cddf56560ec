"""The lowest point of a quadratic plus any penalty that has a proximal step."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gradfit import Array
from gradfit.numerics import EPSILON, largest_eigenvalue, norm

ROUNDS, STEPS_A_ROUND = 60, 25
# Up to this size, the proximal step's Jacobian is worth finding by differences.
MAX_JACOBIAN = 600


class Nonsmooth(NamedTuple):
    """A penalty's value at a point, and its proximal step for a point and a step in each entry."""

    value: Callable[[Array], float]
    proximal: Callable[[Array, Array], Array]


def proximal_target(
    times: Callable[[Array], Array],
    matrix: Array,
    gradient: Array,
    start: Array,
    penalty: Nonsmooth,
) -> Array:
    """Minimise g·d + dᵀHd / 2 + penalty(start + d), and return start + d.

    Accelerated proximal gradient steps find which bounds or zeros hold. They are slow to finish
    if H is ill conditioned, so between rounds a Newton step is tried on their fixed point.
    `matrix` is H or, if only products with it are taken, its diagonal.
    """
    whole = matrix.ndim == 2
    diagonal = matrix.diagonal() if whole else matrix
    rate = 1 / (1.1 * largest_eigenvalue(lambda v: times(v) / diagonal, len(start)) * diagonal)

    def before_penalty(point: Array) -> Array:
        return point - rate * (gradient + times(point - start))

    def advance(point: Array) -> Array:
        return penalty.proximal(before_penalty(point), rate)

    def error(point: Array) -> float:
        return norm((advance(point) - point) / np.sqrt(rate))

    def rises(point: Array, leap: Array) -> bool:
        """Far along a flat direction the error can be small, though the penalty is huge."""
        move, before = leap - point, penalty.value(point)
        smooth = move @ (gradient + times((leap + point) / 2 - start))
        return bool(penalty.value(leap) - before + smooth > 1e-9 * (abs(before) + abs(smooth)))

    point = ahead = advance(start)
    goal = (1e-7 if whole else 1e-2) * error(start)
    goal, speed = max(goal, 4 * EPSILON * norm(start / np.sqrt(rate))), 0
    for _ in range(ROUNDS):
        if whole and len(start) <= MAX_JACOBIAN:
            leap = _newton_leap(matrix, rate, penalty.proximal, before_penalty(point), point)
            if error(leap := advance(leap)) < error(point) and not rises(point, leap):
                point, ahead, speed = leap, leap, 0
        if error(point) <= goal:
            break
        for _ in range(STEPS_A_ROUND):
            before, point = point, advance(ahead)
            speed = 0 if (ahead - point) / rate @ (point - before) > 0 else speed + 1
            ahead = point + speed / (speed + 3) * (point - before)
    return point


def _newton_leap(
    matrix: Array, rate: Array, proximal: Callable[[Array, Array], Array], at: Array, point: Array
) -> Array:
    """Solve advance(x) = x, with the proximal step made linear about `at`."""
    here, identity = proximal(at, rate), np.eye(len(at))
    steps = np.exp2(np.floor(np.log2(1e-7 * np.abs(at) + 1e-9 * np.abs(at).max() + 1e-300)))
    # If each entry moves alone, as under bounds, nudging every other one changes only those.
    changes, some = proximal(at + steps, rate) - here, np.arange(len(at)) % 2 == 0
    if np.array_equal(proximal(at + steps * some, rate) - here, changes * some):
        jacobian = np.diag(changes / steps)
    else:
        jacobian = np.array([proximal(at + own, rate) - here for own in identity * steps]).T / steps
    whole = np.abs(jacobian - np.rint(jacobian)) < 1e-6  # most entries are exactly 0 or 1
    jacobian = np.where(whole, np.rint(jacobian), jacobian)
    system = identity - jacobian + jacobian @ (rate[:, None] * matrix)
    try:
        return np.asarray(point + np.linalg.solve(system, here - point))
    except np.linalg.LinAlgError:
        return point
