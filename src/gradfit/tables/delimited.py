"""Separated text, parsed a block at a time with each row's true line number."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from typing import IO, Any

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit.core.errors import InputError
from gradfit.tables.layout import Layout, find_footer, find_layout
from gradfit.tables.names import quoted
from gradfit.tables.options import ReadOptions
from gradfit.tables.separator import COMMENT, Row, find_separator, split_rows
from gradfit.tables.source import Block, Request, Source, check_width

MAX_LINE = 1_000_000
BLOCK_CHARACTERS = 4_000_000
HEAD_ROWS = 200
_HEAD_LINES = 10_000
_HEAD_CHARACTERS = 200_000
_FEWEST_HEAD_ROWS = 15
_FOOTER_LINES = 50
_ENCODING_SAMPLE = 4_000_000
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *("gb18030", "cp1252"),
)
_LINE = re.compile(r"[^\n]*\n")
_NOTHING = ',;|" \t\r\n'
_NO_DECIMAL_MARK = "\x01"


def open_text(file: IO[bytes], options: ReadOptions, omit: Collection[int]) -> Source:
    import chardet

    encoding = (
        options.encoding
        or chardet.detect(
            file.read(_ENCODING_SAMPLE), max_bytes=_ENCODING_SAMPLE, include_encodings=_ENCODINGS
        )["encoding"]
    )
    if encoding is None:
        raise InputError("It is not text, Excel or Parquet. If it is text, give its --encoding.")
    # A sample that is all ASCII says nothing of the rest.
    encoding = "utf-8" if encoding == "ascii" and not options.encoding else encoding
    file.seek(0)
    source = DelimitedText(file, encoding, options, omit).source()
    if not options.encoding and not encoding.lower().startswith("utf"):
        source.notes.insert(0, f"The text was read as {encoding}; --encoding names another.")
    return source


@attrs.define
class DelimitedText:
    """One reading of a text file that leaves out the lines in `omit`.

    With `place` "row", rows are numbered as in a spreadsheet, whatever line breaks they hold.
    """

    file: IO[bytes]
    encoding: str
    options: ReadOptions
    omit: Collection[int]
    place: str = "line"
    _stream: IO[str] = attrs.field(init=False)
    _separator: str = attrs.field(init=False)
    _layout: Layout = attrs.field(init=False)
    _notes: list[str] = attrs.Factory(list)
    _lines_read: int = 0
    _line: int = 1
    _short_rows: list[int] = attrs.Factory(list)
    _short_count: int = 0
    _empty_count: int = 0
    _misses: Counter[int] = attrs.Factory(Counter)

    def source(self) -> Source:
        self._stream = io.TextIOWrapper(self.file, self.encoding, "surrogateescape", newline="")
        while self._lines_read < self.options.skip_rows and self._read(0):
            pass
        head = self._read_head()
        separator = self.options.separator
        if head and (declared := re.fullmatch(r'"?sep=([^\w"])"?\1*\r?\n', head[0], re.IGNORECASE)):
            separator, head = separator or declared[1], head[1:]
        offset = self._lines_read - len(head)
        for mark in separator or ",;\t| ":
            # Refuse before studying so many cells.
            cells = (line.split(mark.strip(" ") or None) for line in head[:5])
            check_width(min(map(len, cells), default=0))
        self._separator = separator or find_separator(head)
        if not (rows := split_rows(head, self._separator)):
            raise InputError("It is empty" + " after --skip-rows" * bool(offset) + ".")
        layout = find_layout(rows, self._separator, self.options.header, offset)
        self._layout = layout = self._with_row_names(layout, head[layout.start :])
        check_width(layout.width)
        self._note_skipped(layout.skipped, offset, "above")
        if layout.header is None and self.options.header is None:
            self._notes.append("The first row is read as data; --header makes it the column names.")
        self._line = offset + layout.start + 1
        return Source(
            layout.header or [""] * layout.width,
            lambda request: self._blocks("".join(head[layout.start :]), request),
            self._notes,
            has_header=layout.header is not None,
            place=self.place,
            usual_decimal="." if self._separator in ", " else None,
        )

    def _read_head(self) -> list[str]:
        """The first lines, up to a fair sample of those that are not empty or comments."""
        head, size, rows = list[str](), 0, 0
        while rows < HEAD_ROWS and size < BLOCK_CHARACTERS and len(head) < _HEAD_LINES:
            if (rows > _FEWEST_HEAD_ROWS and size > _HEAD_CHARACTERS) or not (
                text := self._read(0)
            ):
                break
            head += _LINE.findall(text)
            size += len(text)
            rows += bool(text.strip(_NOTHING)) and not COMMENT.match(text)
        return head

    def _with_row_names(self, layout: Layout, lines: list[str]) -> Layout:
        """R's write.table gives its quoted row names no header cell."""
        rows = split_rows(lines, self._separator)
        longer = all(len(row.cells) == layout.width + 1 and row.cells[-1] for row in rows)
        numbered = all(lines[row.start].startswith(f'"{row.cells[0]}"') for row in rows)
        distinct = len({row.cells[0] for row in rows}) == len(rows) > 1
        if layout.header and longer and numbered and distinct:
            return attrs.evolve(layout, header=["", *layout.header], width=layout.width + 1)
        return layout

    def _read(self, characters: int) -> str:
        """About this many characters more, up to the end of a line."""
        try:
            text = self._stream.read(characters)
            rest = self._stream.readline(MAX_LINE + 2)
            text += rest
            if not text.isascii():
                text.encode()  # Finds the bytes that the decoder escaped.
        except UnicodeError as error:
            ahead = text[: error.start].count("\n") if isinstance(error, UnicodeEncodeError) else 0
            raise InputError(
                f"Line {self._lines_read + ahead + 1} is not {self.encoding} text. "
                "Name the right encoding with --encoding, such as cp1252."
            ) from None
        if not self._lines_read:
            text = text.removeprefix("\ufeff")
        if "\r" in text and text.count("\r") != text.count("\r\n"):
            text = re.sub("\r(?!\n)", "\n", text)
        text = text.replace("\0", "").removesuffix("\x1a")
        if text and not text.endswith("\n"):
            text += "\n"
        self._lines_read += text.count("\n")
        if len(rest) > MAX_LINE + 1:
            raise InputError(f"Line {self._lines_read} is longer than {MAX_LINE:,} characters.")
        return text

    def _blocks(self, text: str, request: Callable[[], Request]) -> Iterator[Block]:
        # The head is a small block of its own, which shows what the columns hold.
        while following := self._read(BLOCK_CHARACTERS):
            # Keep lines back, so that the whole footer is at hand when the file ends.
            overfull = len(text) > 4 * BLOCK_CHARACTERS
            cut = len(text) if overfull or _tail_start(following) else _tail_start(text)
            block, unfinished = self._parse(text[:cut], request())
            yield block
            if len(unfinished) > 2 * BLOCK_CHARACTERS:
                raise _unclosed_quote(self._line)
            text = unfinished + text[cut:] + following
        cut = _tail_start(text)
        tail = _LINE.findall(text, cut)
        end = find_footer(tail, self._separator, self._layout)
        block, unfinished = self._parse(text[:cut] + "".join(tail[:end]), request())
        if unfinished:
            raise _unclosed_quote(self._line)
        yield block
        self._note_skipped(split_rows(tail[end:], self._separator), self._line - 1, "below")
        if self._empty_count:
            self._notes.append(f"Empty rows were skipped: {self._empty_count:,}.")
        if self._short_count:
            self._notes.append(
                f"Rows that end early are missing their last cells: {self._short_count:,}, "
                f"the first on {self.place} {self._short_rows[0]}."
            )

    def _parse(self, text: str, request: Request) -> tuple[Block, str]:
        """The rows in some whole lines, and the last row's text if they end inside its quotes."""
        cells, finished = self._cells(text.encode(), request)
        count = len(cells[0])
        spans = np.ones(count, np.int64)
        if text.count("\n") != count:
            for column in cells:
                if column.dtype == object:
                    spans += np.fromiter((cell.count("\n") for cell in column), np.int64, count)
        starts, length = np.cumsum(spans) - spans, int(spans.sum())
        lines = self._line + (starts if self.place == "line" else np.arange(count))
        self._line += length if self.place == "line" else count
        if length > count:
            self._check_quotes(text, starts, spans, lines)
        keep = self._check_rows(cells, text, starts, spans, lines)
        cells = cells[: self._layout.width]
        if not keep.all():
            lines, cells = lines[keep], [column[keep] for column in cells]
        unfinished = "" if finished else text.split("\n", length)[-1]
        return Block(lines, cells, self.file.tell(), request.decimal), unfinished

    def _cells(self, data: bytes, request: Request) -> tuple[list[NDArray[Any]], bool]:
        """Each column of the complete rows, and whether those were all the rows."""
        width, rows = self._layout.width, None
        # A column that keeps proving not to be plain is not worth parsing twice.
        plain = {c: words for c, words in request.plain.items() if self._misses[c] < 3}
        while True:
            try:
                cells = _read_csv(data, self._separator, width, rows, plain, request.decimal)
            except ValueError as error:
                if rows is None and (cut := re.search(r"inside string .* row (\d+)", str(error))):
                    rows = int(cut[1])
                elif wider := re.search(r"saw (\d+)", str(error)):
                    check_width(int(wider[1]))
                    width = max(int(wider[1]), width + width // 4)
                else:
                    raise InputError(f"It is malformed after line {self._line}: {error}") from None
                continue
            if not (failed := [column for column in plain if cells[column].dtype != np.float64]):
                return cells, rows is None
            self._misses.update(failed)
            plain = {column: words for column, words in plain.items() if column not in failed}

    def _check_rows(
        self,
        cells: list[NDArray[Any]],
        text: str,
        starts: NDArray[Any],
        spans: NDArray[Any],
        lines: NDArray[Any],
    ) -> NDArray[np.bool_]:
        """Refuse rows with too many cells, count those with too few, and mark those to keep."""
        width, separator = self._layout.width, self._separator
        extra = [row for column in cells[width:] for row in np.flatnonzero(~_blank(column))[:1]]
        if extra:
            raise InputError(
                f"{self.place.title()} {lines[min(extra)]} has more than the table's {width} "
                f"cells, split at {separator!r}. Put quotes around a cell that holds the "
                "separator, or give --separator or --skip-rows."
            )
        keep = ~np.isin(lines, list(self.omit))
        # Only a row with nothing in its last cell can be short or empty.
        suspects = np.flatnonzero(_blank(cells[width - 1]) & (spans == 1) & (width > 1))
        physical = text.split("\n") if len(suspects) else []
        last_named = max(i for i, name in enumerate(self._layout.header or "x" * width) if name)
        for row in suspects:
            line = physical[starts[row]]
            if not line.replace(separator, "").replace('"', "").strip():
                has_cells = separator != " " and line.count(separator) >= max(last_named, 1)
                if not (self.options.verbatim and has_cells):
                    keep[row] = False
                    self._empty_count += 1
            elif separator == " ":
                if len(split_rows([line], " ")[0].cells) < width:
                    raise InputError(
                        f"Line {lines[row]} has fewer than the table's {width} cells, and spaces "
                        "do not show which is absent. Write NA there, or give --separator."
                    )
            elif line.count(separator) < last_named:
                self._short_rows = self._short_rows or [int(lines[row])]
                self._short_count += 1
        return keep

    def _check_quotes(
        self, text: str, starts: NDArray[Any], spans: NDArray[Any], lines: NDArray[Any]
    ) -> None:
        """Refuse a cell that only holds line breaks because two stray quotes swallowed rows."""
        physical, separator = text.split("\n"), self._separator
        for row in np.flatnonzero(spans > 1):
            record = physical[starts[row] : starts[row] + spans[row]]
            if all(line.count(separator) >= self._layout.width - 1 for line in record):
                try:
                    list(
                        csv.reader(record, delimiter=separator, skipinitialspace=True, strict=True)
                    )
                except csv.Error:
                    raise _unclosed_quote(lines[row]) from None

    def _note_skipped(self, rows: list[Row], offset: int, where: str) -> None:
        if rows:
            first, last = offset + rows[0].start + 1, offset + rows[-1].stop
            span = f"{self.place}s {first} to {last}" if last > first else f"{self.place} {first}"
            start = quoted(" ".join(rows[0].filled))
            self._notes.append(f"Skipped {span}, {where} the data, starting {start}.")


def _read_csv(
    data: bytes,
    separator: str,
    width: int,
    rows: int | None,
    plain: dict[int, list[str]],
    decimal: str | None,
) -> list[NDArray[Any]]:
    import pandas as pd

    # Before 3.1, pandas rounds correctly only when asked to.
    old = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
    # An empty first row fixes the width, and makes every column of numbers float64.
    first = separator.join(['""'] * width).encode() + b"\n"
    frame = pd.read_csv(
        io.BytesIO(first + data),
        sep=r"\s+" if separator == " " else separator,
        header=None,
        nrows=rows,
        dtype={column: object for column in range(width) if column not in plain},
        na_values={column: ["", *words] for column, words in plain.items()},
        keep_default_na=False,
        decimal=decimal if decimal and decimal != separator else _NO_DECIMAL_MARK,
        skip_blank_lines=False,
        skipinitialspace=True,
        low_memory=False,
        engine="c",
        **({"float_precision": "round_trip"} if old else {}),
    )
    return [column.to_numpy()[1:] for _, column in frame.items()]


def _unclosed_quote(line: int) -> InputError:
    return InputError(f"A quotation mark on line {line} is not closed, so it swallows other rows.")


def _tail_start(text: str) -> int:
    """Where the lines that could be a footer begin, not counting empty lines at the end."""
    position = len(text.rstrip(_NOTHING))
    for _ in range(_FOOTER_LINES):
        position = text.rfind("\n", 0, max(position, 0))
    return position + 1


def _blank(column: NDArray[Any]) -> NDArray[np.bool_]:
    blank: NDArray[np.bool_] = column == "" if column.dtype == object else np.isnan(column)
    return blank
