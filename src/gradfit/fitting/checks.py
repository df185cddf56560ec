"""Try a fit's feature maps and penalties on a few values, and refuse any that is wrong."""

import functools
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import attrs
import numpy as np

from gradfit.core.blocks import Block
from gradfit.core.design import Stage
from gradfit.core.errors import InputError
from gradfit.core.matrix import Matrix
from gradfit.core.penalty import Penalty
from gradfit.core.plugin import Plugin
from gradfit.core.problem import Problem
from gradfit.core.rows import Rows
from gradfit.core.values import Array
from gradfit.numerics import EPSILON, Dense, arbitrary_point, parts_of
from gradfit.terms import Dataset
from gradfit.terms.maps import MapStage
from gradfit.terms.row_errors import first_not_finite

CHECK_ROWS = 24
_SHIFTS_CHECKED = weakref.WeakSet[type]()


def check_maps(problem: Problem, dataset: Dataset) -> None:
    """Refuse a map whose rows depend on each other, or that makes a value which is not finite."""
    if not problem.design.stages:
        return
    matrix = problem.inputs.sample(CHECK_ROWS).matrix
    weights = arbitrary_point(matrix.shape[:1])
    with np.errstate(all="ignore"):
        for stage in problem.design.stages:
            given, matrix = matrix, stage(matrix)
            alone = stage(given.take(slice(-1, None)).toarray())
            slack = 1e-9 * np.nan_to_num(np.abs(matrix.rmatvec(weights)))
            together = matrix.take(slice(-1, None)).toarray()
            if not np.isclose(together, alone, 1e-9, slack, equal_nan=True).all():
                raise InputError(
                    f"{stage.plugin.name}.map_features must not let a row depend on the other "
                    "rows of its block, or on how its columns are stored. Take means and the like "
                    "in learn_features."
                )
    for row, column in problem.rows.sweep(_first_not_finite)[:1]:
        raise InputError(
            f"The feature {problem.design.features[column].name!r} is not finite in "
            f"{dataset.locate(row)}, once the feature maps have made it."
        )
    if (
        isinstance(stage, MapStage)
        and "shift_features" in stage.plugin
        and not _inherits_shift(stage)
    ):
        _check_shift(stage, given)


def without_outdated_shift(stage: MapStage, rows: Rows) -> MapStage:
    """A subclass may change its parent's features in a few rows only, so all rows are tried."""
    if not ("shift_features" in stage.plugin and _inherits_shift(stage)):
        return stage
    wrong = rows.sweep(lambda block: int(not shifts_truly(stage, block.matrix)))
    return attrs.evolve(stage, shifts=not wrong)


def _inherits_shift(stage: MapStage) -> bool:
    own, hook = stage.plugin.instance, stage.plugin.methods["shift_features"].attribute
    return hasattr(type(own), hook) and hook not in vars(type(own))


def _check_shift(stage: Stage, matrix: Matrix) -> None:
    """The exact arithmetic is slow, so each class is checked once."""
    if (kind := type(stage.plugin.instance)) in _SHIFTS_CHECKED:
        return
    if not shifts_truly(stage, matrix):
        raise InputError(
            f"{stage.plugin.name}.shift_features does not give the features of x - centre. "
            "Correct it, or leave it out."
        )
    _SHIFTS_CHECKED.add(kind)


@np.errstate(all="ignore")
def shifts_truly(stage: Stage, matrix: Matrix) -> bool:
    """Whether a map's `shift` agrees with the map itself, in a weighted mean of these rows."""
    centre = np.zeros(matrix.shape[1])
    for part, at in parts_of(matrix):
        if isinstance(part, Dense):  # few digits keep the exact arithmetic quick
            digits, power = np.frexp(np.abs(part.x).mean(axis=0))
            centre[at] = np.ldexp(np.rint(16 * digits) / 16, power)
    shares = np.abs(arbitrary_point(matrix.shape[:1]))
    mean, spread = stage(matrix).moments(shares := shares / shares.sum())
    means, sizes = [*mean.tolist(), 1.0], [*(np.abs(mean) + spread).tolist(), 1.0]
    promised: dict[int, list[tuple[float, int]]] = {}
    for i, j, factor in stage.shift(centre):
        promised.setdefault(i, []).append((float(factor), -1 if j is None else j))
    for i, actual in enumerate(stage(matrix.shifted(centre)).rmatvec(shares).tolist()):
        terms = promised.get(i, [(1.0, i)])
        gap = actual - sum(factor * means[j] for factor, j in terms)
        if abs(gap) > 1e-9 * sum(abs(factor) * sizes[j] for factor, j in terms) + 1e-200:
            return False
    return True


