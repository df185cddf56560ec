"""Finding a text file's separator, and splitting its first and last lines by it."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence

import attrs

from gradfit.core.errors import InputError
from gradfit.tables.names import quoted
from gradfit.tables.spellings import clean, read_cell

COMMENT = re.compile(r"#(?:[ #]|$)|//|```")
_SAMPLE_CHARACTERS = 20_000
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


def split_rows(lines: Sequence[str], separator: str) -> list[Row]:
    """Lines as rows of clean cells. A space as separator stands for any run of whitespace."""
    records: Iterable[tuple[list[str], int]]
    if separator == " ":
        found = ([a or b for a, b in _SPACED_CELL.findall(line)] for line in lines)
        records = ((cells, stop) for stop, cells in enumerate(found, 1))
    else:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        records = ((cells, reader.line_num) for cells in reader)
    rows, start = list[Row](), 0
    try:
        for cells, stop in records:
            if any(cleaned := [clean(cell) for cell in cells]):
                rows.append(Row(start, stop, cleaned, bool(rows) and rows[-1].stop < start))
            start = stop
    except csv.Error:
        pass  # A huge cell ends the sample; the parser judges it when it gets there.
    return rows


def usual_width(rows: Iterable[Row]) -> int:
    tally = Counter(len(row.cells) for row in rows)
    return max(tally, key=lambda width: (tally[width], width), default=1)


def find_separator(lines: Sequence[str]) -> str:
    """The separator of the table that begins in these lines."""
    import clevercsv

    lines = [line for line in lines if line.strip() and not COMMENT.match(line)]
    if not lines:
        return ","
    # Title lines would mislead, so the sample comes from further down where there is enough.
    later = lines[len(lines) // 2 :] if len(lines) > 40 else lines
    sample = "".join(line[:2000].rstrip("\r\n") + "\n" for line in later)[:_SAMPLE_CHARACTERS]
    dialect = clevercsv.Detector().detect(sample, delimiters=list(",;\t|"))
    found: str = (dialect and dialect.delimiter) or ""
    # Decimal commas and commas in prose can look as regular as the true separator.
    steadiness = {mark: _steadiness(lines, mark) for mark in ";\t|," if mark in sample}
    steady = [mark for mark in steadiness if steadiness[mark] >= 0.5]
    if steady and found not in steady[:1]:
        found = max(steady, key=steadiness.__getitem__)
    if _is_spaced(lines, found):
        return " "
    if found == "," and "," not in lines[0] and all(map(_is_value, lines[1:])):
        if all(line.count(",") == 1 for line in lines[1:]):
            raise InputError(
                f"Lines such as {quoted(lines[1].strip())} could hold one number or two. Give "
                "--separator ';' for one or --separator ',' for two."
            )
        return ";"
    return found or ","


def _steadiness(lines: Sequence[str], separator: str) -> float:
    """The share of rows that have the usual number of cells, if that is more than one."""
    rows = split_rows(lines, separator)
    width = usual_width(rows)
    return sum(len(row.cells) == width for row in rows) / len(rows) if width > 1 else 0.0


def _is_spaced(lines: Sequence[str], found: str) -> bool:
    """Whether whitespace splits the lines evenly, and frees values that `found` leaves joined."""
    spaced, separated = _steadiness(lines, " "), _steadiness(lines, found) if found else 0.0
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
