"""One pass that finds incomplete rows, and the levels and means of the others."""

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit.core.design import MAX_COEFFICIENTS
from gradfit.core.errors import InputError
from gradfit.core.values import Array
from gradfit.tables import Chunk, Table
from gradfit.tables.names import quoted
from gradfit.terms.dataset import Keep
from gradfit.terms.faults import (
    NEGATIVE,
    NO_EXPOSURE,
    NOT_FINITE,
    NOT_SEEN,
    BadRowError,
    located,
    refuse,
)
from gradfit.terms.readers import Reader, pieces
from gradfit.terms.targets import few_values

Values = Mapping[str, NDArray[Any]]

_PIECE_CELLS = 1 << 19


class Screen(NamedTuple):
    """Which rows count: a row that lacks one of the `required` values gets zero weight."""

    weight: Reader | None = None
    required: tuple[Reader, ...] = ()

    def __call__(self, values: Values) -> NDArray[Any] | None:
        weight = self.weight(values[self.weight.name]) if self.weight else None
        if not self.required:
            return weight
        gaps = (np.isnan(reader(values[reader.name])) for reader in self.required)
        incomplete = functools.reduce(np.logical_or, gaps)
        return ~incomplete if weight is None else np.where(incomplete, 0, weight)


class Average(NamedTuple):
    weight: float = 0.0
    total: float = 0.0
    low: float = np.inf
    high: float = -np.inf

    def plus(self, other: "Average") -> "Average":
        sums = self.weight + other.weight, self.total + other.total
        return Average(*sums, min(self.low, other.low), max(self.high, other.high))

    @property
    def mean(self) -> float:
        """Clipped, or rounding would make a constant column vary."""
        return min(max(self.total / self.weight, self.low), self.high)


@attrs.define
class Census:
    """Apart from `dropped` and `lacking`, it speaks of the `live` rows: complete and weighty.

    Attributes:
        lacking: How many dropped rows lack each column.
        gaps: How many live rows lack each column.
        tallies: The weight of each level's position, or of each number.
        few: The distinct values of one column, if there are at most two.
    """

    live: int = 0
    dropped: int = 0
    lacking: Counter[str] = attrs.Factory(Counter)
    gaps: Counter[str] = attrs.Factory(Counter)
    tallies: dict[str, Any] = attrs.Factory(dict)
    averages: dict[str, Average] = attrs.Factory(dict)
    few: set[float] = attrs.Factory(set)
    fractions: bool = False

    def add(self, other: "Census") -> "Census":
        self.live += other.live
        self.fractions |= other.fractions
        self.dropped += other.dropped
        self.lacking += other.lacking
        self.gaps += other.gaps
        self.few |= other.few if len(self.few) < 3 else set()
        for name, average in other.averages.items():
            self.averages[name] = self.averages.get(name, Average()).plus(average)
        for name, tally in other.tallies.items():
            tally = self.tallies[name] = (
                self.tallies[name] + tally if name in self.tallies else tally
            )
            if isinstance(tally, Counter) and len(tally) > MAX_COEFFICIENTS:
                raise _too_many(name)
        return self

    def weights(self, reader: Reader) -> dict[Any, float]:
        """The weight of each value that a tallied column has."""
        tally = self.tallies.get(reader.name, Counter())
        if isinstance(tally, Counter):
            return dict(tally)
        return {at: weight for at, weight in enumerate(tally.tolist()) if weight}


