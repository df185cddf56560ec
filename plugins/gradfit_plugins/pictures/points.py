"""The rows that pictures show as points, and what they need of a problem's inputs."""

from typing import Any

import numpy as np

from gradfit import Array, Block, Cost, Problem, Result
from gradfit.display import first_few
from gradfit.drawing import Axes, Picture, as_labels, drawable

# More points than this hide each other, and only slow the picture down.
SHOWN_ROWS = 4_000


def require_inputs(picture: Picture, problem: Problem, count: int) -> None:
    """Refuse a problem that does not have exactly this many inputs to put on axes."""
    inputs = problem.design.inputs
    names = list(dict.fromkeys(feature.category or feature.name for feature in inputs))
    if len(names) != count:
        listed = f" ({first_few(names, 5)})" * bool(names)
        raise picture.refusal(
            f"needs {['one input', 'two inputs'][count - 1]}, and this fit has {len(names)}"
            f"{listed}. coefficient_plot and cost_history_plot work for any number."
        )
    for feature in inputs:
        if feature.category:
            raise picture.refusal(f"needs numeric inputs, and {feature.category} is a category.")


def require_no_offset(picture: Picture, problem: Problem) -> None:
    if problem.inputs.sample(1).offset is not None:
        raise picture.refusal(
            "cannot draw a fit with an offset, which moves each row's prediction."
        )


def input_labels(problem: Problem) -> list[str]:
    return as_labels(feature.name for feature in problem.design.inputs)


def mark_dates(result: Result, *axis_of_each_input: Any) -> None:
    """Label with dates the axis of any input that holds them, as days since 1970."""
    for axis, column in zip(axis_of_each_input, result.model.encoding.inputs, strict=False):
        if column.kind == "date":
            mark_date_axis(axis)


def mark_date_axis(axis: Any) -> None:
    from matplotlib import dates

    if dates.get_epoch().startswith("1970-01-01"):  # type: ignore[no-untyped-call]
        locator = dates.AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
        axis.set_major_locator(locator)
        axis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]


def class_labels(problem: Problem) -> list[str]:
    return as_labels(problem.classes or (0, 1), 24)


def sampling_remark(problem: Problem, block: Block) -> str:
    shown, count = len(block.y), problem.inputs.count
    return f"{shown:,} of {count:,} rows" if shown < count else ""


def fitted(result: Result, inputs: Any, offset: Array | None = None) -> Array:
    """The fit's means, or probabilities, for encoded inputs: an array or a `Matrix`."""
    return drawable(result.model.cost.mean(result.model.linear(inputs, offset)))


def spreads_with_mean(cost: Cost) -> bool:
    """Whether it is a likelihood, like Poisson's, in which a number's variance follows its mean."""
    hooks = {"inverse_link", "pointwise_deviance"}
    return cost.traits.target == "number" and hooks <= cost.plugin.hooks


def scatter(
    axes: Axes, block: Block, *coordinates: Array, rows: Any = slice(None), **look: Any
) -> None:
    """Smaller and fainter points the more the block has, and larger ones for more weight."""
    crowding = max(len(block.y) / 150, 1)
    size: Any = max(34 / crowding**0.5, 7)
    if block.weight is not None:
        size *= np.clip(block.weight / block.weight.mean(), 0.15, 12)[rows]
    look |= {"s": size, "alpha": max(0.85 / crowding**0.3, 0.3)}
    look["linewidths"] = 1.5 * (look.get("marker") in ("x", "+"))  # these markers have no fill
    axes.scatter(*(values[rows] for values in coordinates), **look)
