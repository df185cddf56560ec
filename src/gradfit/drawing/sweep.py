"""The one picture that overlays a sweep's runs."""

import numbers
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from gradfit.drawing.cost_slice import CostSlice
from gradfit.drawing.history import draw_costs
from gradfit.drawing.labels import as_label, as_labels
from gradfit.drawing.paths import draw_contours, draw_curve, draw_path
from gradfit.drawing.picture import Picture
from gradfit.drawing.style import COLORS, GREY, Axes, add_legend, drawable, head, use_log_scale
from gradfit.fitting.fit import Fit
from gradfit.numerics import stable_limit

ONE_PANEL = (8.0, 6.0)
LEGEND_ENTRIES = 12
KINDS = ("held-out rows", "training rows")


class SweepRun(NamedTuple):
    """One run of a sweep. `settings` holds the options that were swept, by their short names."""

    settings: Mapping[str, Any]
    result: Fit
    training_error: float | None = None
    held_out_error: float | None = None


@attrs.frozen(kw_only=True)
class SweepPicture(Picture):
    """Plots held-out errors if any, or else costs beside the stability limit or the paths.

    It always draws all of `runs`, and ignores the result that it is passed.
    """

    default_file = "sweep.png"
    size = (13.0, 6.4)

    runs: Sequence[SweepRun]

    def fill(self, figure: Any, result: Fit) -> None:
        _fill(figure, self.runs, self.title)


def _fill(figure: Any, runs: Sequence[SweepRun], title: str | None) -> None:
    # Each panel keeps to its own half, so that the picture can be cut in two for a narrow page.
    if title:
        figure.suptitle(textwrap.fill(as_label(title, 160), 46), fontsize=17, x=0.008, ha="left")
    if any(run.held_out_error is not None for run in runs):
        figure.set_size_inches(ONE_PANEL)
        draw_errors(figure.subplots(), runs)
        return
    best = min(runs, key=lambda run: np.nan_to_num(run.result.cost, nan=np.inf)).result
    shared = all(_same_objective(run.result, best) for run in runs)
    limit, optimum = None, best.state.theta if best.status == "converged" else None
    if shared and all(list(run.settings) == ["learning_rate"] for run in runs):
        limit = stable_limit(best.problem, lambda: optimum)
    left: Any = figure
    lowest = None
    if limit:
        left, right = figure.subfigures(1, 2)
        _draw_rates(right.subplots(), runs, limit)
    elif shared and best.problem.shape in ((1,), (2,)) and not best.parameters:
        left, right = figure.subfigures(1, 2)
        cost_slice = CostSlice(best, range(best.problem.shape[0]))
        _draw_paths(right.subplots(), runs, cost_slice)
        lowest = None if cost_slice.lowest is None else cost_slice.floor
    else:
        figure.set_size_inches(ONE_PANEL)
    axes = left.subplots()
    labels = [_describe(run.settings) + _status_suffix(run.result) for run in runs]
    draw_costs(axes, [run.result.history for run in runs], labels, lowest=lowest)
    start = max(run.result.history.cost[0] for run in runs) - (lowest or 0)
    if axes.get_yscale() == "log" and axes.get_ylim()[1] > 1e3 * start > 0:
        axes.set_ylim(max(axes.get_ylim()[0], axes.dataLim.minposy / 2), 1e3 * start)
    head(axes, "Cost against iteration", "each line ends where its run did")
    if len(runs) <= LEGEND_ENTRIES:
        labels = as_labels(labels, 60)
        columns = 2 if len(runs) > 2 and max(map(len, labels)) <= 28 else 1
        look = {"ncols": columns, "handlelength": 3, "frameon": False}
        left.legend(axes.lines, labels, loc="outside lower left", **look)


def _describe(settings: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{name.replace('_', ' ')} {value:g}" if _is_number(value) else str(value)
        for name, value in settings.items()
    )


def _status_suffix(result: Fit) -> str:
    return "" if result.status == "converged" else f" ({result.status})"


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def _same_objective(result: Fit, best: Fit) -> bool:
    if result.names != best.names or result.problem.shape != best.problem.shape:
        return False
    probes = (np.ones(best.problem.shape), best.state.theta)
    own, other = [[r.problem.evaluate(theta).cost for theta in probes] for r in (result, best)]
    return bool(np.allclose(own, other, rtol=1e-9, atol=0, equal_nan=True))


