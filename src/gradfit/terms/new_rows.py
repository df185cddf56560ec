"""New rows for a fitted model, a block at a time, with the reason for each that it cannot take."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit.core.matrix import Array, Matrix
from gradfit.core.threads import map_in_order
from gradfit.inputs.frames import Frame
from gradfit.tables.table import Chunk, MemoryTable, T
from gradfit.terms.arrays import block_rows, is_sparse
from gradfit.terms.coercion import columns_of, number_reader
from gradfit.terms.encoder import Encoder, Fault, pieces
from gradfit.terms.encoding import Encoding
from gradfit.terms.matching import Match, as_rows
from gradfit.terms.readers import AnyReader
from gradfit.terms.row_errors import located, refuse


@attrs.frozen(eq=False)
class NewRows:
    """Consecutive rows from `start`. `inputs` and `offset` hold only those that are `ok`.

    Attributes:
        faults: Each row that is not ok is counted once, under its first reason.
        imputed: How many cells of each column were filled in.
        pooled: How many cells of each column went to its pooled level for rare and new values.
        predictions: For the `ok` rows, once a model has made them, like `probabilities`.
        arbitrary: Which of those predictions the training rows cannot identify.
    """

    start: int
    ok: NDArray[np.bool_]
    inputs: Matrix
    offset: Array | None
    faults: list[Fault]
    imputed: dict[str, int]
    pooled: dict[str, int]
    predictions: Any = None
    probabilities: Array | None = None
    arbitrary: Any = None


def map_new_rows(
    encoding: Encoding,
    x: Any,
    offset: Any,
    exposure: Any,
    cells: int,
    work: Callable[[Matrix, Array | None], T],
) -> Iterator[T]:
    """`work(inputs, offset)` for each block, run where it is stored. A bad row is refused."""
    table, encoder = Match(encoding, as_rows(encoding, x)).bind(offset, exposure)

    def strictly(piece: Chunk) -> T:
        rows = _read(encoder, piece)
        if rows.faults:
            raise min(rows.faults, key=lambda fault: fault.row).error
        return work(rows.inputs, rows.offset)

    def on_chunk(chunk: Chunk) -> list[T]:
        return list(each(strictly, _blocks(encoder, cells, chunk)))

    each: Any = map_in_order if isinstance(table, MemoryTable) else map
    with located(table.locate):
        yield from itertools.chain.from_iterable(table.map_chunks(encoder.names, on_chunk))


def read_new_rows(
    encoding: Encoding, x: Any, offset: Any, exposure: Any, cells: int
) -> Iterator[NewRows]:
    """Every row, good or bad. An absent or unreadable column is refused before the first."""
    table, encoder = Match(encoding, x).bind(offset, exposure)
    chunks = table.map_chunks(encoder.names, lambda chunk: chunk)
    return (_read(encoder, piece) for chunk in chunks for piece in _blocks(encoder, cells, chunk))


def read_weights(encoding: Encoding, x: Any, given: Any) -> Array:
    """A weight for each new row, from a number, a column's name or a vector paired with x."""
    frame = Frame(np.empty((x.shape[0], 0)) if is_sparse(x) else as_rows(encoding, x))
    name = frame.attach(given, "sample_weight")
    table = frame.table([name], (), encoding.missing_values)
    reader = number_reader(columns_of(table), name, encoding.missing_values)
    parts = table.map_chunks([name], lambda chunk: reader(chunk.values))
    weights = np.concatenate(list(parts), dtype=np.float64)
    with located(table.locate):
        bad = ~(np.isfinite(weights) & (weights > 0))
        refuse(name, weights, bad, range(len(weights)), "a new row's weight must be above 0")
    return weights


def _blocks(encoder: Encoder, cells: int, chunk: Chunk) -> list[Chunk]:
    stored = encoder.given.cells if encoder.given else len(encoder.inputs)
    # Reading takes several calls for each column, which threads can share only in longer blocks.
    rows = block_rows(max(cells, stored), encoder.width)
    return list(pieces(chunk, rows if cells > 2 * stored or stored > 64 else 4 * rows))


def _read(encoder: Encoder, piece: Chunk) -> NewRows:
    values, rows = piece.values, range(piece.start, piece.stop)
    checked: list[AnyReader | None] = [*encoder.readers, encoder.shift, *encoder.computed]
    read = {reader: reader(values) for reader in checked if reader}
    faults = encoder.faults(read, piece, ok := np.ones(len(rows), bool))
    inputs = encoder.matrix([read[reader] for reader in encoder.readers], rows).loaded()
    offset = encoder.offset(values)
    if faults:
        inputs, offset = inputs.take(ok), None if offset is None else offset[ok]
    filling = (reader for reader in encoder.readers if reader.fill is not None)
    gaps = {reader.name: int((np.isnan(read[reader]) & ok).sum()) for reader in filling}
    imputed = {name: count for name, count in gaps.items() if count}
    pooled = {
        column.name: int(((read[reader] == column.levels.index(column.pool)) & ok).sum())
        for column, reader in zip(encoder.inputs, encoder.readers, strict=True)
        if column.pool
    }
    return NewRows(rows.start, ok, inputs, offset, faults, imputed, pooled)
