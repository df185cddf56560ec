"""A progress bar for fits that take a while."""

import sys
from typing import Any

import attrs

import gradfit
from gradfit import State


@attrs.frozen
class ProgressBar:
    """Show the iteration, cost and time on standard error, if that is a terminal."""

    @gradfit.hookimpl
    def on_start(self) -> Any:
        if not (sys.stderr and sys.stderr.isatty()):
            return None
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TimeElapsedColumn

        # No fit knows how many steps it will need, so the bar pulses.
        progress = Progress(
            "Fitting",
            BarColumn(),
            TimeElapsedColumn(),
            "iteration {task.fields[iteration]:,}, cost {task.fields[cost]:.6g}",
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        progress.add_task("", total=None, iteration=0, cost=float("nan"))
        progress.start()
        return progress

    @gradfit.hookimpl
    def on_iteration(self, state: State, run: Any) -> None:
        if run:  # the bar's own thread draws these, ten times a second
            run.tasks[0].fields.update(iteration=state.iteration, cost=state.cost)

    @gradfit.hookimpl
    def on_close(self, run: Any) -> None:
        if run:
            run.stop()
