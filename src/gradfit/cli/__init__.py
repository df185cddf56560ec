"""The `gradfit` command."""

import io
import signal
import sys
from collections.abc import Sequence
from importlib import metadata
from typing import Annotated

import typer

from gradfit.cli import catalogue, explore, fit, predict, run, terminal
from gradfit.core.errors import InputError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
_LISTINGS = (catalogue.plugins, catalogue.specs, catalogue.schema)
for command in (run.run, fit.fit, predict.predict, explore.explore, *_LISTINGS):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        terminal.say(f"gradfit {metadata.version('gradfit')}")
        raise typer.Exit


@app.callback()
def _gradfit(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Regression by gradient descent that you can see into, take apart and trust.

    Start with: gradfit run quadratic-fit
    """


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit: 0 done, 1 an expectation or a fit failed, 2 bad input."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # Unwinding removes half-written files, which the default way to die would leave.
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(arguments, prog_name="gradfit")
    except (InputError, OSError, MemoryError) as error:
        terminal.complain(error)
        sys.exit(terminal.BAD_INPUT)
    finally:
        signal.signal(signal.SIGTERM, previous)
