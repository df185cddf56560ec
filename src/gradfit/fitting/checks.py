"""Try a fit's feature maps and penalties on a few values, and refuse any that is wrong."""

import numpy as np

from gradfit.core.blocks import Block
from gradfit.core.errors import InputError
from gradfit.core.penalty import Penalty
from gradfit.core.plugin import Plugin
from gradfit.core.problem import Problem
from gradfit.core.values import Array
from gradfit.numerics import EPSILON
from gradfit.terms import Dataset
from gradfit.terms.row_errors import first_not_finite

CHECK_ROWS = 24


def check_maps(problem: Problem, dataset: Dataset) -> None:
    """Refuse a map whose rows depend on each other, or that makes a value which is not finite."""
    if not problem.design.stages:
        return
    matrix = problem.inputs.sample(CHECK_ROWS).matrix
    weights = np.sin(np.arange(1.0, matrix.shape[0] + 1))
    with np.errstate(all="ignore"):
        for stage in problem.design.stages:
            matrix, alone = stage(matrix), stage(matrix.take(slice(-1, None)).toarray())
            slack = 1e-9 * np.nan_to_num(np.abs(matrix.rmatvec(weights)))
            together = matrix.take(slice(-1, None)).toarray()
            if not np.isclose(together, alone, 1e-9, slack, equal_nan=True).all():
                raise InputError(
                    f"{stage.plugin.name}.map_features must not let a row depend on the other "
                    "rows of its block, and must agree with any scale_features. Take means and "
                    "the like in learn_features."
                )
    for row, column in problem.rows.sweep(_first_not_finite)[:1]:
        raise InputError(
            f"The feature {problem.design.features[column].name!r} is not finite in "
            f"{dataset.locate(row)}, once the feature maps have made it."
        )


def _first_not_finite(block: Block) -> list[tuple[int, int]]:
    bad = first_not_finite(block.matrix)
    return [(int(block.index[bad[0]]), bad[1])] if bad else []


def check_penalties(problem: Problem) -> None:
    """Refuse a penalty whose gradient or proximal step is wrong, and drop any of strength 0."""
    if not problem.penalties:
        return
    ones = np.ones(len(problem.design.features))
    probe = np.sin(np.arange(1.0, np.prod(problem.shape) + 1)).reshape(problem.shape)
    acting = []
    for plugin in problem.penalties:
        alone = Penalty([plugin], problem.layout, lambda: ones)
        acts = "row_penalty" in plugin or not alone.smooth_only
        if "smooth_penalty" in plugin:
            acts |= _check_gradient(plugin, alone, probe)
        if "proximal_step" in plugin or "penalty_value" in plugin:
            _check_proximal_step(plugin, alone, probe)
        if acts:
            acting.append(plugin)
    problem.penalties = acting


def _check_gradient(plugin: Plugin, alone: Penalty, probe: Array) -> bool:
    """Also say whether the penalty is ever other than 0."""
    rows, (value, gradient) = alone.call(plugin, "smooth_penalty", theta=probe)
    if np.shape(gradient) != probe[rows].shape:
        raise InputError(f"{plugin.name}.smooth_penalty must give a gradient shaped like θ.")
    nudge = 1e-6 * probe * np.abs(probe)
    secant = (alone.smooth(probe + nudge)[0] - alone.smooth(probe - nudge)[0]) / 2
    expected = gradient * nudge[rows]
    if abs(secant - expected.sum()) > 1e-4 * np.abs(expected).sum() + 1e3 * EPSILON * abs(value):
        raise InputError(
            f"{plugin.name}.smooth_penalty returns a gradient that is not the derivative of its "
            "value."
        )
    return bool(value or alone.smooth(-1e30 * probe)[0])


def _check_proximal_step(plugin: Plugin, alone: Penalty, probe: Array) -> None:
    """The ends of slightly different steps may be no lower than the step's own."""
    if "proximal_step" not in plugin or "penalty_value" not in plugin:
        raise InputError(f"{plugin.name} needs both penalty_value and proximal_step.")
    theta, step = 3 * probe, 2.0 ** np.cos(7 * probe)

    def objective(point: Array) -> float:
        return alone.nonsmooth(point) + float(((point - theta) ** 2 / step).sum()) / 2

    end = alone.proximal_step(theta, step)
    lowest, nudge = objective(end), np.cos(5 * probe) / 100
    others = [alone.proximal_step(theta + way * nudge, step) for way in (1, -1)]
    others += [alone.proximal_step(theta, step * factor) for factor in (0.9, 1.1)]
    if not np.isfinite(lowest) or min(map(objective, others)) < lowest - 1e-9 * abs(lowest):
        raise InputError(
            f"{plugin.name}.proximal_step must return the u that minimises penalty_value(u) + "
            "Σ (u − θ)² / (2 step), where each entry of θ has its own step."
        )
