"""The data with the fitted curve, surface or decision boundary."""

from typing import Any

import attrs
import numpy as np

from gradfit import Array, Block, Problem, Result, options
from gradfit.drawing import (
    COLORS,
    GREY,
    MARKERS,
    Axes,
    Picture,
    add_legend,
    as_label,
    drawable,
    has_diverged,
    padded,
    target_label,
)
from gradfit.numerics import Dense, affine
from gradfit_plugins.pictures.points import (
    SHOWN_ROWS,
    class_labels,
    fitted,
    input_labels,
    mark_dates,
    require_inputs,
    require_no_offset,
    sampling_remark,
    scatter,
)

POINT_MARKERS = ("o", "x", "+", "s", "^", ".")
LEGEND_PLACES = ("best", "upper left", "upper right", "lower left", "lower right")
EARLY_STEPS = 6
MANY_CLASSES = ("classes", "ordered")


def _is_color(value: object) -> bool:
    if value in COLORS:
        return True
    from matplotlib.colors import is_color_like

    return isinstance(value, str) and is_color_like(value)


color = options.requiring(_is_color, "a colour such as 'red' or '#0072B2'")


class Curve:
    """The data of a one-input fit, on axes with fixed limits, and its curve at any θ."""

    def __init__(self, axes: Axes, problem: Problem, **look: Any) -> None:
        self.problem, self.block = problem, problem.inputs.sample(SHOWN_ROWS)
        x, y = self.block.x[:, 0], self.block.y
        self.x = np.linspace(x.min(), x.max(), 400)[:, None]
        self._features = Dense(problem.design(self.x))
        scatter(axes, self.block, x, y, **{"color": COLORS[0], **look})
        if problem.held_out:
            held = problem.held_out.inputs.sample(SHOWN_ROWS // 4)
            scatter(axes, held, held.x[:, 0], held.y, color=COLORS[2], marker="^", label="held out")
            x, y = np.concatenate([x, held.x[:, 0]]), np.concatenate([y, held.y])
        axes.set(xlim=padded(x), ylim=padded(y, 0.08), xlabel=input_labels(problem)[0])
        axes.set_ylabel(target_label(problem))

    def at(self, theta: Array) -> tuple[Array, Array]:
        cost, coefficients = self.problem.split(theta)
        return self.x, drawable(cost.mean(affine(self._features, coefficients)))


def require_one_curve(picture: Picture, problem: Problem) -> None:
    require_inputs(picture, problem, 1)
    if problem.cost.traits.target in MANY_CLASSES:
        raise picture.refusal("cannot draw more than two classes. Try roc_plot.")


@attrs.frozen(kw_only=True)
class FitPlot(Picture):
    """The data and the fitted curve, for one input.

    Attributes:
        marker: The points' shape: `o`, `x`, `+`, `s`, `^` or `.`.
        point_color: A colour's name or hex code.
        line_color: The same, for the curve.
        point_label: The points' name in the legend.
        line_label: The curve's name in the legend.
        legend: `best`, `upper left`, `upper right`, `lower left` or `lower right`.
    """

    default_file = "fit.png"

    marker: str = attrs.field(default="o", validator=options.one_of(*POINT_MARKERS))
    point_color: str = attrs.field(default=COLORS[0], validator=color)
    line_color: str = attrs.field(default=COLORS[1], validator=color)
    point_label: str = attrs.field(default="data", validator=options.text)
    line_label: str = attrs.field(default="fit", validator=options.text)
    legend: str = attrs.field(default="best", validator=options.one_of(*LEGEND_PLACES))

    def check(self, problem: Problem) -> None:
        require_one_curve(self, problem)

    def draw(self, axes: Axes, result: Result) -> None:
        problem = result.problem
        look = {"color": self.point_color, "marker": self.marker, "label": self.point_label}
        curve = Curve(axes, problem, **look)
        block, line = curve.block, {"color": self.line_color, "label": self.line_label}
        if block.offset is not None:  # each row has its own curve, so show its own fitted value
            values = fitted(result, block.x, block.offset)
            scatter(axes, block, block.x[:, 0], values, marker="+", **line)
        elif has_diverged(result):  # the last curve is far out of sight
            for step, theta in enumerate(result.history.theta[:EARLY_STEPS]):
                label = "first steps, faintest first" if step == 1 else None
                fade = (step + 1) / EARLY_STEPS
                axes.plot(*curve.at(theta), color=self.line_color, alpha=fade, lw=1.5, label=label)
            low, high = axes.get_ylim()
            axes.set_ylim(2 * low - high, 2 * high - low)
        else:
            axes.plot(curve.x, fitted(result, curve.x), lw=2.6, **line)  # type: ignore[arg-type]
        mark_dates(result, axes.xaxis)
        title = f"{as_label(problem.target_name, 28)} against {input_labels(problem)[0]}"
        self.head(axes, result, title, sampling_remark(problem, block))
        add_legend(axes, loc=self.legend)


def _plane(block: Block, steps: int, margin: float) -> tuple[Array, Array, Array]:
    """A grid over two inputs, and the same points as rows."""
    a, b = np.meshgrid(*(np.linspace(*padded(column, margin), steps) for column in block.x.T))
    return a, b, np.column_stack([a.ravel(), b.ravel()])


def tidy_3d(axes: Any, labels: list[str]) -> None:
    for axis, label in zip((axes.xaxis, axes.yaxis, axes.zaxis), labels, strict=True):
        axis.set_label_text(label, fontsize=12)
        axis.labelpad = 9
        axis.set_pane_color("#FAFAFA")
        axis.get_major_locator().set_params(nbins=5)
    axes.tick_params(labelsize=10)
    axes.set_box_aspect((4, 4, 2.7), zoom=0.98)


@attrs.frozen(kw_only=True)
class FittedSurfacePlot(Picture):
    """The data and the fitted plane or surface in 3-D, for two inputs."""

    default_file = "fitted-surface.png"
    projection = "3d"
    size = (8.0, 6.4)

    def check(self, problem: Problem) -> None:
        require_inputs(self, problem, 2)
        require_no_offset(self, problem)
        if problem.cost.traits.target in MANY_CLASSES:
            raise self.refusal("cannot draw more than two classes. Try boundary_plot.")

    def draw(self, axes: Any, result: Result) -> None:
        problem = result.problem
        block = problem.inputs.sample(SHOWN_ROWS // 2)
        a, b, grid = _plane(block, 31, 0)
        height = fitted(result, grid).reshape(a.shape)
        low, high = padded(block.y)
        height[~(np.abs(height - (low + high) / 2) < 1.5 * (high - low))] = np.nan
        # Layers are stacked by hand, since matplotlib puts a whole surface before or behind.
        axes.computed_zorder = False
        above = ~(block.y < fitted(result, block.x))
        for side, layer, label in [(~above, 1, "data below"), (above, 3, "data above")]:
            look = {"color": COLORS[0 if layer == 3 else 5], "zorder": layer, "depthshade": False}
            scatter(axes, block, *block.x.T, block.y, rows=side, label=label, **look)
        if np.isfinite(height).any():
            mesh = {"rstride": 2, "cstride": 2, "edgecolor": COLORS[1], "linewidth": 0.4}
            axes.plot_surface(
                a, b, height, color=COLORS[4], alpha=0.35, shade=False, zorder=2, **mesh
            )
            axes.view_init(22, _looking_uphill(height))
        axes.set_zlim(padded([*block.y, *height.ravel()]))
        tidy_3d(axes, [*input_labels(problem), target_label(problem)])
        mark_dates(result, axes.xaxis, axes.yaxis)
        title = f"The fitted surface for {as_label(problem.target_name, 28)}"
        self.head(axes, result, title, sampling_remark(problem, block))
        add_legend(axes, loc="upper left")


def _looking_uphill(height: Array) -> float:
    """The azimuth from beside the lowest corner, where the surface faces the viewer."""
    corners = {-125: height[0, 0], -55: height[0, -1], 125: height[-1, 0], 55: height[-1, -1]}
    return min(corners, key=lambda azimuth: np.nan_to_num(corners[azimuth], nan=np.inf))


@attrs.frozen(kw_only=True)
class BoundaryPlot(Picture):
    """A classifier's regions and the boundary between them, for two inputs."""

    default_file = "boundary.png"
    size = (8.0, 5.6)

    def check(self, problem: Problem) -> None:
        if problem.cost.traits.target == "number":
            raise self.refusal("needs a classifier. For a numeric target, try fitted_surface_plot.")
        require_inputs(self, problem, 2)
        require_no_offset(self, problem)

    def draw(self, axes: Axes, result: Result) -> None:
        problem = result.problem
        block = problem.inputs.sample(SHOWN_ROWS)
        a, b, grid = _plane(block, 160, 0.06)
        chance = fitted(result, grid)
        chance = np.column_stack([1 - chance, chance]) if chance.ndim == 1 else chance
        labels = class_labels(problem)
        for number, label in enumerate(labels):
            shade = COLORS[number % len(COLORS)]
            rival = np.delete(chance, number, axis=1).max(axis=1)
            lead = np.log((chance[:, number] + 1e-300) / (rival + 1e-300)).reshape(a.shape)
            if (lead > 0).any():
                axes.contourf(a, b, lead, [0, 1e3], colors=[shade], alpha=0.13)
                if (lead < 0).any():
                    axes.contour(a, b, lead, [0], colors="black", linewidths=1.8)
            look = {"color": shade, "marker": MARKERS[number % len(MARKERS)], "zorder": 3}
            scatter(axes, block, *block.x.T, rows=np.rint(block.y) == number, label=label, **look)
        dashed = ""
        if len(labels) == 2 and (chance[:, 1] < 0.25).any() and (chance[:, 1] > 0.75).any():
            second = chance[:, 1].reshape(a.shape)
            axes.contour(a, b, second, [0.25, 0.75], colors=GREY, linewidths=0.9, linestyles="--")
            dashed = "dashed at 25% and 75%"
        axes.grid(False)
        names = input_labels(problem)
        axes.set(xlim=a[0, [0, -1]], ylim=b[[0, -1], 0], xlabel=names[0], ylabel=names[1])
        mark_dates(result, axes.xaxis, axes.yaxis)
        shares = "each row marked by its commoner outcome" * bool((block.y % 1).any())
        remarks = dashed, shares, sampling_remark(problem, block)
        self.head(axes, result, "The decision boundary", *remarks)
        if len(labels) <= 12:
            title = as_label(problem.target_name, 20)
            add_legend(axes, title=title, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