@attrs.frozen(eq=False, kw_only=True)
class Questions:
    """What a census asks.

    Attributes:
        refusal: The advice on refusing an incomplete row. Without it, such rows are dropped.
        checked: Columns that may hold no infinity, and no unseen level.
        watched: Columns whose missing values are counted.
        keep: The rows to learn from, if not all.
    """

    screen: Screen
    refusal: str | None = None
    exposure: Reader | None = None
    checked: Sequence[Reader] = ()
    watched: Sequence[Reader] = ()
    tallied: Sequence[Reader] = ()
    averaged: Sequence[Reader] = ()
    few: Reader | None = None
    keep: Keep | None = None

    def ask(self, table: Table) -> Census:
        single = [self.screen.weight, self.exposure, self.few]
        readers = [*self.screen.required, *self.checked, *self.watched, *self.tallied]
        names = {reader.name: None for reader in [*single, *readers, *self.averaged] if reader}
        with located(table.locate):
            return functools.reduce(Census.add, table.map_chunks(list(names), self), Census())

    def __call__(self, chunk: Chunk) -> Census:
        size = max(_PIECE_CELLS // max(len(chunk.values), 8), 4096)
        counted = (self._count(rows, values) for rows, values in pieces(chunk, size))
        with np.errstate(all="ignore"):
            return functools.reduce(Census.add, counted, Census())

    def _count(self, rows: range, values: Values) -> Census:
        census = Census()
        weight = self._screen(census, rows, values)
        if self.keep:
            weight = weight * self.keep(np.arange(rows.start, rows.stop))
        live: Any = slice(None) if weight.all() else weight > 0
        weight, numbers = weight[live], np.arange(rows.start, rows.stop)[live]
        census.live = len(weight)

        def read(reader: Reader) -> NDArray[Any]:
            return reader(values[reader.name][live])

        for reader in self.checked:
            _refuse_infinite(reader, read(reader), values[reader.name][live], numbers)
        if self.exposure:
            exposure = read(self.exposure)
            refuse(self.exposure.name, exposure, exposure <= 0, numbers, NO_EXPOSURE)
        for reader in self.watched:
            census.gaps[reader.name] = int(np.isnan(read(reader)).sum())
        for reader in self.tallied:
            census.tallies[reader.name] = _tally(reader, *_present(read(reader), weight))
        for reader in self.averaged:
            found, share = _present(read(reader).astype(np.float64), weight)
            refuse(reader.name, read(reader), np.isinf(read(reader)), numbers, NOT_FINITE)
            ends = found.min(initial=np.inf), found.max(initial=-np.inf)
            census.averages[reader.name] = Average(*map(float, (share.sum(), share @ found, *ends)))
        if self.few:
            census.few = few_values(found := read(self.few))
            census.fractions = bool((found != np.rint(found)).any())
        return census

    def _screen(self, census: Census, rows: range, values: Values) -> Array:
        """Each row's weight. A row of zero weight is no row, so nothing in it is at fault."""
        weight = np.ones(len(rows))
        if weigher := self.screen.weight:
            weight[:] = weigher(values[weigher.name])
            refuse(weigher.name, weight, weight < 0, rows, NEGATIVE)
            refuse(weigher.name, weight, np.isinf(weight), rows, NOT_FINITE)
        weighty = weight != 0
        gaps = {r.name: np.isnan(r(values[r.name])) & weighty for r in self.screen.required}
        if gaps := {name: gap for name, gap in gaps.items() if gap.any()}:
            if self.refusal:
                name = min(gaps, key=lambda name: gaps[name].argmax())
                raise BadRowError(f"{name!r} is missing", rows[gaps[name].argmax()], self.refusal)
            incomplete = functools.reduce(np.logical_or, gaps.values())
            census.dropped = int(incomplete.sum())
            census.lacking.update({name: int(gap.sum()) for name, gap in gaps.items()})
            weight[incomplete] = 0
        return weight


def _refuse_infinite(reader: Reader, read: Array, raw: NDArray[Any], rows: NDArray[Any]) -> None:
    bad = np.isinf(read)
    if reader.levelled and bad.any():
        level = quoted(reader.spelling(raw[bad.argmax()]))
        raise BadRowError(f"{reader.name!r} is {level}", int(rows[bad.argmax()]), NOT_SEEN)
    refuse(reader.name, read, bad, rows, NOT_FINITE)


def _present(values: NDArray[Any], weight: Array) -> tuple[NDArray[Any], Array]:
    gaps = np.isnan(values)
    return (values[~gaps], weight[~gaps]) if gaps.any() else (values, weight)


def _tally(reader: Reader, values: NDArray[Any], weight: Array) -> Any:
    if reader.levelled:
        return np.bincount(values.astype(np.intp), weight, len(reader.column.levels))
    distinct, positions = np.unique(values, return_inverse=True)
    if len(distinct) > MAX_COEFFICIENTS:
        raise _too_many(reader.name)
    weights = np.bincount(positions, weight).tolist()
    return Counter(dict(zip(distinct.tolist(), weights, strict=True)))


def _too_many(name: str) -> InputError:
    return InputError(
        f"{name!r} has too many different values to be categories: a model's limit is "
        f"{MAX_COEFFICIENTS:,} coefficients."
    )
