"""A direct solution for a Gram matrix with many levels, in three stages.

The largest category's block is diagonal, so it is eliminated first. The other coded or sparse
columns come next, and the dense ones last. A column is redundant if earlier ones explain it.
"""

import functools
import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradfit.core.blocks import Block
from gradfit.core.matrix import Matrix
from gradfit.core.problem import Problem
from gradfit.core.values import Array
from gradfit.numerics.conjugate_gradients import conjugate_gradients, tied_columns
from gradfit.numerics.matrices import Coded, Dense, cross_product, parts_of, to_sparse
from gradfit.numerics.whitening import RowWeight, invert_triangle, sample_basis

Mask = NDArray[np.bool_]

# A block with more columns than this is solved by conjugate gradients.
MAX_DENSE = 3_000
# Up to this many pairs of levels are counted in a table. More are kept as a sparse matrix.
MAX_TABLE = 300_000


class Elimination:
    """See `Factor`."""

    def __init__(
        self, problem: Problem, weigh: RowWeight, ridge: Array | None, kept: Mask | None
    ) -> None:
        first, width = int(problem.design.intercept), problem.layout.width
        absorbed = np.arange(width) >= problem.layout.slopes.stop
        places = [(part, at + first) for part, at in parts_of(problem.rows.sample(3).matrix)]
        order = [n for n, (part, _) in enumerate(places) if not isinstance(part, Dense)]
        order.sort(key=lambda n: _rank(places[n][0], absorbed[places[n][1]].any()))
        leading = [places[n][1] for n in order[:1] if isinstance(places[n][0], Coded)]
        others = [np.arange(first), *(places[n][1] for n in order[len(leading) :])]
        self._levels = np.concatenate([*leading, *others])
        self._dense = dense = np.setdiff1d(np.arange(width), self._levels, assume_unique=True)
        search = kept is None
        self.kept = np.ones(width, bool) if kept is None else kept.copy()

        # Dense columns are whitened first, so that powers of a year, say, keep their digits.
        self._mixed = np.append(np.arange(first), dense)
        self._basis = sample_basis(problem, self._mixed, self.kept, mixes=ridge is None)[:, first:]
        kernel = functools.partial(_block_sums, weigh, order, len(leading), first, self._basis)
        total = problem.rows.total_weight
        pairs, across, square = problem.rows.sweep(kernel)
        levels = _assembled(pairs, len(order) + first) / total
        across, square = across / total, square / total
        if ridge is not None:
            levels.setdiag(levels.diagonal() + ridge[self._levels])
            square += (self._basis.T * ridge[self._mixed]) @ self._basis
        size = sum(map(len, leading))
        self._of_levels = _Levels(levels, size, self.kept[self._levels], search)
        self._across, self._explained = across, self._of_levels.solve(across, 1e-13)
        left = square - across.T @ self._explained
        self._of_dense = _Cholesky(left, square.diagonal(), self.kept[dense], search)

        self.kept[self._levels], self.kept[dense] = self._of_levels.kept, self._of_dense.kept
        self.tied = np.zeros(width, bool)
        if search and ridge is None and not absorbed[self._levels[size + first :]].all():
            self.tied[self._levels[size:]] = self._of_levels.tied()
        if search and not self.kept[dense].all():  # the basis must not lean on a redundant column
            vars(self).update(vars(Elimination(problem, weigh, ridge, self.kept)), tied=self.tied)

    def solve(self, right: Array, tolerance: float = 1e-10) -> Array:
        on_levels = right[self._levels]
        left = self._basis.T @ right[self._mixed] - self._explained.T @ on_levels
        dense, solved = self._of_dense.solve(left), np.zeros(right.shape)
        solved[self._levels] = self._of_levels.solve(on_levels, tolerance) - self._explained @ dense
        solved[self._mixed] += self._basis @ dense
        return solved


def _rank(part: Matrix, absorbed: bool) -> tuple[bool, bool, int]:
    """Absorbed and finer categories come first, so that what they explain is what is redundant."""
    return not isinstance(part, Coded), not absorbed, -part.shape[1]


def _block_sums(
    weigh: RowWeight, order: list[int], leading: int, first: int, basis: Array, block: Block
) -> tuple[tuple[Any, ...], Array, Array]:
    """The products of each pair of level parts, of those with the dense columns, and of these."""
    weight, count = weigh(block), len(block.y)
    parts = [part for part, _ in parts_of(block.matrix)]
    numbers = next((part for part in parts if isinstance(part, Dense)), Dense(np.empty((count, 0))))
    # Column by column in memory, which is how they are summed by level.
    dense = basis[first:].T @ numbers.x.T
    if first:
        dense += basis[0][:, None]
    weighed = dense if weight is None else dense * weight
    levels = [parts[n] for n in order]
    levels[leading:leading] = [Coded(np.ones(count, np.intp), 1)] * first
    pairs = itertools.combinations_with_replacement(levels, 2)
    across = [part.rmatvec(weighed.T) for part in levels] or [np.empty((0, len(dense)))]
    return tuple(_product(*pair, weight) for pair in pairs), np.vstack(across), weighed @ dense.T


