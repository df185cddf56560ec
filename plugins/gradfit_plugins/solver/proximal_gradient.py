"""Minimise a quadratic plus any penalty that has a proximal operator."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gradfit import Array
from gradfit.numerics import EPSILON, largest_eigenvalue, norm

ROUNDS, STEPS_PER_ROUND = 60, 25
# A Newton step that fails is solved again with up to this many bounds held, and then halved.
MAX_HELD, HALVINGS = 30, 12
# Up to this size, the proximal step's Jacobian is worth finding by differences.
MAX_JACOBIAN = 600
# Up to this size, finding every eigenvalue is quicker than the power method.
MAX_DECOMPOSED = 100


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
    if whole and len(start) <= MAX_DECOMPOSED:
        root = np.sqrt(diagonal)
        largest = np.linalg.eigvalsh(matrix / root / root[:, None])[-1]
    else:
        largest = largest_eigenvalue(lambda v: times(v) / diagonal, len(start))
    rate = 1 / (1.1 * largest * diagonal)

    def before_penalty(point: Array) -> Array:
        return np.asarray(point - rate * (gradient + times(point - start)))

    def advance(point: Array) -> Array:
        return penalty.proximal(before_penalty(point), rate)

    def error(point: Array) -> float:
        return norm((advance(point) - point) / np.sqrt(rate))

    def improves(point: Array, trial: Array) -> bool:
        """By the objective or, within its rounding, by `error`, which misses flat directions."""
        move, before = trial - point, penalty.value(point)
        smooth = move @ (gradient + times((trial + point) / 2 - start))
        rise, size = penalty.value(trial) - before + smooth, abs(before) + abs(smooth)
        return bool(rise < -1e-13 * size or (rise <= 1e-9 * size and error(trial) < error(point)))

    point = extrapolated = advance(start)
    goal = (1e-7 if whole else 1e-2) * error(start)
    goal, speed = max(goal, 4 * EPSILON * norm(start / np.sqrt(rate))), 0
    for _ in range(ROUNDS):
        if whole and len(start) <= MAX_JACOBIAN:
            ends = _newton_trials(matrix, rate, penalty.proximal, before_penalty(point), point)
            trials = map(advance, ends)
            if (trial := next((t for t in trials if improves(point, t)), None)) is not None:
                point, extrapolated, speed = trial, trial, 0
        if error(point) <= goal:
            break
        for _ in range(STEPS_PER_ROUND):
            before, point = point, advance(extrapolated)
            speed = 0 if (extrapolated - point) / rate @ (point - before) > 0 else speed + 1
            extrapolated = point + speed / (speed + 3) * (point - before)
    return point


def _newton_trials(
    matrix: Array, rate: Array, proximal: Callable[[Array, Array], Array], at: Array, point: Array
) -> Iterator[Array]:
    """A Newton step for advance(x) = x, with `proximal` linearised about `at`; then safer ones."""

    def solve() -> Array:
        system = np.eye(len(point)) - jacobian + jacobian @ (rate[:, None] * matrix)
        try:
            return np.asarray(point + np.linalg.solve(system, here - point))
        except np.linalg.LinAlgError:
            return point

    here = proximal(at, rate)
    jacobian = _jacobian(proximal, at, rate, here)
    first = end = solve()
    yield end
    # Entries that the step would take out of bounds are held at them, and the rest solved again.
    for _ in range(MAX_HELD):
        inside = proximal(end, 1e-30 * rate)
        outside = np.abs(inside - end) > 1e-9 * np.abs(end - point) + 1e-14 * np.abs(end)
        if not outside.any():
            break
        share = np.where(outside, (inside - point) / np.where(outside, end - point, 1), np.inf)
        held = share <= max(share.min(), 1e-6)
        jacobian[held], here = 0.0, np.where(held, inside, here)
        yield (end := solve())
    # A group's norm is far from quadratic, so a whole step may overshoot.
    yield from (point + 0.5**k * (first - point) for k in range(1, HALVINGS))


def _jacobian(
    proximal: Callable[[Array, Array], Array], at: Array, rate: Array, here: Array
) -> Array:
    """The proximal operator's, by differences. `here` is its value `at` the point."""
    identity = np.eye(len(at))
    steps = np.exp2(np.floor(np.log2(1e-5 * np.abs(at) + 1e-9 * np.abs(at).max() + 1e-300)))
    # If the operator is separable, as for bounds, perturbing alternate entries changes only those.
    changes, some = proximal(at + steps, rate) - here, np.arange(len(at)) % 2 == 0
    if np.array_equal(proximal(at + steps * some, rate) - here, changes * some):
        jacobian = np.diag(changes / steps)
    else:
        jacobian = np.array([proximal(at + own, rate) - here for own in identity * steps]).T / steps
    # Most entries are exactly 0 or 1. A weak penalty's are nearly so, and must keep their gap.
    rounding = 4 * EPSILON * (np.abs(at) + steps)[:, None] / steps
    whole = np.abs(jacobian - np.rint(jacobian)) < rounding
    return np.where(whole, np.rint(jacobian), jacobian)
