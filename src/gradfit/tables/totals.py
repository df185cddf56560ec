"""Rows of totals. One is skipped only if it is labelled as a total and adds up.

A row that meets only one test, and is unlikely to be data, is refused. The `totals` option then
keeps or skips it.
"""

import re
from collections import Counter
from collections.abc import Collection
from itertools import product, takewhile
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit.core.errors import InputError
from gradfit.display import first_few
from gradfit.tables import buffers
from gradfit.tables.parsing import ParsedFile, Request, Types
from gradfit.tables.sums import Rows

_MOST_LABELS = 10_000
_END_ROWS = 2000
# A labelled row is a total if a chance match is less likely than this: at an end, or elsewhere.
_AT_AN_END, _ELSEWHERE = 0.05, 1e-3

_SUM = (
    "(?:sub|sous)?[- ]?totaa?l[set]?|(?:zwischen|gesamt)?(?:summe|ergebnis)|suma?|somme"
    "|(?:ins)?gesamt|[合总小]计|[合小]計|汇总|итого|^all|^overall"
)
_MEAN = "means?|averages?|avg|mittelwert|durchschnitt|moyenne|promedio|平均值?"
_OTHER = r"median|count|n|min(?:imum)?|max(?:imum)?|range|var(?:iance|p)?|sd|sem?|std|product"
_OTHER += r"|st(?:d|andard)?\W*(?:dev(?:iation|p)?|err(?:or)?)|standardabweichung"
_SAYS_SUM = re.compile(rf"(?i)(?:^|[^a-z])(?:{_SUM})(?:$|[^a-z])")
_SAYS_TOTAL = re.compile(rf"(?i)(?:^|[^a-z])(?:{_SUM}|{_MEAN})(?:$|[^a-z])")
_LABEL = re.compile(rf"{_SAYS_TOTAL.pattern}|(?:^| )(?:{_OTHER})(?: values?)?\W*$")
# A label that is only a statistic's name, such as `Total` but not `North total`.
_BARE = re.compile(rf"(?i)(?:grand |overall |column )?(?:{_SUM}|{_MEAN}|{_OTHER})(?: values?)?\W*")


def without_totals(file: ParsedFile, types: Types) -> tuple[Request, list[str]]:
    """How to read the file so that its totals are left out, and notes that say so."""
    request, source, count = file.request, file.summary.source, file.summary.rows
    options = request.options
    numeric = [name for name, (_, kind) in types.items() if kind.column.kind == "number"]
    if not source.may_have_totals or options.totals == "keep" or count < 3:
        return request, []
    labels, strays = _find_labels(file, types)
    if options.verbatim and not options.totals:
        # Predictions line up with their rows, so a label among numbers is only a missing value.
        options = attrs.evolve(options, missing_values=[*options.missing_values, *sorted(strays)])
        last = labels.get(count - 1, "")
        note = f"The last row, {last!r}, is kept; --totals skip skips totals."
        return attrs.evolve(request, options=options), [note] if _BARE.fullmatch(last) else []
    if not numeric:
        return request, []
    chosen = {name: types[name] for name in numeric[:4] + numeric[-4:]}
    ends = range(count) if options.totals else [*range(_END_ROWS), *range(count - _END_ROWS, count)]
    with np.errstate(all="ignore"):
        rows = Rows(file.map_chunks(chosen, lambda chunk: chunk), np.sort([*ends, *labels]))
        entries = rows.starts.searchsorted(list(labels)).tolist()
        sure, doubtful = _search(rows, dict(zip(entries, labels.values(), strict=True)), strays)
    refused = doubtful and not options.totals
    if not (found := sorted(doubtful if refused else sure | doubtful)):
        return request, []
    lines = file.lines(rows.starts[found].tolist()).tolist()
    named = f"{source.place}{'s' * (len(lines) > 1)} {first_few(lines, 10)}"
    if refused:
        raise InputError(
            f"{request.path}: There may be totals on {named}: they add up other rows or are "
            "labelled so, but not both. Give --totals keep if they are data, or else --totals skip."
        )
    note = f"Skipped {named}, with totals of other rows; --totals keep keeps them."
    return attrs.evolve(request, omitted=lines), [note]


def _find_labels(file: ParsedFile, types: Types) -> tuple[dict[int, str], set[str]]:
    """The rows labelled as a statistic, and the total labels found in number or date columns."""
    labels, strays = dict[int, str](), set[str]()
    for own, kind in types.values():
        column, found = kind.column, dict[int, str]()
        # Where every row says which statistic it holds, none is a total.
        all_named = column.levels[1:] and all(map(_BARE.fullmatch, column.levels))
        if "word" not in file.summary.profiles[own].tallies or (all_named and not column.missing):
            continue
        for block, start in enumerate(file.bounds[:-1]):
            [(codes, words, _)] = file.cells([own], block)
            if words is not None and len(found) <= _MOST_LABELS:
                marked = np.flatnonzero(np.isin(codes, buffers.matching(words, _LABEL)))
                found |= {start + r: words[codes[r]].as_py() for r in marked[: _MOST_LABELS + 1]}
        if len(found) <= _MOST_LABELS and column.kind != "flag":  # More are categories.
            labels |= {r: w for r, w in found.items() if not _SAYS_TOTAL.search(labels.get(r, ""))}
            strays.update(
                filter(_SAYS_TOTAL.search, found.values() if column.kind != "text" else ())
            )
    return labels, strays


