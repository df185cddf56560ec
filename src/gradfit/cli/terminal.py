"""Everything that reaches a terminal. Users' text is printed as it is, less control characters."""

import contextlib
import json
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from gradfit.display import aligned, as_json_data, visible
from gradfit.tables import ReadOptions, Table, read_table

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130
WIDEST_PARAGRAPH = 100


def say(text: str = "", *, error: bool = False) -> None:
    """One paragraph. It is wrapped only on a terminal, so that a pipe gets whole sentences."""
    stream, text = sys.stderr if error else sys.stdout, visible(text)
    if stream.isatty():
        width = min(shutil.get_terminal_size().columns, WIDEST_PARAGRAPH)
        text = textwrap.fill(text, width, break_long_words=False, break_on_hyphens=False)
    print(text, file=stream, flush=True)


def complain(error: BaseException) -> None:
    memory = "There is not enough memory for this. " * isinstance(error, MemoryError)
    say(f"Error: {memory}{error}", error=True)


def show_table(rows: Sequence[Sequence[str]]) -> None:
    """Print a table after a blank line. It is never wrapped or cut, so no digit is lost."""
    if rows:
        print("", *aligned(rows), sep="\n", flush=True)


def show_list(items: Sequence[str]) -> None:
    if items:
        say()
    for item in items:
        say(item)


def show_json(value: Any) -> None:
    print(json.dumps(as_json_data(value), indent=2, allow_nan=False, default=str), flush=True)


def stdout_kept_clean() -> contextlib.AbstractContextManager[object]:
    """What a plugin prints goes to standard error, where it cannot spoil JSON or CSV."""
    return contextlib.redirect_stdout(sys.stderr)


@contextlib.contextmanager
def progress(activity: str, hidden: bool = False) -> Iterator[Callable[[int, int], None]]:
    """A bar on standard error, if that is a terminal. Tell it how much is done, and of what."""
    if hidden or not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(activity, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def wait_for_windows() -> None:
    """Keep pictures' windows open. There are none if nothing was drawn."""
    if drawing := sys.modules.get("gradfit.drawing"):
        drawing.wait_for_windows()


def read_showing_progress(paths: list[Path], options: ReadOptions) -> Table:
    with progress("Reading") as advance:
        return read_table(paths, options, progress=advance)
