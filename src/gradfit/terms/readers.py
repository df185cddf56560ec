"""Readers, which turn a chunk of a table's columns into numbers or the positions of levels."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit.core.values import Array
from gradfit.tables import Column
from gradfit.tables.cells import without_codes
from gradfit.tables.labels_of_values import word_for
from gradfit.terms.formula import Expression, columns_in, evaluate

Values = Mapping[str, NDArray[Any]]

UNSEEN = np.inf
# From this many values, hashing them is enough quicker than sorting to pay for loading Arrow.
_HASHED_FROM = 100_000


@attrs.frozen(eq=False, slots=False)
class Reader:
    """Gives a column's numbers or its levels' positions: NaN where missing, `UNSEEN` if unknown.

    Attributes:
        lookup: The result for each of a text column's levels, or for each of `keys`. The last is
            for all other values.
        keys: The sorted numeric values that `lookup` translates.
        codes: The numbers that mean a missing value.
        gaps: Whether any result can be NaN.
        levelled: Whether the results are positions of levels.
        read_words: For text that has no list of levels, the results for some words.
        fill: What `filled` puts in place of NaN.
        lacks_percent: Whether the column had % signs in the fit, and has none here.
    """

    column: Column
    lookup: NDArray[Any] | None = None
    keys: NDArray[Any] | None = None
    codes: tuple[float, ...] = ()
    gaps: bool = False
    levelled: bool = False
    read_words: Callable[[Sequence[str]], Array] | None = None
    fill: float | None = None
    lacks_percent: bool = False

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def readers(self) -> tuple["Reader", ...]:
        return (self,)

    def __call__(self, table: Values) -> NDArray[Any]:
        """Numbers that need no change are not copied."""
        values = table[self.name]
        if self.read_words:
            return self.read_words(values.tolist())
        values = without_codes(values, self.codes)
        if self.lookup is None:
            return values
        if self.keys is None:
            return values if self._keeps_codes else self.lookup.take(values)
        found, places = distinct(values)
        results = self.lookup[:-1]
        if not np.array_equal(found, self.keys):
            at = np.searchsorted(self.keys, found)
            at[np.append(self.keys, np.nan).take(at) != found] = -1
            results = np.where(np.isnan(found), np.nan, self.lookup.take(at))
        whole = self.levelled and np.isfinite(results).all()
        # `take` would first copy a frame's column, since that is read-only.
        return np.asarray((results.astype(np.int32) if whole else results)[places])

    @functools.cached_property
    def _keeps_codes(self) -> bool:
        assert self.lookup is not None
        return self.lookup.dtype.kind == "i" and np.array_equal(
            self.lookup[:-1], np.arange(len(self.lookup) - 1)
        )

    def filled(self, read: NDArray[Any]) -> NDArray[Any]:
        if self.fill is None or not self.gaps or not (gaps := np.isnan(read)).any():
            return read
        return np.where(gaps, np.float64(self.fill), read)

    def recoded(self, found: NDArray[Any], positions: Any, other: float) -> "Reader":
        """A reader of levels, which gives `positions` where this one gives the sorted `found`."""
        if self.lookup is None:
            lookup = np.append(np.asarray(positions, np.float64), other)
            return attrs.evolve(self, lookup=lookup, keys=found, levelled=True)
        lookup = np.where(np.isnan(self.lookup), np.nan, other)
        lookup[found.astype(np.intp)] = positions
        return attrs.evolve(self, lookup=compact(lookup, self.gaps, self.keys))

    def without(self, positions: NDArray[Any]) -> "Reader":
        """The same reader of levels, but treating the levels at these positions as missing."""
        assert self.lookup is not None
        lookup = np.where(np.isin(self.lookup, positions), np.nan, self.lookup)
        return attrs.evolve(self, lookup=lookup, gaps=True)

    def spellings(self, values: NDArray[Any]) -> list[str]:
        """The column's own values as the user wrote them."""
        if self.column.levels:
            return list(map(self.column.levels.__getitem__, values.astype(np.intp).tolist()))
        if self.column.kind == "date":
            values = np.rint(values * 86400).astype(np.int64).astype("datetime64[s]")
        elif values.dtype.kind == "f" and np.array_equal(values, np.rint(values.clip(-1e15, 1e15))):
            values = values.astype(np.int64)
        return list(map(repr if values.dtype.kind in "iu" else word_for, values.tolist()))


def distinct(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """Sorted numbers that include all the values, and each value's position among them."""
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, np.inf)
    # Whole numbers that lie close together, as codes do, need no search.
    if high - low < 4 * len(values) and max(-low, high) < 2**53:
        whole, low = values.astype(np.intp, copy=False), 0 if 0 < low < high - low else low
        if values.dtype.kind != "f" or (values == whole).all():
            return np.arange(low, high + 1).astype(values.dtype), whole - int(low) if low else whole
    if len(values) < _HASHED_FROM or values.itemsize not in (4, 8):
        return np.unique(values, return_inverse=True)
    from gradfit.tables.buffers import from_numpy

    coded = from_numpy(values).dictionary_encode()
    found, places = np.unique(np.from_dlpack(coded.dictionary), return_inverse=True)
    return found, places.take(np.from_dlpack(coded.indices).astype(np.intp))


@attrs.frozen(eq=False)
class Computed:
    """Gives a formula's expression, such as `log(price)`, from the readers of its columns."""

    name: str
    expression: Expression
    by_column: Mapping[str, Reader]
    levelled = False

    @property
    def readers(self) -> tuple[Reader, ...]:
        return tuple(self.by_column[name] for name in columns_in(self.expression))

    def __call__(self, table: Values) -> Array:
        readers = self.by_column
        return evaluate(self.expression, lambda name: readers[name].filled(readers[name](table)))


@attrs.frozen(eq=False)
class SameGroup:
    """Gives NaN in the rows whose levels of two categories are in different `groups`."""

    readers: tuple[Reader, ...]
    groups: tuple[NDArray[Any], ...]

    @property
    def name(self) -> str:
        return self.readers[0].name

    def __call__(self, table: Values) -> Array:
        left, right = (
            groups[np.nan_to_num(reader(table), posinf=0).astype(np.intp)]
            for reader, groups in zip(self.readers, self.groups, strict=True)
        )
        return np.where(left == right, 0.0, np.nan)


AnyReader = Reader | Computed


def column_readers(*readers: AnyReader | SameGroup | None) -> list[Reader]:
    """The readers of the single columns behind these."""
    return [own for reader in readers if reader for own in reader.readers]


def compact(lookup: Array, gaps: bool, keys: Array | None) -> NDArray[Any]:
    """The lookup as integers, which need no check, if every value of a text column is a level."""
    if gaps or keys is not None or not np.isfinite(lookup[:-1]).all():
        return lookup
    return np.append(lookup[:-1], 0).astype(np.int32)
