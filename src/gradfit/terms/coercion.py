"""Choosing the reader that gives a column as a model's input, whatever type the table inferred."""

import functools
from collections.abc import Collection, Mapping, Sequence

import attrs
import numpy as np

from gradfit.core.errors import InputError
from gradfit.core.values import Array
from gradfit.tables import Column, ReadOptions, Table, is_missing_word, read_strings
from gradfit.tables.labels_of_values import distinct_units
from gradfit.tables.names import listed
from gradfit.tables.spellings import numeral, read_cell
from gradfit.terms.encoding import Input
from gradfit.terms.formula import Named, columns_in
from gradfit.terms.levels import day_positions, level_numbers, match_levels
from gradfit.terms.readers import UNSEEN, AnyReader, Computed, Reader, column_readers, compact


def columns_of(table: Table) -> dict[str, Column]:
    return {column.name: column for column in table.columns}


def raw_reader(
    column: Column, missing_values: Collection[str], kept: Collection[str] = ()
) -> Reader:
    """A reader of the raw column, with NaN for the user's missing-value codes unless `kept`."""
    missing_values = [code for code in missing_values if code not in kept]
    if column.levels or column.kind == "text":
        results = np.arange(len(column.levels), dtype=np.float64)
        results[_coded(column.levels, missing_values)] = np.nan
        return _level_reader(column, results)
    codes = tuple(value for code in missing_values for value in _values_of(code, column))
    return Reader(column, codes=codes, gaps=bool(column.missing or codes))


def _values_of(code: str, column: Column) -> set[float]:
    """What a missing-value code, such as -999, -99% or 1900-01-01, became in a typed column."""
    if (number := numeral(code)) is not None:
        return {number} if column.kind == "number" else set()
    cell_type, unit, *both = read_cell(code)
    if cell_type != column.kind or (cell_type == "number" and unit != column.unit):
        return set()
    values = {value for value in both if not np.isnan(value)}
    if len(values) > 1 and cell_type == "date" and not column.convention:
        raise InputError(f"Write the missing-value code {code!r} as year-month-day.")
    return values if len(values) < 2 else {both[column.convention in (",", "mdy")]}


def input_reader(
    column: Column, wanted: Input, missing_values: Collection[str], merges_case: bool = False
) -> Reader:
    """The column as the input `wanted`."""
    has_words = column.kind == "text" and (column.levels or column.free_text)
    if column.fault and not (wanted.kind == "category" and has_words):
        raise InputError(column.fault)
    if wanted.kind != "category":
        reader = _number_reader(raw_reader(column, missing_values), wanted)
        return reader if wanted.fill is None else attrs.evolve(reader, fill=float(wanted.fill))
    unseen = UNSEEN if wanted.pool is None else wanted.levels.index(wanted.pool)
    missing_values = [code for code in missing_values if code not in wanted.levels]
    read = functools.partial(_positions, wanted, missing_values, merges_case, unseen)
    if column.kind in ("number", "date"):
        positions = (_number_positions if column.kind == "number" else day_positions)(wanted.levels)
        keys = sorted(positions)
        raw = raw_reader(column, missing_values)
        reader = raw.recoded(np.array(keys, np.float64), [*map(positions.get, keys)], unseen)
    elif column.free_text:
        reader = Reader(column, gaps=True, levelled=True, read_words=read)
    else:
        reader = _level_reader(column, read(column.levels))
    fill = wanted.levels.index(wanted.fill) if isinstance(wanted.fill, str) else None
    return attrs.evolve(reader, fill=fill)


def _number_positions(levels: Sequence[str]) -> Mapping[float, float]:
    """The level of each number. An ambiguous one (1.1 or 1.10) is `UNSEEN`, and is not pooled."""
    known, positions = level_numbers(levels), dict[float, float]()
    with np.errstate(over="ignore"):
        singles = np.array(list(known), np.float32).tolist()
    if len(set(singles)) == len(known):  # a float32 0.1 is the level 0.1
        positions = {n: at for n, at in zip(singles, known.values(), strict=True) if n % 1 > 0}
    if len(known) < len(levels):
        positions |= {n: UNSEEN for n in map(numeral, levels) if n is not None}
    return positions | known


def number_reader(
    columns: Mapping[str, Column],
    named: Named | str,
    missing_values: Collection[str],
    units: Sequence[str] = (),
) -> AnyReader:
    """The reader of a weight, an offset, or any other number that is no input.

    `units` are those that the fit's expression had, one for each of its columns.
    """
    named = Named.column(named) if isinstance(named, str) else named
    names = list(columns_in(named.expression))
    units = units if len(units) == len(names) else [""] * len(names)
    readers = {
        name: input_reader(columns[name], Input(name, unit=unit), missing_values)
        for name, unit in zip(names, units, strict=True)
    }
    return readers[named.expression[1]] if named.is_column else Computed(*named, readers)


