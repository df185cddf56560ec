"""Telling a row of totals from a row of data."""

import re
from collections.abc import Collection

import attrs
import numpy as np

from gradfit.core.errors import InputError
from gradfit.tables.labels import MEAN_WORDS, TOTAL_WORDS
from gradfit.tables.runs import ROUNDING
from gradfit.tables.spool import SpooledTable
from gradfit.tables.table import Column

_TOTAL = re.compile(rf"(grand |overall )?({TOTAL_WORDS}) ?:?", re.IGNORECASE)
_PERHAPS_TOTAL = re.compile(rf"\b({TOTAL_WORDS}|all|overall)\b", re.IGNORECASE)
_MEAN = re.compile(rf"({MEAN_WORDS}) ?:?", re.IGNORECASE)
# How a spreadsheet closes a table that it has given subtotals.
_GRAND = re.compile(r"grand (total|average|count|max|min|product|stddevp?|varp?)", re.IGNORECASE)


@attrs.frozen
class _Figure:
    """A row's number beside the rest of its column."""

    value: float
    total: float
    count: int
    largest: float

    @property
    def is_largest(self) -> bool:
        return abs(self.value) > self.largest

    def equals(self, expected: float, tolerance: float) -> bool:
        return self.value != 0 and abs(self.value - expected) <= tolerance * abs(self.value)


def is_summary(
    table: SpooledTable,
    blocks: range,
    last: bool,
    words: dict[str, str],
    text: Collection[str],
    labelled_only: bool,
) -> bool:
    """Whether the first or last row of these blocks sums or averages the others.

    `words` are that row's cells, and `text` the columns declared to be categories.
    """
    labels = (n for n, w in words.items() if _PERHAPS_TOTAL.search(w[:40]) or _MEAN.fullmatch(w))
    label = next(labels, None)
    grand = next((name for name, word in words.items() if last and _GRAND.fullmatch(word)), None)
    if not (label := label or grand) and (labelled_only or not last):
        return False
    columns = {column.name: column for column in table.columns}
    numeric = [column for column in table.columns if column.kind == "number"]
    figures = [figure for column in numeric if (figure := _figure(table, blocks, last, column))]
    # Without a clear label, only sums that chance would not give will do.
    enough = 3 if label or "" in words.values() else 5
    sums = [f for f in figures if f.count >= enough and f.equals(f.total, 1e-9) and f.is_largest]
    bare = len(columns) > 1 and all(columns[n].kind == "number" for n in words if words[n])
    if 2 * len(sums) > len(figures) and (len(sums) > 1 or label or bare):
        return True
    if label is None or _recurs(table, blocks, columns[label], words[label]):
        return False
    among_values = columns[label].kind != "text"
    means = [f for f in figures if f.equals(f.total / f.count, ROUNDING if labelled_only else 1e-9)]
    averages = last and len(means) == len(figures) and any(f.count > 2 for f in means)
    if _MEAN.fullmatch(words[label]):
        beside_total = any(map(_TOTAL.fullmatch, columns[label].levels))
        return last and (among_values or beside_total or (labelled_only and averages))
    total = bool(_TOTAL.fullmatch(words[label]))
    if total and (among_values or any(f.equals(f.total, ROUNDING) for f in figures)):
        return True
    if labelled_only:
        return False
    # A pivot table's margin of means has more digits than a row of data would match.
    if averages and any(round(f.value, 2) != f.value != f.largest for f in means):
        return True
    if label not in text and (label == grand or (total and any(f.is_largest for f in figures))):
        raise InputError(
            f"The row on {table.locate(edge_row(table, blocks, last))} is labelled "
            f"{words[label]!r}, but the other rows do not add up to it. Delete it and any "
            f"subtotals, or keep it as data with --categorical {label!r}."
        )
    return False


def edge_row(table: SpooledTable, blocks: range, last: bool) -> int:
    return table.bounds[blocks.stop] - 1 if last else table.bounds[blocks.start]


def _figure(table: SpooledTable, blocks: range, last: bool, column: Column) -> _Figure | None:
    edge, position = (blocks[-1], -1) if last else (blocks[0], 0)
    value = float(table.values(column, edge, edge + 1)[position])
    if not np.isfinite(value):
        return None
    total, count, largest = 0.0, 0, 0.0
    for block in blocks:
        values = table.values(column, block, block + 1)
        if block == edge:
            values[position] = np.nan
        values = values[np.isfinite(values)]
        with np.errstate(over="ignore", invalid="ignore"):
            total += float(values.sum())
        count += len(values)
        largest = max(largest, float(np.abs(values).max(initial=0)))
    return _Figure(value, total, count, largest) if count > 1 else None


def _recurs(table: SpooledTable, blocks: range, column: Column, word: str) -> bool:
    """Whether other rows have the label too, which makes it a category."""
    if word not in column.levels:
        return False
    code = column.levels.index(word)
    return sum(int((table.values(column, b, b + 1) == code).sum()) for b in blocks) > 1
