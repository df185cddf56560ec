"""A spec's `data`: where the rows come from, and which columns play which part."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import attrs
import numpy as np

from gradfit.core.errors import InputError
from gradfit.specs.document import Fault
from gradfit.specs.generating import Generate
from gradfit.tables import Column, MemoryTable, ReadOptions, Table, read_strings, read_table
from gradfit.tables.table import Places

ORIGINS = ("file", "generate", "rows", "supply")
_READER_KEYS = ("separator", "decimal", "date_order", "encoding", "header", "skip_rows", "sheet")

Reader = Callable[[list[Path], ReadOptions], contextlib.AbstractContextManager[Table]]


@attrs.frozen(kw_only=True)
class Data:
    """The rows to fit. Give one of `file`, `generate`, `rows` and `supply`.

    Attributes:
        file: A table, or a list of tables with the same columns. Paths are relative to the spec.
        generate: Seeded data with known coefficients.
        columns: The names of the columns of `rows`.
        rows: Rows written inline.
        supply: Where users get the file, which they then give with `--data`.
        target: The column to predict. Left out, it is the last.
        features: The input columns. Left out, all that can be used.
        categorical: Columns to treat as categories, whatever they look like.
        weights: A column of relative precisions.
        counts: A column that says how many times each row occurs.
        offset: A column that is added to the linear prediction.
        exposure: A column whose logarithm is added to it.
        missing: What becomes of a row with a missing value.
        missing_values: More codes for a missing cell.
        level_case: Whether levels that differ only in letter case are one level.
        separator: One character, or `tab` or `space`.
        decimal: The decimal mark.
        date_order: How to read a date such as 01/02/2024.
        encoding: The file's text encoding.
        header: Whether the first row holds the column names.
        skip_rows: How many lines to pass over at the top.
        sheet: A workbook's sheet, by name or by number from 1.
    """

    file: str | list[str] | None = None
    generate: Generate | None = None
    columns: list[str] | None = None
    rows: list[list[float | str | bool | None]] | None = None
    supply: str | None = None
    target: str | None = None
    features: list[str] | None = None
    categorical: list[str] = attrs.Factory(list)
    weights: str | None = None
    counts: str | None = None
    offset: str | None = None
    exposure: str | None = None
    missing: Literal["drop", "impute", "refuse"] = "drop"
    missing_values: list[str | float] = attrs.Factory(list)
    level_case: Literal["merge", "keep"] | None = None
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_rows: int = 0
    sheet: str | int | None = None

    def __attrs_post_init__(self) -> None:
        if sum(getattr(self, key) is not None for key in ORIGINS) != 1:
            raise InputError("'data' needs exactly one of file, generate, rows and supply.")
        for one, other in [("weights", "counts"), ("offset", "exposure")]:
            if getattr(self, one) is not None and getattr(self, other) is not None:
                raise Fault((other,), f"Give {one} or {other}, not both.")
        if self.file is not None and not (self.files and all(map(_can_name_a_file, self.files))):
            raise Fault(("file",), f"{self.file!r} does not name a file.")
        for key in _READER_KEYS:
            try:
                ReadOptions(**{key: getattr(self, key)})
            except InputError as error:
                raise Fault((key,), str(error)) from None
        if self.rows is not None or self.columns is not None:
            self._check_rows()

    def _check_rows(self) -> None:
        if not self.rows or not self.columns:
            raise InputError("Inline data needs both 'columns' and 'rows', and neither empty.")
        if len(set(self.columns)) < len(self.columns):
            raise Fault(("columns",), "Two of the columns have the same name.")
        for at, row in enumerate(self.rows):
            if len(row) != len(self.columns):
                sizes = f"{len(row)} values for {len(self.columns)} columns"
                raise Fault(("rows", at), f"Row {at + 1} has {sizes}.")

    @property
    def files(self) -> list[str]:
        return [self.file] if isinstance(self.file, str) else self.file or []

    @property
    def read_options(self) -> ReadOptions:
        given = {key: getattr(self, key) for key in _READER_KEYS}
        return ReadOptions(**given, missing_values=self.missing_values, text=self.categorical)

    @property
    def fit_options(self) -> dict[str, Any]:
        """The data options of `gradfit.fit`."""
        same = "features categorical counts offset exposure missing missing_values level_case"
        return {key: getattr(self, key) for key in same.split()} | {"sample_weight": self.weights}


class Tables(contextlib.ExitStack):
    """Opens each table once, however many runs use it. Leaving its `with` block closes them."""

    def __init__(self, read: Reader = read_table) -> None:
        super().__init__()
        self._read = read
        self._open: dict[str, Table] = {}

    def of(self, data: Data, folder: Path, seed: int) -> Table:
        paths, options = [folder / file for file in data.files], data.read_options
        key = repr([paths, options, data.columns, data.rows, data.generate, data.generate and seed])
        if key not in self._open:
            if data.generate:
                self._open[key] = _generated(data.generate, seed)
            elif data.rows:
                self._open[key] = _inline(data)
            else:
                self._open[key] = self.enter_context(self._read(paths, options))
        return self._open[key]


def _can_name_a_file(name: str) -> bool:
    try:
        return bool(name) and b"\0" not in os.fsencode(name)
    except UnicodeEncodeError:
        return False


def _generated(generate: Generate, seed: int) -> Table:
    values = generate.columns(seed)
    return MemoryTable(tuple(Column(name, "number") for name in values), values, generate.rows)


def _inline(data: Data) -> Table:
    """Inline cells get the treatment that a file's cells do."""
    assert data.rows
    assert data.columns
    places, options = Places(wordings=("row #",)), data.read_options
    columns, values = [], {}
    for name, cells in zip(data.columns, zip(*data.rows, strict=True), strict=True):
        strings = [None if cell is None else str(cell) for cell in cells]
        # A number that YAML has read has a decimal point, and is not ambiguous.
        pointed = any(isinstance(cell, float) for cell in cells)
        settled = attrs.evolve(options, decimal=".") if pointed else options
        column, values[name] = read_strings(name, strings, settled, lambda row: f"row {row + 1}")
        columns.append(column)
    lines = np.arange(1, len(data.rows) + 1)
    return MemoryTable(tuple(columns), values, len(lines), lines=lines, places=places)