def _first_not_finite(block: Block) -> list[tuple[int, int]]:
    bad = first_not_finite(block.matrix)
    return [(int(block.index[bad[0]]), bad[1])] if bad else []


def check_penalties(problem: Problem) -> None:
    """Refuse a penalty whose gradient or proximal step is wrong, and drop any of strength 0."""
    if not problem.penalties:
        return
    spread = np.full(len(problem.design.features), 2.0)
    spread[1::2] = 0.5  # powers of 2 add no rounding
    probe = 3 * arbitrary_point(problem.shape)
    step, active = 1.25 + probe[::-1] / 4, []
    for plugin in problem.penalties:
        names = plugin.call("penalised_columns")
        if names is not None and not all(isinstance(name, str) for name in names):
            raise InputError(f"{plugin.name}.penalised_columns must return names, or None.")
        alone = Penalty([plugin], problem.layout, lambda: spread)
        check_penalty_at(plugin, alone, probe, step, [probe * np.abs(probe)])
        acts = "row_penalty" in plugin or not alone.smooth_only
        if acts or any(alone.smooth(theta)[0] for theta in _trial_points(probe)):
            active.append(plugin)
    problem.penalties = active


def _trial_points(probe: Array) -> Iterator[Array]:
    """Points of many sizes and signs, since a penalty may act on only some θs."""
    yield probe
    rng = np.random.default_rng(0)
    for size in (1e-3, 1.0, 1e30):
        for theta in (np.abs(probe), *(rng.normal(size=probe.shape) for _ in range(8))):
            yield from (size * theta, -size * theta)


def check_penalty_at(
    plugin: Plugin, alone: Penalty, theta: Array, step: Array, directions: Sequence[Array]
) -> None:
    """Compare a penalty's gradient and proximal step with its value, near θ in these directions."""
    if "absolute_penalty" in plugin:
        factor = np.asarray(alone.call(plugin, "absolute_penalty")[1], float)
        if not (factor >= 0).all():
            raise InputError(f"{plugin.name}.absolute_penalty must return factors of 0 or more.")
    if "smooth_penalty" in plugin:
        smooth = functools.partial(alone.call, plugin, "smooth_penalty")
        check_gradient(f"{plugin.name}.smooth_penalty", smooth, theta, directions)
    if ("proximal_step" in plugin) != ("penalty_value" in plugin):
        raise InputError(f"{plugin.name} needs both penalty_value and proximal_step.")
    if "proximal_step" not in plugin:
        return

    def objective(point: Array) -> float:
        return alone.nonsmooth(point) + float(((point - theta) ** 2 / step).sum()) / 2

    end = alone.proximal_step(theta, step)
    if not np.isfinite(lowest := objective(end)):
        raise InputError(f"{plugin.name}.penalty_value must be finite where proximal_step ends.")
    nudges = [way * (np.abs(theta) + 0.01) * along for along in directions for way in (1e-3, -1e-3)]
    alternatives = [end + nudge for nudge in nudges]
    # A perturbed point may be infeasible, so nearby proximal steps' results are also tried.
    alternatives += [alone.proximal_step(theta + nudge, step) for nudge in nudges]
    alternatives += [alone.proximal_step(theta, step * factor) for factor in (0.9, 1.1)]
    if min(map(objective, alternatives)) < lowest - 1e-10 * (abs(lowest) + 1e-6):
        raise InputError(
            f"{plugin.name}.proximal_step must return the u that minimises penalty_value(u) + "
            "Σ (u − θ)² / (2 step), where each entry of θ has its own step."
        )


def check_gradient(
    name: str, penalty: Callable[..., Any], theta: Array, directions: Sequence[Array]
) -> None:
    """`penalty(theta=θ)` gives the rows of θ that it sees, and then its value and gradient."""
    rows, answer = penalty(theta=theta)
    if not isinstance(answer, tuple | list) or len(answer) != 2 or np.ndim(answer[0]):
        raise InputError(f"{name} must return one number, the penalty, and then its gradient.")
    value, gradient = answer
    if np.shape(gradient) != theta[rows].shape:
        raise InputError(f"{name} must give a gradient shaped like θ.")
    for nudge in (1e-6 * along for along in directions):
        secant = (penalty(theta=theta + nudge)[1][0] - penalty(theta=theta - nudge)[1][0]) / 2
        terms = gradient * nudge[rows]
        if abs(secant - terms.sum()) > 1e-5 * np.abs(terms).sum() + 1e3 * EPSILON * abs(value):
            raise InputError(
                f"{name} must return the gradient of its value, but its second result is not the "
                "derivative of its first."
            )
