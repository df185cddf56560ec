"""Parsed columns, kept in memory while they are small and in a temporary file beyond that."""

import pickle
import tempfile
import threading
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import DTypeLike, NDArray

from gradfit.core.errors import InputError
from gradfit.tables.table import Chunk, Column, MemoryTable, Places, T, Table

MEMORY_BYTES = 64_000_000
CHUNK_BYTES = 12_000_000
# Python's strings take several times the room of their stored form.
_STRING_GROWTH = 4


class Spool:
    """An append-only store of numbered pieces. Its file has no name, so none is left behind."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(MEMORY_BYTES)  # noqa: SIM115 - see close
        self._offsets = array("q", [0])
        self._lock = threading.Lock()

    @property
    def on_disk(self) -> bool:
        return self._offsets[-1] > MEMORY_BYTES

    def size(self, piece: int) -> int:
        return self._offsets[piece + 1] - self._offsets[piece]

    def put(self, values: NDArray[Any]) -> int:
        try:
            self._file.seek(self._offsets[-1])
            self._file.write(np.ascontiguousarray(values).data)
            self._file.flush()
        except OSError as error:
            raise InputError(
                f"A table this large needs temporary space, and {tempfile.gettempdir()} gave: "
                f"{error.strerror}. Free some space, or set TMPDIR to a folder that has more."
            ) from None
        self._offsets.append(self._offsets[-1] + values.nbytes)
        return len(self._offsets) - 2

    def get(self, pieces: Sequence[int], dtype: DTypeLike) -> NDArray[Any]:
        """The pieces end to end. Plain reads, unlike a memory map, leave nothing resident."""
        data, position = np.empty(sum(map(self.size, pieces)), np.uint8), 0
        with self._lock:
            for piece in pieces:
                self._file.seek(self._offsets[piece])
                position += self._file.readinto(data[position : position + self.size(piece)].data)
        return data.view(dtype)

    def put_object(self, value: object) -> int:
        return self.put(np.frombuffer(pickle.dumps(value, pickle.HIGHEST_PROTOCOL), np.uint8))

    def get_object(self, piece: int) -> Any:
        return pickle.loads(self.get([piece], np.uint8).data)

    def close(self) -> None:
        try:
            self._file.close()
        except OSError:
            return  # Only what a full disk already refused can be left to write.


@attrs.define(eq=False)
class SpooledTable(Table):
    """A table in a spool, a piece for each column and block. `bounds` are the blocks' edges."""

    spool: Spool
    columns: tuple[Column, ...] = ()
    pieces: Mapping[str, Sequence[int]] = attrs.Factory(dict)
    bounds: list[int] = attrs.Factory(lambda: [0])
    lines: list[int] = attrs.Factory(list)
    places: Places = attrs.Factory(Places)
    count: int = 0
    notes: tuple[str, ...] = ()
    has_header: bool = True

    def add_block(self, lines: NDArray[Any]) -> None:
        self.lines.append(self.spool.put(lines.astype(np.int64)))
        self.count += len(lines)
        self.bounds.append(self.count)

    def values(self, column: Column, first: int, last: int) -> NDArray[Any]:
        """A column's values in the blocks from `first` up to `last`."""
        pieces = self.pieces[column.name][first:last]
        if column.free_text:
            parts = map(self.spool.get_object, pieces)
            return np.concatenate([np.array(words, object)[codes] for codes, words, _ in parts])
        return self.spool.get(pieces, np.int32 if column.kind == "text" else np.float64)

    def map_chunks(self, names: Sequence[str], work: Callable[[Chunk], T]) -> Iterator[T]:
        by_name = {column.name: column for column in self.columns}
        columns = [by_name[name] for name in names]
        blocks = len(self.lines)
        first = size = 0
        for block in range(blocks):
            size += 8 * (self.bounds[block + 1] - self.bounds[block]) * max(len(columns), 1)
            size += _STRING_GROWTH * sum(
                self.spool.size(self.pieces[column.name][block])
                for column in columns
                if column.free_text
            )
            last = block + 1
            if last == blocks or size + size / (last - first) / 2 >= CHUNK_BYTES:
                values = {column.name: self.values(column, first, last) for column in columns}
                yield work(Chunk(self.bounds[first], self.bounds[last], values))
                first, size = last, 0

    def line(self, row: int) -> int:
        block = bisect_right(self.bounds, row) - 1
        return int(self.spool.get([self.lines[block]], np.int64)[row - self.bounds[block]])

    def locate(self, row: int) -> str:
        return self.places.name(row, self.line(row))

    def in_memory(self) -> MemoryTable:
        values = {column.name: self.values(column, 0, len(self.lines)) for column in self.columns}
        lines = self.spool.get(self.lines, np.int64)
        return MemoryTable(
            self.columns, values, self.count, self.notes, lines, self.has_header, self.places
        )

    def close(self) -> None:
        self.spool.close()
