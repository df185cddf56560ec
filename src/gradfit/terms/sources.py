"""A table's rows as numeric blocks. They are encoded a chunk at a time, so memory stays flat."""

import functools
from collections.abc import Callable, Iterable

from gradfit.core.blocks import ArraySource, Block, Source
from gradfit.core.threads import map_in_order, own_threads
from gradfit.tables.table import Chunk, MemoryTable, T, Table
from gradfit.tables.threads import map_ahead
from gradfit.terms.encoder import Encoder
from gradfit.terms.row_errors import located


def source_of(table: Table, encoder: Encoder) -> Source:
    if isinstance(table, MemoryTable):
        whole = encoder(Chunk(0, table.count, table.values))
        absorbs = any(column.absorbed for column in encoder.inputs)
        return _Compact(whole, encoder) if absorbs and encoder.required else ArraySource(whole)
    return TableSource(table, encoder)


class _Compact(ArraySource):
    """Filters rows once up front, since fixed effects often drop rows and need many passes."""

    def __init__(self, whole: Block, encoder: Encoder) -> None:
        super().__init__(whole)
        picked = super().map_partitions(functools.partial(_with_weight, encoder))
        self._partitions = [block for block in picked if len(block.y)]

    def map_partitions(self, work: Callable[[Block], T]) -> Iterable[T]:
        return map_in_order(work, self._partitions)


class TableSource(Source):
    """Rows on disk or on a cluster, read afresh on every pass."""

    whole = None

    def __init__(self, table: Table, encoder: Encoder) -> None:
        self._table, self._encoder = table, encoder
        self.count, self.width, self.cells = table.count, encoder.width, len(encoder.inputs)
        self.weighted = bool(encoder.weights or encoder.required)

    def map_partitions(self, work: Callable[[Block], T]) -> Iterable[T]:
        on_chunk = functools.partial(_on_block, self._encoder, work)
        with located(self._table.locate):
            if self._table.runs_in_parallel:
                yield from self._table.map_chunks(self._encoder.names, on_chunk)
                return
            chunks = self._table.map_chunks(self._encoder.names, lambda chunk: chunk)
            with own_threads() as pool:
                yield from map_ahead(on_chunk, chunks, pool) if pool else map(on_chunk, chunks)


def _on_block(encoder: Encoder, work: Callable[[Block], T], chunk: Chunk) -> T:
    return work(_with_weight(encoder, encoder(chunk)))


def _with_weight(encoder: Encoder, block: Block) -> Block:
    if block.weight is not None and not block.weight.all():
        # Rows are far quicker to pick from columns than from the gathered matrix.
        block = block.pick(block.weight != 0)
    return block if encoder.weights else block._replace(weight=None)
