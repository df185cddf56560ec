"""Coordinates in which Newton steps do not depend on the columns' units."""

import copy
from collections.abc import Callable, Sequence
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray

from gradfit import Array, Cost, Point, Problem, linear
from gradfit.numerics import EPSILON, Scales, scales_at

# The relative distance from the optimum that counts as none.
TOLERANCE = 1e-11
# With a link, a start this far from the targets takes many Newton steps.
FAR_ON_A_LINK = 8


class Step(Protocol):
    """One way to solve for a Newton step, from a Hessian that it holds in its own form.

    Attributes:
        definite: Whether the Hessian is far from singular, so that a short step shows convergence.
        implicit: Whether it is never formed whole, so that it may be singular unnoticed.
        largest: Its largest diagonal entry, in the coordinates of its space.
        proximal: After `solve`, what a line search needs to know of a nonsmooth penalty.
    """

    definite: bool
    implicit: bool = False
    largest: float
    proximal: tuple[Array, float] | None = None

    def solve(self, point: Point, scales: Scales, radius: float) -> tuple[Array, float]:
        """The step in θ, damped to about `radius`, and how far it moves a typical fitted value."""

    def update(self, move: Array, change: Array) -> None:
        """A quasi-Newton update, from the change in the gradient over a move."""


class Space:
    """The directions in which a problem's θ is free to move.

    Attributes:
        kept: Which columns are not redundant.
        tied: Kept columns that are collinear with each other, in a model too wide to say which.
        lost_column: Whether a kept column has so little curvature left that it looks redundant.
        size: Each column's root mean square.
        condition: About how much rounding in a gradient is magnified here.
        hessian_passes: A Hessian's cost in passes over the rows. At 0, every step gets a fresh one.
    """

    problem: Problem
    kept: NDArray[np.bool_]
    tied: NDArray[np.bool_] = np.zeros(0, bool)
    lost_column = False
    size: Array
    condition = 1.0
    hessian_passes = 0.0

    def on(self, problem: Problem) -> Self:
        """The same coordinates, for a problem with the same columns."""
        space = copy.copy(self)
        space.problem = problem
        return space

    def hessian(self, point: Point, scales: Scales, radius: float) -> Step:
        raise NotImplementedError

    def set_parameter_unit(self, width: float) -> None:
        """Count a move of 1 in a parameter of the cost as a move of `width` in z.

        Each Hessian sets it afresh, since the width follows a parameter such as a scale.
        """
        raise NotImplementedError

    def gradient(self, gradient: Array) -> Array:
        """A gradient in θ, as a vector in these coordinates."""
        raise NotImplementedError

    def gradient_size(self, point: Point) -> float:
        return float(np.abs(self.gradient(point.gradient)).max(initial=0))

    def coordinates(self, theta: Array) -> Array:
        """A move in θ, as a vector in these coordinates. `direction` undoes it."""
        raise NotImplementedError

    def direction(self, step: Array) -> Array:
        raise NotImplementedError

    def enter(self, theta: Array) -> Array:
        """A θ like this one from which a search can start."""
        return theta

    def rounding(self, theta: Array) -> float:
        """The rounding error in a typical fitted value."""
        terms = float(np.abs(theta[: len(self.size)].T * self.size).sum())
        return EPSILON * (terms + self.problem.memo(_offset_size))


