"""The columns that are not used as inputs unless asked for: ids, free text, and the like."""

import functools
import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradfit.tables import Chunk, Column, Table
from gradfit.tables.labels_of_values import MANY_LEVELS, nearly_unique
from gradfit.tables.spellings import numeral
from gradfit.terms.arrays import same_values
from gradfit.terms.coercion import columns_of, input_reader, raw_reader
from gradfit.terms.encoder import Encoder
from gradfit.terms.encoding import Input
from gradfit.terms.options import DataOptions
from gradfit.terms.readers import Reader
from gradfit.terms.statistics import RowCounter
from gradfit.terms.targets import few_values

# Enough to rule out nearly every column without reading the rest of it.
_FIRST_ROWS = 32
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W_]+")
_ID_WORDS = {"id", "uuid", "guid"}
_ID_HEADER = re.compile(
    r"unnamed: \d+(\.\d+)?|row[ _.]?(names?|number|no\.?)|#|序号|编号|(account|case|client|customer"
    r"|employee|item|member|order|passenger|patient|person|product|record|row|sample|student"
    r"|subject|transaction|user)id"
)
# These may also name a quantity (NO is nitric oxide), so the values must look like row numbers too.
_COUNTER_HEADER = re.compile(
    r"((s|sl|sr|serial|case|obs|record|row)[ _./]*)?(no|nr|num|number|nº|n°|№)\.?|s/n|obs|row|index"
    r"|level_0|idx|seq|serial"
)
_WORDS_IN_A_SENTENCE = 6


def reasons_to_leave_out(
    table: Table,
    asked: Collection[str],
    weight: str | None,
    options: DataOptions,
    names: Sequence[str],
) -> dict[str, str]:
    """Why each of the named columns is left out, if it is. One that was `asked` for never is."""
    by_name = columns_of(table)
    columns = [by_name[name] for name in names if name not in asked]
    rows = table.count
    gaps = {column.name: column.missing for column in columns}
    levels = {column.name: len(column.levels) for column in columns}
    declared = (c.levels for c in columns if c.ordered or c.stored_levels)
    declares_many = any(nearly_unique(len(each), rows) for each in declared)
    if weight or options.missing_values or declares_many:
        # The table's own counts include unused levels and rows of zero weight, and miss the codes.
        codes = options.missing_values
        readers = [raw_reader(c, codes) for c in columns if not c.fault or c.levels]
        weights = (input_reader(by_name[weight], Input(weight), codes),) if weight else ()
        counts = RowCounter(
            encoder=Encoder(weights=weights, required=weights),
            watched=[reader for reader in readers if reader.gaps],
            tallied=[reader for reader in readers if reader.levelled],
        ).count(table)
        if not (rows := counts.live):
            return {}
        gaps = {name: count * rows // table.count for name, count in gaps.items()}
        gaps |= {reader.name: counts.gaps[reader.name] for reader in readers}
        levels |= {name: len(tally.values) for name, tally in counts.tallies.items()}
    reasons = {
        c.name: _emptiness(c, rows, gaps[c.name], options)
        or (c.kind == "number" and _number_reason(table, raw_reader(c, options.missing_values)))
        or (c.kind == "text" and _text_reason(c, rows - gaps[c.name], levels[c.name], options))
        for c in columns
    }
    return {name: why for name, why in reasons.items() if why}


def _emptiness(column: Column, rows: int, gaps: int, options: DataOptions) -> str | None:
    if gaps == rows and options.missing is not None:
        return "it is empty"
    # If missing values are an error, a numeric column with gaps must raise it, not be left out.
    if gaps > rows / 2 and (column.kind == "text" or options.drops_rows):
        return f"it is mostly empty ({gaps:,} of {rows:,} rows)"
    return None


def _number_reason(table: Table, reader: Reader) -> str | None:
    column, name = reader.column, reader.name
    if column.unnamed:
        return "it has no header, so it is taken for row numbers"
    words = [word.lower() for word in _WORDS.findall(name)]
    if _ID_WORDS & {*words[:1], *words[-1:]} or _ID_HEADER.fullmatch(name.lower()):
        few = table.map_chunks([name], lambda chunk: few_values(reader(chunk.values)))
        is_flag = not column.fault and set().union(*few) == {0, 1}
        return None if is_flag else "its header marks it as an id"
    if _COUNTER_HEADER.fullmatch(name.lower()) and not column.fault:
        counts = table.map_chunks([name], functools.partial(_is_row_counter, table.count, reader))
        return "its header and its values mark it as row numbers" if all(counts) else None
    return None


def _is_row_counter(rows: int, reader: Reader, chunk: Chunk) -> bool:
    """Whether the values that are there are distinct whole numbers with few gaps, in any order."""
    values = reader(chunk.values).astype(np.float64)
    values = np.sort(values[~np.isnan(values)])
    return bool(
        ((values % 1 == 0) & (values - values[:1] < 2 * rows)).all() and np.diff(values).all()
    )


def _text_reason(column: Column, rows: int, levels: int, options: DataOptions) -> str | None:
    # A short table of counts has one row for each group.
    grouped = (options.counts is not None or options.trials is not None) and levels <= MANY_LEVELS
    if column.free_text or (nearly_unique(levels, rows) and not grouped):
        return "its text is nearly unique to each row"
    words = len(" ".join(column.levels).split())
    if levels > MANY_LEVELS and words >= _WORDS_IN_A_SENTENCE * len(column.levels):
        return "it is free text"
    return None


def copies_in_table(table: Table, names: Sequence[str], target: str) -> list[str]:
    """The columns that hold the target's own values."""
    columns = columns_of(table)
    copies = [name for name in names if not (columns[name].free_text or columns[name].fault)]
    if not copies or columns[target].free_text:
        return []
    work = functools.partial(_copies_in_chunk, [columns[n] for n in copies], columns[target])
    for found in table.map_chunks([*copies, target], work):
        if not (copies := [name for name in copies if name in found]):
            break
    return copies


def _copies_in_chunk(columns: list[Column], target: Column, chunk: Chunk) -> set[str]:
    def equal(column: Column, rows: slice) -> bool:
        values, wanted = chunk.values[column.name][rows], chunk.values[target.name][rows]
        if column.kind == target.kind == "text":
            return column.texts(values) == target.texts(wanted)
        if column.kind == "text" or target.kind == "text":
            values, wanted = _as_numbers(column, values), _as_numbers(target, wanted)
        return bool(same_values(values, wanted).all())

    return {c.name for c in columns if equal(c, slice(_FIRST_ROWS)) and equal(c, slice(None))}


def _as_numbers(column: Column, values: NDArray[Any]) -> NDArray[Any]:
    """Categories that are numerals as their values. Other words equal no finite number."""
    if column.kind != "text":
        return values
    codes, positions = np.unique(values, return_inverse=True)
    words = column.texts(codes)
    numbers = [np.inf if word and numeral(word) is None else numeral(word) for word in words]
    return np.array(numbers, float)[positions]
