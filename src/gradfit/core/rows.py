"""The pass over the rows, which every cost, in memory or not, goes through."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit.core.blocks import ArraySource, Block, Source, join_blocks
from gradfit.core.errors import InputError
from gradfit.core.matrix import Array, Matrix, Moments

T = TypeVar("T")
Step = Callable[[Block], Block]
Keep = Callable[[NDArray[np.int64]], NDArray[Any]]

# A block stays in cache between X @ θ and Xᵀ @ slope, so it is read from memory only once.
BLOCK_CELLS = 1 << 18
# Samples of up to this many rows are kept, since on disk or on a cluster each takes a pass.
MEMO_ROWS = 2048
MIN_BLOCK_ROWS, MAX_BLOCK_ROWS = 512, 1 << 15


@attrs.define
class Guard:
    """A check of raw blocks. It runs during the first pass, and so needs no pass of its own."""

    check: Callable[[Block], None] | None = None


def add(left: Any, right: Any) -> Any:
    """Add numbers, arrays or lists, or tuples of them part by part."""
    return tuple(map(add, left, right)) if isinstance(left, tuple) else left + right


@attrs.frozen(eq=False, slots=False)
class Rows:
    """A source seen through row-wise steps. Kernels get read-only float64 blocks of it.

    Attributes:
        cells: The most numbers that any step holds for a row, which sets the size of blocks.
    """

    source: Source
    width: int
    cells: int = 0
    guard: Guard = attrs.Factory(Guard)
    steps: tuple[Step, ...] = ()
    filtered: bool = False
    memo: dict[Any, Any] = attrs.field(factory=dict, init=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "memo": {}}

    @classmethod
    def of(cls, block: Block, *more: Block) -> "Rows":
        block = join_blocks([block, *more]) if more else block
        return cls(ArraySource(block), block.matrix.shape[1])

    def mapped(self, transform: Callable[[Matrix], Matrix], width: int, cells: int = 0) -> "Rows":
        """These rows with `transform` applied to the matrix."""
        steps: tuple[Step, ...] = (*self.steps, functools.partial(_map_matrix, transform))
        return Rows(self.source, width, max(cells, self.cells), self.guard, steps, self.filtered)

    def where(self, keep: Keep) -> "Rows":
        """The rows whose numbers `keep` accepts. It may also give a share of each one's weight."""
        steps: tuple[Step, ...] = (*self.steps, functools.partial(_keep_rows, keep))
        return Rows(self.source, self.width, self.cells, self.guard, steps, filtered=True)

    @np.errstate(all="ignore")
    def sweep(self, kernel: Callable[[Block], T], combine: Callable[[T, T], T] = add) -> T:
        """Combine `kernel(block)` over all blocks, in the same order for any number of threads.

        On a cluster `kernel` is sent to the workers, so it must not refer to the rows themselves.
        """
        if self._small is not None:
            return kernel(self._small)
        work = functools.partial(
            _sweep_partition, self._block_rows, self.guard.check, self.steps, kernel, combine
        )
        total: list[T] = []
        for part in self.source.map_partitions(work):
            total = [combine(*total, *part)] if total and part else total or part
        self.guard.check = None
        if not total:
            raise InputError("There are no rows to fit: all have zero weight or are held out.")
        return total[0]

    def take(self, positions: NDArray[np.int64]) -> Block:
        """The rows with these numbers, less any that are filtered out. Needs `source.whole`."""
        assert self.source.whole is not None
        try:
            return _prepare(self.guard.check, self.steps, self.source.whole.pick(positions))
        except InputError:
            self.sweep(_tally)  # names the first bad row, not just any
            raise

    def sample(self, size: int) -> Block:
        """About `size` rows spread evenly through the data, the same wherever it is stored."""
        if size > MEMO_ROWS:
            return self._sample(size)
        if size not in self.memo:
            self.memo[size] = self._sample(size)
        return self.memo[size]  # type: ignore[no-any-return]

    def _sample(self, size: int) -> Block:
        if size >= self.count:
            return self._small or join_blocks(self.sweep(lambda block: [block]))
        # Small samples are drawn from the largest kept one, so that one pass finds them all.
        nested = size < MEMO_ROWS < self.count / 8 and max(self.cells, self.source.cells) < 500
        positions = _jittered_positions(
            self.source.count, self.count / (MEMO_ROWS if nested else size)
        )
        if nested:
            positions = positions[_jittered_positions(len(positions), MEMO_ROWS / size)]
        if self._small and len(self._small.y) == self.source.count:
            return self._small.pick(positions)
        if self.source.whole is not None and self.count * 4 > self.source.count:
            block = self.take(positions)
        elif nested:
            block = _rows_at(positions, self.sample(MEMO_ROWS))[0]
        else:
            block = join_blocks(self.sweep(functools.partial(_rows_at, positions)))
        return block if len(block.y) else self.sample(size * 4)

    @property
    def count(self) -> int:
        """The number of rows that carry weight."""
        return self._totals[0]

    @property
    def total_weight(self) -> float:
        return self._totals[1]

    @functools.cached_property
    def moments(self) -> Moments:
        _, mean, spread = self.sweep(_block_moments, _merge_moments)
        return Moments(mean, spread)

    @functools.cached_property
    def _totals(self) -> tuple[int, float]:
        if self.filtered or self.source.weighted:
            return self.sweep(_tally)
        return self.source.count, float(self.source.count)

    @property
    def _block_rows(self) -> int:
        stored = max(self.cells, self.source.cells, 1)
        # For medium-sized data, the steps' copies of a block must stay small relative to the data.
        copied = self.steps and self.source.count * stored <= 32 * BLOCK_CELLS
        cells = BLOCK_CELLS // (2 if copied else 1)
        # Each block also makes sums as long as θ, which must cost little compared with its rows.
        least = max(MIN_BLOCK_ROWS, 32 * self.width // stored)
        return max(min(cells // stored, MAX_BLOCK_ROWS), least)

    @functools.cached_property
    def _small(self) -> Block | None:
        """Data that fits in one block is prepared once, not once a pass."""
        if self.source.whole is None or self.source.count > self._block_rows:
            return None
        block = _prepare(self.guard.check, self.steps, self.source.whole)
        self.guard.check = None
        return block if len(block.y) else None


@functools.lru_cache(8)
def _jittered_positions(count: int, stride: float) -> NDArray[np.int64]:
    """One position per stride, jittered: a fixed offset would see one phase of periodic data."""
    slots = np.arange(int(count / stride))
    positions = ((slots + slots * 0.6180339887498949 % 1) * stride).astype(np.int64)
    return positions[np.diff(positions, prepend=-1) > 0]


@np.errstate(all="ignore")
def _prepare(check: Callable[[Block], None] | None, steps: tuple[Step, ...], raw: Block) -> Block:
    side = {name: _read_only(values, None) for name, values in raw.side.items()}
    block = Block(raw.matrix.loaded(), *map(_read_only, raw[1:4]), index=raw.index, side=side)  # type: ignore[misc]
    if check:
        check(block)
    if block.weight is not None and not block.weight.all():
        block = block.pick(block.weight > 0)
    for step in steps:
        if len(block.y):
            block = step(block)
    return block


def _read_only(values: Any, dtype: Any = np.float64) -> Any:
    if values is not None:
        values = np.asarray(values, dtype)
        values = values.view() if values.flags.aligned else values.copy()
        values.setflags(write=False)
    return values


@np.errstate(all="ignore")
def _sweep_partition(
    size: int,
    check: Callable[[Block], None] | None,
    steps: tuple[Step, ...],
    kernel: Callable[[Block], T],
    combine: Callable[[T, T], T],
    partition: Block,
) -> list[T]:
    starts = range(0, len(partition.y), size)
    blocks = (_prepare(check, steps, partition.pick(slice(at, at + size))) for at in starts)
    results = (kernel(block) for block in blocks if len(block.y))
    for first in results:
        return [functools.reduce(combine, results, first)]
    return []


def _map_matrix(transform: Callable[[Matrix], Matrix], block: Block) -> Block:
    return Block(transform(block.matrix), *block[1:])


def _keep_rows(keep: Keep, block: Block) -> Block:
    share = keep(block.numbers)
    if share.dtype != bool:
        block = block._replace(weight=block.weigh(share))
    return block.pick(share > 0)


def _rows_at(positions: NDArray[np.int64], block: Block) -> list[Block]:
    first, last = np.searchsorted(positions, [block.index[0], block.index[-1] + 1])
    return [block.pick(np.isin(block.numbers, positions[first:last], kind="table"))]


def _tally(block: Block) -> tuple[int, float]:
    return len(block.y), float(len(block.y) if block.weight is None else block.weight.sum())


def _block_moments(block: Block) -> tuple[float, Array, Array]:
    weight = _tally(block)[1]
    share = np.full(len(block.y), 1 / weight) if block.weight is None else block.weight / weight
    return weight, *block.matrix.moments(share)


def _merge_moments(
    left: tuple[float, Array, Array], right: tuple[float, Array, Array]
) -> tuple[float, Array, Array]:
    weight = left[0] + right[0]
    a, b, gap = np.sqrt(left[0] / weight), np.sqrt(right[0] / weight), right[1] - left[1]
    return weight, left[1] + b * b * gap, np.hypot(np.hypot(a * left[2], b * right[2]), a * b * gap)
