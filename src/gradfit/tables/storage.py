"""Parsed blocks, kept in memory while they are small and in a temporary file beyond that."""

import contextlib
import pickle
import tempfile
import threading
from collections.abc import Iterator
from typing import Any

from gradfit.core.errors import InputError

MEMORY_BYTES = 64_000_000


class Store:
    """An append-only store of objects. Its file has no name, so none is left behind."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(MEMORY_BYTES)  # noqa: SIM115 - see close
        self._lock = threading.Lock()
        self.size = 0

    @property
    def on_disk(self) -> bool:
        return self.size > MEMORY_BYTES

    def put(self, value: object) -> int:
        """Keep a value, and give the key to it."""
        with self._lock, temporary_space():
            key = self._file.seek(self.size)
            pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
            self.size = self._file.tell()
        return key

    def get(self, key: int) -> Any:
        """Plain reads, unlike a memory map, leave nothing resident."""
        with self._lock:
            if self._file.closed:
                raise InputError("The table has been closed, so its rows cannot be read again.")
            self._file.seek(key)
            return pickle.load(self._file)

    def close(self) -> None:
        # Only what a full disk already refused can be left to write.
        with contextlib.suppress(OSError):
            self._file.close()


@contextlib.contextmanager
def temporary_space() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"A table this large needs temporary space, and {tempfile.gettempdir()} gave: "
            f"{error.strerror}. Free some space, or set TMPDIR to a folder that has more."
        ) from None
