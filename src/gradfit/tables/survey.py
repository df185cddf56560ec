"""The evidence that a column's cells give, gathered block by block before anything is decided."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from math import isnan
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit.tables.bulk import LOOK_CODES, LOOKS, Readings, clean_cells, read_cells
from gradfit.tables.spellings import Look, read_cell
from gradfit.tables.spool import Spool

FEW = 24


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

    def _blank_coded(self, words: list[str], readings: Readings) -> None:
        """Make "missing" of each cell that is a declared code however it is read."""
        looks, _, values = readings
        coded = (np.isnan(values) | np.isin(values, self._coded_values)).all(axis=0)
        coded &= looks == LOOK_CODES["number"]
        coded |= np.fromiter(map(self.missing_codes.__contains__, words), bool, len(words))
        looks[coded], values[:, coded] = LOOK_CODES["missing"], np.nan

    def _add_strings(self, cells: NDArray[Any]) -> Strings:
        codes, words, _ = _distinct(cells)
        looks, units, values = readings = read_cells(words)
        if self.missing_codes:
            self._blank_coded(words, readings)
        counts = np.bincount(codes)

        def example(word: int) -> Example:
            # Words are numbered in order of appearance, so the lowest is the earliest.
            return Example(self.rows + int((codes == word).argmax()), words[word])

        self.plain = True
        for code in np.unique(looks):
            look, members = LOOKS[code], np.flatnonzero(looks == code)
            if look == "missing":
                self.missing_words.update(words[word] for word in members)
                continue
            sightings = self.seen.setdefault(look, Sightings(example(members[0])))
            sightings.count += int(counts[members].sum())
            for word in members[: 2 * FEW]:
                if len(sightings.distinct) <= FEW or words[word] in sightings.distinct:
                    sightings.distinct[words[word]] += int(counts[word])
            if look == "word":
                self.plain = False
                continue
            unread = np.isnan(values[:, members])
            for convention in (0, 1):
                if len(alone := members[unread[1 - convention]]):
                    sightings.only.setdefault(convention, example(alone[0]))
            differing = members[~unread.any(0) & (values[0, members] != values[1, members])]
            if len(differing) and not sightings.twofold:
                sightings.twofold = example(differing[0])
            # Zero is the same in any unit, and is often written without one.
            shown = members[(units[members] != "") | (values[0, members] != 0)]
            for unit in dict.fromkeys(units[shown].tolist()):
                if unit not in sightings.units and len(sightings.units) <= FEW:
                    sightings.units[unit] = example(shown[(units[shown] == unit).argmax()])
            self.plain &= look == "number" and not any(sightings.units)
        self.plain &= self.count("number") > self.count("word") + self.count("date")
        return Strings(codes, words, None if np.isnan(values).all() else values)


def _distinct(cells: NDArray[Any]) -> Strings:
    import pandas as pd

    codes, distinct = pd.factorize(cells)
    return Strings(codes.astype(np.int32), clean_cells(distinct.tolist()), None)


def numeric_codes(codes: Iterable[str], convention: int) -> list[float]:
    """The missing-value codes that are numbers, under this convention where it can read them."""
    pairs = [(point, comma) for look, _, point, comma in map(read_cell, codes) if look == "number"]
    return [pair[1 - convention] if isnan(pair[convention]) else pair[convention] for pair in pairs]
