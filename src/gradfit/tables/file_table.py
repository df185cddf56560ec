"""Several files as one table, whether they are parsed here or on a cluster's workers."""

import functools
import itertools
import operator
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from gradfit.core.errors import InputError
from gradfit.tables.cells import Profile, Tally
from gradfit.tables.column_types import ColumnType, declared_text, infer_types
from gradfit.tables.conventions import CONVENTIONS
from gradfit.tables.files import part_files
from gradfit.tables.labels_of_values import distinct_units
from gradfit.tables.names import listed, matching_columns, quoted
from gradfit.tables.options import ReadOptions
from gradfit.tables.parsing import ParsedFile, Request, Summary, Types, naming_errors
from gradfit.tables.spellings import CellType
from gradfit.tables.storage import Store
from gradfit.tables.table import Chunk, MemoryTable, Places, T, Table
from gradfit.tables.totals import without_totals


class Workers:
    """Parses and stores files in this process, in turn. A subclass does so on a cluster."""

    def __init__(self, progress: Callable[[int, int], object] | None) -> None:
        self.store, self._progress = Store(), progress or (lambda done, total: None)

    def parse(self, requests: Sequence[Request]) -> Sequence[Any]:
        """A handle on each parsed file. Earlier handles become invalid."""
        self.store.close()
        self.store, files, done = Store(), list[ParsedFile](), 0
        sizes = [r.path.stat().st_size if r.path.is_file() else 1 for r in requests]

        def report(share: float) -> None:
            self._progress(done + round(share * sizes[len(files)]), sum(sizes))

        for request, size in zip(requests, sizes, strict=True):
            files.append(ParsedFile(request, self.store, report))
            done += size
        self._progress(done, done)
        return files

    def run(self, function: Callable[..., T], files: Any, *arguments: Any) -> Iterable[T]:
        """Like `map`, with each handle standing for its `ParsedFile`."""
        return map(function, files, *arguments)

    def close(self) -> None:
        self.store.close()


