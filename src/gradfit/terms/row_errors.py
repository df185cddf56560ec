"""Errors for bad rows: raised with a row number, then reworded with the user's own location."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradfit.core.errors import InputError
from gradfit.core.matrix import Matrix
from gradfit.numerics import Coded
from gradfit.terms.options import spelt

NOT_FINITE = "values must be finite"
NEGATIVE = "it cannot be negative"
NO_EXPOSURE = "an exposure must be above 0; leave such rows out, or give them a weight of 0"
NOT_SEEN = "the model has no such level, as it was not seen in training or was left out of it"
NOT_IMPUTED = "fill it in, or fit with missing='impute' to have inputs filled"


class BadRowError(InputError):
    """Holds what is wrong, the row's number and why. A worker does not know its file or line."""

    def __str__(self) -> str:
        return "{} in row {}; {}.".format(*self.args)


@contextlib.contextmanager
def located(locate: Callable[[int], str] | None) -> Iterator[None]:
    """Reword a refused row with the place where the user finds it, if that is known here."""
    try:
        yield
    except BadRowError as error:
        if locate is None:
            raise
        what, row, why = error.args
        raise InputError(f"{what} in {locate(row)}; {why}.") from None


def shown(value: float) -> str:
    return "missing" if np.isnan(value) else f"{value:.15g}"


def refuse(
    name: str, values: NDArray[Any], bad: NDArray[Any], rows: Sequence[int] | NDArray[Any], why: str
) -> None:
    """Refuse the first bad value, if there is one. `rows` holds each value's row number."""
    if bad.any():
        at = int(bad.argmax())
        raise BadRowError(f"{name!r} is {shown(values[at])}", int(rows[at]), why)


@np.errstate(all="ignore")
def first_not_finite(matrix: Matrix) -> tuple[int, int, float] | None:
    """The row, column and value of the first non-finite cell. Only that row is made dense."""
    ones, total = np.ones(matrix.shape[0]), 0.0
    for part in getattr(matrix, "parts", [matrix]):
        if type(part) is not Coded or part.values is not None:
            total += np.add.reduce(part.rmatvec(ones))
    # A sum is finite only if every term is, and is far cheaper than testing each.
    if math.isfinite(total):
        return None
    # These factors are small enough that no sum of finite cells overflows.
    sums = matrix.matvec(np.full(matrix.shape[1], 1e-100))
    for row in np.flatnonzero(~np.isfinite(sums)).tolist():
        cells = matrix.take(slice(row, row + 1)).toarray()[0]
        for column in np.flatnonzero(~np.isfinite(cells)).tolist():
            return row, column, float(cells[column])
    return None


def about_missing(from_file: bool) -> str:
    drop, impute = (spelt(from_file, "missing", way) for way in ("drop", "impute"))
    return f"fill it in, or give {drop} or {impute}"
