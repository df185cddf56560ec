"""Finding a text file's separator, and splitting its first and last lines by it."""

import contextlib
import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import attrs

from gradfit.core.errors import InputError
from gradfit.tables.names import quoted
from gradfit.tables.spellings import clean, read_cell

COMMENT = re.compile(r"#(?:[ #]|$)|//|```")
_SPACED_CELL = re.compile(r'"((?:[^"]|"")*)"|([^ \t\r\n]+)')


@attrs.frozen
class Row:
    """A row that is not empty, and the lines it spans: from index `start` up to `stop`."""

    start: int
    stop: int
    cells: list[str]
    after_gap: bool

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


def records(lines: Sequence[str], separator: str) -> Iterator[tuple[list[str], int]]:
    """Each row's cells, and the index of the line after it. A space stands for any whitespace."""
    if separator == " ":
        found = ([a or b for a, b in _SPACED_CELL.findall(line)] for line in lines)
        return ((cells, stop) for stop, cells in enumerate(found, 1))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return ((cells, reader.line_num) for cells in reader)


def split_rows(lines: Sequence[str], separator: str) -> list[Row]:
    """The rows that are not empty, with clean cells."""
    rows, start = list[Row](), 0
    with contextlib.suppress(csv.Error):  # A huge cell ends the sample.
        for cells, stop in records(lines, separator):
            if any(cleaned := [clean(cell) for cell in cells]):
                rows.append(Row(start, stop, cleaned, bool(rows) and rows[-1].stop < start))
            start = stop
    return rows


def usual_width(rows: Iterable[Row]) -> int:
    tally = Counter(len(row.cells) for row in rows)
    return max(tally, key=lambda width: (tally[width], width), default=1)


def find_separator(lines: Sequence[str]) -> str:
    """The separator of the table that begins in these lines."""
    lines = [line for line in lines if line.strip() and not COMMENT.match(line)]
    if not lines:
        return ","
    # Decimal commas and commas in prose can be as regular as the true separator, so a comma
    # loses a tie.
    sample = "".join(lines)
    regularity = {mark: _regularity(lines, mark) for mark in ";\t|," if mark in sample}
    found = max(filter(regularity.get, regularity), key=regularity.__getitem__, default="")
    if re.search(r"[ \t]", sample) and _is_spaced(lines, found):
        return " "
    if found in "," and "," in sample and "," not in lines[0] and all(map(_is_value, lines[1:])):
        if all(line.count(",") == 1 for line in lines[1:]):
            raise InputError(
                f"Lines such as {quoted(lines[1].strip())} could hold one number or two. Give "
                "--separator ';' for one or --separator ',' for two."
            )
        return ";"
    return found or ","


def _regularity(lines: Sequence[str], separator: str) -> float:
    """The share of rows that have the usual number of cells, if that is more than one."""
    rows = split_rows(lines, separator)
    width = usual_width(rows)
    return sum(len(row.cells) == width for row in rows) / len(rows) if width > 1 else 0.0


def _is_spaced(lines: Sequence[str], found: str) -> bool:
    """Whether whitespace splits the lines evenly, and separates values that `found` does not."""
    spaced, separated = _regularity(lines, " "), _regularity(lines, found) if found else 0.0
    if spaced < max(separated, 0.5):
        return False
    last = lines[-20:]
    rows = split_rows(last, " ")
    if not separated:
        heads_columns = len(split_rows(lines[:1], " ")[0].cells) == usual_width(rows)
        return heads_columns or _most(
            not _is_value(line) and any(map(_is_value, line.split())) for line in last
        )
    if _most(any(cell.endswith(found) for cell in row.cells) for row in rows):
        return False
    if found == "," and spaced > separated:
        return _most(any(map(_is_value, row.cells)) for row in rows)
    joined = [
        any(sum(map(_is_value, cell.split())) > 1 and not _is_value(cell) for cell in row.cells)
        for row in split_rows(last, found)
    ]
    return any(joined) if spaced > separated else _most(joined)


def _is_value(text: str) -> bool:
    return read_cell(clean(text))[0] != "word"


def _most(answers: Iterable[bool]) -> bool:
    tally = Counter(answers)
    return tally[True] > tally[False]
