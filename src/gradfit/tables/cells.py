"""Part of a column, and the summary of it from which the column's type is inferred.

A column comes in parts: the blocks of a file, several files, or Dask partitions. Each part gives
its `Cells` and a `Profile`. The profiles are added up, and `column_types` infers from the sum.
"""

import graphlib
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from math import isnan
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit.tables.spellings import CellType, Reading, read_cell
from gradfit.tables.table import Kind

FEW = 24
MAX_LEVELS = 50_000
MAX_DECLARED_LEVELS = 2_000_000
CHARACTERS_PER_LEVEL = 160
_DAY_OF_2000, _DAY_OF_2040 = 10_957, 25_567
_PADDED = re.compile(r"0\d+")


class Cells(NamedTuple):
    """Numbers with NaN where missing or, if `words` is set, indices into that Arrow array.

    `readings` has each word's value under the two conventions of `read_cell`.
    """

    values: NDArray[Any]
    words: Any = None
    readings: NDArray[Any] | None = None


class Example(NamedTuple):
    row: int
    text: str


@attrs.define
class Tally:
    """The cells of one apparent type: their count, and the first example of each trait.

    Attributes:
        examples: By trait, such as `any` and `padded`. It is `ambiguous` if the two conventions
            read it differently, and 0 or 1 if only that convention can read it. Dates with
            points have these traits again, as in `dotted ambiguous`.
        spellings: How often each of the first few spellings occurs.
    """

    count: int = 0
    examples: dict[str | int, Example] = attrs.Factory(dict)
    units: dict[str, Example] = attrs.Factory(dict)
    spellings: Counter[str] = attrs.Factory(Counter)

    def note(self, example: Example, count: int, reading: Reading) -> None:
        cell_type, unit, first, second = reading
        self.count += count
        self.examples.setdefault("any", example)
        self._count_spelling(example.text, count)
        if cell_type == "word":
            return
        if first != second:
            trait = 1 if isnan(first) else 0 if isnan(second) else "ambiguous"
            self.examples.setdefault(trait, example)
            if cell_type == "date" and "." in example.text[:3]:
                self.examples.setdefault(f"dotted {trait}", example)
        elif first < 0 or _PADDED.fullmatch(example.text):
            self.examples.setdefault("negative" if first < 0 else "padded", example)
        if "(" in example.text:
            self.examples.setdefault("bracketed", example)
        day = second if isnan(first) else first
        if cell_type == "date" and not _DAY_OF_2000 <= day < _DAY_OF_2040:
            self.examples.setdefault("before 2000" if day < _DAY_OF_2000 else "from 2040", example)
        # Zero is the same in any unit, and is often written without one.
        if (unit or first or cell_type == "date") and len(self.units) <= FEW:
            self.units.setdefault(unit, example)

    def extend(self, later: "Tally", offset: int) -> None:
        self.count += later.count
        for trait, (row, text) in later.examples.items():
            self.examples.setdefault(trait, Example(offset + row, text))
        for unit, (row, text) in later.units.items():
            self.units.setdefault(unit, Example(offset + row, text))
        for word, count in later.spellings.items():
            self._count_spelling(word, count)

    def _count_spelling(self, word: str, count: int) -> None:
        if len(self.spellings) <= FEW or word in self.spellings:
            self.spellings[word] += count


