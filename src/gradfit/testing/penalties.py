"""The check of a penalty."""

from typing import Any

import attrs
import numpy as np

from gradfit.core.penalty import Penalty
from gradfit.core.plugin import Plugin
from gradfit.core.values import Array
from gradfit.fitting.checks import check_gradient, check_penalty_at
from gradfit.testing import harness
from gradfit.testing.harness import read_only, require

# The sample's columns are multiplied by these, so the last is constant.
UNITS = (0.5, 1.0, 3.0, 0.0)


def check_penalty(plugin: object, x: Any = None, y: Any = None, cost: object = None) -> None:
    """Its gradient or proximal step must be that of its value, and its factors 0 or more.

    Args:
        x: Inputs of your own, for a penalty that names columns. Give `y` with them.
        cost: One that it needs. A `row_penalty` is tried on two classes, and others on numbers.
    """
    with harness.checking(plugin, "penalty") as hooks:
        if x is None:
            x, y = harness.sample(3)
            x, y = np.column_stack([x, y]) * UNITS, (y > 0 if "row_penalty" in hooks else y)
        costs = [] if cost is None else [cost]
        problem = harness.run(x, y, *costs).problem
        for classes in (0, 3):
            layout = attrs.evolve(problem.layout, classes=classes, parameters={})
            alone = Penalty([hooks], layout, lambda: problem.rows.moments.spread)
            alone.spread.setflags(write=False)
            _check_hooks(
                hooks, alone, read_only(np.random.default_rng(0).normal(size=layout.shape))
            )
        if "row_penalty" in hooks:
            units = 1 / np.where(problem.penalty.spread > 0, problem.penalty.spread, 1.0)
            theta = read_only(np.random.default_rng(0).normal(size=problem.shape) * units / 10)
            check_gradient(
                "row_penalty",
                lambda theta: (..., hooks.call("row_penalty", theta=theta, problem=problem)),
                theta,
                list(_axes(theta) * units),
            )
        rows = np.arange(len(y))
        result = harness.require_reusable(
            lambda seed: harness.run(x, y, *costs, plugin, sample_weight=1 + seed * (rows % 2))
        )
        require(result.status == "converged", f"a fit ended {result.status!r}: {result.message}")


def _check_hooks(hooks: Plugin, alone: Penalty, theta: Array) -> None:
    factor = 0.0 if alone.absolute is None else alone.absolute
    require(
        np.isfinite([alone.smooth(theta)[0], alone.smooth(0 * theta)[0]]).all(),
        "smooth_penalty must be finite, also at θ = 0 and for a constant column",
    )
    require(
        np.all(np.isfinite(factor) & (factor >= 0)),
        "absolute_penalty must be finite and 0 or more, also for a constant column",
    )
    sizes = (0.0, 0.01, 0.3, 1.0, 3.0, 100.0) if "proximal_step" in hooks else (1.0,)
    for seed, size in enumerate(sizes):
        step = 10 ** np.random.default_rng(seed).uniform(-2, 2, theta.shape)
        check_penalty_at(hooks, alone, read_only(size * theta), step, list(_axes(theta)))


def _axes(theta: Array) -> Array:
    return np.eye(theta.size).reshape(-1, *theta.shape)
