"""A quadratic cost needs the rows only once: after that it is a known quadratic in θ."""

import functools
import math

import attrs
import numpy as np

import gradfit
from gradfit import Array, Block, Cost, Point, Problem
from gradfit.numerics import (
    EPSILON,
    Centring,
    Whitening,
    affine_transposed,
    centre,
    gram,
    is_wide,
    norm,
    whiten,
)
from gradfit_plugins.solver import compensated

# Up to this size, extra precision costs only milliseconds.
SMALL_CELLS = 50_000
# From this size on, a fit to a sample takes less time than the pass that it saves.
SAMPLED_CELLS = 1_000_000
# Up to the first condition number the Gram matrix alone is accurate. Past the second, a gradient
# in double precision has so few correct digits that extra precision is worth it at any size.
WELL_CONDITIONED, ILL_CONDITIONED = 300.0, 1e4
MAX_REFINEMENTS = 12


@attrs.frozen(eq=False, slots=False)
class QuadraticLoss:
    """The mean loss of a problem in centred columns, expanded about `origin`."""

    problem: Problem
    curvature: float
    gram: Array
    origin: Array
    loss: float
    gradient: Array

    def at(self, theta: Array) -> tuple[float, Array]:
        """The mean loss and its gradient, from the rows only if the expansion would cancel."""
        move = theta - self.origin
        gradient = self.gradient + self.curvature * (self.gram @ move)
        loss = self.loss + float(move @ (self.gradient + gradient)) / 2
        if abs(loss) > 1e-4 * abs(self.loss):
            return loss, gradient
        point = self.problem.evaluate(theta)
        return point.cost, point.gradient

    @functools.cached_property
    def spread(self) -> Array | None:
        """The columns' standard deviations, if the Gram matrix gives them without cancelling."""
        if not self.problem.design.intercept:
            return None
        square = self.gram.diagonal()[1:]
        variance = square - self.gram[0, 1:] ** 2
        safe = (variance > 1e-2 * square) & (square > 1e-280) & (square < 1e280)
        return np.sqrt(variance) if safe.all() else None

    @functools.cached_property
    def whitening(self) -> Whitening:
        return whiten(self.problem, known_gram=self.gram, cholesky_up_to=ILL_CONDITIONED)

    @functools.cached_property
    def optimum(self) -> tuple[Point, Array]:
        """The minimum, and the low-order digits of its θ that do not fit in a double."""
        whitening, rows = self.whitening, self.problem.rows
        basis, root = whitening.basis, whitening.root

        def step(gradient: Array) -> Array:
            return -(basis @ (basis.T @ gradient)) / self.curvature

        # The origin, fitted to a sample, may be nonzero in a column that is redundant in all rows.
        origin = self.origin if whitening.kept.all() else basis @ (root @ self.origin)
        theta = compensated.exact_sum(origin, step(self.gradient))
        small = rows.count * len(origin) <= SMALL_CELLS
        # The error is proportional to the step, which is far shorter from a sample's optimum.
        if not small and whitening.condition <= WELL_CONDITIONED / (1 if origin.any() else 10):
            loss, gradient = self.at(theta[0])
            close = loss > self.loss / 100 and np.isfinite(gradient).all()
            if close:
                return Point(theta[0], loss, gradient, gradient), theta[1]
        precise = whitening.condition > ILL_CONDITIONED or (small and self._loses_digits(theta[0]))
        last = np.inf
        for _ in range(MAX_REFINEMENTS):
            point = self._precise_point(theta) if precise else self.problem.evaluate(theta[0])
            move = step(point.gradient)
            if not (length := norm(root @ move)) < last / 4:
                break
            last = length
            if precise:
                theta = compensated.add_pairs(theta, (move, 0 * move))
            else:
                theta = theta[0] + move, 0 * move
            left = np.abs(move)
            if (
                precise
                and whitening.condition <= WELL_CONDITIONED
                and point.cost > 1e-6 * self.loss
            ):
                left = 1e-9 * length * np.abs(basis).sum(axis=1)  # the move is right to 9 digits
            if (left <= (1e-19 if small and precise else 1e-12) * np.abs(theta[0])).all():
                break
        return point._replace(theta=theta[0]), theta[1]

    def _loses_digits(self, theta: Array) -> bool:
        """Whether rounding in the residuals could reach the 14th digit of any coefficient."""
        design, basis = self.problem.design, self.whitening.basis
        gain = -float((theta - self.origin) @ self.gradient) / 2
        if design.centre_inputs or not self.loss - gain > 1e-6 * self.loss:  # powers, or no noise
            return True
        residual = math.sqrt(2 * (self.loss - gain) / self.curvature)
        noise = float(np.abs(theta) @ self.whitening.size) + self.whitening.condition * residual
        if design.centre is not None:
            basis, theta = basis.copy(), theta.copy()
            basis[0] -= design.centre @ basis[1:]
            theta[0] -= design.centre @ theta[1:]
        noise *= EPSILON / math.sqrt(self.problem.rows.count)
        return bool((noise * np.abs(basis).max(axis=1, initial=0) > 1e-14 * np.abs(theta)).any())

    def _precise_point(self, theta: compensated.Pair) -> Point:
        rows = self.problem.rows
        kernel = functools.partial(_precise_sums, self.problem.cost, self.curvature, theta)
        sums = rows.sweep(kernel, compensated.add_pairs)[0] / rows.total_weight
        return Point(theta[0], float(sums[0]), sums[1:], sums[1:])


