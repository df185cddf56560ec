"""Blocks of rows, and the sources that hold them."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from gradfit.core.threads import map_in_order
from gradfit.core.values import Array

T = TypeVar("T")

PARTITION_CELLS = 1 << 20


class Block(NamedTuple):
    """Some rows. `index` holds their numbers in the source; `weight` None means all 1."""

    x: Array
    y: Array
    weight: Array | None
    offset: Array | None
    index: range | NDArray[np.int64]  # type: ignore[assignment]

    def pick(self, rows: slice | NDArray[Any]) -> "Block":
        """The rows chosen by a slice, a mask or positions."""
        return Block(
            self.x[rows],
            self.y[rows],
            None if self.weight is None else self.weight[rows],
            None if self.offset is None else self.offset[rows],
            self.index[rows] if isinstance(rows, slice) else self._numbers(rows),
        )

    def _numbers(self, rows: NDArray[Any]) -> NDArray[np.int64]:
        if not isinstance(self.index, range):
            return np.asarray(self.index[rows])
        positions = np.flatnonzero(rows) if rows.dtype == bool else rows
        return np.asarray(self.index.start + self.index.step * positions)

    @property
    def numbers(self) -> NDArray[np.int64]:
        """`index` as an array."""
        index = self.index
        return np.arange(index.start, index.stop, index.step) if isinstance(index, range) else index

    def weigh(self, values: Array) -> Array:
        """Each row's values times its weight."""
        return values if self.weight is None else (values.T * self.weight).T

    def total(self, values: Array) -> Any:
        """The weighted sum over rows."""
        return values.sum(axis=0) if self.weight is None else self.weight @ values


def column_sums(x: Array, factor: Array) -> Array:
    """Xᵀ @ factor, without holding the GIL or copying x."""
    if x.size < 1 << 16 or factor.ndim > 1:
        return x.T @ factor
    if x.flags.c_contiguous:
        return np.asarray(np.dot(factor, x))
    # `dot` would copy, and `@` lets other threads run only if it makes over 500 numbers.
    pieces = 500 // x.shape[1] + 1
    even = len(x) - len(x) % pieces
    sums = factor[:even].reshape(pieces, 1, -1) @ x[:even].reshape(pieces, -1, x.shape[1])
    return np.asarray(sums.sum(axis=(0, 1)) + factor[even:] @ x[even:])


def less_each_row(x: Array, row: Array) -> Array:
    """x − row. numpy pays for each line that it starts, so many rows are taken as one line."""
    if x.size < 1 << 15 or not x.flags.c_contiguous:
        return x - row
    line, result = np.tile(row, 8192 // len(row) + 1), np.empty(x.size, np.result_type(x, row))
    even, cells = x.size - x.size % len(line), x.ravel()
    np.subtract(cells[:even].reshape(-1, len(line)), line, result[:even].reshape(-1, len(line)))
    np.subtract(cells[even:], line[: x.size - even], result[even:])
    return result.reshape(x.shape)


def join_blocks(blocks: Sequence[Block]) -> Block:
    def joined(parts: list[Any]) -> Any:
        return None if parts[0] is None else np.concatenate(parts)

    fields = zip(*[(*block[:4], block.numbers) for block in blocks], strict=True)
    return Block(*[joined(list(parts)) for parts in fields])


class Source(Protocol):
    """Where rows are kept: in arrays, on disk, or on a cluster.

    `count` may include rows of zero weight, which nothing downstream ever sees.
    """

    @property
    def count(self) -> int: ...

    @property
    def width(self) -> int: ...

    @property
    def weighted(self) -> bool:
        """False only if every row counts once."""

    @property
    def whole(self) -> Block | None:
        """All rows as one block, if any row can be read at will."""

    def map_partitions(self, work: Callable[[Block], T]) -> Iterable[T]:
        """`work` for each partition, in row order. It may run in another thread or process."""


class ArraySource:
    """Rows in arrays, which may be memory-mapped and of any numeric type. Nothing is copied."""

    def __init__(self, whole: Block) -> None:
        self.whole = whole
        self.count, self.width = whole.x.shape
        self.weighted = whole.weight is not None

    def map_partitions(self, work: Callable[[Block], T]) -> Iterable[T]:
        rows = max(PARTITION_CELLS // max(self.width, 8), 2048)
        # Pairs of equal parts, so that threads finish together, of up to twice that many rows.
        parts = 2 * math.ceil(self.count / (4 * rows)) if self.count > rows else 1
        size = math.ceil(self.count / parts)
        starts = range(0, self.count, size)
        return map_in_order(lambda start: work(self.whole.pick(slice(start, start + size))), starts)
