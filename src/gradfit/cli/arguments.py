"""Options that several commands share, and checks of them that come before any work."""

import csv
import functools
import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from typer import Option

from gradfit.core.errors import InputError
from gradfit.specs import keys
from gradfit.specs.running import refuse_overwrite
from gradfit.specs.structure import alternatives, structure

Command = Callable[..., None]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON value.")]
Show = Annotated[bool, Option("--show", help="Also open the pictures in windows.")]
ReportFile = Annotated[
    Path | None, Option(metavar="PAGE.html", help="Write a self-contained report page.")
]


def text_option(metavar: str, about: str) -> Any:
    return Option(metavar=metavar, help=about)


def with_flags(parameter: str, table: Mapping[str, keys.Key]) -> Callable[[Command], Command]:
    """Give a command a flag for each key. Those that were set arrive in a dict, `parameter`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def collecting(**given: Any) -> None:
            flags = {name: given.pop(name) for name in table}
            values = {n: _value(n, table[n], v) for n, v in flags.items() if v not in (None, [])}
            command(**given, **{parameter: values})

        parameters: list[inspect.Parameter] = []
        for own in inspect.signature(command).parameters.values():
            parameters += map(_flag, table, table.values()) if own.name == parameter else [own]
        collecting.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        collecting.__annotations__ = {p.name: p.annotation for p in parameters}
        return collecting

    return decorate


reads_tables = with_flags("reading", keys.READ_KEYS)


def _flag(name: str, key: keys.Key) -> inspect.Parameter:
    """The parameter from which typer makes a key's flag."""
    flag, kind = name.replace("_", "-"), alternatives(key.kind)[0]
    metavar = "COLUMN" if key.kind is keys.COLUMN else {str: "TEXT", bool: ""}.get(kind, "N")
    if key.kind in (keys.COLUMNS, keys.WORDS, keys.LEVELS):
        kind, metavar = list[str], "COLUMN=A,B" if key.kind is keys.LEVELS else "A,B"
    elif get_origin(kind) is Literal:
        kind, metavar = str, "|".join(get_args(kind))
    spelt = f"--{flag}/--no-{flag}" if kind is bool else f"--{flag}"
    typed = Annotated[kind | None, Option(spelt, metavar=metavar, help=key.about)]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=typed)


def _value(name: str, key: keys.Key, given: Any) -> Any:
    """A flag's value as a spec would hold it."""
    if key.kind is keys.LEVELS:
        texts, given = given, {}
        for column, _, levels in (text.partition("=") for text in texts):
            if not (column.strip() and (items := listed([levels]))):
                raise InputError(f"--{name} takes a column and its levels, as in dose=low,high.")
            given.setdefault(column.strip(), []).extend(items)
    elif isinstance(given, list):
        given = listed(given)
    return structure(given, key.kind, (name,))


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
    seen = set()
    for path in filter(None, outputs):
        from gradfit.drawing import check_writable  # only a fit that writes files loads this

        refuse_overwrite(path, inputs)
        check_writable(path)
        if (real := os.path.realpath(path)) in seen:
            raise InputError(f"{path} is named for two outputs; each needs a file of its own.")
        seen.add(real)
