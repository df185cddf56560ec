"""A landscape as a curve or as contours, and the paths taken across it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gradfit.core.values import Array
from gradfit.drawing.landscape import Landscape
from gradfit.drawing.style import COLORS

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_curve(
    axes: "Axes",
    landscape: Landscape,
    paths: Sequence[Array],
    span: Sequence[float] | None = None,
    color: str = COLORS[0],
) -> None:
    """J over one coefficient, across `span` or around these paths, with its lowest point."""
    lowest = landscape.lowest
    mirrored = [] if lowest is None else [2 * lowest - path for path in paths]
    low, high = span or landscape.limits([*mirrored, *paths])[0]
    theta = np.linspace(low, high, 401)
    axes.plot(theta, landscape(theta[:, None]), color=color, label="J(θ)")
    axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
    if lowest is not None:
        draw_star(axes, [*lowest, landscape.floor], f"lowest at θ = {lowest[0]:.4g}")
    axes.set(xlabel=landscape.labels[0], ylabel="cost J(θ)")


def draw_star(axes: "Axes", point: Any, label: str = "lowest cost") -> None:
    """The mark of the lowest point, in two or three dimensions."""
    axes.plot(*point, "*", markersize=15, color="white", mec="black", label=label, zorder=4)


def draw_contours(axes: "Axes", landscape: Landscape, paths: Sequence[Array]) -> None:
    """Shaded contours of J around these paths, with the lowest point starred."""
    from matplotlib import colormaps, colors

    xlim, ylim = landscape.limits(paths)
    centre = paths[0][-1] if landscape.lowest is None else landscape.lowest
    # Rings that follow the valley keep contours smooth, however narrow it is.
    corners = np.array([[x, y] for x in xlim for y in ylim]) - centre
    outermost = 1.05 * np.linalg.norm(corners @ np.linalg.inv(landscape.whitening), axis=1).max()
    angle = np.linspace(0, 2 * np.pi, 97)
    ring = np.column_stack([np.cos(angle), np.sin(angle)]) @ landscape.whitening
    grid = centre + np.geomspace(2e-3, 1, 44)[:, None, None] * outermost * ring
    cost = landscape(grid)
    floor = min(landscape.floor, np.nanmin(cost))
    top = np.nanmax(landscape(corners + centre), initial=floor) - floor
    start = np.nanmax(landscape(np.array([path[0] for path in paths])), initial=floor) - floor
    if top := min(top, 30 * start) or top:
        # Each contour is twice as far above the lowest point as the last.
        levels = np.log(top) + np.log(2) * np.arange(-13, 0)
        height = np.log(np.maximum(np.nan_to_num(cost - floor, nan=1e200), 1e-9 * top))
        shades = colors.ListedColormap(colormaps["Blues"](np.linspace(0.5, 0.02, 14)))
        x, y = grid[..., 0], grid[..., 1]
        axes.set_facecolor(shades(0))
        bands = axes.contourf(x, y, height, levels, cmap=shades, extend="both")
        axes.contour(x, y, height, levels, colors="#4F7FA8", linewidths=0.6, linestyles="solid")
        bar = axes.figure.colorbar(bands, ax=axes, pad=0.01, aspect=28, ticks=levels[::-3])
        bar.set_ticklabels([f"{float(f'{value:.2g}'):g}" for value in np.exp(levels[::-3])])
        bar.set_label("cost above the lowest", fontsize=11)
        bar.outline.set_visible(False)
    if landscape.lowest is not None:
        draw_star(axes, landscape.lowest)
    axes.grid(False)
    axes.locator_params(nbins=6)
    axes.set(xlim=xlim, ylim=ylim, xlabel=landscape.labels[0], ylabel=landscape.labels[1])


def draw_path(axes: "Axes", path: Array, label: str | None = "steps", **look: Any) -> None:
    """A path in two or three dimensions, with a dot at each step that stands clear of the last."""
    if not len(path):
        return
    span = np.ptp(path, axis=0)
    steps = np.linalg.norm(np.diff(path, axis=0) / np.where(span > 0, span, 1), axis=1)
    _, clear = np.unique(np.cumsum([0, *steps]) // 0.035, return_index=True)
    look = {"color": COLORS[1], "marker": "o", "markersize": 4.5, "linewidth": 1.7, **look}
    axes.plot(*path.T, markevery=list(clear[:150]), label=label, **{"zorder": 3, **look})
    axes.plot(*path[:1].T, "o", color="white", markeredgecolor="black", markersize=8, zorder=5)
