"""Reading a table's column as a model's input, whatever kind the table took it for."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit.core.errors import InputError
from gradfit.tables import Chunk, Column, Table, is_missing_word, read_strings
from gradfit.tables.labels_of_values import distinct_units, word_for
from gradfit.tables.names import listed
from gradfit.tables.spellings import read_cell
from gradfit.terms.encoding import Input
from gradfit.terms.levels import level_numbers, matcher, numeral

UNSEEN = np.inf


@attrs.frozen(eq=False)
class Reader:
    """Gives a column's numbers or its levels' positions: NaN where missing, `UNSEEN` if unknown.

    Attributes:
        lookup: The result for each of a text column's levels, or for each of `keys`. The last is
            for all other values.
        keys: In order, the numbers that stand for something else.
        codes: The numbers that mean a missing value.
        gaps: Whether any result can be NaN.
        levelled: Whether the results are positions of levels.
        read_word: For text that has no list of levels, the result for one word.
    """

    column: Column
    lookup: NDArray[Any] | None = None
    keys: NDArray[Any] | None = None
    codes: tuple[float, ...] = ()
    gaps: bool = False
    levelled: bool = False
    read_word: Callable[[str], float] | None = None

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def changes_nothing(self) -> bool:
        return self.lookup is None and not self.codes and not self.levelled

    def __call__(self, values: NDArray[Any]) -> NDArray[Any]:
        if self.read_word:
            return np.fromiter(map(self.read_word, values), np.float64, len(values))
        if self.codes:
            # In a float32 column, -999.9 is the nearest float32.
            codes = np.array(self.codes, values.dtype if values.dtype.kind == "f" else np.float64)
            values = np.where(np.isin(values, codes), np.nan, values)
        if self.lookup is None:
            return values
        if self.keys is None:
            return self.lookup.take(values)
        at = np.searchsorted(self.keys, values)
        at[np.append(self.keys, np.nan)[at] != values] = -1
        return np.where(np.isnan(values), np.nan, self.lookup[at])

    def spelling(self, value: Any) -> str:
        """One raw value as the user wrote it."""
        if self.column.levels:
            return self.column.levels[int(value)]
        if self.column.kind == "date":
            return word_for(np.datetime64(round(value * 86400), "s").item())
        return word_for(value)


def raw_reader(column: Column, missing_values: tuple[str, ...]) -> Reader:
    """The column as it is, but for the user's codes for a missing value."""
    if column.levels or column.kind == "text":
        coded = _coded(missing_values)
        results = [np.nan if coded(word) else at for at, word in enumerate(column.levels)]
        return _level_reader(column, results)
    codes = tuple(code for code in map(numeral, missing_values) if code is not None)
    codes = codes if column.kind == "number" else ()
    return Reader(column, codes=codes, gaps=bool(column.missing or codes))


def input_reader(
    column: Column,
    wanted: Input,
    missing_values: tuple[str, ...],
    merges_case: bool = False,
    unseen: float = UNSEEN,
) -> Reader:
    """The column as the input `wanted`. `unseen` is the result for a level that it lacks."""
    if column.fault and (wanted.kind != "category" or column.kind != "text"):
        raise InputError(column.fault)
    raw = raw_reader(column, missing_values)
    if wanted.kind != "category":
        return _number_reader(raw, wanted)
    if column.kind in ("number", "date"):
        positions = level_numbers(wanted.levels) if column.kind == "number" else _days(wanted)
        keys = sorted(positions)
        lookup = np.array([*map(positions.get, keys), unseen], np.float64)
        return attrs.evolve(raw, lookup=lookup, keys=np.array(keys), levelled=True)
    coded, match = _coded(missing_values), matcher(wanted.levels, merges_case)

    def read_word(word: str) -> float:
        if coded(word):
            return np.nan
        if (at := match(word)) is not None:
            return at
        return np.nan if unseen == UNSEEN and is_missing_word(word) else unseen

    if column.free_text:
        return Reader(column, gaps=True, levelled=True, read_word=read_word)
    return _level_reader(column, list(map(read_word, column.levels)))


def columns_of(table: Table) -> dict[str, Column]:
    return {column.name: column for column in table.columns}


def _level_reader(column: Column, results: list[float]) -> Reader:
    gaps = bool(column.missing or np.isnan(results).any())
    keys = np.array([0.0, 1.0]) if column.kind == "flag" else None
    return Reader(column, np.array([*results, np.nan]), keys, gaps=gaps, levelled=True)


def _number_reader(raw: Reader, wanted: Input) -> Reader:
    column = raw.column
    if column.kind == "text":
        assert raw.lookup is not None
        known = ~np.isnan(raw.lookup[:-1])
        words = [word if kept else None for word, kept in zip(column.levels, known, strict=True)]
        read, numbers = read_strings(column.name, words)
        if not read.fault and (read.kind == wanted.kind or read.missing == len(words)):
            _require_unit(read, wanted)
            gaps = bool(column.missing or read.missing)
            return Reader(column, np.append(numbers, np.nan), gaps=gaps)
        strays = [word for word in words if word and read_cell(word)[0] == "word"]
        found = f"text, such as {listed(strays or column.levels, 3)}"
    elif (column.kind == "date") == (wanted.kind == "date"):
        _require_unit(column, wanted)
        return attrs.evolve(raw, levelled=False)
    else:
        found = f"{column.kind}s"
    raise InputError(f"Column {column.name!r} must hold {wanted.kind}s, but it holds {found}.")


def _require_unit(column: Column, wanted: Input) -> None:
    """Bare numbers are taken to be in the model's unit."""
    if column.kind == "number" and len(distinct_units([column.unit, wanted.unit])) > 1:
        raise InputError(
            f"Column {column.name!r} is in {column.unit!r}, but the model was fitted on "
            f"{wanted.unit!r}. Convert it."
        )


def _days(wanted: Input) -> dict[float, int]:
    readings = enumerate(map(read_cell, wanted.levels))
    return {day: at for at, (look, _, day, other) in readings if look == "date" and day == other}


def _coded(missing_values: tuple[str, ...]) -> Callable[[str], bool]:
    numbers = set(map(numeral, missing_values)) - {None}
    return lambda word: word in missing_values or (bool(numbers) and numeral(word) in numbers)


def pieces(chunk: Chunk, rows: int) -> Iterator[tuple[range, Mapping[str, NDArray[Any]]]]:
    """A chunk's row numbers and values, at most `rows` at a time. An empty chunk is one piece."""
    count = chunk.stop - chunk.start
    for at in range(0, max(count, 1), rows):
        values = {name: column[at : at + rows] for name, column in chunk.values.items()}
        yield range(chunk.start + at, chunk.start + min(at + rows, count)), values
