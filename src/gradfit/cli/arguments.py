"""Commands made from their functions' signatures, and checks that come before any work."""

import csv
import inspect
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin

import click

from gradfit.cli.terminal import INTERRUPTED
from gradfit.core.errors import InputError
from gradfit.files import check_writable, refuse_overwrite, refuse_repeat
from gradfit.specs import keys
from gradfit.specs.structure import alternatives, structure


class Flag(NamedTuple):
    """How `--help` shows a parameter: a word for its value, and what it does."""

    value: str
    about: str = ""


Text = str | None
Texts = list[str] | None
Json = Annotated[bool, Flag("", "Print the result as one JSON value.")]
Show = Annotated[bool, Flag("", "Also open the pictures in windows.")]
ReportFile = Annotated[Path | None, Flag("PAGE.html", "Write a self-contained report page.")]
Target = Annotated[Text, Flag("COLUMN", "What to predict. Left out, the last column with no role.")]
CostName = Annotated[
    Text, Flag("NAME", "Such as poisson. Left out, the one that suits the target.")
]
Plugins = Annotated[
    Texts, Flag("'NAME: {OPTION: VALUE}'", "Add any plugin that `gradfit plugins` lists.")
]
DataFlags = Annotated[dict[str, Any], keys.DATA_KEYS]
ReadingFlags = Annotated[dict[str, Any], keys.READ_KEYS]


def command(function: Callable[..., None]) -> click.Command:
    """Positional parameters become arguments, and the others options.

    Each is annotated with a `Flag`, or with a table of a spec's keys. Such a table gives a flag
    for each key, and the parameter gets a dict of those that were set.
    """
    parameters, tables = list[click.Parameter](), {}
    for name, own in inspect.signature(function).parameters.items():
        kind, flag = get_args(own.annotation)
        if not isinstance(flag, Flag):
            tables[name] = flag
            parameters += map(_key_option, flag, flag.values())
        elif own.kind is own.KEYWORD_ONLY:
            parameters.append(_option(name, kind, flag))
        else:
            count = -1 if get_origin(kind) is list else 1
            place: Any = {"nargs": count, "required": True, "metavar": flag.value}
            parameters.append(click.Argument([name], type=Path, **place))

    def call(**parsed: Any) -> None:
        given = {n: list(v) if isinstance(v, tuple) else v for n, v in parsed.items()}
        given = {name: value for name, value in given.items() if value not in (None, [])}
        for name, table in tables.items():
            given[name] = {
                n: _value(n, key, given.pop(n)) for n, key in table.items() if n in given
            }
        try:
            function(**given)
        except KeyboardInterrupt:
            sys.exit(INTERRUPTED)

    return click.Command(function.__name__, params=parameters, callback=call, help=function.__doc__)


def _option(name: str, kind: Any, flag: Flag) -> click.Option:
    spelt, form = name.replace("_", "-"), alternatives(kind)[0]
    if form is bool:
        # Where None leaves the choice to gradfit, the user must be able to say no as well.
        both = f"/--no-{spelt}" * (kind is not bool)
        return click.Option([f"--{spelt}{both}"], is_flag=True, default=None, help=flag.about)
    several = list[str] in alternatives(kind)
    form = form if form in (int, float, Path) else str
    return click.Option(
        [f"--{spelt}"], type=form, multiple=several, metavar=flag.value, help=flag.about
    )


def _key_option(name: str, key: keys.Key) -> click.Option:
    kind, form = key.kind, alternatives(key.kind)[0]
    value = "COLUMN" if kind is keys.COLUMN else "TEXT" if form is str else "N"
    if _takes_list(key):
        kind, value = list[str], "COLUMN=A,B" if kind is keys.LEVELS else "A,B"
    elif get_origin(form) is Literal:
        value = "|".join(get_args(form))
    about = key.about.replace(": a vector or a column's name", "").replace("`", "")
    return _option(name, kind, Flag(value, about))


def _takes_list(key: keys.Key) -> bool:
    return any(key.kind is kind for kind in (keys.COLUMNS, keys.WORDS, keys.LEVELS))


def _value(name: str, key: keys.Key, given: Any) -> Any:
    """A flag's value as a spec would hold it."""
    if key.kind is keys.LEVELS:
        texts, given = given, {}
        for column, _, levels in (text.partition("=") for text in texts):
            if not (column.strip() and (items := listed([levels]))):
                raise InputError(f"--{name} takes a column and its levels, as in dose=low,high.")
            given.setdefault(column.strip(), []).extend(items)
    elif _takes_list(key):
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
    paths = list(filter(None, outputs))
    for at, path in enumerate(paths):
        refuse_overwrite(path, inputs)
        check_writable(path)
        refuse_repeat(path, paths[:at])
