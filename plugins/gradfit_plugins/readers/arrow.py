"""Parquet and Feather, in batches of bounded size whatever the rows, columns or string lengths."""

import io
import re
from collections.abc import Iterator
from typing import IO, Any

import attrs
import numpy as np

from gradfit import InputError, hookimpl
from gradfit.tables import Batch, Source

BATCH_BYTES = 4_000_000
# Arrow holds a page and a dictionary for each column that it is reading, usually 1 MB each.
BAND_BYTES = 64_000_000
_OPEN_COLUMN_BYTES = 2_000_000
_MOST_ROWS = 65_536
_SAMPLE_ROWS = 256
_WHOLE = re.compile(r"0|[1-9]\d*")


@attrs.frozen
class ParquetReader:
    """Reads a Parquet file."""

    @hookimpl
    def read_file(self, file: IO[bytes], start: bytes) -> Source | None:
        if not start.startswith(b"PAR1"):
            return None
        import pyarrow as pa
        import pyarrow.parquet as pq

        try:
            # In nanoseconds, Spark's timestamps would wrap around after the year 2262.
            parquet = pq.ParquetFile(
                file, buffer_size=1 << 16, pre_buffer=False, coerce_int96_timestamp_unit="us"
            )
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"It cannot be read as Parquet: {error}") from None
        schema = parquet.schema_arrow
        names = [schema.names[at] for at in _data_columns(schema)]
        batches = _parquet_batches(parquet, names)
        return _as_in_pandas(schema, names, batches, parquet.metadata.num_rows)


@attrs.frozen
class FeatherReader:
    """Reads a Feather file, which is Arrow's own format."""

    @hookimpl
    def read_file(self, file: IO[bytes], start: bytes) -> Source | None:
        is_stream = start.startswith(b"\xff\xff\xff\xff")
        if not (is_stream or start.startswith(b"ARROW1")):
            return None
        import pyarrow as pa

        size = file.seek(0, io.SEEK_END)
        file.seek(0)
        if is_stream:
            parts = reader = pa.ipc.open_stream(file)
        else:
            reader = pa.ipc.open_file(file)
            parts = map(reader.get_batch, range(reader.num_record_batches))
        order = _data_columns(reader.schema)
        batches = (Batch([p.column(at) for at in order], done=file.tell() / size) for p in parts)
        return _as_in_pandas(reader.schema, [reader.schema.names[at] for at in order], batches)


def _data_columns(schema: Any) -> list[int]:
    """Column order. pandas' index goes first if it is named, as in its CSV, or is dropped."""
    stored = (schema.pandas_metadata or {}).get("index_columns", [])
    index = [at for at, name in enumerate(schema.names) if name in stored]
    unnamed = ("__index_level_", "__null_dask_index__")
    order = [*index, *(at for at in range(len(schema)) if at not in index)]
    return [at for at in order if not schema.names[at].startswith(unnamed)]


