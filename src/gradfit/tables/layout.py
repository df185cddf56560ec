"""Where the table lies in a text file: its header, and its title and footer lines."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, takewhile, zip_longest

import attrs

from gradfit.core.errors import InputError
from gradfit.tables.names import quoted
from gradfit.tables.separator import COMMENT, Row, split_rows, usual_width
from gradfit.tables.spellings import clean, flag_value, is_plainly_missing, read_cell

_REMARK = re.compile(
    r"[#*©]+ |\*+\w|```|(?:data )?(?:sources?|notes?|quelle|注|数据来源) ?[:：]", re.IGNORECASE
)
# A sentence has small words, a colon, a full stop, or a capital on its first word alone.
_PROSE = re.compile(
    r"(?i: (?:the|these|this|are|is|was|were|by|from|for|and|of|with|in) )|: |[.!] $"
    r"|^\W*[A-Z][a-z]{2,}(?: [a-z]{3,})+ $"
)
_UNIT = re.compile(r"(?:[^\W\d]|[°$€£¥])[^:]{0,11}")
_ANSWERS = {"Response", "Open-Ended Response"}  # SurveyMonkey puts these under its questions
_ANNOTATION = re.compile(r"[(\[].*[)\]]|-|:?[-=]{3}[-=+:]*")


@attrs.frozen
class Layout:
    """The top of a table.

    Attributes:
        names: The columns' names, which are made up unless it `has_header`.
        start: The index of the first line of data.
        skipped: The rows before it, other than the header.
        kinds: For each column of numbers, dates or flags, what its cells look like.
        units: Those in a row under the header, or the groups above names that repeat.
    """

    names: list[str]
    has_header: bool
    start: int
    skipped: list[Row]
    kinds: dict[int, str]
    units: Sequence[str] = ()

    @property
    def width(self) -> int:
        return len(self.names)

    def is_data(self, cells: list[str]) -> bool:
        """Whether these cells have values, and no words, where the table has values."""
        odd, alike = _compare(Row(0, 0, list(map(clean, cells)), False), self.kinds)
        return bool(alike) and not odd

    def is_header(self, cells: list[str]) -> bool:
        """Whether these cells are the names again, or other names where the table has values."""
        row = Row(0, 0, list(map(clean, cells)), False)
        odd, alike = _compare(row, self.kinds)
        words = {row.cells[column] for column in odd if _kind(row.cells[column]) == "word"}
        begins_alike = row.cells[0] == self.names[0] != ""
        repeated = row.cells == self.names and bool(odd or alike) and _kind(row.cells[0]) == "word"
        return repeated or (not alike and len(words) > (0 if begins_alike else 1))


def find_layout(rows: list[Row], separator: str, header: bool | None, offset: int) -> Layout:
    """Find the header and the first data row. `offset` lines were skipped before the sample."""
    kinds = _column_kinds(rows)
    width = usual_width(row for row in rows if not _is_comment(row))
    if separator == " ":
        rows = [_join_comment_mark(row, width) for row in rows]
    top = _first_row(rows, kinds, width, header)
    if header is False:
        top = next((i for i, row in enumerate(rows[:top]) if len(row.filled) == width), top)
    row, below = rows[top], rows[top + 1 :]
    if header is None:
        header = _is_header(row, below, kinds, offset)
    if not header:
        names = _made_up_names(rows[top:], max(width, len(row.cells)))
        return Layout(names, False, row.start, rows[:top], kinds)
    names = [" ".join(cell.split()) for cell in row.cells]
    # numpy and gnuplot write the header as a comment.
    names[0] = re.sub("^# (?!of )", "", names[0])
    # Qualtrics puts the questions under the header, and then their ids.
    survey = len(below) > 1 and below[1].cells[0].startswith('{"ImportId"')
    more = below[: 2 if survey else bool(below) and _is_subheading(row, below, kinds)]
    start, under = [row, *more][-1].stop, more[0].cells if len(more) == 1 else []
    if _names_under_groups(names, under):
        lower = [own or group for group, own in zip_longest(names, under, fillvalue="")]
        return Layout(lower, True, start, [*rows[:top], row], kinds, _groups_of(lower, names))
    # As a unit, % would say that the numbers were divided by 100.
    units = [cell.strip("()[]").replace("%", "percent") for cell in under]
    units = [unit if _UNIT.fullmatch(unit) else "" for unit in units]
    groups = _groups_of(names, rows[top - 1].cells) if top and not row.after_gap else []
    units = [" ".join(pair).strip() for pair in zip_longest(groups, units, fillvalue="")]
    return Layout(names, True, start, [*rows[:top], *more], kinds, units)


def _names_under_groups(upper: list[str], lower: list[str]) -> bool:
    """Whether a header's second row has the names: they repeat, and the first row has gaps."""
    pairs = list(zip_longest(upper, lower, fillvalue=""))
    gaps = [own for group, own in pairs if own and not group]
    return len(set(gaps)) < len(gaps) and gaps[0][0].isalpha() and _ANSWERS.isdisjoint(lower)


