"""What each file format hands to the reader: named columns, in blocks of rows."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import attrs
from numpy.typing import NDArray

from gradfit.core.errors import InputError

MAX_COLUMNS = 20_000


@attrs.frozen(eq=False)
class Block:
    """Consecutive rows of a file.

    Attributes:
        lines: Each row's line or row number.
        cells: For each column its strings, or float64 or datetime64 values already parsed.
        done: How many bytes of the file have been read.
        decimal: The decimal mark that the float64 columns were parsed with, if any was assumed.
    """

    lines: NDArray[Any]
    cells: list[NDArray[Any]]
    done: int
    decimal: str | None = None


@attrs.frozen
class Request:
    """What the reader wants of the next block. Columns go by position.

    Attributes:
        text: Columns that must come as strings.
        plain: Columns that have held plain numbers so far, each with its missing-value words.
        decimal: The decimal mark to parse those with. With None, only whole numbers are parsed.
    """

    text: Collection[int]
    plain: Mapping[int, list[str]]
    decimal: str | None


@attrs.frozen(eq=False)
class Source:
    """An opened file.

    Attributes:
        header: The header's cells, all empty if `has_header` is false.
        notes: What was skipped or assumed. Complete once the blocks have been read.
        place: The word for what `Block.lines` counts.
        usual_decimal: The decimal mark to assume when no number shows it.
        exported: Whether a program wrote it, so that it has no totals row.
        categories: Columns that the file itself declares to be categories.
    """

    header: list[str]
    blocks: Callable[[Callable[[], Request]], Iterator[Block]]
    notes: list[str]
    has_header: bool = True
    place: str = "line"
    usual_decimal: str | None = "."
    exported: bool = False
    categories: Collection[str] = ()


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"It has {columns:,} columns, and the limit is {MAX_COLUMNS:,}.")
