"""Typed columns in chunks: what files and frames become before they are encoded for a fit."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, Self, TypeVar

import attrs
from numpy.typing import NDArray

T = TypeVar("T")

Kind = Literal["number", "date", "flag", "text"]


@attrs.frozen
class Column:
    """What is known of a whole column.

    Values of a `number`, a `date` (days since 1970-01-01) and a `flag` (0 or 1) are float64, with
    NaN where missing. Values of a `text` column are positions in `levels`, of at most 32 bits,
    with -1 where missing.

    Attributes:
        name: The header, without surrounding spaces.
        levels: For text, the distinct values without surrounding spaces, in no set order unless
            `ordered`. For a flag, the words for 0 and for 1.
        missing: How many cells are missing.
        missing_words: For text, the words that were taken for missing, such as NA.
        unnamed: Whether the header cell was empty, so that `name` was made up.
        notes: What was assumed in reading it. Shown only if the column is used.
        fault: Why it cannot be read (stray text, an ambiguous spelling), as a message that names
            the place and the remedy. Raised only if the column is used.
        free_text: Whether it is text with too many distinct values to list. It then has no
            `levels` and a `fault`, and its values are the strings themselves, empty where missing.
        convention: "," for numbers with a decimal comma, or "dmy" or "mdy" for dates in that order.
        guessed: The convention that was assumed, if no cell of its own showed which is meant and
            none was `expected`.
        unit: What its values were written with, such as "kg" or "%".
        ordered: Whether `levels` are in an order that the data declares.
        stored_levels: Whether the data stores its `levels`, so that some may be in no row.
        zoned: Whether its times came with a time zone. They are held in UTC.
        labels: The Python value of each level that was not a string.
    """

    name: str
    kind: Kind
    levels: tuple[str, ...] = ()
    missing: int = 0
    unnamed: bool = False
    notes: tuple[str, ...] = ()
    fault: str | None = None
    free_text: bool = False
    convention: str | None = None
    guessed: str | None = None
    unit: str = ""
    ordered: bool = False
    stored_levels: bool = False
    zoned: bool = False
    labels: Mapping[str, Any] = attrs.field(factory=dict, hash=False)
    missing_words: frozenset[str] = frozenset()

    def texts(self, values: NDArray[Any]) -> list[str]:
        """A text column's values as strings, empty where missing."""
        if self.free_text:
            return list(values)
        words = (*self.levels, "")
        return [words[code] for code in values.tolist()]


@attrs.frozen(eq=False)
class Chunk:
    """Consecutive rows of a table, from row `start` up to `stop`."""

    start: int
    stop: int
    values: Mapping[str, NDArray[Any]]


@attrs.frozen
class Places:
    """Describes a row's location. Each file has a first row and a template, `#` for the line."""

    starts: tuple[int, ...] = (0,)
    wordings: tuple[str, ...] = ("line #",)

    def name(self, row: int, line: int) -> str:
        return self.wordings[bisect_right(self.starts, row) - 1].replace("#", str(line), 1)


class Table(ABC):
    """Columns that may be too long for memory. Close it to remove any temporary files."""

    columns: tuple[Column, ...]
    count: int
    notes: tuple[str, ...] = ()
    has_header: bool = True
    runs_in_parallel: bool = False

    @abstractmethod
    def map_chunks(self, names: Sequence[str], work: Callable[[Chunk], T]) -> Iterator[T]:
        """Yield `work(chunk)` for each chunk of the named columns, in row order.

        `work` may run in another thread or process.
        """

    def locate(self, row: int) -> str:
        """Where a user finds this row, such as "line 14"."""
        return f"row {row}"

    def close(self) -> None:  # noqa: B027 - most tables hold nothing to release
        """Release what the table holds outside memory."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


@attrs.define(eq=False)
class MemoryTable(Table):
    """A table held whole, as one chunk."""

    columns: tuple[Column, ...]
    values: Mapping[str, NDArray[Any]]
    count: int
    notes: tuple[str, ...] = ()
    lines: NDArray[Any] | None = None
    has_header: bool = True
    places: Places = attrs.Factory(Places)

    def map_chunks(self, names: Sequence[str], work: Callable[[Chunk], T]) -> Iterator[T]:
        yield work(Chunk(0, self.count, {name: self.values[name] for name in names}))

    def locate(self, row: int) -> str:
        return f"row {row}" if self.lines is None else self.places.name(row, self.lines[row])
