"""Steps under a nonsmooth penalty, where columns are too nearly collinear for their Gram matrix.

Whitening all columns would mix the coefficients that the penalty acts on. So those for which it is
a straight line along the step are eliminated by QR, and only the rest take a proximal step.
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


def straight_entries(space: ProximalSpace, theta: Array, end: Array, pushed: Array) -> Mask:
    """Which meet no lasso's zero on the way to `end`, and feel no other penalty when `pushed`."""
    penalty, step = space.problem.penalty, np.broadcast_to(space.scale**-2.0, theta.shape)
    straight = (theta * end > 0) | (True if penalty.absolute is None else penalty.absolute == 0)
    for plugin in penalty.general:
        rows, moved = penalty.call(plugin, "proximal_step", theta=pushed, step=step)
        straight[rows] &= moved == pushed[rows]
    return np.asarray(straight)


class CollinearSpace(ProximalSpace):
    """For a θ that is a vector. Distances and gradients are measured in `whitened` columns."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.whitened = WhitenedSpace.of(problem)
        self.condition, self.price = self.whitened.condition, 0.0
        self._independent = np.append(self.whitened.kept, self.free[len(self.kept) :])
        self._curvature = typical_curvature(problem)

    def hessian(self, point: Point, scales: Scales, radius: float) -> "CollinearStep":
        self.set_parameter_unit(scales.width)
        self.whitened.set_parameter_unit(scales.width)
        matrix = self.whitened.on(self.problem).hessian_matrix(point.theta, scales.width)
        return CollinearStep(self, matrix)

    def gradient_size(self, point: Point) -> float:
        """That of a proximal gradient step in whitened columns."""
        unit, root = math.sqrt(self._curvature), self.whitened.root
        end, _ = self.lowest(
            point, unit * root, self.whitened.gradient(point.smooth_gradient) / unit
        )
        return self._curvature * norm(root @ (end - point.theta))

    def lowest(self, point: Point, root: Array, residual: Array) -> tuple[Array, float]:
        """Where ‖root @ step + residual‖² / 2 plus the penalty is least, and the latter's slope."""
        theta, absolute = point.theta, self.problem.penalty.absolute
        if not math.isfinite(residual.sum()):
            return theta, 0.0
        factor = np.zeros(len(theta)) if absolute is None else absolute
        straight = straight_entries(self, theta, theta, theta) & self._independent & self.free
        while True:
            end, slope = self._eliminated(theta, root / self.scale, residual, factor, straight)
            pushed = end - ~straight * (root.T @ (root @ (end - theta) + residual)) / self.scale**2
            if (still := straight_entries(self, theta, end, pushed))[straight].all():
                return end, slope
            straight &= still

    def _eliminated(
        self, theta: Array, root: Array, residual: Array, factor: Array, straight: Mask
    ) -> tuple[Array, float]:
        """As `lowest`, for a scaled root, if the penalty is `straight` in those entries."""
        held, scale, factor = self.free & ~straight, self.scale, factor / self.scale
        directions, triangle = np.linalg.qr(root[:, straight])
        line = (factor * np.sign(theta))[straight]
        tilt, across = np.linalg.solve(triangle.T, line), directions.T @ root[:, held]
        left = root[:, held] - directions @ across
        # A column of which only rounding is left is damped by its whole size, or it would drift.
        own, whole = (left**2).sum(axis=0), (root[:, held] ** 2).sum(axis=0)
        matrix = with_diagonal(left.T @ left, 1e-12 * np.where(own > 1e-24 * whole, own, whole))
        start, gradient = (theta * scale)[held], left.T @ residual - across.T @ tilt
        target, slope = self.target(theta, held, matrix, gradient, start)
        move = np.linalg.solve(triangle, directions.T @ residual + tilt + across @ (target - start))
        end = theta.copy()
        end[held], end[straight] = target / scale[held], theta[straight] - move / scale[straight]
        return end, float(slope - line @ move)


class CollinearStep(Step):
    """The square root of a Hessian in whitened columns."""

    def __init__(self, space: CollinearSpace, matrix: Array) -> None:
        self._space, self.largest = space, float(matrix.diagonal().max())
        self._values, self._vectors = np.linalg.eigh(matrix)
        self.definite = bool(self._values[0] > 1e-8 * self.largest)

    def solve(self, point: Point, scales: Scales, radius: float) -> tuple[Array, float]:
        space, whitened = self._space, self._space.whitened
        # Levenberg's damping, which fades with the gradient.
        damping = space.gradient_size(point) / radius if radius < math.inf else 0.0
        sizes = np.sqrt(
            np.abs(self._values) + 100 * curvature_floor(self.largest, scales) + damping
        )
        residual = whitened.gradient(point.smooth_gradient) @ self._vectors / sizes
        self.proximal = space.lowest(point, (self._vectors * sizes).T @ whitened.root, residual)
        step = self.proximal[0] - point.theta
        return step, norm(whitened.root @ step)

    def update(self, move: Array, change: Array) -> None:
        raise NotImplementedError  # at a price of 0, every step gets a fresh Hessian
