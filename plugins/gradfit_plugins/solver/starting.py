"""Where to begin. Far out on an exponential or a plateau, Newton steps crawl or vanish."""

import numpy as np
from numpy.typing import ArrayLike

from gradfit import Array, Centred, Cost, Problem
from gradfit.numerics import affine, centre, scales_at
from gradfit_plugins.solver.space import Space

# A θ or None, and its centred form if known.
Start = tuple[Array | None, Centred | None]
ANYWHERE: Start = (None, None)
# With a link, a start this far from the targets takes many steps to come down from.
FAR_ON_A_LINK = 8


def is_sound(problem: Problem, cost: float) -> bool:
    """Whether a point of this cost is at least as good a start as θ = 0."""
    centring = centre(problem)
    zero = centring.problem.evaluate(centring.from_user(None)).cost
    return cost <= zero or (cost < np.inf and np.isnan(zero))


def first_guess(space: Space) -> Array:
    """The lowest of 0, a level and a line through the z at which each row's own loss is least."""
    problem = space.problem
    zero, cost = np.zeros(problem.shape), problem.cost
    linked = "inverse_link" in cost.plugin
    if cost.traits.target != "number" or len(zero) > 500:
        return zero
    if linked and scales_at(problem, zero).reach < FAR_ON_A_LINK:
        return zero
    sample = problem.on_sample(200 + 4 * len(zero))
    block, first = sample.rows.sample(sample.rows.count), int(problem.design.intercept)
    target = _linked(cost, block.y) if linked else block.y
    target = target if block.offset is None else target - block.offset
    level = zero.copy()
    level[:first] = np.median(target)
    columns = affine(block.matrix, space.basis)
    line = level + space.basis @ np.linalg.lstsq(columns, target - level[0], rcond=1e-6)[0]
    guesses = [zero, level, line]
    if linked and first:  # the safe side of an exponential, however wild the targets
        guesses.append(zero.copy())
        guesses[-1][0] = _linked(cost, problem.rows.sweep(lambda rows: [rows.y.max()], max))[0]
    costs = [problem.evaluate(guess).cost for guess in guesses]  # a sample could miss an outlier
    return guesses[int(np.nan_to_num(costs, nan=np.inf).argmin())]


def _linked(cost: Cost, targets: ArrayLike) -> Array:
    """Where each slope changes sign. Rows where it never does get the lowest of the others."""
    y = np.asarray(targets, dtype=np.float64)
    z = np.zeros(len(y))
    for step in 256 / 2.0 ** np.arange(14):
        z -= step * np.sign(cost(z, y)[1])
    found = np.abs(z) < 500
    return np.where(found, z, z[found].min() if found.any() else 0.0)
