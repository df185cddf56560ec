"""Where to begin. Far out on an exponential or a plateau, Newton steps crawl or vanish."""

import attrs
import numpy as np

from gradfit import Array, Block, Centred, Cost, Problem
from gradfit.numerics import affine, centre, scales_at
from gradfit_plugins.solver.dense_step import WhitenedSpace
from gradfit_plugins.solver.space import Space

# A θ or None, and its centred form if known.
Start = tuple[Array | None, Centred | None]
ANYWHERE: Start = (None, None)
# With a link, a start this far from the targets takes many steps to come down from.
FAR_ON_A_LINK = 8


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
    """The lowest of 0, a level and a line through the z at which each row's own loss is least."""
    problem = space.problem
    zero, cost, first = np.zeros(problem.shape), problem.cost, int(problem.design.intercept)
    linked, wide = "inverse_link" in cost.plugin, not isinstance(space, WhitenedSpace)
    if problem.layout.classes:
        return zero
    if wide and first and problem.smooth and not cost.traits.quadratic:
        zero[0] = _best_intercept(problem)  # it saves one of the Hessians, which are dear here
    if cost.traits.target != "number" or cost.traits.quadratic:
        return zero
    if linked and scales_at(problem, 0 * zero).width < FAR_ON_A_LINK:
        return zero
    block = problem.rows.sample(200 + 4 * min(len(zero), 500))
    target = _linked(cost, block) if linked else block.y
    target = target if block.offset is None else target - block.offset
    level = zero.copy()
    level[:first] = np.median(target)
    guesses = [zero, level]
    if isinstance(space, WhitenedSpace) and len(zero) <= 500:
        basis = space.whitening.basis
        line = np.linalg.lstsq(affine(block.matrix, basis), target - level[0], rcond=1e-6)[0]
        guesses.append(level + np.pad(basis @ line, (0, len(zero) - len(basis))))
    if linked and first:  # the safe side of an exponential, however wild the targets
        guesses.append(np.zeros(problem.shape))
        largest = problem.rows.sweep(lambda rows: rows.y.max(), max)
        guesses[-1][0] = _linked(cost, block.pick(slice(1))._replace(y=np.array([largest])))[0]
    costs = [problem.evaluate(guess).cost for guess in guesses]  # a sample could miss an outlier
    return guesses[int(np.nan_to_num(costs, nan=np.inf).argmin())]


def _best_intercept(problem: Problem) -> float:
    """Where the slopes of a sample cancel with no other coefficient, or 0 if they never do."""
    block = problem.inputs.sample(2000)
    offset = np.zeros(len(block.y)) if block.offset is None else block.offset
    level, width = 0.0, scales_at(problem, np.zeros(problem.shape)).width
    for step in 8 * width / 2.0 ** np.arange(8):
        level -= step * np.sign(block.total(problem.cost(offset + level, block.y, block.side)[1]))
    return level if abs(level) < 15.9 * width else 0.0


def _linked(cost: Cost, block: Block) -> Array:
    """Where each slope changes sign. Rows where it never does get the lowest of the others."""
    z = np.zeros(len(block.y))
    for step in 256 / 2.0 ** np.arange(14):
        z -= step * np.sign(cost(z, block.y, block.side)[1])
    found = np.abs(z) < 500
    return np.where(found, z, z[found].min() if found.any() else 0.0)