def _groups_of(names: list[str], above: list[str]) -> list[str]:
    """For each name that repeats, the word that stands above it or else to the left of that."""
    uses, group, groups = Counter(names), "", list[str]()
    for name, cell in zip_longest(names, above, fillvalue=""):
        group = cell or group
        groups.append(group * (uses[name] > 1 and _kind(group) == "word"))
    sizes = Counter(filter(None, groups)).values()  # `Operator,Alice` is no row of groups
    return groups if len(sizes) > 1 and min(sizes) > 1 else []


def _made_up_names(rows: list[Row], width: int) -> list[str]:
    """x1, x2 and so on, and y last. Empty columns at either side get no name."""
    used = [column for row in rows for column, cell in enumerate(row.cells[:width]) if cell]
    names = [*(f"x{number + 1}" for number in range(max(used) - min(used))), "y"]
    return [""] * min(used) + names + [""] * (width - 1 - max(used))


def _join_comment_mark(row: Row, width: int) -> Row:
    """Join a leading #, %, ! or ; to the comment, so `# x y` has as many cells as `1 2`."""
    first, *rest = row.cells
    if first in ("#", "%") and len(rest) == width:
        return attrs.evolve(row, cells=[f"# {rest[0]}", *rest[1:]])
    is_comment = first.startswith(tuple("#%!;")) and len(rest) >= width
    return attrs.evolve(row, cells=[f"# {first.lstrip('#')}", *rest]) if is_comment else row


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
    if _kind(first) != "word":
        return False
    has_values = bool(_compare(row, layout.kinds)[1])
    if _REMARK.match(first + " "):
        return not has_values or 0 in layout.kinds or len(row.cells) < layout.width
    if has_values:
        return False
    if layout.width == 1:
        return after_gap and 0 in layout.kinds and " " in first
    if len(row.filled) > 1:
        return after_gap and len(row.cells) < layout.width
    # A lone word under a column of words may be a row whose other cells are missing.
    return 0 in layout.kinds or after_gap or (len(row.cells) == 1 and len(first.split()) > 2)


def _first_row(rows: list[Row], kinds: dict[int, str], width: int, header: bool | None) -> int:
    """The index of the header or, failing that, of the first data row."""
    used = len({column for row in _body(rows) for column, cell in enumerate(row.cells) if cell})
    best: int | None = None
    for index, row in enumerate(rows):
        if _is_comment(row) and (
            len(row.cells) != width or not (header or _may_be_header(rows, index))
        ):
            continue
        odd, alike = _compare(row, kinds)
        if alike and len(alike) >= len(odd):
            if _is_metadata(rows, index, kinds, width):
                continue
            # A row of years may be the header, under a heading that spans several columns.
            headings = {cell for c in alike for cell in _cells([rows[best or 0]], c)}
            if 0 < len(headings) < len(alike) and _are_near_years(row, alike, rows[index + 1 :]):
                return index
            named = best is not None and _is_header_of(rows[best], row, kinds, used)
            return best if best is not None and named else index
        if best is None or _is_better_header(row, rows[best], kinds, used):
            best = index
    return best or 0


def _may_be_header(rows: list[Row], index: int) -> bool:
    """Whether a comment is the last one with words in it, and does not read as a sentence."""
    comments = takewhile(_is_comment, rows[index + 1 :])
    if any(re.search(r"\w", "".join(row.cells)) for row in comments):
        return False
    first = rows[index].cells[0]
    return first.startswith("# of ") or not _PROSE.search(" ".join([*rows[index].cells, ""]))


def _is_better_header(row: Row, earlier: Row, kinds: dict[int, str], used: int) -> bool:
    """Whether `row` is the header and `earlier` a title, metadata or a row of group names."""
    gain = len(set(row.filled)) - len(set(earlier.filled))
    if gain == 0 and len(earlier.filled) > 1:  # names repeat under groups, as in x, y, x, y
        gain = max(len(row.filled) - len(earlier.filled), 0)
    if not kinds:
        return gain > 0 and len(earlier.filled) <= max(1, used - 2)
    if not _is_names(row, kinds):
        return False
    return (
        gain > 0
        or (earlier.cells[0].startswith(("#", "//")) and len(row.filled) >= used)
        or (gain == 0 and row.after_gap)
    )


def _is_header_of(names: Row, data: Row, kinds: dict[int, str], used: int) -> bool:
    """Whether a row above the first data is its header, and not a title."""
    count = len(names.filled)
    if 2 * count > min(used, len(data.filled)) or (count > 1 and names.stop == data.start):
        return True
    # Columns of row labels often have no name.
    columns = kinds.keys() - {0}
    return bool(columns) and all(any(names.cells[column : column + 1]) for column in columns)


def _is_metadata(rows: list[Row], index: int, kinds: dict[int, str], width: int) -> bool:
    """Whether a row is metadata above the real header, such as `Exported,2024-01-05`."""
    if len(rows[index].filled) > 2 or _kind(rows[index].cells[0]) != "word":
        return False
    headed = index > 0 and len(rows[index - 1].filled) == 2
    for count, row in enumerate(rows[index + 1 : index + 30], 1):
        if _is_names(row, kinds) and len(row.filled) >= max(2, width - 1):
            # Three rows under a header of their own are a table.
            return len(row.filled) > 2 or (row.after_gap and not (headed and count > 2))
        if len(row.filled) > 2:
            return row.after_gap and len(rows[index].cells) < width
    return False