class FileTable(Table):
    """Files with the same columns, one after another. Their columns are typed together."""

    def __init__(
        self,
        paths: Sequence[Path],
        options: ReadOptions,
        workers: Workers,
        plugins: Sequence[object] = (),
    ) -> None:
        if not paths:
            raise InputError("There is no file to read.")
        self._workers, self._options, requests = workers, options, []
        for path in paths:
            with naming_errors(path):
                requests += [Request(file, options, c, plugins) for file, c in part_files(path)]
        summaries = self._read(requests)
        types = [self._types_in(at, self._types) for at in range(len(requests))]
        revised, notes = zip(*workers.run(without_totals, self._files, types), strict=True)
        if list(revised) != self._requests:
            summaries = self._read(revised)
        prefixes = [f"{request.path}: " * (len(requests) > 1) for request in requests]
        self.notes = tuple(
            prefix + note
            for prefix, summary, more in zip(prefixes, summaries, notes, strict=True)
            for note in (*summary.source.notes, *more)
        ) + tuple(
            f"More than one column is headed {cell!r}, so a later one is called {name!r}."
            for name, cell in summaries[0].header.items()
            if cell and cell != name
        )
        self.has_header = summaries[0].source.has_header
        self.columns = tuple(
            attrs.evolve(kind.column, unnamed=not summaries[0].header[name])
            for name, kind in self._types.items()
        )

    def _read(self, requests: Sequence[Request]) -> list[Summary]:
        """Parse the files, and again if later rows show that a column's text is needed."""
        self._requests, self._files = list(requests), self._workers.parse(requests)
        summaries = list(self._workers.run(operator.attrgetter("summary"), self._files))
        *starts, self.count = itertools.accumulate((s.rows for s in summaries), initial=0)
        if not self.count:
            raise InputError(f"{requests[0].path}: It has a header but no rows of data.")
        files = [f" of {request.path}" * (len(requests) > 1) for request in requests]
        wordings = (f"{s.source.place} #{file}" for s, file in zip(summaries, files, strict=True))
        self._places = Places(tuple(starts), tuple(wordings))
        header = summaries[0].header
        self._names = [
            self._aligned(s, header, r) for s, r in zip(summaries, requests, strict=True)
        ]
        profiles = {name: Profile() for name in header}
        for summary, names in zip(summaries, self._names, strict=True):
            for name, own in names.items():
                profiles[name].extend(summary.profiles[own])
        declared = declared_text(self._options, header)
        used = {
            name: profile
            for name, profile in profiles.items()
            if header[name] or name in declared or profile.missing_words[""] < profile.rows
        }
        marks = {summary.source.usual_decimal for summary in summaries}
        usual = "." if all(marks) else None
        self._types: dict[str, ColumnType] = infer_types(used, self._options, self.locate, usual)
        if len(marks) > 1:
            self._check_each_alone(summaries)
        self._take_stated_units(summaries)
        words = {*requests[0].as_words, *(n for n, kind in self._types.items() if kind.needs_words)}
        if len(words) > len(requests[0].as_words):
            return self._read([attrs.evolve(request, as_words=words) for request in requests])
        return summaries

    def _check_each_alone(self, summaries: Sequence[Summary]) -> None:
        """Files of different formats may differ in decimal mark or date order."""
        for summary, names, request in zip(summaries, self._names, self._requests, strict=True):
            alone = infer_types(summary.profiles, self._options, str, summary.source.usual_decimal)
            for name, kind in self._types.items():
                own, profile = alone[names[name]], summary.profiles[names[name]]
                cell_type: CellType = "date" if kind.column.kind == "date" else "number"
                example = profile.tallies.get(cell_type, Tally()).examples.get("ambiguous")
                differs = own.column.fault or own.convention != kind.convention
                if example and differs and kind.column.kind == cell_type:
                    what = "date order" if cell_type == "date" else "decimal mark"
                    self._refuse(
                        name,
                        f"has {quoted(example.text)} in {request.path}, which may have another "
                        f"{what} than the other files. If all have the same, give it with "
                        f"{CONVENTIONS[cell_type].option}.",
                    )

    def _take_stated_units(self, summaries: Sequence[Summary]) -> None:
        """A unit in the row under the header counts as it does when it follows each number."""
        files = [(s.units, own) for s, own in zip(summaries, self._names, strict=True) if s.units]
        for name, kind in self._types.items():
            stated = [units.get(own[name], "") for units, own in files]
            if kind.column.kind != "number" or kind.column.unit or not any(stated):
                continue
            column = attrs.evolve(kind.column, unit=max(stated))
            self._types[name] = attrs.evolve(kind, column=column)
            if len(units := distinct_units(stated)) > 1:
                self._refuse(name, f"is headed differently in its files: {listed(sorted(units))}.")

    def _refuse(self, name: str, why: str) -> None:
        """The fault stops only a fit that uses the column."""
        kind = self._types[name]
        column = attrs.evolve(kind.column, fault=kind.column.fault or f"Column {name!r} {why}")
        self._types[name] = attrs.evolve(kind, column=column)

    def _aligned(self, summary: Summary, first: dict[str, str], request: Request) -> dict[str, str]:
        """This file's name for each of the first file's columns."""
        own = {next(iter(matching_columns(name, first)), name): name for name in summary.header}
        if len(own) < len(summary.header) or own.keys() != first.keys():
            differing = sorted(own.keys() ^ first.keys() or summary.header.keys() - first.keys())
            raise InputError(
                f"{request.path}: Its columns are not those of {self._requests[0].path}: "
                f"only one of them has {listed(differing)}."
            )
        return own

    def _types_in(self, file: int, names: Iterable[str]) -> Types:
        return {name: (self._names[file][name], self._types[name]) for name in names}

    def map_chunks(self, names: Sequence[str], work: Callable[[Chunk], T]) -> Iterator[T]:
        types = [self._types_in(file, names) for file in range(len(self._files))]
        task = functools.partial(_map_chunks, work)
        parts = self._workers.run(task, self._files, types, self._places.starts)
        return itertools.chain.from_iterable(parts)

    def locate(self, row: int) -> str:
        file = bisect_right(self._places.starts, row) - 1
        own = range(row - self._places.starts[file], row - self._places.starts[file] + 1)
        [lines] = self._workers.run(ParsedFile.lines, [self._files[file]], [own])
        return self._places.name(row, lines[0])

    def in_memory(self) -> MemoryTable:
        chunks = list(self.map_chunks(list(self._types), lambda chunk: dict(chunk.values)))
        # As rows of one array, the numbers can be fitted without another copy.
        numeric = [name for name, kind in self._types.items() if kind.column.kind != "text"]
        rows = dict(zip(numeric, np.empty((len(numeric), self.count)), strict=True))
        values = {
            n: np.concatenate([c.pop(n) for c in chunks], out=rows.get(n)) for n in self._types
        }
        lines = np.concatenate(list(self._workers.run(ParsedFile.lines, self._files)))
        return MemoryTable(
            self.columns, values, self.count, self.notes, lines, self.has_header, self._places
        )

    def close(self) -> None:
        self._workers.close()


def _map_chunks(work: Callable[[Chunk], T], file: ParsedFile, types: Types, at: int) -> Iterator[T]:
    return file.map_chunks(types, work, at)
