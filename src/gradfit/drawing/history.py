"""Cost against iteration, for one run or several."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from gradfit.drawing.style import COLORS, Axes, drawable, use_log_scale
from gradfit.fitting.history import History

Scale = Literal["auto", "linear", "log"]
DASHES = ("-", "--", "-.", ":")
# Each step of a run this short gets its own dot. A longer run has one where it ends.
DOTTED_STEPS = 40
# The cost above the minimum is drawn down to this fraction of its initial value.
SMALLEST_SHARE = 1e-8


def draw_costs(
    axes: Axes,
    histories: Sequence[History],
    labels: Sequence[str] = (),
    scale: Scale = "auto",
    lowest: float | None = None,
) -> None:
    """A line for each history. `auto` uses log scales where linear ones would hide the descent.

    Given the `lowest` cost, the lines show the excess over it, and so the rate of convergence.
    """
    runs = [(history.iteration, drawable(history.cost)) for history in histories]
    if lowest is not None:
        runs = [(iteration, cost - lowest) for iteration, cost in runs]
    for number, (iteration, cost) in enumerate(runs):
        axes.plot(
            iteration,
            cost,
            color=COLORS[number % len(COLORS)],
            linestyle=DASHES[number % len(DASHES)],
            marker="o",
            markevery=None if len(cost) <= DOTTED_STEPS else [-1],
            markersize=5,
            linewidth=2.2 if len(runs) == 1 else 1.8,
            label=labels[number] if labels else None,
        )
    costs = np.concatenate([cost[np.isfinite(cost)] for _, cost in runs])
    positive = costs[costs > 0]
    never_negative = lowest is not None or costs.min(initial=0) >= 0
    spans_decades = len(positive) and never_negative and positive.max() > 20 * positive.min()
    log_cost = len(positive) > 0 and (scale == "log" or (scale == "auto" and spans_decades))
    if log_cost:
        use_log_scale(axes, "y")
        if lowest is not None:  # a run that gets nearer leaves through the bottom of the picture
            least = SMALLEST_SHARE * max(cost[0] for _, cost in runs)
            axes.set_ylim(max(least, positive.min() / 2), positive.max() * 2)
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
    name = "cost J(θ)" if lowest is None else "cost above the lowest"
    axes.set_ylabel(name + " (log scale)" * bool(log_cost))


def _settles_at(iteration: np.ndarray, height: np.ndarray) -> float:
    """The iteration by which the line has made nine tenths of its rise or fall."""
    iteration, height = iteration[np.isfinite(height)], height[np.isfinite(height)]
    if not len(height):
        return np.inf
    return float(iteration[np.argmax(abs(height - height[0]) >= 0.9 * abs(height[-1] - height[0]))])
