"""The first steps' arithmetic, written out."""

from typing import Any

import attrs
import numpy as np

import gradfit
from gradfit import Array, Plugin, Problem, State, options
from gradfit.display import aligned, first_few, number
from gradfit_plugins.rules.batches import MiniBatch

# Limits on what is printed. The means always cover every row.
MOST_ROWS, MOST_COLUMNS, MOST_COEFFICIENTS = 12, 2, 12
WIDTH = 88
# A cost's own parameter enters θ as a number that is unbounded, and 0 at the start.
_COORDINATES = {
    "positive": "log({} / its start)",
    "real": "relative change in {}",
    "cuts": "log(gap in {} / its start)",
}
# The problem, what to say if steps use batches, and the first states with their tables.
_Run = tuple[Problem, str, list[tuple[State, list[str]]]]


@attrs.frozen
class WorkedSteps:
    """Print the first steps' arithmetic, row by row, in a terminal or a notebook.

    Attributes:
        steps: How many steps to write out.
    """

    steps: int = attrs.field(default=3, validator=options.whole(1, 1000))

    @gradfit.hookimpl
    def on_start(self, problem: Problem, runs: dict[Plugin, Any]) -> _Run:
        batches = ""
        if any("prepare_step" in plugin for plugin in runs):
            batches = "The rule stepped by the gradient of one batch, and not by this one."
        elif problem.rule and isinstance(problem.rule.instance, MiniBatch):
            batches = "This step is a pass over the batches, each with a gradient of its own."
        return problem, batches, []

    @gradfit.hookimpl
    def on_iteration(self, state: State, run: _Run) -> None:
        problem, batches, states = run
        if len(states) > self.steps:
            return
        # Made at once, since a cost such as Huber's may change before the next step.
        rows = _rows(problem, state.theta, MOST_COLUMNS)
        states.append((state, rows if len(rows[0]) <= WIDTH else _rows(problem, state.theta, 1)))
        if len(states) > 1:
            from rich.console import Console

            text = "\n".join(_worked(problem, *states[-2], state, batches))
            # A stream that cannot encode θ, such as a pipe on Windows, must not abort the fit.
            console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
            console.print(text.encode(console.encoding, "replace").decode(console.encoding) + "\n")


def _worked(
    problem: Problem, before: State, rows: list[str], after: State, batches: str
) -> list[str]:
    start = first_few(map(number, before.theta.flat), MOST_COEFFICIENTS)
    return [
        f"Step {after.iteration}, from θ = ({start})",
        "",
        *rows,
        *[f"  {batches}"] * bool(batches),
        "",
        *_update(problem, before, after, bool(batches)),
        "",
        f"  The cost goes from {number(before.cost)} to {number(after.cost)}.",
    ]


