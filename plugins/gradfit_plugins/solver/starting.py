"""Where to begin. Far out on an exponential or a plateau, Newton steps crawl or vanish."""

import numpy as np

from gradfit import Array, Centred, Problem
from gradfit.numerics import centre
from gradfit_plugins.solver.space import Space

# A θ or None, and its centred form if known.
Start = tuple[Array | None, Centred | None]
ANYWHERE: Start = (None, None)


def is_sound(problem: Problem, cost: float) -> bool:
    """Whether a point of this cost is at least as good a start as θ = 0."""
    centring = centre(problem)
    zero = centring.problem.evaluate(centring.from_user(None)).cost
    return cost <= zero or (cost < np.inf and np.isnan(zero))


def first_guess(space: Space) -> Array:
    """0 or, for a cost that compares z with y, whichever is lowest of 0, the median and a line."""
    problem = space.problem
    zero, cost = np.zeros(problem.shape), problem.cost
    if cost.traits.target != "number" or "inverse_link" in cost.plugin or len(zero) > 500:
        return zero
    sample = problem.on_sample(200 + 4 * len(zero))
    block, first = sample.rows.sample(sample.rows.count), int(problem.design.intercept)
    target = block.y if block.offset is None else block.y - block.offset
    level = zero.copy()
    level[:first] = np.median(target)
    columns = block.x @ space.basis[first:] + (space.basis[0] if first else 0)
    line = level + space.basis @ np.linalg.lstsq(columns, target - level[0], rcond=1e-6)[0]
    guesses = [zero, level, line]
    costs = [sample.evaluate(guess).cost for guess in guesses]
    return guesses[int(np.nan_to_num(costs, nan=np.inf).argmin())]
