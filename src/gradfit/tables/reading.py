"""Entry points for reading tables. They import Arrow lazily, so fitting arrays never loads it."""

import contextlib
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from gradfit.tables.column_types import declared_text, infer_types
from gradfit.tables.options import ReadOptions
from gradfit.tables.source import Source
from gradfit.tables.table import Column, Table

FilePath = str | os.PathLike[str]

_DEFAULTS = ReadOptions()
_AS_TYPED = ReadOptions(verbatim=True)


def read_table(
    paths: FilePath | Iterable[FilePath],
    options: ReadOptions = _DEFAULTS,
    *,
    plugins: Sequence[object] = (),
    progress: Callable[[int, int], object] | None = None,
) -> Table:
    """Read a file, or several with the same columns one after another. `-` is standard input.

    A small table is held in memory and a large one in a temporary file, so close it when done.
    `plugins` are readers to ask before the installed ones. `progress` is called with the bytes
    read so far and the bytes in all.
    """
    from gradfit.tables.file_table import FileTable, Workers

    files = [Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    with contextlib.ExitStack() as cleanup:
        workers = cleanup.enter_context(contextlib.closing(Workers(progress)))
        table = FileTable(files, options, workers, plugins)
        if not workers.store.on_disk:
            return table.in_memory()
        cleanup.pop_all()
        return table


def read_text(file: IO[bytes], options: ReadOptions, place: str = "line") -> Source:
    """Find the table in delimited text. For readers that first convert their format to text.

    With `place` "row", rows are numbered as in a spreadsheet, whatever line breaks they hold.
    """
    from gradfit.tables.delimited import read_delimited

    return read_delimited(file, options, place)


def read_strings(
    name: str,
    strings: Sequence[str | None] | NDArray[Any],
    options: ReadOptions = _AS_TYPED,
    locate: Callable[[int], str] | None = None,
) -> tuple[Column, NDArray[Any]]:
    """Infer and convert a column of strings (None for missing) as if it came from a file."""
    from gradfit.tables import arrow, buffers

    if not len(strings):
        return Column(name, "number"), np.empty(0)
    array = buffers.strings([cell if isinstance(cell, str) else "" for cell in strings])
    cells, profile = arrow.read_array(array, options, bool(declared_text(options, [name])), True)
    found = infer_types({name: profile}, options, locate or "row {}".format)[name]
    return found.column, found.convert(cells)
