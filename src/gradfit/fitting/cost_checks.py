"""Compare a cost's slopes and claims with its loss, and refuse one that is wrong."""

import weakref
from typing import NamedTuple

import attrs
import numpy as np

from gradfit.core.blocks import Block, linear
from gradfit.core.cost import Cost
from gradfit.core.errors import InputError
from gradfit.core.markers import hookimpl
from gradfit.core.problem import Problem
from gradfit.core.values import Array, State, Stop
from gradfit.numerics.scales import EPSILON, scales_at, slope_and_width

FIRST_ROWS, LAST_ROWS, LAST_CELLS = 24, 20_000, 2_000_000
# Finite differences of these relative widths are tried in turn. One that agrees is enough.
WIDTHS = (1e-4, 1e-3, 1e-6)
# A probability inside a logarithm is often clipped or padded by up to this, or else just rounded.
CLIPPED = 1e-7
BY_ROW = ("inverse_link", "pointwise_deviance", "pointwise_log_likelihood")


class _Passed(NamedTuple):
    """A passed check, reused while the cost gives identical outputs at the probe points."""

    question: object
    z: Array
    rows: Block
    answers: list[bytes]
    smooth: bool


_last_passed: weakref.WeakKeyDictionary[type, _Passed] = weakref.WeakKeyDictionary()


def check_cost(problem: Problem) -> bool:
    """Try the cost on a few rows before the first step, and say whether it is smooth."""
    cost = problem.cost
    if cost.trusted:
        return bool(cost.traits.smooth)
    rows = problem.inputs.sample(FIRST_ROWS)
    if not cost.traits.side_columns:
        rows = rows.pick(np.unique(rows.y, return_index=True)[1])
    kind, sides = type(cost.plugin.instance), [own.tolist() for own in rows.side.values()]
    question = cost.traits, problem.shape[1:], rows.y.tolist(), sides
    with np.errstate(all="ignore"):
        last = _last_passed.get(kind)
        if last and last.question == question and last.answers == _outputs(cost, last.z, last.rows):
            return last.smooth
        z, rows, width = _probes(cost, rows, problem.shape[1:])
        _check_row_wise(cost, z, rows)
        _check_optional_hooks(cost, z, rows)
        _check_derivatives(cost, z, rows, width)
        _check_parameter_slopes(problem, np.zeros(problem.shape))
        if cost.traits.quadratic:
            _check_quadratic(cost, z, rows, width)
        if (smooth := cost.traits.smooth) is None:
            smooth = z.ndim == 2 or not _has_kink(cost, z, rows, width)
        if not cost.traits.quadratic:  # that check goes far beyond the probes, so is not cached
            _last_passed[kind] = _Passed(question, z, rows, _outputs(cost, z, rows), smooth)
    return smooth


