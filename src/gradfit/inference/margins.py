"""What one input column does to the predictions, through all of its terms."""

import functools
import itertools
import math
import numbers
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from gradfit.core.blocks import Block, linear
from gradfit.core.design import Design
from gradfit.core.errors import InputError, did_you_mean
from gradfit.core.layout import Feature
from gradfit.core.matrix import Array, Positions, affine
from gradfit.display import ResultTable
from gradfit.fitting.fit import Fit
from gradfit.fitting.intervals import Interval, check_level, intervals
from gradfit.fitting.links import link_of, quantile_of
from gradfit.inference.contrasts import (
    CentralDifference,
    Change,
    Contrast,
    at_level,
    at_value,
    contrast_sums,
    link_unit,
    switched,
)
from gradfit.inference.covariance import covariance_of, kind_of
from gradfit.inference.feature_means import SAMPLE_ROWS, mean_features
from gradfit.inference.fitted import Fitted, NoErrors, sample_by_weight
from gradfit.inference.summary import lengths
from gradfit.numerics import Dense, column_sizes, weighted_quantile
from gradfit.numerics.redundancy import unidentified
from gradfit.tables.labels_of_values import word_for
from gradfit.terms.formula import columns_in, comparisons_in, evaluate
from gradfit.terms.maps import MapStage

# Unless they are named, categories with more levels are left out: each level takes a pass's work.
MAX_LEVELS = 50
MIXED = "since the model takes it both as a number and as a category"
JUMPS = "since a term jumps as it changes, which effect_curves can show"
CURVE_POINTS = 60


def margins(
    fit: Fit, columns: Iterable[str] | None, level: float, errors: Any, lags: int | None
) -> ResultTable:
    """See `Result.margins`."""
    check_level(level)
    kind, fitted = kind_of(errors, lags, fit.plugins), Fitted.of(fit, afresh=True)
    chosen, notes = _chosen(fit, columns, set(_discontinuous(fit)))
    inputs, design = fit.problem.inputs, fitted.problem.design
    size = column_sizes(fitted.problem)
    size[size == 0] = np.inf
    unit = link_unit(fitted.cost, linear(fitted.problem.rows.sample(255), fitted.coefficients))
    linked = fitted.coefficients / unit if "inverse_link" in fitted.cost.plugin else None
    contrasts: dict[str, Contrast | int] = {}
    plain = _plain_numbers(design)
    for name, at in chosen.items():
        if name in plain:
            contrasts[name] = plain[name]
        elif design.inputs[at[0]].category is None:
            spread = float(inputs.moments.spread[at[0]]) or 1.0
            contrasts[name] = CentralDifference(
                design, at, spread, size[design.intercept :], linked
            )
        else:
            (_, baseline), *others = _levels(fit, name, at).items()
            for label, change in others:
                contrasts[f"{name}={label}"] = functools.partial(switched, design, change, baseline)
    if not contrasts:
        raise InputError(" ".join(["The model has no columns to give margins for.", *notes]))
    kernel = functools.partial(
        contrast_sums, design, fitted.cost, fitted.coefficients, unit, list(contrasts.values())
    )
    rows = inputs.mapped(lambda matrix: matrix, inputs.width, design.cells)
    estimate, slopes, own = (np.asarray(part) / inputs.total_weight for part in rows.sweep(kernel))
    if linked is None and fitted.theta.ndim == 1:
        estimate = slopes @ fitted.coefficients  # a large intercept then cancels exactly
    names = list(contrasts)
    if len(estimate) > len(names):
        names = [f"{label}: {name}" for name in names for label in fit.classes or ()]
    finite = np.isfinite(estimate) & np.isfinite(slopes).all(axis=1)
    slopes[~finite] = 0.0
    covariance = covariance_of(fitted, kind, extra=slopes.T)
    factor = covariance.factor.reshape(slopes.shape[1], -1)
    error = lengths(slopes @ factor + own @ covariance.parameter_factor)
    if covariance.floors and fit.theta.ndim == 1:
        # A margin that is simply a coefficient has its error, though that is clipped differently.
        usual = lengths(covariance_of(fitted, kind).user_factor[fit.problem.layout.reported])
        rows_of = {name: row for row, name in enumerate(fit.names)}
        for line, row in enumerate(map(rows_of.get, names)):
            if row is not None and math.isclose(estimate[line], fit.theta[row], rel_tol=1e-7):
                error[line] = usual[row]
    # An effect is estimable if its gradient is orthogonal to the null space, relative to its size.
    by_feature = slopes.reshape(len(slopes), len(covariance.factor), -1).transpose(0, 2, 1)
    whole = np.abs(by_feature) @ (1 / size)
    sizes = np.abs(by_feature) @ np.abs(covariance.null_space) + whole[..., None]
    unknown = ~finite | unidentified(by_feature @ covariance.null_space / sizes.clip(1e-300)).any(1)
    if unknown.any():
        notes.append(
            "An effect is blank if the rows cannot identify it, or it is infinite in some."
        )
    if fit.rows_dropped:
        notes.append(f"The averages leave out the {fit.rows_dropped:,} rows that the fit left out.")
    if fit.model.encoding.shift:
        notes.append("The offset is held as it is, even where it is made from one of the columns.")
    estimate[unknown] = error[unknown] = np.nan
    half_width = covariance.multiplier(level) * error
    table = {
        "estimate": estimate,
        "standard_error": error,
        "low": estimate - half_width,
        "high": estimate + half_width,
        "p_value": covariance.p_value(estimate / np.where(error > 0, error, np.nan)),
    }
    how = f"{covariance.errors} errors, {100 * level:.10g}% intervals"
    heading = f"Average marginal effects on {fitted.predicted_name} ({how})"
    return ResultTable(heading, names, table, [*covariance.notes, *notes])


