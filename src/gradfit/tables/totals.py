"""Rows of totals. One is skipped only if it is labelled as a total and adds up.

Rows that add up with no label, and not by chance or as a series does, are refused. The `totals`
option then keeps or skips them.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import attrs
import numpy as np

from gradfit.core.errors import InputError
from gradfit.tables import arrow
from gradfit.tables.parsing import ParsedFile, Request, Types
from gradfit.tables.sums import Match, Rows

MOST_LABELS = 10_000
_MOST_COLUMNS = 8
_END_ROWS = 2000
_LINES_SHOWN = 10
# The chances of a coincidence below which labelled rows add up: at an end, and elsewhere.
_AT_AN_END, _ELSEWHERE = 0.05, 1e-3

_SUM = (
    "(?:sub|sous)?[- ]?totaa?l[set]?|(?:zwischen|gesamt)?(?:summe|ergebnis)|suma?|somme"
    "|(?:ins)?gesamt|[合总小]计|[合小]計|汇总|итого|^all|^overall"
)
_MEAN = "means?|averages?|avg|mittelwert|durchschnitt|moyenne|promedio|平均值?"
_OTHER = r"median|count|n|min(?:imum)?|max(?:imum)?|range|var(?:iance|p)?|sd|sem?|std|product"
_OTHER += r"|st(?:d|andard)?\W*(?:dev(?:iation|p)?|err(?:or)?)|standardabweichung"
_LABEL = re.compile(rf"(?i)(?:^|[^a-z])(?:{_SUM}|{_MEAN})(?:$|[^a-z])")
_SUM_LABEL = re.compile(rf"(?i)(?:^|[^a-z])(?:{_SUM})(?:$|[^a-z])")
_BARE = re.compile(rf"(?i)(?:grand |overall |column )?(?:{_SUM}|{_MEAN}|{_OTHER})(?: values?)?\W*")


class _Label(NamedTuple):
    word: str
    column: str
    among_values: bool

    @property
    def is_bare(self) -> bool:
        """Whether it says no more, as `North total` does."""
        return bool(_BARE.fullmatch(self.word))


def without_totals(file: ParsedFile, types: Types) -> tuple[Request, list[str]]:
    """How to read the file so that its totals are left out, and notes that say so."""
    request, source, count = file.request, file.summary.source, file.summary.rows
    options = request.options
    numeric = [name for name, (_, kind) in types.items() if kind.column.kind == "number"]
    if not source.may_have_totals or options.totals == "keep" or count < 3:
        return request, []
    labels, closing = _find_labels(file, types)
    # Predictions must line up with their rows, and one too many does no harm.
    if options.verbatim and not options.totals:
        return _for_predicting(file, labels)
    if not numeric:
        return request, []

    def named(rows: Iterable[int]) -> str:
        lines = file.lines(sorted(rows))
        more = f" and {len(lines) - _LINES_SHOWN:,} more" * (len(lines) > _LINES_SHOWN)
        shown = ", ".join(map(str, lines[:_LINES_SHOWN]))
        return f"{source.place}{'s' * (len(lines) > 1)} {shown}{more}"

    chosen = numeric[: _MOST_COLUMNS // 2] + numeric[_MOST_COLUMNS // 2 :][-_MOST_COLUMNS // 2 :]
    ends = range(count) if options.totals else [*range(_END_ROWS), *range(count - _END_ROWS, count)]
    blocks = file.map_chunks({name: types[name] for name in chosen}, lambda chunk: chunk)
    with np.errstate(all="ignore"):
        rows = Rows.of(blocks, np.union1d(ends, [*labels]).astype(int))
        found = _search(rows, labels, closing, count)
    if found.unbounded or (found.doubtful and not options.totals):
        searched = options.totals or count <= 2 * _END_ROWS
        remedy = "delete all such rows" if found.unbounded and searched else "--totals skip"
        raise InputError(
            f"{request.path}: There may be totals on {named(found.doubtful)}: {found.reason}. "
            f"Give --totals keep if they are data, or else {remedy}."
        )
    if not (skipped := found.sure | found.doubtful):
        return request, []
    note = f"Skipped {named(skipped)}, with totals of other rows; --totals keep keeps them."
    return attrs.evolve(request, omitted=file.lines(sorted(skipped)).tolist()), [note]


def _for_predicting(file: ParsedFile, labels: dict[int, _Label]) -> tuple[Request, list[str]]:
    """Every row stays. A label among numbers or dates is read as a missing value."""
    request, last = file.request, file.summary.rows - 1
    words = sorted({label.word for label in labels.values() if label.among_values})
    options = attrs.evolve(
        request.options, missing_values=[*request.options.missing_values, *words]
    )
    notes = []
    if last in labels and labels[last].is_bare:
        notes.append(f"The last row, {labels[last].word!r}, is kept; --totals skip skips totals.")
    return attrs.evolve(request, options=options), notes


def _find_labels(file: ParsedFile, types: Types) -> tuple[dict[int, _Label], dict[int, _Label]]:
    """The rows labelled as a total or a mean, and the last rows if they each name a statistic."""
    labels: dict[int, _Label] = {}
    closing: dict[int, _Label] = {}
    for name, (own, kind) in types.items():
        if "word" not in file.summary.profiles[own].tallies:
            continue
        levels = kind.column.levels
        if len(levels) > 1 and not kind.column.missing and all(map(_BARE.fullmatch, levels)):
            continue  # Every row says which statistic it holds.
        found, last, among_values = dict[int, _Label](), list[str](), kind.column.kind != "text"
        for block, start in enumerate(file.bounds[:-1]):
            codes, words, _ = file.cells(own, block)
            if words is None:
                last = []
                continue
            last = [*last[-12:], *(words[code].as_py() for code in codes[-12:].tolist())]
            if len(found) <= MOST_LABELS and len(marked := arrow.matching(words, _LABEL)):
                for row in np.flatnonzero(np.isin(codes, marked))[: MOST_LABELS + 1].tolist():
                    found[start + row] = _Label(words[codes[row]].as_py(), name, among_values)
        # More than that are categories, or else are found as unlabelled totals are.
        labels = (found if len(found) <= MOST_LABELS else {}) | labels
        for back, word in enumerate(reversed(last if len(closing) < 2 else []), 1):
            if not _BARE.fullmatch(word) or last.count(word) > 1:
                break
            closing[file.bounds[-1] - back] = _Label(word, name, among_values)
    return labels, closing


@attrs.define
class _Found:
    """`unbounded` says that there are likely more doubtful rows than were found."""

    sure: set[int] = attrs.Factory(set)
    doubtful: set[int] = attrs.Factory(set)
    reason: str = ""
    unbounded: bool = False

    def doubt(self, rows: Iterable[int], reason: str, unbounded: bool = False) -> None:
        if rows := set(rows):
            self.doubtful |= rows
            self.reason, self.unbounded = self.reason or reason, self.unbounded or unbounded


def _search(
    rows: Rows, labels: dict[int, _Label], closing: dict[int, _Label], count: int
) -> _Found:
    found, unmatched = _Found(), "they are labelled so, but the other rows do not add up to them"
    # Statistics such as SD and Max go with a mean or a total beside them that adds up.
    rest = rows.without(closing)
    if len(closing) > 1 and any(rest.whole(row) < _AT_AN_END for row in closing.keys() & labels):
        found.sure, rows = set(closing), rest
    while True:
        gone = found.sure | found.doubtful
        left = {row: label for row, label in sorted(labels.items()) if row not in gone}
        sure, failed = _labelled(rows, left)
        found.sure |= sure
        found.doubt(failed, unmatched)
        if not sure:
            sure, complete = rows.unlabelled()
            found.doubt(sure, "they add up the rows beside them", not complete)
        if not sure or found.unbounded:
            break
        rows = rows.without(sure | failed)
    for word, same in _by_word(left | closing, found.sure | found.doubtful).items():
        last = same == [count - 1]
        if last and word.startswith("grand"):  # It closes subtotals, perhaps of other kinds.
            found.doubt(same, unmatched, unbounded=not _LABEL.search(word))
        elif same[0] in left:
            large = (last or word.startswith("sub")) and _SUM_LABEL.search(word)
            if left[same[0]].among_values or (large and rows.are_outsized(same, left)):
                found.doubt(same, unmatched)
    return found


def _by_word(labels: dict[int, _Label], settled: set[int]) -> dict[str, list[int]]:
    """The other rows whose label is bare."""
    rows: dict[str, list[int]] = {}
    for row, label in labels.items():
        if label.is_bare and row not in settled:
            rows.setdefault(label.word.lower(), []).append(row)
    return rows


def _labelled(rows: Rows, labels: dict[int, _Label]) -> tuple[set[int], set[int]]:
    """The labelled rows that add up, and any like them that do not."""
    ends, best, sure, failed = rows.ends(), 0.0, set[int](), set[int]()
    for marks, matches in _attempts(rows, labels):
        words = {labels[row].word for row in matches}
        # A label on a row that others add up, such as the firm Total Wine, is only a name.
        inside = np.zeros(len(marks), bool)
        for match in matches.values():
            inside[slice(*np.searchsorted(marks, match.span))] = True
        others = [row for row, within in zip(marks, inside, strict=True) if not within]
        namesakes = {row for row, label in labels.items() if label.word in words}
        misses = {*others, *namesakes} - matches.keys()
        at_end = [row for row in ends if row in matches]
        limit = _AT_AN_END if at_end else _ELSEWHERE
        if any(matches[row].is_sum and labels[row].is_bare for row in at_end):
            limit = 1.0
        # Each miss was one more try at a coincidence.
        odds = sum(np.log10(match.chance) for match in matches.values()) + len(misses)
        if odds < min(np.log10(limit), best):
            columns = {labels[row].column for row in matches}
            best, sure = odds, set(matches)
            failed = {row for row in others if row in misses and labels[row].column in columns}
    return sure, failed if len(sure) > 1 else set()


def _attempts(
    rows: Rows, labels: dict[int, _Label]
) -> Iterator[tuple[list[int], dict[int, Match]]]:
    """Some labels may be data, such as the grade Average, so several sets of them are tried."""
    sums = [row for row, label in labels.items() if _SUM_LABEL.search(label.word)]
    sets = [*([row] for row in rows.ends() if row in labels), sums, list(labels)]
    for at, marks in enumerate(sets):
        if marks and marks not in sets[:at]:
            for below in (True, False):
                yield marks, rows.matches(marks, below, set(sums))
