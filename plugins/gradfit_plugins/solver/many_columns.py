"""When a penalised fit of many dense columns is quicker without their Gram matrix."""

import functools

import numpy as np

from gradfit import Array, Block, Problem
from gradfit.numerics import Dense, Iterative, centre, is_wide, penalty_diagonal
from gradfit_plugins.solver.space import typical_curvature

# With fewer rows or columns than the first number, a Gram matrix is quick in any case. With more
# rows per column than the second, a warm start from a sample saves more.
FEWEST, MAX_ROWS_PER_COLUMN = 600, 40
# Iterating beats factorising if a digit takes at most min(rows, columns) / this many iterations.
SIZE_PER_ITERATION = 250
# A lasso that may use more than this share of the columns is quicker with their Gram matrix.
MOST_IN_USE = 0.4


def _trials(*_: object) -> dict[bytes, bool]:
    """As a memo: for each ridge that was tried on some rows, whether iterating was quick."""
    return {}


def iterates_quickly(problem: Problem) -> bool:
    """Whether conjugate gradients are quick. That depends on correlations, so a few are tried."""
    rows, first = problem.rows, int(problem.design.intercept)
    if not problem.penalties or (size := min(rows.width, rows.count)) < FEWEST:
        return False
    simple = (
        problem.smooth and problem.penalty.smooth_only and problem.shape == (rows.width + first,)
    )
    if not (simple and rows.source.whole and rows.count <= MAX_ROWS_PER_COLUMN * rows.width):
        return False
    ridge, whole = penalty_diagonal(problem, np.zeros(problem.shape))
    if not (whole and (ridge[first:] > 0).all() and isinstance(rows.sample(3).matrix, Dense)):
        return False
    trials = problem.memo(_trials, problem.cost)
    # Once one strength of a path has needed the Gram matrix, the others share it.
    if (key := ridge.tobytes()) not in trials and all(trials.values()):
        weigh = functools.partial(_scaled_weight, typical_curvature(problem))
        with np.errstate(all="ignore"):
            trials[key] = Iterative(problem, weigh, ridge, None).is_quick(size / SIZE_PER_ITERATION)
    return trials.get(key, False)


def needs_no_gram(problem: Problem, alone: bool) -> bool:
    """Whether least squares is quicker with no Gram matrix. Fits not `alone` would share one."""
    many = problem.penalties and problem.rows.width >= FEWEST and len(problem.shape) == 1
    if not (many and problem.cost.traits.quadratic) or problem.parameters or is_wide(problem):
        return False
    working = centre(problem).problem
    return iterates_quickly(working) or (alone and _uses_few_columns(working))


def _uses_few_columns(problem: Problem) -> bool:
    """Whether there is a lasso, and few columns violate its optimality condition at θ = 0."""
    if problem.penalty.smooth_only or problem.penalty.general:
        return False
    gradient = problem.evaluate(np.zeros(problem.shape)).smooth_gradient
    if problem.design.intercept:
        gradient[1:] -= gradient[0] * problem.rows.moments.mean  # the intercept's share
    return bool(np.mean(np.abs(gradient) > problem.penalty.absolute) < MOST_IN_USE)


def _scaled_weight(curvature: float, block: Block) -> Array:
    return block.weigh(np.full(len(block.y), curvature))