def free_entries(problem: Problem, kept: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Adding the same to every class changes nothing, so some first-class entries are fixed."""
    free = np.ones((len(kept), *problem.shape[1:]), dtype=bool)
    free[~kept] = False
    if free.ndim == 2 and not problem.penalties:
        free[:, 0] = False
    elif free.ndim == 2 and problem.design.intercept:
        free[0, 0] = False
    return free


def typical_curvature(problem: Problem) -> float:
    """The size of the loss's second derivative with no slopes."""
    theta, traits = np.zeros(problem.shape), problem.cost.traits
    if problem.design.intercept and traits.target == "number" and not traits.quadratic:
        theta[0] = problem.memo(_rough_intercept, problem.cost)
    scales = scales_at(problem, theta)
    return scales.slope / scales.width / 2 or 1.0


@np.errstate(all="ignore")
def _rough_intercept(problem: Problem, cost: Cost) -> float:
    """The best of a few on a sample. Far from the targets, a loss's curvature is not typical."""
    rows = problem.inputs.sample(255)
    z = np.zeros(len(rows.y)) if rows.offset is None else rows.offset
    log_mean = np.log(rows.y.mean()) - z.mean()
    levels = [0.0, log_mean if abs(log_mean) > FAR_ON_A_LINK else 0.0]
    if "inverse_link" not in cost.plugin:
        levels.append(np.median(rows.y - z))
    losses = [rows.total(cost(z + level, rows.y, rows.side)[0]) for level in levels]
    return float(levels[np.nan_to_num(losses, nan=np.inf).argmin()])


def _offset_size(problem: Problem) -> float:
    offset = problem.inputs.sample(255).offset
    return 0.0 if offset is None else float(np.abs(offset).mean())


def mean_curvature(problem: Problem, theta: Array, scales: Scales) -> float:
    """The mean size of the loss's second derivative at θ, in a few rows."""
    (cost, theta), rows = problem.split(theta), problem.rows.sample(255)
    each = cost.curvature(linear(rows, theta), rows.y, scales.width, rows.side)
    each = each.diagonal(0, 1, 2) if each.ndim > 1 else each
    return float(np.abs(each).mean()) or scales.slope / scales.width


def curvature_floor(largest: float, scales: Scales) -> float:
    """The curvature below which there is only rounding error."""
    return max(1e-14 * largest, 1e-14 * scales.slope / scales.width, 1e-300)


def power_of_two(sizes: Array | float) -> Array:
    """The nearest, by which scaling adds no rounding."""
    return np.asarray(np.exp2(np.round(np.log2(sizes))))


def with_diagonal(matrix: Array, added: float | Array) -> Array:
    matrix = matrix.copy()
    matrix.flat[:: len(matrix) + 1] += added
    return matrix


def is_positive(matrix: Array, added: float) -> bool:
    try:
        np.linalg.cholesky(with_diagonal(matrix, added))
    except np.linalg.LinAlgError:
        return False
    return True


def submatrix(matrix: Array, axes: NDArray[np.intp]) -> Array:
    return matrix if len(axes) == len(matrix) else matrix.take(axes, 0).take(axes, 1)


def is_credible(seen: float, assumed: float) -> bool:
    """A curvature that is too far from the one assumed is more likely to be rounding."""
    return 1e6 * assumed > seen > 1e-6 * assumed > 0


def bfgs(hessian: Array, move: Array, change: Array) -> Array:
    """The BFGS update, if the curvature that was seen is credible."""
    expected = hessian @ move
    seen, assumed = float(change @ move), float(expected @ move)
    if not is_credible(seen, assumed):
        return hessian
    pair = np.array([change, expected])
    return np.asarray(hessian + (pair.T / [seen, -assumed]) @ pair)


def two_loops(
    gradient: Array, pairs: Sequence[tuple[Array, Array]], solve: Callable[[Array], Array]
) -> Array:
    """The L-BFGS two-loop recursion for H⁻¹ @ gradient. `solve` applies the initial inverse."""
    shares = []
    for move, change in reversed(pairs):
        shares.append(np.vdot(move, gradient) / np.vdot(move, change))
        gradient = gradient - shares[-1] * change
    step = solve(gradient)
    for (move, change), share in zip(pairs, reversed(shares), strict=True):
        step = step + (share - np.vdot(change, step) / np.vdot(move, change)) * move
    return step


def passes_per_hessian(problem: Problem, cells: float) -> float:
    """About how many passes a Hessian takes. On small data it is too cheap to count."""
    if any("row_penalty" in plugin for plugin in problem.penalties):
        return 2.0  # only quasi-Newton updates learn such a penalty's curvature
    cells *= problem.layout.classes or 1
    return 0.0 if problem.rows.count * cells**2 < 2e6 else 2 + cells / 12
