"""Files that are read, and stay, on the workers of a Dask cluster."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from gradfit.core.errors import InputError
from gradfit.tables import ReadOptions, Table
from gradfit.tables.file_table import FileTable, Workers
from gradfit.tables.parsing import ParsedFile, Request
from gradfit.tables.storage import MEMORY_BYTES, Store
from gradfit.tables.table import T

try:
    import distributed

    from gradfit.inputs.partitions import delay, run_in_order
except ImportError:
    raise InputError("A cluster needs Dask: pip install 'gradfit[dask]'.") from None

CONNECT_SECONDS = 10
_DEFAULTS = ReadOptions()


def read_on_cluster(
    address: str, paths: Iterable[str | os.PathLike[str]], options: ReadOptions = _DEFAULTS
) -> Table:
    """One table of the files' rows, in order. Closing it frees the workers' storage.

    Each file is read by one worker, so every worker must see the files under the same paths.
    """
    files = [Path(os.path.abspath(path)) for path in paths]
    with contextlib.ExitStack() as cleanup:
        workers = cleanup.enter_context(contextlib.closing(_Workers(_connect(address))))
        table = FileTable(files, options, workers)
        table.runs_in_parallel = True
        cleanup.pop_all()
    return table


def _connect(address: str) -> Any:
    if not address:  # Dask would start a cluster of its own.
        raise InputError("The scheduler's address is empty.")
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
    try:
        client.wait_for_workers(1, timeout=CONNECT_SECONDS)
    except TimeoutError:
        client.close()
        raise InputError(f"The Dask scheduler at {address} has no workers.") from None
    return client


class _Workers(Workers):
    def __init__(self, client: Any) -> None:
        self._client = client

    def parse(self, requests: Sequence[Request]) -> Sequence[Any]:
        return list(self._client.persist(delay(_open, requests)))

    def run(self, function: Callable[..., T], files: Any, *arguments: Any) -> Iterable[T]:
        task = functools.partial(_call, function)
        return run_in_order(task, files, *arguments, scheduler=self._client)

    def close(self) -> None:
        self._client.close()


class _File:
    """A file on a worker. Its temporary file is deleted with it."""

    def __init__(self, request: Request) -> None:
        self._request, self._store = request, Store()

    @functools.cached_property
    def parsed(self) -> ParsedFile:
        return ParsedFile(self._request, self._store, lambda done: None)

    def __reduce__(self) -> tuple[Any, ...]:
        """A temporary file cannot move to another worker, which reads the file for itself."""
        return _File, (self._request,)

    def __sizeof__(self) -> int:
        """Report the size, so that Dask avoids moving it between workers."""
        return min(self._store.size, MEMORY_BYTES)

    def __del__(self) -> None:
        self._store.close()


def _open(request: Request) -> _File:
    """Parse here, so that Dask learns the size. A fault is raised later, in the files' order."""
    file = _File(request)
    with contextlib.suppress(InputError):
        file.parsed  # noqa: B018
    return file


def _call(function: Callable[..., Any], file: _File, *arguments: Any) -> Any:
    result = function(file.parsed, *arguments)
    return list(result) if isinstance(result, Iterator) else result
