"""Telling subtotals and rows of means from data. A label alone never drops a row."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit.tables.labels import MOST_LABELS, Label, LabelledRows
from gradfit.tables.layout import STATISTIC
from gradfit.tables.runs import Agreement, Runs
from gradfit.tables.spool import SpooledTable
from gradfit.tables.table import Column

# The chances of a coincidence below which rows are suspected, and taken for summaries.
_SUSPECT, _SURE_WITH_LABELS, _SURE_WITHOUT = 1e-2, 1e-4, 1e-6
_ODDS_PER_FLAW = 10.0
# A shorter table may well be a scale of grades that ends in "Average".
_LONGEST_SCALE = 5
_NAMING_COLUMNS = 3


class Doubt(NamedTuple):
    """A row that may be a summary, the column that marks it, and why that is not certain."""

    row: int
    column: str
    reason: str


@attrs.frozen(eq=False)
class _Marks:
    """Rows that may be summaries, in order. One marked by an empty cell has no label.

    `recurs` says that rows of data have such labels too, so that they count for nothing.
    """

    rows: NDArray[Any]
    labels: NDArray[Any]
    columns: NDArray[Any]
    recurs: bool = False

    @classmethod
    def of(cls, table: SpooledTable, by_name: Mapping[str, LabelledRows]) -> "_Marks":
        found = [by_name.get(column.name, LabelledRows()) for column in table.columns]
        rows, first = np.unique(np.concatenate([part.rows for part in found]), return_index=True)
        labels = np.concatenate([part.labels for part in found])
        columns = np.repeat(np.arange(len(found)), [len(part.rows) for part in found])
        return cls(rows, labels[first], columns[first]).only(slice(MOST_LABELS + 1))

    def only(self, kept: Any) -> "_Marks":
        return _Marks(self.rows[kept], self.labels[kept], self.columns[kept])

    def has(self, label: Label) -> NDArray[np.bool_]:
        return np.asarray(self.labels & int(label) > 0)


def find_subtotals(
    table: SpooledTable, blocks: range, labelled: Mapping[str, LabelledRows]
) -> tuple[list[int], Doubt | None]:
    """The rows of these blocks that surely sum up others or, failing any, one that may."""
    doubt, tried = None, {b""}
    for marks in _candidates(table, blocks, labelled):
        if marks.rows.tobytes() in tried:
            continue
        tried.add(marks.rows.tobytes())
        with np.errstate(all="ignore"):
            runs = Runs.between(table, blocks, marks.rows)
            verdict = _judge(table, blocks, marks, runs)
            if verdict is not True and marks.has(Label.SUM).all():
                # A pivot table says "Total" of its means too.
                means = attrs.evolve(marks, labels=marks.labels | int(Label.MEAN), recurs=True)
                verdict = _judge(table, blocks, means, runs) is True or verdict
        if verdict is True:
            return marks.rows.tolist(), None
        doubt = doubt or verdict or None
    return [], doubt


def _candidates(
    table: SpooledTable, blocks: range, labelled: Mapping[str, LabelledRows]
) -> Iterator[_Marks]:
    statistics = {column.name for column in table.columns if _names_statistics(column)}
    labelled = {name: rows for name, rows in labelled.items() if name not in statistics}
    marks = _Marks.of(table, labelled)
    yield marks
    # Some labels may be data, such as the grade "Average" or the film "Total Recall".
    yield marks.only(marks.has(Label.SUM))
    yield marks.only(marks.has(Label.BARE))
    if len(marks.rows) and marks.rows[-1] == table.bounds[blocks.stop] - 1:
        yield marks.only(marks.columns == marks.columns[-1])
        yield attrs.evolve(marks.only([-1]), recurs=True)
    for column in table.columns[:_NAMING_COLUMNS]:
        if column.kind != "number" and 0 < column.missing <= MOST_LABELS and not column.fault:
            rows = np.concatenate([_empty_rows(table, column, block) for block in blocks])
            blanks = LabelledRows(rows, np.zeros(len(rows), np.uint8))
            yield _Marks.of(table, {**labelled, column.name: blanks})


def _names_statistics(column: Column) -> bool:
    """Whether every row says which statistic it holds, as in a table in long form."""
    named = (STATISTIC.fullmatch(level.lower()) for level in column.levels)
    return len(column.levels) > 1 and not column.missing and all(named)


def _empty_rows(table: SpooledTable, column: Column, block: int) -> NDArray[Any]:
    values = table.values(column, block, block + 1)
    empty = values < 0 if column.kind == "text" else np.isnan(values)
    return table.bounds[block] + np.flatnonzero(empty)


def _are_hollow(table: SpooledTable, blocks: range, rows: NDArray[Any]) -> bool:
    """Whether they all lack a cell that most other rows have."""
    return any(
        np.isin(rows, np.concatenate([_empty_rows(table, column, b) for b in blocks])).all()
        for column in table.columns
        if 0 <= column.missing - len(rows) <= min(table.count / 4, MOST_LABELS)
        and not column.free_text
    )


def _plain(table: SpooledTable, blocks: range, marks: _Marks, beside: Agreement) -> NDArray[Any]:
    """The marks that would be strange as data, whatever their numbers."""
    among_values = np.array([column.kind != "text" for column in table.columns])[marks.columns]
    plain = marks.has(Label.BARE) & among_values
    # "Subtotal" is also a kind of surgery.
    if (sub := marks.has(Label.SUBTOTAL)).any() and (
        beside.outsized[sub].all() or _are_hollow(table, blocks, marks.rows[sub])
    ):
        plain |= sub
    return np.asarray(plain)


def _judge(table: SpooledTable, blocks: range, marks: _Marks, runs: Runs) -> bool | Doubt:
    """True if all the marked rows are summaries, and False if they are data."""
    first, last = table.bounds[blocks.start], table.bounds[blocks.stop] - 1
    count, labelled = len(marks.rows), bool(marks.labels.all())
    alone = count == 1 and marks.rows[0] in (first, last) and not marks.recurs
    if alone and marks.labels[0] == Label.SUM | Label.BARE:
        return False  # A lone total is for `totals` to judge.

    def doubt(which: NDArray[np.bool_], reason: str) -> Doubt:
        mark = which.argmax()
        return Doubt(int(marks.rows[mark]), table.columns[marks.columns[mark]].name, reason)

    unlabelled = Label.SUM | Label.MEAN if alone else Label.SUM
    kinds = np.where(marks.labels > 0, marks.labels, int(unlabelled))
    means = kinds & int(Label.MEAN) > 0
    sides = {above: runs.beside(above, kinds) for above in (True, False)}
    above = min(sides, key=lambda side: sides[side].chance[sides[side].holds].prod())
    beside = sides[above]
    telling = beside.holds & (beside.telling > 0)
    chance = beside.chance[telling].prod()
    plain = _plain(table, blocks, marks, beside)
    # A middle setting of an experiment has average inputs, and a result of its own.
    partial = means & beside.holds & (beside.against > 0)
    # Each row that fails was one more try at a coincidence.
    flaws = (partial | (~beside.holds & (beside.rows > 0))).sum()
    by_luck = flaws and chance * _ODDS_PER_FLAW ** min(flaws, 100) > _SUSPECT

    if 2 * telling.sum() < max((beside.rows > 1).sum(), 1) or by_luck:
        if alone and marks.has(Label.BARE)[0] and last - first > _LONGEST_SCALE:
            # Among names it is out of place, but among grades it is one more.
            names = len(table.columns[marks.columns[0]].levels) > 0.8 * (last - first + 1)
            plain |= names or _are_hollow(table, blocks, marks.rows)
        return bool(plain.any()) and doubt(plain, "the rows beside it do not give it")
    if (marks.recurs or not labelled) and chance > _SURE_WITHOUT:
        return False
    if count > MOST_LABELS:
        return doubt(telling, f"there are more than {MOST_LABELS:,} like it")
    for mark in np.flatnonzero(~beside.holds).tolist():
        ways = (above, not above) if marks.rows[mark] in (first, last) else (above,)
        if not any(runs.spans_several(mark, way, kinds[mark]) for way in ways):
            reason = "unlike others of its kind, the rows beside it do not give it"
            return doubt(np.arange(count) == mark, reason)
    if partial.any():
        return doubt(partial, "only some of its numbers are means")
    # Few rows of data are both the only one with their label and at an end.
    sure = _SUSPECT * (last - first) if alone and marks.has(Label.BARE)[0] else _SURE_WITH_LABELS
    if chance < sure or plain.all() or (telling & ~means).sum() > 1:
        return True
    return doubt(telling, "its numbers could agree with the rows beside it by chance")
