"""One view of arrays, frames and tables: named columns, to which extra vectors can be added."""

import functools
import numbers
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit.core.errors import InputError
from gradfit.inputs.columns import (
    Request,
    as_array,
    is_dask,
    is_dask_array,
    pandas_header,
    read_parts,
    split,
)
from gradfit.inputs.vectors import vector_type
from gradfit.naming import made_up_names
from gradfit.tables.names import match_column, unique_names
from gradfit.tables.options import ReadOptions
from gradfit.tables.table import Chunk, Column, MemoryTable, T, Table


class Frame:
    """The user's x before any column is converted.

    Attributes:
        named: Whether `names` are the user's own, and not made up.
        repeated: The names that head more than one column of a frame.
        from_file: Whether messages should spell options as the command line does.
    """

    def __init__(self, x: Any, row_by_row: bool = False) -> None:
        self.x, self.from_file, self._row_by_row = x, isinstance(x, Table), row_by_row
        self.vectors: dict[str, Any] = {}
        self.repeated: set[str] = set()
        if isinstance(x, Table):
            self.names, self.named = tuple(column.name for column in x.columns), x.has_header
            return
        # A Dask collection's empty `_meta` has the same columns.
        if is_dask_array(x):
            x = np.empty((0, *x.shape[1:]), x.dtype)
        elif is_dask(x):
            x = x._meta
        else:
            x = self.x = as_array(x, "x") if isinstance(x, list | tuple | range) else x
        header, vectors = (labels, ()) if (labels := pandas_header(x)) else split(x)
        self.named = header is not None
        self.names = tuple(unique_names(header)) if header else made_up_names(len(vectors))
        self.repeated = {
            cell for cell, name in zip(header or (), self.names, strict=False) if cell != name
        }

    def find(self, column: Any) -> str:
        """The name of a column that is given by its name or its position."""
        if isinstance(column, str) or _is_label(column, self.names):
            return match_column(str(column), self.names)
        if not isinstance(column, numbers.Integral) or isinstance(column, bool):
            raise InputError(f"A column is given by its name or position, not by {column!r}.")
        if self.named and str(column) in self.names:
            return str(column)
        if not -len(self.names) <= int(column) < len(self.names):
            raise InputError(f"There is no column {column}: x has {len(self.names)}, from 0.")
        return self.names[int(column)]

    def attach(self, given: Any, *names: str) -> str:
        """The name of a column. A vector becomes one, under the first of `names` that is free."""
        if isinstance(given, str) or _is_label(given, self.names):
            return self.find(given)
        taken = [*self.names, *self.vectors]
        free = [name for name in names if name not in taken]
        name = free[0] if free else unique_names([*taken, names[0]])[-1]
        self.vectors[name] = given
        return name

    def table(
        self,
        names: Collection[str],
        categorical: Collection[str],
        missing_values: tuple[str, ...],
        kept_words: Mapping[str, tuple[str, ...]] | None = None,
        labels: Collection[str] = (),
        expected: Mapping[str, str | None] | None = None,
    ) -> Table:
        """A table with at least these columns, and the attached vectors. See `ReadOptions`."""
        wanted = set(names)
        positions = {name: at for at, name in enumerate(self.names) if name in wanted}
        options = ReadOptions(
            text=[*categorical, *labels],
            labels=labels,
            missing_values=missing_values,
            kept_words=kept_words or {},
            expected=expected or {},
        )
        request = Request(positions, self.vectors, options, self._row_by_row)
        if is_dask(self.x):
            from gradfit.inputs.partitions import dask_table

            return dask_table(self.x, request)
        if not isinstance(self.x, Table):
            return _memory_table(self.x, request)
        for column in self.x.columns:
            for word in column.missing_words.intersection(options.kept_words.get(column.name, ())):
                raise InputError(
                    f"{word!r} is a level of {column.name!r}, but the table has it as missing. "
                    f"Read the file with ReadOptions(kept_words={{{column.name!r}: [{word!r}]}})."
                )
        if not self.vectors:
            return self.x
        stand_in = np.empty((self.x.count, 0))
        extra = _memory_table(stand_in, request._replace(positions={}))
        return _JoinedTable(self.x, extra)


def _is_label(given: Any, names: Collection[str]) -> bool:
    """Whether it names a column under pandas' several levels of headings."""
    return isinstance(given, tuple) and len(given) < 9 and str(given) in names


def own_name(vector: Any) -> str | None:
    """The name of a series, or of a frame's only column."""
    columns = getattr(vector, "columns", None)
    name = getattr(vector, "name", None) if columns is None else next(iter(columns), None)
    return name.strip() or None if isinstance(name, str) and not is_dask_array(vector) else None


def _memory_table(x: Any, request: Request) -> MemoryTable:
    parts, count = read_parts(x, request, whole=True)
    columns, values = [], {}
    for name, (cells, profile) in parts:
        kind = vector_type(name, profile, request.options)
        columns.append(kind.column)
        values[name] = kind.convert(cells)
    return MemoryTable(tuple(columns), values, count)


class _JoinedTable(Table):
    """A table of any size, with more columns from memory."""

    def __init__(self, table: Table, extra: MemoryTable) -> None:
        self._table, self._extra = table, extra.values
        self.columns: tuple[Column, ...] = (*table.columns, *extra.columns)
        self.count, self.notes, self.has_header = table.count, table.notes, table.has_header
        self.runs_in_parallel = table.runs_in_parallel

    def map_chunks(self, names: Sequence[str], work: Callable[[Chunk], T]) -> Iterator[T]:
        extra = {name: self._extra[name] for name in names if name in self._extra}
        own = [name for name in names if name not in extra]
        return self._table.map_chunks(own, functools.partial(_join, extra, work))

    def locate(self, row: int) -> str:
        return self._table.locate(row)


def _join(extra: Mapping[str, NDArray[Any]], work: Callable[[Chunk], T], chunk: Chunk) -> T:
    more = {name: values[chunk.start : chunk.stop] for name, values in extra.items()}
    return work(attrs.evolve(chunk, values={**chunk.values, **more}))
