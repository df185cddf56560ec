"""The page's static parts: the data points, and the cost's contours or curve."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gradfit.core.values import Array
from gradfit.drawing import CostSlice, as_label, drawable, padded, target_label
from gradfit.fitting.fit import Fit

SHOWN_ROWS, CURVE_POINTS = 200, 80


def data_panel(best: Fit) -> dict[str, Any]:
    """The points, and what the page needs to place the fitted values at any θ.

    With one numeric input they form a curve. Otherwise each row's is set against its target.
    """
    problem, design = best.problem, best.problem.design
    block = problem.inputs.sample(SHOWN_ROWS)
    x, label = block.x, target_label(problem)
    has_curve = len(design.inputs) == 1 and not design.inputs[0].category and block.offset is None
    if has_curve:
        x = np.linspace(*padded(x, 0.02), CURVE_POINTS)[:, None]
    features = np.column_stack([np.ones((len(x), int(design.intercept))), design(x)])
    z = features @ best.theta + (0 if block.offset is None else block.offset)
    link = None
    if "inverse_link" in problem.cost.plugin:  # the page interpolates in this table
        near_zero = np.sinh(np.linspace(-6, 6, 801))
        table = np.union1d(near_zero, np.linspace(*padded(z, 1), 201))
        link = [table, drawable(problem.cost.mean(table))]
    dated = has_curve and best.model.encoding.inputs[0].kind == "date"
    return {
        "x": block.x[:, 0] if has_curve else None,
        "y": block.y,
        "curveX": x[:, 0] if has_curve else None,
        "bestZ": z,
        "features": features,
        "link": link,
        "limits": [padded(x if has_curve else block.y, 0.05), padded(block.y, 0.2)],
        "labels": [as_label(design.inputs[0].name, 30) + " (days since 1970)" * dated, label]
        if has_curve
        else [f"fitted {label}", f"observed {as_label(problem.target_name, 24)}"],
    }


def cost_panel(best: Fit, shown: Sequence[int], starts: Sequence[Array]) -> dict[str, Any]:
    """J over the shown coefficients, as lines: contours of two, or the curve of one."""
    from contourpy import contour_generator

    cost_slice = CostSlice(best, shown)
    centre = best.theta[shown]
    # Room on both sides of the optimum, for the steps that overshoot it.
    paths = [
        np.array([start[shown], 1.6 * centre - 0.6 * start[shown], centre]) for start in starts
    ]
    limits, labels = cost_slice.limits(paths), cost_slice.labels
    if len(shown) == 1:
        theta = np.linspace(*limits[0], 201)
        cost = cost_slice(theta[:, None])
        lines: Any = [np.column_stack([theta, cost])]
        limits, labels = [*limits, padded(cost)], [*labels, "cost J(θ)"]
    else:
        x, y, height, levels = cost_slice.contours(paths, limits)
        generator = contour_generator(x, y, height)
        lines = [line for level in levels for line in generator.lines(level)]
        if (outline := cost_slice.outline(limits)) is not None:
            lines.append(outline)
    return {"lines": lines, "limits": limits, "labels": labels, "shown": shown}
