"""Parsed blocks, kept in memory while they are small and in a temporary file beyond that."""

import contextlib
import io
import itertools
import pickle
import tempfile
import threading
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gradfit.core.errors import InputError

MEMORY_BYTES = 64_000_000
_ALIGNMENT = 8


class _Record(NamedTuple):
    """A value's pickle without its out-of-band array buffers, and their sizes in bytes."""

    pickled: bytes
    sizes: tuple[int, ...]


class Store:
    """An append-only store of objects. Its file has no name, so none is left behind.

    Only the objects' arrays go to the file, and they are copied only to and from it.
    """

    def __init__(self) -> None:
        self._starts, self._records = [0], list[_Record]()
        self._distinct: dict[_Record, _Record] = {}
        self._held: list[list[memoryview]] = []
        self._file: Any = None
        self._lock, self._closed = threading.Lock(), False

    @property
    def size(self) -> int:
        return self._starts[-1]

    @property
    def on_disk(self) -> bool:
        return self._file is not None

    def put(self, values: Sequence[object], done: float = 1.0) -> range:
        """Store values contiguously and return their keys. `done` is the share read so far."""
        with self._lock, temporary_space():
            for value in values:
                buffers = list[pickle.PickleBuffer]()
                pickled = pickle.dumps(value, 5, buffer_callback=buffers.append)
                self._held.append([buffer.raw() for buffer in buffers])
                record = _Record(pickled, tuple(map(len, self._held[-1])))
                self._records.append(self._distinct.setdefault(record, record))
                self._starts.append(self.size + sum(map(_padded, record.sizes)))
            # If the table is projected to exceed the memory limit, write to disk from the start.
            if self._file or self.size > MEMORY_BYTES * min(2 * (done or 1), 1):
                self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115 - see close
                self._file.seek(0, io.SEEK_END)
                for array in itertools.chain(*self._held):
                    self._file.writelines([array, bytes(-len(array) % _ALIGNMENT)])
                self._file.flush()
                self._held.clear()
            return range(len(self._records) - len(values), len(self._records))

    def get(self, keys: Sequence[int]) -> list[Any]:
        """The values. From disk they share one buffer, so columns form a matrix uncopied."""
        with self._lock:
            if self._closed:
                raise InputError("The table has been closed, so its rows cannot be read again.")
            arrays = self._read(keys) if self._file else (a for k in keys for a in self._held[k])
            return [pickle.loads(self._records[key].pickled, buffers=arrays) for key in keys]

    def _read(self, keys: Sequence[int]) -> Iterator[Any]:
        """Plain reads, unlike a memory map, leave nothing resident."""
        sizes = [size for key in keys for size in self._records[key].sizes]
        edges = [0, *itertools.accumulate(map(_padded, sizes))]
        buffer, filled = np.empty(edges[-1], np.uint8), 0
        for _, neighbours in itertools.groupby(enumerate(keys), lambda pair: pair[1] - pair[0]):
            run = [key for _, key in neighbours]
            size = self._starts[run[-1] + 1] - self._file.seek(self._starts[run[0]])
            filled += self._file.readinto(buffer[filled : filled + size])
        return (buffer[edge : edge + size] for edge, size in zip(edges, sizes, strict=False))

    def close(self) -> None:
        self._held, self._closed = [], True
        # Closing can fail only by flushing data that a full disk has already refused.
        with contextlib.suppress(OSError):
            if self._file:
                self._file.close()


def _padded(size: int) -> int:
    return size + -size % _ALIGNMENT


@contextlib.contextmanager
def temporary_space() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"A table this large needs temporary space, and {tempfile.gettempdir()} gave: "
            f"{error.strerror}. Free some space, or set TMPDIR to a folder that has more."
        ) from None
