"""What a fit needs of its columns, however they are stored."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Positions = NDArray[np.intp]


class Moments(NamedTuple):
    """Each column's weighted mean and population standard deviation."""

    mean: Array
    spread: Array


class Matrix(Protocol):
    """An immutable matrix, which stores `cells` numbers for each row."""

    shape: tuple[int, int]
    cells: int

    def matvec(self, theta: Array) -> Array:
        """X @ θ, for a vector or a matrix θ, as a new array."""

    def rmatvec(self, values: Array) -> Array:
        """Xᵀ @ values, for a vector or a matrix of values."""

    def gram(self, weights: Array | None) -> Array:
        """XᵀWX, as an array."""

    def take(self, rows: slice | NDArray[Any]) -> "Matrix":
        """The rows chosen by a slice, a mask or positions."""

    def columns(self, positions: Positions) -> "Matrix":
        """The columns at these positions, which are in rising order."""

    def moments(self, shares: Array) -> Moments:
        """The moments under weights that add up to 1."""

    def shifted(self, centre: Array) -> "Matrix":
        """X − centre. The centre must be 0 in columns that are not dense."""

    def joined(self, others: Sequence[Any]) -> "Matrix":
        """These rows, followed by those of other matrices that are stored the same way."""

    def loaded(self) -> "Matrix":
        """Ready for arithmetic. A source's rows may be on disk, or of any numeric type."""

    def toarray(self) -> Array:
        """Every cell, zeros included."""


def affine(matrix: Matrix, theta: Array) -> Array:
    """X @ θ. A θ with one more row than X has columns begins with an intercept."""
    if len(theta) == matrix.shape[1]:
        return matrix.matvec(theta)
    z = matrix.matvec(theta[1:])
    z += theta[0]
    return z


def affine_transposed(matrix: Matrix, values: Array, intercept: bool) -> Array:
    """Xᵀ @ values, preceded by the sum of the values if there is an intercept."""
    sums = matrix.rmatvec(values)
    return np.concatenate([np.add.reduce(values, keepdims=True), sums]) if intercept else sums
