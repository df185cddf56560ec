"""Cost against iteration, for one run or several."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np

from gradfit.core.history import History
from gradfit.drawing.style import COLORS, drawable, use_log_scale

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Scale = Literal["auto", "linear", "log"]
DASHES = ("-", "--", "-.", ":")
# Each step of a run this short gets its own dot.
DOTTED_STEPS = 40


def draw_costs(
    axes: "Axes", histories: Sequence[History], labels: Sequence[str] = (), scale: Scale = "auto"
) -> None:
    """A line for each history. `auto` uses log scales where linear ones would hide the descent."""
    runs = [(history.iteration, drawable(history.cost)) for history in histories]
    for number, (iteration, cost) in enumerate(runs):
        axes.plot(
            iteration,
            cost,
            color=COLORS[number % len(COLORS)],
            linestyle=DASHES[number % len(DASHES)],
            marker="o" if len(cost) <= DOTTED_STEPS else None,
            markersize=5,
            label=labels[number] if labels else None,
        )
    costs = np.concatenate([cost[np.isfinite(cost)] for _, cost in runs])
    positive = costs[costs > 0]
    spans_decades = len(positive) and costs.min() >= 0 and positive.max() > 20 * positive.min()
    log_cost = len(positive) > 0 and (scale == "log" or (scale == "auto" and spans_decades))
    if log_cost:
        use_log_scale(axes, "y")
    last = max(int(iteration[-1]) for iteration, _ in runs)
    settled = min(_settles_at(i, np.log(cost) if log_cost else cost) for i, cost in runs)
    log_steps = scale == "auto" and last > 100 and settled < last / 12
    if log_steps:
        use_log_scale(axes, "x", from_zero=True)
        axes.set_xlim(-0.1, last * 1.3)
    else:
        axes.locator_params(axis="x", integer=True, min_n_ticks=1, nbins=7)
        axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.set_xlabel("iteration" + " (log scale)" * log_steps)
    axes.set_ylabel("cost J(θ)" + " (log scale)" * bool(log_cost))


def _settles_at(iteration: np.ndarray, height: np.ndarray) -> float:
    """The iteration by which the line has made nine tenths of its rise or fall."""
    iteration, height = iteration[np.isfinite(height)], height[np.isfinite(height)]
    if not len(height):
        return np.inf
    return float(iteration[np.argmax(abs(height - height[0]) >= 0.9 * abs(height[-1] - height[0]))])