def _as_in_pandas(
    schema: Any, names: list[str], batches: Iterator[Batch], count: int | None = None
) -> Source:
    """A source that restores from pandas' metadata any RangeIndex, periods and categories."""
    import pyarrow as pa

    about = schema.pandas_metadata or {}
    columns = (own for own in about.get("columns", ()) if own["pandas_type"] == "categorical")
    coded = {own.get("field_name"): (own.get("metadata") or {}).get("ordered") for own in columns}
    ranges = {
        str(own["name"]): range(own["start"], own["stop"], own["step"])
        for own in about.get("index_columns", ())
        if isinstance(own, dict) and own["name"] is not None and str(own["name"]) not in names
    }
    # Other programs keep the metadata when they drop rows.
    ranges = {name: span for name, span in ranges.items() if len(span) == count}

    periods = {
        own.get("field_name"): own["numpy_type"].removeprefix("period[")[:-1]
        for own in about.get("columns", ())
        if str(own.get("numpy_type")).startswith("period[")
    }
    unseen = set(names) - coded.keys()

    def column(name: str, array: Any) -> Any:
        if array is None or not len(array):
            return array
        if name in unseen and _holds_codes(array):
            notes.append(f"{name!r} holds digits as text. They are amounts unless declared levels.")
        unseen.discard(name)
        if name in coded and _has_chosen_order(array):
            return pa.DictionaryArray.from_arrays(array.indices, array.dictionary, ordered=True)
        if name in periods and str(getattr(array, "storage", array).type) == "int64":
            try:
                return _period_starts(array, periods[name])
            except (ImportError, ValueError):
                notes.append(f"{name!r} holds pandas' periods, as a count of {periods.pop(name)}.")
        return array

    def restored() -> Iterator[Batch]:
        done = 0
        for batch in batches:
            own = list(map(column, names, batch.columns))
            size = 0 if own[0] is None else len(own[0])  # the index goes with the first band
            index = [pa.array(r[done : done + size]) if size else None for r in ranges.values()]
            done += size
            yield attrs.evolve(batch, columns=[*index, *own])

    notes = [f"{name!r} is pandas' index, rebuilt from the order of the rows." for name in ranges]
    notes += [
        f"The file does not keep the order of the levels of {name!r}; --levels gives it."
        for name, ordered in coded.items()
        if ordered and name in names and not pa.types.is_dictionary(schema.field(name).type)
    ]
    return Source([*ranges, *names], restored() if names else (), notes, categories=[*coded])


def _has_chosen_order(array: Any) -> bool:
    """Whether it is a dictionary of strings that are not in pandas' default, alphabetical order."""
    if not str(getattr(array.type, "value_type", "")).endswith("string"):
        return False
    words = array.dictionary.drop_null().to_pylist()
    return bool(words != sorted(words))


def _holds_codes(array: Any) -> bool:
    """Whether its first strings are digits that repeat, which a frame would take for a category."""
    words = array[:_SAMPLE_ROWS].to_pylist() if str(array.type).endswith("string") else []
    digits = [word for word in words if word]
    return 2 * len(set(digits)) < len(digits) and all(map(_WHOLE.fullmatch, digits))


def _period_starts(array: Any, frequency: str) -> Any:
    """pandas stores a period as a count of such periods, which only it can turn into a date."""
    import pandas as pd
    import pyarrow as pa

    counts = getattr(array, "storage", array).fill_null(pd.NaT.value).to_numpy()
    return pa.array(pd.PeriodIndex.from_ordinals(counts, freq=frequency).to_timestamp())


def _parquet_batches(parquet: Any, names: list[str]) -> Iterator[Batch]:
    """A wide file is read in bands (subsets of its columns), one after another."""
    if not names or not (count := parquet.metadata.num_rows):
        return
    bands, rows = _plan(parquet, list(dict.fromkeys(names)))
    groups, done = list(range(parquet.num_row_groups)), 0
    for band in bands:
        # Every band needs the same batch boundaries, which holds within one row group.
        for span in [groups] if len(bands) == 1 else [[group] for group in groups]:
            for batch in parquet.iter_batches(rows, span, band, use_threads=False):
                arrays: dict[str, list[Any]] = {name: [] for name in band}
                for name, array in zip(batch.schema.names, batch.columns, strict=True):
                    arrays.get(name, []).append(array)
                done += len(batch)
                columns = [arrays[name].pop(0) if name in arrays else None for name in names]
                yield Batch(columns, done=done / count / len(bands))


def _plan(parquet: Any, names: list[str]) -> tuple[list[list[str]], int]:
    """The bands of columns to read together, and the rows in a batch."""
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
    arrays = (array for sample in samples for array in sample.columns)
    unpacked = (a.dictionary_decode() if hasattr(a, "dictionary") else a for a in arrays)
    rows = BATCH_BYTES // max(row_bytes, sum(array.nbytes // len(array) for array in unpacked))
    return list(bands.values()), min(max(rows, 1), _MOST_ROWS)