def _search(rows: Rows, labels: dict[int, str], strays: Collection[str]) -> tuple[set[int], ...]:
    """The entries that are surely totals, and those that may be."""
    marks = {at: word for at, word in labels.items() if _SAYS_TOTAL.search(word)}
    sure, doubtful, unmatched, last = set[int](), set[int](), set[int](), len(rows.starts) - 1
    # Final rows of statistics, such as SD and Max, count if a mean or total among them adds up.
    # Without one, they cannot be checked.
    closing = list(takewhile(lambda at: _BARE.fullmatch(labels.get(at, "")), range(last, 0, -1)))
    closing = closing[: len({labels[at] for at in closing})]
    rest = rows.moments[: last + 1 - len(closing)].sum(axis=0, keepdims=True)
    if closing[1:] and any(rows.chances(at, rest) < _AT_AN_END for at in marks.keys() & closing):
        sure.update(closing)
    elif closing[1:] and not marks.keys() & closing:
        uses = Counter(labels.values())
        doubtful.update(closing if all(uses[labels[at]] == 1 for at in closing) else ())
    while True:
        rows.remove(gone := sure | doubtful)
        marks = {at: word for at, word in marks.items() if at not in gone}
        found, failed = _labelled(rows, marks)
        sure, unmatched = sure | found, unmatched | failed
        if not found:
            doubtful |= (unmatched - gone) or rows.unlabelled(1) or rows.unlabelled(-1)
        if sure | doubtful == gone:
            break
    sizes = np.nan_to_num(np.abs(rows.values))
    # How many times an entry exceeds the largest of the data, in any one column.
    largest = np.delete(sizes, list(labels), 0).max(axis=0, initial=0)
    excess = np.nan_to_num(sizes / largest).max(axis=1)
    left = {at: word for at, word in labels.items() if at not in gone}
    for word in filter(_BARE.fullmatch, set(left.values())):
        same = [at for at in left if left[at] == word]
        if same == [last] and word.lower().startswith("grand "):  # Grand Max implies North Max.
            doubtful.update(at for at in left if left[at].endswith(word[len("grand") :]))
        large = word.lower().startswith("sub") and (excess[same] > 1).all()
        if word in strays or (large and _SAYS_SUM.search(word)):
            doubtful.update(same)
    return sure, doubtful | (_outside_the_data(rows, labels, gone, excess) - gone)


def _outside_the_data(
    rows: Rows, labels: dict[int, str], gone: set[int], excess: NDArray[Any]
) -> set[int]:
    """The totals above or below all the data, if one is too large to be data and is not a name.

    An export that was filtered or cut short has such totals, which do not add up.
    """
    data = np.setdiff1d(np.flatnonzero(rows.moments[:, 1].any(axis=1)), list(labels))
    marks = [at for at, word in labels.items() if len(data) and _SAYS_TOTAL.search(word)]
    inside, found = {labels[at] for at in set(marks) - gone if data[0] < at < data[-1]}, set[int]()
    above, below = [at for at in marks if at < data[0]], [at for at in marks if at > data[-1]]
    # Rows are often sorted with the largest or the latest first, so more is asked of those above.
    for side, least in ((above, 2), (below, 1)):
        uses = Counter(labels[at] for at in side)
        words = [labels[at] for at in side if excess[at] > least and _SAYS_SUM.search(labels[at])]
        lone = [word for word in words if uses[word] == 1 and word not in inside]
        found.update(side if any(_BARE.fullmatch(word.partition(":")[0]) for word in lone) else ())
    return found


def _labelled(rows: Rows, marks: dict[int, str]) -> tuple[set[int], set[int]]:
    """The labelled entries that add up, and any like them that do not."""
    filled = np.flatnonzero(rows.moments[:, 1].any(axis=1))
    ends = marks.keys() & {*filled[:1], *filled[-1:]}
    sums = {at for at, word in marks.items() if _SAYS_SUM.search(word)}
    best, sure, failed = 0.0, set[int](), set[int]()
    # Some labels may be data, such as the grade Average, so several sets of them are tried.
    for tried, way in product([*({at} for at in ends), sums, set(marks)], (1, -1)):
        found, counted = rows.totals(tried, way, sums)
        words = {marks[at] for at in found}
        # A label on a row that others add up, such as the firm Total Wine, is only a name.
        misses = tried - counted - found.keys()
        same_label = {at for at in marks if marks[at] in words} - found.keys()
        limit = _AT_AN_END if ends & found.keys() else _ELSEWHERE
        if any(len(found) > 1 or _BARE.fullmatch(marks[at]) for at in ends & sums & found.keys()):
            limit = 1
        # Correct for multiple comparisons: each label that fails multiplies the chance by 10.
        log_chance = np.log10(list(found.values())).sum() + len(misses | same_label)
        if log_chance < min(np.log10(limit), best):
            best, sure, failed = log_chance, set(found), misses
    return sure, failed if len(sure) > 1 else set()