def effect_curves(
    fit: Fit,
    columns: Iterable[str] | None,
    held: Mapping[str, Any],
    level: float,
    errors: Any,
    lags: int | None,
) -> dict[str, ResultTable]:
    """See `Result.effect_curves`."""
    check_level(level)
    if not isinstance(held, Mapping):
        raise InputError("at must be a dict that gives a number or a level for each column.")
    kind, fitted = kind_of(errors, lags, fit.plugins), Fitted.of(fit, afresh=True)
    chosen, notes = _chosen(fit, columns)
    block, design = sample_by_weight(fit.problem.inputs, SAMPLE_ROWS), fitted.problem.design
    grids = {name: _grid(fit, name, at, block) for name, at in chosen.items()}
    inputs, rows = fit.problem.inputs, fitted.problem.rows
    for name, at in _chosen(fit, held)[0].items():
        inputs = inputs.mapped(_held_at(fit, name, at, held[name]), inputs.width)
    if not grids:
        return {}
    changes = {name: list(grid.values()) for name, grid in grids.items()}
    means = Dense(np.vstack(mean_features(design, inputs, changes, None if held else rows)))
    z = affine(means, fitted.coefficients)
    if block.offset is not None:
        z += rows.sweep(lambda each: each.total(np.asarray(each.offset))) / rows.total_weight
    try:
        extra = np.vstack([np.ones((int(design.intercept), len(z))), means.x.T])
        covariance = covariance_of(fitted, kind, extra)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The data cannot identify")  # the gap shows that
            ends = intervals(covariance, fitted.cost, means, z, level=level)
            # A level within one cluster has residuals that add up to 0, which hides its noise.
            if covariance.errors == "cluster":
                by_row = covariance_of(fitted, kind_of("sandwich"), extra)
                _, low, high = intervals(by_row, fitted.cost, means, z, level=level)
                ends = Interval(ends[0], np.minimum(ends.low, low), np.maximum(ends.high, high))
    except NoErrors as absent:
        mean = fitted.cost.mean(z)
        ends, notes = Interval(mean, mean * np.nan, mean * np.nan), [*notes, str(absent)]
    else:
        if np.isnan(ends.low).any():
            notes.append("A prediction with no interval is arbitrary: the rows cannot identify it.")
    levels = sum(len(column.levels) for column in fit.model.encoding.inputs)
    symmetric = link_of(fitted.cost) == "identity" and quantile_of(fitted.cost) in (None, 0.5)
    if not symmetric and levels > 2 * math.sqrt(fitted.observations):
        notes.append("So many small levels bias the curves' height, which the band leaves out.")
    curves, start = {}, 0
    for name, grid in grids.items():
        own = [values[start : start + len(grid)] for values in ends]
        table = dict(zip(("prediction", "low", "high"), own, strict=True))
        if own[0].ndim == 2:
            labels = list(enumerate(fit.classes or ()))
            table = {f"{label}: {k}": v[:, at] for at, label in labels for k, v in table.items()}
        fixed = "".join(f"{key} at {value} and " for key, value in held.items() if key != name)
        heading = f"{fit.model.target_name} by {name}, "
        heading += f"with {fixed}the other terms at their averages"
        curves[name], start = ResultTable(heading, list(grid), table, notes), start + len(grid)
    return curves


def _chosen(
    fit: Fit, columns: Iterable[str] | None, jumping: Collection[str] = ()
) -> tuple[dict[str, Positions], list[str]]:
    """The positions among the inputs of each column, and notes on any that are left out."""
    design, found = fit.problem.design, dict[str, list[int]]()
    absorbed = {feature.category for feature in design.features if feature.absorbed}
    for at, feature in enumerate(design.inputs):
        if not (feature.category and feature.category in absorbed):
            found.setdefault(feature.category or feature.name, []).append(at)
    # Such a column would have to change in both forms at once, as in C(year) + x:year.
    mixed = [k for k, at in found.items() if len({design.inputs[j].category for j in at}) > 1]
    refused = {
        MIXED: [k for k in found if k in mixed or k in absorbed],
        JUMPS: [k for k in found if k in jumping],
    }
    if columns is None:
        large = [name for name, at in found.items() if len(at) > MAX_LEVELS]
        left_out = {"for their many levels, unless named in columns": large, **refused}
        notes = [f"Left out {why}: {', '.join(own)}." for why, own in left_out.items() if own]
        skipped = set().union(*left_out.values())
        return {k: np.array(at) for k, at in found.items() if k not in skipped}, notes
    names = [columns] if isinstance(columns, str) else list(columns)
    for name in names:
        for why in (why for why, own in refused.items() if name in own):
            raise InputError(f"{name!r} has no effect of its own, {why}.")
        if name not in found:
            raise InputError(f"The model has no column {name!r}.{did_you_mean(str(name), found)}")
    return {name: np.array(found[name]) for name in names}, []


