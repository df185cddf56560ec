"""One pass that finds incomplete rows, and the levels and means of the others."""

import functools
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit.core.design import MAX_COEFFICIENTS
from gradfit.core.errors import InputError
from gradfit.core.rows import Keep
from gradfit.core.values import Array
from gradfit.tables import Chunk, Table
from gradfit.terms.encoder import Encoder, pieces
from gradfit.terms.readers import AnyReader, Reader, column_readers, distinct
from gradfit.terms.row_errors import NEGATIVE, NOT_FINITE, BadRowError, located, refuse
from gradfit.terms.targets import few_values

_PIECE_ROWS = 1 << 18


class Average(NamedTuple):
    """A version 1 checkpoint hashes the imputed means, so even their last digit must not change."""

    weight: float
    total: float
    low: float
    high: float

    @classmethod
    def of(cls, values: Array, weights: Array) -> "Average":
        ends = values.min(initial=np.inf), values.max(initial=-np.inf)
        return cls(*map(float, (weights.sum(), weights @ values, *ends)))

    def plus(self, other: "Average") -> "Average":
        sums = self.weight + other.weight, self.total + other.total
        return Average(*sums, min(self.low, other.low), max(self.high, other.high))

    @property
    def mean(self) -> float:
        """Clipped, or rounding would make a constant column vary."""
        if not np.isfinite(self.total):
            raise InputError(
                "A column's values are too large to add up for their mean. Rescale it."
            )
        return min(max(self.total / self.weight, self.low), self.high)


class Tally(NamedTuple):
    """The values that a reader gave, in order, with the weight and the rows that each has."""

    values: NDArray[Any]
    weights: Array
    rows: Array

    @classmethod
    def of(cls, values: NDArray[Any], weights: Array | None, rows: Array | None) -> "Tally":
        """None stands for 1 each."""
        found, positions = distinct(values)
        counted = np.bincount(positions, rows, len(found))
        weighed = counted if weights is rows else np.bincount(positions, weights, len(found))
        seen = counted > 0
        return cls(found[seen], weighed[seen].astype(float), counted[seen].astype(float))

    def plus(self, other: "Tally") -> "Tally":
        return Tally.of(*map(np.concatenate, zip(self, other, strict=True)))


@attrs.define
class Counts:
    """All but `dropped` and `lacking` count `live` rows: complete ones of positive weight.

    Attributes:
        lacking: How many dropped rows lack each column.
        gaps: How many live rows lack each column.
        few: The target's distinct values, if there are at most two.
        fractions: Whether any target is not a whole number.
    """

    live: int = 0
    dropped: int = 0
    lacking: Counter[str] = attrs.Factory(Counter)
    gaps: Counter[str] = attrs.Factory(Counter)
    tallies: dict[str, Tally] = attrs.Factory(dict)
    averages: dict[str, Average] = attrs.Factory(dict)
    few: set[float] = attrs.Factory(set)
    fractions: bool = False

    def add(self, other: "Counts") -> "Counts":
        self.live += other.live
        self.dropped += other.dropped
        self.lacking += other.lacking
        self.gaps += other.gaps
        self.few |= other.few if len(self.few) < 3 else set()
        self.fractions |= other.fractions
        self.averages = {
            name: own.plus(other.averages[name]) for name, own in self.averages.items()
        }
        for name, own in self.tallies.items():
            self.tallies[name] = own.plus(other.tallies[name])
            if len(self.tallies[name].values) > MAX_COEFFICIENTS:
                raise InputError(
                    f"{name!r} has too many different values to be categories: a model's limit "
                    f"is {MAX_COEFFICIENTS:,} coefficients."
                )
        return self

    def dropped_note(self, rows: int) -> str:
        most = self.lacking.most_common()
        causes = ", ".join(f"{name!r} in {count:,}" for name, count in most[:8])
        more = f", and {len(most) - 8} more columns" * (len(most) > 8)
        return f"Dropped {self.dropped:,} of {rows:,} rows for missing values: {causes}{more}."


