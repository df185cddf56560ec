"""Steps under a nonsmooth penalty, where columns are too nearly collinear for their Gram matrix.

Whitening all columns would mix the coefficients that the penalty acts on. So those in which it is
linear along the step are eliminated by QR, and only the rest take a proximal step.
"""

import math

import numpy as np
from numpy.typing import NDArray

from gradfit import Array, Point, Problem
from gradfit.numerics import Scales, norm
from gradfit_plugins.solver.dense_step import WhitenedSpace
from gradfit_plugins.solver.proximal_step import ProximalSpace
from gradfit_plugins.solver.space import Step, curvature_floor, typical_curvature, with_diagonal

Mask = NDArray[np.bool_]


def linear_entries(space: ProximalSpace, theta: Array, end: Array, stepped: Array) -> Mask:
    """Which meet no lasso kink on the way to `end`, and no other penalty moves from `stepped`."""
    penalty, step = space.problem.penalty, np.broadcast_to(space.scale**-2.0, theta.shape)
    linear = (theta * end > 0) | (True if penalty.absolute is None else penalty.absolute == 0)
    for plugin in penalty.general:
        rows, moved = penalty.call(plugin, "proximal_step", theta=stepped, step=step)
        linear[rows] &= moved == stepped[rows]
    return np.asarray(linear)


class CollinearSpace(ProximalSpace):
    """For a θ that is a vector. Distances and gradients are measured in `whitened` columns."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.whitened = WhitenedSpace.of(problem)
        self.condition, self.hessian_passes = self.whitened.condition, 0.0
        self._independent = np.append(self.whitened.kept, self.free[len(self.kept) :])
        self._curvature = typical_curvature(problem)

    def hessian(self, point: Point, scales: Scales, radius: float) -> "CollinearStep":
        self.set_parameter_unit(scales.width)
        self.whitened.set_parameter_unit(scales.width)
        matrix = self.whitened.on(self.problem).hessian_matrix(point.theta, scales.width)
        return CollinearStep(self, matrix)

    def gradient_size(self, point: Point) -> float:
        """The norm of the proximal gradient mapping, in whitened columns."""
        unit, root = math.sqrt(self._curvature), self.whitened.root
        end, _ = self.minimise(
            point, unit * root, self.whitened.gradient(point.smooth_gradient) / unit
        )
        return self._curvature * norm(root @ (end - point.theta))

    def minimise(self, point: Point, root: Array, residual: Array) -> tuple[Array, float]:
        """Minimise ‖root @ step + residual‖² / 2 + penalty. Returns θ and the penalty's slope."""
        theta, absolute = point.theta, self.problem.penalty.absolute
        if not math.isfinite(residual.sum()):
            return theta, 0.0
        factor = np.zeros(len(theta)) if absolute is None else absolute
        linear = linear_entries(self, theta, theta, theta) & self._independent & self.free
        while True:
            end, slope = self._eliminated(theta, root / self.scale, residual, factor, linear)
            stepped = end - ~linear * (root.T @ (root @ (end - theta) + residual)) / self.scale**2
            if (still := linear_entries(self, theta, end, stepped))[linear].all():
                return end, slope
            linear &= still

    def _eliminated(
        self, theta: Array, root: Array, residual: Array, factor: Array, linear: Mask
    ) -> tuple[Array, float]:
        """As `minimise`, for a scaled root, if the penalty is `linear` in those entries."""
        rest, scale, factor = self.free & ~linear, self.scale, factor / self.scale
        directions, triangle = np.linalg.qr(root[:, linear])
        line = (factor * np.sign(theta))[linear]
        dual, across = np.linalg.solve(triangle.T, line), directions.T @ root[:, rest]
        left = root[:, rest] - directions @ across
        # A column whose residual is only rounding is damped by its full norm, or it would drift.
        own, whole = (left**2).sum(axis=0), (root[:, rest] ** 2).sum(axis=0)
        matrix = with_diagonal(left.T @ left, 1e-12 * np.where(own > 1e-24 * whole, own, whole))
        start, gradient = (theta * scale)[rest], left.T @ residual - across.T @ dual
        target, slope = self.target(theta, rest, matrix, gradient, start)
        move = np.linalg.solve(triangle, directions.T @ residual + dual + across @ (target - start))
        end = theta.copy()
        end[rest], end[linear] = target / scale[rest], theta[linear] - move / scale[linear]
        return end, float(slope - line @ move)


class CollinearStep(Step):
    """The square root of a Hessian in whitened columns."""

    def __init__(self, space: CollinearSpace, matrix: Array) -> None:
        self._space, self.largest = space, float(matrix.diagonal().max())
        self._values, self._vectors = np.linalg.eigh(matrix)
        self.definite = bool(self._values[0] > 1e-8 * self.largest)

    def solve(self, point: Point, scales: Scales, radius: float) -> tuple[Array, float]:
        space, whitened = self._space, self._space.whitened
        # Levenberg damping, which shrinks with the gradient.
        damping = space.gradient_size(point) / radius if radius < math.inf else 0.0
        sizes = np.sqrt(
            np.abs(self._values) + 100 * curvature_floor(self.largest, scales) + damping
        )
        residual = whitened.gradient(point.smooth_gradient) @ self._vectors / sizes
        self.proximal = space.minimise(point, (self._vectors * sizes).T @ whitened.root, residual)
        step = self.proximal[0] - point.theta
        return step, norm(whitened.root @ step)

    def update(self, move: Array, change: Array) -> None:
        raise NotImplementedError  # `hessian_passes` is 0: every step gets a fresh Hessian
