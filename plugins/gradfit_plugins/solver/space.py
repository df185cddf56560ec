"""Whitened coordinates, in which Newton steps do not depend on the columns' units."""

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit import Array, Point, Problem
from gradfit.numerics import Scales, Whitening, loss_hessian, penalty_hessian, scales_at, whiten
from gradfit_plugins.solver.lasso_step import lasso_target

EPSILON = float(np.finfo(np.float64).eps)
# Past this condition number, rows are whitened before they are summed into a Hessian.
SUM_THEN_WHITEN_UP_TO = 1e5


@attrs.define(eq=False)
class Space:
    """The directions in which a problem's θ is free to move.

    Under an absolute penalty the axes are only scaled, never mixed, so that zeros stay exact.

    Attributes:
        basis: Turns a step in this space into a step in θ, one class at a time.
        free: Of the flattened coordinates, those that are not fixed by a convention for classes.
    """

    problem: Problem
    whitening: Whitening
    basis: Array
    free: NDArray[np.intp]

    @classmethod
    def of(cls, problem: Problem, known_gram: Array | None = None) -> "Space":
        ridge = None
        if problem.penalties:
            stiffness = penalty_hessian(problem, np.zeros(problem.shape)).diagonal()
            ridge = np.abs(stiffness).reshape(problem.shape[0], -1).mean(axis=1)
            ridge /= typical_curvature(problem)
        if problem.absolute_penalty is None:
            key = ("whitening", problem.rows)
            whitening = None if problem.penalties else problem.cache.get(key)
            whitening = whitening or whiten(problem, ridge=ridge, known_gram=known_gram)
            if not problem.penalties:
                problem.cache[key] = whitening
            return cls.over(problem, whitening)
        return cls.over(problem, _scaling(problem, ridge, known_gram))

    @classmethod
    def over(cls, problem: Problem, whitening: Whitening) -> "Space":
        free = np.ones((whitening.basis.shape[1], *problem.shape[1:]), dtype=bool)
        if free.ndim == 2 and not problem.penalties:
            free[:, 0] = False
        elif free.ndim == 2 and problem.design.intercept:
            free[0, 0] = False
        return cls(problem, whitening, whitening.basis, np.flatnonzero(free))

    def enter(self, theta: Array) -> Array:
        """The θ with the same fitted values in which redundant columns have 0."""
        whitening = self.whitening
        return theta if whitening.kept.all() else self.basis @ (whitening.root @ theta)

    def rounding(self, theta: Array) -> float:
        """The rounding error in a typical fitted value."""
        return EPSILON * float(np.abs(theta.T * self.whitening.size).sum())

    def gradient(self, gradient: Array) -> Array:
        return (self.basis.T @ gradient).ravel()[self.free]

    def coordinates(self, theta: Array) -> Array:
        return (self.whitening.root @ theta).ravel()[self.free]

    def direction(self, step: Array) -> Array:
        whole = np.zeros((self.basis.shape[1], *self.problem.shape[1:]))
        whole.ravel()[self.free] = step
        return self.basis @ whole

    def matrix(self, hessian: Array) -> Array:
        """A Hessian in θ, as one in this space."""
        basis, size = self.basis, self.problem.shape[0]
        if len(self.problem.shape) == 1:
            return basis.T @ hessian @ basis
        parts = hessian.reshape(size, len(hessian) // size, size, -1).transpose(1, 3, 0, 2)
        whole = (basis.T @ parts @ basis).transpose(2, 0, 3, 1)
        return self._free_part(whole.reshape(len(whole) * whole.shape[1], -1))

    def hessian(self, problem: Problem, theta: Array, reach: float) -> Array:
        """The Hessian of the smooth part of a problem that shares this space's columns."""
        if self.whitening.condition <= SUM_THEN_WHITEN_UP_TO and _squarable(self.whitening.size):
            hessian = self.matrix(loss_hessian(problem, theta, reach))
        else:
            hessian = self._free_part(loss_hessian(problem, theta, reach, self.basis))
        return hessian + self.penalty_hessian(theta)

    def penalty_hessian(self, theta: Array) -> Array | float:
        return self.matrix(penalty_hessian(self.problem, theta)) if self.problem.penalties else 0.0

    def _free_part(self, hessian: Array) -> Array:
        return hessian[self.free][:, self.free]

    def newton_step(self, hessian: Array, point: Point, scales: Scales, radius: float) -> Array:
        """The step in θ to the lowest point of the local parabola, damped if that is not near."""
        gradient = self.gradient(point.smooth_gradient)
        if not len(gradient):
            return np.zeros(point.theta.shape)
        floor = max(1e-14 * hessian.diagonal().max(), 1e-14 * scales.slope / scales.reach, 1e-300)
        if (factor := self.problem.absolute_penalty) is not None:
            return self._lasso_step(hessian, point, factor, floor, radius)
        step = _solve(hessian, gradient)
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
        identity = np.eye(len(start))
        if _solve(hessian + 100 * floor * identity, gradient) is None:
            hessian = hessian - 2 * np.linalg.eigvalsh(hessian)[0] * identity
        for damping in (0.0, length(self.gradient(point.gradient)) / radius):
            damped = hessian + (100 * floor + damping) * identity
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
    return float(np.hypot.reduce(vector.ravel(), initial=0.0))


def _solve(hessian: Array, gradient: Array) -> Array | None:
    """H⁻¹g, or None unless H is safely positive definite."""
    try:
        pivots = np.linalg.cholesky(hessian).diagonal()
    except np.linalg.LinAlgError:
        return None
    firm = pivots.min() > 1e-7 * pivots.max()
    return np.asarray(np.linalg.solve(hessian, gradient), dtype=np.float64) if firm else None


def _squarable(size: Array) -> bool:
    return bool(((size == 0) | ((size > 1e-100) & (size < 1e100))).all())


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
