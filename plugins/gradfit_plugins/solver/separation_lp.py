"""Find unbounded directions by a linear programme, adding violated rows as constraints."""

import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from gradfit import Array, Block, Cost, Problem
from gradfit.numerics import affine, escape_directions

Conditions = Callable[[Block], tuple[Array, NDArray[np.intp]]]

# A gain above the first counts as an escape, and a loss below the second as rounding.
STRICT, SLACK = 1e-7, 1e-9
MAX_ROUNDS, MAX_DIRECTIONS = 60, 20
WORST_ROWS = 200


def unbounded_moves(problem: Problem, axes: Array, signs: Array | None = None) -> tuple[Array, int]:
    """Unbounded moves of θ within these axes, and how many rows they let escape.

    An axis with 1 or −1 in `signs` may be followed only that way.
    """
    rows, classes = problem.rows, problem.shape[1] if len(problem.shape) == 2 else 0
    conditions = functools.partial(_conditions, problem.cost, classes, axes)
    known = conditions(rows.sample(max(500, 5 * axes.shape[1])))[0]
    if signs is not None:
        known = np.vstack([known, signs[:, None] * np.eye(len(signs), known.shape[1])])
    found: list[Array] = []
    # Each direction may explain only some of the rows, so look again among the rest.
    while True:
        total, escaped = rows.sweep(functools.partial(_unexplained, conditions, found))
        direction, known = _direction(problem, conditions, known, total / rows.count)
        if direction is None or len(found) == MAX_DIRECTIONS:
            shape = axes.shape[1], max(classes - 1, 1)
            moves = [own[: shape[0] * shape[1]] for own in found]  # less the moves of any cuts
            return axes @ np.reshape(moves, (len(found), *shape)), escaped
        found.append(direction)


def _conditions(
    cost: Cost, classes: int, axes: Array, block: Block
) -> tuple[Array, NDArray[np.intp]]:
    """Unit rows a with a·d ≥ 0 for every unbounded direction d, and the row that each came from."""
    x, numbers = affine(block.matrix, axes), np.arange(len(block.y))
    if cost.traits.target == "ordered":
        # A row must stay between its cuts. They may move too, but the first is fixed at 0.
        cuts = np.eye(sum(map(np.size, cost.parameters.values())))[:, 1:]
        label = block.y.astype(np.intp)
        low, high = numbers[label > 0], numbers[label < len(cuts)]
        between = np.block([[x[low], -cuts[label[low] - 1]], [-x[high], cuts[label[high]]]])
        return _unit_rows(between), np.append(low, high)
    x = _unit_rows(x)
    if not classes:
        way = escape_directions(cost, block)
        pinned = way == 0
        conditions = np.vstack([x * np.where(pinned, 1, way)[:, None], -x[pinned]])
        return conditions, np.concatenate([numbers, numbers[pinned]])
    contrast = np.eye(classes)[block.y.astype(np.intp)][:, None, :] - np.eye(classes)
    row, rival = np.nonzero(contrast.any(axis=2))
    return (x[row, :, None] * contrast[row, rival, None, 1:]).reshape(len(row), -1), row


def _unit_rows(x: Array) -> Array:
    """Normalised rows share one tolerance, so that an outlier cannot mask a violation."""
    return np.asarray(x / np.maximum(np.abs(x).max(axis=1, keepdims=True), 1e-300))


def _unexplained(conditions: Conditions, found: list[Array], block: Block) -> tuple[Array, int]:
    """The sum of the conditions that no direction meets strictly, and how many rows escape."""
    matrix, row = conditions(block)
    strict = (matrix @ np.reshape(found, (-1, matrix.shape[1])).T > STRICT).any(axis=1)
    return matrix[~strict].sum(axis=0), len(np.unique(row[strict]))


def _direction(
    problem: Problem, conditions: Conditions, known: Array, objective: Array
) -> tuple[Array | None, Array]:
    """The direction that maximises `objective` in the 1-norm ball, which favours few columns."""
    if (largest := np.abs(objective).max()) < 1e-13:
        return None, known
    from scipy.optimize import linprog

    gain = np.concatenate([objective, -objective]) / largest
    for _ in range(MAX_ROUNDS):
        solution = linprog(
            -gain,
            A_ub=np.vstack([np.hstack([-known, known]), np.ones(len(gain))]),
            b_ub=np.append(np.zeros(len(known)), 1.0),
            options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
        )
        if solution.status != 0 or -solution.fun * largest * problem.rows.count < 1e-6:
            return None, known
        direction = solution.x[: len(objective)] - solution.x[len(objective) :]
        kernel = functools.partial(_violated, conditions, direction)
        violated = problem.rows.sweep(kernel, functools.partial(_worst, direction))
        if not len(violated):
            return direction, known
        known = np.vstack([known, violated])
    return None, known


def _violated(conditions: Conditions, direction: Array, block: Block) -> Array:
    return _worst(direction, conditions(block)[0])


def _worst(direction: Array, *parts: Array) -> Array:
    matrix = np.vstack(parts)
    margin = matrix @ direction
    return matrix[np.argsort(margin)[: min(WORST_ROWS, np.count_nonzero(margin < -SLACK))]]
