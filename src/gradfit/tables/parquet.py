"""Parquet in blocks of bounded size, however long, wide or wordy its row groups are."""

import re
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from gradfit.core.errors import InputError
from gradfit.tables.names import listed
from gradfit.tables.source import Block, Request, Source, check_width
from gradfit.tables.spellings import clean
from gradfit.tables.spool import Spool

BLOCK_BYTES = 4_000_000
# Arrow holds a page and a dictionary for each column that it is reading, usually 1 MB each.
BAND_BYTES = 64_000_000
_OPEN_COLUMN_BYTES = 2_000_000
_MOST_BLOCK_ROWS = 65_536
_SAMPLE_ROWS = 256


def open_parquet(file: IO[bytes], size: int) -> Source:
    try:
        parquet = pq.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"It cannot be read as Parquet: {error}") from None
    schema = parquet.schema_arrow
    check_width(len(schema))
    kept = [field for field in schema if _is_scalar(field.type)]
    others = [field.name for field in schema if not _is_scalar(field.type)]
    if others and not kept:
        raise InputError("Its columns hold only lists, records or bytes.")

    def blocks(request: Callable[[], Request]) -> Iterator[Block]:
        done = 0
        try:
            for batch in _batches(parquet, [field.name for field in kept]):
                text = request().text
                cells = [_cells(array, at in text) for at, array in enumerate(batch.columns)]
                lines = np.arange(done + 1, done + len(batch) + 1)
                done += len(batch)
                yield Block(lines, cells, size * done // parquet.metadata.num_rows)
        except pa.ArrowException as error:
            raise InputError(f"It cannot be read as Parquet: {error}") from None

    header = ["" if f.name.startswith("__index_level_") else clean(f.name) for f in kept]
    notes = [f"Left out {listed(others)}: lists, records or bytes."] if others else []
    categories = [clean(field.name) for field in kept if pa.types.is_dictionary(field.type)]
    return Source(header, blocks, notes, place="row", exported=True, categories=categories)


def _batches(parquet: Any, names: list[str]) -> Iterator[Any]:
    """The named columns. A wide row group is read in bands, and all but one wait in a spool."""
    if not names or not parquet.metadata.num_rows:
        return
    bands, rows = _plan(parquet, list(dict.fromkeys(names)))
    groups = list(range(parquet.num_row_groups))
    for span in [groups] if len(bands) == 1 else [[group] for group in groups]:
        with closing(Spool()) as spool:
            waiting = [
                list(map(spool.put_object, parquet.iter_batches(rows, span, band, False)))
                for band in bands[:-1]
            ]
            last = parquet.iter_batches(rows, span, bands[-1], False)
            for batch, *pieces in zip(last, *waiting, strict=True):
                yield _side_by_side([*map(spool.get_object, pieces), batch], names)


def _plan(parquet: Any, names: list[str]) -> tuple[list[list[str]], int]:
    """The bands of columns to read together, and the rows in a block."""
    metadata, largest, row_bytes = parquet.metadata, dict.fromkeys(names, 0), 8 * len(names)
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        stored = 0
        for chunk in map(group.column, range(group.num_columns)):
            if (name := chunk.path_in_schema) in largest:
                stored += chunk.total_uncompressed_size
                largest[name] = max(largest[name], chunk.total_uncompressed_size)
        # A short group's size is mostly that of its pages' headers.
        row_bytes = max(row_bytes, stored // max(group.num_rows, _SAMPLE_ROWS))
    bands: dict[int, list[str]] = {}
    held = np.cumsum(np.minimum(list(largest.values()), _OPEN_COLUMN_BYTES))
    for name, band in zip(names, (held // BAND_BYTES).tolist(), strict=True):
        bands.setdefault(band, []).append(name)
    # Text that repeats is stored once, so only rows that have been read show its size.
    samples = (next(parquet.iter_batches(_SAMPLE_ROWS, None, b, False)) for b in bands.values())
    sampled = sum(_unpacked(array).nbytes // len(array) for s in samples for array in s.columns)
    rows = BLOCK_BYTES // max(row_bytes, sampled)
    return list(bands.values()), min(max(rows, 1), _MOST_BLOCK_ROWS)


def _unpacked(array: Any) -> Any:
    return array.dictionary_decode() if pa.types.is_dictionary(array.type) else array


def _side_by_side(batches: list[Any], names: list[str]) -> Any:
    """One batch in the order of `names`, of which Arrow gives those that repeat together."""
    arrays: dict[str, list[Any]] = {}
    for batch in batches:
        for field, array in zip(batch.schema, batch.columns, strict=True):
            if _is_scalar(field.type):
                arrays.setdefault(field.name, []).append(array)
    return pa.record_batch([arrays[name].pop(0) for name in names], names)


def _is_scalar(kind: Any) -> bool:
    return not (pa.types.is_nested(kind) or re.search("binary|extension", str(kind)))


def _cells(array: Any, as_text: bool) -> NDArray[Any]:
    if pa.types.is_duration(array.type):  # in days, as in a frame
        array = pa.array(array.to_numpy(zero_copy_only=False) / np.timedelta64(1, "D"))
    numeric = pa.types.is_integer(array.type) or pa.types.is_floating(array.type)
    dated = pa.types.is_timestamp(array.type) or pa.types.is_date(array.type)
    if as_text or not (numeric or dated):
        array = array.cast(pa.string()).fill_null("")
    cells: NDArray[Any] = array.to_numpy(zero_copy_only=False)
    return cells.astype(np.float64, copy=False) if numeric and not as_text else cells