def _product(left: Matrix, right: Matrix, weight: Array | None) -> Any:
    from scipy import sparse

    weight = np.ones(left.shape[0]) if weight is None else weight
    if isinstance(left, Coded) and left is right:
        return sparse.diags_array(left.squared().rmatvec(weight))
    if left.shape[1] * right.shape[1] <= MAX_TABLE:
        return cross_product(left, right, weight)
    if isinstance(left, Coded) and isinstance(right, Coded):
        for values in (left.values, right.values):
            weight = weight if values is None else weight * values
        shape = left.shape[1] + 1, right.shape[1] + 1
        return sparse.csr_array((weight, (left.codes, right.codes)), shape)[1:, 1:]
    return to_sparse(left).T @ to_sparse(right).multiply(weight[:, None]).tocsr()


def _assembled(pairs: tuple[Any, ...], count: int) -> Any:
    from scipy import sparse

    grid = np.empty((count, count), object)
    places = itertools.combinations_with_replacement(range(count), 2)
    for (row, column), product in zip(places, map(sparse.csr_array, pairs), strict=True):
        grid[column, row], grid[row, column] = product.T.tocsr(), product
    return sparse.block_array(grid, format="csr") if count else sparse.csr_array((0, 0))


class _Levels:
    """The inverse of a sparse Gram matrix whose first `size` columns have a diagonal block."""

    def __init__(self, matrix: Any, size: int, kept: Mask, search: bool) -> None:
        diagonal = matrix.diagonal()
        self.kept, self._size = kept & (diagonal > 0), size
        self._inverse = np.where(self.kept[:size], 1 / diagonal[:size], 0.0)
        self._cross, self._rest = matrix[:size, size:], matrix[size:, size:]
        self._scaled = self._cross.multiply(self._inverse[:, None]).T.tocsr()
        self._cholesky, rest = None, self.kept[size:]
        if len(rest) <= MAX_DENSE:
            left = self._rest.toarray() - (self._scaled @ self._cross).toarray()
            self._cholesky = _Cholesky(left, diagonal[size:], rest, search)
            rest[:] = self._cholesky.kept
        else:
            left = diagonal[size:] - self._scaled.multiply(self._cross.T).sum(axis=1)
            if search:
                rest &= left > 1e-11 * diagonal[size:]
            self._jacobi = np.where(rest, 1 / np.maximum(left, 1e-14 * diagonal[size:]), 0.0)

    def _times(self, vector: Array) -> Array:
        return np.asarray(self._rest @ vector - self._scaled @ (self._cross @ vector))

    def _precondition(self, right: Array) -> Array:
        return (right.T * self._jacobi).T

    def tied(self) -> Mask | bool:
        if self._cholesky:
            return False
        size = np.where(self._jacobi > 0, self._jacobi, np.inf) ** -0.5
        return tied_columns(self._times, self._precondition, size)

    def solve(self, right: Array, tolerance: float) -> Array:
        leading = right[: self._size]
        left = right[self._size :] - self._scaled @ leading
        if self._cholesky:
            rest = self._cholesky.solve(left)
        else:
            rest = conjugate_gradients(self._times, left, self._precondition, tolerance)
        return np.concatenate([((leading - self._cross @ rest).T * self._inverse).T, rest])


class _Cholesky:
    """The inverse of what is left of some columns whose squares were `squares` to begin with."""

    def __init__(self, matrix: Array, squares: Array, kept: Mask, search: bool) -> None:
        self.kept = kept & (squares > 0)
        self._scale = np.sqrt(np.where(self.kept, squares, 1.0))
        scaled = matrix / self._scale / self._scale[:, None]
        root, shift = self._root(scaled, 1e-14)
        # A redundant column's pivot is all shift, so it grows with it. Any other hardly changes.
        if search and root.diagonal().min(initial=1) < 1e-2:
            root, shift = self._root(scaled, 100 * shift)
            self.kept[self.kept] = self._root(scaled, 9 * shift)[0].diagonal() < 2 * root.diagonal()
            root = self._root(scaled, 1e-14)[0]
        self._inverse = invert_triangle(root)

    def _root(self, matrix: Array, shift: float) -> tuple[Array, float]:
        """The Cholesky factor after adding at least `shift` to the diagonal, and what was added."""
        matrix = np.nan_to_num(matrix[np.ix_(self.kept, self.kept)], posinf=0.0, neginf=0.0)
        while True:
            try:
                root = np.linalg.cholesky(matrix + shift * np.eye(len(matrix)))
                return np.asarray(root.T, float), shift
            except np.linalg.LinAlgError:
                shift *= 10

    def solve(self, right: Array) -> Array:
        solved, scaled = np.zeros(right.shape), (right.T / self._scale).T
        solved[self.kept] = self._inverse @ (self._inverse.T @ scaled[self.kept])
        return (solved.T / self._scale).T
