"""Newton steps under a nonsmooth penalty: to the lowest point of the local quadratic plus it."""

import copy
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from gradfit import Array, Point, Problem
from gradfit.numerics import (
    Scales,
    loss_hessian,
    loss_hessian_product,
    norm,
    parameter_hessian,
    penalty_diagonal,
    penalty_hessian,
)
from gradfit_plugins.solver.active_set import lasso_target
from gradfit_plugins.solver.proximal_gradient import proximal_target
from gradfit_plugins.solver.space import (
    Space,
    Step,
    bfgs,
    curvature_floor,
    free_entries,
    hessian_price,
    is_positive,
    submatrix,
    with_diagonal,
)
from gradfit_plugins.solver.wide_step import ScaledSpace

# A lasso's working set has room for this many more columns than are in use, or as many again.
SPARE_COLUMNS = 32
# A Hessian of more entries than this is not formed, and each product with it takes a pass.
MAX_SQUARE = 3_000


class ProximalSpace(ScaledSpace):
    """`constant` is the loss's whole Hessian, if that is known and never changes."""

    def __init__(
        self, problem: Problem, size: Array | None = None, constant: Array | None = None
    ) -> None:
        super().__init__(problem, size)
        self.constant = constant
        kept = np.append(self.kept, np.ones(problem.shape[0] - len(self.kept), bool))
        self.free = free_entries(problem, kept)
        self.price = hessian_price(problem, problem.shape[0])

    def gradient(self, gradient: Array) -> Array:
        return (gradient / self.scale)[self.free]

    def enter(self, theta: Array) -> Array:
        """It must also obey any constraint."""
        theta, penalty = super().enter(theta), self.problem.penalty
        inside = math.isfinite(penalty.nonsmooth(theta))
        return theta if inside else penalty.proximal_step(theta, 1e-12 / self.scale**2)

    def hessian(self, point: Point, scales: Scales, radius: float) -> "ProximalStep":
        return ProximalStep(self, point, scales)

    def working_set(self, point: Point) -> NDArray[np.bool_]:
        """The rows of θ that are in use or unpenalised, and those that most want to join them."""
        penalty, rows = self.problem.penalty, len(point.theta)
        free = self.free.reshape(rows, -1).any(axis=1)
        if penalty.general or self.constant is not None or rows <= 2 * SPARE_COLUMNS:
            return np.asarray(free)
        used = free & ((point.theta != 0) | (penalty.absolute == 0)).reshape(rows, -1).any(axis=1)
        pull = (np.abs(point.smooth_gradient) - penalty.absolute) / self.scale
        pull = np.where(free & ~used, pull.reshape(rows, -1).max(axis=1), -np.inf)
        wanting = int((pull > 0).sum())
        room = min(max(int(used.sum()), SPARE_COLUMNS), wanting + SPARE_COLUMNS // 4, rows - 1)
        used[np.argpartition(-pull, room)[:room]] = True
        return np.asarray(used & free)


class ProximalStep(Step):
    """A Hessian of the entries of θ in a working set, in scaled coordinates."""

    def __init__(self, space: ProximalSpace, point: Point, scales: Scales) -> None:
        self.space = space
        self._form(point, scales)

    def _form(self, point: Point, scales: Scales) -> None:
        space, problem, theta = self.space, self.space.problem, point.theta
        space.set_parameter_unit(scales.width)
        rows = space.working_set(point)
        self.members = (space.free.T & rows).T
        self._scale: Array = np.broadcast_to(space.scale, theta.shape)[self.members]
        scale = self._scale
        if len(scale) < theta.size:  # a pass reads every column, and this Hessian only some
            space.price = hessian_price(problem, len(scale) ** 2 / theta.size)
        self.matrix: Array | None = None
        self._bend = 0.0
        if len(scale) > MAX_SQUARE and not problem.parameters:
            self._product = self._matrix_free(theta, scales.width)
            self.definite, self.largest = False, scales.slope / scales.width
            return
        width, among = problem.layout.width, np.flatnonzero(rows)
        if space.constant is None:
            matrix = loss_hessian(problem, theta, scales.width, among=among[among < width])
        else:
            matrix = submatrix(space.constant, among)
        if problem.parameters:
            cross, corner = parameter_hessian(problem, theta)
            cross = cross[rows[:width]]
            matrix = np.block([[matrix, cross], [cross.T, corner]])
        matrix = submatrix(matrix, np.flatnonzero(space.free[rows]))
        if problem.penalty.smooth_parts:
            diagonal, whole = penalty_diagonal(problem, theta)
            flat = np.flatnonzero(self.members)
            matrix = matrix + (
                np.diag(diagonal[self.members])
                if whole
                else submatrix(penalty_hessian(problem, theta), flat)
            )
        self._adopt(matrix / scale / scale[:, None])

    def _adopt(self, matrix: Array) -> None:
        self.matrix = matrix = matrix if math.isfinite(matrix.sum()) else np.zeros(matrix.shape)
        diagonal, penalty = matrix.diagonal(), self.space.problem.penalty
        self.largest = float(diagonal.max(initial=0))
        convex = self.space.problem.cost.traits.quadratic or is_positive(
            matrix, 1e-12 * self.largest
        )
        self._bend = 0.0 if convex else -2 * float(np.linalg.eigvalsh(matrix)[0])
        # It need be far from singular only in the directions that no lasso holds.
        unheld = np.flatnonzero(self._factor() == 0)
        self.definite = bool((diagonal > 1e-8 * self.largest).all()) and is_positive(
            matrix if penalty.general else submatrix(matrix, unheld), -1e-8 * self.largest
        )

    def carried_to(self, space: Space) -> "ProximalStep | None":
        """The same Hessian under another strength of the penalty, if that does not change it."""
        smooth = self.space.problem.penalty.smooth_parts or space.problem.penalty.smooth_parts
        same = isinstance(space, ProximalSpace) and np.array_equal(space.scale, self.space.scale)
        if smooth or not same or not space.price or self.matrix is None:
            return None
        step = copy.copy(self)
        step.space = space  # type: ignore[assignment]
        return step

    def _factor(self) -> Array:
        absolute = self.space.problem.penalty.absolute
        return np.asarray((0 if absolute is None else absolute[self.members]) / self._scale)

    def _matrix_free(self, theta: Array, width: float) -> Callable[[Array], Array]:
        problem, scale = self.space.problem, self._scale
        product = loss_hessian_product(problem, theta, width)
        ridge = penalty_diagonal(problem, theta)[0]

        def times(step: Array) -> Array:
            move = self._placed(step / scale, np.zeros(theta.shape))
            return np.asarray((product(move) + ridge * move)[self.members] / scale)

        return times

    def _placed(self, values: Array, others: Array) -> Array:
        whole = others.copy()
        whole[self.members] = values
        return whole

    def solve(self, point: Point, scales: Scales, radius: float) -> tuple[Array, float]:
        if (point.gradient[self.space.free & ~self.members] != 0).any():
            pulls = np.abs(point.gradient / self.space.scale) * self.space.free
            if (
                not self.members.flat[pulls.argmax()]
                or pulls[~self.members].max() > pulls.max() / 4
            ):
                self._form(point, scales)
        scale, theta = self._scale, point.theta
        start, gradient = theta[self.members] * scale, point.smooth_gradient[self.members] / scale
        size = norm(self.space.gradient(point.gradient))
        if not 0 < size < math.inf:
            return np.zeros(theta.shape), 0.0
        floor = 100 * curvature_floor(self.largest, scales)
        floor += self._bend
        for damping in (floor, floor + size / radius):
            target, bent = self._target(theta, start, gradient, damping)
            if norm(target - start) <= radius:
                break
        end = self._placed(target / scale, theta)
        # At the target, the penalty's slope balances the quadratic's.
        self.proximal = end, -float((gradient + bent) @ (target - start))
        return end - theta, norm(target - start)

    def _target(
        self, theta: Array, start: Array, gradient: Array, damping: float
    ) -> tuple[Array, Array]:
        """Where the step ends, and how much the gradient changes on the way."""
        penalty, scale, matrix = self.space.problem.penalty, self._scale, self.matrix
        if matrix is not None:
            matrix = with_diagonal(matrix, damping)
            if not penalty.general:
                target = lasso_target(matrix, gradient, start, self._factor())
                return target, matrix @ (target - start)

        def times(step: Array) -> Array:
            return self._product(step) + damping * step if matrix is None else matrix @ step

        def proximal(point: Array, step: Array) -> Array:
            steps = self._placed(step / scale**2, np.full(theta.shape, 1e-30))
            return (
                penalty.proximal_step(self._placed(point / scale, theta), steps)[self.members]
                * scale
            )

        target = proximal_target(times, matrix, gradient, start, proximal)
        return target, times(target - start)

    def update(self, move: Array, change: Array) -> None:
        move = move[self.members] * self._scale
        if self.matrix is not None and (size := norm(move)):
            self.matrix = bfgs(self.matrix, move / size, change[self.members] / self._scale / size)
