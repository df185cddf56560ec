"""Options that several commands share, and checks of them that come before any work."""

import csv
import functools
import inspect
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from gradfit.core.errors import InputError

Json = Annotated[bool, Option("--json", help="Print the result as one JSON value.")]
Show = Annotated[bool, Option("--show", help="Also open the pictures in windows.")]
Report = Annotated[
    Path | None, Option(metavar="PAGE.html", help="Write a self-contained report page.")
]


def text_option(metavar: str, about: str) -> Any:
    return Option(metavar=metavar, help=about)


def _reader_options(
    *,
    separator: Annotated[str | None, text_option("MARK", "One character, tab or space.")] = None,
    decimal: Annotated[str | None, text_option("MARK", "The decimal mark: . or ,")] = None,
    date_order: Annotated[str | None, text_option("dmy|mdy", "How to read 01/02/2024.")] = None,
    encoding: Annotated[str | None, text_option("NAME", "The file's text encoding.")] = None,
    header: Annotated[
        bool | None, Option("--header/--no-header", help="Whether the first row holds names.")
    ] = None,
    skip_rows: Annotated[int | None, text_option("N", "Lines to pass over at the top.")] = None,
    sheet: Annotated[str | None, text_option("NAME", "A sheet's name, or number from 1.")] = None,
    missing_values: Annotated[
        list[str] | None, text_option("A,B", "More codes for a missing cell.")
    ] = None,
) -> None:
    """Only this signature is used."""


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the reader's options. Those that were set arrive in its `reading`."""
    shared = inspect.signature(_reader_options).parameters
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "reading"]

    @functools.wraps(command)
    def with_options(**given: Any) -> None:
        reading = {name: given.pop(name) for name in shared}
        reading["missing_values"] = listed(reading["missing_values"])
        command(**given, reading={key: v for key, v in reading.items() if v is not None})

    parameters = [*own, *shared.values()]
    with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {p.name: p.annotation for p in parameters}
    return with_options


def listed(given: Sequence[str] | None) -> list[str] | None:
    """The items of a repeatable `A,B` option. One that holds a comma goes in double quotes."""
    if not given:
        return None
    rows = (
        next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True)) for text in given
    )
    return [item.strip() for row in rows for item in row if item.strip()]


def numbers(option: str, given: str, kind: Callable[[str], float] = float) -> list[Any]:
    try:
        return [kind(item) for item in given.split(",")]
    except ValueError:
        wanted = "whole numbers" if kind is int else "numbers"
        raise InputError(f"{option} takes {wanted} with commas between, not {given!r}.") from None


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path]) -> None:
    """Refuse before the work a file that could not, or must not, be written after it."""
    from gradfit.drawing import check_writable
    from gradfit.specs.running import refuse_overwrite

    seen = set()
    for path in filter(None, outputs):
        refuse_overwrite(path, inputs)
        check_writable(path)
        if (real := os.path.realpath(path)) in seen:
            raise InputError(f"{path} is named for two outputs; each needs a file of its own.")
        seen.add(real)
