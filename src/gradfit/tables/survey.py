"""The evidence that a column's cells give, gathered block by block before anything is decided."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from math import isnan
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit.tables.spellings import Look, Reading, clean, read_cell
from gradfit.tables.spool import Spool

FEW = 24
_LOOKS: tuple[Look, ...] = ("missing", "number", "date", "word")
_LOOK_CODES = {look: code for code, look in enumerate(_LOOKS)}


class Example(NamedTuple):
    row: int
    text: str


class Strings(NamedTuple):
    """A block's cells as positions in `words`, with each word's value under both conventions."""

    codes: NDArray[Any]
    words: list[str]
    values: NDArray[Any] | None


@attrs.define
class Sightings:
    """How many cells have one look, and the first of each sort among them.

    Attributes:
        only: For each convention, the first cell that no other can read.
        twofold: The first cell that the two conventions read differently.
        distinct: How often each of the first few spellings occurs.
    """

    first: Example
    count: int = 0
    only: dict[int, Example] = attrs.Factory(dict)
    twofold: Example | None = None
    units: dict[str, Example] = attrs.Factory(dict)
    distinct: Counter[str] = attrs.Factory(Counter)


@attrs.define
class Survey:
    """One column so far.

    Attributes:
        pieces: Each block's place in the spool, and whether it holds `Strings` or values.
        parsed: The look and assumed decimal mark of blocks that came as values.
        plain: Whether the last block held only numbers that need no more than pandas' parser.
    """

    spool: Spool
    missing_codes: frozenset[str]
    rows: int = 0
    seen: dict[Look, Sightings] = attrs.Factory(dict)
    missing_words: set[str] = attrs.Factory(set)
    pieces: list[tuple[int, bool]] = attrs.Factory(list)
    parsed: set[tuple[Look, str | None]] = attrs.Factory(set)
    plain: bool = False

    @cached_property
    def _coded_values(self) -> list[float]:
        return numeric_codes(self.missing_codes, 0)

    def count(self, look: Look) -> int:
        return self.seen[look].count if look in self.seen else 0

    def add(self, cells: NDArray[Any], decimal: str | None = None) -> None:
        if cells.dtype == object:
            self.pieces.append((self.spool.put_object(self._add_strings(cells)), True))
        else:
            self.pieces.append((self.spool.put(self._add_values(cells, decimal)), False))
        self.rows += len(cells)

    def add_as_typed(self, cells: NDArray[Any]) -> None:
        """Keep strings without studying them, which is most of the cost of a column of ids."""
        self.pieces.append((self.spool.put_object(_distinct(cells)), True))
        self.rows += len(cells)

    def _add_values(self, cells: NDArray[Any], decimal: str | None) -> NDArray[Any]:
        look: Look = "date" if cells.dtype.kind == "M" else "number"
        if look == "date":
            since = cells.astype("datetime64[us]") - np.datetime64(0, "us")
            cells = since / np.timedelta64(1, "s") / 86400
        self.parsed.add((look, decimal))
        present = ~np.isnan(cells)
        if count := int(np.count_nonzero(present)):
            row = int(present.argmax())
            first = Example(self.rows + row, f"{cells[row]:.15g}")
            sightings = self.seen.setdefault(look, Sightings(first))
            sightings.count += count
            if "" not in sightings.units and cells[present].any():
                row = int((present & (cells != 0)).argmax())
                sightings.units[""] = Example(self.rows + row, f"{cells[row]:.15g}")
        return cells

    def _unless_coded(self, word: str, reading: Reading) -> Reading:
        """The reading, or "missing" if the cell is a declared code however it is read."""
        look, _, *values = reading
        coded = look == "number" and all(isnan(v) or v in self._coded_values for v in values)
        return read_cell("") if coded or word in self.missing_codes else reading

    def _add_strings(self, cells: NDArray[Any]) -> Strings:
        codes, words, _ = _distinct(cells)
        readings = list(map(read_cell, words))
        if self.missing_codes:
            readings = list(map(self._unless_coded, words, readings))
        looks = np.array([_LOOK_CODES[reading[0]] for reading in readings])
        counts = np.bincount(codes)
        values = None
        if np.isin(looks, (_LOOK_CODES["number"], _LOOK_CODES["date"])).any():
            values = np.array([[r[2] for r in readings], [r[3] for r in readings]])

        def example(word: int) -> Example:
            # Words are numbered in order of appearance, so the lowest is the earliest.
            return Example(self.rows + int((codes == word).argmax()), words[word])

        self.plain = True
        for code in np.unique(looks):
            look, members = _LOOKS[code], np.flatnonzero(looks == code)
            if look == "missing":
                self.missing_words.update(words[word] for word in members)
                continue
            sightings = self.seen.setdefault(look, Sightings(example(members[0])))
            sightings.count += int(counts[members].sum())
            for word in members[: 2 * FEW]:
                if len(sightings.distinct) <= FEW or words[word] in sightings.distinct:
                    sightings.distinct[words[word]] += int(counts[word])
            if look == "word" or values is None:
                self.plain = False
                continue
            unread = np.isnan(values[:, members])
            for convention in (0, 1):
                if len(alone := members[unread[1 - convention]]):
                    sightings.only.setdefault(convention, example(alone[0]))
            differing = members[~unread.any(0) & (values[0, members] != values[1, members])]
            if len(differing) and not sightings.twofold:
                sightings.twofold = example(differing[0])
            for word in members.tolist():
                unit = readings[word][1]
                # Zero is the same in any unit, and is often written without one.
                is_new = unit not in sightings.units and (unit or readings[word][2] != 0)
                if is_new and len(sightings.units) <= FEW:
                    sightings.units[unit] = example(word)
            self.plain &= look == "number" and not any(sightings.units)
        self.plain &= self.count("number") > self.count("word") + self.count("date")
        return Strings(codes, words, values)


def _distinct(cells: NDArray[Any]) -> Strings:
    import pandas as pd

    codes, distinct = pd.factorize(cells)
    return Strings(codes.astype(np.int32), list(map(clean, distinct)), None)


def numeric_codes(codes: Iterable[str], convention: int) -> list[float]:
    """The missing-value codes that are numbers, under this convention where it can read them."""
    pairs = [(point, comma) for look, _, point, comma in map(read_cell, codes) if look == "number"]
    return [pair[1 - convention] if isnan(pair[convention]) else pair[convention] for pair in pairs]
