"""The Gram matrix of a wide model, which is solved without ever being formed whole."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit.core.blocks import Block
from gradfit.core.errors import InputError
from gradfit.core.matrix import Matrix, affine, affine_transposed
from gradfit.core.problem import Problem
from gradfit.core.rows import Rows, add
from gradfit.core.threads import map_in_order
from gradfit.core.values import Array
from gradfit.numerics.conjugate_gradients import conjugate_gradients, probe, unrecovered
from gradfit.numerics.curvature import penalty_diagonal
from gradfit.numerics.dense import Dense
from gradfit.numerics.elimination import Elimination
from gradfit.numerics.few_rows import FewRows, has_few_rows
from gradfit.numerics.levels import MAX_DENSE
from gradfit.numerics.lost_slopes import LOST_SLOPES, loses_slopes
from gradfit.numerics.matrices import Coded, many_narrow, parts_of
from gradfit.numerics.scales import norm
from gradfit.numerics.whitening import RowWeight, own_weight

Mask = NDArray[np.bool_]

# Up to the first size a dense Hessian is always quick, and past the second too large.
QUICK_HESSIAN_SIZE, MAX_HESSIAN_SIZE = 128, 5_000
# A penalty such as Firth's needs a dense Hessian at every step, which is bearable up to this size.
MAX_ROW_PENALTY_SIZE = 500
# A Hessian over classes takes a Gram matrix for each pair of them.
MANY_CLASSES, MANY_CLASS_COEFFICIENTS = 12, 1_500


class Factor(Protocol):
    """The inverse of a weighted mean Gram matrix, intercept included.

    Attributes:
        kept: Which columns are not redundant. The others get 0 in every solution.
        tied: Kept columns that are collinear with each other, in a model too wide to say which.
        weight: The rows' mean weight.
        setup_cost: What factorising takes, in solves and passes over the rows; 0 if it adds none.
    """

    kept: Mask
    tied: Mask
    weight: float
    setup_cost: float

    def solve(self, right: Array, tolerance: float = 1e-10) -> Array:
        """G⁻¹ @ right, for a vector or a matrix. `tolerance` matters only if it iterates."""


class Storage(NamedTuple):
    """How many columns are dense, and the most that any one category has."""

    dense: int
    levels: int


def storage(problem: Problem) -> Storage:
    parts = [part for part, _ in parts_of(problem.rows.sample(3).matrix)]
    dense = sum(part.shape[1] for part in parts if isinstance(part, Dense))
    return Storage(dense, max((p.shape[1] for p in parts if isinstance(p, Coded)), default=0))


def is_wide(problem: Problem) -> bool:
    """Whether the model is wide: a dense Hessian or Gram matrix is to be avoided."""
    size, classes = math.prod(problem.shape), problem.layout.classes
    if size <= QUICK_HESSIAN_SIZE or size > MAX_HESSIAN_SIZE:
        return size > MAX_HESSIAN_SIZE
    reads_rows = size <= MAX_ROW_PENALTY_SIZE and any("row_penalty" in p for p in problem.penalties)
    if reads_rows or not penalty_diagonal(problem, np.ones(problem.shape))[1]:
        return False
    if classes > MANY_CLASSES or (classes and size > MANY_CLASS_COEFFICIENTS):
        return True
    # Elimination costs time for each pair of categories, so many small ones are treated as dense.
    narrow = len(many_narrow(problem.rows.sample(3).matrix))
    dense, levels = storage(problem)
    if dense < problem.rows.width and (levels > 2 * narrow or size**3 > 1e6 * narrow**2):
        return not loses_slopes(problem)
    return bool(problem.penalties) and size > max(problem.rows.count, 500)


def factorise(
    problem: Problem,
    row_weight: RowWeight | None = None,
    ridge: Array | None = None,
    earlier: Factor | None = None,
    rough: bool = False,
) -> Factor:
    """Factorise a wide model's columns: through its few rows, by eliminating, or by iterating.

    Args:
        row_weight: Each row's weight in a block, in place of the block's own. None may be negative.
        ridge: Added to the diagonal.
        earlier: A factor of the same columns, whose redundant ones are not sought again.
        rough: Whether a few digits will do, as for an inexact Newton step.
    """
    (dense, levels), width = storage(problem), problem.layout.width
    # A ridge makes iterating quick. Without one, only a direct method names redundant columns.
    others = problem.rows.width - dense
    direct = 10 * levels >= others > 0 or (ridge is None and width <= MAX_DENSE)
    direct |= not others and dense <= 100 * problem.layout.classes  # one factor serves every class
    with np.errstate(all="ignore"):
        if ridge is not None and has_few_rows(problem, ridge, dense):
            return FewRows(problem, row_weight or own_weight, ridge)
        if direct and dense <= MAX_DENSE:
            factor = Elimination(problem, row_weight or own_weight, ridge, earlier, rough)
            if earlier is None and (factor.tied | ~factor.kept).any() and loses_slopes(problem):
                raise InputError(LOST_SLOPES)
            return factor
        kept = earlier.kept if earlier else None
        return Iterative(problem, row_weight or own_weight, ridge, kept)


class Iterative:
    """Matrix-free conjugate gradients, at one pass over the rows for each iteration."""

    setup_cost = 0.0

    def __init__(
        self, problem: Problem, weigh: RowWeight, ridge: Array | None, kept: Mask | None
    ) -> None:
        rows, first = problem.rows, int(problem.design.intercept)
        self._rows, self._weigh, self._first, self._ridge = rows, weigh, first, ridge
        # Rows in memory are weighed once, and not on each of the many passes.
        self._blocks = rows.source.whole and rows.sweep(lambda b: [(b.matrix, _weights(weigh, b))])
        if ridge is not None and isinstance(rows.sample(3).matrix, Dense):
            # Curvature hardly changes a dense column's moments, which the penalty has found.
            total = self._sum(lambda _, weight: float(weight.sum())) / rows.total_weight
            mean, square = total * rows.moments.mean, total * np.hypot(*rows.moments) ** 2
        else:
            total, mean, square = (part / rows.total_weight for part in self._sum(_moment_sums))
        self.weight, self._mean = total, mean / total * first
        variance = np.maximum(square - self._mean * mean, 1e-13 * square)
        curved = square > 0 if ridge is None else square + ridge[first:] > 0
        self.kept = np.append([True] * first, curved).astype(bool) if kept is None else kept
        if ridge is not None:  # mostly the ridge, the only curvature in most directions
            variance = np.where(
                ridge[first:] > 0, np.maximum(variance / 100, ridge[first:]), variance
            )
        self._inverse = np.where(self.kept[first:] & (variance > 0), 1 / variance, 0.0)
        self.tied = np.zeros(len(self.kept), bool)
        if kept is None and ridge is None:
            size = np.sqrt(np.append([total] * first, square))
            known = probe(size)
            self.tied = unrecovered(self.solve(self._times(known), 1e-9), known, size)

    def _sum(self, kernel: Callable[[Matrix, Array], Any]) -> Any:
        if not self._blocks:
            return self._rows.sweep(functools.partial(_on_block, kernel, self._weigh))
        work = np.errstate(all="ignore")(lambda pair: kernel(*pair))
        return functools.reduce(add, map_in_order(work, self._blocks, brief=True))

    def _times(self, vector: Array) -> Array:
        product: Array = self._sum(functools.partial(_product, vector)) / self._rows.total_weight
        return product if self._ridge is None else product + (vector.T * self._ridge).T

    def precondition(self, right: Array) -> Array:
        """Jacobi's preconditioner: the solution if the centred columns were uncorrelated."""
        if not self._first:
            return (right.T * self._inverse).T
        solved = np.empty(right.shape)
        slopes = np.multiply.outer(self._mean, -right[0], out=solved[1:])
        slopes += right[1:]
        np.multiply(slopes.T, self._inverse, out=slopes.T)
        solved[0] = right[0] / self.weight - self._mean @ slopes
        return solved

    def is_quick(self, per_digit: float) -> bool:
        """Whether it recovers a known solution's first digits, in this many iterations each."""
        size = np.append([self.weight] * self._first, 1 / self._inverse) ** 0.5
        known = probe(size)
        found = conjugate_gradients(
            self._times, self._times(known), self.precondition, 1e-3, per_digit
        )[0]
        # A small residual alone could mean that one direction dwarfs the others.
        return norm((found - known) * size) < 1e-2 * norm(known * size)

    def solve(self, right: Array, tolerance: float = 1e-10) -> Array:
        return conjugate_gradients(self._times, right, self.precondition, tolerance)[0]


