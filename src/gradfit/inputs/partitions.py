"""Tables whose partitions are Dask tasks. Work goes to the rows, and only its results come back."""

import functools
import itertools
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import attrs
import dask
import numpy as np

from gradfit.core.errors import InputError
from gradfit.inputs.columns import Request, is_dask, is_dask_array, read_parts
from gradfit.inputs.vectors import vector_type
from gradfit.tables.cells import Profile
from gradfit.tables.column_types import ColumnType
from gradfit.tables.table import Chunk, Column, MemoryTable, T, Table


@attrs.define(eq=False)
class PartitionedTable(Table):
    """`parts` are delayed tables. Part `k` has the rows from `starts[k]`."""

    columns: tuple[Column, ...]
    parts: Sequence[Any]
    starts: Sequence[int]
    count: int
    runs_in_parallel = True

    def map_chunks(self, names: Sequence[str], work: Callable[[Chunk], T]) -> Iterator[T]:
        task = functools.partial(_map_part, list(names), work)
        return itertools.chain.from_iterable(run_in_order(task, self.parts, self.starts))


def delay(function: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
    """Like `map`, as tasks."""
    task = dask.delayed(_Opaque(function), pure=False)
    return [task(*each) for each in zip(*arguments, strict=True)]


def run_in_order(function: Callable[..., T], *arguments: Sequence[Any], **how: Any) -> list[T]:
    """Like `map`, on the workers. Of several refusals the first is raised, not the quickest."""
    results = dask.compute(*delay(functools.partial(_or_refusal, function), *arguments), **how)
    for result in results:
        if isinstance(result, InputError):
            raise result
    return list(results)


class _Opaque:
    """Keeps Dask from searching and hashing a function's contents."""

    __name__ = "gradfit"

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, *arguments: Any) -> Any:
        return self._function(*arguments)


def _or_refusal(function: Callable[..., T], *arguments: Any) -> T | InputError:
    try:
        return function(*arguments)
    except InputError as refusal:
        return refusal


def _map_part(names: list[str], work: Callable[[Chunk], T], part: Table, start: int) -> list[T]:
    def renumbered(chunk: Chunk) -> T:
        return work(Chunk(start + chunk.start, start + chunk.stop, chunk.values))

    return list(part.map_chunks(names, renumbered))


def dask_table(x: Any, request: Request) -> Table:
    """A Dask array or frame, with loose vectors cut to match its partitions."""
    pieces = _held(_partitions(x))
    lengths = _lengths(x, pieces)
    loose = [_cut(name, vector, lengths) for name, vector in request.vectors.items()]
    request = request._replace(vectors=dict.fromkeys(request.vectors))
    filled = [at for at, length in enumerate(lengths) if length]
    arguments = [[each[at] for at in filled] for each in (pieces, *loose)]

    profiles = {name: Profile() for name in (*request.positions, *request.vectors)}
    for found in run_in_order(functools.partial(_profile, request), *arguments):
        for name, profile in found.items():
            profiles[name].extend(profile)
    types = {name: vector_type(name, p, request.options) for name, p in profiles.items()}
    return PartitionedTable(
        tuple(kind.column for kind in types.values()),
        _held(delay(functools.partial(_convert, request, types), *arguments)),
        list(itertools.accumulate(filter(None, lengths), initial=0))[:-1],
        sum(lengths),
    )


def _partitions(collection: Any) -> list[Any]:
    if not is_dask_array(collection):
        return list(collection.to_delayed())
    whole_rows = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
    return list(whole_rows.to_delayed().ravel())


def _held(tasks: list[Any]) -> list[Any]:
    """A cluster keeps results, spilling to disk. Without one they might not fit in memory."""
    try:
        sys.modules["distributed"].default_client()
    except (KeyError, ValueError):
        return tasks
    return list(dask.persist(*tasks))


def _lengths(collection: Any, pieces: list[Any]) -> list[int]:
    if is_dask_array(collection) and not np.isnan(collection.shape[0]):
        return list(collection.chunks[0])
    return run_in_order(len, pieces)


def _cut(name: str, vector: Any, lengths: list[int]) -> list[Any]:
    if np.isscalar(vector):
        return [vector] * len(lengths)
    pieces = _held(_partitions(vector)) if is_dask(vector) else None
    own = [len(vector)] if pieces is None else _lengths(vector, pieces)
    if sum(own) != sum(lengths):
        raise InputError(f"x has {sum(lengths):,} rows, but {name!r} has {sum(own):,}.")
    bounds = itertools.pairwise(itertools.accumulate(lengths, initial=0))
    if pieces is None:
        return [dask.delayed(_rows(vector, a, b), traverse=False, pure=False) for a, b in bounds]
    if own == lengths:
        return pieces
    # Dask may cut two selections from one frame differently. Their indexes are still compared.
    spans = list(itertools.pairwise(itertools.accumulate(own, initial=0)))
    cut, join = dask.delayed(_rows), dask.delayed(_joined)
    return _held(
        [
            join(
                [
                    cut(p, max(a - c, 0), b - c)
                    for p, (c, d) in zip(pieces, spans, strict=True)
                    if c <= b and a <= d
                ]
            )
            for a, b in bounds
        ]
    )


def _rows(vector: Any, start: int, stop: int) -> Any:
    return getattr(vector, "iloc", vector)[start:stop]


def _joined(pieces: list[Any]) -> Any:
    return (
        sys.modules["pandas"].concat(pieces)
        if hasattr(pieces[0], "iloc")
        else np.concatenate(pieces)
    )


def _with_vectors(request: Request, vectors: Sequence[Any]) -> Request:
    return request._replace(vectors=dict(zip(request.vectors, vectors, strict=True)))


def _profile(request: Request, x: Any, *vectors: Any) -> dict[str, Profile]:
    parts, _ = read_parts(x, _with_vectors(request, vectors))
    return {name: profile for name, (_, profile) in parts}


def _convert(request: Request, types: Mapping[str, ColumnType], x: Any, *vectors: Any) -> Table:
    parts, count = read_parts(x, _with_vectors(request, vectors))
    return _Converted((), {name: types[name].convert(c) for name, (c, _) in parts}, count)


class _Converted(MemoryTable):
    def __sizeof__(self) -> int:
        """By this Dask knows to spill it, and not to move it."""
        return sum(values.nbytes for values in self.values.values())
