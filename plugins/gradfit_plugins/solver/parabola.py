"""A quadratic cost needs the rows only once: after that it is a known parabola in θ."""

import functools

import attrs
import numpy as np

import gradfit
from gradfit import Array, Block, Cost, Point, Problem
from gradfit.numerics import Centring, Whitening, affine_transposed, centre, gram, scales_at, whiten
from gradfit_plugins.solver import compensated

# Up to this size, extra precision costs only milliseconds.
SMALL_CELLS = 50_000
# Up to the first condition number the Gram matrix alone is accurate. Past the second, so little is
# left of a plain gradient that it is worth computing in extra precision at any size.
WELL_CONDITIONED, ILL_CONDITIONED = 300.0, 1e4
MAX_REFINEMENTS = 12


@attrs.frozen(eq=False, slots=False)
class Parabola:
    """The mean loss of a problem in centred columns, expanded about `anchor`."""

    problem: Problem
    curvature: float
    gram: Array
    anchor: Array
    loss: float
    gradient: Array

    def loss_at(self, theta: Array) -> tuple[float, Array]:
        """The mean loss and its gradient, from the rows only if the expansion would cancel."""
        move = theta - self.anchor
        gradient = self.gradient + self.curvature * (self.gram @ move)
        loss = self.loss + float(move @ (self.gradient + gradient)) / 2
        if abs(loss) > 1e-4 * abs(self.loss):
            return loss, gradient
        point = self.problem.evaluate(theta)
        return point.cost, point.gradient

    @property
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
        """The lowest point, and the digits of its θ that do not fit in a double."""
        whitening, rows = self.whitening, self.problem.rows
        basis, root = whitening.basis, whitening.root

        def step(gradient: Array) -> Array:
            return -(basis @ (basis.T @ gradient)) / self.curvature

        # The anchor may lean on a column that all the rows show to be redundant.
        anchor = self.anchor if whitening.kept.all() else basis @ (root @ self.anchor)
        theta = compensated.exact_sum(anchor, step(self.gradient))
        small = rows.count * len(anchor) <= SMALL_CELLS
        if not small and whitening.condition <= WELL_CONDITIONED:
            loss, gradient = self.loss_at(theta[0])
            close = loss > self.loss / 100 and np.isfinite(gradient).all()
            if close:
                return Point(theta[0], loss, gradient, gradient), theta[1]
        precise, last = small or whitening.condition > ILL_CONDITIONED, np.inf
        for _ in range(MAX_REFINEMENTS):
            point = self._precise_point(theta) if precise else self.problem.evaluate(theta[0])
            move = step(point.gradient)
            length = np.hypot.reduce(root @ move, initial=0.0)
            if not length < last / 4:
                break
            theta, last = (
                compensated.add_pairs((theta[0], theta[1] * precise), (move, 0 * move)),
                length,
            )
            if (np.abs(move) <= (1e-19 if small else 1e-12) * np.abs(theta[0])).all():
                break
        return point._replace(theta=theta[0]), theta[1]

    def _precise_point(self, theta: compensated.Pair) -> Point:
        rows = self.problem.rows
        kernel = functools.partial(_precise_sums, self.problem.cost, self.curvature, theta)
        sums = rows.sweep(kernel, compensated.add_pairs)[0] / rows.total_weight
        return Point(theta[0], float(sums[0]), sums[1:], sums[1:])


def parabola_of(problem: Problem) -> tuple[Centring, Parabola] | None:
    """None unless the cost claims to be quadratic, and has one curvature for every row."""
    if not problem.cost.traits.quadratic:
        return None
    centring = centre(problem)
    key = ("parabola", problem.inputs, centring.problem.design, problem.cost)
    if key not in problem.cache:
        problem.cache[key] = _expand(attrs.evolve(centring.problem, penalties=()))
    return problem.cache[key] and (centring, problem.cache[key])


def _expand(problem: Problem) -> Parabola | None:
    rows, anchor = problem.rows, np.zeros(problem.shape)
    # Expanding about a sample's optimum leaves the Gram matrix only a small correction to make.
    if rows.count > (size := max(2000, 10 * len(anchor))) * 8:
        sample = problem.on_sample(size)
        if (rough := _expand(sample)) and rough.whitening.condition <= ILL_CONDITIONED:
            basis = rough.whitening.basis
            anchor = -(basis @ (basis.T @ rough.gradient)) / rough.curvature
    reach = max(scales_at(problem, anchor).reach, 1e-100)
    y = rows.sample(1).y[:1]
    curvature = float(problem.cost.curvature(np.zeros(1), y, 1e5 * reach)[0])
    kernel = functools.partial(_expansion_sums, problem.cost, curvature, reach, anchor)
    matrix, loss, gradient, uneven = rows.sweep(kernel)
    if uneven or not curvature > 0:
        return None
    weight = rows.total_weight
    return Parabola(problem, curvature, matrix / weight, anchor, loss / weight, gradient / weight)


def _expansion_sums(
    cost: Cost, curvature: float, reach: float, anchor: Array, block: Block
) -> tuple[Array, float, Array, int]:
    intercept = len(anchor) > block.matrix.shape[1]
    matrix = gram(block.matrix, block.weight, intercept)
    z = gradfit.linear(block, anchor)
    loss, slope = cost(z, block.y)
    span = 1e3 * (reach + np.abs(z).max() + np.abs(slope).max() / curvature)
    uneven = np.abs(cost(z + span, block.y)[1] - slope - curvature * span).max()
    gradient = affine_transposed(block.matrix, block.weigh(slope), intercept)
    return matrix, float(block.total(loss)), gradient, int(uneven > 1e-12 * curvature * span)


def _precise_sums(
    cost: Cost, curvature: float, theta: compensated.Pair, block: Block
) -> compensated.Pair:
    """The block's loss followed by its gradient, in extra precision."""
    columns = np.ones((len(theta[0]), len(block.y)))
    columns[len(columns) - block.matrix.shape[1] :] = block.x.T
    zero = np.zeros(len(block.y))
    lowest = -cost(zero, block.y)[1] / curvature
    residual = compensated.add_pairs(compensated.dot(columns, theta), (-lowest, zero))
    if block.offset is not None:
        residual = compensated.add_pairs(residual, (block.offset, zero))
    loss = block.total(cost(lowest, block.y)[0] + curvature / 2 * residual[0] ** 2)
    if block.weight is not None:
        high, error = compensated.exact_product(residual[0], block.weight)
        residual = high, error + residual[1] * block.weight
    high, low = compensated.dot(columns.T, residual)
    return np.append(loss, curvature * high), np.append(0.0, curvature * low)
