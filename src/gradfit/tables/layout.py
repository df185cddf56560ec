"""Where the table lies in a text file: its separator, header, and title and footer lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise

import attrs

from gradfit.core.errors import InputError
from gradfit.tables.names import quoted
from gradfit.tables.spellings import clean, flag_value, read_cell

_SAMPLE_CHARACTERS = 20_000
_SPACED_CELL = re.compile(r'"((?:[^"]|"")*)"|([^ \t\r\n]+)')
_COMMENT = re.compile(r"#(?:[ #]|$)|//|```")
_REMARK = re.compile(
    r"[#*©]+ |\*+\w|```|(?:data )?(?:sources?|notes?|quelle|注|数据来源) ?[:：]", re.IGNORECASE
)
_BRACKETED = re.compile(r"[(\[].*[)\]]")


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


@attrs.frozen
class Layout:
    """The top of a table.

    Attributes:
        header: The column names, or None.
        start: The index of the first line of data.
        skipped: The rows before it, other than the header.
        kinds: For each column of numbers, dates or flags, what its cells look like.
    """

    header: list[str] | None
    width: int
    start: int
    skipped: list[Row]
    kinds: dict[int, str]


def split_rows(lines: Sequence[str], separator: str) -> list[Row]:
    """The first lines as rows of clean cells. A space as separator stands for any whitespace."""
    records: Iterable[tuple[list[str], int]]
    if separator == " ":
        found = ([a or b for a, b in _SPACED_CELL.findall(line)] for line in lines)
        records = ((cells, stop) for stop, cells in enumerate(found, 1))
    else:
        # The csv module limits a cell's length, and only a cell's first characters matter here.
        long_cell = re.compile(
            rf'([^"\r\n{re.escape(separator)}]{{1000}})[^"\r\n{re.escape(separator)}]+'
        )
        short = (long_cell.sub(r"\1", line) if len(line) > 100_000 else line for line in lines)
        reader = csv.reader(short, delimiter=separator, skipinitialspace=True)
        records = ((cells, reader.line_num) for cells in reader)
    rows, start = list[Row](), 0
    try:
        for cells, stop in records:
            if any(cleaned := [clean(cell) for cell in cells]):
                rows.append(Row(start, stop, cleaned, bool(rows) and rows[-1].stop < start))
            start = stop
    except csv.Error:
        pass  # A huge quoted cell ends the sample; the parser judges it when it gets there.
    return rows


def find_separator(lines: Sequence[str]) -> str:
    import clevercsv

    lines = [line for line in lines if line.strip() and not _COMMENT.match(line)]
    # Title lines would mislead, so the sample comes from further down where there is enough.
    later = lines[len(lines) // 2 :] if len(lines) > 40 else lines
    sample = "".join(line[:2000].rstrip("\r\n") + "\n" for line in later)[:_SAMPLE_CHARACTERS]
    dialect = clevercsv.Detector().detect(sample, delimiters=list(",;\t|")) if sample else None
    found: str = (dialect and dialect.delimiter) or ""
    # Decimal commas and commas in prose can look more regular than the true separator.
    marks = [mark for mark in ";\t|," if mark in sample]
    steady = [mark for mark in marks if _steadiness(lines, mark) >= 0.5]
    if steady and found not in steady[:1]:
        found = max(steady, key=lambda mark: _steadiness(lines, mark))
    if _is_spaced(lines, found):
        return " "
    if (
        found == ","
        and "," not in lines[0]
        and all(_kind(clean(line)) != "word" for line in lines[1:])
    ):
        return ";"  # One column of numbers such as 1,5.
    return found or ","


def _steadiness(lines: Sequence[str], separator: str) -> float:
    """The share of rows that have the usual number of cells, if that is more than one."""
    widths = [len(row.cells) for row in split_rows(lines, separator)]
    usual = _usual(widths)
    return widths.count(usual) / len(widths) if usual > 1 else 0.0


def _is_spaced(lines: Sequence[str], found: str) -> bool:
    """Whether whitespace splits the lines evenly, and frees values that `found` leaves joined."""
    if _steadiness(lines, " ") < (_steadiness(lines, found) if found else 0.5):
        return False

    def share_of_values(separator: str) -> float:
        cells = [cell for row in split_rows(lines[-20:], separator) for cell in row.filled[:50]]
        return sum(_kind(cell) != "word" and cell[-1] != "," for cell in cells) / len(cells or "-")

    return share_of_values(" ") > share_of_values(found or "\n") if found else _spaced_alone(lines)


def _spaced_alone(lines: Sequence[str]) -> bool:
    rows = split_rows(lines, " ")
    width = _usual(len(row.cells) for row in rows)
    whole = sum(_kind(clean(line)) != "word" for line in lines) > len(lines) / 2
    return len(rows[0].cells) == width or (not whole and bool(_column_kinds(rows)))


def find_layout(rows: list[Row], separator: str, header: bool | None, offset: int) -> Layout:
    """Find the header and the first data row. `offset` lines were skipped before the sample."""
    kinds = _column_kinds(rows)
    width = _usual(len(row.cells) for row in rows if not _is_comment(row))
    top = _first_row(rows, kinds, width)
    if header is False:
        top = next((i for i, row in enumerate(rows[:top]) if len(row.filled) == width), top)
    elif separator == " " and top and rows[top - 1].cells[0] == "#":
        top -= len(rows[top - 1].cells) == width + 1 and not _is_names(rows[top], kinds)
    row, below = rows[top], rows[top + 1 :]
    if row.cells[0].startswith("# ") or (separator == " " and row.cells[0] == "#"):
        # numpy and gnuplot write the header as a comment.
        first = [] if row.cells[0] == "#" else [clean(row.cells[0][2:])]
        if not re.match("of ", row.cells[0][2:]):
            row = attrs.evolve(row, cells=first + row.cells[1:])
    if header is None:
        header = _is_header(row, below, kinds, offset)
    if not header:
        return Layout(None, max(width, len(row.cells)), row.start, rows[:top], kinds)
    names = [" ".join(cell.split()) for cell in row.cells]
    if below and _is_units(below[0], kinds):
        return Layout(names, len(names), below[0].stop, [*rows[:top], below[0]], kinds)
    return Layout(names, len(names), row.stop, rows[:top], kinds)


def find_footer(lines: Sequence[str], separator: str, layout: Layout) -> int:
    """The index among a file's last lines at which only remarks and empty lines are left."""
    end = len(lines)
    for index in reversed(range(len(lines))):
        if lines[index].count('"') % 2:
            break
        if rows := split_rows(lines[index : index + 1], separator):
            gap = index > 0 and not split_rows(lines[index - 1 : index], separator)
            if not _is_remark(rows[0], gap, layout):
                break
        end = index
    return end


