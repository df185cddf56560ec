"""Whether the cost falls for ever along some direction, so that no finite optimum exists.

A row can *escape* if its loss keeps falling as z goes one way: up for a 1 under logistic, down for
a 0 or a zero count. A direction is unbounded if it moves some rows their way and no row any other.
That is a linear programme, solved on the rows that turn out to matter.
"""

import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from gradfit import Array, Block, Cost, Problem, Stop, linear
from gradfit.numerics import affine, centre, penalty_hessian, scales_at, whiten
from gradfit_plugins.solver.space import Space

Conditions = Callable[[Block], tuple[Array, NDArray[np.intp]]]

# A gain above the first counts as an escape, and a loss below the second as rounding.
STRICT, SLACK = 1e-7, 1e-9
MAX_ROUNDS, MAX_DIRECTIONS = 60, 20
WORST_ROWS = 200


def find_separation(problem: Problem) -> Stop | None:
    """The `unbounded` ending for this problem, or None if it has a finite optimum."""
    key = ("separation", problem.inputs, problem.design, bool(problem.penalties))
    if key not in problem.cache:
        problem.cache[key] = _find(problem)
    return problem.cache[key]  # type: ignore[no-any-return]


def _escapes(cost: Cost, y: Array) -> Array:
    """For each target: 1 or −1 if its loss flattens out for ever that way, and else 0."""
    targets, position = np.unique(y, return_inverse=True)
    ways = np.zeros(len(targets))
    for way in (1, -1):
        falling = -way * cost(np.zeros(len(targets)), targets)[1]
        first, fading = falling, np.zeros(len(targets), dtype=bool)
        candidates = np.flatnonzero(falling > 0)
        for z in [700.0, *np.arange(0.5, 60, 0.5)]:
            falling = -way * cost(np.full(len(candidates), way * z), targets[candidates])[1]
            # A hinge also flattens, but at a finite z: its slope is never tiny without being 0.
            fading[candidates[(falling > 0) & (falling < 1e-6 * first[candidates])]] = True
            candidates = candidates[~(falling < 0)]
            if not len(candidates):
                break
        if len(candidates):
            far = -way * cost(np.full(len(candidates), way * 1e100), targets[candidates])[1]
            ways[candidates[fading[candidates] & ~(np.abs(far) > 1e-30 * first[candidates])]] = way
    return ways[position]


def _conditions(
    cost: Cost, classes: int, axes: Array, block: Block
) -> tuple[Array, NDArray[np.intp]]:
    """Unit rows a with a·d ≥ 0 for every unbounded direction d, and the row that each came from."""
    x = _unit_rows(axes, block)
    numbers = np.arange(len(x))
    if not classes:
        way = _escapes(cost, block.y)
        pinned = way == 0
        conditions = np.vstack([x * np.where(pinned, 1, way)[:, None], -x[pinned]])
        return conditions, np.concatenate([numbers, numbers[pinned]])
    contrast = np.eye(classes)[block.y.astype(np.intp)][:, None, :] - np.eye(classes)
    row, rival = np.nonzero(contrast.any(axis=2))
    return (x[row, :, None] * contrast[row, rival, None, 1:]).reshape(len(row), -1), row


def _unit_rows(axes: Array, block: Block) -> Array:
    """At one length, no row's violation can hide below the tolerance beside a wild one."""
    x = affine(block.matrix, axes)
    return np.asarray(x / np.maximum(np.abs(x).max(axis=1, keepdims=True), 1e-300))


def _typical_sizes(problem: Problem, otherwise: Array) -> Array:
    """The median size of each column's values that are not 0, which no outlier can set."""
    columns = np.abs(problem.rows.sample(1000).x).T
    first = int(problem.design.intercept)
    sizes = np.where(otherwise > 0, otherwise, 1.0)
    for j, column in enumerate(columns, first):
        if (real := column[column > 1e-9 * np.median(column)]).size > len(column) / 100:
            sizes[j] = np.median(real)
    return sizes


def separation_along(problem: Problem, theta: Array, step: Array) -> Stop | None:
    """The `unbounded` ending if Newton's centred θ or next step proves it, with no programme.

    On separated data θ soon is an unbounded direction, or else the part of it that moves none of
    the rows which are still in doubt.
    """
    if problem.penalties:
        return None
    working = centre(problem).problem
    sizes = _typical_sizes(working, Space.of(working).whitening.size)
    if theta.ndim == 1:
        doubtful = 1e-4 * scales_at(working, theta).slope
        pinned = whiten(
            working, row_weight=functools.partial(_in_doubt, problem.cost, theta, doubtful)
        )
        step = theta - pinned.basis @ (pinned.root @ theta)
    for direction in (theta, step):
        scaled = direction.reshape(len(sizes), -1) * sizes[:, None]
        if 0 < (largest := np.abs(scaled).max()) < np.inf:
            kernel = functools.partial(_count_escapes, problem.cost, sizes, scaled / largest)
            violated, escaped = working.rows.sweep(kernel)
            if escaped and not violated:
                return _blame(problem, sizes, (scaled / largest)[None], escaped)
    return None


def _in_doubt(cost: Cost, theta: Array, doubtful: float, block: Block) -> Array:
    slope = cost(linear(block, theta), block.y)[1]
    return np.where((np.abs(slope) > doubtful) | (_escapes(cost, block.y) == 0), 1.0, 0.0)


