"""Try a fit's cost, penalties and feature maps on a few rows, and refuse any that is wrong."""

import functools
import weakref
from typing import NamedTuple

import numpy as np

from gradfit.core.blocks import Block
from gradfit.core.cost import Cost
from gradfit.core.errors import InputError
from gradfit.core.problem import Problem
from gradfit.core.values import Array
from gradfit.numerics.scales import EPSILON, slope_and_reach
from gradfit.terms import Dataset

CHECK_ROWS = 24


class _Passed(NamedTuple):
    """A verdict stands for as long as the cost gives the very same answers at the probes."""

    question: object
    z: Array
    y: Array
    answers: list[bytes]
    smooth: bool


_last_passed: weakref.WeakKeyDictionary[type, _Passed] = weakref.WeakKeyDictionary()


def check_maps(problem: Problem, dataset: Dataset) -> None:
    """Refuse a map whose rows depend on each other, or that makes a value which is not finite."""
    if not problem.design.stages:
        return
    x = problem.inputs.sample(CHECK_ROWS).x
    with np.errstate(all="ignore"):
        for stage in problem.design.stages:
            x, alone = stage(x), stage(x[-1:])
            slack = 1e-9 * np.nan_to_num(np.abs(x), posinf=0).max(axis=0)
            if not np.isclose(x[-1:], alone, rtol=0, atol=slack, equal_nan=True).all():
                raise InputError(
                    f"{stage.plugin.name}.map_features must not let a row depend on the other "
                    "rows of its block. Take means and the like in learn_features."
                )
    for row, column in problem.rows.sweep(_first_not_finite)[:1]:
        raise InputError(
            f"The feature {problem.design.features[column].name!r} is not finite in "
            f"{dataset.locate(row)}, once the feature maps have made it."
        )


def _first_not_finite(block: Block) -> list[tuple[int, int]]:
    if np.isfinite(block.x).all():
        return []
    row, column = np.argwhere(~np.isfinite(block.x))[0]
    return [(int(block.index[row]), int(column))]


def check_penalties(problem: Problem) -> None:
    """Refuse a penalty whose gradient is wrong, and drop any of strength 0."""
    if not problem.penalties:
        return
    shape = (problem.shape[0] - problem.design.intercept, *problem.shape[1:])
    spread, acting = np.ones((shape[0], 1)[: len(shape)]), []
    for penalty in problem.penalties:
        probe = np.sin(np.arange(1.0, np.prod(shape) + 1)).reshape(shape)
        smooth = functools.partial(penalty.call, "smooth_penalty", (0, 0 * probe), spread=spread)
        (value, gradient), nudge = smooth(theta=probe), 1e-6 * probe * np.abs(probe)
        if np.shape(gradient) != shape:
            raise InputError(f"{penalty.name}.smooth_penalty must give a gradient shaped like θ.")
        secant = (smooth(theta=probe + nudge)[0] - smooth(theta=probe - nudge)[0]) / 2
        slack = 1e-4 * np.abs(gradient * nudge).sum() + 1e3 * EPSILON * abs(value)
        if abs(secant - np.vdot(gradient, nudge)) > slack:
            raise InputError(
                f"{penalty.name}.smooth_penalty returns a gradient that is not the derivative of "
                "its value."
            )
        absolute = np.any(penalty.call("absolute_penalty", 0, spread=spread))
        if absolute or value or smooth(theta=-1e30 * probe)[0]:
            acting.append(penalty)
    problem.penalties = acting


def check_cost(problem: Problem) -> bool:
    """Refuse a cost whose slope or claims are wrong, and say whether it is smooth."""
    cost, targets = problem.cost, sorted(set(problem.inputs.sample(CHECK_ROWS).y.tolist()))
    kind, question = type(cost.plugin.instance), (cost.traits, problem.shape[1:], targets)
    with np.errstate(all="ignore"):
        last = _last_passed.get(kind)
        if last and last.question == question and last.answers == _answers(cost, last.z, last.y):
            return last.smooth
        y = np.array((targets * CHECK_ROWS)[:CHECK_ROWS])
        zero = np.zeros((len(y), *problem.shape[1:]))
        reach = slope_and_reach(cost, zero, y, 1.0, 0.0)[1]
        z, y, width = _probes(cost, zero, y, reach if reach > 1e-300 else 1.0)
        _check_row_wise(cost, z, y)
        for direction in np.eye(z.shape[1]) if z.ndim == 2 else [np.array(1.0)]:
            _check_slope(cost, z, y, width, direction)
        if cost.traits.quadratic:
            _check_quadratic(cost, z, y, width)
        if (smooth := cost.traits.smooth) is None:
            smooth = z.ndim == 2 or not _has_kink(cost, z, y, width)
        if not cost.traits.quadratic:  # that claim was tried far beyond the probes
            _last_passed[kind] = _Passed(question, z, y, _answers(cost, z, y), smooth)
    return smooth


