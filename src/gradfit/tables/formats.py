"""Opening a file as text, a workbook or Parquet, by its content and not its name."""

import csv
import fnmatch
import io
import re
import zipfile
import zlib
from collections.abc import Collection
from datetime import timedelta
from typing import IO, Any

import attrs

from gradfit.core.errors import InputError, did_you_mean
from gradfit.tables.delimited import DelimitedText, open_text
from gradfit.tables.names import listed, matching_columns
from gradfit.tables.options import ReadOptions
from gradfit.tables.source import Source

MAX_WORKBOOK_BYTES = 200_000_000
MAX_SHEET_CELLS = 20_000_000
_LAST_CELL = re.compile(rb'dimension ref="\w+:([A-Z]{1,3})(\d{1,7})"')
_COMPRESSED = (b"\x1f\x8b", b"BZh91AY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")


def open_source(file: IO[bytes], options: ReadOptions, omit: Collection[int]) -> Source:
    start = file.read(64)
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return _open_workbook(file, size, options, omit)
    if options.sheet is not None:
        raise InputError("It is not a workbook, so --sheet does not apply.")
    if re.match(rb"PAR1[\x00-\x08\x15-\x1f]", start):
        return _open_parquet(file, size)
    if start.startswith(_COMPRESSED):
        raise InputError("It is compressed. Unpack it first.")
    if re.match(rb'\s*(\[\s*)?\{\s*"|\s*<(\?xml|!doctype|html)', start, re.IGNORECASE):
        raise InputError("It holds JSON, XML or a web page. Save the table as CSV.")
    return open_text(file, options, omit)


def _open_workbook(
    file: IO[bytes], size: int, options: ReadOptions, omit: Collection[int]
) -> Source:
    """A sheet is written out as CSV, so that it gets the treatment that text gets."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        _check_workbook_size(file, size)
        file.seek(0)
        book = CalamineWorkbook.from_filelike(file)
        name, rows = _first_table(book, _sheet_names(book, options.sheet))
    except (CalamineError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise InputError(
            f"It cannot be read as a workbook ({error}). If it is an archive, unpack it first."
        ) from None
    text = io.StringIO()
    csv.writer(text).writerows([_spelt(cell, options.decimal) for cell in row] for row in rows)
    data = io.BytesIO(text.getvalue().encode())
    source = DelimitedText(
        data, "utf-8", attrs.evolve(options, separator=","), omit, "row"
    ).source()
    if options.sheet is None and len(book.sheet_names) > 1:
        source.notes.append(f"Read sheet {name!r}; --sheet picks from {listed(book.sheet_names)}.")
    return source


def _check_workbook_size(file: IO[bytes], size: int) -> None:
    """Refuse before loading, which fills in every cell of the rectangle that a sheet spans."""
    if zipfile.is_zipfile(file):
        archive = zipfile.ZipFile(file)
        size = sum(member.file_size for member in archive.infolist())
        for name in fnmatch.filter(archive.namelist(), "xl/worksheets/*.xml"):
            with archive.open(name) as sheet:
                corner = _LAST_CELL.search(sheet.read(4096))
            if corner:
                letters = reversed(corner[1])
                width = sum((letter - ord("@")) * 26**place for place, letter in enumerate(letters))
                _check_span(int(corner[2]), width)
    if size > MAX_WORKBOOK_BYTES:
        raise InputError(
            f"It unpacks to {size:,} bytes, and the limit for a workbook is "
            f"{MAX_WORKBOOK_BYTES:,}. Save the sheet as CSV."
        )


def _check_span(height: int, width: int) -> None:
    if height * width > MAX_SHEET_CELLS:
        raise InputError(
            f"A sheet spans {height:,} rows by {width:,} columns, and the limit is "
            f"{MAX_SHEET_CELLS:,} cells. Delete any stray cell far out, or save the sheet as CSV."
        )


def _first_table(book: Any, names: list[str]) -> tuple[str, list[list[object]]]:
    """The first sheet with rows of numbers, since a cover sheet may come before it."""
    fallback = None
    for name in names:
        if rows := _sheet_rows(book, name):
            if sum(any(type(cell) in (int, float) for cell in row) for row in rows) > 2:
                return name, rows
            fallback = fallback or (name, rows)
    if fallback is None:
        raise InputError("It is empty.")
    return fallback


def _sheet_rows(book: Any, name: str) -> list[list[object]]:
    from python_calamine import MergedCellsNotSupported

    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges or ()
    except MergedCellsNotSupported:
        sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), ()
    if not sheet.end:
        return []
    _check_span(sheet.end[0] + 1, sheet.end[1] + 1)
    rows: list[list[object]] = sheet.to_python(skip_empty_area=False)
    # A cell merged down a column belongs to each of its rows.
    for (top, left), (bottom, right) in merged:
        if left == right <= sheet.end[1]:
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    return rows


def _sheet_names(book: Any, wanted: str | int | None) -> list[str]:
    from python_calamine import SheetVisibleEnum

    names: list[str] = book.sheet_names
    if wanted is None:
        return [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    numbered = [name for number, name in enumerate(names, 1) if str(number) == str(wanted)]
    if matches := matching_columns(str(wanted), names) or numbered:
        return matches
    advice = did_you_mean(str(wanted), names) or f" The sheets are {listed(names)}."
    raise InputError(f"It has no sheet {wanted!r} for --sheet.{advice}")


def _spelt(cell: object, decimal: str | None) -> str:
    if isinstance(cell, timedelta):
        hours, rest = divmod(cell, timedelta(hours=1))
        return f"{hours}{str(rest).removeprefix('0')}"
    if not isinstance(cell, float):
        return str(cell)
    text = repr(cell).removesuffix(".0")
    # A fourth decimal place keeps a stored 1.234 from ever being taken for thousands.
    return (text + "0" * (text[-4:-3] == ".")).replace(".", decimal or ".")


def _open_parquet(file: IO[bytes], size: int) -> Source:
    try:
        import pyarrow  # noqa: F401
    except ImportError:
        raise InputError("Parquet needs pyarrow: pip install 'gradfit[parquet]'.") from None
    from gradfit.tables.parquet import open_parquet

    return open_parquet(file, size)
