"""Minimise a quadratic plus any penalty that has a proximal operator."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gradfit import Array
from gradfit.numerics import EPSILON, largest_eigenvalue, norm

ROUNDS, STEPS_PER_ROUND = 60, 25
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

    Accelerated proximal gradient steps find the active bounds or zeros. They are slow to finish
    if H is ill conditioned, so between rounds a Newton step is tried on the fixed-point equation.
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

    def rises(point: Array, trial: Array) -> bool:
        """Whether the objective rises. Far along a flat direction `error` is small regardless."""
        move, before = trial - point, penalty.value(point)
        smooth = move @ (gradient + times((trial + point) / 2 - start))
        return bool(penalty.value(trial) - before + smooth > 1e-9 * (abs(before) + abs(smooth)))

    point = extrapolated = advance(start)
    goal = (1e-7 if whole else 1e-2) * error(start)
    goal, speed = max(goal, 4 * EPSILON * norm(start / np.sqrt(rate))), 0
    for _ in range(ROUNDS):
        if whole and len(start) <= MAX_JACOBIAN:
            trial = _semismooth_newton(matrix, rate, penalty.proximal, before_penalty(point), point)
            if error(trial := advance(trial)) < error(point) and not rises(point, trial):
                point, extrapolated, speed = trial, trial, 0
        if error(point) <= goal:
            break
        for _ in range(STEPS_PER_ROUND):
            before, point = point, advance(extrapolated)
            speed = 0 if (extrapolated - point) / rate @ (point - before) > 0 else speed + 1
            extrapolated = point + speed / (speed + 3) * (point - before)
    return point


def _semismooth_newton(
    matrix: Array, rate: Array, proximal: Callable[[Array, Array], Array], at: Array, point: Array
) -> Array:
    """Solve advance(x) = x, with the proximal operator linearised about `at`."""
    here, identity = proximal(at, rate), np.eye(len(at))
    steps = np.exp2(np.floor(np.log2(1e-7 * np.abs(at) + 1e-9 * np.abs(at).max() + 1e-300)))
    # If the operator is separable, as for bounds, perturbing alternate entries changes only those.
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
