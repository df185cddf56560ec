"""An animated GIF of the descent."""

import base64
import io
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from gradfit import Problem, Result, options
from gradfit.drawing import (
    COLORS,
    CostSlice,
    Figure,
    Picture,
    draw_contours,
    draw_costs,
    drawable,
    ending,
    head,
    new_figure,
    padded,
    settings,
    styled,
)
from gradfit_plugins.pictures.fitted import Curve, require_one_curve
from gradfit_plugins.pictures.points import mark_dates, require_no_offset

DOTS_PER_INCH = 80
# In milliseconds: all frames together, the longest for one, and the pause on the last.
PLAYING_TIME, SLOWEST_FRAME, LAST_FRAME = 6_000, 700, 2_000


@attrs.frozen(kw_only=True)
class DescentAnimation(Picture):
    """A GIF of the curve settling on the data while the path descends, for one input.

    Two coefficients descend the contours of J. Any other number descend the cost's history.

    Attributes:
        file: A .gif name in the output folder.
        frames: How many steps to show at most. Early steps, where most happens, get more frames.
    """

    default_file = "descent.gif"
    suffixes = (".gif",)
    size = (12.0, 5.0)
    shows_steps = True

    frames: int = attrs.field(default=60, validator=options.whole(2, 500))

    def check(self, problem: Problem) -> None:
        require_one_curve(self, problem)
        require_no_offset(self, problem)

    def fill(self, figure: Figure, result: Result) -> None:
        """A still of the last frame."""
        _, move_to, last = self._set_up(figure, result)
        move_to(last)

    def figure(self, result: Any, ax: Any = None) -> Figure:
        figure = super().figure(result, ax)

        def playing() -> str:
            encoded = base64.b64encode(self.content(result, ".gif")).decode()
            return f'<img alt="The descent, step by step" src="data:image/gif;base64,{encoded}">'

        if ax is None:  # a notebook prefers this to the still
            vars(figure)["_repr_html_"] = playing
        return figure

    def content(self, result: Any, suffix: str) -> bytes:
        from matplotlib.backends.backend_agg import FigureCanvasAgg
        from PIL import Image

        with styled():
            figure = new_figure(self.size)
            figure.set_dpi(DOTS_PER_INCH)
            canvas: Any = FigureCanvasAgg(figure)
            moving, move_to, last = self._set_up(figure, result)
            for artist in moving:
                artist.set_animated(True)
            canvas.draw()
            backdrop = canvas.copy_from_bbox(figure.bbox)

            def frame(step: int) -> Image.Image:
                canvas.restore_region(backdrop)
                move_to(step)
                for artist in moving:
                    figure.draw_artist(artist)
                return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")

            # One palette for all frames stops flicker, and lets each store only what changed.
            palette = frame(last).quantize(255)
            first, *others = [
                frame(step).quantize(palette=palette, dither=Image.Dither.NONE)
                for step in self._shown_steps(result.history.iteration[: last + 1])
            ]
        # Pillow matches colours only roughly, which would leave the page a little grey.
        colors, paper = first.getpalette() or [], 3 * int(np.asarray(first)[0, 0])
        colors[paper : paper + 3] = 255, 255, 255
        for image in (first, *others):
            image.putpalette(colors)
        pause = min(max(PLAYING_TIME // (len(others) + 1), 20), SLOWEST_FRAME)
        buffer, pauses = io.BytesIO(), [pause] * len(others) + [LAST_FRAME]
        timing = pauses if others else LAST_FRAME
        first.save(buffer, "GIF", save_all=True, append_images=others, duration=timing, loop=0)
        return buffer.getvalue()

    def _shown_steps(self, iteration: np.ndarray) -> list[int]:
        if len(iteration) <= self.frames:
            return list(range(len(iteration)))
        wanted = np.geomspace(iteration[0] + 4, iteration[-1] + 4, self.frames).round() - 4
        return sorted(set(np.searchsorted(iteration, wanted).tolist()))

    def _set_up(self, figure: Any, result: Result) -> tuple[list[Any], Callable[[int], None], int]:
        """Draw the background. Return the moving artists, their updater and the last step."""
        problem, history = result.problem, result.history
        iteration, cost, theta = history.iteration, history.cost, history.theta
        left, right = (half.subplots() for half in figure.subfigures(1, 2))
        fit = Curve(left, problem)
        mark_dates(result, left.xaxis)
        early = np.concatenate([fit.at(step)[1] for step in theta[:3]])
        low, high = left.get_ylim()
        left.set_ylim(padded([low, high, *early.clip(2 * low - high, 2 * high - low)], 0.02))
        if problem.shape == (2,) and not problem.parameters:
            cost_slice = CostSlice(result, [0, 1])
            path = cost_slice.path(history)
            draw_contours(right, cost_slice, [path])
        else:
            path = np.column_stack([iteration, drawable(cost)])
            draw_costs(right, [history])
            right.lines[0].set_alpha(0.3)
            right.set(xlim=right.get_xlim(), ylim=right.get_ylim())
        head(left, self.title or "The fit", "iteration")
        head(right, "The descent", ending(result), second_line=settings(result))
        (curve,) = left.plot([], [], color=COLORS[1], linewidth=2.8)
        (trail,) = right.plot([], [], color=COLORS[1], linewidth=1.8)
        (ball,) = right.plot([], [], "o", color=COLORS[1], markersize=10, markeredgecolor="black")
        caption = left.texts[-1]

        def move_to(step: int) -> None:
            curve.set_data(*fit.at(theta[step]))
            trail.set_data(*path[: step + 1].T)
            ball.set_data(*path[step : step + 1].T)
            caption.set_text(f"iteration {iteration[step]:,} · cost {cost[step]:.6g}")

        # Early stopping goes back to an earlier θ, and that is the one to end on.
        kept = np.flatnonzero((theta == result.state.theta).reshape(len(theta), -1).all(axis=1))
        return [curve, trail, ball, caption], move_to, kept[-1] if len(kept) else len(path) - 1
