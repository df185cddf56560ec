"""One view of arrays, frames and tables: named columns, to which loose vectors can be added."""

import datetime
import functools
import numbers
import os
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit.core.errors import InputError
from gradfit.inputs.cells import Cells, Profile, settle, to_cells
from gradfit.naming import made_up_names
from gradfit.tables.names import match_column, unique_names
from gradfit.tables.table import Chunk, Column, MemoryTable, T, Table

# The name of an index that was made up for a vector which had none.
_BY_POSITION = "\0position"


class Request(NamedTuple):
    """The columns wanted: those of x by position, and loose vectors."""

    positions: Mapping[str, int]
    vectors: Mapping[str, Any]
    categorical: Collection[str]
    missing_values: tuple[str, ...]


class Frame:
    """The user's x before any column is converted.

    Attributes:
        named: Whether `names` are the user's own, and not made up.
        from_file: Whether messages should spell options as the command line does.
    """

    def __init__(self, x: Any) -> None:
        self.x, self.from_file = x, isinstance(x, Table)
        self.vectors: dict[str, Any] = {}
        if isinstance(x, Table):
            self.names, self.named = tuple(column.name for column in x.columns), x.has_header
            return
        # A Dask collection's empty stand-in has the same columns.
        if is_dask_array(x):
            x = np.empty((0, *x.shape[1:]), x.dtype)
        elif is_dask(x):
            x = x._meta
        else:
            x = self.x = _as_array(x, "x") if isinstance(x, list | tuple | range) else x
        header, vectors = _split(x)
        self.named = header is not None
        self.names = tuple(unique_names(header)) if header else made_up_names(len(vectors))

    def find(self, column: Any) -> str:
        """The name of a column that is given by its name or its position."""
        if isinstance(column, str):
            return match_column(column, self.names)
        if not isinstance(column, numbers.Integral) or isinstance(column, bool):
            raise InputError(f"A column is given by its name or position, not by {column!r}.")
        if self.named and str(column) in self.names:
            return str(column)
        if not -len(self.names) <= int(column) < len(self.names):
            raise InputError(f"There is no column {column}: x has {len(self.names)}, from 0.")
        return self.names[int(column)]

    def attach(self, given: Any, *names: str) -> str:
        """The name of a column. A vector becomes one, under the first of `names` that is free."""
        if isinstance(given, str):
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
    ) -> Table:
        """A table with at least these columns, and the attached vectors."""
        wanted = set(names)
        positions = {name: at for at, name in enumerate(self.names) if name in wanted}
        request = Request(positions, self.vectors, set(categorical), missing_values)
        if is_dask(self.x):
            from gradfit.inputs.partitions import dask_table

            return dask_table(self.x, request)
        if not isinstance(self.x, Table):
            return _memory_table(*read_cells(self.x, request), missing_values)
        if not self.vectors:
            return self.x
        stand_in = np.empty((self.x.count, 0))
        loose = _memory_table(*read_cells(stand_in, request._replace(positions={})), missing_values)
        return _JoinedTable(self.x, loose)


def is_dask(given: Any) -> bool:
    return hasattr(type(given), "__dask_graph__") and hasattr(type(given), "to_delayed")


def is_dask_array(given: Any) -> bool:
    return is_dask(given) and hasattr(type(given), "chunks")


def own_name(vector: Any) -> str | None:
    """The name of a series, or of a frame's only column."""
    columns = getattr(vector, "columns", None)
    name = getattr(vector, "name", None) if columns is None else next(iter(columns), None)
    return name.strip() or None if isinstance(name, str) and not is_dask_array(vector) else None


def read_cells(x: Any, request: Request) -> tuple[dict[str, Cells], int]:
    """The requested columns of data in memory, and the number of rows."""
    vectors = _split(x)[1]
    count = len(vectors[0]) if len(vectors) else len(x)
    chosen = {name: vectors[at] for name, at in request.positions.items()}
    for name, given in request.vectors.items():
        chosen[name] = _loose_vector(given, name, count)
    for name, vector in chosen.items():
        if len(vector) != count:
            raise InputError(f"x has {count:,} rows, but {name!r} has {len(vector):,}.")
    _require_same_index({"x": x, **chosen})
    return {name: to_cells(v, name in request.categorical) for name, v in chosen.items()}, count


def _memory_table(cells: dict[str, Cells], count: int, codes: tuple[str, ...]) -> MemoryTable:
    columns, values = [], {}
    for name, part in cells.items():
        settled = settle(name, Profile.of(part), codes)
        columns.append(settled.column)
        values[name] = settled.convert(part)
    return MemoryTable(tuple(columns), values, count)