def gram_product(rows: Rows, weigh: RowWeight, vectors: Array) -> Array:
    """XᵀWX @ vectors, summed over the rows in one pass, without forming the Gram matrix."""
    kernel = functools.partial(_product, vectors)
    return np.asarray(rows.sweep(functools.partial(_on_block, kernel, weigh)))


def narrower_blocks(rows: Rows, cells: int) -> Rows:
    """The same rows, in blocks that leave room for this many numbers a row."""
    return attrs.evolve(rows, cells=cells) if cells > 4 * max(rows.cells, 8) else rows


def _weights(weigh: RowWeight, block: Block) -> Array:
    return np.ones(len(block.y)) if (weight := weigh(block)) is None else weight


def _on_block(kernel: Callable[[Matrix, Array], Any], weigh: RowWeight, block: Block) -> Any:
    return kernel(block.matrix, _weights(weigh, block))


def _moment_sums(matrix: Matrix, weight: Array) -> tuple[float, Array, Array]:
    total = float(weight.sum())
    mean, spread = matrix.moments(weight / (total or 1.0))
    return total, total * mean, total * (mean**2 + spread**2)


def _product(vector: Array, matrix: Matrix, weight: Array) -> Array:
    weighed = (affine(matrix, vector).T * weight).T
    return affine_transposed(matrix, weighed, len(vector) > matrix.shape[1])
