"""Columns that are stored as a 2-D array."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradfit.core.matrix import Array, Matrix, Moments, Positions

Picked = slice | NDArray[Any]

# With more columns than this, a block no longer fits in cache, and copies of it are slow.
WIDE = 512


class Dense(Matrix):
    """A 2-D array."""

    def __init__(self, x: NDArray[Any]) -> None:
        self.x, self.shape, self.cells = x, x.shape, x.shape[1]

    def matvec(self, theta: Array) -> Array:
        if self.cells > WIDE and theta.ndim == 1 and 16 * np.count_nonzero(theta) < len(theta):
            used = np.flatnonzero(theta)  # as under a lasso
            return np.asarray(self.x[:, used] @ theta[used])
        return self.x @ theta  # type: ignore[no-any-return]

    def rmatvec(self, values: Array) -> Array:
        x = self.x
        if x.size < 1 << 16 or values.ndim > 1:
            return x.T @ values  # type: ignore[no-any-return]
        if x.flags.c_contiguous:
            return np.asarray(np.dot(values, x))
        # `dot` would copy, and `@` lets other threads run only if it makes over 500 numbers.
        pieces = 500 // x.shape[1] + 1
        even = len(x) - len(x) % pieces
        sums = values[:even].reshape(pieces, 1, -1) @ x[:even].reshape(pieces, -1, x.shape[1])
        return np.asarray(sums.sum(axis=(0, 1)) + values[even:] @ x[even:])

    def gram(self, weights: Array | None) -> Array:
        x = self.x
        if weights is None:
            # `dot` lets other threads run, but would copy a slice of a frame's columns.
            return np.asarray(np.dot(x.T, x) if x.flags.forc else x.T @ x)
        if x.size < 1 << 15:
            return np.asarray((x.T * weights).dot(x))
        least = weights.min(initial=1.0)
        if least <= 0 and np.count_nonzero(weights) < len(weights) // 2:
            x, weights = x[weights != 0], weights[weights != 0]
        if least < 0:
            return np.asarray((x.T * weights).dot(x))
        scaled = x * np.sqrt(weights)[:, None]  # the symmetric product takes half the time
        return np.asarray(np.dot(scaled.T, scaled))

    def take(self, rows: Picked) -> "Dense":
        x = self.x
        by_columns = isinstance(x, np.ndarray) and x.strides[0] < x.strides[1]
        if by_columns and not isinstance(rows, slice) and len(rows) > 4096 * self.cells > 0:
            count = np.count_nonzero(rows) if rows.dtype == bool else len(rows)
            picked = np.empty((count, self.cells), x.dtype, "F")
            for column, out in zip(x.T, picked.T, strict=True):
                out[:] = column[rows]
            return Dense(picked)
        return Dense(x[rows])

    def columns(self, positions: Positions) -> "Dense":
        return self if len(positions) == self.shape[1] else Dense(self.x[:, positions])

    def moments(self, shares: Array) -> Moments:
        if self.cells > WIDE and shares.min() == shares.max():
            mean, square = self.rmatvec(shares), np.einsum("ij,ij->j", self.x, self.x) * shares[0]
            if ((2 * mean**2 < square) & (square > 1e-280) & (square < 1e280)).all():
                return Moments(mean, np.sqrt(square - mean**2))
        # Shifted by one of its own values, a column's offset cannot cancel, and a constant is 0.
        origin = self.x[shares.argmax()]
        centred = self.shifted(origin)
        shift, deviation = centred.rmatvec(shares), centred.x
        if shares.min() < shares.max():
            deviation *= np.sqrt(shares * len(shares))[:, None]
        size = np.sqrt(np.einsum("ij,ij->j", deviation, deviation))
        extreme = ~((size > 1e-140) & (size < 1e140))
        size[extreme] = np.hypot.reduce(deviation[:, extreme], axis=0, initial=0.0)
        size /= np.sqrt(len(shares))
        spread = np.sqrt(np.abs(size - shift)) * np.sqrt(np.abs(size + shift))
        return Moments(origin + shift, spread)

    def shifted(self, centre: Array) -> "Dense":
        x = self.x
        if x.size < 1 << 15 or not x.flags.c_contiguous:
            return Dense(x - centre)
        # numpy has an overhead for each row, so many rows are treated as one long one.
        line = np.tile(centre, 8192 // len(centre) + 1)
        result = np.empty(x.size, np.result_type(x, centre))
        even, cells = x.size - x.size % len(line), x.ravel()
        np.subtract(cells[:even].reshape(-1, len(line)), line, result[:even].reshape(-1, len(line)))
        np.subtract(cells[even:], line[: x.size - even], result[even:])
        return Dense(result.reshape(x.shape))

    def joined(self, others: Sequence["Dense"]) -> "Dense":
        return Dense(np.concatenate([part.x for part in (self, *others)]))

    def loaded(self) -> "Dense":
        # Arithmetic on short rows is slow, so a small block is laid out by columns.
        x = np.asarray(self.x, np.float64, "F" if self.x.size < 1 << 15 else None)
        # BLAS cannot take an array that came off a socket at an odd address.
        x = x.view() if x.flags.aligned else x.copy("K")
        x.setflags(write=False)
        return Dense(x)

    def toarray(self) -> Array:
        return self.x
