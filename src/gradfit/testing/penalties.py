"""The check of a penalty."""

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from gradfit.core.penalty import Penalty
from gradfit.core.plugin import Plugin
from gradfit.core.problem import Problem
from gradfit.core.values import Array
from gradfit.testing import harness
from gradfit.testing.harness import close, read_only, require

WIDTH = 1e-6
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
            _check_row_penalty(hooks, problem)
        rows = np.arange(len(y))
        result = harness.require_reusable(
            lambda seed: harness.run(x, y, *costs, plugin, sample_weight=1 + seed * (rows % 2))
        )
        require(result.status == "converged", f"a fit ended {result.status!r}: {result.message}")


def _check_hooks(hooks: Plugin, alone: Penalty, theta: Array) -> None:
    if "smooth_penalty" in hooks:
        require(
            np.isfinite([alone.smooth(theta)[0], alone.smooth(0 * theta)[0]]).all(),
            "smooth_penalty must be finite, also at θ = 0 and for a constant column",
        )
        _check_gradient("smooth_penalty", alone.smooth, theta, np.ones(theta.shape))
    if (factor := alone.absolute) is not None:
        require(
            (np.isfinite(factor) & (factor >= 0)).all(),
            "absolute_penalty must be finite and 0 or more, also for a constant column",
        )
    if "proximal_step" in hooks and "penalty_value" in hooks:
        for seed, size in enumerate((0.0, 0.01, 0.3, 1.0, 3.0, 100.0)):
            _check_proximal_step(alone, size * theta, np.random.default_rng(seed))


def _check_row_penalty(hooks: Plugin, problem: Problem) -> None:
    def penalty(theta: Array) -> tuple[float, Array]:
        value, gradient = hooks.call("row_penalty", theta=theta, problem=problem)
        return value, gradient

    units = 1 / np.where(problem.penalty.spread > 0, problem.penalty.spread, 1.0)
    theta = np.random.default_rng(0).normal(size=problem.shape) * units / 10
    _check_gradient("row_penalty", penalty, theta, np.broadcast_to(units, theta.shape))


def _check_gradient(
    hook: str, penalty: Callable[[Array], tuple[float, Array]], theta: Array, units: Array
) -> None:
    nudges = WIDTH * np.eye(theta.size).reshape(-1, *theta.shape) * units
    above, below = ([penalty(read_only(theta + way * h))[0] for h in nudges] for way in (1, -1))
    found = np.subtract(above, below).reshape(theta.shape) / (2 * WIDTH)
    gradient = penalty(read_only(theta))[1]
    require(
        np.shape(gradient) == theta.shape and close(gradient * units, found, 1e-5),
        f"{hook} must return the gradient of its value, shaped like θ",
    )


def _check_proximal_step(alone: Penalty, theta: Array, random: "np.random.Generator") -> None:
    step = 10 ** random.uniform(-2, 2, theta.shape)

    def objective(point: Array) -> float:
        return alone.nonsmooth(point) + float(((point - theta) ** 2 / step).sum()) / 2

    end = alone.proximal_step(theta, step)
    lowest = objective(end)
    require(
        np.isfinite(lowest),
        "penalty_value must be finite where proximal_step ends, also for a constant column",
    )
    # A nudge may leave a constraint, so each is also tried before the step.
    nudges = 1e-3 * np.eye(theta.size).reshape(-1, *theta.shape) * (np.abs(theta) + 0.01)
    rivals = [*(end + nudges), *(end - nudges)]
    rivals += [alone.proximal_step(theta + nudge, step) for nudge in (*nudges, *-nudges)]
    require(
        min(map(objective, rivals)) >= lowest - 1e-10 * (abs(lowest) + 1e-6),
        "proximal_step must minimise penalty_value(u) + Σ (u − θ)² / (2 step), where each entry "
        "of θ has its own step",
    )
