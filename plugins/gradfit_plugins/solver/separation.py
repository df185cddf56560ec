"""Whether the cost falls for ever along some direction, so that no finite optimum exists.

A row can *escape* if its loss keeps falling as z goes one way: up for a 1 under the logistic cost,
down for a 0 or a zero count. A direction is unbounded if it moves some rows their way and no row
the other. Three searches for one are tried, cheapest first: single levels, Newton's own θ and
step, and a linear programme.
"""

import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from gradfit import Array, Block, Cost, Problem, Stop, linear
from gradfit.numerics import (
    affine,
    centre,
    column_sizes,
    escape_directions,
    factorise,
    gram_product,
    is_wide,
    penalty_diagonal,
    penalty_hessian,
    scales_at,
    whiten,
)
from gradfit_plugins.solver.newton import NewtonSearch
from gradfit_plugins.solver.separated_levels import bounded_rows, separated_levels
from gradfit_plugins.solver.separation_lp import SLACK, STRICT, unbounded_moves
from gradfit_plugins.solver.separation_message import explain_columns

# A row whose slope is below this share of a typical one may be escaping unseen.
VANISHED = 1e-6
# The most columns of a wide model that the linear programme takes, and fewer past three classes.
WIDE_COLUMNS = 50


def find_separation(problem: Problem, theta: Array | None = None) -> Stop | None:
    """The `unbounded` stop for this problem, or None if it has a finite optimum.

    In a wide model it looks only at single levels and columns, and at those columns of small terms
    along which θ has gone furthest.
    """
    levels = problem.memo(separated_levels, problem.cost, *problem.penalties)
    return levels or problem.memo(
        _by_linear_programme, _movable(problem, theta), problem.cost, *problem.penalties
    )


def rests_on_flat_rows(problem: Problem, search: NewtonSearch) -> bool:
    """Whether some rows' slopes have vanished, and a sample's other rows are rank deficient."""
    working, least = search.problem, VANISHED * search.scales.slope
    flat = functools.partial(_flat_rows, *working.split(search.point.theta), least)
    if not working.rows.sweep(lambda block: bool(flat(block).any()), max):
        return False
    block, sizes = working.rows.sample(2000), working.memo(_typical_sizes)
    axes = _axes(sizes, list(_movable(problem, search.point.theta)))
    x = affine(block.matrix, axes)[~flat(block)]
    return bool((np.linalg.eigvalsh(x.T @ x) <= 1e-10 * len(block.y)).any())


def _typical_sizes(problem: Problem) -> Array:
    """The median size of each column's nonzero values, which is robust to outliers."""
    first = int(problem.design.intercept)
    sizes = column_sizes(problem)
    sizes[sizes == 0] = 1.0
    if not is_wide(problem):
        for j, column in enumerate(np.abs(problem.rows.sample(1000).x).T, first):
            if (real := column[column > 1e-9 * np.median(column)]).size > len(column) / 100:
                sizes[j] = np.median(real)
    return sizes


