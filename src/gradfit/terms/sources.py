"""A table's rows as numeric blocks. They are encoded a block at a time, so memory stays flat."""

import functools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any

import attrs
import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from gradfit.core.blocks import ArraySource, Block, Source
from gradfit.core.matrix import Matrix
from gradfit.core.rows import BLOCK_CELLS
from gradfit.core.threads import own_threads
from gradfit.core.values import Array
from gradfit.numerics import Coded, Dense, stack
from gradfit.tables.table import Chunk, MemoryTable, T, Table
from gradfit.terms.census import Screen, Values
from gradfit.terms.encoding import Input
from gradfit.terms.faults import located
from gradfit.terms.readers import Reader

_MOST_CHUNKS_AT_ONCE = 4


@attrs.frozen(eq=False, slots=False)
class Encoder:
    """A model's inputs, each with its reader for one table."""

    inputs: tuple[Input, ...]
    readers: tuple[Reader, ...]

    @functools.cached_property
    def width(self) -> int:
        return sum(column.width for column in self.inputs)

    def matrix(self, values: Values, count: int) -> Matrix:
        """The encoded rows. Categories stay as codes, and numbers are not copied until needed."""
        parts: list[Matrix] = []
        places, numbers, at = [], [], 0
        for number, (column, reader) in enumerate(zip(self.inputs, self.readers, strict=True)):
            if column.kind != "category":
                numbers.append((number, at))
            elif column.width:
                found = reader(values[reader.name])
                fill = column.levels.index(column.fill) if isinstance(column.fill, str) else 0
                codes = np.where(np.isfinite(found), found, fill).astype(np.int32)
                parts.append(Coded(codes + (not column.baseline), column.width))
                places.append(np.arange(at, at + column.width))
            at += column.width
        own = Encoder(*(tuple(each[n] for n, _ in numbers) for each in (self.inputs, self.readers)))  # type: ignore[arg-type]
        dense = Dense(own._numbers(values, count))
        return stack([dense, *parts], [np.array([at for _, at in numbers], np.intp), *places])

    def _numbers(self, values: Values, count: int) -> Any:
        columns = [values[reader.name] for reader in self.readers]
        if count * self.width <= BLOCK_CELLS:
            return self.encode(columns, count)
        fills = (
            r.gaps and i.fill is not None for i, r in zip(self.inputs, self.readers, strict=True)
        )
        as_they_are = all(reader.changes_nothing for reader in self.readers) and not any(fills)
        view = _side_by_side(columns) if as_they_are else None
        return _Deferred(self, columns) if view is None else view

    def encode(self, columns: Sequence[NDArray[Any]], count: int) -> Array:
        x = np.empty((self.width, count))
        at = 0
        for column, reader, raw in zip(self.inputs, self.readers, columns, strict=True):
            values, fill = reader(raw), column.fill
            if reader.gaps and fill is not None:
                stand_in = column.levels.index(fill) if isinstance(fill, str) else fill
                values = np.where(np.isnan(values), np.float64(stand_in), values)
            if column.kind == "category":
                levels = np.arange(column.baseline, len(column.levels), dtype=np.float64)
                x[at : at + column.width] = levels[:, None] == values
            else:
                x[at] = values
            at += column.width
        return x.T


class _Deferred:
    """Stands for a matrix while rows are picked from it, and becomes one in `np.asarray`."""

    def __init__(self, encoder: Encoder, columns: Sequence[NDArray[Any]]) -> None:
        self._encoder, self._columns = encoder, columns
        self.shape = len(columns[0]), encoder.width

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | NDArray[Any]) -> "_Deferred":
        return _Deferred(self._encoder, [column[rows] for column in self._columns])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self._encoder.encode(self._columns, len(self)), dtype)


