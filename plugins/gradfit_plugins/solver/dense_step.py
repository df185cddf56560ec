"""Newton steps from a dense Hessian in whitened columns, which most models use."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gradfit import Array, Block, Cost, Point, Problem, linear
from gradfit.numerics import (
    InverseRoot,
    Scales,
    Whitening,
    loss_hessian,
    norm,
    penalty_diagonal,
    penalty_hessian,
    whiten,
)
from gradfit_plugins.solver.space import (
    Space,
    Step,
    curvature_floor,
    free_entries,
    is_credible,
    is_positive,
    passes_per_hessian,
    submatrix,
    two_loops,
    typical_curvature,
)

# Past this condition number, rows are whitened before they are summed into a Hessian.
SUM_THEN_WHITEN_UP_TO = 1e5
# Up to this many coefficients, one call to a general solver is quicker than keeping a factor.
SOLVED_AFRESH_UP_TO = 150


class WhitenedSpace(Space):
    """Columns that are uncorrelated and of size 1.

    Attributes:
        basis: Turns a step in this space into a step in θ, one class at a time. `root` undoes it.
        free: Of the flattened coordinates, those that are not fixed by a convention for classes.
    """

    def __init__(self, problem: Problem, whitening: Whitening) -> None:
        self.problem, self.whitening = problem, whitening
        self.kept, self.size, self.condition = whitening.kept, whitening.size, whitening.condition
        self.basis, self.root = whitening.basis, whitening.root
        if problem.parameters:
            self.set_parameter_unit(1.0)
        self._classes = problem.layout.classes
        self.free = np.arange(len(self.root))
        if self._classes:
            self.free = np.flatnonzero(free_entries(problem, np.ones(len(self.root), bool)))
        self.hessian_passes = passes_per_hessian(problem, problem.shape[0])
        sizes = [*filter(None, self.size.tolist()), 1.0]
        squarable = min(sizes) > 1e-100 and max(sizes) < 1e100
        self._sums_first = squarable and self.condition <= SUM_THEN_WHITEN_UP_TO

    @classmethod
    def of(
        cls, problem: Problem, known_gram: Array | None = None, curvature: float = 0.0
    ) -> "WhitenedSpace":
        """The Gram matrix and the loss's typical curvature may be known already."""
        if not problem.penalties:
            return cls(problem, problem.memo(whiten))
        ridge = _ridge(problem)
        ridge /= curvature or (typical_curvature(problem) if ridge.any() else 1.0)
        return cls(problem, whiten(problem, ridge=ridge, known_gram=known_gram))

    def set_parameter_unit(self, width: float) -> None:
        units = np.full(self.problem.shape[0] - self.problem.layout.width, width)
        self.basis = _bordered(self.whitening.basis, 1 / units)
        self.root = _bordered(self.whitening.root, units)

    def enter(self, theta: Array) -> Array:
        """The θ with the same fitted values in which redundant columns have 0."""
        return theta if self.kept.all() else self.basis @ (self.root @ theta)

    def gradient(self, gradient: Array) -> Array:
        whole = self.basis.T.dot(gradient)
        return whole.ravel()[self.free] if self._classes else whole  # type: ignore[no-any-return]

    def coordinates(self, theta: Array) -> Array:
        return (self.root @ theta).ravel()[self.free]

    def direction(self, step: Array) -> Array:
        if not self._classes:
            return self.basis.dot(step)  # type: ignore[no-any-return]
        whole = np.zeros((self.basis.shape[1], self._classes))
        whole.ravel()[self.free] = step
        return self.basis @ whole

    def matrix(self, hessian: Array) -> Array:
        """A Hessian in θ, as one in this space."""
        basis, shape = self.basis, self.problem.shape
        if not self._classes:
            return basis.T.dot(hessian).dot(basis)  # type: ignore[no-any-return]
        parts = hessian.reshape(*shape, *shape).transpose(1, 3, 0, 2)
        whole = (basis.T @ parts @ basis).transpose(2, 0, 3, 1)
        return submatrix(whole.reshape(len(whole) * whole.shape[1], -1), self.free)

    def penalty_matrix(self, theta: Array) -> Array | float:
        smooth = self.problem.penalties and self.problem.penalty.smooth_parts
        return self.matrix(penalty_hessian(self.problem, theta)) if smooth else 0.0

    def penalised(self, hessian: Array, theta: Array) -> Array:
        """The loss's Hessian in θ plus the penalties', as one in this space."""
        if self.problem.penalties:
            hessian = hessian + penalty_hessian(self.problem, theta)
        return self.matrix(hessian)

    def hessian_matrix(self, theta: Array, width: float) -> Array:
        problem, basis = self.problem, self.whitening.basis
        if problem.parameters:
            self.set_parameter_unit(width)
        if self._sums_first:
            hessian = self.penalised(loss_hessian(problem, theta, width), theta)
        else:
            hessian = loss_hessian(problem, theta, width, basis)
            own = len(hessian) - (len(theta) - problem.layout.width)
            hessian[own:] /= width
            hessian[:, own:] /= width
            hessian = hessian if problem.parameters else submatrix(hessian, self.free)
            hessian += self.penalty_matrix(theta)
        return hessian if math.isfinite(hessian.sum()) else np.zeros(hessian.shape)

    def hessian(self, point: Point, scales: Scales, radius: float) -> "DenseStep":
        return DenseStep(self, self.hessian_matrix(point.theta, scales.width), self)

    def first_estimate(self, curvature: float) -> "DenseStep":
        """The Hessian if every row had this curvature, as most do at θ = 0."""
        matrix: Any = np.eye(len(self.free))
        if self._classes and not self.problem.penalties:  # only differences between classes count
            others = np.eye(self._classes - 1) - 1 / self._classes
            matrix = np.kron(np.eye(len(self.root)), others * self._classes / (self._classes - 1))
        return DenseStep(self, curvature * matrix, self)

    def quadratic_hessian(self, gram: Array, curvature: float, theta: Array) -> "DenseStep":
        """For a space made `of` this Gram matrix and curvature, which whitens a ridge as well."""
        diagonal, whole = penalty_diagonal(self.problem, theta)
        if whole and np.array_equal(diagonal, _ridge(self.problem)):
            return self.first_estimate(curvature)
        return DenseStep(self, self.penalised(curvature * gram, theta), self)

    def reweighted(self, theta: Array, width: float) -> "DenseStep | None":
        """The Hessian in columns whitened with curvature weights at θ. None if the rank changes.

        For when some rows weigh so much more than others that the rest are lost in rounding.
        """
        problem = self.problem
        weigh = functools.partial(_curvature_weight, *problem.split(theta), width)
        mean = problem.rows.sweep(lambda block: weigh(1.0, block).sum()) / problem.rows.total_weight
        if not 0 < mean < np.inf:
            return None
        ridge = _ridge(problem) / mean if problem.penalties else None
        whitening = whiten(problem, row_weight=functools.partial(weigh, mean), ridge=ridge)
        if (whitening.kept != self.kept).any():
            return None
        space = WhitenedSpace(problem, whitening)
        return DenseStep(space, space.hessian_matrix(theta, width), self)


