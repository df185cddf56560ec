"""Newton steps for a wide model, by eliminating its categories or by conjugate gradients."""

import functools
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from gradfit import Array, Block, Cost, Point, Problem, linear
from gradfit.numerics import (
    Factor,
    Iterative,
    Scales,
    arbitrary_point,
    column_sizes,
    conjugate_gradients,
    factorise,
    loss_hessian_product,
    norm,
    parameter_hessian,
    penalty_diagonal,
)
from gradfit_plugins.solver.space import (
    TOLERANCE,
    Space,
    Step,
    curvature_floor,
    power_of_two,
    two_loops,
)

# The L-BFGS memory: how many of the latest steps update a Hessian.
MEMORY = 20


class ScaledSpace(Space):
    """Columns that are scaled but never mixed, so that zeros stay exact and nothing is filled in.

    Attributes:
        scale: A power of 2 for each row of θ, shaped to multiply it, so that converting is exact.
    """

    def __init__(self, problem: Problem, size: Array | None = None) -> None:
        design = problem.design
        if size is None:
            size = column_sizes(problem)
        self.problem, self.size = problem, size
        plain = design.centre is None or design.centre_inputs
        self.kept = size > 1e-14 * np.abs(0 if plain else np.append(0.0, design.centre))  # type: ignore[arg-type]
        if not self.kept.all() and self.kept.any():
            size = np.where(self.kept, size, np.median(size[self.kept]))
            self.kept |= _moved_by_penalty(problem, ~self.kept)
        scale = np.append(np.where(self.kept, size, 1.0), np.ones(problem.shape[0] - len(size)))
        self.scale = power_of_two(scale).reshape((-1, 1)[: len(self.problem.shape)])

    def set_parameter_unit(self, width: float) -> None:
        self.scale[len(self.size) :] = power_of_two(width)

    def gradient(self, gradient: Array) -> Array:
        scaled = gradient / self.scale
        scaled[: len(self.kept)][~self.kept] = 0.0
        return scaled.ravel()

    def coordinates(self, theta: Array) -> Array:
        return (theta * self.scale).ravel()

    def direction(self, step: Array) -> Array:
        return step.reshape(self.problem.shape) / self.scale

    def enter(self, theta: Array) -> Array:
        theta = theta.copy()
        theta[: len(self.kept)][~self.kept] = 0.0
        return theta


class WideSpace(ScaledSpace):
    """Its first Hessian also finds the redundant columns. If it `iterates`, it never factorises."""

    _first: Factor | None = None
    distance_per_gradient = math.inf

    def __init__(self, problem: Problem, iterates: bool = False) -> None:
        super().__init__(problem)
        self._iterates = iterates

    def tolerance(self, gradient: Array) -> float:
        """The inexact Newton forcing term: solve only as accurately as the quadratic model is."""
        distance = max(self.distance_per_gradient * norm(gradient), 1e-300)
        model_error = TOLERANCE / 2 if self.problem.cost.traits.quadratic else math.sqrt(distance)
        return min(0.1, max(model_error, TOLERANCE / distance / 10))

    def has_flattened(self, then: Array, now: Array, width: float) -> bool:
        """Whether a Hessian at `then` overstates some row's curvature at `now` many times over."""
        each = [functools.partial(_curvature, *self.problem.split(at), width) for at in (then, now)]
        return self.problem.rows.sweep(lambda b: bool((each[0](b) > 8 * each[1](b)).any()), max)

    def note_distance(self, length: float, point: Point, scales: Scales) -> None:
        spread = max(scales.spread, length)
        self.distance_per_gradient = length / spread / (norm(point.gradient) or 1.0)

    def hessian(
        self, point: Point, scales: Scales, radius: float, added: Array | None = None
    ) -> "WideStep":
        """`added` is a further ridge, under which the factor is always exact."""
        problem, theta, width = self.problem, point.theta, self.problem.layout.width
        self.set_parameter_unit(scales.width)
        # Levenberg damping, as a curvature added to every row. It shrinks with the gradient.
        damping = self.gradient_size(point) / radius
        if problem.penalties:  # with few rows the penalty already keeps steps short
            damping *= min(1.0, problem.rows.count / width) ** 2
        damping += curvature_floor(0.0, scales)
        weigh = functools.partial(_curvature, *problem.split(theta), scales.width, damping=damping)
        diagonal = np.abs(penalty_diagonal(problem, theta)[0][:width])
        diagonal += 0.0 if added is None else added
        ridge = diagonal.reshape(width, -1).mean(axis=1) if diagonal.any() else None
        sample, quadratic = problem.rows.sample(255), problem.cost.traits.quadratic
        # Least squares has one Hessian, which standard errors use again.
        unpenalised = quadratic and ridge is None and not problem.parameters
        if constant := unpenalised and not np.ptp(each := weigh(sample._replace(weight=None))):
            factor, curvature = problem.memo(factorise), float(each[0])
        elif self._iterates:
            factor = Iterative(problem, weigh, ridge, self.kept)
            curvature = factor.weight
        else:
            unchanged = self._first if problem.layout.classes else None
            inexact = not quadratic and added is None
            factor = unchanged or factorise(problem, weigh, ridge, self._first, rough=inexact)
            curvature = factor.weight
        if self._first is None:
            self.kept, self.tied, self._first = self.kept & factor.kept, factor.tied, factor
        self.lost_column = bool((self.kept & ~factor.kept).any())
        self.hessian_passes = (
            0.0 if problem.layout.classes else 5.0 if quadratic else factor.setup_cost
        )
        solve: Solve = factor.solve
        if problem.layout.classes:
            product = loss_hessian_product(problem, theta, scales.width)
            rough = factor.precondition if isinstance(factor, Iterative) else factor.solve
            solve = functools.partial(_solve_classes, product, diagonal, rough)
        elif problem.parameters:
            solve = _with_parameters(solve, *parameter_hessian(problem, theta), damping, self)
        elif constant:
            return WideStep(self, lambda g, error: factor.solve(g / curvature, error), curvature)
        return WideStep(self, solve, curvature)


