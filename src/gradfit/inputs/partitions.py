"""Tables whose partitions are Dask tasks. Work runs on the workers, which return only results."""

import functools
import itertools
import sys
from collections import UserDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import attrs
import dask
import numpy as np

from gradfit.core.errors import InputError
from gradfit.inputs.columns import Request, is_dask, is_dask_array, read_parts
from gradfit.inputs.vectors import vector_type
from gradfit.tables.cells import Part, Profile, typed_part
from gradfit.tables.column_types import ColumnType
from gradfit.tables.table import Chunk, Column, T, Table

_FIXED_ORDER = {"dataframe.shuffle.method": "tasks"}
_DISK_SHUFFLE = "zpartd"  # in the name of one of its tasks


@attrs.define(eq=False)
class PartitionedTable(Table):
    """`parts` are delayed columns. Part `k` has the rows from `bounds[k]` up to the next."""

    columns: tuple[Column, ...]
    parts: Sequence[Any]
    bounds: Sequence[int]
    count: int
    runs_in_parallel = True

    def map_chunks(self, names: Sequence[str], work: Callable[[Chunk], T]) -> Iterator[T]:
        def on_part(part: _Converted, start: int, stop: int) -> T:
            return work(Chunk(start, stop, {name: part[name] for name in names}))

        return iter(run_in_order(on_part, self.parts, self.bounds[:-1], self.bounds[1:]))


