"""Refusing a row, by its number where it is found and by its place where the user looks."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradfit.core.errors import InputError
from gradfit.terms.options import spelt


class BadRowError(InputError):
    """Holds what is wrong, the row's number and why. A worker cannot tell the row's place."""

    def worded(self, locate: Callable[[int], str]) -> str:
        what, row, why = self.args
        return f"{what} in {locate(row)}; {why}."

    def __str__(self) -> str:
        return self.worded("row {}".format)


@contextlib.contextmanager
def located(locate: Callable[[int], str]) -> Iterator[None]:
    """Reword a refused row with the place where the user finds it."""
    try:
        yield
    except BadRowError as error:
        raise InputError(error.worded(locate)) from None


def refuse(
    name: str, values: NDArray[Any], bad: NDArray[Any], rows: Sequence[int] | NDArray[Any], why: str
) -> None:
    """Refuse the first bad value, if there is one. `rows` holds each value's row number."""
    if bad.any():
        at = int(bad.argmax())
        value = "missing" if np.isnan(values[at]) else f"{values[at]:.15g}"
        raise BadRowError(f"{name!r} is {value}", int(rows[at]), why)


def about_missing(from_file: bool) -> str:
    drop, impute = (spelt(from_file, "missing", way) for way in ("drop", "impute"))
    return f"fill it in, or give {drop} or {impute}"


NOT_FINITE = "values must be finite"
NEGATIVE = "it cannot be negative"
NO_EXPOSURE = "an exposure must be above 0"
NOT_SEEN = "the model has no such level, as it was not seen in training"
