"""The loss as a function of only some rows of θ, while the others stay at 0."""

import operator
from collections.abc import Callable

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit import Array, Block, Design, Feature, Problem, Rows, linear
from gradfit.numerics import (
    affine,
    affine_transposed,
    loss_hessian,
    loss_hessian_product,
    parameter_hessian,
)

MAX_COPIED_CELLS = 1 << 24


def stored_cells(problem: Problem) -> int:
    """How many numbers are stored for each row, which is fewer than its columns if it is sparse."""
    return max(problem.rows.cells, problem.inputs.source.cells)


class WorkingSet:
    """Its methods take the whole θ, and answer for the chosen `rows` of it.

    Attributes:
        copy: The chosen columns, if they are in memory, and are few or `must_copy`.
    """

    def __init__(self, problem: Problem, rows: NDArray[np.bool_], must_copy: bool) -> None:
        self.rows, self._problem = rows, problem
        self.copy: Block | None = None
        if rows.all() and not must_copy:
            return
        intercept, cells = problem.design.intercept, stored_cells(problem)
        at = np.flatnonzero(rows[intercept : problem.layout.width])
        chosen = problem.rows.mapped(operator.methodcaller("columns", at), len(at))
        fits = chosen.source.whole and problem.rows.count * min(len(at), cells) <= MAX_COPIED_CELLS
        if fits and (must_copy or 4 * len(at) <= cells):
            chosen = Rows.of(*chosen.sweep(lambda block: [block]))
            self.copy = chosen.source.whole
        unnamed = [Feature("")] * len(at)
        design = Design(unnamed, (), unnamed, intercept)
        self._problem = attrs.evolve(problem, inputs=chosen, design=design, penalties=())

    def gradient(self, theta: Array) -> Array:
        assert self.copy
        return self._problem.evaluate_on(self.copy, theta[self.rows]).gradient

    def hessian(self, theta: Array, width: float) -> Array:
        return loss_hessian(self._problem, theta[self.rows], width)

    def hessian_product(
        self, theta: Array, width: float
    ) -> tuple[Callable[[Array], Array], Array | None]:
        """A function that multiplies by the Hessian, and its diagonal if that is cheap to find."""
        problem, block, theta = self._problem, self.copy, theta[self.rows]
        product, diagonal = _product(problem, block, theta, width)
        if not problem.parameters:
            return product, diagonal
        cross, corner = parameter_hessian(problem, theta)

        def bordered(move: Array) -> Array:
            most, own = np.split(move, [len(cross)])
            return np.append(product(most) + cross @ own, most @ cross + corner @ own)

        return bordered, None if diagonal is None else np.append(diagonal, abs(corner.diagonal()))


def _product(
    problem: Problem, block: Block | None, theta: Array, width: float
) -> tuple[Callable[[Array], Array], Array | None]:
    """`WorkingSet.hessian_product` without the cost's parameters. `block` is any copy."""
    if block is None or theta.ndim == 2:
        return loss_hessian_product(problem, theta, width), None
    cost, theta = problem.split(theta)
    curvature = cost.curvature(linear(block, theta), block.y, width, block.side)
    weight = block.weigh(np.abs(curvature)) / problem.rows.total_weight
    matrix, intercept, total = block.matrix, problem.design.intercept, weight.sum() or 1.0
    sizes = np.append([1.0] * intercept, np.hypot(*matrix.moments(weight / total)))

    def times(move: Array) -> Array:
        return affine_transposed(matrix, weight * affine(matrix, move), intercept)

    return times, total * sizes**2
