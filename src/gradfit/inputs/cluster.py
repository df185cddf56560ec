"""Files that are read, and stay, on the workers of a Dask cluster."""

import contextlib
import functools
import itertools
import os
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit.core.errors import InputError
from gradfit.tables import Chunk, Column, MemoryTable, ReadOptions, Table, read_table
from gradfit.tables.labels_of_values import distinct_units
from gradfit.tables.names import listed, matching_columns
from gradfit.tables.settling import MAX_LEVELS
from gradfit.tables.spool import MEMORY_BYTES
from gradfit.tables.table import T

try:
    import distributed

    from gradfit.inputs.partitions import PartitionedTable, delay, run_in_order
except ImportError:
    raise InputError("A cluster needs Dask: pip install 'gradfit[dask]'.") from None

CONNECT_SECONDS = 10
_DEFAULTS = ReadOptions()


def read_on_cluster(
    address: str, paths: Iterable[str | os.PathLike[str]], options: ReadOptions = _DEFAULTS
) -> Table:
    """One table of the files' rows, in order. Closing it frees the workers of them.

    Each file is read by one worker, so every worker must see the files under the same paths.
    """
    files = [os.path.abspath(path) for path in paths]
    if not files:
        raise InputError("There is no file to read.")
    with contextlib.ExitStack() as cleanup:
        client = cleanup.enter_context(contextlib.closing(_connect(address)))
        opened = client.persist(delay(functools.partial(_open, options), files))
        surveys = run_in_order(_File.survey, opened, scheduler=client)
        own = [_aligned(survey, surveys[0]) for survey in surveys]
        columns = tuple(_merged(same, surveys) for same in zip(*own, strict=True))
        pairings = [_Pairing(columns, each) for each in own]
        parts = client.persist(delay(_View, opened, pairings))
        cleanup.pop_all()
    *starts, count = itertools.accumulate((survey.rows for survey in surveys), initial=0)
    notes = tuple(f"{survey.path}: {note}" for survey in surveys for note in survey.notes)
    return _ClusterTable(columns, parts, starts, count, client, files, notes, surveys[0].has_header)


def _connect(address: str) -> Any:
    if not address:  # Dask would start a cluster of its own.
        raise InputError("The scheduler's address is empty.")
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
    try:
        client.wait_for_workers(1, timeout=CONNECT_SECONDS)
    except TimeoutError:
        client.close()
        raise InputError(f"The Dask scheduler at {address} has no workers.") from None
    return client


@attrs.define(eq=False)
class _ClusterTable(PartitionedTable):
    client: Any
    files: list[str]
    notes: tuple[str, ...] = ()
    has_header: bool = True

    def run(self, function: Callable[..., T], *arguments: Sequence[Any]) -> list[T]:
        return run_in_order(function, *arguments, scheduler=self.client)

    def locate(self, row: int) -> str:
        at = bisect_right(self.starts, row) - 1
        [place] = self.run(_View.locate, [self.parts[at]], [row - self.starts[at]])
        return f"{place} of {self.files[at]}"

    def close(self) -> None:
        self.parts = ()
        self.client.close()


class _Survey(NamedTuple):
    path: str
    columns: tuple[Column, ...]
    rows: int
    notes: tuple[str, ...]
    has_header: bool


class _File:
    """A file on a worker. Its temporary file goes when it does."""

    def __init__(self, options: ReadOptions, path: str) -> None:
        self._options, self._path = options, path

    @functools.cached_property
    def table(self) -> Table:
        return read_table(self._path, self._options)

    def survey(self) -> _Survey:
        table = self.table
        return _Survey(self._path, table.columns, table.count, table.notes, table.has_header)

    def __reduce__(self) -> tuple[Any, ...]:
        """A temporary file cannot move to another worker, which reads the file for itself."""
        portable = isinstance(vars(self).get("table"), MemoryTable)
        return _File, (self._options, self._path), vars(self) if portable else None

    def __sizeof__(self) -> int:
        """By this Dask knows to leave it where it is."""
        table = vars(self).get("table")
        if isinstance(table, MemoryTable):
            return sum(values.nbytes for values in table.values.values())
        return MEMORY_BYTES

    def __del__(self) -> None:
        if "table" in vars(self):
            self.table.close()