def _side_by_side(columns: Sequence[NDArray[Any]]) -> NDArray[Any] | None:
    """Columns that lie evenly spaced in one array, as a frame's often do, seen as a matrix."""

    def owner(array: NDArray[Any]) -> int:
        return owner(array.base) if isinstance(array.base, np.ndarray) else id(array)

    steps = set(np.diff([column.ctypes.data for column in columns]).tolist()) or {0}
    if len(steps) > 1 or len({(owner(c), c.dtype, c.strides) for c in columns}) > 1:
        return None
    first = columns[0]
    shape, strides = (len(first), len(columns)), (first.strides[0], steps.pop())
    # BLAS needs rows or columns that are contiguous.
    if min(strides) < 0 or first.itemsize not in strides:
        return None
    return as_strided(first, shape, strides, writeable=False)


@attrs.frozen(eq=False)
class BlockMaker:
    """Turns a chunk of a table into a block. It is sent to workers."""

    encoder: Encoder
    target: Reader
    screen: Screen
    shift: Reader | None
    exposure: bool
    side: dict[str, Reader] = attrs.Factory(dict)
    successes: bool = False

    @property
    def names(self) -> list[str]:
        readers = [
            *self.encoder.readers,
            self.target,
            self.screen.weight,
            self.shift,
            *self.side.values(),
        ]
        return list({reader.name: None for reader in readers if reader})

    def __call__(self, chunk: Chunk) -> Block:
        values = chunk.values
        offset = self.shift(values[self.shift.name]) if self.shift else None
        if offset is not None and self.exposure:
            with np.errstate(all="ignore"):
                offset = np.log(offset, dtype=np.float64)
        side = {key: reader(values[reader.name]) for key, reader in self.side.items()}
        y, weight = self.target(values[self.target.name]), self.screen(values)
        if (trials := side.get("trials")) is not None:
            weight = trials if weight is None else np.where(weight, weight * trials, 0.0)
            y = y / np.maximum(trials, 1.0) if self.successes else y
        return Block(
            self.encoder.matrix(values, chunk.stop - chunk.start),
            y,
            weight,
            offset,
            range(chunk.start, chunk.stop),
            side,
        )


class TableSource(Source):
    """Rows on disk or on a cluster, read afresh on every pass."""

    whole = None

    def __init__(self, table: Table, maker: BlockMaker) -> None:
        self._table, self._maker = table, maker
        self.count, self.width = table.count, maker.encoder.width
        self.cells = len(maker.encoder.inputs)
        self.weighted = bool(maker.screen.weight or maker.screen.required or "trials" in maker.side)

    def map_partitions(self, work: Callable[[Block], T]) -> Iterable[T]:
        on_chunk = functools.partial(_on_block, self._maker, work)
        with located(self._table.locate):
            if getattr(self._table, "runs_in_parallel", False):
                yield from self._table.map_chunks(self._maker.names, on_chunk)
            else:
                yield from _on_threads(self._table, self._maker.names, on_chunk)


def _on_threads(table: Table, names: list[str], work: Callable[[Chunk], T]) -> Iterator[T]:
    """`map_chunks`, reading the next chunk while threads work on the last few."""
    with own_threads() as pool:
        if pool is None:
            yield from table.map_chunks(names, work)
            return
        pending: deque[Future[T]] = deque()
        for future in table.map_chunks(names, lambda chunk: pool.submit(work, chunk)):
            pending.append(future)
            if len(pending) > _MOST_CHUNKS_AT_ONCE:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def _on_block(maker: BlockMaker, work: Callable[[Block], T], chunk: Chunk) -> T:
    block = maker(chunk)
    if block.weight is not None and not block.weight.all():
        # Rows are far quicker to pick from columns than from the encoded matrix.
        block = block.pick(np.flatnonzero(block.weight))
    return work(
        block if maker.screen.weight or "trials" in maker.side else block._replace(weight=None)
    )


def source_of(table: Table, maker: BlockMaker) -> Source:
    if isinstance(table, MemoryTable):
        return ArraySource(maker(Chunk(0, table.count, table.values)))
    return TableSource(table, maker)
