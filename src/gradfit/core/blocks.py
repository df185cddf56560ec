"""Blocks of rows, and the sources that hold them."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from gradfit.core.matrix import Array, Matrix, affine
from gradfit.core.threads import map_in_order

T = TypeVar("T")

PARTITION_CELLS = 1 << 20


class Block(NamedTuple):
    """Some rows.

    Attributes:
        weight: None if all are 1.
        index: The rows' numbers in the source.
        side: Other columns by name, such as `trials` or those that the cost asks for.
    """

    matrix: Matrix
    y: Array
    weight: Array | None
    offset: Array | None
    index: range | NDArray[np.int64]  # type: ignore[assignment]
    side: Mapping[str, Array] = {}

    @property
    def x(self) -> Array:
        """`matrix` as an array, in which each level of a category has a column."""
        return self.matrix.toarray()

    @property
    def numbers(self) -> NDArray[np.int64]:
        """`index` as an array."""
        index = self.index
        return np.arange(index.start, index.stop, index.step) if isinstance(index, range) else index

    def pick(self, rows: slice | NDArray[Any]) -> "Block":
        """The rows chosen by a slice, a mask or positions."""
        if not isinstance(rows, slice) and rows.dtype == bool:
            rows = np.flatnonzero(rows)
        index = self.index
        computed = isinstance(index, range) and not isinstance(rows, slice)
        return Block(
            self.matrix.take(rows),
            self.y[rows],
            None if self.weight is None else self.weight[rows],
            None if self.offset is None else self.offset[rows],
            index.start + index.step * rows if computed else index[rows],  # type: ignore
            {name: values[rows] for name, values in self.side.items()},
        )

    def weigh(self, values: Array) -> Array:
        """Each row's values times its weight."""
        return values if self.weight is None else (values.T * self.weight).T

    def total(self, values: Array) -> Any:
        """The weighted sum over rows."""
        return np.add.reduce(values) if self.weight is None else self.weight @ values


def linear(block: Block, theta: Array) -> Array:
    """The linear prediction z for a block of features, with its offset."""
    z = affine(block.matrix, theta)
    return z if block.offset is None else (z.T + block.offset).T


def join_blocks(blocks: Sequence[Block]) -> Block:
    first, *others = blocks
    vectors = zip(*[(b.y, b.weight, b.offset, b.numbers) for b in blocks], strict=True)
    joined: list[Any] = [None if parts[0] is None else np.concatenate(parts) for parts in vectors]
    side = {name: np.concatenate([block.side[name] for block in blocks]) for name in first.side}
    return Block(first.matrix.joined([block.matrix for block in others]), *joined, side=side)  # type: ignore[misc]


class Source(Protocol):
    """Where rows are kept: in arrays, on disk, or on a cluster.

    Attributes:
        count: The number of rows, including those of zero weight, which no kernel sees.
        cells: How many numbers are stored for each row of `width` columns.
        weighted: False only if every row counts once.
        whole: All rows as one block, if the source allows random access.
    """

    count: int
    width: int
    cells: int
    weighted: bool
    whole: Block | None

    def map_partitions(self, work: Callable[[Block], T]) -> Iterable[T]:
        """`work` for each partition, in row order. It may run in another thread or process."""


def partition_rows(cells: int) -> int:
    """The most rows, of this many cells each, that are not worth sharing among threads."""
    return max(PARTITION_CELLS // max(cells, 8), 2048)


class ArraySource(Source):
    """Rows in arrays, which may be memory-mapped and of any numeric type. Nothing is copied."""

    whole: Block

    def __init__(self, whole: Block) -> None:
        self.whole, self.weighted = whole, whole.weight is not None
        (self.count, self.width), self.cells = whole.matrix.shape, whole.matrix.cells

    def map_partitions(self, work: Callable[[Block], T]) -> Iterable[T]:
        rows = partition_rows(self.cells)
        # An even number of equal parts, so that threads finish together, each of up to 2 * rows.
        parts = 2 * math.ceil(self.count / (4 * rows)) if self.count > rows else 1
        size = math.ceil(self.count / parts)
        starts = range(0, self.count, size)
        return map_in_order(lambda start: work(self.whole.pick(slice(start, start + size))), starts)