def _draw_rates(axes: Axes, runs: Sequence[SweepRun], limit: float) -> None:
    rates = [run.settings["learning_rate"] for run in runs]
    for number, (rate, run) in enumerate(zip(rates, runs, strict=True)):
        status, steps = run.result.status, max(run.result.iterations, 1)
        marker = {"converged": "o", "diverged": "X"}.get(status, "^")
        axes.plot(rate, steps, marker, markersize=12, color=COLORS[number % len(COLORS)])
        if len(runs) <= LEGEND_ENTRIES:
            side, shift = ("left", 11) if rate > limit else ("right", -11)
            place = (rate, steps), (shift, 0)
            axes.annotate(status, *place, textcoords="offset points", ha=side, va="center")
    use_log_scale(axes, "x")
    use_log_scale(axes, "y")
    low, high = min(*rates, limit), max(*rates, limit)
    room = max(high / low, 10) ** 0.3
    axes.axvspan(limit, high * room, color=GREY, alpha=0.1, linewidth=0)
    axes.axvline(
        limit, color="black", linestyle="--", linewidth=1.5, label=f"stable limit {limit:.4g}"
    )
    axes.margins(y=0.18)
    axes.set_xlim(low / room, high * room)
    axes.set(xlabel="learning rate (log scale)", ylabel="iterations run (log scale)")
    head(axes, "How each rate ends")
    add_legend(axes, loc="lower left")


def _draw_paths(axes: Axes, runs: Sequence[SweepRun], cost_slice: CostSlice) -> None:
    paths = [cost_slice.path(run.result.history) for run in runs]
    if len(cost_slice.chosen) == 1:
        draw_curve(axes, cost_slice, paths, color="#B0B0B0")
        paths = [cost_slice.lifted(path) for path in paths]
    else:
        draw_contours(axes, cost_slice, paths)
    dots = set()
    for number, (run, path) in enumerate(zip(runs, paths, strict=True)):
        look = {"color": COLORS[number % len(COLORS)], "zorder": 3 - number / len(paths) / 2}
        dots.add(draw_path(axes, path, run.result.history, linewidth=1.2, markersize=4, **look))
    dotted = (
        "a dot on each step" if dots == {"steps"} else "short steps have a dot every 10 or more"
    )
    head(axes, "The paths to the lowest cost", dotted, *cost_slice.remarks)


def draw_errors(axes: Axes, runs: Sequence[SweepRun]) -> None:
    """Training and held-out error against the numeric setting that has the most values.

    Each value of the other settings gets its own colour. The lowest held-out error is ringed.
    """
    names = list(runs[0].settings)
    numeric = [name for name in names if all(_is_number(r.settings[name]) for r in runs)]
    along = max(numeric or names, key=lambda name: len({str(r.settings[name]) for r in runs}))
    runs = sorted(runs, key=lambda run: run.settings[along]) if numeric else runs
    places = np.array([r.settings[along] if numeric else str(r.settings[along]) for r in runs])
    training, held_out = drawable([(run.training_error, run.held_out_error) for run in runs]).T
    groups = [_describe({k: v for k, v in run.settings.items() if k != along}) for run in runs]
    for number, group in enumerate(dict.fromkeys(groups)):
        own, color = np.array(groups) == group, COLORS[number % len(COLORS)]
        held_label, training_label = (", ".join(filter(None, [group, kind])) for kind in KINDS)
        axes.plot(places[own], held_out[own], "o-", color=color, label=held_label)
        axes.plot(places[own], training[own], "o--", color=color, mfc="w", label=training_label)
    if np.isfinite(held_out).any():
        at = int(np.nanargmin(held_out))
        label = f"lowest: {_describe(runs[at].settings)}"
        axes.plot(places[at], held_out[at], "ko", ms=15, mfc="none", mew=1.8, label=label)
    smallest = min(filter(None, places), default=np.inf) if numeric else 0
    if smallest > 0 and places.max() > 50 * smallest:
        use_log_scale(axes, "x")
        if not places.all():
            axes.set_xscale("symlog", linthresh=smallest)
            axes.set_xticks(np.unique(places), [f"{place:g}" for place in np.unique(places)])
    elif places.dtype.kind == "i":
        axes.locator_params(axis="x", integer=True)
    both = np.concatenate([training, held_out])
    logarithmic = bool(np.nanmax(both, initial=0) > 10 * np.nanmin(both, initial=np.inf) > 0)
    if logarithmic:
        use_log_scale(axes, "y")
    axes.set(xlabel=along.replace("_", " "), ylabel="error" + " (log scale)" * logarithmic)
    if len(axes.lines) <= LEGEND_ENTRIES + 1:
        add_legend(axes, handlelength=3, markerscale=0.8)
