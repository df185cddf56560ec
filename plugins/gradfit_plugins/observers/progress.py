"""A progress bar for fits that take a while."""

import sys
import time
from typing import TYPE_CHECKING

import attrs

import gradfit
from gradfit import State

if TYPE_CHECKING:
    from rich.progress import Progress

REFRESH_SECONDS = 0.1


@attrs.define
class _Run:
    progress: "Progress"
    due: float = 0.0


@attrs.frozen
class ProgressBar:
    """Show the iteration, cost and time on standard error, if that is a terminal."""

    @gradfit.hookimpl
    def on_start(self) -> _Run | None:
        if not (sys.stderr and sys.stderr.isatty()):
            return None
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TimeElapsedColumn

        # No fit knows how many steps it will need, so the bar pulses.
        progress = Progress(
            "Fitting",
            BarColumn(),
            TimeElapsedColumn(),
            "{task.description}",
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        progress.add_task("", total=None)
        progress.start()
        return _Run(progress)

    @gradfit.hookimpl
    def on_iteration(self, state: State, run: _Run | None) -> None:
        if run and (now := time.monotonic()) >= run.due:
            run.due = now + REFRESH_SECONDS
            status = f"iteration {state.iteration:,}, cost {state.cost:.6g}"
            run.progress.update(run.progress.task_ids[0], description=status)

    @gradfit.hookimpl
    def on_close(self, run: _Run | None) -> None:
        if run:
            run.progress.stop()