class DenseStep(Step):
    """A Hessian `matrix` in `space`. Distances are measured in the `plain`, unweighted one."""

    def __init__(self, space: WhitenedSpace, matrix: Array, plain: WhitenedSpace) -> None:
        self.space, self.matrix, self._plain = space, matrix, plain
        self._pairs: list[tuple[Array, Array]] = []
        diagonal = matrix.diagonal().tolist()
        self.largest, mean = max(diagonal, default=0.0), sum(diagonal) / (len(diagonal) or 1)
        # A whitened Hessian is often so near a multiple of the identity that no more is needed.
        near = mean > 0 and (norm(matrix) / mean) ** 2 - len(diagonal) < 0.9
        self.definite = near or is_positive(matrix, -1e-8 * self.largest)

    def solve(self, point: Point, scales: Scales, radius: float) -> tuple[Array, float]:
        matrix, gradient = self.matrix, self.space.gradient(point.gradient)
        if not 0 < (size := norm(gradient)) < math.inf:
            return np.zeros(point.theta.shape), 0.0
        floor = curvature_floor(self.largest, scales)
        step: Any = None
        if self.definite or is_positive(matrix, -100 * floor):
            if self._pairs or len(matrix) > SOLVED_AFRESH_UP_TO:
                step = two_loops(gradient, self._pairs, self._inverse)
            else:
                step = np.linalg.solve(matrix, gradient)
        if step is None or not (length := norm(step)) <= radius:
            values, vectors = np.linalg.eigh(matrix)
            along, values = vectors.T @ gradient, np.abs(values) + floor
            step = vectors @ (along / values)
            if not norm(step) <= radius:
                step = vectors @ (along / (values + size / radius))
            length = norm(step)
        direction = self.space.direction(-step)
        if self.space is not self._plain:
            length = norm(self._plain.root @ direction)
        return direction, length

    def update(self, move: Array, change: Array) -> None:
        move = self.space.coordinates(move)
        if size := norm(move):
            move, change = move / size, self.space.gradient(change) / size
            if is_credible(float(move @ change), float(move @ self.matrix @ move)):
                self._pairs.append((move, change))

    @functools.cached_property
    def _inverse(self) -> Callable[[Array], Array]:
        if np.count_nonzero(self.matrix) == len(diagonal := self.matrix.diagonal()):
            return lambda right: right / diagonal  # `first_estimate` is usually diagonal
        return InverseRoot(self.matrix).solve


def _bordered(matrix: Array, diagonal: Array) -> Array:
    whole = np.pad(matrix, (0, len(diagonal)))
    whole[len(matrix) :, matrix.shape[1] :] = np.diag(diagonal)
    return whole


def _ridge(problem: Problem) -> Array:
    """The smooth penalties' curvature for each column."""
    diagonal = penalty_diagonal(problem, np.zeros(problem.shape))[0][: problem.layout.width]
    return np.asarray(np.abs(diagonal).reshape(len(diagonal), -1).mean(axis=1))


def _curvature_weight(cost: Cost, theta: Array, width: float, unit: float, block: Block) -> Array:
    """Each row's weighted curvature, plus a small multiple of its absolute slope."""
    z, y, side = linear(block, theta), block.y, block.side
    weight = np.abs(cost.curvature(z, y, width, side)).reshape(len(z), -1).sum(axis=1)
    weight += np.abs(cost(z, y, side)[1]).reshape(len(z), -1).sum(axis=1) / (1e6 * width)
    return block.weigh(weight / unit)
