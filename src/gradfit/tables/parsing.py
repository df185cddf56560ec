"""One file, parsed into a store a batch at a time, with a profile of each column."""

import contextlib
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import attrs
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gradfit.core.errors import InputError
from gradfit.tables import arrow, buffers
from gradfit.tables.cells import Cells, Part, Profile, numeric_codes, typed_part, without_codes
from gradfit.tables.column_types import ColumnType, declared_text
from gradfit.tables.files import open_source
from gradfit.tables.names import listed, matching_columns, unique_names
from gradfit.tables.options import ReadOptions
from gradfit.tables.source import Batch, Source, check_width
from gradfit.tables.spellings import clean
from gradfit.tables.storage import Store
from gradfit.tables.table import Chunk, T
from gradfit.tables.threads import map_ahead

# For each of the table's names, that column's name in this file and its type.
Types = Mapping[str, tuple[str, ColumnType]]


@attrs.frozen
class Request:
    """A file, and what earlier readings of it have shown.

    Attributes:
        constants: More columns, each with one value for the whole file.
        as_words: Columns whose cells must keep their spelling.
        omitted: The lines to leave out.
    """

    path: Path
    options: ReadOptions
    constants: Mapping[str, str] = attrs.Factory(dict)
    plugins: Sequence[object] = ()
    as_words: Collection[str] = ()
    omitted: Sequence[int] = ()


class Summary(NamedTuple):
    """What a table needs to know of each of its files. `header` has each name as it was written."""

    header: dict[str, str]
    profiles: dict[str, Profile]
    rows: int
    source: Source

    @property
    def units(self) -> dict[str, str]:
        """The units that the file states, by column."""
        return dict(zip(self.profiles, self.source.units, strict=False))


@contextlib.contextmanager
def naming_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except pa.ArrowException as error:
        raise InputError(f"{path}: It cannot be read: {error}") from None


class ParsedFile:
    """A file's cells in a store. Block `k` has the rows from `bounds[k]` up to the next bound."""

    def __init__(self, request: Request, store: Store, progress: Callable[[float], object]) -> None:
        self.request, self._store = request, store
        self.bounds, self._lines = [0], list[int]()
        # The reader must not parse columns whose original text is needed.
        options = attrs.evolve(request.options, text=[*request.options.text, *request.as_words])
        opened = open_source(request.path, options, request.plugins)
        with naming_errors(request.path), opened as source:
            check_width(len(source.header))
            self._constants = {k: v for k, v in request.constants.items() if k not in source.header}
            header = [clean(cell) for cell in (*self._constants, *source.header)]
            names = unique_names(header)
            self._keys: dict[str, list[int]] = {name: [] for name in names}
            profiles = {name: Profile() for name in names}
            for batch, parts in self._parse(source, names):
                for name, (key, profile) in parts.items():
                    self._keys[name].append(key)
                    profiles[name].extend(profile)
                if names[-1] in parts:
                    self.bounds.append(profiles[names[-1]].rows)
                    counted = range(self.bounds[-2] + 1, self.bounds[-1] + 1)
                    self._lines += store.put([counted if batch.lines is None else batch.lines])
                progress(batch.done)
        if any(profile.rows != self.bounds[-1] for profile in profiles.values()):
            raise InputError(f"{request.path}: Its reader gave columns of different lengths.")
        if unusable := [name for name in names if profiles[name].fault]:
            if len(unusable) == len(names):
                raise InputError(f"{request.path}: Its columns hold only lists, records or bytes.")
            source.notes.append(f"Left out {listed(unusable)}: lists, records or bytes.")
        written = {n: cell for n, cell in zip(names, header, strict=True) if n not in unusable}
        self.summary = Summary(written, profiles, self.bounds[-1], attrs.evolve(source, batches=()))

    def _parse(
        self, source: Source, names: list[str]
    ) -> Iterator[tuple[Batch, dict[str, tuple[int, Profile]]]]:
        """Threads convert the last few batches while the reader gets the next."""
        options, words = self.request.options, names if source.is_small else self.request.as_words
        declared = declared_text(options, names)
        header = [*self._constants, *source.header]
        as_words = {match for name in words for match in matching_columns(name, names)}

        def store(batch: Batch) -> tuple[Batch, dict[str, tuple[int, Profile]]]:
            given = batch.columns if isinstance(batch, Batch) else [batch]
            if not all(isinstance(own, pa.Array | pa.ChunkedArray | None) for own in given):
                raise InputError("Its reader must give each `Batch` as Arrow arrays.")
            batch = self._completed(batch)
            lengths = {len(array) for array in batch.columns if array is not None}
            if len(lengths) > 1 or len(batch.columns) != len(names):
                raise InputError("Its reader must give a column for each name, all of one length.")
            parts = {
                name: _read(
                    array.dictionary_encode() if cell in source.categories else array,
                    options,
                    name in declared,
                    name in as_words,
                )
                for name, cell, array in zip(names, header, batch.columns, strict=True)
                if array is not None and len(array)
            }
            keys = self._store.put([cells for cells, _ in parts.values()], batch.done)
            kept = {name: (key, parts[name][1]) for name, key in zip(parts, keys, strict=True)}
            return attrs.evolve(batch, columns=()), kept

        return map_ahead(store, source.batches)

    def _completed(self, batch: Batch) -> Batch:
        """The batch without omitted lines, and with the constant columns first."""
        columns, lines = batch.columns, batch.lines
        if lines is not None and self.request.omitted:
            kept = np.flatnonzero(~np.isin(lines, self.request.omitted))
            columns, lines = [c.take(buffers.from_numpy(kept)) for c in columns], lines[kept]
        constants = [
            buffers.strings([v] * len(columns[-1] or ())) for v in self._constants.values()
        ]
        return Batch([*constants, *columns], lines, batch.done)

    def cells(self, names: Iterable[str], block: int) -> list[Cells]:
        return self._store.get([self._keys[name][block] for name in names])

    def lines(self, rows: Sequence[int] | None = None) -> NDArray[Any]:
        """The line number of each of these rows, which are in order, or else of every row."""
        if rows is None:
            return np.concatenate([np.empty(0, int), *self._store.get(self._lines)])
        found, block, lines = list[int](), -1, range(0)
        for row in rows:
            if block != (block := bisect_right(self.bounds, row) - 1):
                [lines] = self._store.get([self._lines[block]])
            found.append(lines[row - self.bounds[block]])
        return np.array(found, int)

    def map_chunks(self, types: Types, work: Callable[[Chunk], T], offset: int = 0) -> Iterator[T]:
        for block in range(len(self._lines)):
            stored = zip(types, self.cells((own for own, _ in types.values()), block), strict=True)
            values = {name: types[name][1].convert(cells) for name, cells in stored}
            yield work(Chunk(offset + self.bounds[block], offset + self.bounds[block + 1], values))


def _read(array: Any, options: ReadOptions, declared: bool, as_words: bool) -> Part:
    if pa.types.is_boolean(array.type):
        array = array.cast(pa.string())
    cells, profile = arrow.read_array(array, options, declared, as_words)
    if as_words and profile.parsed:  # One file stores as numbers what another has as text.
        return arrow.read_array(array, options, declared=True)
    if "number" not in profile.parsed:
        return cells, profile
    kept = without_codes(cells.values, numeric_codes(options.missing_values, 0))
    values = kept.astype(np.float64, copy=False)
    return (Cells(values), profile) if kept is cells.values else typed_part("number", values)
