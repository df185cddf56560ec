"""The ways in which columns are stored other than dense: as codes, sparse, and side by side."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradfit.core.matrix import Array, Matrix, Moments, Positions
from gradfit.numerics.dense import Dense, Picked

# Many narrow sets of coded columns are multiplied as dense ones, a few rows at a time.
MANY_PARTS, NARROW, FILLED_CELLS = 8, 8, 1 << 19
# Only blocks of more rows than this are worth a call to scipy for each sum by level.
LONG = 100_000


class _MostlyZero(Matrix):
    """What coded and sparse columns share. They are never centred, which would fill them."""

    def squared(self) -> Matrix:
        raise NotImplementedError

    def moments(self, shares: Array) -> Moments:
        mean, squared = self.rmatvec(shares), self.squared()
        square = mean if squared is self else squared.rmatvec(shares)
        variance = square - mean**2
        return Moments(mean, np.sqrt(np.where(variance > 1e-13 * np.abs(square), variance, 0.0)))

    def shifted(self, centre: Array) -> Matrix:
        # A fit may have stored some of these as dense, and format 1 may have centred an indicator.
        return partly_dense(self, np.flatnonzero(centre)).shifted(centre) if centre.any() else self


class Coded(_MostlyZero):
    """Columns of which each row has at most one, such as a category's indicators.

    Attributes:
        codes: Each row's column, counted from 1, or 0 for none (the baseline level).
        values: Each row's value in its column, or None if all are 1.
        stored: The codes before they were `loaded`, which may take less memory.
    """

    def __init__(self, codes: NDArray[Any], width: int, values: Array | None = None) -> None:
        self.codes, self.values, self.stored = codes, values, codes
        self.shape, self.cells = (len(codes), width), 1 if values is None else 2

    def matvec(self, theta: Array) -> Array:
        if len(self.codes) < len(theta) // 8:  # a few rows, for which θ is not worth copying
            z = theta[self.codes - 1]
            z[self.codes == 0] = 0.0
        else:
            z = np.concatenate([np.zeros((1, *theta.shape[1:])), theta]).take(self.codes, axis=0)
        return np.asarray(z if self.values is None else (z.T * self.values).T)

    def rmatvec(self, values: Array) -> Array:
        return self.totals(values)[1:]

    def totals(self, values: Array) -> Array:
        """`rmatvec` with a first entry for the rows that have no column: the baseline's."""
        if values.ndim > 1:
            sums = [self.totals(column) for column in values.T]
            return np.reshape(sums, (values.shape[1], self.shape[1] + 1)).T
        size, codes = self.shape[1] + 1, self.stored
        values = np.asarray(values if self.values is None else values * self.values, np.float64)
        # scipy adds up repeated entries while other threads run, but never checks their places.
        long = len(codes) == len(values) > LONG and codes.dtype == np.int32
        if long and codes.view(np.uint32).max() < size:
            row = _csr_view(values, codes, np.array([0, len(codes)], np.int32), size)
            return np.asarray(row.toarray()[0])
        # Unlike `bincount`, it does not first search the codes for their largest.
        np.add.at(total := np.zeros(size), self.codes, values)
        return total

    def extremes(self, values: Array) -> Array:
        """By code: the highest value, then the lowest negated, so that `maximum` merges both."""
        ends = np.full((2, self.shape[1] + 1), -np.inf)
        np.maximum.at(ends[0], self.codes, values)
        np.maximum.at(ends[1], self.codes, -values)
        return ends

    def gram(self, weights: Array | None) -> Array:
        return np.diag(
            self.squared().rmatvec(np.ones(self.shape[0]) if weights is None else weights)
        )

    def squared(self) -> "Coded":
        return self if self.values is None else Coded(self.codes, self.shape[1], self.values**2)

    def take(self, rows: Picked) -> "Coded":
        values = None if self.values is None else self.values[rows]
        return Coded(self.codes[rows], self.shape[1], values)

    def columns(self, positions: Positions) -> "Coded":
        if len(positions) == self.shape[1]:
            return self
        renumbered = np.zeros(self.shape[1] + 1, np.intp)
        renumbered[positions + 1] = np.arange(1, len(positions) + 1)
        return Coded(renumbered.take(self.codes), len(positions), self.values)

    def joined(self, others: Sequence[Any]) -> "Coded":
        parts = (self, *others)
        values = None if self.values is None else np.concatenate([part.values for part in parts])
        return Coded(np.concatenate([part.codes for part in parts]), self.shape[1], values)

    def loaded(self) -> "Coded":
        if len(self.codes) > LONG:  # scipy sums these, and needs no wider codes
            return self
        loaded = Coded(self.stored, self.shape[1], self.values)
        loaded.codes = self.codes.astype(np.intp, copy=False)
        return loaded

    def toarray(self) -> Array:
        x = np.zeros((self.shape[1] + 1, self.shape[0]))
        x[self.codes, np.arange(self.shape[0])] = 1.0 if self.values is None else self.values
        return x[1:].T


