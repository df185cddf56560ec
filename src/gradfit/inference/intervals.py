"""Confidence and prediction intervals for new rows."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gradfit.core.cost import Cost
from gradfit.core.errors import InputError
from gradfit.core.values import Array
from gradfit.inference.covariance import NoErrors, Uncertainty, uncertainty_of
from gradfit.inference.fitted import Fitted
from gradfit.inference.goodness import residual_sd
from gradfit.inference.summary import check_options

if TYPE_CHECKING:
    from gradfit.api.result import Result

SLICE_CELLS = 1 << 20
ANGLES = np.linspace(0, np.pi / 2, 13)


class Interval(NamedTuple):
    """For each row: the expected target or the probability of a class, and the two ends.

    With more than two classes, each has a column for every class.
    """

    prediction: Array
    low: Array
    high: Array


def intervals_for(
    result: "Result",
    inputs: Array,
    offset: Array | None,
    kind: str,
    level: float,
    errors: str,
    sample_weight: Any,
) -> Interval:
    """See `Result.interval`. `inputs` are encoded."""
    check_options(level, errors)
    if kind not in ("confidence", "prediction"):
        raise InputError(f"kind must be 'confidence' or 'prediction', not {kind!r}.")
    try:
        if result.status in ("diverged", "unbounded"):
            raise NoErrors(f"the fit ended {result.status!r}")
        fitted = Fitted.of(result)
        uncertainty = uncertainty_of(fitted, errors)
    except NoErrors as why:
        raise InputError(f"No intervals, since there are no standard errors: {why}.") from None
    cost, multiplier = result.model.cost, uncertainty.multiplier(level)
    z = result.model.linear(inputs, offset)
    step = max(1, SLICE_CELLS // (uncertainty.factor.size // len(result.names) + len(result.names)))
    errors_in_z = [
        _standard_error(fitted, uncertainty, inputs[at : at + step], z[at : at + step])
        for at in range(0, len(z), step)
    ]
    error = np.concatenate(errors_in_z or [z])
    if kind == "prediction":
        weight = _new_weight(fitted, sample_weight, len(z))
        ends = _target_ends(fitted, uncertainty, z, error, multiplier, weight)
    elif z.ndim == 2:
        from scipy.special import expit

        ends = [expit(_log_odds(cost, z) + side * multiplier * error) for side in (-1, 1)]
    else:
        ends = [cost.mean(z + side * multiplier * error) for side in (-1, 1)]
    return Interval(cost.mean(z), np.minimum(*ends), np.maximum(*ends))


def _standard_error(fitted: Fitted, uncertainty: Uncertainty, inputs: Array, z: Array) -> Array:
    """Of z or, with classes, of each one's log odds against the rest."""
    design, factor = fitted.problem.design, uncertainty.factor
    moves = np.tensordot(design(inputs), factor[design.intercept :], 1)
    if design.intercept:
        moves += factor[0]
    if z.ndim == 2:
        cost, width = fitted.problem.cost, 1e-5
        slopes = [
            (_log_odds(cost, z + nudge) - _log_odds(cost, z - nudge)) / (2 * width)
            for nudge in width * np.eye(z.shape[1])
        ]
        moves = np.stack(slopes, axis=2) @ moves
    return np.asarray(np.linalg.norm(moves, axis=-1))


def _log_odds(cost: Cost, z: Array) -> Array:
    chance = np.maximum(cost.mean(z), 1e-300)
    return np.asarray(np.log(chance) - np.log(chance @ (1 - np.eye(z.shape[1]))))


def _new_weight(fitted: Fitted, given: Any, rows: int) -> Array:
    """The new rows' precisions, after refusing a fit that says nothing of their spread."""
    cost = fitted.problem.cost
    if "target_quantile" not in cost.plugin or cost.traits.dispersion is None:
        raise InputError(
            f"{cost.plugin.name} gives no distribution for a new target, so there is no prediction "
            "interval. Use kind='confidence', or fit two Quantile costs."
        )
    if cost.traits.dispersion == "fixed" and (fitted.relative_weights or given is not None):
        raise InputError(f"{cost.plugin.name} has no prediction interval for weighted rows.")
    if given is None and fitted.relative_weights:
        raise InputError(
            "The fit was weighted, so a prediction interval needs the new rows' sample_weight."
        )
    try:
        weight = np.broadcast_to(np.asarray(1.0 if given is None else given, dtype=float), rows)
    except (TypeError, ValueError):
        weight = np.zeros(1)
    if not ((weight > 0) & np.isfinite(weight)).all():
        raise InputError(f"sample_weight must be a number above 0, or {rows:,} such numbers.")
    return weight


def _target_ends(
    fitted: Fitted,
    uncertainty: Uncertainty,
    z: Array,
    error: Array,
    multiplier: float,
    weight: Array,
) -> list[Array]:
    """The extremes of the target, with the multiplier shared between z's error and the noise.

    For normal noise that is the textbook interval, which is computed directly.
    """
    from scipy.special import ndtr

    cost = fitted.problem.cost
    fixed = cost.traits.dispersion == "fixed"
    if not fixed and (cost.traits.quadratic or not uncertainty.pearson):
        reach = multiplier * np.hypot(error, residual_sd(fitted, uncertainty) / np.sqrt(weight))
        return [cost.mean(z - reach), cost.mean(z + reach)]

    def quantile(z: Array, dispersion: float, deviations: float) -> Array:
        chance = float(np.clip(ndtr(deviations), 1e-300, 1 - 1e-16))
        hook = "target_quantile"
        return np.asarray(cost.plugin.call(hook, z=z, dispersion=dispersion, probability=chance))

    # Extra variance is applied last, to both parts, so a sandwich must not bring it in twice.
    stretch = math.sqrt(uncertainty.pearson) if uncertainty.overdispersed else 1.0
    error = error / stretch if uncertainty.errors == "sandwich" else error
    ends = np.empty((2, len(z)))
    for precision in np.unique(weight):
        rows, dispersion = weight == precision, 1.0 if fixed else uncertainty.pearson / precision
        tried = [
            quantile(z[rows] + q * math.sin(angle) * error[rows], dispersion, q * math.cos(angle))
            for q in (-multiplier, multiplier)
            for angle in ANGLES
        ]
        ends[:, rows] = np.min(tried, axis=0), np.max(tried, axis=0)
    if stretch > 1:
        mean = cost.mean(z)
        ends = np.maximum(mean + stretch * (ends - mean), quantile(z, 1.0, -np.inf))
    return list(ends)
