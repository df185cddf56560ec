"""The one picture that overlays a sweep's runs."""

import numbers
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gradfit.core.output import Output
from gradfit.drawing.files import render, write_whole
from gradfit.drawing.history import DASHES, draw_costs
from gradfit.drawing.landscape import Landscape
from gradfit.drawing.paths import draw_contours, draw_curve, draw_path
from gradfit.drawing.picture import show
from gradfit.drawing.style import (
    COLORS,
    GREY,
    MARKERS,
    add_legend,
    drawable,
    head,
    new_figure,
    styled,
    use_log_scale,
)
from gradfit.numerics import loss_hessian, penalty_hessian, scales_at

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from gradfit.api.result import Result

SIZE = (13.0, 6.0)
LEGEND_ENTRIES = 12


class SweepRun(NamedTuple):
    """One run of a sweep. `settings` holds the options that were swept, by their short names."""

    settings: Mapping[str, Any]
    result: "Result"
    training_error: float | None = None
    held_out_error: float | None = None


def write_sweep_picture(
    runs: Sequence[SweepRun], output: Output, title: str | None = None, file: str = "sweep.png"
) -> Path:
    """Write `sweep_figure` to the output folder, and show it if the output asks for that."""
    path = output.path(file)
    write_whole(path, render(sweep_figure(runs, title), path.suffix))
    output.files.append(path)
    if output.show:
        show(path.stem, SIZE, lambda figure: _fill(figure, runs, title))
    return path


def sweep_figure(runs: Sequence[SweepRun], title: str | None = None) -> "Figure":
    """Errors if rows were held out; otherwise costs, beside the stable limit or the paths."""
    with styled():
        figure = new_figure(SIZE)
        _fill(figure, runs, title)
    return figure


def _fill(figure: "Figure", runs: Sequence[SweepRun], title: str | None) -> None:
    if title:
        figure.suptitle(title, fontsize=17)
    if any(run.held_out_error is not None for run in runs):
        _draw_errors(figure.subplots(1, 2, sharey=True), runs)
        return
    best = min(runs, key=lambda run: np.nan_to_num(run.result.cost, nan=np.inf)).result
    shared = all(_same_objective(run.result, best) for run in runs)
    limit = _stable_limit(runs, best) if shared else None
    lowest = None
    if limit:
        left, right = figure.subplots(1, 2)
        _draw_rates(right, runs, limit)
    elif shared and best.theta.shape in ((1,), (2,)):
        left, right = figure.subplots(1, 2)
        _draw_paths(right, runs, best)
        lowest = best.cost if best.status == "converged" else None
    else:
        figure.set_size_inches(9, SIZE[1])
        left = figure.subplots()
    labels = [_describe(run.settings) + _fate(run.result) for run in runs]
    draw_costs(left, [run.result.history for run in runs], labels, lowest=lowest)
    start = max(run.result.history.cost[0] for run in runs)
    if left.get_yscale() == "log" and left.get_ylim()[1] > 1e3 * start:
        left.set_ylim(left.dataLim.minposy / 2, 1e3 * start)
    head(left, "Cost against iteration")
    _legend_if_legible(left, len(runs), loc="upper center", bbox_to_anchor=(0.5, -0.15), ncols=2)


def _describe(settings: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{name.replace('_', ' ')} {value:g}" if _is_number(value) else str(value)
        for name, value in settings.items()
    )


def _fate(result: "Result") -> str:
    return "" if result.status == "converged" else f" ({result.status})"


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def _legend_if_legible(axes: "Axes", entries: int, **place: Any) -> None:
    if entries <= LEGEND_ENTRIES:
        add_legend(axes, handlelength=3, **place)


def _same_objective(result: "Result", best: "Result") -> bool:
    if result.names != best.names or result.theta.shape != best.theta.shape:
        return False
    probes = (best.history.theta[0] + 1, best.theta)
    own, other = [[r.problem.evaluate(theta).cost for theta in probes] for r in (result, best)]
    return bool(np.allclose(own, other, rtol=1e-9, atol=0, equal_nan=True))


