"""The types and shapes of hooks, from their specs, for the pages that explain them."""

import inspect
import re
from collections.abc import Sequence

from gradfit.core.hooks import HOOK_GROUPS, hook_names
from website.markup import table

SPECS = {name: getattr(group, name) for group in HOOK_GROUPS.values() for name in hook_names(group)}
ROW_OF_A_HOOK = re.compile(r"\| `(\w+)\(")
PER_CLASS = ", with a last axis of `classes` for a cost over classes"
# Annotations cannot hold shapes. An argument has the same one in every hook that takes it.
SHAPES = {
    "x": "`(rows, columns)`",
    "matrix": "a `gradfit.Matrix`, `(rows, columns)`",
    "y": "`(rows,)`",
    "z": "`(rows,)`" + PER_CLASS,
    "weight": "`(rows,)`",
    "index": "`(rows,)`",
    "step": "the shape of `theta`",
    "parameters": "a dict by name, each entry a number or a vector",
    "gradients": "a `gradfit.inference.Gradients`",
    "options": "a `gradfit.tables.ReadOptions`",
    "side": "each column is `(rows,)`",
    "theta": "`(coefficients,)`" + PER_CLASS,
    "spread": "`(coefficients,)`, or `(coefficients, 1)` for a cost over classes",
    "state": "`state.theta` and `state.gradient` have `problem.shape`",
}
RETURNED = {
    "map_features": "`(rows, new columns)`",
    "pointwise_cost": "the loss is `(rows,)`, and the slope has the shape of `z`. A parameter's "
    "slopes are `(rows,)`, or `(rows, entries)` for a vector",
    "pointwise_curvature": "`(rows,)`, or `(rows, classes, classes)`",
    "inverse_link": "the shape of `z`",
    "invalid_targets": "`(rows,)`",
    "pointwise_deviance": "`(rows,)`",
    "pointwise_information": "`(rows,)`",
    "pointwise_log_likelihood": "`(rows,)`",
    "target_quantile": "`(rows,)`",
    "smooth_penalty": "a number, and a gradient of the shape of `theta`",
    "absolute_penalty": "the shape of `spread`",
    "proximal_step": "the shape of `theta`",
    "row_penalty": "a number, and a gradient of the shape of `theta`",
    "gradient_variance": "`(k, k)` for the k columns of a block's `matrix`, or a number, or text",
    "read_file": "a `gradfit.tables.Source`, or None",
    "take_step": "`problem.shape`",
    "hold_out": "`(rows,)`",
}


def signatures_for(lines: Sequence[str]) -> str:
    """A section for the hooks that begin rows of this page's tables, or nothing if none does."""
    found = (match[1] for line in lines if (match := ROW_OF_A_HOOK.match(line)))
    hooks = [name for name in dict.fromkeys(found) if name in SPECS]
    if not hooks:
        return ""
    arguments = {name for hook in hooks for name in inspect.signature(SPECS[hook]).parameters}
    rows = [(f"`{name}`", shape) for name, shape in SHAPES.items() if name in arguments]
    rows += [(f"what `{hook}` returns", RETURNED[hook]) for hook in hooks if hook in RETURNED]
    code = "\n\n".join(map(_signature, hooks))
    return (
        "## Types and shapes\n\nA method takes only the arguments that it needs, by name. "
        f"`Array` is a numpy array of `float64`.\n\n```python\n{code}\n```\n\n"
        + table(["value", "shape"], rows)
    )


def _signature(hook: str) -> str:
    """As the spec's source has it, where `Array` is not spelt out as a long numpy type."""
    source = inspect.getsource(SPECS[hook])
    written = source[source.index("    def ") : source.index(':\n        """')]
    return re.sub(r'^    |"', "", written, flags=re.MULTILINE) + ": ..."