def _is_names(row: Row, kinds: dict[int, str]) -> bool:
    """Whether most of the row's cells differ in type from their columns, as names do."""
    odd, alike = _compare(row, kinds)
    return len(odd) > len(alike)


def _compare(row: Row, kinds: dict[int, str]) -> tuple[list[int], list[int]]:
    """Among the non-text columns, those where this row's type differs, and where it matches."""
    cell_types = {column: _kind(cell) for column, cell in enumerate(row.cells) if column in kinds}
    odd = [
        column
        for column, cell_type in cell_types.items()
        if cell_type not in ("missing", kinds[column])
    ]
    return odd, [column for column, cell_type in cell_types.items() if cell_type == kinds[column]]


def _is_header(row: Row, below: list[Row], kinds: dict[int, str], offset: int) -> bool:
    if not below:
        return all(_kind(cell) == "word" for cell in row.filled)
    odd, alike = _compare(row, kinds)
    if not (odd or alike) and any(0 < column < len(row.cells) for column in kinds):
        raise _ambiguous_header(row, offset)
    if not alike:
        return bool(odd) or not all(
            cell in _cells(below, i) for i, cell in enumerate(row.cells) if cell
        )
    numbers = [read_cell(row.cells[column])[2] for column in alike]
    steps = {round(b - a, 9) for a, b in pairwise(numbers)}
    years = _are_years(row, alike, below)
    run = len(numbers) > 2 and len(steps) == 1 and 0 not in steps
    if len(odd) > len(alike) or (odd and (years or run)):
        return True
    if 0 not in steps and _are_near_years(row, alike, below):
        return True
    # pandas numbers unnamed columns 0, 1, 2, ...
    counted = len(row.filled) > 1 and row.filled == [str(n) for n in range(len(row.filled))]
    if counted and (len(row.filled) > 3 or not row.cells[0]):
        return True
    under = _values(below, alike) if counted else []
    if odd or years or sum(value % 1 > 0 for value in under) > len(under) / 2:
        raise _ambiguous_header(row, offset)
    return False


def _cells(rows: list[Row], column: int) -> list[str]:
    return [row.cells[column] for row in rows if any(row.cells[column : column + 1])]


def _values(rows: list[Row], columns: list[int]) -> list[float]:
    return [read_cell(cell)[2] for column in columns[:50] for cell in _cells(rows, column)]


def _are_years(row: Row, columns: list[int], below: list[Row]) -> bool:
    """Whether the row has years in these columns, and the rows below it do not."""
    if not all(re.fullmatch(r"(19|20)\d\d", row.cells[column]) for column in columns):
        return False
    under = _values(below, columns)
    return sum(1800 <= value <= 2200 for value in under) < len(under) / 5


def _are_near_years(row: Row, columns: list[int], below: list[Row]) -> bool:
    """Whether the row has years at most 10 apart. Amounts that look like years seldom are."""
    steps = (abs(b - a) for a, b in pairwise(_values([row], columns)))
    return len(columns) > 1 and _are_years(row, columns, below) and max(steps) <= 10


def _ambiguous_header(row: Row, offset: int) -> InputError:
    return InputError(
        f"Line {offset + row.start + 1} could be the header or the first row of data: it holds "
        f"{quoted(', '.join(row.cells))}. Say which with --header or --no-header."
    )


def _is_subheading(header: Row, below: list[Row], kinds: dict[int, str]) -> bool:
    """Whether the row under the header has years, a survey's answer types, or units (`,kg,m`)."""
    row = below[0]
    odd, alike = _compare(row, kinds)
    if len(alike) > 1 and row.cells[0] in ("", header.cells[0]):
        return _are_near_years(row, alike, below[1:])
    answers = _ANSWERS & {*row.cells}
    if not (alike or row.cells[0]) and answers.difference(*(own.cells for own in below[1:])):
        return True
    if alike or any(re.match(r"\W*\d", cell) or is_plainly_missing(cell) for cell in row.cells):
        return False
    if set(row.filled) != {"-"} and all(map(_ANNOTATION.fullmatch, row.filled)):
        return bool(kinds)
    others = [cell for column, cell in enumerate(row.cells) if column not in kinds]
    short = len(row.cells) > 1 and max(map(len, row.cells)) <= 8
    return bool(odd) and short and set(others) <= {"", "-"}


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
    rows = [row for row in rows if not _is_comment(row)]
    return rows[len(rows) // 2 :] if len(rows) > 60 else rows[1:] or rows


def _kind(cell: str) -> str:
    cell_type, unit, _, _ = read_cell(cell)
    if cell_type == "word":
        return "flag" if len(cell) > 1 and flag_value(cell) is not None else "word"
    return "measure" if cell_type == "number" and unit else cell_type


def _is_comment(row: Row) -> bool:
    return bool(COMMENT.match(row.cells[0]))
