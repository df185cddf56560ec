"""Solve a sample first, for a start and a Hessian that leave few passes over all the rows."""

import math

import numpy as np

from gradfit import Problem
from gradfit.numerics import Centring, centre
from gradfit_plugins.solver.newton import VOUCHED, NewtonSearch, hessian_price
from gradfit_plugins.solver.space import Space, typical_curvature
from gradfit_plugins.solver.starting import Start, first_guess

ONE_ROW_IN, MAX_CELLS = 32, 4_000_000
MAX_STEPS = 75
# Offsets of up to this many deviations cost fewer digits than are worth a subtraction in each pass,
# as long as they leave the columns' condition number below the second figure.
HARMLESS_OFFSET, HARMLESS_CONDITION = 2e3, 1e5


def start_from_sample(
    problem: Problem, start: Start, price: float
) -> tuple[Centring, NewtonSearch] | None:
    """A search of all the rows from a sample's optimum and Hessian, or None if they will not do.

    A sample that misses a rare category or class is collinear or separated, and is given up. One
    that is neither proves the same of all the rows.
    """
    count, size = problem.rows.count, math.prod(problem.shape)
    rows = min(max(count // ONE_ROW_IN, 40 * size, 4000), MAX_CELLS // problem.shape[0])
    if count < 4 * rows or rows < 10 * size:
        return None
    for beyond in (HARMLESS_OFFSET, 0.0):
        centring = centre(problem, beyond)
        space = Space.of(sample := centring.problem.on_sample(rows))
        if space.whitening.condition <= HARMLESS_CONDITION:
            break
    if not space.whitening.kept.all():
        return None
    sample_price = hessian_price(sample)
    whitened = sample_price and problem.absolute_penalty is None
    guess = typical_curvature(sample) * np.eye(len(space.free)) if whitened else None
    first = sample.evaluate(first_guess(space))
    search = NewtonSearch(space, first, sample_price, guess, goal=VOUCHED)
    for _ in range(MAX_STEPS):
        if search.remaining <= VOUCHED or not search.advance():
            break
    if not search.vouches() or search.space is not space:
        return None
    working = centring.problem
    point = working.evaluate(search.point.theta if start[0] is None else centring.from_user(*start))
    # An outlier that the sample missed can make its optimum a terrible start.
    if not (point.cost <= first.cost or point.cost <= working.evaluate(first.theta).cost):
        return None
    return centring, NewtonSearch(Space(working, space.whitening), point, price, search.hessian)
