"""The `gradfit` command."""

import atexit
import functools
import gc
import io
import signal
import sys
import warnings
from collections.abc import Callable, Sequence

import click

from gradfit.cli import catalogue, explore, fit, predict, run, terminal
from gradfit.cli.arguments import command
from gradfit.core.errors import InputError

_JOBS: list[Callable[..., None]] = [run.run, fit.fit, predict.predict, explore.explore]
_LISTINGS = (catalogue.plugins, catalogue.specs, catalogue.schema)


@click.group(
    commands=[*map(command, _JOBS), *map(command, _LISTINGS)],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="gradfit", message="gradfit %(version)s")
def app() -> None:
    """Regression by gradient descent that you can see into, take apart and trust.

    Start with: gradfit run quadratic-fit
    """


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit: 0 done, 1 an expectation or a fit failed, 2 bad input."""
    if arguments is None:  # run as a program, not called from Python
        # Garbage collection of the loaded modules, now and at exit, is a sixth of a short run.
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # Exit by exception to remove half-written files, which SIGTERM's default would leave.
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with warnings.catch_warnings():
            # A line of our source would mean nothing here, and each warning is needed only once.
            warn = functools.cache(lambda text: terminal.say(f"Warning: {text}", error=True))
            warnings.showwarning = lambda message, *_, **__: warn(str(message))
            app(arguments, prog_name="gradfit")
    except (InputError, OSError, MemoryError) as error:
        terminal.complain(error)
        sys.exit(terminal.BAD_INPUT)
    finally:
        signal.signal(signal.SIGTERM, previous)
