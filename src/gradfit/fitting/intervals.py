"""Confidence and prediction intervals for new rows, from a fit or from a saved model."""

import math
import numbers
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import attrs
import numpy as np

from gradfit.core.cost import Cost
from gradfit.core.design import Design
from gradfit.core.errors import InputError
from gradfit.core.matrix import Array, Matrix, affine
from gradfit.display import ResultTable
from gradfit.numerics.redundancy import unidentified
from gradfit.numerics.student import critical_value, two_sided_tail

HOOK = "target_quantile"
SLICE_CELLS = 1 << 20
ANGLES = np.linspace(0, np.pi / 2, 13)


class Interval(NamedTuple):
    """For each row: the expected target or the probability of a class, and the two ends.

    With more than two classes, each has a column for every class. The ends are NaN where the
    training rows cannot identify the prediction.
    """

    prediction: Array
    low: Array
    high: Array

    def _table(self) -> ResultTable:
        columns = self._asdict()
        if self.prediction.ndim == 2:
            classes = range(self.prediction.shape[1])
            columns = {f"{key}_{k}": own[:, k] for k in classes for key, own in columns.items()}
        return ResultTable("", range(len(self.prediction)), columns)

    def to_frame(self) -> Any:
        """As a pandas frame."""
        return self._table().to_frame()

    def __repr__(self) -> str:
        return repr(self._table())

    def _repr_html_(self) -> str:
        return self._table()._repr_html_()


@attrs.frozen(eq=False, kw_only=True)
class Uncertainty:
    """The covariance of the coefficients of a centred `design`, as FFᵀ.

    Attributes:
        errors: The name of the kind of standard error.
        factor: F, shaped like the coefficients with one more axis.
        parameter_factor: More rows of F, for the values of the cost's own parameters.
        null_space: Directions of θ that change no training row's z, as columns. There may be none.
        freedom: The degrees of freedom of Student's t, or None if statistics are normal.
        pearson: Pearson's estimate of the dispersion. It is 0 if the fit is exact.
        residual_sd: The residual standard deviation of a row of weight 1, if the noise is normal.
        overdispersed: Whether the target clearly varies more than a fixed dispersion allows.
        weighted: Whether rows had relative weights, or were rates.
        cautions: Reasons to think that some intervals are too tight.
    """

    errors: str
    design: Design
    factor: Array
    parameter_factor: Array
    null_space: Array
    freedom: float | None
    pearson: float
    residual_sd: float | None
    overdispersed: bool
    weighted: bool
    cautions: list[str]

    def multiplier(self, level: float) -> float:
        """The critical value: an interval's half-width, in standard errors."""
        return critical_value(level, self.freedom)

    def p_value(self, statistic: Array) -> Array:
        return two_sided_tail(statistic, self.freedom)

    def to_data(self) -> dict[str, Any]:
        """As JSON data. Of the design, only its centre differs from the model's."""
        data = {name: getattr(self, name) for name in attrs.fields_dict(Uncertainty)}
        design = data.pop("design")
        data |= {"centre": design.centre, "centre_inputs": design.centre_inputs}
        return {key: np.asarray(value).tolist() for key, value in data.items()}

    @classmethod
    def from_data(cls, data: Any, design: Design, shape: tuple[int, ...]) -> "Uncertainty":
        """The saved uncertainty of a model with this design, and coefficients of this shape."""
        if isinstance(data, Uncertainty):
            return data
        if data is None or (isinstance(data, dict) and "absent" in data):
            why = (
                data["absent"]
                if data
                else "they come from a result, or from a file that result.save() or --save wrote. "
                "A version 1 file lacks them, so fit and save again"
            )
            raise InputError(f"This model has no intervals: {why}.")
        own, columns = dict(data), np.shape(data["factor"])[-1]  # the file's checksum covers it
        centre, of_inputs = own.pop("centre"), own.pop("centre_inputs")
        centre = None if centre is None else np.array(centre, float)
        shapes = {
            "factor": (*shape, columns),
            "parameter_factor": (-1, columns),
            "null_space": (shape[0], -1),
        }
        own |= {key: np.array(own[key], float).reshape(size) for key, size in shapes.items()}
        return cls(**own, design=attrs.evolve(design, centre=centre, centre_inputs=of_inputs))


