"""New rows for a fitted model, a block at a time, with the reason for each that it cannot take."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit.core.matrix import Array, Matrix
from gradfit.inputs.frames import Frame
from gradfit.tables.table import Chunk, T, Table
from gradfit.terms.arrays import block_rows, is_sparse
from gradfit.terms.encoder import Encoder, Fault, pieces
from gradfit.terms.faults import located
from gradfit.terms.matching import Match, as_rows
from gradfit.terms.options import DataOptions
from gradfit.terms.readers import AnyReader, columns_of, input_reader
from gradfit.terms.schema import Input, Schema


@attrs.frozen(eq=False)
class NewRows:
    """Consecutive rows from `start`. `inputs` and `offset` hold only those that are `ok`.

    Attributes:
        faults: Each row that is not ok is counted once, under its first reason.
        imputed: How many cells of each column were filled in.
    """

    start: int
    ok: NDArray[np.bool_]
    inputs: Matrix
    offset: Array | None
    faults: list[Fault]
    imputed: dict[str, int]


@attrs.frozen(eq=False)
class PredictedRows(NewRows):
    """Like `inputs`, the predictions and the classes' probabilities are for the `ok` rows."""

    predictions: NDArray[Any]
    probabilities: Array | None


def map_new_rows(
    schema: Schema,
    x: Any,
    offset: Any,
    exposure: Any,
    cells: int,
    work: Callable[[Matrix, Array | None], T],
) -> Iterator[T]:
    """See `Encoding.map_rows`."""
    table, encoder = _bind(schema, as_rows(schema, x), offset, exposure)
    strictly = functools.partial(_strictly, encoder, cells, work)
    with located(table.locate):
        for results in table.map_chunks(encoder.names, strictly):
            yield from results


def read_new_rows(
    schema: Schema, x: Any, offset: Any, exposure: Any, cells: int
) -> Iterator[NewRows]:
    """Every row, good or bad. An absent or unreadable column is refused before the first."""
    table, encoder = _bind(schema, x, offset, exposure)
    chunks = table.map_chunks(encoder.names, lambda chunk: chunk)
    return itertools.chain.from_iterable(_read(encoder, cells, chunk) for chunk in chunks)


def read_weights(schema: Schema, x: Any, given: Any) -> Array:
    """See `Encoding.row_weights`."""
    frame = Frame(np.empty((x.shape[0], 0)) if is_sparse(x) else as_rows(schema, x))
    name = frame.attach(given, "sample_weight")
    table = frame.table([name], (), schema.missing_values)
    reader = input_reader(columns_of(table)[name], Input(name), schema.missing_values)
    parts = table.map_chunks([name], lambda chunk: reader(chunk.values))
    return np.concatenate(list(parts), dtype=np.float64)


def _bind(schema: Schema, x: Any, offset: Any, exposure: Any) -> tuple[Table, Encoder]:
    return Match(schema, x).bind(DataOptions(offset=offset, exposure=exposure))


def _read(encoder: Encoder, cells: int, chunk: Chunk) -> Iterator[NewRows]:
    stored = encoder.given.cells if encoder.given else len(encoder.inputs)
    for piece in pieces(chunk, block_rows(max(cells, stored), encoder.width)):
        values, rows = piece.values, range(piece.start, piece.stop)
        checked: list[AnyReader | None] = [*encoder.readers, encoder.shift, *encoder.computed]
        read, ok = (
            {reader: reader(values) for reader in checked if reader},
            np.ones(len(rows), bool),
        )
        faults = encoder.faults(read, piece, ok)
        inputs = encoder.matrix([read[reader] for reader in encoder.readers], rows).loaded()
        offset = encoder.offset(values)
        if faults:
            inputs, offset = inputs.take(ok), None if offset is None else offset[ok]
        filling = (reader for reader in encoder.readers if reader.fill is not None)
        gaps = {reader.name: int((np.isnan(read[reader]) & ok).sum()) for reader in filling}
        imputed = {name: count for name, count in gaps.items() if count}
        yield NewRows(rows.start, ok, inputs, offset, faults, imputed)


def _strictly(
    encoder: Encoder, cells: int, work: Callable[[Matrix, Array | None], T], chunk: Chunk
) -> list[T]:
    results = []
    for rows in _read(encoder, cells, chunk):
        if rows.faults:
            raise min(rows.faults, key=lambda fault: fault.row).error
        results.append(work(rows.inputs, rows.offset))
    return results
