"""A spec's `data`: where the rows come from, and which columns play which part."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from gradfit.core.errors import InputError
from gradfit.specs import keys
from gradfit.specs.generating import Generate
from gradfit.specs.structure import Fault
from gradfit.tables import Column, MemoryTable, ReadOptions, Table, read_strings, read_table
from gradfit.tables.names import matching_columns
from gradfit.tables.table import Places
from gradfit.terms import DataOptions
from gradfit.terms.formula import columns_in

ORIGINS = ("file", "generate", "rows", "supply")
STANDARD_INPUT = "-"

Reader = Callable[[list[Path], ReadOptions], contextlib.AbstractContextManager[Table]]


@attrs.frozen(kw_only=True)
class Data(keys.DataKeys):  # type: ignore[misc]
    """The rows to fit. Give one of `file`, `generate`, `rows` and `supply`.

    Attributes:
        file: A table or a folder, or a list of them with the same columns. Paths are relative to
            the spec, and `-` is standard input.
        generate: Seeded data with known coefficients.
        columns: The names of the columns of `rows`.
        rows: Rows written inline.
        supply: Where users get the file, which they then give with `--data`.
        target: The column to predict. Left out, it is the formula's, or else the last.
    """

    file: str | list[str] | None = None
    generate: Generate | None = None
    columns: list[str] | None = None
    rows: list[list[float | str | bool | None]] | None = None
    supply: str | None = None
    target: str | None = None

    def __attrs_post_init__(self) -> None:
        if sum(getattr(self, key) is not None for key in ORIGINS) != 1:
            raise InputError("'data' needs exactly one of file, generate, rows and supply.")
        if self.file is not None and not (self.files and all(map(_can_name_a_file, self.files))):
            raise Fault(("file",), f"{self.file!r} does not name a file.")
        keys.check(self, DataOptions, keys.FIT_KEYS)
        keys.check(self, ReadOptions, keys.READ_KEYS)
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

    def paths(self, folder: Path) -> list[Path]:
        return [Path(file) if file == STANDARD_INPUT else folder / file for file in self.files]

    @property
    def fit_options(self) -> dict[str, Any]:
        """The data options of `gradfit.fit`. Levels are text, as their columns are read."""
        levels = {name: tuple(map(str, listed)) for name, listed in self.levels.items()}
        return keys.options_in(self, keys.FIT_KEYS) | {"levels": levels}

    @property
    def read_options(self) -> ReadOptions:
        """Categories are read as text, so that 01 and 1 stay apart and a listed NA is a level."""
        fit = DataOptions(**self.fit_options)
        named, labels = [*fit.categorical, *fit.levels], [*fit.absorb, *self._labels(fit)]
        return ReadOptions(
            **keys.options_in(self, keys.READ_KEYS),
            text=dict.fromkeys([*fit.categorical, *labels, *fit.levels]),
            labels=[name for name in labels if name not in named],
            kept_words=self.fit_options["levels"],
        )

    def _labels(self, fit: DataOptions) -> list[str]:
        """The clusters and the formula's categories, less any that also serve as numbers."""
        labels = list(fit.cluster)
        amounts = [*(fit.features or ()), self.target, fit.weight[1], fit.shift[1], fit.trials]
        if fit.formula is not None:
            from gradfit.terms.parsing import FormulaReader

            reader = FormulaReader(fit.formula, str)
            formula = reader.formula(())
            labels += [*reader.absorbed, *(name for name, as_levels in formula.inputs if as_levels)]
            amounts += [name for name, as_levels in formula.inputs if not as_levels]
            for named in filter(None, [formula.target, formula.offset, reader.trials]):
                amounts += columns_in(named.expression)
        names = [name for name in amounts if isinstance(name, str)]
        return [name for name in labels if not matching_columns(str(name), names)]


class Tables(contextlib.ExitStack):
    """Opens each table once, however many runs use it. Leaving its `with` block closes them."""

    def __init__(self, read: Reader = read_table) -> None:
        super().__init__()
        self._read = read
        self._open: dict[str, Table] = {}

    def of(self, data: Data, folder: Path, seed: int, version: int) -> Table:
        paths, options = data.paths(folder), data.read_options
        made = [data.columns, data.rows, data.generate, data.generate and seed]
        key = repr([paths, options, made, version])
        if key not in self._open:
            if data.generate:
                self._open[key] = _generated(data.generate, seed)
            elif data.rows:
                self._open[key] = _inline(data)
            else:
                table = self._open[key] = self.enter_context(self._read(paths, options))
                if version == 1:  # its θ is for sorted levels, whatever order a file declares
                    table.columns = tuple(attrs.evolve(c, ordered=False) for c in table.columns)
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
    """Inline cells are parsed as a file's cells are."""
    assert data.rows
    assert data.columns
    places, options = Places(wordings=("row #",)), data.read_options
    columns, values = [], {}
    for name, cells in zip(data.columns, zip(*data.rows, strict=True), strict=True):
        strings = [None if cell is None else str(cell) for cell in cells]
        # A number that YAML has read has a decimal point, and is not ambiguous.
        pointed = any(isinstance(cell, float) for cell in cells)
        reading = attrs.evolve(options, decimal=".") if pointed else options
        column, values[name] = read_strings(name, strings, reading, lambda row: f"row {row + 1}")
        columns.append(column)
    lines = np.arange(1, len(data.rows) + 1)
    return MemoryTable(tuple(columns), values, len(lines), lines=lines, places=places)
