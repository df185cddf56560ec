"""The cost: against iteration, and as a curve, contours or a surface with the steps taken on it."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from gradfit import Problem, Result, options, registry
from gradfit.drawing import (
    Axes,
    CostSlice,
    Picture,
    add_legend,
    coefficient_numbers,
    draw_contours,
    draw_costs,
    draw_curve,
    draw_path,
    draw_star,
)
from gradfit_plugins.pictures.fitted import tidy_3d

# A wider model's path hardly shows in two coefficients, and is large to copy.
MAX_SLICED = 2_000


def _is_pair(value: Any, kind: Any) -> bool:
    return isinstance(value, list | tuple) and [isinstance(v, kind) for v in value] == [True, True]


span_of_theta = options.requiring(
    lambda value: _is_pair(value, int | float) and -1e100 < value[0] < value[1] < 1e100,
    "two numbers, the lower first",
)
two_names = options.requiring(lambda value: value is None or _is_pair(value, str), "two names")


@attrs.frozen(kw_only=True)
class CostHistoryPlot(Picture):
    """The cost against iteration.

    Attributes:
        scale: `linear`, `log` for the cost's axis, or `auto` for log scales where they help.
    """

    default_file = "cost-history.png"
    shows_steps = True

    scale: Any = attrs.field(default="auto", validator=options.one_of("auto", "linear", "log"))

    def draw(self, axes: Axes, result: Result) -> None:
        draw_costs(axes, [result.history], scale=self.scale)
        final = f"final cost {result.cost:.6g}"
        self.head(axes, result, "Cost against iteration", final)


@attrs.frozen(kw_only=True)
class CostCurvePlot(Picture):
    """The curve J(θ) of a model with one coefficient, with the steps taken on it.

    Attributes:
        span: The lowest and highest θ to draw. By default, enough to hold the steps.
    """

    default_file = "cost-curve.png"
    shows_steps = True

    span: Sequence[float] | None = attrs.field(
        default=None, validator=options.optional(span_of_theta)
    )

    def check(self, problem: Problem) -> None:
        if problem.shape != (1,):
            raise self.refusal(
                f"needs a model with one coefficient, and this one has {np.prod(problem.shape)}. "
                "Leave the intercept out, or try cost_contour_plot."
            )

    def draw(self, axes: Axes, result: Result) -> None:
        cost_slice = CostSlice(result, [0])
        path = cost_slice.path(result.history)
        draw_curve(axes, cost_slice, [path], self.span)
        draw_path(axes, cost_slice.lifted(path), result.history, markersize=6, linewidth=1.3)
        self.head(axes, result, "The cost curve", *cost_slice.remarks)
        add_legend(axes, loc="upper center")


@attrs.frozen(kw_only=True)
class TwoCoefficientPicture(Picture):
    """A picture of J over two coefficients.

    Attributes:
        coefficients: Their names; by default the first two. Others stay at their fitted values.
    """

    coefficients: Sequence[str] | None = attrs.field(default=None, validator=two_names)

    def check(self, problem: Problem) -> None:
        names = problem.design.names
        if len(problem.shape) > 1:
            raise self.refusal("cannot draw a cost with a column of θ for each class.")
        if len(names) > MAX_SLICED:
            raise self.refusal(f"takes at most {MAX_SLICED:,} coefficients. Try coefficient_plot.")
        if len(names) < 2:
            raise self.refusal(
                "needs two coefficients, and this model has one. Try cost_curve_plot."
            )
        coefficient_numbers(problem, self.coefficients, registry.name_of(self))

    def cost_slice(self, result: Result) -> CostSlice:
        return CostSlice(result, coefficient_numbers(result.problem, self.coefficients))


@attrs.frozen(kw_only=True)
class CostContourPlot(TwoCoefficientPicture):
    """The path of the descent on the contours of J over two coefficients.

    Attributes:
        equal_axes: Give both axes one scale, so that each step is perpendicular to its contour.
    """

    default_file = "cost-contour.png"
    shows_steps = True
    size = (8.0, 5.8)

    equal_axes: bool = attrs.field(default=False, validator=options.flag)

    def draw(self, axes: Axes, result: Result) -> None:
        cost_slice = self.cost_slice(result)
        path = cost_slice.path(result.history)
        draw_contours(axes, cost_slice, [path], self.equal_axes)
        draw_path(axes, path, result.history)
        self.head(axes, result, "The path on the contours of J", *cost_slice.remarks)
        add_legend(axes)


@attrs.frozen(kw_only=True)
class CostSurfacePlot(TwoCoefficientPicture):
    """The path of the descent on the 3-D surface of J over two coefficients."""

    default_file = "cost-surface.png"
    shows_steps = True
    projection = "3d"
    size = (8.0, 6.4)

    def draw(self, axes: Any, result: Result) -> None:
        from matplotlib.colors import PowerNorm

        cost_slice = self.cost_slice(result)
        path = cost_slice.path(result.history)
        limits = cost_slice.limits([path])
        a, b = np.meshgrid(*(np.linspace(*span, 45) for span in limits))
        cost = cost_slice(np.stack([a, b], axis=-1))
        lifted = cost_slice.lifted(path)
        axes.computed_zorder = False
        mesh = {"rstride": 1, "cstride": 1, "linewidth": 0.15, "edgecolor": "white"}
        axes.plot_surface(a, b, cost, cmap="viridis", norm=PowerNorm(0.4), alpha=0.6, **mesh)
        draw_path(axes, lifted, result.history, linewidth=2.2)
        if cost_slice.lowest is not None:
            draw_star(axes, [*cost_slice.lowest, cost_slice.floor], cost_slice.lowest_label)
        axes.view_init(30, _along_the_valley(cost_slice, limits))
        tidy_3d(axes, [*cost_slice.labels, "cost J(θ)"])
        self.head(axes, result, "The path on the surface of J", *cost_slice.remarks)
        add_legend(axes, loc="upper left")


def _along_the_valley(cost_slice: CostSlice, limits: list[tuple[float, float]]) -> float:
    """An azimuth nearly along the cost's flattest direction, so the minimum is not hidden."""
    moves = cost_slice.whitening / np.ptp(limits, axis=1)
    x, y = np.linalg.svd(moves)[2][0]
    along = np.degrees(np.arctan2(y, x)) % 180 - 180
    # Square on to a side of the box, the picture would lose its depth.
    return min((-155, -115, -65, -25), key=lambda azimuth: abs(abs(azimuth - along) - 20))