def _plain_numbers(design: Design) -> dict[str, int]:
    """The row of θ of each numeric column that enters z only as itself."""
    if any(isinstance(stage, MapStage) for stage in design.stages):
        return {}
    shown = list(itertools.takewhile(lambda feature: not feature.absorbed, design.features))
    uses = Counter(column for feature in shown for column in feature.columns)
    return {
        feature.name: row
        for row, feature in enumerate(shown, design.intercept)
        if not feature.category and feature.term in (None, feature.name)
        if set(feature.columns) <= {feature.name} and uses[feature.name] < 2
    }


def _discontinuous(fit: Fit) -> Iterator[str]:
    """The columns in a formula's comparisons, unless z is continuous there, as with a hinge."""
    formula, design = fit.model.encoding.formula, fit.problem.design
    computed = formula.computed if formula else ()
    for _, *sides in comparisons_in(*(named.expression for named in computed)):
        column, other = sorted(sides, key=lambda side: side[0] != "column")
        if column[0] == "column" and not any(columns_in(other)):
            at = np.array([design.inputs.index(Feature(column[1]))])
            edge, unit = float(evaluate(other, np.array)), fit.problem.inputs.moments.spread[at[0]]
            steps = [at_value(at, edge + step * unit) for step in (0, -1e-7, 1e-7, -1e-3, 1e-3)]
            kernel = functools.partial(_jumps, design, fit.model.coefficients, steps)
            rows = fit.problem.inputs.mapped(
                lambda matrix: matrix, len(design.inputs), design.cells
            )
            near, far = rows.sweep(kernel, lambda a, b: np.maximum(a, b))
            # Across a kink the change shrinks with the step. Across a jump it does not.
            if near <= far / 10:
                continue
        yield from columns_in(*sides)


def _jumps(design: Design, theta: Array, steps: list[Change], block: Block) -> Array:
    """The largest change in z over the first three steps, and over all."""
    z = [affine(design(step(block.matrix)), theta) for step in steps]
    return np.array([np.ptp(z[:3], axis=0).max(), np.ptp(z, axis=0).max()])


def _levels(fit: Fit, name: str, at: Positions) -> dict[Any, Change]:
    """For each level of a category, the baseline first: the change that gives all rows that one."""
    levels = next(column.levels for column in fit.model.encoding.inputs if column.name == name)
    codes = range(len(at) + 1 - len(levels), len(at) + 1)
    return {level: at_level(at, code) for level, code in zip(levels, codes, strict=True)}


def _held_at(fit: Fit, name: str, at: Positions, value: Any) -> Change:
    formula = fit.model.encoding.formula
    if formula and formula.offset and name in columns_in(formula.offset.expression):
        raise InputError(f"{name!r} cannot be held, since the offset stays at its average.")
    if any(own.name == name and own.kind == "date" for own in fit.model.encoding.inputs):
        raise InputError(f"{name!r} holds dates, and only a number or a level can be held.")
    if fit.problem.design.inputs[at[0]].category is None:
        if isinstance(value, numbers.Real) and math.isfinite(value):
            return at_value(at, float(value))
        raise InputError(f"{name!r} can only be held at a finite number, not {value!r}.")
    if (word := word_for(value)) not in (levels := _levels(fit, name, at)):
        raise InputError(f"{name!r} has no level {word!r}.{did_you_mean(word, levels)}")
    return levels[word]


def _grid(fit: Fit, name: str, at: Positions, block: Block) -> dict[Any, Change]:
    if fit.problem.design.inputs[at[0]].category:
        return _levels(fit, name, at)
    x = block.matrix.columns(at).toarray()[:, 0]
    values = np.unique(x)
    every = functools.partial(fit.problem.inputs.sweep, lambda b: _few_values(at, b), np.union1d)
    if len(values) <= 10 and len(x) < fit.problem.inputs.count:  # a sample can miss a rare one
        values = every()
    if len(values) > 10:
        ends = weighted_quantile(x, block.weight, np.array([0.005, 0.995]))
        low, high = ends if ends[0] < ends[1] else every()[[0, -1]]
        values = np.linspace(low, high, CURVE_POINTS)
    return {value: at_value(at, value) for value in values.tolist()}


def _few_values(at: Positions, block: Block) -> Array:
    """The column's ten least values and its greatest."""
    values = np.unique(block.matrix.columns(at).toarray())
    return np.append(values[:10], values[10:][-1:])