def _answers(cost: Cost, z: Array, y: Array) -> list[bytes]:
    return [part.tobytes() for part in cost(z, y.copy())]


def _probes(cost: Cost, zero: Array, y: Array, reach: float) -> tuple[Array, Array, float]:
    """Values of z on both sides of zero and, for a cost that compares z with y, of the target."""
    centres = [zero]
    if zero.ndim == 1 and cost(y.copy(), y)[0].sum() <= cost(zero, y)[0].sum():
        centres.append(y)
    wobble = 1 + 0.4 * np.sin(np.arange(zero.size) * 2.4).reshape(zero.shape)
    moves = [size * reach * wobble for size in (-2.5, -0.6, -0.02, 0.02, 0.6, 2.5)]
    z = np.concatenate([centre + move for centre in centres for move in moves])
    return z, np.tile(y, len(z) // len(y)), reach


def _check_row_wise(cost: Cost, z: Array, y: Array) -> None:
    some = np.argsort(y, kind="stable")[np.arange(-1, len(y) // 3)]
    together, apart = cost(z, y)[1][some], cost(z[some], y[some])[1]
    if (np.abs(together - apart) > 1e-9 * np.abs(together)).any():
        raise InputError(
            f"{cost.plugin.name}.pointwise_cost must not let a row depend on the other rows of its "
            "block, such as their number or mean. gradfit takes the mean itself, and "
            "sample_weight can weigh rows."
        )


def _check_slope(cost: Cost, z: Array, y: Array, reach: float, direction: Array) -> None:
    """By the mean value theorem, kinks included, a secant lies among the slopes along it."""
    wrong = np.ones(len(y), dtype=bool)
    for width in (1e-4 * reach, 1e-3 * reach, 1e-6 * reach):
        nudge = width * direction
        loss, slope = cost(np.concatenate([z - nudge, z, z + nudge]), np.tile(y, 3))
        loss, slope = loss.reshape(3, -1), np.dot(slope, direction).reshape(3, -1)
        secant = (loss[2] - loss[0]) / (2 * width)
        typical = np.sort(np.abs(slope[1]))[len(y) // 2]
        rounding = (
            1e3 * EPSILON * (np.abs(loss[1]) + np.abs(slope[1]) * np.abs(np.dot(z, direction)))
        )
        slack = 1e-5 * (np.abs(secant) + typical) + rounding / width
        wrong &= (secant < slope.min(axis=0) - slack) | (secant > slope.max(axis=0) + slack)
        if not wrong.any():
            return
    at = int(wrong.argmax())
    raise InputError(
        f"{cost.plugin.name}.pointwise_cost returns a slope that is not the derivative of its "
        f"loss: at z = {np.dot(z[at], direction):.6g}, y = {y[at]:.6g} it gives "
        f"{slope[1, at]:.6g}, and finite differences give {secant[at]:.6g}."
    )


def _check_quadratic(cost: Cost, z: Array, y: Array, reach: float) -> None:
    for width in (reach, 1e6 * reach):
        below, at, above = (cost(z + shift, y)[1] for shift in (-width, 0.0, 2 * width))
        left, right = at - below, (above - at) / 2
        if z.ndim == 2 or not (np.abs(left - right) <= 1e-9 * (np.abs(left) + np.abs(at))).all():
            raise InputError(
                f"{cost.plugin.name} claims to be quadratic, but its slope is not linear in z."
            )


def _has_kink(cost: Cost, z: Array, y: Array, reach: float) -> bool:
    """Chase the steeper half of an interval. Only a jump stays large as the interval vanishes."""
    low, high = z - reach, z + reach
    at_low, at_high = cost(low, y)[1], cost(high, y)[1]
    whole = np.abs(at_high - at_low)
    for _ in range(36):
        middle = (low + high) / 2
        at_middle = cost(middle, y)[1]
        left = np.abs(at_middle - at_low) > np.abs(at_high - at_middle)
        low, at_low = np.where(left, low, middle), np.where(left, at_low, at_middle)
        high, at_high = np.where(left, middle, high), np.where(left, at_middle, at_high)
    typical = np.nanmedian(np.abs(at_low))
    return bool((np.abs(at_high - at_low) > 1e-3 * whole + 1e-9 * typical).any())
