"""Separated text, split into columns of strings a block at a time, with true line numbers."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Set
from math import isnan
from typing import IO, Any

import attrs
import numpy as np

from gradfit.core.errors import InputError
from gradfit.tables import buffers
from gradfit.tables.cells import numeric_codes
from gradfit.tables.column_types import declared_text
from gradfit.tables.layout import Layout, find_footer, find_layout
from gradfit.tables.lines import Lines, check_length, detect_encoding
from gradfit.tables.names import quoted, unique_names
from gradfit.tables.options import ReadOptions
from gradfit.tables.regular import Splitter
from gradfit.tables.separator import COMMENT, Row, find_separator, records, split_rows, usual_width
from gradfit.tables.source import Batch, Source, check_width
from gradfit.tables.spellings import read_cell
from gradfit.tables.threads import MOST_AHEAD, map_ahead

BLOCK_BYTES = 2_000_000
HEAD_ROWS = 200
# Python reads a file this small in less time than Arrow's functions take to import.
SMALL_BYTES = 10_000
# Each column of each block has a fixed cost, so a wide file comes in larger blocks.
_COLUMNS_IN_A_BLOCK = 500
_HEAD_LINES = 10_000
_HEAD_BYTES = 200_000
_FEWEST_HEAD_ROWS = 15
_FOOTER_LINES = 50
_BLANK_BYTES = b',;|" \t\r\n'


def read_delimited(file: IO[bytes], options: ReadOptions, place: str = "line") -> Source:
    encoding = options.encoding or detect_encoding(file)
    source = _Text(Lines(file, encoding), options, place).source()
    if not options.encoding and not encoding.lower().startswith("utf"):
        source.notes.insert(0, f"The text was read as {encoding}; --encoding names another.")
    return source


@attrs.define
class _Text:
    """One pass over a text file, currently at `_line`. Arrow parses the `_floats` columns."""

    lines: Lines
    options: ReadOptions
    place: str
    _separator: str = attrs.field(init=False)
    _layout: Layout = attrs.field(init=False)
    _notes: list[str] = attrs.Factory(list)
    _floats: Set[int] = frozenset()
    _line: int = 1
    _first_short_row: int = 0
    _short_rows: int = 0
    _skipped: Counter[str] = attrs.Factory(Counter)

    def source(self) -> Source:
        head, rest = self._read_head()
        separator, offset = self.options.separator, self.options.skip_rows
        if head and (declared := re.fullmatch(r'"?sep=([^\w"])"?\1*\r?\n', head[0], re.IGNORECASE)):
            separator, head, offset = separator or declared[1], head[1:], offset + 1
        for mark in separator or ",;\t| ":
            # Refuse a file that is too wide before analysing its cells.
            cells = (line.split(mark.strip(" ") or None) for line in head[:5])
            check_width(min(map(len, cells), default=0))
        self._separator = separator or find_separator(head)
        if not (rows := split_rows(head, self._separator)):
            raise InputError("It is empty" + " after --skip-rows" * bool(offset) + ".")
        layout = find_layout(rows, self._separator, self.options.header, offset)
        body = [row for row in rows if row.start >= layout.start]
        self._layout = layout = self._with_row_names(layout, body, head)
        self._note_skipped(layout.skipped, offset, "above")
        if not layout.has_header and self.options.header is None:
            self._notes.append("The first row is read as data; --header makes it the column names.")
        elif layout.has_header and head[layout.start - 1].startswith("# "):
            self._notes.append("The columns are named by a comment; --no-header ignores it.")
        self._line = offset + layout.start + 1
        data = "".join(head[layout.start :]).encode() + rest
        sample = body[:_FEWEST_HEAD_ROWS]
        sample_text = "".join(head[layout.start : sample[-1].stop]).encode() if body else b""
        # Parsing the sample cell by cell pays off only in a long file. It must hold no footer.
        last = sample[-1].cells if body else []
        is_long = self.lines.size >= max(SMALL_BYTES, 100 * len(sample_text))
        if is_long and len(last) >= layout.width and layout.is_data(last):
            self._floats = self._decimal_columns(sample)
        width = max(usual_width(body), layout.width)
        return Source(
            layout.names,
            self._batches(data, len(sample_text) if self._floats else 0, width),
            self._notes,
            has_header=layout.has_header,
            place=self.place,
            usual_decimal="." if self._separator in ", " else None,
            may_have_totals=True,
            units=layout.units,
            is_small=self.lines.size < SMALL_BYTES,
        )

    def _read_head(self) -> tuple[list[str], bytes]:
        """The first lines, up to a fair sample of rows, and what else has been read."""
        head, size, rows, block = list[str](), 0, 0, io.BytesIO()
        for number in range(self.options.skip_rows + _HEAD_LINES):
            if not (line := block.readline()):
                block = io.BytesIO(self.lines.read(min(BLOCK_BYTES, _HEAD_BYTES)))
                line = block.readline()
            check_length(line, number)
            if line and number >= self.options.skip_rows:
                head.append(line.decode())
                size += len(line)
                rows += bool(line.strip(_BLANK_BYTES)) and not COMMENT.match(head[-1])
            if not line or rows == HEAD_ROWS or (rows > _FEWEST_HEAD_ROWS and size > _HEAD_BYTES):
                break
        return head, block.read()

    def _with_row_names(self, layout: Layout, body: list[Row], head: list[str]) -> Layout:
        """R's write.table gives its row names no header cell."""
        names = [row.cells[0] for row in body]
        longer = {len(row.cells) for row in body} == {layout.width + 1}
        longer = longer and any(row.cells[-1] for row in body) and len(set(names)) == len(body) > 1
        # Between commas or spaces, one more cell might be the rest of a number, a name or a date.
        plain = self._separator not in ", " or names == [str(n + 1) for n in range(len(body))]
        values = layout.kinds.keys() >= {*range(1, layout.width + 1)}
        points = all("." in row.cells[-1] for row in body[:1]) or self._separator == " "
        plain = plain or (values and points and layout.kinds.get(0) != "date")
        if layout.has_header and longer and (plain or all(head[r.start][0] == '"' for r in body)):
            return attrs.evolve(layout, names=["", *layout.names], units=())
        return layout

    def _decimal_columns(self, rows: list[Row]) -> set[int]:
        """The columns whose first rows prove a decimal point, so Arrow can parse the rest."""
        names = unique_names(self._layout.names)
        codes, proofs = numeric_codes(self.options.missing_values, 0), Counter[int]()
        for row in rows:
            for at, (cell_type, unit, point, comma) in enumerate(map(read_cell, row.cells)):
                proofs[at] += (
                    cell_type == "number" and not unit and isnan(comma) and point not in codes
                )
        declared = declared_text(self.options, names)
        return {
            at for at, n in enumerate(names) if 2 * proofs[at] > len(rows) and n not in declared
        }

    def _batches(self, data: bytes, as_text: int, width: int) -> Iterator[Batch]:
        """The first `as_text` bytes are kept as text, to show the number format."""
        batch, unfinished = self._parse(data[:as_text])
        yield batch
        footer = list[str]()
        splitter = Splitter(self._separator, width, self._layout.width)

        def split(job: tuple[bytes, Set[int]]) -> tuple[bytes, list[Any] | None, Set[int]]:
            return job[0], *(splitter(*job) if self.lines.size >= SMALL_BYTES else (None, job[1]))

        blocks = ((block, self._floats) for block in self._blocks(data[as_text:], width, footer))
        for block, columns, floats in map_ahead(split, blocks):
            if unfinished:  # The block began inside quotes, so it was split wrongly.
                block, columns, floats = split((unfinished + block, self._floats))
            self._floats = self._floats & floats
            if columns:
                first, self._line, unfinished = self._line, self._line + len(columns[0]), b""
                yield Batch(columns, np.arange(first, self._line), self.lines.done)
            else:
                batch, unfinished = self._parse(block)
                yield batch
        if unfinished:
            raise _unclosed_quote(self._line)
        self._note_skipped(split_rows(footer, self._separator), self._line - 1, "below")
        self._notes += [f"{what} were skipped: {n:,}." for what, n in self._skipped.items()]
        if self._short_rows:
            self._notes.append(
                f"Rows that end early are missing their last cells: {self._short_rows:,}, "
                f"the first on {self.place} {self._first_short_row}."
            )

    def _blocks(self, data: bytes, width: int, footer: list[str]) -> Iterator[bytes]:
        """`data` and the rest of the file, in whole lines. Those below the table go in `footer`."""
        size = min(BLOCK_BYTES, max(self.lines.size // MOST_AHEAD, _HEAD_BYTES))
        size *= max(width // _COLUMNS_IN_A_BLOCK, 1)
        while following := self.lines.read(size):
            # Keep lines back, so that the whole footer is at hand when the file ends.
            cut = len(data) if len(data) > 4 * size or _tail_start(following) else _tail_start(data)
            if cut > size // 2:
                yield data[:cut]
                data = data[cut:]
            data += following
        cut = _tail_start(data)
        tail = _split(data[cut:])
        end = find_footer(tail, self._separator, self._layout)
        footer += tail[end:]
        yield data[:cut] + "".join(tail[:end]).encode()

    def _parse(self, data: bytes) -> tuple[Batch, bytes]:
        """The rows in some whole lines, and the last row's text if they end inside its quotes."""
        lines, flat, numbers, start, since_gap = _split(data), [], [], 0, len(data)
        try:
            # The added empty line is a row of its own, unless a quote is open.
            for cells, stop in records([*lines, "\n"], self._separator):
                if stop > len(lines):
                    break
                since_gap = since_gap + 1 if "".join(cells).strip() else 0
                if stop > start + 1:
                    self._check_quotes(lines[start:stop])
                may_head = 0 < since_gap < 4 or cells == self._layout.names
                if may_head and self._layout.is_header(cells):
                    raise InputError(
                        f"A second table seems to start on {self.place} {self._line}. Give each "
                        "table its own file or sheet, or pass over the first with --skip-rows."
                    )
                if (row := self._padded(cells, empty=not since_gap)) is not None:
                    flat += row
                    numbers.append(self._line)
                self._line += stop - start if self.place == "line" else 1
                start = stop
        except csv.Error:
            raise _unclosed_quote(self._line) from None
        kept, rest = self._layout.width, "".join(lines[start:]).encode()
        columns = [buffers.strings(flat[at::kept]) for at in range(kept)]
        return Batch(columns, np.array(numbers, int), self.lines.done), rest

    def _padded(self, cells: list[str], empty: bool) -> list[str] | None:
        """The row with exactly the table's number of cells, or None if it is to be skipped."""
        names, count = self._layout.names, len(cells)
        if count == (width := len(names)) and not empty:
            return cells
        if not empty and COMMENT.match(cells[0]) and not self._layout.is_data(cells):
            self._skipped["Comments"] += 1
            return None
        if "".join(cells[width:]).strip():
            raise InputError(
                f"{self.place.title()} {self._line} has more than the table's {width} cells, "
                f"split at {self._separator!r}. Put quotes around a cell that holds the "
                "separator, or give --separator or --skip-rows."
            )
        short = any(names[count:])
        if empty and width > 1 and (short or count < 2 or not self.options.verbatim):
            self._skipped["Empty rows"] += 1
            return None
        if short and not empty:
            if self._separator == " ":
                raise InputError(
                    f"Line {self._line} has fewer than the table's {width} cells, and spaces "
                    "do not show which is absent. Write NA there, or give --separator."
                )
            self._first_short_row = self._first_short_row or self._line
            self._short_rows += 1
        return cells[:width] + [""] * (width - count)

    def _check_quotes(self, lines: list[str]) -> None:
        """Refuse a multi-line cell that is really several rows between two stray quotes."""
        layout, width, separator = self._layout, self._layout.width, self._separator
        whole = [line for line in lines if line.count(separator) >= width - 1 and line.strip()]
        if len(whole) < 2:
            return
        count = sum(not line.isspace() for line in lines)
        rows = [line.replace('"', "").split(separator) for line in whole]
        if layout.kinds:
            swallowed = 2 * len(rows) > count and 2 * sum(map(layout.is_data, rows)) > max(count, 2)
        else:
            swallowed = count > 2 and [len(row) for row in rows] == [width] * count
        if swallowed and self.place == "line" and width > 1:
            raise _unclosed_quote(self._line)
        if len(rows) == count:
            list(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))

    def _note_skipped(self, rows: list[Row], offset: int, where: str) -> None:
        if rows:
            first, last = offset + rows[0].start + 1, offset + rows[-1].stop
            span = f"{self.place}s {first} to {last}" if last > first else f"{self.place} {first}"
            start = quoted(" ".join(rows[0].filled))
            self._notes.append(f"Skipped {span}, {where} the data, starting {start}.")


def _split(data: bytes) -> list[str]:
    return io.StringIO(data.decode(), newline="\n").readlines()


def _unclosed_quote(line: int) -> InputError:
    return InputError(
        f"A quotation mark on line {line} is not closed there, so it swallows other rows. Remove "
        "it, or put quotes around its cell and double it."
    )


def _tail_start(data: bytes) -> int:
    """Where the lines that could be a footer begin, not counting empty lines at the end."""
    # Stripping a whole block would copy it.
    end = data[-100:].rstrip(_BLANK_BYTES)
    position = len(data) - len(data[-100:]) + len(end) if end else len(data.rstrip(_BLANK_BYTES))
    for _ in range(_FOOTER_LINES):
        position = data.rfind(b"\n", 0, max(position, 0))
    return position + 1
