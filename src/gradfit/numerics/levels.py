"""The Gram matrix of categories, with the largest one's diagonal block eliminated."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradfit.core.matrix import Array, Matrix
from gradfit.numerics.conjugate_gradients import conjugate_gradients, tied_columns
from gradfit.numerics.matrices import Coded, cross_product, to_sparse
from gradfit.numerics.whitening import invert_triangle

Mask = NDArray[np.bool_]

# A block with more columns than this is never factorised.
MAX_DENSE = 3_000
# Up to this many pairs of levels are counted in a table. More are listed.
MAX_TABLE = 300_000
# A list of pairs longer than this has its repeats added up, so that memory stays flat.
MAX_LISTED = 4_000_000
# Well connected levels need fewer iterations than this, which is quicker than factorising.
QUICK_ITERATIONS, QUICK_COLUMNS = 30, 16


class Pairs:
    """leftᵀ W right for two parts, as a table or as lists of rows, columns and values."""

    def __init__(self, left: Matrix, right: Matrix, weight: Array | None) -> None:
        self.shape, self._limit = (left.shape[1], right.shape[1]), MAX_LISTED
        self._table: Any = None
        self._lists: list[tuple[Any, ...]] = []
        if isinstance(left, Coded) and left is right:
            self._table = left.squared().rmatvec(
                np.ones(left.shape[0]) if weight is None else weight
            )
        elif left.shape[1] * right.shape[1] <= MAX_TABLE:
            self._table = cross_product(left, right, weight)
        elif isinstance(left, Coded) and isinstance(right, Coded):
            values = ((left.codes > 0) & (right.codes > 0)) * (1.0 if weight is None else weight)
            for own in (left.values, right.values):
                values = values if own is None else values * own
            places = [np.maximum(part.codes.astype(np.int32), 1) - 1 for part in (left, right)]
            self._lists = [(values, *places)]
        else:
            other = (
                to_sparse(right) if weight is None else to_sparse(right).multiply(weight[:, None])
            )
            self._keep(to_sparse(left).T @ other)

    def _keep(self, product: Any) -> None:
        product = product.tocoo()
        self._lists = [(product.data, product.row, product.col)]

    def __add__(self, other: "Pairs") -> "Pairs":
        if self._table is not None:
            self._table = self._table + other._table
        self._lists += other._lists
        if sum(len(values) for values, _, _ in self._lists) > self._limit:
            self._keep(self.matrix().tocsr())
            self._limit = max(self._limit, 2 * len(self._lists[0][0]))
        return self

    def matrix(self) -> Any:
        """As a scipy array in coordinates, where an entry may be listed more than once."""
        from scipy import sparse

        if (table := self._table) is not None:
            return sparse.coo_array(sparse.diags_array(table) if table.ndim == 1 else table)
        values, *places = map(np.concatenate, zip(*self._lists, strict=True))
        return sparse.coo_array((values, tuple(places)), self.shape)


class LevelSolver:
    """The inverse of the Gram matrix of some coded or sparse parts.

    Attributes:
        kept: Which columns are not redundant.
        tied: Those that are collinear with each other, if there are too many to say which.
    """

    def __init__(
        self,
        pairs: dict[tuple[int, int], Pairs],
        leading: bool,
        ridge: Array,
        kept: Mask,
        search: bool,
        repeated: Callable[[], Mask],
    ) -> None:
        """With `leading`, part 0 is a category. Without `search`, `kept` is taken as it is.

        `repeated` finds redundant columns where there are too many to factorise.
        """
        from scipy import sparse

        blocks = {place: own.matrix() for place, own in pairs.items()}
        others = range(leading, 1 + max(map(max, pairs), default=-1))
        self._size = size = blocks[0, 0].shape[0] if leading else 0
        grid = [[blocks[i, j] if i <= j else blocks[j, i].T for j in others] for i in others]
        self._rest = sparse.block_array(grid, format="csr") if grid else sparse.csr_array((0, 0))
        self._rest = self._rest + sparse.diags_array(ridge[size:]) if grid else self._rest
        self._cross = _side_by_side(
            [blocks[0, j] for j in others] if leading else [], size, len(kept)
        )
        self._across = self._cross.T
        diagonal = blocks[0, 0].diagonal() + ridge[:size] if leading else np.zeros(0)
        self._diagonal = diagonal = np.append(diagonal, self._rest.diagonal())
        self.kept, self.tied = kept & (diagonal > 0), np.zeros(len(kept), bool)
        self._inverse = np.where(self.kept, 1 / diagonal, 0.0)
        self._cholesky: Cholesky | None = None
        self._quick = len(kept) - size > 10 * QUICK_COLUMNS
        if not self._quick or (search and not ridge.any() and self._tied(QUICK_ITERATIONS).any()):
            if search and len(kept) - size > MAX_DENSE and not ridge.any():
                self.kept &= ~repeated()
            self._prepare(search)
            if search and not self._cholesky and not ridge.any():
                self.tied[size:] = self._tied(None)

    def _prepare(self, search: bool) -> None:
        """Factorise what the first category leaves of the rest or, if too large, scale it."""
        size, self._quick = self._size, False
        self._cross = self._cross.tocsr()
        self._across, squares, rest = self._cross.T.tocsr(), self._diagonal[size:], self.kept[size:]
        scaled = self._across.multiply(self._inverse[:size]).tocsr()
        if len(rest) <= MAX_DENSE:
            left = self._rest.toarray() - (scaled @ self._cross).toarray()
            self._cholesky = Cholesky(left, squares, rest, search)
            rest[:] = self._cholesky.kept
            return
        left = squares - scaled.multiply(self._across).sum(axis=1)
        if search:
            rest &= left > 1e-11 * squares
        self._inverse[size:] = np.where(rest, 1 / np.maximum(left, 1e-14 * squares), 0.0)

    def _by_diagonal(self, right: Array) -> Array:
        return (right.T * self._inverse[: self._size]).T

    def _times(self, vector: Array) -> Array:
        explained = self._across @ self._by_diagonal(self._cross @ vector)
        return np.asarray(self._rest @ vector - explained)

    def _precondition(self, right: Array) -> Array:
        return (right.T * self._inverse[self._size :]).T

    def _tied(self, limit: int | None) -> Mask:
        size = np.sqrt(self._diagonal * self.kept)[self._size :]
        return tied_columns(self._times, self._precondition, size, limit)

    def solve(self, right: Array, tolerance: float) -> Array:
        leading = right[: self._size]
        left = right[self._size :] - self._across @ self._by_diagonal(leading)
        system = self._times, left, self._precondition, tolerance
        few = left.ndim == 1 or left.shape[1] <= QUICK_COLUMNS
        rest, solved = (
            conjugate_gradients(*system, QUICK_ITERATIONS) if self._quick and few else (left, False)
        )
        if not solved:
            if self._quick:
                self._prepare(search=False)
            rest = self._cholesky.solve(left) if self._cholesky else conjugate_gradients(*system)[0]
        return np.concatenate([self._by_diagonal(leading - self._cross @ rest), rest])


def last_of_each_group(pairs: Pairs, intercept: bool) -> NDArray[np.intp]:
    """The second category's columns that repeat earlier ones. Both include their baselines.

    Levels that share rows form a group, such as firms and the workers who move among them. A
    group's levels of either category cover the same rows, so its last level adds nothing.
    """
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    shared, size = pairs.matrix(), pairs.shape[0]
    shared.eliminate_zeros()
    graph = sparse.coo_array((shared.data, (shared.row, shared.col + size)), [sum(pairs.shape)] * 2)
    groups = connected_components(graph, directed=False)[1]
    found, from_end = np.unique(groups[:size:-1], return_index=True)
    # A baseline has no column, though an intercept can stand in for the first category's.
    whole = (found != groups[size]) & (intercept | (found != groups[0]))
    return np.asarray(pairs.shape[1] - 2 - from_end[whole])


def _side_by_side(parts: Sequence[Any], rows: int, total: int) -> Any:
    """Like `hstack`, which would sort the entries."""
    from scipy import sparse

    starts = np.cumsum([0, *(part.shape[1] for part in parts)], dtype=np.int32)
    lists = [(part.data, part.row, part.col + at) for part, at in zip(parts, starts, strict=False)]
    if not lists:
        return sparse.coo_array((rows, total - rows))
    values, *places = map(np.concatenate, zip(*lists, strict=True))
    return sparse.coo_array((values, tuple(places)), (rows, total - rows))


class Cholesky:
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
