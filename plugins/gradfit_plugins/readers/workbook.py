"""Excel and OpenDocument workbooks."""

import csv
import fnmatch
import io
import re
from collections.abc import Iterator
from datetime import date, timedelta
from typing import IO, Any

import attrs

from gradfit import InputError, hookimpl
from gradfit.tables import ReadOptions, Source, listed, match_column, matching_columns, read_text

MAX_WORKBOOK_BYTES = 200_000_000
MAX_SHEET_CELLS = 20_000_000
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_TYPED_DATE = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](?:\d\d){1,2}(?: [\d:]+ ?[APM]*)?")
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_LONG_DURATION = re.compile(r"^(-?)PT(\d+)H(\d\d)M([\d.]+)S$")  # as .ods stores 24 hours or more
_LAST_CELL = rb'dimension ref="\w+:([A-Z]{1,3})(\d{1,7})"'
_FILLED_CELL = rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d{1,7})"[^>/]*>\s*<[^/]'


@attrs.frozen
class WorkbookReader:
    """Reads a sheet of an .xlsx, .xlsb, .xls or .ods workbook."""

    @hookimpl
    def read_file(self, file: IO[bytes], start: bytes, options: ReadOptions) -> Source | None:
        if not start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            return None
        import zipfile
        import zlib

        from python_calamine import CalamineError, CalamineWorkbook

        try:
            _check_size(file, archive := zipfile.is_zipfile(file) and zipfile.ZipFile(file))
            file.seek(0)
            book = CalamineWorkbook.from_filelike(file)
            name, rows = _first_table(book, archive, _sheet_names(book, options.sheet))
        except (CalamineError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
            raise InputError(f"It cannot be read as a workbook or an archive: {error}") from None
        if options.decimal is None:
            _check_thousands(rows)
        if options.date_order is None:
            _check_swapped_dates(rows)
        # People lay out a sheet as they do a CSV file, with titles, remarks and typed numbers.
        text = io.StringIO()
        labels = _columns_named(rows, [*options.text, *options.kept_words])
        csv.writer(text).writerows(
            [_spelt(cell, options.decimal, at in labels) for at, cell in enumerate(row)]
            for row in rows
        )
        as_csv = attrs.evolve(options, separator=",", encoding="utf-8")
        source = read_text(io.BytesIO(text.getvalue().encode()), as_csv, "row")
        if options.sheet is None and len(names := book.sheet_names) > 1:
            source.notes.append(f"Read sheet {name!r}; --sheet picks from {listed(names)}.")
        return source


def _check_size(file: IO[bytes], archive: Any) -> None:
    """Refuse before loading, which fills in every cell of the rectangle that a sheet spans."""
    size = sum(m.file_size for m in archive.infolist()) if archive else file.seek(0, io.SEEK_END)
    if size > MAX_WORKBOOK_BYTES:
        raise InputError(
            f"It unpacks to {size:,} bytes, and the limit for a workbook is "
            f"{MAX_WORKBOOK_BYTES:,}. Save the sheet as CSV."
        )
    for name in fnmatch.filter(archive.namelist() if archive else [], "xl/worksheets/*.xml"):
        with archive.open(name) as sheet:
            height, width = _span(_LAST_CELL, sheet.read(4096))
        # The stated span includes cells that are only formatted, which are not loaded.
        if height * width > MAX_SHEET_CELLS:
            _check_span(*_span(_FILLED_CELL, archive.read(name)))


def _span(pattern: bytes, xml: bytes) -> tuple[int, int]:
    height, last = 0, b""
    for cell in re.finditer(pattern, xml):
        height, last = max(height, int(cell[2])), max(last, cell[1].rjust(3, b"@"))
    return height, sum((letter - ord("@")) * 26**at for at, letter in enumerate(reversed(last)))


def _check_span(height: int, width: int) -> None:
    if height * width > MAX_SHEET_CELLS:
        raise InputError(
            f"A sheet spans {height:,} rows by {width:,} columns, and the limit is "
            f"{MAX_SHEET_CELLS:,} cells. Delete any stray cell far out, or save the sheet as CSV."
        )


def _first_table(book: Any, archive: Any, names: list[str]) -> tuple[str, list[list[object]]]:
    """The first sheet with rows of numbers, since a cover sheet may come before it."""
    fallback = None
    for name in names:
        if rows := _sheet_rows(book, archive, name):
            if sum(any(type(cell) in (int, float) for cell in row) for row in rows) > 2:
                return name, rows
            fallback = fallback or (name, rows)
    if fallback is None:
        raise InputError("It is empty.")
    return fallback


def _sheet_rows(book: Any, archive: Any, name: str) -> list[list[object]]:
    from python_calamine import MergedCellsNotSupported

    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges or ()
    except MergedCellsNotSupported:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        merged = _merged_in_ods(archive, name) if "content.xml" in archive.namelist() else ()
    if not sheet.end:
        return []
    _check_span(sheet.end[0] + 1, sheet.end[1] + 1)
    rows: list[list[object]] = sheet.to_python(skip_empty_area=False)
    # A cell merged down a column belongs to each of its rows.
    for (top, left), (bottom, _) in merged:
        if left <= sheet.end[1]:
            for row in rows[top + 1 : bottom + 1]:
                if row[left] != "":  # pandas writes spans in .ods files that are too long
                    break
                row[left] = rows[top][left]
    return rows


def _merged_in_ods(archive: Any, name: str) -> Iterator[tuple[tuple[int, int], tuple[int, int]]]:
    """The top and bottom of each cell that is merged down a column, which calamine leaves out."""
    from xml.etree import ElementTree

    if not re.search(rb'number-rows-spanned="(?!1")', content := archive.read("content.xml")):
        return
    top, found = 0, []
    for _, element in ElementTree.iterparse(io.BytesIO(content)):
        if element.tag == _ODS + "table-row":
            left = 0
            for cell in element:
                if (height := int(cell.get(_ODS + "number-rows-spanned", 1))) > 1:
                    found.append(((top, left), (top + height - 1, left)))
                left += int(cell.get(_ODS + "number-columns-repeated", 1))
            top += int(element.get(_ODS + "number-rows-repeated", 1))
            element.clear()
        elif element.tag == _ODS + "table":
            yield from found if element.get(_ODS + "name") == name else ()
            top, found = 0, []


def _check_thousands(rows: list[list[object]]) -> None:
    """A spreadsheet that expects decimal commas may keep 1.038 as text, beside a stored 987."""
    for column in zip(*rows, strict=True):
        typed = [cell for cell in column if type(cell) is str and _THOUSANDS.fullmatch(cell)]
        stored = [cell for cell in column if isinstance(cell, int | float)] if typed else []
        if stored and all(abs(value) < 1000 and value % 1 == 0 for value in stored):
            raise InputError(
                f"Row {column.index(typed[0]) + 1} has the text {typed[0]!r} among whole numbers, "
                "so its point may mark thousands. Give --decimal ',' if so, or else --decimal '.'."
            )


def _check_swapped_dates(rows: list[list[object]]) -> None:
    """In the wrong locale, a spreadsheet swaps 05/01's day and month and keeps 13/01 as text."""
    for column in zip(*rows, strict=True):
        stored = [cell for cell in column if isinstance(cell, date)]
        if all(cell.day == cell.month for cell in stored) or max(c.day for c in stored) > 12:
            continue
        typed = [m for cell in column if type(cell) is str and (m := _TYPED_DATE.fullmatch(cell))]
        if typed and all(max(map(int, match.groups())) > 12 for match in typed):
            raise InputError(
                f"Row {column.index(typed[0][0]) + 1} has the text {typed[0][0]!r} among "
                "stored dates that are all in a month's first 12 days, so the spreadsheet may have "
                "swapped their days and months. Use the file that it imported, or give "
                "--date-order to take the stored dates as they are."
            )


def _sheet_names(book: Any, wanted: str | int | None) -> list[str]:
    from python_calamine import SheetVisibleEnum

    names: list[str] = book.sheet_names
    if wanted is None:
        return [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    numbered = [name for number, name in enumerate(names, 1) if str(number) == str(wanted)]
    by_number = numbered and str(wanted) not in names
    return numbered if by_number else [match_column(str(wanted), names, "sheet")]


def as_hours(duration: timedelta) -> str:
    """As a spreadsheet shows it, such as 26:30:00."""
    hours, rest = divmod(abs(duration), timedelta(hours=1))
    return f"{'-' * (duration.days < 0)}{hours}{str(rest).removeprefix('0')}"


def _columns_named(rows: list[list[object]], names: list[str]) -> set[int]:
    """The positions of the columns that have one of these names near their top."""
    cells = (pair for row in rows[:50] for pair in enumerate(row) if names)
    return {at for at, cell in cells if matching_columns(str(cell), names)}


def _spelt(cell: object, decimal: str | None, is_label: bool) -> str:
    if isinstance(cell, timedelta):
        return as_hours(cell)
    if not isinstance(cell, float):
        return _LONG_DURATION.sub(r"\1\2:\3:\4", text) if "PT" in (text := str(cell)) else text
    text = repr(cell).removesuffix(".0")
    # A fourth decimal place keeps a stored 1.234 from ever being taken for thousands.
    padded = text[-4:-3] == "." and 1 <= abs(cell) < 1000 and not is_label
    return (text + "0" * padded).replace(".", decimal or ".")
