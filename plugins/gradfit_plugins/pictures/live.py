"""A window that follows the fit as it runs."""

import math
import time
from typing import Any

import attrs

import gradfit
from gradfit import Output, Problem, Result, State, options
from gradfit.drawing import (
    COLORS,
    NO_WINDOW,
    Figure,
    drawable,
    ending,
    head,
    open_window,
    padded,
    styled,
    use_log_scale,
)
from gradfit_plugins.pictures.animation import DescentAnimation
from gradfit_plugins.pictures.fitted import Curve

# Between frames the fit runs this many times a frame's duration, which bounds the overhead.
WORK_PER_FRAME = 20
# Iterations are kept 1% apart, which is smooth on a log axis and bounded in any run.
KEPT_SPACING = 1.01


class Screen:
    """One run's window. A frame repaints only the lines, unless they have outgrown their axes."""

    def __init__(self, figure: Figure, problem: Problem, with_curve: bool, title: str) -> None:
        self.figure, self.problem, self.canvas = figure, problem, figure.canvas
        self.iterations: list[int] = []
        self.costs: list[float] = []
        self.next_kept = self.next_frame = 0.0
        self.backdrop: Any = None
        *left, self.axes = figure.subplots(1, 1 + with_curve, squeeze=False).flat
        self.curve = None
        if with_curve:
            self.fit = Curve(left[0], problem)
            (self.curve,) = left[0].plot([], [], color=COLORS[1], linewidth=2.6)
            head(left[0], "The fit", "as it stands")
        (self.line,) = self.axes.plot([], [], color=COLORS[0])
        use_log_scale(self.axes, "x", from_zero=True)
        self.axes.set(xlabel="iteration (log scale)", ylabel="cost J(θ)", xlim=(0, 10))
        head(self.axes, title, "iteration")
        self.caption = self.axes.texts[-1]
        self.moving = [artist for artist in (self.curve, self.line, self.caption) if artist]
        for artist in self.moving:
            artist.set_animated(True)
        self.canvas.mpl_connect("draw_event", self._keep_backdrop)
        self.canvas.mpl_connect("close_event", lambda _: self.give_up())

    def give_up(self) -> None:
        self.next_frame = math.inf

    def show(self, theta: gradfit.Array, caption: str) -> float:
        """Draw a frame and return its time in seconds, or 0 if it was a (rare) full redraw."""
        began = time.perf_counter()
        self.line.set_data(self.iterations, drawable(self.costs))
        self.caption.set_text(caption)
        if self.curve:
            self.curve.set_data(*self.fit.at(theta))
        if redrawn := self._make_room() or self.backdrop is None:
            self.canvas.draw()
        else:
            self.canvas.restore_region(self.backdrop)  # type: ignore[attr-defined]
            self._paint()
            self.canvas.blit()
        self.canvas.flush_events()
        return 0.0 if redrawn else time.perf_counter() - began

    def freeze(self) -> None:
        """Make it an ordinary figure, which can be zoomed and saved."""
        for artist in self.moving:
            artist.set_animated(False)
        self.moving = []

    def _make_room(self) -> bool:
        """Widen the axes generously if the line has left them, and say whether it had."""
        axes, costs = self.axes, drawable(self.costs)
        costs = costs[costs == costs]
        if not len(costs):
            return False
        (bottom, top), low, high = axes.get_ylim(), costs.min(), costs.max()
        logarithmic = axes.get_yscale() == "log"
        inside = (bottom <= low or (logarithmic and low == 0)) and high <= top
        if self.backdrop and inside and self.iterations[-1] <= axes.get_xlim()[1]:
            return False
        axes.set_xlim(0, max(100, 30 * self.iterations[-1]))
        if low > 0 and not logarithmic:
            with styled():
                use_log_scale(axes, "y")
            axes.set_ylabel("cost J(θ) (log scale)")
        elif low < 0 and logarithmic:
            axes.set(yscale="linear", ylabel="cost J(θ)")
        if axes.get_yscale() == "log":
            low = costs[costs > 0].min()
            room = max(3, (high / low) ** 0.5)  # growing with the range keeps redraws few
            axes.set_ylim(low / room, high * (room if high == costs[-1] > costs[0] else 1.5))
        else:
            axes.set_ylim(padded(costs, 0.3))
        return True

    def _keep_backdrop(self, _: object) -> None:
        if self.moving:
            self.backdrop = self.canvas.copy_from_bbox(self.figure.bbox)  # type: ignore[attr-defined]
            self._paint()

    def _paint(self) -> None:
        for artist in self.moving:
            self.figure.draw_artist(artist)


@attrs.frozen(kw_only=True)
class LiveWindow:
    """A window with the falling cost and, for one input, the moving curve.

    It closes with the fit unless `--show` is given. With no display the fit goes on without it.

    Attributes:
        interval: The least time between frames, in seconds.
        title: The heading, in place of the window's own.
    """

    interval: float = attrs.field(default=0.1, validator=options.positive)
    title: str | None = attrs.field(default=None, validator=options.optional(options.text))

    @gradfit.hookimpl
    def on_start(self, problem: Problem) -> Screen | None:
        with_curve = DescentAnimation().applies(problem)
        size, title = (11.0 if with_curve else 7.0, 4.6), self.title or "Cost against iteration"
        screen = open_window("live", size, lambda it: Screen(it, problem, with_curve, title))
        if screen is None:
            problem.note(NO_WINDOW)
        return screen

    @gradfit.hookimpl
    def on_iteration(self, state: State, run: Screen | None) -> None:
        if run is None:
            return
        if state.iteration >= run.next_kept:
            run.iterations.append(state.iteration)
            run.costs.append(state.cost)
            run.next_kept = state.iteration * KEPT_SPACING
        if time.perf_counter() < run.next_frame:
            return
        try:
            took = run.show(state.theta, f"iteration {state.iteration:,} · cost {state.cost:.6g}")
        except Exception as error:  # a lost display must not abort the fit
            run.problem.note(f"The live window stopped following the fit: {error}")
            run.give_up()
        else:
            pause = max(self.interval, WORK_PER_FRAME * took)
            run.next_frame = max(run.next_frame, time.perf_counter() + pause)

    @gradfit.hookimpl
    def on_finish(self, result: Result, output: Output, run: Screen | None) -> None:
        if run and output.show and run.next_frame < math.inf:
            run.iterations, run.costs = list(result.history.iteration), list(result.history.cost)
            run.freeze()
            run.backdrop = None
            run.show(result.theta, f"{ending(result)} · cost {result.cost:.6g}")

    @gradfit.hookimpl
    def on_close(self, run: Screen | None) -> None:
        if run and run.moving:
            from matplotlib import pyplot

            pyplot.close(run.figure)