def delay(function: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
    """Like `map`, as tasks."""
    task = dask.delayed(function, pure=False, traverse=False)
    return [task(*each) for each in zip(*arguments, strict=True)]


def run_in_order(function: Callable[..., T], *arguments: Sequence[Any], **how: Any) -> list[T]:
    """Like `map`, on the workers. If several raise `InputError`, the first in order is raised."""
    results = dask.compute(*delay(functools.partial(_result_or_error, function), *arguments), **how)
    for result in results:
        if isinstance(result, InputError):
            raise result
    return list(results)


def _result_or_error(function: Callable[..., T], *arguments: Any) -> T | InputError:
    try:
        return function(*arguments)
    except InputError as refusal:
        return refusal


def dask_table(x: Any, request: Request) -> Table:
    """A Dask array or frame, with the extra vectors split to match its partitions."""
    # Without a cluster, Dask's default shuffle reorders the rows on every pass. Frames and series
    # can use the repeatable task shuffle, but its order differs from what the user computes.
    given = [each for each in (x, *request.vectors.values()) if not np.isscalar(each)]
    frames = not request.row_by_row and all(
        is_dask(each) and not is_dask_array(each) for each in given
    )
    with dask.config.set(_FIXED_ORDER if frames and not _has_cluster() else {}):
        pieces = _persisted(_partitions(x))
        lengths = _lengths(x, pieces)
        extra = [_cut(name, vector, lengths) for name, vector in request.vectors.items()]
    request = request._replace(vectors=dict.fromkeys(request.vectors))
    filled = [at for at, length in enumerate(lengths) if length] or [0]
    arguments = [[each[at] for at in filled] for each in (pieces, *extra)]

    profiles = {name: Profile() for name in (*request.positions, *request.vectors)}
    for found in run_in_order(functools.partial(_profile, request), *arguments):
        for name, profile in found.items():
            profiles[name].extend(profile)
    types = {name: vector_type(name, p, request.options) for name, p in profiles.items()}
    return PartitionedTable(
        tuple(kind.column for kind in types.values()),
        _persisted(delay(functools.partial(_convert, request, types), *arguments)),
        list(itertools.accumulate((lengths[at] for at in filled), initial=0)),
        sum(lengths),
    )


def _partitions(collection: Any) -> list[Any]:
    if is_dask_array(collection):
        whole_rows = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
        pieces = list(whole_rows.to_delayed().ravel())
    else:
        pieces = list(collection.to_delayed())
    if any(_DISK_SHUFFLE in str(key) for piece in pieces[:1] for key in piece.dask):
        raise InputError(
            "Dask shuffles these rows into another order each time that it computes them. Call "
            ".persist() on the frame, before you take any columns or arrays from it."
        )
    if is_dask_array(collection) or collection.ndim == 1:
        return pieces
    return delay(functools.partial(_with_columns, collection.columns), pieces)


def _with_columns(columns: Any, piece: Any) -> Any:
    """Dask does not check that a partition has the frame's columns, in their order."""
    if not hasattr(piece, "columns") or piece.columns.equals(columns):
        return piece
    if len(absent := columns.difference(piece.columns)):
        raise InputError(f"A Dask partition lacks the frame's column {absent[0]!r}.")
    return piece[columns]


def _has_cluster() -> bool:
    try:
        return bool(sys.modules["distributed"].default_client())
    except (KeyError, ValueError):
        return False


def _persisted(tasks: list[Any]) -> list[Any]:
    """Persist on a cluster, which can spill to disk. Without one they might not fit in memory."""
    return list(dask.persist(*tasks)) if _has_cluster() else tasks


def _lengths(collection: Any, pieces: list[Any]) -> list[int]:
    if is_dask_array(collection) and not np.isnan(collection.shape[0]):
        return list(collection.chunks[0])
    return run_in_order(len, pieces)


def _cut(name: str, vector: Any, lengths: list[int]) -> list[Any]:
    if np.isscalar(vector := vector.compute() if is_dask(vector) and not vector.ndim else vector):
        return [vector] * len(lengths)
    pieces = _persisted(_partitions(vector)) if is_dask(vector) else None
    own = [len(vector)] if pieces is None else _lengths(vector, pieces)
    if sum(own) != sum(lengths):
        raise InputError(f"x has {sum(lengths):,} rows, but {name!r} has {sum(own):,}.")
    bounds = itertools.pairwise(itertools.accumulate(lengths, initial=0))
    if pieces is None:
        return [dask.delayed(_rows(vector, a, b), traverse=False, pure=False) for a, b in bounds]
    if own == lengths:
        return pieces
    # Dask may cut two selections from one frame differently. Their indexes are still compared.
    spans = list(zip(pieces, itertools.pairwise(itertools.accumulate(own, initial=0)), strict=True))

    def between(start: int, stop: int) -> Any:
        touched = [(piece, low) for piece, (low, high) in spans if low <= stop and start <= high]
        cuts = [dask.delayed(_rows)(p, max(start - low, 0), stop - low) for p, low in touched]
        return dask.delayed(_joined)(cuts)

    return _persisted(list(itertools.starmap(between, bounds)))


def _rows(vector: Any, start: int, stop: int) -> Any:
    return getattr(vector, "iloc", vector)[start:stop]


def _joined(pieces: list[Any]) -> Any:
    join = sys.modules["pandas"].concat if hasattr(pieces[0], "iloc") else np.concatenate
    return (np.ma.concatenate if any(map(np.ma.isMaskedArray, pieces)) else join)(pieces)


def _parts(request: Request, x: Any, *vectors: Any, gaps: bool) -> Iterator[tuple[str, Part]]:
    """Read a partition. One NaN check covers a matrix: one per column is slower than a pass."""
    positions = dict(request.positions)
    floats = type(x) is np.ndarray and x.ndim == 2 and x.dtype.kind == "f"
    if floats and not (gaps and np.isnan(x.min(initial=0))):
        for name in positions.keys() - {*request.options.text, *request.options.kept_words}:
            yield name, typed_part("number", x[:, positions.pop(name)], gaps=False)
    named = dict(zip(request.vectors, vectors, strict=True))
    yield from read_parts(x, request._replace(positions=positions, vectors=named))[0]


def _profile(request: Request, *piece: Any) -> dict[str, Profile]:
    return {name: profile for name, (_, profile) in _parts(request, *piece, gaps=True)}


def _convert(request: Request, types: Mapping[str, ColumnType], *piece: Any) -> "_Converted":
    parts = _parts(request, *piece, gaps=False)
    return _Converted({name: types[name].convert(cells) for name, (cells, _) in parts})


class _Converted(UserDict[str, Any]):
    def __sizeof__(self) -> int:
        """Report the size, so that Dask spills it to disk and avoids moving it."""
        return sum(values.nbytes for values in self.values())
