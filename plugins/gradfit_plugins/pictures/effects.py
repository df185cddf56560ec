"""Each column's effect on the prediction, with its interval."""

import functools
import math
from collections import Counter, defaultdict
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
    as_labels,
    drawable,
    ending,
    target_label,
)
from gradfit.inference import ResultTable
from gradfit_plugins.features.columns import Names, as_names
from gradfit_plugins.pictures.diagnostics import SHOWN_CLASSES, IntervalPicture
from gradfit_plugins.pictures.points import class_labels, mark_date_axis

PANELS, SHOWN_LEVELS, SEPARATE_LINES, RANKED_ROWS = 9, 20, 5, 2_000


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
        plans, styles = {}, dict[str, int]()
        for name, curve in curves.items():
            lines = [*zip(class_labels(result.problem), _lines(curve), strict=False)]
            interacting = _interacting(result, name)
            by = next((c for c in categories if c.name in interacting and len(lines) == 1), None)
            if by:
                category = as_labels([by.name, *(c.name for c in categories)], 14)[0]
                labels = (f"{category}={level}" for level in as_labels(by.levels, 14))
                held = (_lines(curves_at((by.name, k))[name])[0] for k in by.levels)
                lines = [*zip(labels, held, strict=True)]
            averaged |= len(interacting) > bool(by)
            plans[name] = lines
            for label, _ in lines if len(lines) > 1 else ():
                styles.setdefault(label, len(styles))
        # How many letters fit under a panel, beside any legend.
        room = int(10 * figure.bbox.width / figure.dpi) - 10
        room -= max((len(label) + 8 for label in styles), default=0)
        titles = dict(zip(names, as_labels(names, 40 // across + 8), strict=True))
        for at, (name, curve) in enumerate(curves.items()):
            axes = figure.add_subplot(grid[at], sharey=first)
            first = first or axes
            _draw_curve(axes, result, name, curve, plans[name], styles, room // across)
            axes.set_xlabel(titles[name], fontsize=11)
            axes.tick_params(labelsize=9, labelleft=at % across == 0)
        target = as_label(result.problem.target_name, 28)
        if styles:
            drawn = [line for axes in figure.axes for line in axes.lines]
            keys = [tuple(line for line in drawn if line.get_label() == label) for label in styles]
            look = {"loc": "outside right center", "frameon": False, "fontsize": 10}
            title = target if len(result.classes or ()) > 2 else None
            figure.legend(keys, [*styles], title=title, **look)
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
    """The columns whose terms move z most, in the fit's order. Any with no known term is kept."""
    problem, (design, theta) = result.problem, result.model.centred
    names = [name for name, width in _widths(problem).items() if width < SHOWN_LEVELS]
    if len(names) <= PANELS:
        return names
    terms = defaultdict(list)
    for at, feature in enumerate(problem.design.features):
        for name in feature.columns or [feature.category or feature.name]:
            terms[name].append(at)
    slopes = theta[int(problem.design.intercept) :].reshape(len(problem.design.features), -1)
    alone = np.abs(slopes).max(axis=1) * problem.spread.ravel()
    block = problem.inputs.sample(RANKED_ROWS)
    sample = design(block.matrix)

    def size(name: str) -> float:
        if len(own := terms[name]) < 2:
            return float(alone[own[0]]) if own else math.inf
        # A level's own spread is exact, while the sample may miss a rare one.
        levels = [alone[at] for at in own if problem.design.features[at].category == name]
        # A column's powers can cancel each other, so they are added up first.
        z = sample.columns(np.array(own)).matvec(slopes[own])
        variance = np.average((z - np.average(z, 0, block.weight)) ** 2, 0, block.weight)
        return float(max([variance.max() ** 0.5, *levels]))

    best = set(sorted(names, key=size, reverse=True)[:PANELS])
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


def _lines(curve: ResultTable) -> Any:
    """For each class, or the one target: the predictions, and their low and high ends."""
    return drawable(np.array([*curve.columns.values()])).reshape(-1, 3, len(curve))


def _draw_curve(
    axes: Axes,
    result: Result,
    name: str,
    curve: ResultTable,
    lines: list[tuple[str, Any]],
    styles: dict[str, int],
    room: int,
) -> None:
    """`styles` numbers the lines in the legend. `room` is how many letters fit under the panel."""
    column = next(column for column in result.model.encoding.inputs if column.name == name)
    separate = bool(column.levels) or len(curve) == 2
    x = np.arange(len(curve)) if separate else np.array(curve.names)
    for k, (label, (value, low, high)) in enumerate(lines):
        style = styles.get(label, 0)
        color = COLORS[style % len(COLORS)] if label in styles or not styles else GREY
        if separate:
            beside = x + 0.5 * (k - (len(lines) - 1) / 2) / len(lines)
            axes.vlines(beside, low, high, color=color, linewidth=2)
            axes.plot(beside, value, MARKERS[style % len(MARKERS)], color=color, label=label)
        else:
            axes.fill_between(x, low, high, color=color, alpha=0.2, linewidth=0)
            axes.plot(x, value, color=color, linestyle=DASHES[style % len(DASHES)], label=label)
    if separate:
        labels = as_labels((v if column.levels else f"{v:g}" for v in curve.names), 14)
        crowded = len(labels) * (max(map(len, labels)) + 1) > 1.3 * room
        axes.set_xticks(x, labels, rotation=90 * crowded)
        axes.set_xlim(-0.5, len(x) - 0.5)
    elif column.kind == "date":
        mark_date_axis(axes.xaxis)