def unbounded_along(
    problem: Problem, theta: Array, step: Array, saturated: float = 1e-4
) -> Stop | None:
    """The `unbounded` stop if Newton's centred θ or its next step is an unbounded direction.

    On separated data θ soon is one, or else its projection on the unsaturated rows' null space is.
    """
    working, wide = centre(problem).problem, is_wide(problem)
    (cost, coefficients), sizes = working.split(theta), working.memo(_typical_sizes)
    step = step[: len(sizes)]
    if theta.ndim == 1 and (not problem.penalties or (wide and problem.layout.reported.start)):
        threshold = saturated * scales_at(working, theta).slope
        weigh = functools.partial(_unsaturated, cost, coefficients, threshold)
        if not wide:
            pinned = whiten(working, row_weight=weigh)
            step = coefficients - pinned.basis @ (pinned.root @ coefficients)
        elif working.rows.sweep(functools.partial(_any_saturated, weigh), max):
            penalised = bounded_rows(problem)[: len(sizes)]
            ridge, step = penalised * sizes**2, np.where(penalised, 0.0, coefficients)
            factor = factorise(working, weigh, ridge if penalised.any() else None)
            for _ in range(2):  # one round of iterative refinement
                product = gram_product(working.rows, weigh, step)
                step = step - factor.solve(product / working.rows.total_weight + ridge * step)
    for direction in (coefficients, step):
        scaled = direction.reshape(len(sizes), -1) * sizes[:, None]
        # A shift common to all classes moves no row, so it must not set the scale.
        largest = (np.ptp(scaled, axis=1) if theta.ndim == 2 else np.abs(scaled)).max()
        if not 0 < largest < np.inf:
            continue
        scaled = np.where(np.abs(scaled) > 1e-12 * largest, scaled / largest, 0.0)
        kernel = functools.partial(_count_escapes, cost, sizes, scaled, wide)
        plausible = not kernel(working.rows.sample(255))[0]  # a few rows rule most directions out
        if plausible and _is_unpenalised(problem, scaled / sizes[:, None]):
            violated, escaped = working.rows.sweep(kernel)
            if escaped and not violated:
                return _explain(problem, sizes, scaled[None], escaped)
    return None


def _is_unpenalised(problem: Problem, direction: Array) -> bool:
    """Whether the penalties let θ go this way for ever."""
    if not problem.penalties:
        return True
    penalty, start = problem.penalty, np.zeros(problem.shape)
    start = penalty.proximal_step(start, 1e-30)
    far = start.copy()
    far[: len(direction)] += 1e3 * direction.reshape(-1, *start.shape[1:])
    near, there = (penalty.smooth(at)[0] + penalty.nonsmooth(at) for at in (start, far))
    return bool(there <= near + 1e-12 * (1 + abs(near)))


def _unsaturated(cost: Cost, theta: Array, threshold: float, block: Block) -> Array:
    slope = cost(linear(block, theta), block.y, block.side)[1]
    return np.where((np.abs(slope) > threshold) | (escape_directions(cost, block) == 0), 1.0, 0.0)


def _flat_rows(cost: Cost, theta: Array, least: float, block: Block) -> NDArray[np.bool_]:
    """The rows that can escape and have next to no slope left, in at least one of any classes."""
    flat = np.abs(cost(linear(block, theta), block.y, block.side)[1]) < least
    if flat.ndim == 1 and flat.any():
        flat[flat] = escape_directions(cost, block.pick(flat)) != 0
    return np.asarray(flat if flat.ndim == 1 else flat.any(axis=1))


def _any_saturated(weigh: Callable[[Block], Array], block: Block) -> bool:
    return not weigh(block).all()


def _count_escapes(
    cost: Cost, sizes: Array, direction: Array, wide: bool, block: Block
) -> tuple[int, int]:
    """How many rows move the wrong way, and how many the right way."""
    move = affine(block.matrix, direction / sizes[:, None])
    if not wide:  # rows are normalised, so that an outlier cannot mask a violation
        lengths = np.abs(affine(block.matrix, np.diag(1 / sizes))).max(axis=1, keepdims=True)
        move /= np.maximum(lengths, 1e-300)
    if move.shape[1] > 1:
        gain = move[np.arange(len(move)), block.y.astype(np.intp)][:, None] - move
    else:
        way = escape_directions(cost, block)[:, None]
        gain = np.where(way == 0, -np.abs(move), way * move)
    return int((gain.min(axis=1) < -SLACK).sum()), int((gain.max(axis=1) > STRICT).sum())


def _by_linear_programme(problem: Problem, movable: tuple[int, ...], *_: object) -> Stop | None:
    moves, escaped = escapes(problem, movable)
    if escaped and problem.penalties:
        whole = np.pad(moves, [(0, 0), (0, 0), (bool(problem.layout.classes), 0)])
        escaped *= any(_is_unpenalised(problem, move) for move in whole)
    sizes = centre(problem).problem.memo(_typical_sizes)
    return _explain(problem, sizes, moves * sizes[:, None], escaped) if escaped else None