Solve = Callable[[Array, float], Array]


class WideStep(Step):
    """A solver for a Hessian, with L-BFGS updates from the latest steps."""

    definite = False  # it is damped, so a short step must be confirmed row by row

    def __init__(self, space: WideSpace, solve: Solve, curvature: float) -> None:
        self._space, self.inverse, self.largest = space, solve, curvature
        self._pairs: list[tuple[Array, Array]] = []

    def solve(self, point: Point, scales: Scales, radius: float) -> tuple[Array, float]:
        if not math.isfinite(point.gradient.sum()):
            return np.zeros(point.theta.shape), 0.0
        tolerance = self._space.tolerance(point.gradient)
        if self._pairs and not self._space.problem.cost.traits.quadratic:
            tolerance = max(tolerance, 3e-2)  # a stale Hessian justifies no more
        step = two_loops(point.gradient, self._pairs, lambda right: self.inverse(right, tolerance))
        gain = float(np.vdot(step / (size := norm(step) or 1.0), point.gradient))
        length = math.sqrt(size) * math.sqrt(abs(gain) / self.largest)
        self._space.note_distance(length, point, scales)
        return -step, length

    def update(self, move: Array, change: Array) -> None:
        if np.vdot(move, change) > 0:
            self._pairs = [*self._pairs, (move, change)][-MEMORY:]


def _moved_by_penalty(problem: Problem, constant: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Which constant columns have a coefficient that a penalty would not leave at 0.

    The loss does not depend on them, but a constraint on a sum or a penalty on differences does.
    """
    moved, penalty = np.zeros(len(constant), bool), problem.penalty
    if not (penalty.general or penalty.smooth_parts):
        return moved
    point = arbitrary_point(problem.shape)
    # Bounds may rule out 0, and then the nearest value that they allow takes its place.
    nearest = penalty.proximal_step(0 * point, 1e-30)
    while len(fixed := np.flatnonzero(constant & ~moved)):
        for probe in (1e-5 * point, 1e5 * point, 1e5 * np.abs(point), -1e5 * np.abs(point)):
            probe[fixed] = nearest[fixed]
            ends = penalty.proximal_step(probe - penalty.smooth(probe)[1], 1.0)
            moved[fixed] |= (ends != nearest)[fixed].reshape(len(fixed), -1).any(axis=1)
        if not moved[fixed].any():  # or else those that moved may move their neighbours
            break
    return moved


def _curvature(cost: Cost, theta: Array, width: float, block: Block, damping: float = 0.0) -> Array:
    z = linear(block, theta)
    if z.ndim == 2:  # only a preconditioner, for which a typical class will do
        return block.weigh(np.full(len(z), 1 / z.shape[1]))
    return block.weigh(np.abs(cost.curvature(z, block.y, width, block.side)) + damping)


def _solve_classes(
    product: Callable[[Array], Array],
    ridge: Array,
    precondition: Callable[[Array], Array],
    right: Array,
    tolerance: float,
) -> Array:
    def times(flat: Array) -> Array:
        move = flat.reshape(right.shape)
        return (product(move) + ridge * move).ravel()

    def preconditioned(flat: Array) -> Array:
        solved = precondition(flat.reshape(right.shape))
        return np.ravel(solved - (solved @ shares)[:, None])

    # A shift common to all classes changes no prediction, so only a penalty determines it.
    shares = np.full(right.shape[1], 1 / right.shape[1])
    shared = (right @ shares)[:, None]
    step = conjugate_gradients(times, (right - shared).ravel(), preconditioned, tolerance)[0]
    return np.asarray(step.reshape(right.shape) + shared / np.where(ridge > 0, ridge, np.inf))


def _with_parameters(
    solve: Solve, cross: Array, corner: Array, damping: float, space: ScaledSpace
) -> Solve:
    """Eliminate the coefficients, leaving a small Schur complement in the cost's parameters."""
    explained = solve(cross, 1e-6)
    values, vectors = np.linalg.eigh(corner - cross.T @ explained)
    inverse = vectors / (np.abs(values) + damping * space.scale[-1] ** 2) @ vectors.T

    def bordered(right: Array, tolerance: float) -> Array:
        coefficients = right[: len(cross)]
        own = inverse @ (right[len(cross) :] - explained.T @ coefficients)
        return np.concatenate([solve(coefficients, tolerance) - explained @ own, own])

    return bordered