def _rows(problem: Problem, theta: Array, most: int) -> list[str]:
    """Each row's share of the cost and of the gradient, and their means."""
    rows, first, names = problem.rows, int(problem.design.intercept), problem.design.names
    block = rows.sample(MOST_ROWS)
    cost, coefficients = problem.split(theta)
    z = gradfit.linear(block, coefficients)
    (loss, slope), prediction = cost(z, block.y, block.side), cost.mean(z)
    _, mean_loss, gradient, *_ = attrs.evolve(problem, penalties=()).evaluate(theta)
    few = block.matrix.columns(np.arange(min(most, block.matrix.shape[1]))).toarray()
    inputs = list(zip(names[first:], few.T, gradient[first:], strict=False))

    # Each column is a heading, its values and their mean.
    columns: list[tuple[str, Any, Any]] = [(name, x, None) for name, x, _ in inputs]
    given = {"weight": block.weight, "offset": block.offset, "y": block.y}
    columns += [(name, values, None) for name, values in given.items() if values is not None]
    if problem.cost.traits.target in ("classes", "ordered"):  # the cost sees only their numbers
        columns[-1] = "y", [str((problem.classes or ())[int(at)]) for at in block.y], None
    shares, remark = [], "The mean loss is the cost"
    if z.ndim == 1:
        columns += [("z", z, None)] * (not np.array_equal(z, prediction))
        single = prediction.ndim == 1  # ordered classes have a probability each
        columns += [("prediction", prediction, None)] * single
        word = "error" if single and np.allclose(slope, prediction - block.y, 1e-9, 0) else "slope"
        shares.append((word, slope, gradient[0] if first else None))
        shares += [(f"{word} × {name}", slope * x, mean) for name, x, mean in inputs]
        meaning = "prediction − y" if word == "error" else "the loss's derivative"
        remark = f"The {word} is {meaning}.\n  {remark}, and the other means are its gradient"
    columns += [("loss", loss, mean_loss), *shares]

    table = [["row", *(heading for heading, _, _ in columns)]]
    for i, row in enumerate(block.numbers):
        table.append([f"{row + 1:,}", *(_cell(values[i]) for _, values, _ in columns)])
    label = "mean" if block.weight is None else "weighted mean"
    label += f" of {rows.count:,}" * (rows.count > len(block.y))
    table.append([label, *(number(mean) for _, _, mean in columns)])
    head, *body, foot = _aligned(table)
    rule = "  " + "-" * (len(head) - 2)
    remark += ", before the penalty." if problem.penalties else "."
    if problem.penalties:
        _, value, _, grad, *_ = problem.penalise(theta, 0.0, np.zeros(theta.shape))
        remark += f"\n  The penalty adds {number(value)} to the cost"
        listed = first_few(map(number, grad.flat), MOST_COEFFICIENTS)
        remark += f", and ({listed}) to the gradient." if grad.any() else "."
    return [head, rule, *body, rule, foot, "", f"  {remark}"]


def _update(problem: Problem, before: State, after: State, batched: bool) -> list[str]:
    names = problem.design.names
    if before.theta.ndim == 2:
        names = [f"{name} [{label!r}]" for name in names for label in problem.classes or ()]
    names = names + [
        _COORDINATES[own.kind].format(name)
        for name, own in problem.parameters.items()
        for _ in range(own.size)
    ]
    old, gradient, new = before.theta.ravel(), before.smooth_gradient.ravel(), after.theta.ravel()
    # The rate is read from the step itself, so that it is right under any schedule.
    rate = (old - new) @ gradient / (gradient @ gradient)
    plain = rate > 0 and np.allclose(old - new, rate * gradient, 1e-6, 0)
    cells: list[tuple[Any, ...]]
    # With one coefficient any step is a multiple of the gradient, and a batch's may be too.
    if plain and (
        (len(old) > 1 and not batched) or np.isclose(rate, problem.rule_traits.learning_rate or 0)
    ):
        table = [["", "θ", "−", "rate", "×", "gradient", "=", "new θ"]]
        cells = [(o, "−", rate, "×", g, "=", n) for o, g, n in zip(old, gradient, new, strict=True)]
    else:
        table = [["", "gradient", "θ", "+", "the rule's step", "=", "new θ"]]
        cells = [(g, o, "+", n - o, "=", n) for o, g, n in zip(old, gradient, new, strict=True)]
    for name, row in zip(names[:MOST_COEFFICIENTS], cells, strict=False):
        table.append([name, *map(_cell, row)])
    more = len(old) - len(table) + 1
    units = dict.fromkeys(feature.unit for feature in problem.design.features if feature.unit)
    remarks = [f"  θ is per {unit} of a rescaled column." for unit in units]
    if problem.penalties and not problem.penalty.smooth_only:
        remarks.append("  A nonsmooth penalty is not in the gradient. It acts on the step itself.")
    return _aligned(table) + [f"  and {more:,} more"] * (more > 0) + remarks


def _cell(value: Any) -> str:
    return value if isinstance(value, str) else number(value)


def _aligned(table: list[list[str]]) -> list[str]:
    return [f"  {line}" for line in aligned(table)]