def _count_escapes(cost: Cost, sizes: Array, direction: Array, block: Block) -> tuple[int, int]:
    """How many rows move the wrong way, and how many the right way."""
    move = _unit_rows(np.diag(1 / sizes), block) @ direction
    if move.shape[1] > 1:
        gain = move[np.arange(len(move)), block.y.astype(np.intp)][:, None] - move
    else:
        way = _escapes(cost, block.y)[:, None]
        gain = np.where(way == 0, -np.abs(move), way * move)
    return int((gain.min(axis=1) < -SLACK).sum()), int((gain.max(axis=1) > STRICT).sum())


def _find(problem: Problem) -> Stop | None:
    working = centre(problem).problem
    whitening = whiten(working)
    movable = whitening.kept.copy()
    if problem.penalties:
        held = np.abs(penalty_hessian(problem, np.ones(problem.shape)).diagonal()) > 0
        if problem.absolute_penalty is not None:
            held |= problem.absolute_penalty.ravel() > 0
        movable &= ~held.reshape(len(movable), -1).any(axis=1)
    if not movable.any():
        return None
    sizes = _typical_sizes(working, whitening.size)
    # Scaled columns give short explanations, but only whitened ones resolve near-parallel columns.
    whitened = not problem.penalties and whitening.condition > 1e4
    moves, escaped = _escape(
        working, whitening.basis if whitened else np.diag(1 / sizes)[:, movable]
    )
    return _blame(problem, sizes, moves * sizes[:, None], escaped) if escaped else None


def _blame(problem: Problem, sizes: Array, moves: Array, escaped: int) -> Stop:
    """Name the columns behind these unbounded moves of the scaled θ."""
    pull = np.abs(moves).max(axis=2)
    pull = (pull / pull.max(axis=1, keepdims=True)).sum(axis=0)
    first = int(problem.design.intercept)
    blamed = [j for j in np.argsort(-pull) if j >= first and pull[j] > 1e-6]
    for count in range(min(len(blamed), 4)):  # the few that pull hardest may be enough
        axes = np.diag(1 / sizes)[:, [0] * first + blamed[:count]]
        if axes.size and _escape(centre(problem).problem, axes)[1] >= escaped:
            del blamed[count:]
            break
    return Stop(_explain(problem, sorted(blamed), escaped), "unbounded")


def _escape(problem: Problem, axes: Array) -> tuple[Array, int]:
    """Unbounded moves of θ within these axes, and how many rows they let escape."""
    rows, classes = problem.rows, problem.shape[1] if len(problem.shape) == 2 else 0
    conditions = functools.partial(_conditions, problem.cost, classes, axes)
    known = conditions(rows.sample(max(500, 5 * axes.shape[1])))[0]
    found: list[Array] = []
    # Each direction may explain only some of the rows, so look again among the rest.
    while True:
        total, escaped = rows.sweep(functools.partial(_unexplained, conditions, found))
        direction, known = _direction(problem, conditions, known, total / rows.count)
        if direction is None or len(found) == MAX_DIRECTIONS:
            return axes @ np.reshape(
                found, (len(found), axes.shape[1], max(classes - 1, 1))
            ), escaped
        found.append(direction)


def _unexplained(conditions: Conditions, found: list[Array], block: Block) -> tuple[Array, int]:
    """The sum of the conditions that no direction meets strictly, and how many rows escape."""
    matrix, row = conditions(block)
    strict = (matrix @ np.reshape(found, (-1, matrix.shape[1])).T > STRICT).any(axis=1)
    return matrix[~strict].sum(axis=0), len(np.unique(row[strict]))


def _direction(
    problem: Problem, conditions: Conditions, known: Array, aim: Array
) -> tuple[Array | None, Array]:
    """The direction that gains most on `aim` for its 1-norm, which favours few columns."""
    if (largest := np.abs(aim).max()) < 1e-13:
        return None, known
    from scipy.optimize import linprog

    gain = np.concatenate([aim, -aim]) / largest
    for _ in range(MAX_ROUNDS):
        solution = linprog(
            -gain,
            A_ub=np.vstack([np.hstack([-known, known]), np.ones(len(gain))]),
            b_ub=np.append(np.zeros(len(known)), 1.0),
            options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
        )
        if solution.status != 0 or -solution.fun * largest * problem.rows.count < 1e-6:
            return None, known
        direction = solution.x[: len(aim)] - solution.x[len(aim) :]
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


def _explain(problem: Problem, blamed: list[int], escaped: int) -> str:
    target, count = problem.target_name, problem.rows.count
    names = [problem.design.names[j] for j in blamed]
    if not names:
        return (
            f"No finite optimum exists: {target!r} never takes one of its outcomes (every row is "
            "in one class, or every count is 0), so the intercept runs off for ever. Check the "
            "target and the weights."
        )
    columns = ", ".join(map(repr, names[:10])) + (" and others" if len(names) > 10 else "")
    ones_escape = len(problem.shape) == 2 or _escapes(problem.cost, np.ones(1)).any()
    if not ones_escape:
        cause = f"{target!r} is 0 in all {escaped:,} rows of a group picked out by {columns}"
    elif escaped == count and len(problem.shape) == 1:
        cause = f"the classes of {target!r} are perfectly separated by {columns}"
    else:
        cause = (
            f"the classes of {target!r} are separated by {columns} in {escaped:,} of {count:,} rows"
        )
    penalise = "Add a penalty such as Ridge(0.01) (--ridge 0.01)"
    if problem.penalties:
        penalise = "The penalty does not reach them: try standardize=False"
    return (
        f"No finite optimum exists: {cause}, so the cost falls for ever as the coefficients grow. "
        f"{penalise}, or drop or merge these columns."
    )
