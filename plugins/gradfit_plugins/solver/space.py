"""Whitened coordinates, in which Newton steps do not depend on the columns' units."""

import functools
import math

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit import Array, Block, Cost, Point, Problem, linear
from gradfit.numerics import (
    EPSILON,
    Scales,
    Whitening,
    gram,
    loss_hessian,
    penalty_hessian,
    scales_at,
    whiten,
)
from gradfit_plugins.solver.lasso_step import lasso_target

# Past this condition number, rows are whitened before they are summed into a Hessian.
SUM_THEN_WHITEN_UP_TO = 1e5


@attrs.define(eq=False)
class Space:
    """The directions in which a problem's θ is free to move.

    Under an absolute penalty the axes are only scaled, never mixed, so that zeros stay exact.

    Attributes:
        free: Of the flattened coordinates, those that are not fixed by a convention for classes.
    """

    problem: Problem
    whitening: Whitening
    free: NDArray[np.intp] = attrs.field(init=False)
    _sums_first: bool = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        problem = self.problem
        free = np.ones((self.basis.shape[1], *problem.shape[1:]), dtype=bool)
        if free.ndim == 2 and not problem.penalties:
            free[:, 0] = False
        elif free.ndim == 2 and problem.design.intercept:
            free[0, 0] = False
        self.free = np.flatnonzero(free)
        mild = self.whitening.condition <= SUM_THEN_WHITEN_UP_TO
        self._sums_first = mild and _squarable(self.whitening.size)

    @classmethod
    def of(cls, problem: Problem, known_gram: Array | None = None) -> "Space":
        if problem.penalties:
            ridge = _stiffness(problem)
            ridge /= typical_curvature(problem) if ridge.any() else 1.0
            if problem.absolute_penalty is None:
                return cls(problem, whiten(problem, ridge=ridge, known_gram=known_gram))
            if ridge.any():
                return cls(problem, _scaling(problem, ridge, known_gram))
            if (key := ("scaling", problem.rows)) not in problem.cache:  # shared along a path
                problem.cache[key] = _scaling(problem, None, known_gram)
            return cls(problem, problem.cache[key])
        if (key := ("whitening", problem.rows)) not in problem.cache:
            problem.cache[key] = whiten(problem, known_gram=known_gram)
        return cls(problem, problem.cache[key])

    def reweighted(self, theta: Array, reach: float) -> "Space":
        """The space whitened by each row's curvature at θ, or this one if that loses a column.

        It is for when some rows weigh so much more than others that a Hessian loses the rest.
        """
        problem = self.problem
        weigh = functools.partial(_firmness, problem.cost, theta, reach)
        mean = problem.rows.sweep(lambda block: weigh(1.0, block).sum()) / problem.rows.total_weight
        if not 0 < mean < np.inf:
            return self
        row_weight = functools.partial(weigh, mean)
        ridge = _stiffness(problem) / mean if problem.penalties else None
        if problem.absolute_penalty is None:
            whitening = whiten(problem, row_weight=row_weight, ridge=ridge)
        else:
            intercept = problem.design.intercept
            sums = problem.rows.sweep(
                lambda block: gram(block.matrix, row_weight(block), intercept)
            )
            whitening = _scaling(problem, ridge, sums / problem.rows.total_weight)
        return Space(problem, whitening) if (whitening.kept == self.whitening.kept).all() else self

    @property
    def basis(self) -> Array:
        """Turns a step in this space into a step in θ, one class at a time."""
        return self.whitening.basis

    def enter(self, theta: Array) -> Array:
        """The θ with the same fitted values in which redundant columns have 0."""
        whitening = self.whitening
        return theta if whitening.kept.all() else self.basis @ (whitening.root @ theta)

    def rounding(self, theta: Array) -> float:
        """The rounding error in a typical fitted value."""
        return EPSILON * float(np.abs(theta.T * self.whitening.size).sum())

    def gradient(self, gradient: Array) -> Array:
        whole = self.basis.T @ gradient
        return whole if whole.ndim == 1 else whole.ravel()[self.free]

    def coordinates(self, theta: Array) -> Array:
        return (self.whitening.root @ theta).ravel()[self.free]

    def direction(self, step: Array) -> Array:
        if len(self.problem.shape) == 1:
            return self.basis @ step
        whole = np.zeros((self.basis.shape[1], *self.problem.shape[1:]))
        whole.ravel()[self.free] = step
        return self.basis @ whole

    def matrix(self, hessian: Array) -> Array:
        """A Hessian in θ, as one in this space."""
        basis, shape = self.basis, self.problem.shape
        if self.problem.absolute_penalty is not None:
            scale = self.direction(np.ones(len(self.free))).ravel()
            scale, hessian = scale[scale > 0], _part(hessian, np.flatnonzero(scale))
            return np.asarray(hessian * scale * scale[:, None])
        if len(shape) == 1:
            return basis.T @ hessian @ basis
        parts = hessian.reshape(*shape, *shape).transpose(1, 3, 0, 2)
        whole = (basis.T @ parts @ basis).transpose(2, 0, 3, 1)
        return _part(whole.reshape(len(whole) * whole.shape[1], -1), self.free)

    def hessian(self, problem: Problem, theta: Array, reach: float) -> Array:
        """The Hessian of the smooth part of a problem that shares this space's columns."""
        if self._sums_first:
            hessian = self.matrix(loss_hessian(problem, theta, reach))
        else:
            hessian = _part(loss_hessian(problem, theta, reach, self.basis), self.free)
        if problem.penalties:
            hessian += self.penalty_hessian(theta)
        return hessian if math.isfinite(hessian.sum()) else np.zeros(hessian.shape)

    def penalty_hessian(self, theta: Array) -> Array | float:
        smooth = _has_smooth_penalty(self.problem)
        return self.matrix(penalty_hessian(self.problem, theta)) if smooth else 0.0

    def is_firm(self, hessian: Array) -> bool:
        """Whether the Hessian is far from singular in every direction that no lasso holds."""
        firmest = hessian.diagonal().max(initial=0)
        if (factor := self.problem.absolute_penalty) is not None:
            if not (hessian.diagonal() > 1e-8 * firmest).all():
                return False
            hessian = _part(hessian, np.flatnonzero(self.gradient(factor) == 0))
        return _is_positive(hessian, -1e-8 * firmest)

    def newton_step(self, hessian: Array, point: Point, scales: Scales, radius: float) -> Array:
        """The step in θ to the lowest point of the local parabola, damped if that is not near."""
        gradient = self.gradient(point.smooth_gradient)
        if not 0 < length(self.gradient(point.gradient)) < np.inf:
            return np.zeros(point.theta.shape)
        floor = max(1e-14 * hessian.diagonal().max(), 1e-14 * scales.slope / scales.reach, 1e-300)
        if (factor := self.problem.absolute_penalty) is not None:
            return self._lasso_step(hessian, point, factor, 100 * floor, radius)
        firm = _is_positive(hessian, -100 * floor)
        step = np.asarray(np.linalg.solve(hessian, gradient), np.float64) if firm else None
        if step is None or not length(step) <= radius:
            values, vectors = np.linalg.eigh(hessian)
            along, values = vectors.T @ gradient, np.abs(values) + floor
            step = vectors @ (along / values)
            if not length(step) <= radius:
                step = vectors @ (along / (values + length(gradient) / radius))
        return -self.direction(step)

    def _lasso_step(
        self, hessian: Array, point: Point, factor: Array, floor: float, radius: float
    ) -> Array:
        start, gradient = self.coordinates(point.theta), self.gradient(point.smooth_gradient)
        convex = self.problem.cost.traits.quadratic or _is_positive(hessian, floor)
        floor -= 0 if convex else 2 * np.linalg.eigvalsh(hessian)[0]
        for damping in (0.0, length(self.gradient(point.gradient)) / radius):
            damped = _with_diagonal(hessian, floor + damping)
            target = lasso_target(damped, gradient, start, self.gradient(factor))
            if length(target - start) <= radius:
                break
        return self.direction(target - start)