@attrs.frozen
class FinalCostCheck:
    """Try the cost again where the fit ended, since a few rows can hide a rare mistake."""

    @hookimpl
    def review_stop(self, stop: Stop, state: State, problem: Problem) -> None:
        if stop.status in ("diverged", "unbounded") or not np.isfinite(state.cost):
            return
        design, theta = state.centred or (problem.design, state.theta)
        problem = problem.with_design(design)
        cells = max(problem.rows.cells, problem.rows.source.cells, 1)
        rows = problem.rows.sample(min(LAST_ROWS, 500 + LAST_CELLS // cells))
        cost, coefficients = problem.split(theta)
        z = linear(rows, coefficients)
        width = max(scales_at(problem, theta).width, 1e-6 * float(np.abs(z).mean()))
        _check_derivatives(cost, z, rows, width)
        _check_parameter_slopes(problem, theta)


def _outputs(cost: Cost, z: Array, rows: Block) -> list[bytes]:
    return [part.tobytes() for part in cost(z, rows.y.copy(), rows.side)]


def _probes(cost: Cost, rows: Block, classes: tuple[int, ...]) -> tuple[Array, Block, float]:
    """Values of z on both sides of zero and, for a cost that compares z with y, of the target."""
    rows = rows._replace(matrix=rows.matrix.columns(np.zeros(0, np.intp)))
    rows = rows.pick(np.arange(FIRST_ROWS) % len(rows.y))
    y, side, centres = rows.y, rows.side, [zero := np.zeros((FIRST_ROWS, *classes))]
    width = slope_and_width(cost, zero, y, 1.0, 0.0, side)[1]
    width = width if width > 1e-300 else 1.0
    if not classes and cost(y, y, side)[0].sum() <= cost(zero, y, side)[0].sum():
        centres.append(y)
    jitter = 1 + 0.4 * np.sin(np.arange(zero.size) * 2.4).reshape(zero.shape)
    moves = [size * width * jitter for size in (-2.5, -0.6, -0.02, 0.02, 0.6, 2.5)]
    z = np.concatenate([centre + move for centre in centres for move in moves])
    return z, rows.pick(np.arange(len(z)) % FIRST_ROWS), width


def _check_row_wise(cost: Cost, z: Array, rows: Block) -> None:
    some = np.argsort(rows.y, kind="stable")[np.arange(-1, len(z) // 3)]
    few = rows.pick(some)
    together, apart = cost(z, rows.y, rows.side)[1][some], cost(z[some], few.y, few.side)[1]
    if (np.abs(together - apart) > 1e-9 * np.abs(together)).any():
        raise InputError(
            f"{cost.plugin.name}.pointwise_cost must not let a row depend on the other rows of its "
            "block, such as their number or mean. gradfit takes the mean itself, and "
            "sample_weight can weigh rows."
        )


def _check_optional_hooks(cost: Cost, z: Array, rows: Block) -> None:
    """Check that they return a value per row: most are first called only after the fit."""
    offered = {"z": z, "y": rows.y, "dispersion": np.ones(len(z))}
    for hook in filter(cost.plugin.__contains__, BY_ROW):
        try:
            answer = cost.call(hook, side=rows.side, **offered)
        except TypeError:  # no reason to refuse a fit that may never call it
            continue
        if np.shape(answer)[:1] != (len(z),):
            raise InputError(f"{cost.plugin.name}.{hook} must return a value for each row.")


def _check_derivatives(cost: Cost, z: Array, rows: Block, width: float) -> None:
    """Mean value theorem: a secant's slope lies within the range of slopes, even across a kink."""
    curved = "pointwise_curvature" in cost.plugin
    directions = np.eye(z.shape[1])[:12] if z.ndim == 2 else [np.array(1.0)]
    # A tiny loss may be the difference of terms of this size, and carry their rounding error.
    farthest = np.abs(z).reshape(len(z), -1).max(axis=1)
    terms = (width + farthest) * np.abs(cost(0 * z, rows.y, rows.side)[1]).mean()
    for direction in directions:
        wrong = np.ones((1 + curved, len(z)), dtype=bool)
        for share in WIDTHS:
            places = [z + way * share * width * direction for way in (-1, 0, 1)]
            losses, slopes = zip(*[cost(at, rows.y, rows.side) for at in places], strict=True)
            orders = [np.array(losses), np.dot(slopes, direction)]
            if curved:
                each = (cost.curvature(at, rows.y, width, rows.side) for at in places)
                orders.append(np.array([np.dot(np.dot(own, direction), direction) for own in each]))
            values, given = np.array(orders[:-1]), np.array(orders[1:])
            secant = (values[:, 2] - values[:, 0]) / (2 * share * width)
            sizes = np.abs(values[:, 1]) + np.abs(given[:, 1] * np.dot(z, direction))
            typical = np.median(np.abs(given[:, 1]), axis=1, keepdims=True)
            rounding = EPSILON * (1e3 * sizes + 10 * terms)
            rounding[1:] = (
                1e3 * EPSILON * (sizes[1:] + terms / (width + np.abs(np.dot(z, direction))))
            )
            slack = 1e-5 * (np.abs(secant) + typical) + rounding / (share * width)
            if cost.traits.target != "number":
                odds = np.exp(np.clip(values[0, 1], 0, 2 * farthest))
                flatter = np.abs(secant[0]) < np.abs(given[0, 1])  # clipping never steepens it
                error = 2 * CLIPPED * flatter * np.abs(given[0, 1]) + EPSILON / (share * width)
                slack[0] += np.minimum(odds * error, np.abs(given[0, 1]))
            wrong &= (secant < given.min(axis=1) - slack) | (secant > given.max(axis=1) + slack)
            if not wrong.any():
                break
        for order, at in np.argwhere(wrong)[:1]:
            what = "pointwise_cost returns a slope that is not the derivative of its loss"
            if order:
                what = "pointwise_curvature is not the derivative of its slope"
            raise InputError(
                f"{cost.plugin.name}.{what}: at z = {np.dot(z[at], direction):.6g}, "
                f"y = {rows.y[at]:.6g} it gives {given[order, 1, at]:.6g}, and finite differences "
                f"give {secant[order, at]:.6g}."
            )


def _check_parameter_slopes(problem: Problem, theta: Array) -> None:
    if not problem.parameters:
        return
    loss = attrs.evolve(problem, penalties=()).on_sample(2000)
    names = [name for name, own in problem.parameters.items() for _ in range(own.size)]
    for row, name in enumerate(names, problem.layout.width):
        nudge = 1e-4 * (np.arange(len(theta)) == row)
        below, at, above = (loss.evaluate(theta + way * nudge) for way in (-1, 0, 1))
        secant, given = (above.cost - below.cost) / 2e-4, at.gradient[row]
        slack = abs(above.gradient[row] - below.gradient[row]) + 1e-6 * (abs(at.cost) + abs(given))
        if abs(secant - given) > slack:
            raise InputError(
                f"{problem.cost.plugin.name}.pointwise_cost returns a slope in {name!r} that is "
                "not the derivative of its loss."
            )


def _check_quadratic(cost: Cost, z: Array, rows: Block, width: float) -> None:
    for span in (width, 1e6 * width):
        below, at, above = (cost(z + move, rows.y, rows.side)[1] for move in (-span, 0.0, 2 * span))
        left, right = at - below, (above - at) / 2
        if z.ndim == 2 or not (np.abs(left - right) <= 1e-9 * (np.abs(left) + np.abs(at))).all():
            raise InputError(
                f"{cost.plugin.name} claims to be quadratic, but its slope is not linear in z."
            )


def _has_kink(cost: Cost, z: Array, rows: Block, width: float) -> bool:
    """Bisect towards the larger change in slope. Only at a jump does that change stay large."""
    low, high = z - width, z + width
    at_low, at_high = cost(low, rows.y, rows.side)[1], cost(high, rows.y, rows.side)[1]
    whole = np.abs(at_high - at_low)
    for _ in range(36):
        middle = (low + high) / 2
        at_middle = cost(middle, rows.y, rows.side)[1]
        left = np.abs(at_middle - at_low) > np.abs(at_high - at_middle)
        low, at_low = np.where(left, low, middle), np.where(left, at_low, at_middle)
        high, at_high = np.where(left, middle, high), np.where(left, at_middle, at_high)
    typical = np.nanmedian(np.abs(at_low))
    return bool((np.abs(at_high - at_low) > 1e-3 * whole + 1e-9 * typical).any())
