"""What a reader hands over: named columns, in batches of rows."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import attrs
from numpy.typing import NDArray

from gradfit.core.errors import InputError

MAX_COLUMNS = 20_000


@attrs.frozen(eq=False)
class Batch:
    """Consecutive rows of a file.

    Attributes:
        columns: An Arrow array for each column. Strings are typed as a CSV file's cells are. A
            wide file may give None for some, and supply them later in batches of the same rows.
        lines: Each row's line number. By default rows are counted from 1.
        done: What share of the file has been read, for a progress bar.
    """

    columns: Sequence[Any]
    lines: NDArray[Any] | None = None
    done: float = 0.0


@attrs.frozen(eq=False)
class Source:
    """An opened file.

    Attributes:
        header: The columns' names. A column with no name and no values is dropped.
        batches: The rows. They are gone through once, while the file is open.
        notes: What was skipped or assumed. It may grow while the batches are read.
        categories: The columns that are categories whatever they hold.
        has_header: Whether the names are the file's own.
        place: The word for what `Batch.lines` counts.
        usual_decimal: The decimal mark to assume when no number shows it.
        may_have_totals: Whether it may be laid out by hand, and so is searched for total rows.
        is_small: Whether it has so few cells that Python reads them sooner than Arrow.
        units: Each column's unit, if the file states them apart from the values.
    """

    header: Sequence[str]
    batches: Iterable[Batch]
    notes: list[str] = attrs.Factory(list)
    has_header: bool = True
    place: str = "row"
    usual_decimal: str | None = "."
    may_have_totals: bool = False
    is_small: bool = False
    categories: Collection[str] = ()
    units: Sequence[str] = ()


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"It has {columns:,} columns, and the limit is {MAX_COLUMNS:,}.")