def _stable_limit(runs: Sequence[SweepRun], best: "Result") -> float | None:
    """The largest stable learning rate, if the runs are of one fixed-rate rule at several rates."""
    traits = [run.result.problem.rule_traits for run in runs]
    problem, stability = best.problem, traits[0].stability
    one_rule = all(list(run.settings) == ["learning_rate"] for run in runs)
    if stability is None or not one_rule or not problem.smooth:
        return None
    if problem.absolute_penalty is not None:
        return None
    # Unless the cost is quadratic, its curvature sets a limit only at the optimum.
    if not problem.cost.traits.quadratic and best.status != "converged":
        return None
    theta = best.history.theta[np.nanargmin(best.history.cost)]
    hessian = loss_hessian(problem, theta, scales_at(problem, theta).width)
    if problem.penalties:
        hessian += penalty_hessian(problem, theta)
    return stability / float(np.linalg.eigvalsh(hessian)[-1])


def _draw_rates(axes: "Axes", runs: Sequence[SweepRun], limit: float) -> None:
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


def _draw_paths(axes: "Axes", runs: Sequence[SweepRun], best: "Result") -> None:
    landscape = Landscape(best, range(best.theta.size))
    paths = [landscape.path(run.result.history) for run in runs]
    if best.theta.size == 1:
        draw_curve(axes, landscape, paths, color="#B0B0B0")
        paths = [landscape.lifted(path) for path in paths]
    else:
        draw_contours(axes, landscape, paths)
    for number, path in enumerate(paths):
        look = {"color": COLORS[number % len(COLORS)], "marker": MARKERS[number % len(MARKERS)]}
        draw_path(axes, path, None, linewidth=1.2, zorder=3 - number / len(paths) / 2, **look)
    head(axes, "The paths to the lowest cost", *landscape.remarks)


def _draw_errors(panels: Sequence["Axes"], runs: Sequence[SweepRun]) -> None:
    """Along the numeric setting with most values, with a line for each value of the others."""
    names = list(runs[0].settings)
    numeric = [name for name in names if all(_is_number(r.settings[name]) for r in runs)]
    along = max(numeric or names, key=lambda name: len({str(r.settings[name]) for r in runs}))
    lines: dict[str, list[SweepRun]] = {}
    for run in sorted(runs, key=lambda run: run.settings[along]) if numeric else runs:
        others = {name: value for name, value in run.settings.items() if name != along}
        lines.setdefault(_describe(others), []).append(run)

    def place(run: SweepRun) -> Any:
        return run.settings[along] if numeric else str(run.settings[along])

    def errors(among: Sequence[SweepRun], kind: str) -> Any:
        return drawable([getattr(run, kind) for run in among])

    for axes, kind in zip(panels, ("training_error", "held_out_error"), strict=True):
        for number, (label, line) in enumerate(lines.items()):
            axes.plot(
                [place(run) for run in line],
                errors(line, kind),
                marker=MARKERS[number % len(MARKERS)],
                linestyle=DASHES[number % len(DASHES)],
                label=label or None,
            )
        axes.set_xlabel(along.replace("_", " "))
        values = [place(run) for run in runs]
        if (
            numeric
            and min(values) >= 0
            and max(values) > 50 * min(filter(None, values), default=np.inf)
        ):
            use_log_scale(axes, "x")
            if not min(values):
                axes.set_xscale("symlog", linthresh=min(filter(None, values)))
                axes.set_xticks(sorted(set(values)), [f"{v:g}" for v in sorted(set(values))])
        elif all(isinstance(value, int) for value in values):
            axes.locator_params(axis="x", integer=True)
    training, held_out = panels
    held = errors(runs, "held_out_error")
    both = np.concatenate([errors(runs, "training_error"), held])
    logarithmic = np.nanmax(both, initial=0) > 10 * np.nanmin(both, initial=np.inf) > 0
    if logarithmic:
        use_log_scale(training, "y")
    training.set_ylabel("error" + " (log scale)" * bool(logarithmic))
    head(training, "On the training rows")
    _legend_if_legible(training, len(lines))
    head(held_out, "On held-out rows")
    if np.isfinite(held).any():
        winner = runs[int(np.nanargmin(held))]
        ring = {"markersize": 17, "markerfacecolor": "none", "markeredgewidth": 1.8}
        label = f"lowest: {_describe(winner.settings)}"
        held_out.plot(place(winner), np.nanmin(held), "ko", label=label, **ring)  # type: ignore[arg-type]
        held_out.legend(handles=held_out.lines[-1:], markerscale=0.7)
