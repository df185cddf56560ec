"""Proximal Newton steps: each minimises the local quadratic model plus the nonsmooth penalty."""

import copy
import functools
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from gradfit import Array, Point, Problem
from gradfit.numerics import Scales, norm, penalty_diagonal, penalty_hessian
from gradfit_plugins.solver.active_set import approach_lasso_target, lasso_target
from gradfit_plugins.solver.proximal_gradient import MAX_JACOBIAN, Nonsmooth, proximal_target
from gradfit_plugins.solver.space import (
    TOLERANCE,
    Space,
    Step,
    bfgs,
    curvature_floor,
    free_entries,
    is_positive,
    passes_per_hessian,
    power_of_two,
    submatrix,
    typical_curvature,
    with_diagonal,
)
from gradfit_plugins.solver.wide_step import ScaledSpace
from gradfit_plugins.solver.working_set import WorkingSet, stored_cells

# Up to the first number of coefficients a dense Hessian is quick to solve with, and past the
# second it is never formed.
SMALL_DENSE, MAX_DENSE = 64, 3_000
# While a step changes more signs than this, solving exactly is wasted: the next will undo it.
FEW_SIGNS = 16


class ProximalSpace(ScaledSpace):
    """Scaled columns, of which a lasso uses only some at a time.

    Attributes:
        constant: The loss's whole Hessian, if that is known and never changes.
        iterates: Whether conjugate gradients are worth trying. They are not once they have failed.
        products: The work done so far, counted in matrix-free Hessian-vector products.
    """

    def __init__(
        self, problem: Problem, size: Array | None = None, constant: Array | None = None
    ) -> None:
        super().__init__(problem, size)
        self._raised = self._ridge_factor() if problem.penalty.smooth_parts else 1.0
        self.scale = self.scale * self._raised
        self.constant, self.iterates, self.products = constant, problem.smooth, 0
        kept = np.append(self.kept, np.ones(problem.shape[0] - len(self.kept), bool))
        self.free = free_entries(problem, kept)
        self.hessian_passes = passes_per_hessian(problem, problem.shape[0])

    def _ridge_factor(self) -> Array:
        """What raises `scale`. Damping follows the largest curvature, which no ridge may set."""
        problem = self.problem
        ridge = np.abs(penalty_diagonal(problem, np.zeros(problem.shape))[0])
        ridge = ridge.reshape(len(ridge), -1).max(axis=1).reshape(self.scale.shape)
        size = np.nan_to_num(np.sqrt(ridge) / math.sqrt(typical_curvature(problem)), posinf=0.0)
        return power_of_two(np.maximum(self.scale, size / 4)) / self.scale

    def gradient(self, gradient: Array) -> Array:
        """In the columns' own scale, where it can be compared with their rounding error."""
        return (gradient / (self.scale / self._raised))[self.free]

    def enter(self, theta: Array) -> Array:
        """The starting θ must also satisfy any constraint."""
        theta, penalty = super().enter(theta), self.problem.penalty
        inside = math.isfinite(penalty.nonsmooth(theta))
        return theta if inside else penalty.proximal_step(theta, 1e-12 / self.scale**2)

    def hessian(self, point: Point, scales: Scales, radius: float) -> Step:
        return ProximalStep(self, point, scales)

    def target(
        self, theta: Array, members: NDArray[np.bool_], matrix: Array, gradient: Array, start: Array
    ) -> tuple[Array, float]:
        """Where a step in some scaled entries of θ ends, and the penalty's slope along it."""
        penalty = self.problem.penalty
        if members.any() and penalty.general:
            return self.general_target(theta, members, matrix.dot, matrix, gradient, start)
        factor = ((0.0 if penalty.absolute is None else penalty.absolute) / self.scale)[members]
        target = lasso_target(matrix, gradient, start, factor)
        return target, float(factor @ (np.abs(target) - np.abs(start)))

    def general_target(
        self,
        theta: Array,
        members: NDArray[np.bool_],
        times: Callable[[Array], Array],
        matrix: Array,
        gradient: Array,
        start: Array,
    ) -> tuple[Array, float]:
        """Where a step in some scaled entries of θ ends under any penalty, and its slope."""
        penalty, scale = self.problem.penalty, np.broadcast_to(self.scale, theta.shape)[members]
        placed = functools.partial(_placed, theta, members, scale)

        def proximal(point: Array, step: Array) -> Array:
            steps = np.full(theta.shape, 1e-30)
            steps[members] = step / scale**2
            return np.asarray(penalty.proximal_step(placed(point), steps)[members] * scale)

        restricted = Nonsmooth(lambda point: penalty.nonsmooth(placed(point)), proximal)
        target = proximal_target(times, matrix, gradient, start, restricted)
        # At the target, the penalty's slope balances the quadratic's.
        return target, -float((gradient + times(target - start)) @ (target - start))

    def working_set(self, point: Point) -> NDArray[np.bool_]:
        """The rows of θ that are nonzero or unpenalised, and the largest KKT violators."""
        penalty, rows = self.problem.penalty, len(point.theta)
        free = self.free.reshape(rows, -1).any(axis=1)
        if self.constant is not None or rows <= SMALL_DENSE:
            return np.asarray(free)
        if penalty.general:
            return self._moved_by_gradient(point, np.asarray(free))
        used = free & ((point.theta != 0) | (penalty.absolute == 0)).reshape(rows, -1).any(axis=1)
        grad = (np.abs(point.smooth_gradient) - penalty.absolute) / self.scale
        grad = np.where(free & ~used, grad.reshape(rows, -1).max(axis=1), -np.inf)
        count, violators = int(used.sum()), int((grad > 0).sum())
        spare = SMALL_DENSE // 2 // (self.problem.layout.classes or 1)  # a row holds every class
        room = min(max(count, 2 * SMALL_DENSE), violators + spare, rows - 1)
        if 3 * (count + room) > rows and self.problem.rows.count > 10 * rows:
            return np.asarray(free)  # one Hessian of them all is cheaper than many that grow
        used[np.argpartition(-grad, room)[:room]] = True
        return np.asarray(used & free)

    def _moved_by_gradient(self, point: Point, free: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Under any penalty: the nonzero rows, and those a slightly larger gradient would add."""
        penalty, theta, step = self.problem.penalty, point.theta, self.scale**-2.0

        def entering(share: float) -> NDArray[np.bool_]:
            grad = np.where(theta == 0, share, 1.0) * point.smooth_gradient
            moved = penalty.proximal_step(theta - step * grad, step)
            return np.asarray(free & ((moved != 0) | (theta != 0)).reshape(len(theta), -1).any(1))

        # Scaling the gradient down leaves the largest violators, and keeps any groups whole.
        used, chosen = entering(0.0), entering(1.1)
        room = max(2 * used.sum(), used.sum() + SMALL_DENSE)
        for share in 0.9 ** np.arange(40):
            if chosen.sum() <= room or not ((fewer := entering(share)) & ~used).any():
                break
            chosen = fewer
        slopes = self.problem.layout.slopes
        chosen[: slopes.start], chosen[slopes.stop :] = free[: slopes.start], free[slopes.stop :]
        return chosen


class ProximalStep(Step):
    """A Hessian of the entries of θ in a working set, in scaled coordinates.

    Attributes:
        matrix: None if only products with it are taken.
    """

    def __init__(self, space: ProximalSpace, point: Point, scales: Scales) -> None:
        self.space = space
        self._form(point, scales)

    def _form(self, point: Point, scales: Scales) -> None:
        space, problem, theta = self.space, self.space.problem, point.theta
        space.set_parameter_unit(scales.width)
        rows, self._formed_at = space.working_set(point), point
        self.members = (space.free.T & rows).T
        self._scale: Array = np.broadcast_to(space.scale, theta.shape)[self.members]
        scale, size = self._scale, len(self._scale)
        self.matrix: Array | None = None
        self._set, self.implicit = None, False
        if space.constant is not None:
            matrix = submatrix(space.constant, np.flatnonzero(rows))
        else:
            iterates = size > MAX_DENSE or (space.iterates and self._prefers_products(point))
            self._set = WorkingSet(problem, rows, must_copy=iterates)
            if iterates and (self._set.copy or size > MAX_DENSE):
                self._use_products(self._set, theta, scales)
                return
            # A pass reads every column, and this Hessian only some. With few rows, solving with
            # it costs more than making it.
            tall = problem.rows.count > 4 * size
            space.hessian_passes = passes_per_hessian(
                problem, rows.sum() ** 2 / len(rows) if tall else 0
            )
            matrix = self._set.hessian(theta, scales.width)
            space.products += size**3 // (1000 * problem.rows.count)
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
        if not convex:  # only negative eigenvalues are flipped, so other directions stay quick
            values, vectors = np.linalg.eigh(matrix)
            self.matrix = (vectors * np.abs(values)) @ vectors.T
        # It need be far from singular only in the coefficients that no lasso penalises.
        unpenalised = np.flatnonzero(self._factor() == 0)
        self.definite = bool((diagonal > 1e-8 * self.largest).all()) and is_positive(
            matrix if penalty.general else submatrix(matrix, unpenalised), -1e-8 * self.largest
        )

    def carried_to(self, space: Space) -> "ProximalStep | None":
        """The same Hessian under another strength of the penalty, if that does not change it."""
        smooth = self.space.problem.penalty.smooth_parts or space.problem.penalty.smooth_parts
        same = isinstance(space, ProximalSpace) and np.array_equal(space.scale, self.space.scale)
        if smooth or not same or not space.hessian_passes or self.matrix is None:
            return None
        step = copy.copy(self)
        step.space = space  # type: ignore[assignment]
        return step

    def _factor(self) -> Array:
        absolute = self.space.problem.penalty.absolute
        return np.asarray((0 if absolute is None else absolute[self.members]) / self._scale)

    def _prefers_products(self, point: Point) -> bool:
        """Whether matrix-free products will beat a dense Hessian, whose steps are exact."""
        problem, size = self.space.problem, len(self._scale)
        if size <= SMALL_DENSE or problem.parameters:
            return False
        if not penalty_diagonal(problem, point.theta)[1]:
            return False
        cells = (
            problem.rows.count * min(size, stored_cells(problem)) * (problem.layout.classes or 1)
        )
        if problem.penalty.general:  # a ridge makes iterating quick, and a large matrix is slow
            return (
                bool(problem.penalty.smooth_parts) and size > MAX_JACOBIAN and cells < size**2 / 2
            )
        if np.count_nonzero(point.gradient[point.theta == 0]) > FEW_SIGNS:
            return cells < 2 * size**2
        # Only a matrix can show that several unpenalised columns are far from collinear.
        plain = problem.cost.traits.quadratic or np.count_nonzero(self._factor() == 0) <= 1
        return bool(plain) and cells < size**2 / 2

    def _use_products(self, chosen: WorkingSet, theta: Array, scales: Scales) -> None:
        scale, free = self._scale, self.members[chosen.rows]
        product, diagonal = chosen.hessian_product(theta, scales.width)
        ridge = np.abs(penalty_diagonal(self.space.problem, theta)[0][self.members]) / scale**2
        self.largest, self.space.hessian_passes = scales.slope / scales.width, 0.0
        self._diagonal = ridge + (self.largest if diagonal is None else diagonal / scale**2)
        unpenalised = self._diagonal[self._factor() == 0]
        nonsingular = len(unpenalised) <= 1 and bool((unpenalised > 1e-8 * self.largest).all())
        self.definite, self.implicit = nonsingular and diagonal is not None, True

        def times(step: Array) -> Array:
            self.space.products += 1
            move = np.zeros(free.shape)
            move[free] = step / scale
            return np.asarray(product(move)[free] / scale + ridge * step)

        self._product = times

    def solve(self, point: Point, scales: Scales, radius: float) -> tuple[Array, float]:
        violations = np.abs(point.gradient / self.space.scale) * self.space.free
        if not 0 < (worst := float(violations.max())) < math.inf:
            return np.zeros(violations.shape), 0.0
        if point is not self._formed_at and violations[~self.members].max(initial=0) > worst / 4:
            self._form(point, scales)
        scale, theta = self._scale, point.theta
        start, gradient = theta[self.members] * scale, point.smooth_gradient[self.members] / scale
        floor = 100 * curvature_floor(self.largest, scales)
        # Levenberg damping, which shrinks with the gradient.
        target, slope = self._target(theta, start, gradient, floor + worst / radius)
        # On a copy of a few columns, further steps cost little beside a pass over them all.
        last, grad, placed = start, gradient, functools.partial(_placed, theta, self.members, scale)
        while (
            self._set and self._set.copy and self.space.hessian_passes and self.matrix is not None
        ):
            if not (length := norm(target - last)) > TOLERANCE * scales.spread:
                break
            before, grad = grad, self._gradient(self._set, placed(target))
            self.matrix = bfgs(self.matrix, (target - last) / length, (grad - before) / length)
            further, more = self._target(theta, target, grad, floor)
            downhill = gradient @ (further - start) + slope + more < 0
            if not (downhill and norm(further - target) < length / 4):
                break
            last, target, slope = target, further, slope + more
        end = placed(target)
        self.proximal = end, slope
        return end - theta, norm(target - start)

    def _gradient(self, chosen: WorkingSet, theta: Array) -> Array:
        gradient = np.zeros(theta.shape)
        gradient[chosen.rows] = chosen.gradient(theta)
        point = self.space.problem.penalise(theta, 0.0, gradient)
        return point.smooth_gradient[self.members] / self._scale

    def _target(
        self, theta: Array, start: Array, gradient: Array, damping: float
    ) -> tuple[Array, float]:
        """Where the step ends, and the penalty's slope along it."""
        matrix = None if self.matrix is None else with_diagonal(self.matrix, damping)

        def times(step: Array) -> Array:
            return self._product(step) + damping * step if matrix is None else matrix.dot(step)

        diagonal = self._diagonal + damping if matrix is None else matrix.diagonal()
        if self.space.problem.penalty.general:
            known = diagonal if matrix is None else matrix
            return self.space.general_target(theta, self.members, times, known, gradient, start)
        factor, target, slope, reached = self._factor(), start, gradient, False
        approach = functools.partial(approach_lasso_target, times, diagonal, factor)
        entering = len(start) > SMALL_DENSE and (np.abs(gradient) > factor)[start == 0].any()
        if matrix is None or (entering and self.space.iterates):
            target, slope, reached = approach(slope, target, 0.1)
            self.space.iterates &= reached
        if not reached or np.count_nonzero(np.sign(target) - np.sign(start)) <= FEW_SIGNS:
            if matrix is None:
                target = approach(slope, target, 3e-3)[0]
            else:
                target = lasso_target(matrix, slope, target, factor)
        return target, float(factor @ (np.abs(target) - np.abs(start)))

    def update(self, move: Array, change: Array) -> None:
        move = move[self.members] * self._scale
        if self.matrix is not None and (size := norm(move)):
            self.matrix = bfgs(self.matrix, move / size, change[self.members] / self._scale / size)


def _placed(theta: Array, members: NDArray[np.bool_], scale: Array, scaled: Array) -> Array:
    """θ with new values for the members."""
    whole = theta.copy()
    whole[members] = scaled / scale
    return whole