def _open(options: ReadOptions, path: str) -> _File:
    """Read here, so that Dask learns the size. A fault is left for the survey to raise in turn."""
    file = _File(options, path)
    with contextlib.suppress(InputError):
        file.survey()
    return file


@attrs.frozen
class _Pairing:
    """The columns of all the files together, and one file's own."""

    shared: Sequence[Column]
    own: Sequence[Column]


class _View:
    """One file's rows, with the names and levels that all the files share."""

    def __init__(self, file: _File, pairing: _Pairing) -> None:
        self._file = file
        self._columns = {
            shared.name: (own.name, _translation(own, shared))
            for shared, own in zip(pairing.shared, pairing.own, strict=True)
        }

    def map_chunks(self, names: Sequence[str], work: Callable[[Chunk], T]) -> Iterator[T]:
        wanted = {name: self._columns[name] for name in names}

        def translated(chunk: Chunk) -> T:
            values = {name: convert(chunk.values[own]) for name, (own, convert) in wanted.items()}
            return work(Chunk(chunk.start, chunk.stop, values))

        return self._file.table.map_chunks([own for own, _ in wanted.values()], translated)

    def locate(self, row: int) -> str:
        return self._file.table.locate(row)

    def __sizeof__(self) -> int:
        return self._file.__sizeof__()


def _translation(own: Column, shared: Column) -> Callable[[NDArray[Any]], NDArray[Any]]:
    if own.free_text or "text" not in (own.kind, shared.kind):
        return np.asarray
    lookup: NDArray[Any] = np.full(len(own.levels) + 1, np.nan)
    if shared.free_text:
        lookup = np.array([*own.levels, ""], object)
    elif shared.kind == "text":
        positions = {level: at for at, level in enumerate(shared.levels)}
        lookup = np.array([*map(positions.get, own.levels), -1], np.int32)
    return functools.partial(_look_up, lookup)


def _look_up(lookup: NDArray[Any], values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype.kind == "f":
        values = np.where(np.isfinite(values), values, -1).clip(-1, len(lookup) - 1)
    return lookup.take(values.astype(np.intp))


def _aligned(survey: _Survey, first: _Survey) -> list[Column]:
    """A file's columns in the order of the first file's."""
    names = [column.name for column in first.columns]
    own = {next(iter(matching_columns(c.name, names)), c.name): c for c in survey.columns}
    if own.keys() != set(names) or len(survey.columns) != len(names):
        raise InputError(
            f"{survey.path}: Its columns are not those of {first.path}, which are {listed(names)}."
        )
    return [own[name] for name in names]


def _merged(same: Sequence[Column], surveys: Sequence[_Survey]) -> Column:
    """One column from what each file made of it."""
    name, pairs = same[0].name, list(zip(same, surveys, strict=True))
    filled = [(c, survey) for c, survey in pairs if c.missing < survey.rows] or pairs[:1]
    faults = [f"{survey.path}: {column.fault}" for column, survey in pairs if column.fault]
    levels = tuple(dict.fromkeys(level for column in same for level in column.levels))
    kinds = {column.kind: survey.path for column, survey in filled}
    kind = filled[0][0].kind
    if kinds.keys() <= {"flag", "text"}:
        kind = "flag" if kinds.keys() == {"flag"} and len(levels) == 2 else "text"
    elif len(kinds) > 1:
        kind = "date" if "number" not in kinds else "number"
        held = " but ".join(f"{found} values in {path}" for found, path in kinds.items())
        faults.append(f"Column {name!r} holds {held}. Correct it, or name it in --categorical.")
    units = distinct_units(column.unit for column in same)
    if kind == "number" and len(units) > 1:
        faults.append(f"Column {name!r} mixes units: {listed(sorted(units))}. Write it one way.")
    free_text = kind == "text" and (len(levels) > MAX_LEVELS or any(c.free_text for c in same))
    if free_text:
        faults.append(f"Column {name!r} has too many different values to be categories.")
    return Column(
        name,
        kind,
        levels if kind in ("flag", "text") and not free_text else (),
        sum(column.missing for column in same),
        same[0].unnamed,
        tuple(dict.fromkeys(note for column in same for note in column.notes)),
        faults[0] if faults else None,
        free_text,
        convention=next((column.convention for column in same if column.convention), None),
        unit=max(column.unit for column in same),
    )