def escapes(problem: Problem, movable: tuple[int, ...] | None = None) -> tuple[Array, int]:
    """Unbounded moves, checked against penalties axis by axis, and how many rows escape."""
    working, classes, wide = centre(problem).problem, problem.layout.classes, is_wide(problem)
    sizes, general = working.memo(_typical_sizes), problem.penalties and problem.penalty.general
    chosen = list(movable or _movable(problem))
    if not (wide or general):  # under a constraint, a redundant column may be free and its twin not
        kept = working.memo(whiten).kept
        chosen = [at for at in chosen if kept[at]]
    axes, signs = _axes(sizes, chosen), None
    if tied := not (wide or classes or penalty_diagonal(problem, np.ones(problem.shape))[1]):
        axes = _unpenalised_moves(problem, sizes)
    if (general or tied) and axes.size:
        moves = axes.T[:, :, None] * np.ones(classes or 1)
        up, down = np.array([[_is_unpenalised(problem, way * m) for m in moves] for way in (1, -1)])
        axes, signs = axes[:, up | down], None if classes else (1.0 * up - down)[up | down]
    if not axes.size:
        return np.zeros((0, len(sizes), 1)), 0
    # Scaled columns give short explanations, but only whitened ones resolve near-parallel columns.
    if not problem.penalties and not wide and working.memo(whiten).condition > 1e4:
        axes = working.memo(whiten).basis
    return unbounded_moves(working, axes, signs)


def _unpenalised_moves(problem: Problem, sizes: Array) -> Array:
    """The null space of a penalty that couples coefficients, within those that have no lasso."""
    width, absolute = len(sizes), problem.penalty.absolute
    hessian = penalty_hessian(problem, np.ones(problem.shape))[:width, :width]
    largest = np.abs(hessian).max()
    if absolute is not None:
        hessian += largest * np.diag(absolute[:width] > 0)
    values, vectors = np.linalg.eigh(hessian)
    flat = vectors[:, np.abs(values) <= 1e-10 * largest]
    return np.asarray(np.linalg.qr(flat * sizes[:, None])[0] / sizes[:, None])


def _movable(problem: Problem, theta: Array | None = None) -> tuple[int, ...]:
    """The rows of θ that the linear programme takes."""
    layout = problem.layout
    movable = ~bounded_rows(problem)[: layout.width]
    if not is_wide(problem):
        return tuple(np.flatnonzero(movable).tolist())
    for term in layout.terms.values():
        movable[term] &= len(term) < WIDE_COLUMNS
    rows = np.flatnonzero(movable)
    if theta is not None:
        gone = np.abs(theta).reshape(len(theta), -1).max(axis=1)[rows]
        gone *= centre(problem).problem.memo(_typical_sizes)[rows]
        rows = rows[np.argsort(np.where(rows < layout.intercept, -np.inf, -gone), kind="stable")]
    return tuple(sorted(rows[: int(WIDE_COLUMNS / max(layout.classes / 3, 1) ** 2)].tolist()))


def _axes(sizes: Array, chosen: list[int]) -> Array:
    """For each chosen column, the move of θ that changes a typical z by 1."""
    axes = np.zeros((len(sizes), len(chosen)))
    axes[chosen, np.arange(len(chosen))] = 1 / sizes[chosen]
    return axes


def _explain(problem: Problem, sizes: Array, moves: Array, escaped: int) -> Stop:
    """Name the columns behind these unbounded moves of the scaled θ."""
    share = np.abs(moves).max(axis=2)
    share = (share / share.max(axis=1, keepdims=True)).sum(axis=0)
    first = int(problem.design.intercept)
    blamed = [j for j in np.argsort(-share).tolist() if j >= first and share[j] > 1e-6]
    for count in range(min(len(blamed), 4)):  # the few largest components may be enough
        chosen = [0] * first + blamed[:count]
        if chosen and unbounded_moves(centre(problem).problem, _axes(sizes, chosen))[1] >= escaped:
            del blamed[count:]
            break
    return explain_columns(problem, sorted(blamed[:10]) + blamed[10:], escaped)