def _is_remark(row: Row, after_gap: bool, layout: Layout) -> bool:
    first = row.cells[0]
    if _kind(first) != "word" or any(
        _kind(cell) == layout.kinds.get(column) for column, cell in enumerate(row.cells)
    ):
        return False
    if _REMARK.match(first + " "):
        return True
    if layout.width == 1:
        return after_gap and 0 in layout.kinds and " " in first
    if len(row.filled) > 1:
        return after_gap and len(row.cells) < layout.width
    # A lone word under a column of words may be a row whose other cells are missing.
    return 0 in layout.kinds or after_gap or (len(row.cells) == 1 and len(first.split()) > 2)


def _first_row(rows: list[Row], kinds: dict[int, str], width: int) -> int:
    """The index of the header or, failing that, of the first data row."""
    used = len({column for row in _body(rows) for column, cell in enumerate(row.cells) if cell})
    best, most = None, 0
    for index, row in enumerate(rows):
        if _is_comment(row) and len(row.cells) != width:
            continue
        count = len(set(row.filled))
        is_data = not _is_names(row, kinds) and any(
            _kind(cell) == kinds.get(column) for column, cell in enumerate(row.cells)
        )
        if is_data and not _is_detail(rows, index, kinds, width):
            # Only a row that names most columns can be the header of this data.
            named = best is not None and 2 * len(rows[best].filled) > min(used, len(row.filled))
            return (
                best if best is not None and (named or _names_values(rows[best], kinds)) else index
            )
        restarts = row.after_gap or (best is not None and _is_comment(rows[best]))
        if not is_data and (count > most or (count == most and restarts and kinds)):
            if best is not None and not kinds and len(rows[best].filled) > max(1, used - 2):
                break
            best, most = index, count
    return best or 0


def _names_values(row: Row, kinds: dict[int, str]) -> bool:
    """Whether a row with empty cells names every column of values but the row labels."""
    columns = kinds.keys() - {0}
    return bool(columns) and all(
        column < len(row.cells) and row.cells[column] for column in columns
    )


