"""Steps under a nonsmooth penalty on a few columns, beside many unpenalised levels.

The levels are eliminated as in any wide model, which leaves a small proximal step.
"""

import math
from typing import Self

import numpy as np
from numpy.typing import NDArray

from gradfit import Array, Point, Problem
from gradfit.numerics import Scales, is_wide, norm, penalty_diagonal, storage
from gradfit_plugins.solver.proximal_step import ProximalSpace
from gradfit_plugins.solver.space import Space, Step, curvature_floor, mean_curvature
from gradfit_plugins.solver.wide_step import WideSpace, WideStep

# With more penalised columns than this, a working set of them is quicker than solving for each.
MAX_PENALISED = 200
# Penalised columns may be collinear, so the factor gets a ridge of this share of their curvature.
RIDGE = 1e-4
# A fit in a `ReducedSpace` takes about as long as this many products, and two for each column.
PRODUCTS = 120


def penalised_rows(problem: Problem) -> NDArray[np.bool_]:
    """Which rows of θ the nonsmooth penalties act on."""
    penalty, zero = problem.penalty, np.zeros(problem.shape)
    seen = zero > 0 if penalty.absolute is None else penalty.absolute > 0
    for plugin in penalty.general:
        seen[penalty.call(plugin, "penalty_value", theta=zero)[0]] = True
    return seen


def reduced_instead(space: Space, latest: Step | None = None) -> "ReducedSpace | None":
    """A space to switch to, if it would now be quicker, or if the `latest` Hessian is singular.

    A lasso's conjugate gradients are quick on well connected levels, so they get a first try.
    """
    if type(space) is not ProximalSpace:
        return None
    problem, singular = space.problem, latest and not (latest.definite or latest.implicit)
    work = math.inf if problem.penalty.general else space.products
    if not (singular or work > PRODUCTS) or problem.layout.classes or not is_wide(problem):
        return None
    count, levels = penalised_rows(problem).sum(), storage(problem).levels
    slow = work > PRODUCTS + 2 * count and levels > MAX_PENALISED
    if not (singular or slow) or count > min(MAX_PENALISED, levels - 1):
        return None
    return ReducedSpace(problem) if penalty_diagonal(problem, np.ones(problem.shape))[1] else None


class ReducedSpace(ProximalSpace):
    """For a θ that is a vector."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.wide, self.hessian_passes = WideSpace(problem), 0.0
        self.penalised = penalised_rows(problem) & self.free

    def on(self, problem: Problem) -> Self:
        space = super().on(problem)
        space.wide = self.wide.on(problem)
        return space

    def hessian(self, point: Point, scales: Scales, radius: float) -> "ReducedStep":
        self.set_parameter_unit(scales.width)
        curvature = mean_curvature(self.problem, point.theta, scales)
        ridge = RIDGE * curvature * self.penalised * self.scale**2
        step = self.wide.hessian(point, scales, radius, ridge[: len(self.size)])
        wide = self.wide
        self.kept, self.tied, self.lost_column = wide.kept, wide.tied, wide.lost_column
        self.free[: len(self.kept)] = self.kept
        return ReducedStep(self, step, ridge, scales)


class ReducedStep(Step):
    """The Schur complement for the penalised coefficients, and how the others respond to them."""

    definite, implicit = False, True

    def __init__(self, space: ReducedSpace, step: WideStep, ridge: Array, scales: Scales) -> None:
        self._space, self._inverse, self.largest = space, step.inverse, step.largest
        own = self._own = space.penalised & space.free
        scale = space.scale[own]
        units = np.zeros((len(own), len(scale)))
        units[own] = np.diag(scale)
        columns = self._inverse(units, 1e-10)
        left = np.linalg.pinv(columns[own] * scale[:, None])
        self._response = columns @ left
        values, vectors = np.linalg.eigh(left - np.diag(ridge[own] / scale**2))
        values = np.abs(values) + 100 * curvature_floor(self.largest, scales)
        self._matrix = vectors * values @ vectors.T

    def solve(self, point: Point, scales: Scales, radius: float) -> tuple[Array, float]:
        space, own, theta = self._space, self._own, point.theta
        if not math.isfinite(point.gradient.sum()):
            return np.zeros(theta.shape), 0.0
        # Only the other columns' gradient is solved for, since it alone vanishes at the optimum.
        scale, rest = space.scale[own], np.where(own, 0.0, point.smooth_gradient)
        step = -self._inverse(rest, space.wide.tolerance(point.gradient))
        step -= self._response @ (step[own] * scale)
        start, gradient = theta[own] * scale, point.smooth_gradient @ self._response
        target, slope = space.target(theta, own, self._matrix, gradient, start)
        move = target - start
        end = theta + step + self._response @ move
        end[own] = target / scale
        self.proximal = end, slope
        gain = norm(np.sqrt(np.abs([rest @ step, move @ self._matrix @ move])))
        length = gain / math.sqrt(self.largest)
        space.wide.note_distance(length, point, scales)
        return end - theta, length

    def update(self, move: Array, change: Array) -> None:
        raise NotImplementedError  # `hessian_passes` is 0: every step gets a fresh Hessian
