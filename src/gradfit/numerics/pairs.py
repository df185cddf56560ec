"""The weighted cross-tabulation of two categories, where a dense table would be too large."""

import functools
import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradfit.core.matrix import Array, Matrix
from gradfit.core.threads import map_in_order
from gradfit.numerics.matrices import Coded, to_sparse

# A list of pairs longer than this has its repeats added up, so that memory stays flat.
MAX_LISTED = 4_000_000
# More pieces of a list than this are too short to be worth a thread each.
MAX_PIECES = 32


class Pairs:
    """leftᵀ W right, as a sum of scipy COO arrays, one for each block of rows.

    The pieces have a first row and column for the baselines, so that codes serve as they are.
    """

    def __init__(self, pieces: list[Any], limit: int = 0) -> None:
        self.pieces, self._limit = pieces, limit or MAX_LISTED
        self.shape = pieces[0].shape[0] - 1, pieces[0].shape[1] - 1

    @classmethod
    def of(cls, left: Matrix, right: Matrix, weight: Array) -> "Pairs":
        from scipy import sparse

        if isinstance(left, Coded) and isinstance(right, Coded):
            for values in (left.values, right.values):
                weight = weight if values is None else weight * values
            entries = weight, (left.stored, right.stored)
        else:
            product = (to_sparse(left).T @ (to_sparse(right) * weight[:, None])).tocoo()
            entries = product.data, (product.row + 1, product.col + 1)
        return cls([sparse.coo_array(entries, (left.shape[1] + 1, right.shape[1] + 1))])

    def __add__(self, other: "Pairs") -> "Pairs":
        both = Pairs(self.pieces + other.pieces, self._limit)
        if sum(piece.nnz for piece in both.pieces) <= self._limit:
            return both
        merged = both.with_baselines().tocsr().tocoo()
        return Pairs([merged], max(self._limit, 2 * merged.nnz))

    def __matmul__(self, right: Array) -> Array:
        if len(self.pieces) > MAX_PIECES:
            self.pieces = [self.with_baselines()]
        padded = np.zeros((len(right) + 1, *right.shape[1:]))
        padded[1:] = right
        products = map_in_order(lambda piece: piece @ padded, self.pieces, brief=True)
        return np.asarray(functools.reduce(operator.iadd, products)[1:])

    @property
    def T(self) -> "Pairs":
        return Pairs([piece.T for piece in self.pieces])

    def with_baselines(self) -> Any:
        """One array, in which an entry may be listed more than once."""
        lists = zip(*[(piece.data, piece.row, piece.col) for piece in self.pieces], strict=True)
        values, *places = map(np.concatenate, lists)
        return type(self.pieces[0])((values, tuple(places)), self.pieces[0].shape)

    def tocsr(self) -> Any:
        return self.with_baselines().tocsr()[1:, 1:]


def last_of_each_group(pairs: Pairs, intercept: bool) -> NDArray[np.intp]:
    """The second category's columns that are redundant given earlier ones.

    Levels that share rows form a connected component, such as firms and the workers who move among
    them. Its levels of either category cover the same rows, so its last level is redundant.
    """
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    shared = pairs.with_baselines()
    size, total = shared.shape[0], sum(shared.shape)
    graph = sparse.coo_array((shared.data, (shared.row, shared.col + size)), (total, total))
    groups = connected_components(graph, directed=False)[1]
    found, from_end = np.unique(groups[:size:-1], return_index=True)
    # A baseline has no column, though an intercept can stand in for the first category's.
    whole = (found != groups[size]) & (intercept | (found != groups[0]))
    return np.asarray(pairs.shape[1] - 1 - from_end[whole])