def typical_curvature(problem: Problem) -> float:
    """The size of the loss's second derivative at θ = 0."""
    scales = scales_at(problem, np.zeros(problem.shape))
    return scales.slope / scales.reach / 2 or 1.0


def length(vector: Array) -> float:
    """The Euclidean length, safe from overflow and underflow."""
    return math.hypot(*vector.ravel().tolist())


def _part(matrix: Array, axes: NDArray[np.intp]) -> Array:
    return matrix if len(axes) == len(matrix) else matrix[np.ix_(axes, axes)]


def _with_diagonal(matrix: Array, added: float) -> Array:
    matrix = matrix.copy()
    matrix.flat[:: len(matrix) + 1] += added
    return matrix


def _is_positive(matrix: Array, added: float) -> bool:
    try:
        np.linalg.cholesky(_with_diagonal(matrix, added))
    except np.linalg.LinAlgError:
        return False
    return True


def _squarable(size: Array) -> bool:
    return bool(((size == 0) | ((size > 1e-100) & (size < 1e100))).all())


def _has_smooth_penalty(problem: Problem) -> bool:
    return any("smooth_penalty" in penalty for penalty in problem.penalties)


def _stiffness(problem: Problem) -> Array:
    """The smooth penalties' curvature in each row of θ."""
    if not _has_smooth_penalty(problem):
        return np.zeros(problem.shape[0])
    diagonal = penalty_hessian(problem, np.zeros(problem.shape)).diagonal()
    return np.asarray(np.abs(diagonal).reshape(problem.shape[0], -1).mean(axis=1))


def _firmness(cost: Cost, theta: Array, reach: float, unit: float, block: Block) -> Array:
    """Each row's weighted curvature, and a little more where it still has a slope."""
    z = linear(block, theta)
    curvature, slope = cost.curvature(z, block.y, reach), cost(z, block.y)[1]
    firmness = np.abs(curvature).reshape(len(z), -1).sum(axis=1)
    firmness += np.abs(slope).reshape(len(z), -1).sum(axis=1) / (1e6 * reach)
    return block.weigh(firmness / unit)


def _scaling(problem: Problem, ridge: Array | None, known_gram: Array | None) -> Whitening:
    """A scale for each column, as a power of 2 so that converting θ is exact."""
    design = problem.design
    if known_gram is None:
        mean, spread = problem.rows.moments
        size = np.concatenate([[1.0] * design.intercept, np.hypot(mean, spread)])
    else:
        size = np.sqrt(known_gram.diagonal())
    kept = size > 1e-14 * np.abs(np.append(0.0, design.centre) if design.centre is not None else 0)
    size = size if ridge is None else np.hypot(size, np.sqrt(ridge))
    scale: Array = np.exp2(np.round(np.log2(np.where(kept, size, 1.0))))
    return Whitening(np.diag(scale)[kept], np.diag(1 / scale)[:, kept], kept, size, 1.0)
