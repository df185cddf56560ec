"""Solve a sample first, for a start and a Hessian that leave few passes over all the rows."""

import math

from gradfit import Problem
from gradfit.numerics import Centring, centre, is_wide
from gradfit_plugins.solver.dense_step import WhitenedSpace
from gradfit_plugins.solver.newton import PROVEN, NewtonSearch, space_for
from gradfit_plugins.solver.space import passes_per_hessian, typical_curvature
from gradfit_plugins.solver.starting import Start, first_guess

ONE_ROW_IN, MAX_CELLS = 32, 4_000_000
MAX_STEPS = 75
# Offsets of up to this many deviations lose too few digits to be worth centring on each pass,
# as long as they leave the columns' condition number below the second figure.
HARMLESS_OFFSET, HARMLESS_CONDITION = 2e3, 1e5


def start_from_sample(problem: Problem, start: Start) -> tuple[Centring, NewtonSearch] | None:
    """A search of all the rows from a sample's optimum and Hessian, or None if they will not do.

    A sample that misses a rare category or class is collinear or separated, and is given up. One
    that is neither proves the same of all the rows.
    """
    count, size = problem.rows.count, math.prod(problem.shape)
    rows = min(max(count // ONE_ROW_IN, 40 * size, 4000), MAX_CELLS // problem.shape[0])
    if count < 4 * rows or rows < 10 * size or not passes_per_hessian(problem, problem.shape[0]):
        return None
    if is_wide(problem) or any("row_penalty" in plugin for plugin in problem.penalties):
        return None
    for beyond in (HARMLESS_OFFSET, 0.0):
        centring = centre(problem, beyond)
        space = space_for(sample := centring.problem.on_sample(rows))
        if isinstance(space, WhitenedSpace) and space.condition <= HARMLESS_CONDITION:
            break
    if not space.kept.all():
        return None
    guess = None
    if space.hessian_passes and isinstance(space, WhitenedSpace):
        guess = space.first_estimate(typical_curvature(sample))
    first = sample.evaluate(space.enter(first_guess(space)))
    search = NewtonSearch(space, first, guess, goal=PROVEN)
    for _ in range(MAX_STEPS):
        if search.remaining <= PROVEN or not search.advance():
            break
    if not search.proves_optimum() or getattr(search.hessian, "space", None) is not space:
        return None
    working = centring.problem
    point = working.evaluate(search.point.theta if start[0] is None else centring.from_user(*start))
    # An outlier that the sample missed can make its optimum a terrible start.
    if not (point.cost <= first.cost or point.cost <= working.evaluate(first.theta).cost):
        return None
    space.problem, space.hessian_passes = working, passes_per_hessian(working, working.shape[0])
    return centring, NewtonSearch(space, point, search.hessian)