def _is_detail(rows: list[Row], index: int, kinds: dict[int, str], width: int) -> bool:
    """Whether a row such as `Exported,2024-01-05` is followed by the real header."""
    if len(rows[index].filled) > 2 or _kind(rows[index].cells[0]) != "word":
        return False
    for row in rows[index + 1 : index + 30]:
        if _is_names(row, kinds) and len(row.filled) >= max(2, width - 1):
            return row.after_gap or len(row.filled) > 2
        if len(row.filled) > 2:
            return row.after_gap and len(rows[index].cells) < width
    return False


def _is_names(row: Row, kinds: dict[int, str]) -> bool:
    """Whether most cells above values are unlike them."""
    odd, alike = _compare(row, kinds)
    return len(odd) > len(alike)


def _compare(row: Row, kinds: dict[int, str]) -> tuple[list[int], list[int]]:
    """The columns of values in which this row's cell is unlike the rest, and those where alike."""
    looks = {column: _kind(cell) for column, cell in enumerate(row.cells) if column in kinds}
    odd = [column for column, look in looks.items() if look not in ("missing", kinds[column])]
    return odd, [column for column, look in looks.items() if look == kinds[column]]


def _is_header(row: Row, below: list[Row], kinds: dict[int, str], offset: int) -> bool:
    def beneath(column: int) -> list[str]:
        return [other.cells[column] for other in below if any(other.cells[column : column + 1])]

    if not below:
        return any(_kind(cell) == "word" for cell in row.cells)
    odd, alike = _compare(row, kinds)
    if not alike:
        return bool(odd) or not all(cell in beneath(i) for i, cell in enumerate(row.cells) if cell)
    numbers = [read_cell(row.cells[column])[2] for column in alike]
    steps = {round(b - a, 9) for a, b in pairwise(numbers)}
    under = [read_cell(cell)[2] for column in alike[:50] for cell in beneath(column)]
    years = all(re.fullmatch(r"(19|20)\d\d", row.cells[column]) for column in alike)
    years = years and sum(1800 <= value <= 2200 for value in under) < len(under) / 5
    run = len(steps) == 1 and 0 not in steps
    if len(odd) > len(alike) or (odd and (years or run)):
        return True
    if years and len(numbers) > 1 and all(0 < abs(step) <= 10 for step in steps):
        return True
    # pandas numbers unnamed columns 0, 1, 2, ...
    counted = len(row.filled) > 1 and row.filled == [str(n) for n in range(len(row.filled))]
    if counted and (len(row.filled) > 3 or not row.cells[0]):
        return True
    if odd or years or (counted and sum(value % 1 > 0 for value in under) > len(under) / 2):
        raise InputError(
            f"Line {offset + row.start + 1} could be the header or the first row of data: it holds "
            f"{quoted(', '.join(row.cells))}. Say which with --header or --no-header."
        )
    return False


def _is_units(row: Row, kinds: dict[int, str]) -> bool:
    """Whether the row under the header gives units, as `,kg,m` and `(name),(kg)` do."""
    odd, alike = _compare(row, kinds)
    if alike or not odd or any(re.search(r"^\W*\d", cell) for cell in row.cells):
        return False
    if all(_BRACKETED.fullmatch(cell) or cell == "-" for cell in row.filled):
        return True
    others = [cell for column, cell in enumerate(row.cells) if column not in kinds]
    return len(row.cells) > 1 and set(others) <= {"", "-"} and max(map(len, row.cells)) <= 8


def _column_kinds(rows: list[Row]) -> dict[int, str]:
    tallies: dict[int, Counter[str]] = {}
    for row in _body(rows):
        for column, cell in enumerate(row.cells):
            if (kind := _kind(cell)) != "missing":
                tallies.setdefault(column, Counter())[kind] += 1
    # A tie goes to the values, since words above and below a table are usual.
    usual = {c: max(t, key=lambda kind: (t[kind], kind != "word")) for c, t in tallies.items()}
    return {column: kind for column, kind in usual.items() if kind != "word"}


def _body(rows: list[Row]) -> list[Row]:
    """Rows that are most likely data."""
    return rows[len(rows) // 2 :] if len(rows) > 60 else rows[1:] or rows


def _kind(cell: str) -> str:
    look, unit, _, _ = read_cell(cell)
    if look == "word":
        return "flag" if len(cell) > 1 and flag_value(cell) is not None else "word"
    return "measure" if look == "number" and unit else look


def _is_comment(row: Row) -> bool:
    return bool(_COMMENT.match(row.cells[0]))


def _usual(widths: Iterable[int]) -> int:
    tally = Counter(widths)
    return max(tally, key=lambda width: (tally[width], width), default=1)
