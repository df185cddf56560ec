"""Solve a sample first, for a start and a Hessian that leave few passes over all the rows."""

import math

import attrs
import numpy as np

from gradfit import Array, Problem
from gradfit_plugins.solver.newton import VOUCHED, NewtonSearch, hessian_price
from gradfit_plugins.solver.space import Space, typical_curvature

MAX_CELLS = 4_000_000
MAX_STEPS = 75


def solve_sample(problem: Problem) -> tuple[Space, Array, Array] | None:
    """A space, and the sample's optimum and Hessian in it, or None if a sample will not do.

    A sample that misses a rare category or class is collinear or separated, and is given up. One
    that is neither proves the same of all the rows.
    """
    count, size = problem.rows.count, math.prod(problem.shape)
    rows = min(max(count // 24, 40 * size, 4000), MAX_CELLS // problem.shape[0])
    if count < 4 * rows or rows < 10 * size:
        return None
    sample = problem.on_sample(rows)
    space = Space.of(sample)
    if not space.whitening.kept.all():
        return None
    price = hessian_price(sample)
    whitened = price and problem.absolute_penalty is None
    guess = typical_curvature(sample) * np.eye(len(space.free)) if whitened else None
    search = NewtonSearch(space, sample.evaluate(np.zeros(problem.shape)), guess, price)
    for _ in range(MAX_STEPS):
        if search.remaining <= VOUCHED or not search.advance():
            break
    if not search.vouches():
        return None
    return attrs.evolve(space, problem=problem), search.point.theta, search.refresh()
