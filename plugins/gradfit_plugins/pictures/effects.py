"""Each column's effect on the prediction, with its interval."""

import functools
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from gradfit import Problem, Result
from gradfit.drawing import (
    COLORS,
    DASHES,
    GREY,
    MARKERS,
    Axes,
    as_label,
    drawable,
    ending,
    target_label,
)
from gradfit.inference import ResultTable
from gradfit_plugins.features.columns import Names, as_names
from gradfit_plugins.pictures.diagnostics import SHOWN_CLASSES, IntervalPicture
from gradfit_plugins.pictures.points import class_labels, mark_date_axis

PANELS, SHOWN_LEVELS, SEPARATE_LINES = 9, 20, 5


@attrs.frozen(kw_only=True)
class EffectPlot(IntervalPicture):
    """The prediction across each column's values, with the other terms at their averages.

    A column that interacts with a small category gets a line for each of that category's levels.

    Attributes:
        columns: Which to show. Left out, up to nine, less categories of over 20 levels.
    """

    default_file = "effects.png"
    size = (8.0, 6.0)

    columns: Names = attrs.field(default=None, converter=as_names)

    def check(self, problem: Problem) -> None:
        if len(problem.classes or ()) > SHOWN_CLASSES:
            raise self.refusal(f"can tell at most {SHOWN_CLASSES} classes apart.")
        widths = _widths(problem)
        if absent := [name for name in self.columns or () if name not in widths]:
            raise self.refusal(f"finds no column {absent[0]!r} among the fit's reported terms.")
        if not self.columns and min(widths.values(), default=SHOWN_LEVELS) >= SHOWN_LEVELS:
            raise self.refusal(f"needs a number, or a category of up to {SHOWN_LEVELS} levels.")

    def fill(self, figure: Any, result: Result) -> None:
        names, count = list(self.columns or _most_influential(result)), len(_widths(result.problem))
        remarks = [ending(result), f"{len(names)} of {count:,} columns" * (len(names) < count)]
        curves, averaged, categories = {}, False, _small_categories(result)

        @functools.cache
        def curves_at(*held: tuple[str, str]) -> dict[str, ResultTable]:
            return result.effect_curves(
                names, at=dict(held), level=self.level, errors=self.errors, lags=self.lags
            )

        if result.status not in ("diverged", "unbounded"):
            curves = curves_at()
            lows = [_lines(curve)[:, 1] for curve in curves.values()]
            known = any(np.isfinite(low).any() for low in lows)
            remarks.append(f"{self.level * 100:g}% intervals" if known else "no intervals")
            if result.redundant.any() and any(np.isnan(low).any() for low in lows):
                remarks.append("arbitrary where there is no interval, as columns are redundant")
        across = math.ceil(math.sqrt(len(names)))
        grid, first = figure.add_gridspec(math.ceil(len(names) / across), across), None
        for at, (name, curve) in enumerate(curves.items()):
            axes = figure.add_subplot(grid[at], sharey=first)
            first = first or axes
            lines = dict(zip(class_labels(result.problem), _lines(curve), strict=False))
            interacting = _interacting(result, name)
            by = next((c for c in categories if c.name in interacting and len(lines) == 1), None)
            if by:
                lines = {k: _lines(curves_at((by.name, k))[name])[0] for k in by.levels}
            averaged |= len(interacting) > bool(by)
            _draw_curve(axes, result, name, curve, lines, 40 // across)
            if by:
                _name_levels(axes, by.name, by.levels)
            axes.tick_params(labelsize=9, labelleft=at % across == 0)
        target = as_label(result.problem.target_name, 28)
        if first and len(result.classes or ()) > 2:
            keys = first.get_legend_handles_labels()
            figure.legend(*keys, title=target, loc="outside right center", frameon=False)
        label = "probability" if len(result.classes or ()) > 2 else target_label(result.problem)
        figure.supylabel(label, fontsize=12)
        figure.suptitle(
            self.title or f"Each column's effect on {target}", fontsize=15, x=0.02, ha="left"
        )
        shift = result.model.encoding.shift
        middle = "geometric mean" if shift and shift.kind == "exposure" else "average"
        remarks += [
            f"{shift.kind} at its {middle}" if shift else "",
            "other terms at their averages",
        ]
        remarks.append("interactions averaged" * averaged)
        figure.supxlabel(" · ".join(filter(None, remarks)), color=GREY, fontsize=10, wrap=True)


def _widths(problem: Problem) -> dict[str, int]:
    """How many inputs each column has, absorbed ones aside."""
    absorbed = {feature.category for feature in problem.design.features if feature.absorbed}
    return Counter(
        f.category or f.name for f in problem.design.inputs if (f.category or "") not in absorbed
    )


def _most_influential(result: Result) -> list[str]:
    """The columns to plot, in the fit's order. Any used only in transformed terms rank first."""
    problem, sizes = result.problem, dict[str, float]()
    theta = result.model.coefficients[int(problem.design.intercept) :]
    moves = np.abs(theta * problem.spread).reshape(len(theta), -1).max(axis=1)
    for feature, move in zip(problem.design.features, moves, strict=True):
        name = feature.category or feature.name
        sizes[name] = max(move, sizes.get(name, 0))
    names = [name for name, width in _widths(problem).items() if width < SHOWN_LEVELS]
    best = set(sorted(names, key=lambda name: -sizes.get(name, math.inf))[:PANELS])
    return [name for name in names if name in best]


def _interacting(result: Result, name: str) -> set[str]:
    """The columns that a column interacts with."""
    reported = result.problem.design.features[: result.problem.layout.slopes.stop]
    return {other for f in reported if name in f.columns for other in f.columns} - {name}


def _small_categories(result: Result) -> list[Any]:
    """The categories whose levels can each have a line."""
    inputs = result.model.encoding.inputs
    counts = Counter(column.name for column in inputs)  # `at=` cannot set one read in two ways
    small = (c for c in inputs if 1 < len(c.levels) <= SEPARATE_LINES and not c.absorbed)
    return [column for column in small if counts[column.name] == 1]


def _name_levels(axes: Axes, category: str, levels: Sequence[str]) -> None:
    labels, title = [as_label(level, 14) for level in levels], as_label(category, 14)
    axes.legend(list(axes.lines), labels, title=title, fontsize=9, title_fontsize=9, framealpha=0.5)


def _lines(curve: ResultTable) -> Any:
    """For each class, or the one target: the predictions, and their low and high ends."""
    return drawable(np.array([*curve.columns.values()])).reshape(-1, 3, len(curve))


def _draw_curve(
    axes: Axes, result: Result, name: str, curve: ResultTable, lines: dict[str, Any], room: int
) -> None:
    """`room` is how many letters fit under the panel."""
    column = next(column for column in result.model.encoding.inputs if column.name == name)
    separate = bool(column.levels) or len(curve) == 2
    x = np.arange(len(curve)) if separate else np.array(curve.names)
    for k, (label, (value, low, high)) in enumerate(lines.items()):
        color = COLORS[k % len(COLORS)]
        if separate:
            beside = x + 0.5 * (k - (len(lines) - 1) / 2) / len(lines)
            axes.vlines(beside, low, high, color=color, linewidth=2)
            axes.plot(beside, value, MARKERS[k % len(MARKERS)], color=color, label=label)
        else:
            axes.fill_between(x, low, high, color=color, alpha=0.2, linewidth=0)
            axes.plot(x, value, color=color, linestyle=DASHES[k % len(DASHES)], label=label)
    axes.set_xlabel(as_label(name, room + 8), fontsize=11)
    if separate:
        labels = [as_label(v if column.levels else f"{v:g}", 14) for v in curve.names]
        crowded = len(labels) * max(map(len, labels)) > 1.9 * room
        axes.set_xticks(x, labels, rotation=90 * crowded)
        axes.set_xlim(-0.5, len(x) - 0.5)
    elif column.kind == "date":
        mark_date_axis(axes.xaxis)