@attrs.define
class Profile:
    """What is known of a column's parts so far.

    Attributes:
        missing_words: The cells that may mean "missing", by spelling. A null is the empty word.
        coded: Under each convention, how many other numbers are a declared missing code.
        levels: The distinct words, or None if they are more than `most_levels`.
        labels: The Python value of each level that was not a string.
        orders: For each part that is a category, its levels if their order is declared, else ().
        ranked: Whether a part calls its order a ranking, as an ordered pandas category does.
        parsed: The kinds of the parts that are stored as parsed values, without their text.
        assumed: The conventions by which ambiguous numbers in those parts were read.
    """

    rows: int = 0
    tallies: dict[CellType, Tally] = attrs.Factory(dict)
    missing_words: Counter[str] = attrs.Factory(Counter)
    coded: Counter[int] = attrs.Factory(Counter)
    levels: dict[str, None] | None = attrs.Factory(dict)
    most_levels: int = MAX_LEVELS
    labels: dict[str, Any] = attrs.Factory(dict)
    orders: set[tuple[str, ...]] = attrs.Factory(set)
    ranked: bool = False
    parsed: set[Kind] = attrs.Factory(set)
    assumed: set[int] = attrs.Factory(set)
    fault: str | None = None

    def count(self, cell_type: CellType) -> int:
        return self.tallies[cell_type].count if cell_type in self.tallies else 0

    def tally(self, cell_type: CellType) -> Tally:
        return self.tallies.get(cell_type) or self.tallies.setdefault(cell_type, Tally())

    def extend(self, later: "Profile") -> None:
        for labelled, bare in ((self, later), (later, self)):
            kinds = [*labelled.tallies], [*bare.tallies]
            if kinds == (["word"], ["number"]) and any(labelled.orders):
                self.fault = self.fault or "labels in one file and bare numbers in another"
        for cell_type, tally in later.tallies.items():
            self.tally(cell_type).extend(tally, self.rows)
        self.rows += later.rows
        self.missing_words += later.missing_words
        self.coded.update(later.coded)
        self.most_levels = max(self.most_levels, later.most_levels)
        if self.levels is None or later.levels is None:
            self.levels = None
        else:
            self.levels |= later.levels
            self.labels |= later.labels
            self.limit_levels()
        self.orders |= later.orders
        self.ranked |= later.ranked
        if len(self.orders) > 1 and sum(map(len, self.orders)) > MAX_DECLARED_LEVELS:
            self.orders = {()}  # or memory would grow with the number of parts
        self.parsed |= later.parsed
        self.assumed |= later.assumed
        self.fault = self.fault or later.fault

    def order(self) -> tuple[str, ...]:
        """The declared order of the levels, or (). pandas' alphabetical default declares none."""
        order = self._common_order()
        words = list(filter(None, order))
        return order if self.ranked or words != sorted(words) else ()

    def _common_order(self) -> tuple[str, ...]:
        """The one order of levels that agrees with every part's, or () if there is not just one."""
        if len(self.orders) < 2 or () in self.orders:
            return min(self.orders, default=())
        sorter = graphlib.TopologicalSorter[str]()
        steps = set[tuple[str, str]]()
        for order in self.orders:
            sorter.add(order[0])
            steps.update(itertools.pairwise(dict.fromkeys(filter(None, order))))
        for earlier, later in steps:
            sorter.add(later, earlier)
        try:
            merged = tuple(filter(None, sorter.static_order()))
        except graphlib.CycleError:
            return ()
        return merged if steps.issuperset(itertools.pairwise(merged)) else ()

    def limit_levels(self) -> None:
        levels, most = self.levels or {}, self.most_levels
        if len(levels) > most or sum(map(len, levels)) > most * CHARACTERS_PER_LEVEL:
            self.levels, self.labels = None, {}


Part = tuple[Cells, Profile]


def typed_part(kind: Kind, values: NDArray[Any], unit: str = "", gaps: bool = True) -> Part:
    """Numbers, days or flags that were stored as such. They are not copied.

    With `gaps=False`, the search for missing values is skipped.
    """
    profile, first, missing = Profile(len(values)), 0, 0
    if gaps and values.dtype.kind == "f" and isnan(values.min(initial=0)):
        absent = np.isnan(values)
        first, missing = int(absent.argmin()), int(np.count_nonzero(absent))
        profile.missing_words[""] = missing
    if count := len(values) - missing:
        example = Example(first, str(values[first]))
        cell_type: CellType = "word" if kind == "flag" else "date" if kind == "date" else "number"
        profile.tallies[cell_type] = Tally(count, {"any": example}, {unit: example})
    # A part of any column may be stored as floats if it is all missing.
    if count or kind != "number":
        profile.parsed.add(kind)
    if kind == "flag":
        profile.tally("word").spellings.update(("False", "True"))
        profile.labels = {"False": False, "True": True}
    return Cells(values), profile


def unusable_part(rows: int, what: str) -> Part:
    return Cells(np.zeros(rows)), Profile(rows, fault=f"{what}, which cannot be fitted")


def numeric_codes(codes: Iterable[str], convention: int) -> list[float]:
    """The missing-value codes that are numbers, under this convention where it can read them."""
    pairs = [
        (point, comma)
        for cell_type, _, point, comma in map(read_cell, codes)
        if cell_type == "number"
    ]
    return [pair[1 - convention] if isnan(pair[convention]) else pair[convention] for pair in pairs]


def without_codes(values: NDArray[Any], codes: Sequence[float]) -> NDArray[Any]:
    """The values with NaN for these missing-value codes. They are not copied if they hold none."""
    if not codes:
        return values
    # In a float32 column, -999.9 is the nearest float32.
    coded = np.isin(values, np.array(codes, values.dtype if values.dtype.kind == "f" else float))
    return np.where(coded, np.nan, values) if coded.any() else values