@attrs.frozen(eq=False, kw_only=True)
class RowCounter:
    """What to count in the rows to which `encoder` gives weight.

    Attributes:
        refusal: The advice in the error for an incomplete row. If None, such rows are dropped.
        checked: Columns that may hold no infinity, and no unseen level.
        watched: Columns whose missing values are counted.
        target: The column of which a few values are noted.
        repeats: The column that says how many rows each one stands for.
        keep: The rows to learn from, if not all.
    """

    encoder: Encoder
    refusal: str | None = None
    checked: Sequence[AnyReader] = ()
    watched: Sequence[Reader] = ()
    tallied: Sequence[AnyReader] = ()
    averaged: Sequence[Reader] = ()
    target: AnyReader | None = None
    repeats: AnyReader | None = None
    keep: Keep | None = None

    def count(self, table: Table) -> Counts:
        own = *self.checked, *self.watched, *self.tallied, *self.averaged, self.target
        readers = column_readers(*self.encoder.weights, *self.encoder.required, *own)
        names = list({reader.name: None for reader in readers})
        with located(table.locate):
            return functools.reduce(Counts.add, table.map_chunks(names, self))

    def __call__(self, chunk: Chunk) -> Counts:
        # An average's last digit depends on where the rows are cut: see `Average`.
        rows = max(2**19 // max(len(chunk.values), 8), 4096) if self.averaged else _PIECE_ROWS
        with np.errstate(all="ignore"):
            return functools.reduce(Counts.add, map(self._count, pieces(chunk, rows)))

    def _count(self, chunk: Chunk) -> Counts:
        counts, values = Counts(), chunk.values
        weight = self._weigh(counts, chunk)
        if self.keep:
            weight = weight * self.keep(np.arange(chunk.start, chunk.stop))
        live = weight > 0 if weight.strides[0] else np.ones(len(weight), bool)
        counts.live = int(np.count_nonzero(live))
        read = {reader: reader(values) for reader in self.checked}
        if faults := self.encoder.faults(read, chunk, live.copy()):
            first = min(faults, key=lambda fault: fault.row)
            raise BadRowError(first.what, first.row, first.why)

        def present(reader: AnyReader) -> tuple[NDArray[Any], Any]:
            found = reader(values)
            rows = live & ~np.isnan(found) if found.dtype.kind == "f" else live
            return (found, slice(None)) if rows.all() else (found[rows], rows)

        for reader in self.watched:
            counts.gaps[reader.name] = counts.live - len(present(reader)[0])
        for tallied in self.tallied:
            found, rows = present(tallied)
            repeats = self.repeats(values)[rows] if self.repeats else None
            weights = weight[rows] if self.encoder.weights else None
            counts.tallies[tallied.name] = Tally.of(found, weights, repeats)
        for reader in self.averaged:
            found, rows = present(reader)
            counts.averages[reader.name] = Average.of(found.astype(np.float64), weight[rows].copy())
        if self.target:
            found = present(self.target)[0]
            counts.few, counts.fractions = few_values(found), bool((np.rint(found) != found).any())
        return counts

    def _weigh(self, counts: Counts, chunk: Chunk) -> Array:
        """Each row's weight. A row of zero weight is ignored, so its values are not checked."""
        rows = range(chunk.start, chunk.stop)
        weight = np.broadcast_to(1.0, len(rows))
        for reader in self.encoder.weights:
            own = reader(chunk.values)
            refuse(reader.name, own, own < 0, rows, NEGATIVE)
            refuse(reader.name, own, np.isinf(own), rows, NOT_FINITE)
            weight = weight * own
        gaps: dict[str, Any] = {}
        for needed in self.encoder.required:
            if (gap := np.isnan(needed(chunk.values)) & (weight != 0)).any():
                gaps[needed.name] = gap | gaps.get(needed.name, False)
        if gaps and self.refusal:
            name = min(gaps, key=lambda name: gaps[name].argmax())
            raise BadRowError(f"{name!r} is missing", rows[gaps[name].argmax()], self.refusal)
        if gaps:
            incomplete = functools.reduce(np.logical_or, gaps.values())
            counts.dropped = int(incomplete.sum())
            counts.lacking.update({name: int(gap.sum()) for name, gap in gaps.items()})
            weight = np.where(incomplete, 0.0, weight)
        return weight
