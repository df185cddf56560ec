"""The one pipeline for small and large files: parse in blocks, survey, then settle each column."""

import os
import stat
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit.core.errors import InputError
from gradfit.tables.formats import open_source
from gradfit.tables.labels import LabelledRows
from gradfit.tables.names import listed, matching_columns, unique_names
from gradfit.tables.options import ReadOptions
from gradfit.tables.settling import Evidence, Settler
from gradfit.tables.source import Block, Request, Source
from gradfit.tables.spellings import clean
from gradfit.tables.spool import Spool, SpooledTable
from gradfit.tables.subtotals import Doubt, find_subtotals
from gradfit.tables.survey import Survey
from gradfit.tables.table import Column, Places, Table
from gradfit.tables.totals import edge_row, is_summary

FilePath = str | os.PathLike[str]
Progress = Callable[[int, int], object]

_DEFAULTS = ReadOptions()
_LINES_SHOWN = 10


def read_table(
    paths: FilePath | Iterable[FilePath],
    options: ReadOptions = _DEFAULTS,
    *,
    progress: Progress | None = None,
) -> Table:
    """Read a text, Excel or Parquet file, or several with the same columns one after another.

    A small table is held in memory and a large one in a temporary file, so close it when done.
    `progress` is called with the bytes read so far and the bytes in all.
    """
    files = [_File(Path(p)) for p in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    if not files:
        raise InputError("There is no file to read.")
    as_strings: set[str] = set()
    # Once is usual. Late rows can show that an earlier reading was wrong, and then it is redone.
    while True:
        with ExitStack() as cleanup:
            spool = cleanup.enter_context(closing(Spool()))
            table = _Reading(files, options, as_strings, SpooledTable(spool), progress).run()
            if table and spool.on_disk:
                cleanup.pop_all()
                return table
            if table:
                return table.in_memory()


def read_strings(
    name: str,
    strings: Sequence[str | None] | NDArray[Any],
    options: ReadOptions = _DEFAULTS,
    locate: Callable[[int], str] | None = None,
) -> tuple[Column, NDArray[Any]]:
    """Give a column of strings, with None for missing, the treatment that a file's column gets."""
    if not len(strings):
        return Column(name, "number"), np.empty(0)
    with closing(Spool()) as spool:
        survey = _new_survey(spool, options)
        survey.add(np.array([cell if isinstance(cell, str) else "" for cell in strings], object))
        declared = any(matching_columns(wanted, [name]) for wanted in options.text)
        evidence = Evidence.gather([] if declared else [survey], options, ".")
        column, pieces = Settler(
            name, survey, evidence, declared, locate or "row {}".format
        ).settle()
        return column, SpooledTable(spool, pieces={name: pieces}).values(column, 0, 1)


def _new_survey(spool: Spool, options: ReadOptions) -> Survey:
    return Survey(spool, frozenset(options.missing_values))


@attrs.define
class _File:
    """A file, the lines of its summary rows, and what the last reading saw of its rows."""

    path: Path
    summaries: dict[int, str] = attrs.Factory(dict)
    subtotals: list[int] = attrs.Factory(list)
    blocks: range = range(0)
    labelled: dict[str, LabelledRows] = attrs.Factory(dict)
    edges: dict[bool, dict[str, str]] = attrs.Factory(dict)

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from None
        except OSError as error:
            raise InputError(f"Cannot read {self.path}: {error.strerror or error}.") from None

    def watch(self, names: list[str], block: Block, start: int, labels: bool) -> None:
        """Keep the words by which summary rows are known."""
        self.edges.setdefault(False, _words(names, block, 0))
        self.edges[True] = _words(names, block, -1)
        for name, cells in zip(names, block.cells, strict=True):
            if labels and cells.dtype == object:
                self.labelled[name].add(cells, start)

    def notes(self, place: str) -> list[str]:
        lines, notes = sorted(self.subtotals), list(self.summaries.values())
        if len(lines) > 1:
            shown = ", ".join(map(str, lines[:_LINES_SHOWN])) + ", …" * (len(lines) > _LINES_SHOWN)
            return [f"Skipped {len(lines):,} subtotals or means, on {place}s {shown}.", *notes]
        return [*(f"Skipped {place} {line}, which sums up other rows." for line in lines), *notes]

    def size(self) -> int:
        with self.named_in_errors():
            status = self.path.stat()
            if not stat.S_ISREG(status.st_mode):
                raise InputError("It is a folder or a stream. Give the name of a saved file.")
            return status.st_size


@attrs.define
class _Reading:
    """One pass over the files. If it must be redone, it adds to `as_strings` or to a file."""

    files: list[_File]
    options: ReadOptions
    as_strings: set[str]
    table: SpooledTable
    progress: Progress | None
    _surveys: dict[str, Survey] = attrs.Factory(dict)
    _header: dict[str, str] = attrs.Factory(dict)
    _declared: set[str] = attrs.Factory(set)
    _usual_decimal: str | None = "."

    def run(self) -> SpooledTable | None:
        table, sizes = self.table, [file.size() for file in self.files]
        starts, wordings = [], []
        for index, file in enumerate(self.files):
            starts.append(table.count)
            with file.named_in_errors(), file.path.open("rb") as stream:
                source = open_source(stream, self.options, [*file.summaries, *file.subtotals])
                for done in self._survey(file, source):
                    if self.progress:
                        self.progress(sum(sizes[:index]) + min(done, sizes[index]), sum(sizes))
            several = len(self.files) > 1
            wordings.append(f"{source.place} #" + f" of {file.path}" * several)
            notes = [*source.notes, *file.notes(source.place)]
            table.notes += tuple(f"{file.path}: " * several + note for note in notes)
        if not table.count:
            raise InputError(f"{self.files[0].path}: It has a header but no rows of data.")
        table.places = Places(tuple(starts), tuple(wordings))
        names = self._final_names()
        if not self._settle(names) or self._found_summaries(names):
            return None
        if self.progress:
            self.progress(sum(sizes), sum(sizes))
        return table

    def _survey(self, file: _File, source: Source) -> Iterator[int]:
        """Take in a file's blocks, and yield how many of its bytes have been read."""
        names = self._align(source)
        self._declare([*self.options.text, *source.categories], names)
        if source.usual_decimal is None:
            self._usual_decimal = None
        first, file.edges, file.labelled = len(self.table.lines), {}, defaultdict(LabelledRows)
        for block in source.blocks(lambda: self._request(names)):
            if len(block.lines):
                if not source.exported:
                    file.watch(names, block, self.table.count, not self.options.verbatim)
                self._add(names, block)
            yield block.done
        file.blocks = range(first, len(self.table.lines))

    def _add(self, names: list[str], block: Block) -> None:
        for name, cells in zip(names, block.cells, strict=True):
            if self.options.verbatim and name in self._declared:
                self._surveys[name].add_as_typed(cells)
            else:
                self._surveys[name].add(cells, block.decimal)
        self.table.add_block(block.lines)

    def _align(self, source: Source) -> list[str]:
        """This file's columns under the names that the first file gave them."""
        names = unique_names(source.header)
        if not self._surveys:
            self.table.has_header = source.has_header
            self._header = dict(zip(names, source.header, strict=True))
            self._surveys = {name: _new_survey(self.table.spool, self.options) for name in names}
        names = [next(iter(matching_columns(name, self._surveys)), name) for name in names]
        if differing := sorted(set(names) ^ self._surveys.keys()):
            raise InputError(
                f"Its columns are not those of {self.files[0].path}: "
                f"only one of them has {listed(differing)}."
            )
        if len(names) != len(self._surveys):
            raise InputError(f"It has more columns than {self.files[0].path}.")
        return names

    def _declare(self, wanted: Iterable[str], names: Collection[str]) -> None:
        self._declared.update(match for name in wanted for match in matching_columns(name, names))

    def _evidence(self, declared: Iterable[str]) -> Evidence:
        text = set(declared)
        surveys = [survey for name, survey in self._surveys.items() if name not in text]
        return Evidence.gather(surveys, self.options, self._usual_decimal)

    def _request(self, names: list[str]) -> Request:
        text = {
            i for i, name in enumerate(names) if name in self._declared or name in self.as_strings
        }
        plain = {
            position: sorted(self._surveys[name].missing_words)
            for position, name in enumerate(names)
            if self._surveys[name].plain and position not in text
        }
        return Request(text, plain, self._evidence(self._declared).choice("number"))

    def _final_names(self) -> dict[str, str]:
        """The name to show for each column, without the empty ones that have no header."""
        used = [
            name
            for name, survey in self._surveys.items()
            if self._header[name]
            or name in self._declared
            or survey.seen
            or survey.missing_words - {""}
        ]
        if not used:
            raise InputError(f"{self.files[0].path}: It is empty.")
        if self.table.has_header:
            return {name: name for name in used}
        every = list(self._surveys)
        kept = every[every.index(used[0]) : every.index(used[-1]) + 1]
        return {name: "y" if name == kept[-1] else f"x{n}" for n, name in enumerate(kept, 1)}

    def _settle(self, names: dict[str, str]) -> bool:
        """Give the table its columns, unless some must first be read again as strings."""
        table = self.table
        self._declare(self.options.text, list(names.values()))
        declared = {name for name, shown in names.items() if self._declared & {name, shown}}
        evidence = self._evidence(declared)
        settlers = {
            name: Settler(shown, self._surveys[name], evidence, name in declared, table.locate)
            for name, shown in names.items()
        }
        if again := {name for name, settler in settlers.items() if settler.needs_strings()}:
            self.as_strings |= again
            return False
        columns, pieces = [], {}
        for name, settler in settlers.items():
            column, pieces[settler.name] = settler.settle()
            columns.append(
                attrs.evolve(column, unnamed=table.has_header and not self._header[name])
            )
        table.columns, table.pieces = tuple(columns), pieces
        table.notes += tuple(
            f"More than one column is headed {cell!r}, so a later one is called {name!r}."
            for name, cell in self._header.items()
            if cell and cell != name
        )
        return True

    def _found_summaries(self, names: dict[str, str]) -> bool:
        found, doubts = False, []
        for file in filter(lambda file: file.edges, self.files):
            labelled = {names[name]: rows for name, rows in file.labelled.items() if name in names}
            # Predictions must line up with their rows, and one too many does no harm.
            keep = self.options.verbatim
            rows, doubt = ([], None) if keep else find_subtotals(self.table, file.blocks, labelled)
            file.subtotals += map(self.table.line, rows)
            found |= bool(rows) or self._found_total(file, names)
            doubts += [doubt] if doubt else []
        for doubt in () if found else doubts:
            self._raise_unless_declared(doubt)
        return found

    def _found_total(self, file: _File, names: dict[str, str]) -> bool:
        table = self.table
        for last, cells in sorted(file.edges.items(), reverse=True):
            words = {names[name]: word for name, word in cells.items() if name in names}
            if len(file.summaries) < 4 and is_summary(
                table, file.blocks, last, words, self._declared, self.options.verbatim
            ):
                row = edge_row(table, file.blocks, last)
                note = f"Skipped {table.locate(row)}, which sums up the other rows."
                file.summaries[table.line(row)] = note
                return True
        return False

    def _raise_unless_declared(self, doubt: Doubt) -> None:
        what = (
            f"By its cell in {doubt.column!r}, the row on {self.table.locate(doubt.row)} looks "
            f"like a subtotal or a row of means, but {doubt.reason}."
        )
        if doubt.column not in self._declared:
            raise InputError(
                f"{what} Delete such rows, or keep them as data with --categorical "
                f"{doubt.column!r}. If that column is no input, name the inputs with --features."
            )
        self.table.notes += (f"{what} It is kept as data.",)


def _words(names: list[str], block: Block, row: int) -> dict[str, str]:
    cells = zip(names, block.cells, strict=True)
    return {name: clean(column[row]) for name, column in cells if column.dtype == object}