class Sparse(_MostlyZero):
    """A scipy sparse matrix or array, held by rows."""

    def __init__(self, x: Any) -> None:
        from scipy.sparse import csr_array

        self.x = x if isinstance(x, csr_array) else csr_array(x)
        # Short rows are multiplied faster column by column, if that form is at hand and small.
        by_columns = getattr(x, "format", None) == "csc" and x.nnz < 1 << 20
        self._multiplied = x if by_columns else self.x
        self.shape, self.cells = self.x.shape, 1 + 2 * self.x.nnz // max(self.x.shape[0], 1)

    def matvec(self, theta: Array) -> Array:
        return np.asarray(self._multiplied @ theta)

    def rmatvec(self, values: Array) -> Array:
        return np.asarray(self._transposed @ values)

    @functools.cached_property
    def _transposed(self) -> Any:
        return self.x.T  # scipy takes as long to make this view as to multiply by it

    def gram(self, weights: Array | None) -> Array:
        return np.asarray(cross_product(self, self, weights))

    def squared(self) -> "Sparse":
        return self._squared

    @functools.cached_property
    def _squared(self) -> "Sparse":
        return Sparse(type(self.x)((self.x.data**2, self.x.indices, self.x.indptr), self.shape))

    def take(self, rows: Picked) -> "Sparse":
        span = range(self.shape[0])[rows] if isinstance(rows, slice) else None
        if not span or span.step != 1:
            return Sparse(self.x[rows])
        if len(span) == self.shape[0]:
            return self
        x, starts = self.x, self.x.indptr[span.start : span.stop + 1]
        own = slice(starts[0], starts[-1])
        view = _csr_view(x.data[own], x.indices[own], starts - starts[0], self.shape[1])
        if x.has_canonical_format:
            view.has_canonical_format = True
        return Sparse(view)

    def columns(self, positions: Positions) -> "Sparse":
        return self if len(positions) == self.shape[1] else Sparse(self.x[:, positions])

    def joined(self, others: Sequence["Sparse"]) -> "Sparse":
        from scipy.sparse import vstack

        return Sparse(vstack([part.x for part in (self, *others)], format="csr"))

    def loaded(self) -> "Sparse":
        if self.x.dtype == np.float64 and self.x.has_canonical_format:
            return self
        # Converting sorts faster than scipy's own sort, and leaves the user's matrix as it is.
        x = (self.x if self.x.dtype == bool else self.x.astype(np.float64, copy=False)).tocsc()
        x.sum_duplicates()  # duplicate booleans combine by logical or
        return Sparse(x.astype(np.float64, copy=False))

    def toarray(self) -> Array:
        return np.asarray(self.x.toarray())


def _csr_view(data: Array, indices: Any, starts: Any, width: int) -> Any:
    """scipy's own slices and constructors would copy the entries."""
    from scipy.sparse import csr_array

    view = csr_array((len(starts) - 1, width))
    view.data, view.indices, view.indptr = data, indices, starts
    return view


