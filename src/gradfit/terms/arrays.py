"""Arrays and sparse matrices whose columns are the inputs just as they stand."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradfit.core.errors import InputError
from gradfit.core.matrix import Matrix
from gradfit.core.rows import BLOCK_CELLS
from gradfit.core.values import Array
from gradfit.numerics import Dense, Sparse
from gradfit.numerics.matrices import partly_dense
from gradfit.terms.encoding import Encoding
from gradfit.terms.row_errors import NOT_FINITE, BadRowError, first_not_finite, shown


def plain_numbers(given: Any) -> NDArray[Any] | None:
    """An array or list as an array, if it holds real numbers and nothing else."""
    if isinstance(given, (list, tuple, range)):
        try:
            given = np.asarray(given)
        except ValueError:
            return None
    if type(given) in (np.ndarray, np.memmap) and given.dtype.kind in "iuf":
        return np.asarray(given)
    return None


def is_sparse(x: Any) -> bool:
    return hasattr(type(x), "tocsr")


def is_list_of_records(x: Any) -> bool:
    """Whether x is a list of named tuples, dicts or series."""
    first = x[0] if isinstance(x, list | tuple) and x else None
    return hasattr(first, "_asdict") or hasattr(first, "items")


def plain_matrix(x: Any) -> Matrix | None:
    """x, if it is a matrix or a column of real numbers. An array is not copied."""
    if is_sparse(x):
        if x.dtype.kind not in "biuf":
            raise InputError(f"x must hold real numbers, not those of type {x.dtype}.")
        return Sparse(x.reshape((-1, 1)) if x.ndim == 1 else x).loaded()
    array = plain_numbers(x)
    if array is None or array.ndim not in (1, 2):
        return None
    return Dense(array[:, None] if array.ndim == 1 else array)


def with_dense_part(matrix: Matrix, weight: Array | None) -> Matrix:
    """A sparse matrix may hold a few full columns, such as a date or a constant beside indicators.

    They are stored as dense ones, since only those can be centred, which avoids cancellation.
    """
    if not isinstance(matrix, Sparse):
        return matrix
    live = np.arange(matrix.shape[0]) if weight is None else np.flatnonzero(weight)
    if not len(live):
        return matrix
    sample = matrix.x[live[np.linspace(0, len(live) - 1, 100).astype(np.intp)]]
    columns, at, counts = np.unique(sample.indices, return_inverse=True, return_counts=True)
    full = (counts == 100) | (np.bincount(at, sample.data != 1, len(columns)) > 50)
    return partly_dense(matrix, columns[full].astype(np.intp))


def encoded_matrix(encoding: Encoding, x: Any) -> Matrix | None:
    """New rows as a matrix, if finite and already encoded. Otherwise None, or raise if sparse."""
    if hasattr(x, "_asdict") or is_list_of_records(x):  # their names may give another order
        return None
    matrix = plain_matrix(x) if encoding.plain or is_sparse(x) else None
    if matrix is None:
        return None
    fits = encoding.plain and matrix.shape[1] == len(encoding.inputs)
    if isinstance(matrix, Dense):
        return matrix if fits and _is_finite(matrix.x) else None
    if not fits:
        raise InputError(
            f"x is a sparse matrix of {matrix.shape[1]:,} columns, but the model needs "
            + (f"{len(encoding.inputs):,}." if encoding.plain else "a frame, as it was fitted on.")
        )
    if bad := first_not_finite(matrix):
        row, column, value = bad
        raise BadRowError(f"{encoding.inputs[column].name!r} is {shown(value)}", row, NOT_FINITE)
    return matrix


@np.errstate(all="ignore")
def _is_finite(x: NDArray[Any]) -> bool:
    """BLAS adds up squares far sooner than numpy finds extremes, but it needs whole arrays."""
    if x.dtype.kind != "f" or (x.flags.forc and np.isfinite(np.dot(*[x.ravel("K")] * 2))):
        return True
    return bool(np.isfinite([x.min(initial=0), x.max(initial=0)]).all())


def block_rows(cells: int, width: int) -> int:
    """Few enough rows to stay in cache, but enough to amortise the cost of reading θ."""
    return max(BLOCK_CELLS // max(cells, 8), 64, 4 * width // max(cells, 1))


def same_values(first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.bool_]:
    if np.float32 in (first.dtype, second.dtype):  # a copy in single precision is still a copy
        with np.errstate(over="ignore"):
            first, second = (part.astype(np.float32, copy=False) for part in (first, second))
    same: NDArray[np.bool_] = (first == second) | (np.isnan(first) & np.isnan(second))
    return same


def copy_note(name: str) -> str:
    return (
        f"The input {name!r} equals the target in every row, so the fit is perfect and says "
        "nothing of the other inputs. If it is the target's own column, leave it out."
    )


def copies_in_array(x: NDArray[Any], y: NDArray[Any]) -> list[int]:
    """The columns that hold the target's own values."""
    if x.dtype == y.dtype and y[0] == y[0] and y[0].item() not in x[0].tolist():
        return []  # the usual case, where the arrays below would slow a small fit
    alike = same_values(x[:32], y[:32, None]).all(axis=0)
    return [at for at in np.flatnonzero(alike).tolist() if same_values(x[:, at], y).all()]