def quadratic_loss(problem: Problem) -> tuple[Centring, QuadraticLoss] | None:
    """None unless the cost claims to be quadratic, and has one curvature for every row."""
    if not problem.cost.traits.quadratic or problem.parameters or is_wide(problem):
        return None
    if any("row_penalty" in plugin for plugin in problem.penalties):
        return None
    centring = centre(problem)
    loss = centring.problem.memo(_expand, problem.cost)
    return (centring, loss) if loss else None


def _expand(problem: Problem, *_: object) -> QuadraticLoss | None:
    problem = attrs.evolve(problem, penalties=()) if problem.penalties else problem
    rows, origin = problem.rows, np.zeros(problem.shape)
    # Expanding about a sample's optimum leaves the Gram matrix only a small correction to make.
    size = max(2000, 10 * len(origin))
    if rows.count > 8 * size and rows.count * len(origin) > SAMPLED_CELLS:
        sample = problem.on_sample(size)
        if (rough := _expand(sample)) and rough.whitening.condition <= ILL_CONDITIONED:
            basis = rough.whitening.basis
            origin = -(basis @ (basis.T @ rough.gradient)) / rough.curvature
    targets = rows.sample(255)
    width, y = float(np.abs(targets.y).max()) or 1.0, targets.y
    curvature = float(problem.cost.curvature(np.zeros(len(y)), y, 1e5 * width, targets.side)[0])
    kernel = functools.partial(_expansion_sums, problem.cost, curvature, width, origin)
    matrix, loss, gradient, uneven = rows.sweep(kernel)
    if uneven or not curvature > 0:
        return None
    weight = rows.total_weight
    return QuadraticLoss(
        problem, curvature, matrix / weight, origin, loss / weight, gradient / weight
    )


def _expansion_sums(
    cost: Cost, curvature: float, width: float, origin: Array, block: Block
) -> tuple[Array, float, Array, int]:
    intercept = len(origin) > block.matrix.shape[1]
    matrix = gram(block.matrix, block.weight, intercept)
    at_zero = block.offset is None and not origin.any()
    z = np.zeros(len(block.y)) if at_zero else gradfit.linear(block, origin)
    loss, slope = cost(z, block.y, block.side)
    span = 1e3 * (width + np.abs(z).max() + np.abs(slope).max() / curvature)
    uneven = np.abs(cost(z + span, block.y, block.side)[1] - slope - curvature * span).max()
    gradient = affine_transposed(block.matrix, block.weigh(slope), intercept)
    return matrix, float(block.total(loss)), gradient, int(uneven > 1e-12 * curvature * span)


def _precise_sums(
    cost: Cost, curvature: float, theta: compensated.Pair, block: Block
) -> compensated.Pair:
    """The block's loss followed by its gradient, in extra precision."""
    columns = np.ones((len(theta[0]), len(block.y)))
    columns[len(columns) - block.matrix.shape[1] :] = block.x.T
    zero = np.zeros(len(block.y))
    lowest = -cost(zero, block.y, block.side)[1] / curvature
    residual = compensated.add_pairs(compensated.dot(columns, theta), (-lowest, zero))
    if block.offset is not None:
        residual = compensated.add_pairs(residual, (block.offset, zero))
    loss = block.total(cost(lowest, block.y, block.side)[0] + curvature / 2 * residual[0] ** 2)
    if block.weight is not None:
        high, error = compensated.exact_product(residual[0], block.weight)
        residual = high, error + residual[1] * block.weight
    high, low = compensated.dot(columns.T, residual)
    return np.append(loss, curvature * high), np.append(0.0, curvature * low)
