"""Starting values. Far out on an exponential or a plateau, Newton steps are slow or vanish."""

import functools
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit import Array, Block, Centred, Cost, Problem, linear
from gradfit.numerics import Coded, Dense, affine, centre, parts_of, scales_at
from gradfit_plugins.solver.dense_step import WhitenedSpace
from gradfit_plugins.solver.space import FAR_ON_A_LINK, Space

# A θ or None, and its centred form if known.
Start = tuple[Array | None, Centred | None]
ANYWHERE: Start = (None, None)
# The most slopes that a sample gives a wide model to start from.
MOST_SLOPES = 50


def is_sound(problem: Problem, cost: float) -> bool:
    """Whether a point of this cost is at least as good a start as θ = 0."""
    zero = np.zeros(problem.shape)
    at_zero = problem.penalise(
        zero, centre(problem).problem.memo(_loss_at_zero, problem.cost), zero
    )
    return cost <= at_zero.cost or (cost < np.inf and np.isnan(at_zero.cost))


def _loss_at_zero(problem: Problem, *_: object) -> float:
    return attrs.evolve(problem, penalties=()).evaluate(np.zeros(problem.shape)).cost


def first_guess(space: Space) -> Array:
    """The best of 0, a constant and a linear fit to the z that minimise each row's own loss."""
    problem = space.problem
    zero, cost, first = np.zeros(problem.shape), problem.cost, int(problem.design.intercept)
    linked, wide = "inverse_link" in cost.plugin, not isinstance(space, WhitenedSpace)
    if problem.layout.classes:
        return zero
    if wide and first and problem.smooth and not cost.traits.quadratic:
        if (matched := _matching_totals(problem)) is not None:
            return matched
        zero[0] = _best_intercept(problem)  # it saves a Hessian, which is expensive here
    if cost.traits.target != "number" or cost.traits.quadratic:
        return zero
    if linked and scales_at(problem, 0 * zero).width < FAR_ON_A_LINK:
        return zero
    block = problem.rows.sample(200 + 4 * min(len(zero), 500))
    target = _best_z(cost, block) if linked else block.y
    target = target if block.offset is None else target - block.offset
    level = zero.copy()
    level[:first] = np.median(target)
    guesses = [zero, level]
    if isinstance(space, WhitenedSpace) and len(zero) <= 500:
        basis = space.whitening.basis
        line = np.linalg.lstsq(affine(block.matrix, basis), target - level[0], rcond=1e-6)[0]
        guesses.append(level + np.pad(basis @ line, (0, len(zero) - len(basis))))
    if linked and first:  # start above every target, where an exponential is safe
        guesses.append(np.zeros(problem.shape))
        largest = problem.rows.sweep(lambda rows: rows.y.max(), max)
        guesses[-1][0] = _best_z(cost, block.pick(slice(1))._replace(y=np.array([largest])))[0]
    costs = [problem.evaluate(guess).cost for guess in guesses]  # a sample could miss an outlier
    return guesses[int(np.nan_to_num(costs, nan=np.inf).argmin())]


def _matching_totals(problem: Problem) -> Array | None:
    """Under a log link: a sample's slopes, and effects that give each level its targets' total.

    Newton's method would take several steps and Hessians to fit the most extreme levels.
    """
    parts = parts_of(problem.rows.sample(3).matrix)
    plain = [n for n, (p, _) in enumerate(parts) if isinstance(p, Coded) and p.values is None]
    if not plain or problem.penalties:
        return None
    block, theta = problem.rows.sample(5000), np.zeros(problem.shape)
    if not _has_log_link(problem.cost, block):
        return None
    columns = np.concatenate([at[: MOST_SLOPES * isinstance(p, Dense)] for p, at in parts])
    coefficients = theta[: problem.layout.width]
    # The largest category comes last, so that its totals stay exact.
    plain.sort(key=lambda n: len(parts[n][1]))
    for chosen in filter(None, (plain[:-1], plain[-1:])):
        theta[np.append(0, columns + 1)] += _poisson_fit(
            block, columns, linear(block, coefficients)
        )
        kernel = functools.partial(_level_totals, chosen, coefficients)
        for n, (seen, fitted) in zip(chosen, problem.rows.sweep(kernel), strict=True):
            if not 1 / 8 < seen.sum() / fitted.sum() < 8:  # the sample missed an outlier
                return None
            overall = np.log(seen.sum() / fitted.sum())
            effects = np.nan_to_num(np.log(seen / fitted) - overall, posinf=0.0, neginf=0.0)
            theta[0] += effects[0] + overall / len(chosen)
            theta[parts[n][1] + 1] += effects[1:] - effects[0]
    return theta


def _has_log_link(cost: Cost, block: Block) -> bool:
    """Whether each row's loss is least at the log of its target, whatever the cost is called."""
    if cost.traits.target != "number" or block.y.min() < 0 or not block.y.any():
        return False
    block = block.pick(np.flatnonzero(block.y)[:64])
    at, above = (cost(np.log(block.y) + step, block.y, block.side)[1] for step in (0, 1))
    return bool((np.abs(at) < 1e-9 * above).all())


def _poisson_fit(block: Block, columns: NDArray[np.intp], offset: Array) -> Array:
    """A rough intercept and slopes by Poisson IRLS. They suit any cost that models a mean."""
    x = np.column_stack([np.ones(len(block.y)), block.matrix.columns(columns).toarray()])
    size, y = np.abs(x).max(axis=0).clip(1e-300), block.y / block.y.mean()
    offset = offset - np.log(block.y.mean())
    x, z = x / size, np.log((y + 1) / 2)
    for _ in range(4):
        weighed = x.T * block.weigh(mean := np.exp(z))
        theta = np.linalg.lstsq(weighed @ x, weighed @ (z - offset + y / mean - 1), rcond=1e-8)[0]
        z = (x @ theta + offset).clip(-30, 30)
    return np.asarray(theta / size)


def _level_totals(chosen: list[int], theta: Array, block: Block) -> tuple[Array, ...]:
    """For each level of the chosen parts, baseline first: the sums of its targets and its means."""
    values = block.weigh(block.y), block.weigh(np.exp(linear(block, theta)))
    parts: list[Any] = [parts_of(block.matrix)[n][0] for n in chosen]
    return tuple(np.array([part.totals(own) for own in values]) for part in parts)


def _best_intercept(problem: Problem) -> float:
    """The intercept-only fit to a sample, by bisection, or 0 if it has no finite optimum."""
    block = problem.inputs.sample(2000)
    offset = np.zeros(len(block.y)) if block.offset is None else block.offset
    level, width = 0.0, scales_at(problem, np.zeros(problem.shape)).width
    for step in 8 * width / 2.0 ** np.arange(8):
        level -= step * np.sign(block.total(problem.cost(offset + level, block.y, block.side)[1]))
    return level if abs(level) < 15.9 * width else 0.0


def _best_z(cost: Cost, block: Block) -> Array:
    """The z that minimises each row's loss. A row with none gets the lowest of the others."""
    z = np.zeros(len(block.y))
    for step in 256 / 2.0 ** np.arange(14):
        z -= step * np.sign(cost(z, block.y, block.side)[1])
    found = np.abs(z) < 500
    return np.where(found, z, z[found].min() if found.any() else 0.0)