def check_level(level: float) -> None:
    if not (isinstance(level, numbers.Real) and 0 < level < 1):
        raise InputError(f"level must be above 0 and below 1, such as 0.95, not {level!r}.")


def intervals(
    uncertainty: Uncertainty,
    cost: Cost,
    features: Matrix,
    z: Array,
    kind: str = "confidence",
    level: float = 0.95,
    sample_weight: Array | None = None,
) -> Interval:
    """The intervals of rows with these `features`, of the uncertainty's design, and this z."""
    check_level(level)
    if kind not in ("confidence", "prediction"):
        raise InputError(f"kind must be 'confidence' or 'prediction', not {kind!r}.")
    multiplier, mean = uncertainty.multiplier(level), cost.mean(z)
    step = max(1, SLICE_CELLS // (uncertainty.factor.shape[-1] * math.prod(mean.shape[1:]) or 1))
    slices = [slice(at, at + step) for at in range(0, len(z), step)]
    of_mean = kind == "confidence"
    errors = [_error(uncertainty, cost, features.take(at), z[at], of_mean) for at in slices]
    error = np.concatenate(errors or [mean])
    if kind == "prediction":
        weight = _new_weight(uncertainty, cost, sample_weight, len(z))
        ends = _target_ends(uncertainty, cost, z, error, multiplier, weight)
    elif mean.ndim == 2:
        from scipy.special import expit

        ends = [expit(_log_odds(cost, z) + side * multiplier * error) for side in (-1, 1)]
    else:
        ends = [cost.mean(z + side * multiplier * error) for side in (-1, 1)]
    low, high = np.minimum(*ends), np.maximum(*ends)
    for caution in uncertainty.cautions:
        warnings.warn(f"Some intervals may be too tight. {caution}", stacklevel=4)
    unknown = unidentified(affine(features, uncertainty.null_space))
    if unknown.any():
        low[unknown] = high[unknown] = np.nan
        warnings.warn(
            "The data cannot identify some of these predictions, so they have no interval: columns "
            "that always moved together in the fit do not in those rows.",
            stacklevel=4,
        )
    return Interval(mean, low, high)


def difference_steps(z: Array, unit: float) -> list[tuple[Array, Array | float]]:
    """A finite-difference step in each column of z, and its size, which grows with a row's |z|."""
    if z.ndim == 2:
        return [(move, 1e-4) for move in 1e-4 * np.eye(z.shape[1])]
    move = 1e-4 * unit + 1e-9 * np.abs(z)
    return [(move, move)]


def sensitivities(
    function: Callable[[Cost, Array], Array], cost: Cost, z: Array, unit: float = 1.0
) -> tuple[list[Array], list[Array]]:
    """A row-wise function's slopes in each column of z, and in each of the cost's parameters.

    `unit` is the distance in z over which its slope changes.
    """
    moves = difference_steps(z, unit)
    z = np.asfortranarray(z)  # sums over a few classes are then quick
    in_z = [((function(cost, z + d) - function(cost, z - d)).T / (2 * by)).T for d, by in moves]
    in_parameters = []
    for name, value in cost.parameters.items():
        width = 1e-5 * (np.abs(value).max() or 1.0)
        for nudge in width * np.eye(np.size(value)).reshape(-1, *np.shape(value)):
            above, below = (cost.at({**cost.parameters, name: value + d}) for d in (nudge, -nudge))
            in_parameters.append((function(above, z) - function(below, z)) / (2 * width))
    return in_z, in_parameters


def _error(
    uncertainty: Uncertainty, cost: Cost, features: Matrix, z: Array, of_mean: bool
) -> Array:
    """The standard error of z or, with many classes, of each one's log odds against the rest.

    `of_mean` adds the uncertainty of the cost's parameters, as an equivalent change in z.
    """
    factor = uncertainty.factor
    moves = affine(features, factor.reshape(len(factor), -1))
    if cost.traits.target in ("classes", "ordered"):
        in_z, in_parameters = sensitivities(_log_odds, cost, z)
        moves = np.stack(in_z, axis=2) @ moves.reshape(len(z), len(in_z), -1)
        if in_parameters:
            moves += np.stack(in_parameters, axis=2) @ uncertainty.parameter_factor
    elif of_mean and cost.parameters:
        (slope,), in_parameters = sensitivities(Cost.mean, cost, z)
        as_z = np.stack(in_parameters, axis=1) / np.where(slope == 0, np.inf, slope)[:, None]
        moves = moves + as_z @ uncertainty.parameter_factor
    return np.asarray(np.linalg.norm(moves, axis=-1))


def _log_odds(cost: Cost, z: Array) -> Array:
    probability = np.maximum(cost.mean(z), 1e-300)
    return np.asarray(
        np.log(probability) - np.log(probability @ (1 - np.eye(probability.shape[1])))
    )


def _new_weight(uncertainty: Uncertainty, cost: Cost, given: Array | None, rows: int) -> Array:
    """The new rows' precisions. Raises if the fit gives no distribution for a new target."""
    if HOOK not in cost.plugin or cost.traits.dispersion is None:
        raise InputError(
            f"{cost.plugin.name} gives no distribution for a new target, so there is no prediction "
            "interval. Ask for a confidence interval, or fit two Quantile costs."
        )
    if cost.traits.dispersion == "fixed" and (uncertainty.weighted or given is not None):
        raise InputError(
            f"{cost.plugin.name} has no prediction interval for weighted rows, or for rates."
        )
    if uncertainty.overdispersed and "dispersion" not in cost.plugin.methods[HOOK].arguments:
        raise InputError(
            f"The target varies more than {cost.plugin.name} allows, and its {HOOK} takes no "
            "dispersion, so prediction intervals would be too tight."
        )
    if given is None and uncertainty.weighted:
        raise InputError(
            "The fit was weighted, so a prediction interval needs the new rows' sample_weight."
        )
    return np.ones(rows) if given is None else given


def _target_ends(
    uncertainty: Uncertainty, cost: Cost, z: Array, error: Array, multiplier: float, weight: Array
) -> list[Array]:
    """The extreme target quantiles, over splits of the multiplier between z's error and noise.

    For normal noise that is the textbook interval, which is computed directly.
    """
    from scipy.special import ndtr

    if uncertainty.residual_sd is not None:
        half_width = multiplier * np.hypot(error, uncertainty.residual_sd / np.sqrt(weight))
        return [cost.mean(z - half_width), cost.mean(z + half_width)]

    def quantile(z: Array, dispersion: float, deviations: float) -> Array:
        probability = float(np.clip(ndtr(deviations), 1e-300, 1 - 1e-16))
        return np.asarray(cost.call(HOOK, z=z, dispersion=dispersion, probability=probability))

    if uncertainty.overdispersed and uncertainty.errors == "model":
        error = error * math.sqrt(uncertainty.pearson)
    ends = np.empty((2, len(z)))
    fixed = cost.traits.dispersion == "fixed" and not uncertainty.overdispersed
    for precision in np.unique(weight):
        rows, dispersion = weight == precision, 1.0 if fixed else uncertainty.pearson / precision
        tried = [
            quantile(z[rows] + q * math.sin(angle) * error[rows], dispersion, q * math.cos(angle))
            for q in (-multiplier, multiplier)
            for angle in ANGLES
        ]
        ends[:, rows] = np.min(tried, axis=0), np.max(tried, axis=0)
    return list(ends)
