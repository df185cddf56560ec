"""A Hessian of all the rows in single precision, summed on a pass that is being made anyway.

It affects only the step: costs and gradients stay in double precision, so the optimum does too.
"""

import functools

import attrs
import numpy as np

from gradfit import Array, Block, Cost, Point, linear
from gradfit.numerics import Dense, affine_transposed, gram
from gradfit_plugins.solver.dense_step import DenseStep, WhitenedSpace
from gradfit_plugins.solver.space import Space

# Rounding of 1e-7, magnified by the columns' variance inflation, must leave a few digits.
MAX_INFLATION = 1e4
# Squares of columns and weights must stay inside single precision's range.
MAX_SIZE = 1e12


@attrs.define
class SinglePrecisionHessian:
    """Like `problem.evaluate`, but its first call also finds the Hessian in `space`."""

    space: WhitenedSpace
    centre: Array
    width: float
    _found: tuple[Point, Array] | None = None

    @classmethod
    def of(cls, space: Space, width: float) -> "SinglePrecisionHessian | None":
        """None if single precision would not do."""
        problem = space.problem
        if not isinstance(space, WhitenedSpace) or problem.layout.classes or problem.parameters:
            return None
        by_rows = any("row_penalty" in plugin for plugin in problem.penalties)
        if by_rows or not isinstance(problem.rows.sample(3).matrix, Dense):
            return None
        root = space.root
        first = int(problem.design.intercept)
        spread = np.hypot.reduce(root[first:, first:], axis=0, initial=0.0)
        inflation = ((space.basis[first:] * spread[:, None]) ** 2).sum(axis=1)
        if not ((inflation < MAX_INFLATION) & (spread < MAX_SIZE) & (spread > 1 / MAX_SIZE)).all():
            return None
        centre = root[0, 1:] / root[0, 0] if first else 0 * spread
        return cls(space, np.where(np.abs(centre) > spread, centre, 0).astype(np.float32), width)

    def __call__(self, theta: Array) -> Point:
        space, problem = self.space, self.space.problem
        if self._found:
            return problem.evaluate(theta)
        kernel = functools.partial(_block_sums, problem.cost, theta, self.width, self.centre)
        rows = problem.rows
        (loss, gradient, matrix), weight = rows.sweep(kernel), rows.total_weight
        point = problem.penalise(theta, float(loss) / weight, gradient / weight)
        basis = space.basis.copy()
        if problem.design.intercept:
            basis[0] += self.centre @ basis[1:]
        self._found = point, basis.T @ (matrix / weight) @ basis + space.penalty_matrix(theta)
        return point

    def at(self, point: Point) -> DenseStep | None:
        """The Hessian, if it was found at this very point and is far from singular."""
        if self._found and self._found[0] is point and np.isfinite(self._found[1]).all():
            hessian = DenseStep(self.space, self._found[1], self.space)
            return hessian if hessian.definite else None
        return None


def single_precision_passes(size: int) -> float:
    """About how many passes' time it adds, for this many coefficients."""
    return 0.9 + size / 60


def _block_sums(
    cost: Cost, theta: Array, width: float, centre: Array, block: Block
) -> tuple[float, Array, Array]:
    z, intercept = linear(block, theta), len(theta) > len(centre)
    loss, slope = cost(z, block.y, block.side)
    gradient = affine_transposed(block.matrix, block.weigh(slope), intercept)
    x = Dense(block.x.astype(np.float32))
    weight = block.weigh(cost.curvature(z, block.y, width, block.side, slope))
    unit = np.abs(weight).max() or 1.0
    x = x.shifted(centre) if centre.any() else x
    matrix = gram(x, (weight / unit).astype(np.float32), intercept)
    return block.total(loss), gradient, matrix.astype(np.float64) * unit
