"""A slice of the cost as a curve or as contours, and the paths taken across it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gradfit.core.values import Array
from gradfit.drawing.cost_slice import CostSlice
from gradfit.drawing.style import COLORS, Axes
from gradfit.fitting.history import History


def draw_curve(
    axes: Axes,
    cost_slice: CostSlice,
    paths: Sequence[Array],
    span: Sequence[float] | None = None,
    color: str = COLORS[0],
) -> None:
    """J over one coefficient, across `span` or around these paths, with its lowest point."""
    lowest = cost_slice.lowest
    mirrored = [] if lowest is None else [2 * lowest - path for path in paths]
    low, high = span or cost_slice.limits([*mirrored, *paths])[0]
    theta = np.linspace(low, high, 401)
    axes.plot(theta, cost_slice(theta[:, None]), color=color, label="J(θ)")
    axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
    if lowest is not None:
        draw_star(axes, [*lowest, cost_slice.floor], f"lowest at θ = {lowest[0]:.4g}")
    axes.set(xlabel=cost_slice.labels[0], ylabel="cost J(θ)")


def draw_star(axes: Axes, point: Any, label: str = "lowest cost") -> None:
    """The mark of the lowest point, in two or three dimensions."""
    axes.plot(*point, "*", markersize=15, color="white", mec="black", label=label, zorder=4)


def draw_contours(
    axes: Axes, cost_slice: CostSlice, paths: Sequence[Array], equal_axes: bool = False
) -> None:
    """Shaded contours of J around these paths, with the lowest point starred.

    Only with `equal_axes` does a step along the gradient look perpendicular to the contours.
    """
    from matplotlib import colormaps, colors, patches

    xlim, ylim = cost_slice.limits(paths)
    if equal_axes:
        width = max(np.ptp(xlim), 1.3 * np.ptp(ylim))
        xlim, ylim = (
            (np.mean(lim) - half, np.mean(lim) + half)
            for lim, half in ((xlim, width / 2), (ylim, width / 2.6))
        )
        axes.set_aspect("equal")
    x, y, height, levels = cost_slice.contours(paths, [xlim, ylim])
    if len(levels):
        shades = colors.ListedColormap(colormaps["Blues"](np.linspace(0.5, 0.02, 14)))
        axes.set_facecolor(shades(0))
        bands = axes.contourf(x, y, height, levels, cmap=shades, extend="both")
        lines = axes.contour(
            x, y, height, levels, colors="#4F7FA8", linewidths=0.6, linestyles="solid"
        )
        if (outline := cost_slice.outline([xlim, ylim])) is not None:
            allowed = patches.Polygon(outline, facecolor=shades(0), edgecolor="black", zorder=0.5)
            axes.add_patch(allowed)
            bands.set_clip_path(allowed)
            lines.set_clip_path(allowed)
            axes.set_facecolor("0.85")
            axes.plot([], [], "s", color="0.85", markersize=12, label="not allowed")
        bar = axes.figure.colorbar(bands, ax=axes, pad=0.01, aspect=28, ticks=levels[::-3])
        bar.set_ticklabels([f"{float(f'{value:.2g}'):g}" for value in np.exp(levels[::-3])])
        bar.set_label("cost above the lowest", fontsize=11)
        bar.outline.set_visible(False)
    if cost_slice.lowest is not None:
        draw_star(axes, cost_slice.lowest, cost_slice.lowest_label)
    axes.grid(False)
    axes.locator_params(nbins=6)
    axes.set(xlim=xlim, ylim=ylim, xlabel=cost_slice.labels[0], ylabel=cost_slice.labels[1])


def draw_path(axes: Axes, path: Array, history: History, **look: Any) -> str:
    """A path in two or three dimensions, with dots on its steps. Returns which steps have one.

    Where single steps are too short to see, every 10th, 100th or 1,000th has a dot. The gaps
    between the dots therefore always show how fast the descent moves.
    """
    if not len(path):
        return ""
    iteration, span = history.iteration[: len(path)], np.ptp(path, axis=0)
    longest = np.abs(np.diff(path, axis=0) / np.where(span > 0, span, 1)).max(initial=0)
    stride = next((n for n in (1, 10, 100) if n * longest > 0.02 or len(path) <= 50 * n), 1000)
    dotted = "steps" if stride == 1 else f"steps (a dot on every {stride:,}th)"
    look = {"color": COLORS[1], "marker": "o", "markersize": 4.5, "linewidth": 1.7, **look}
    dots = np.flatnonzero(iteration % stride == 0).tolist()
    axes.plot(*path.T, markevery=dots, **{"zorder": 3, "label": dotted, **look})
    axes.plot(*path[:1].T, "o", color="white", markeredgecolor="black", markersize=8, zorder=5)
    return dotted