def _split(x: Any, name: str = "x") -> tuple[list[str] | None, Sequence[Any]]:
    """The header, if there is one, and each column as an array or a series."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(x, pandas.DataFrame):
        return [str(label).strip() for label in x.columns], [series for _, series in x.items()]
    if pandas and isinstance(x, pandas.Index | pandas.api.extensions.ExtensionArray):
        return None, [pandas.Series(x).rename_axis(_BY_POSITION)]
    if pandas and isinstance(x, pandas.Series):
        return None if x.name is None else [str(x.name).strip()], [x]
    if isinstance(x, str | os.PathLike):
        raise InputError(f"{name} is a file's name; read it with gradfit.tables.read_table.")
    if hasattr(x, "toarray"):
        raise InputError(f"{name} is a sparse matrix; pass {name}.toarray().")
    if isinstance(x, Mapping):
        header = [str(key).strip() for key in x]
        count = max(
            (len(v) for v in x.values() if hasattr(v, "__len__") and not _lone(v)), default=1
        )
        pairs = zip(header, x.values(), strict=True)
        return header, [_loose_vector(vector, key, count) for key, vector in pairs]
    if not isinstance(x, np.ndarray | list | tuple | range) and (found := _split_foreign(x, name)):
        return found
    array = _as_array(x, name)
    if array.dtype.names and array.ndim == 1:
        return list(array.dtype.names), [array[field] for field in array.dtype.names]
    if array.ndim not in (1, 2):
        got = f"has shape {array.shape}" if array.ndim else f"is of type {type(x).__name__}"
        raise InputError(f"{name} must be a 1-D or 2-D array, or a frame, but it {got}.")
    if array.dtype == bool and name == "x":
        array = array.view(np.uint8)
    return None, [array] if array.ndim == 1 else list(array.T)


def _split_foreign(x: Any, name: str) -> tuple[list[str] | None, Sequence[Any]] | None:
    import narwhals as nw

    wrapped = nw.from_native(x, pass_through=True, allow_series=True)
    if isinstance(wrapped, nw.LazyFrame):
        raise InputError(f"{name} is a lazy frame; collect it first.")
    if isinstance(wrapped, nw.Series):
        return [wrapped.name.strip()] if wrapped.name else None, [wrapped]
    if isinstance(wrapped, nw.DataFrame):
        return [label.strip() for label in wrapped.columns], list(wrapped.iter_columns())
    return None


def _as_array(given: Any, name: str) -> NDArray[Any]:
    if isinstance(given, np.ma.MaskedArray):
        return given
    try:
        array = np.asarray(given)
    except ValueError:
        raise InputError(f"The rows of {name} are not all of the same length.") from None
    # numpy would turn the numbers of a mixed list into strings.
    mixed = array.dtype.kind in "US" and not isinstance(given, np.ndarray)
    return np.asarray(given, dtype=object) if mixed else array


def _lone(given: Any) -> bool:
    """Whether it is one value, which stands for every row's."""
    one_cell = isinstance(given, np.ndarray) and not given.ndim
    return one_cell or given is None or isinstance(given, numbers.Real | str | datetime.date)


def _loose_vector(given: Any, name: str, count: int) -> Any:
    if _lone(given):
        return np.broadcast_to(np.array(given), count)
    vectors = _split(given.compute() if is_dask(given) else given, repr(name))[1]
    if len(vectors) != 1:
        raise InputError(f"{name!r} must have one value a row, but has {len(vectors)} columns.")
    return vectors[0]


def _require_same_index(parts: Mapping[str, Any]) -> None:
    pandas = sys.modules.get("pandas")
    indexed = [
        (name, part.index)
        for name, part in parts.items()
        if pandas and isinstance(part, pandas.Series | pandas.DataFrame)
        if part.index.name != _BY_POSITION
    ]
    for name, index in indexed[1:]:
        if not index.equals(indexed[0][1]):
            raise InputError(
                f"The pandas index of {name!r} differs from that of {indexed[0][0]!r}, so their "
                "rows may not belong together. Align them, or pair rows by position with "
                ".to_numpy()."
            )


class _JoinedTable(Table):
    """A table of any size, with more columns from memory."""

    def __init__(self, table: Table, loose: MemoryTable) -> None:
        self._table, self._loose = table, loose.values
        self.columns: tuple[Column, ...] = (*table.columns, *loose.columns)
        self.count, self.notes, self.has_header = table.count, table.notes, table.has_header
        self.runs_in_parallel = getattr(table, "runs_in_parallel", False)

    def map_chunks(self, names: Sequence[str], work: Callable[[Chunk], T]) -> Iterator[T]:
        loose = {name: self._loose[name] for name in names if name in self._loose}
        own = [name for name in names if name not in loose]
        return self._table.map_chunks(own, functools.partial(_join, loose, work))

    def locate(self, row: int) -> str:
        return self._table.locate(row)


def _join(loose: Mapping[str, NDArray[Any]], work: Callable[[Chunk], T], chunk: Chunk) -> T:
    more = {name: values[chunk.start : chunk.stop] for name, values in loose.items()}
    return work(attrs.evolve(chunk, values={**chunk.values, **more}))