def _positions(
    wanted: Input, codes: list[str], merges_case: bool, unseen: float, words: Sequence[str]
) -> Array:
    found = np.array(match_levels(words, wanted.levels, merges_case), np.float64)
    # A known level in other letter case is more likely a typo than a new level for the pool.
    known = wanted.levels if wanted.pool and not wanted.cased else ()
    twins = {own.casefold() for own in known if own != wanted.pool}
    folded = functools.cache(lambda: set(map(str.casefold, wanted.levels)))
    for at in np.flatnonzero(np.isnan(found)).tolist():
        # Where `None` is a level, `none` is no missing value.
        if (word := words[at].casefold()) and (not is_missing_word(word) or word in folded()):
            found[at] = UNSEEN if word in twins else unseen
    found[_coded(words, codes)] = np.nan
    return found


def _level_reader(column: Column, results: Array) -> Reader:
    gaps = bool(column.missing or np.isnan(results).any())
    keys = np.array([0.0, 1.0]) if column.kind == "flag" else None
    lookup = compact(np.append(results, np.nan), gaps, keys)
    return Reader(column, lookup, keys, gaps=gaps, levelled=True)


def _number_reader(raw: Reader, wanted: Input) -> Reader:
    column = raw.column
    if column.kind == "text":
        assert raw.lookup is not None
        known = ~np.isnan(raw.lookup[:-1])
        words = [word if kept else None for word, kept in zip(column.levels, known, strict=True)]
        options = ReadOptions(verbatim=True, expected={column.name: wanted.convention})
        read, numbers = read_strings(column.name, words, options)
        if not read.fault and (read.kind == wanted.kind or read.missing == len(words)):
            _require_same_scale(read, wanted)
            gaps = bool(column.missing or read.missing)
            bare = wanted.unit == "%" and not read.unit
            return Reader(column, np.append(numbers, np.nan), gaps=gaps, lacks_percent=bare)
        non_numeric = [word for word in words if word and read_cell(word)[0] == "word"]
        found = f"text, such as {listed(non_numeric or column.levels, 3)}"
    elif (column.kind == "date") == (wanted.kind == "date"):
        _require_same_scale(column, wanted)
        bare = wanted.unit == "%" and not column.unit
        return (
            attrs.evolve(raw, levelled=False, lacks_percent=bare) if raw.levelled or bare else raw
        )
    else:
        found = f"{column.kind}s"
    raise InputError(f"Column {column.name!r} must hold {wanted.kind}s, but it holds {found}.")


def _require_same_scale(column: Column, wanted: Input) -> None:
    """Numbers with no unit are taken to be in the model's. Times with no zone could be in any."""
    if column.kind == "number" and len(distinct_units([column.unit, wanted.unit])) > 1:
        raise InputError(
            f"Column {column.name!r} is in {column.unit!r}, but the model was fitted on "
            f"{wanted.unit!r}. Convert it or, if these are one unit, spell it the same way."
        )
    if column.kind == "flag" and wanted.coded:
        raise InputError(
            f"Column {column.name!r} holds {listed(column.levels)}, but the model was fitted on "
            "codes such as 1 and 2, and cannot tell which is which. Convert it to those codes."
        )
    if column.kind == "date" and wanted.zoned not in (None, column.zoned):
        given, fitted = ("with", "without") if column.zoned else ("without", "with")
        raise InputError(
            f"Column {column.name!r} has times {given} a time zone, but the model was fitted on "
            f"times {fitted} one. {'Remove' if column.zoned else 'Add'} the zone."
        )


def check_percentages(table: Table, *readers: AnyReader | None) -> None:
    """In a column fitted as percentages, refuse a bare 5 (500%) but accept a stored 0.05."""
    if not (bare := [reader for reader in column_readers(*readers) if reader.lacks_percent]):
        return
    for chunk in table.map_chunks(list({own.name for own in bare}), lambda chunk: chunk):
        for reader in bare:
            if (large := np.flatnonzero(np.abs(values := reader(chunk.values)) > 1)).size:
                raise InputError(
                    f"Column {reader.name!r} had % signs in the fit, but has {values[large[0]]:g} "
                    f"on {table.locate(chunk.start + int(large[0]))}. Write it with % signs too."
                )


def _coded(words: Sequence[str], codes: Collection[str]) -> list[int]:
    """The positions of the words that are codes for a missing value."""
    numbers = set(map(numeral, codes)) - {None}
    pairs = enumerate(words if codes else ())
    return [at for at, word in pairs if word in codes or (numbers and numeral(word) in numbers)]