class Stacked(Matrix):
    """Matrices side by side. `positions` says where each one's columns go, if not in turn."""

    def __init__(self, parts: Sequence[Matrix], positions: Sequence[Positions] = ()) -> None:
        if not positions:
            edges = itertools.accumulate((part.shape[1] for part in parts), initial=0)
            positions = [np.arange(*ends) for ends in itertools.pairwise(edges)]
        self.parts, self.positions = parts, positions
        self.shape = parts[0].shape[0], sum(map(len, positions))
        self.cells = sum([part.cells for part in parts])

    def _like(self, parts: Sequence[Matrix]) -> "Stacked":
        return Stacked(parts, self.positions)

    def _placed(self, pieces: Sequence[Array]) -> Array:
        whole = np.empty((self.shape[1], *pieces[0].shape[1:]))
        for at, piece in zip(self.positions, pieces, strict=True):
            whole[_span(at)] = piece
        return whole

    def matvec(self, theta: Array) -> Array:
        (part, own), *others = ((part, theta[_span(at)]) for part, at in parts_of(self))
        z = part.matvec(own)
        for part, own in others:
            if own.any():
                z += part.matvec(own)
        return z

    def rmatvec(self, values: Array) -> Array:
        return self._placed([part.rmatvec(values) for part in self.parts])

    def gram(self, weights: Array | None) -> Array:
        if narrow := many_narrow(self):  # one product then beats counting each pair of them
            filled = np.sort(np.concatenate(narrow))
            size = max(FILLED_CELLS // len(filled), 2048)
            pieces = (slice(start, start + size) for start in range(0, self.shape[0], size))
            return sum(  # type: ignore[return-value]
                partly_dense(self.take(rows), filled).gram(
                    None if weights is None else weights[rows]
                )
                for rows in pieces
            )
        gram = np.empty((self.shape[1], self.shape[1]))
        for (left, rows), (right, columns) in itertools.combinations_with_replacement(
            parts_of(self), 2
        ):
            block = left.gram(weights) if left is right else cross_product(left, right, weights)
            gram[np.ix_(rows, columns)], gram[np.ix_(columns, rows)] = block, block.T
        return gram

    def take(self, rows: Picked) -> "Stacked":
        return self._like([part.take(rows) for part in self.parts])

    def columns(self, positions: Positions) -> Matrix:
        renumbered = np.full(self.shape[1], -1)
        renumbered[positions] = np.arange(len(positions))
        parts, places = [], []
        for part, at in parts_of(self):
            if len(own := np.flatnonzero(renumbered[at] >= 0)):
                parts.append(part.columns(own))
                places.append(renumbered[at[own]])
        return stack(parts, places) if parts else Dense(np.empty((self.shape[0], 0)))

    def moments(self, shares: Array) -> Moments:
        each = zip(*[part.moments(shares) for part in self.parts], strict=True)
        return Moments(*map(self._placed, each))

    def shifted(self, centre: Array) -> "Stacked":
        return self._like([part.shifted(centre[at]) for part, at in parts_of(self)])

    def joined(self, others: Sequence["Stacked"]) -> "Stacked":
        each = zip(self.parts, *[other.parts for other in others], strict=True)
        return self._like([first.joined(rest) for first, *rest in each])

    def loaded(self) -> "Stacked":
        return self._like([part.loaded() for part in self.parts])

    def toarray(self) -> Array:
        return self._placed([part.toarray().T for part in self.parts]).T


def _span(positions: Positions) -> slice | Positions:
    """Rising positions as a slice if they can be, which is quicker to index by."""
    solid = len(positions) > 256 and positions[-1] - positions[0] == len(positions) - 1
    return slice(positions[0], positions[-1] + 1) if solid else positions


def stack(parts: Sequence[Matrix], positions: Sequence[Positions] = ()) -> Matrix:
    """Any matrices side by side, with their dense parts merged and no stack inside another.

    Each part's `positions` must be in rising order.
    """
    whole = Stacked(parts, positions)
    flat = [(own, at[inner]) for part, at in parts_of(whole) for own, inner in parts_of(part)]
    flat = [(part, at) for part, at in flat if len(at)] or flat[:1]
    dense = [(part, at) for part, at in flat if isinstance(part, Dense)]
    if len(dense) > 1:
        merged = np.sort(np.concatenate([at for _, at in dense]))
        places = [np.searchsorted(merged, at) for _, at in dense]
        flat = [pair for pair in flat if not isinstance(pair[0], Dense)]
        flat.insert(0, (Dense(Stacked([part for part, _ in dense], places).toarray()), merged))
    return flat[0][0] if len(flat) == 1 else Stacked(*zip(*flat, strict=True))


def partly_dense(matrix: Matrix, positions: Positions) -> Matrix:
    """The same matrix, with the zeros of these columns filled in."""
    if not len(positions):
        return matrix
    others = np.delete(np.arange(matrix.shape[1]), positions)
    dense = Dense(matrix.columns(positions).toarray())
    return stack([dense, matrix.columns(others)], [positions, others])


def many_narrow(matrix: Matrix) -> list[Positions]:
    """The columns of each small category or product with one, if there are many of those."""
    found = [at for part, at in parts_of(matrix) if isinstance(part, Coded) and len(at) <= NARROW]
    return found if len(found) > MANY_PARTS else []


def parts_of(matrix: Matrix) -> list[tuple[Matrix, Positions]]:
    """Each part that is stored in one way, with the positions of its columns."""
    if isinstance(matrix, Stacked):
        return list(zip(matrix.parts, matrix.positions, strict=True))
    return [(matrix, np.arange(matrix.shape[1]))]


def as_matrix(x: Any) -> Matrix:
    """A 2-D array or a scipy sparse matrix as a `Matrix`, without copying an array."""
    if isinstance(x, np.ndarray):
        return Dense(x)
    return Sparse(x) if hasattr(x, "tocsr") else x


def to_sparse(matrix: Matrix) -> Any:
    """Any matrix as a scipy array in rows."""
    from scipy.sparse import csr_array, hstack

    if isinstance(matrix, Stacked):
        whole = hstack([to_sparse(part) for part in matrix.parts], format="csr")
        columns = np.concatenate(matrix.positions)[whole.indices]
        return csr_array((whole.data, columns, whole.indptr), matrix.shape)
    if isinstance(matrix, Coded):
        filled = matrix.codes > 0
        values = np.ones(filled.sum()) if matrix.values is None else matrix.values[filled]
        starts = np.append(0, filled.cumsum())
        return csr_array((values, matrix.codes[filled] - 1, starts), matrix.shape)
    return matrix.x if isinstance(matrix, Sparse) else csr_array(matrix.toarray())


def cross_product(left: Matrix, right: Matrix, weights: Array | None) -> Array:
    """leftᵀ W right, for two parts, without filling in the zeros of either."""
    if isinstance(right, Dense):
        return left.rmatvec(right.x if weights is None else (right.x.T * weights).T)
    if isinstance(left, Dense):
        return cross_product(right, left, weights).T
    if isinstance(left, Coded) and isinstance(right, Coded):
        for values in (left.values, right.values):
            if values is not None:
                weights = values if weights is None else weights * values
        shape = left.shape[1] + 1, right.shape[1] + 1
        cells = np.multiply(left.codes, shape[1], dtype=np.intp)
        cells += right.codes
        pairs = np.bincount(cells, weights, shape[0] * shape[1])
        return np.asarray(pairs.reshape(shape)[1:, 1:], float)
    other = to_sparse(right)
    other = other if weights is None else other.multiply(weights[:, None])
    return np.asarray((to_sparse(left).T @ other).toarray())
