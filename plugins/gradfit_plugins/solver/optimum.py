"""The optimum in the user's own coordinates, for judging another rule's run."""

from typing import NamedTuple

import attrs
import numpy as np

from gradfit import Array, Block, Point, Problem, Rows, State, Stop
from gradfit.numerics import (
    affine,
    centre,
    norm,
    scales_at,
)
from gradfit_plugins.solver.automatic import DEFAULT_CAP
from gradfit_plugins.solver.quadratic import quadratic_loss
from gradfit_plugins.solver.space import TOLERANCE
from gradfit_plugins.solver.starting import ANYWHERE, is_sound
from gradfit_plugins.solver.strategy import AT_THE_OPTIMUM, search_for_optimum


class Optimum(NamedTuple):
    """Where the automatic solver ends, and why. It is the optimum if `stop` is `converged`."""

    point: Point
    stop: Stop


def find_optimum(problem: Problem, state: State | None = None) -> Optimum:
    """Run the automatic solver, leaving the problem's notes and cost as they are."""
    problem = attrs.evolve(problem, notes=[], held_out=None)
    sound = state is not None and not quadratic_loss(problem) and is_sound(problem, state.cost)
    search = search_for_optimum(
        problem, (state.theta, state.centred) if state and sound else ANYWHERE
    )
    point = next(search)
    for _ in range(DEFAULT_CAP):
        stop = AT_THE_OPTIMUM
        try:
            if point.remaining is None or point.remaining > TOLERANCE:
                point = next(search)
                continue
        except StopIteration as end:
            stop = end.value
        if stop.status != "converged" or not problem.retune(point.theta, point.centred):
            return Optimum(point, stop)
        search = search_for_optimum(problem, (point.theta, point.centred))
        point = next(search)
    return Optimum(point, Stop("The automatic solver did not settle."))


def fitted_spread(problem: Problem, theta: Array) -> float:
    """The spread of what θ adds to z. An offset or a row of next to no weight must not widen it."""
    rows = problem.inputs.sample(255)
    if rows.weight is not None:
        rows = rows.pick(rows.weight >= np.quantile(rows.weight, 0.95, method="lower") / 100)
    sample = attrs.evolve(problem, inputs=Rows.of(rows), penalties=())
    z = affine(problem.design(rows.matrix), theta[: problem.layout.width])
    return max(norm(z - z.mean(axis=0)) / z.size**0.5, scales_at(sample, theta).width / 100)


def distance(problem: Problem, state: State, optimum: Point) -> float:
    """The root mean square gap between two sets of fitted values, over the optimum's spread."""
    centring = centre(problem)
    best = centring.from_user(optimum.theta, optimum.centred)
    gap = centring.from_user(state.theta, state.centred) - best
    gap, own = np.split(gap, [problem.layout.width])
    gap /= fitted_spread(centring.problem, best)
    if gap.ndim == 2:  # adding the same to every class changes nothing
        gap -= gap[:, :1].copy()

    def squares(block: Block) -> float:
        return float(np.sum(block.total(affine(block.matrix, gap) ** 2)))

    rows = centring.problem.rows
    return float(np.sqrt(rows.sweep(squares) / rows.total_weight + np.sum(own**2)))
