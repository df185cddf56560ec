"""Costs that are robust to outliers."""

from typing import Any

import attrs
import numpy as np

import gradfit
from gradfit import Array, options
from gradfit.numerics import weighted_quantile

# Huber's constant for 95% efficiency on normal noise, and that noise's median absolute value.
EFFICIENCY, NORMAL_MEDIAN = 1.345, 0.6744897501960817


@attrs.frozen
class Huber:
    """Squared error for residuals up to a threshold, and absolute error beyond it.

    Attributes:
        threshold: In the target's units. Left out, it is 1.345 × median|residual| / 0.67449,
            re-estimated until it settles.
    """

    threshold: float | None = attrs.field(
        default=None, validator=options.optional(options.positive)
    )

    @gradfit.hookimpl
    def pointwise_cost(self, z: Array, y: Array) -> tuple[Array, Array]:
        residual, threshold = z - y, self.threshold or np.inf
        slope = np.clip(residual, -threshold, threshold)
        return slope * (residual - slope / 2), slope

    @gradfit.hookimpl
    def cost_traits(self) -> gradfit.CostTraits:
        return gradfit.CostTraits(smooth=True, tested=True)

    @gradfit.hookimpl
    def pointwise_curvature(self, z: Array, y: Array) -> Array:
        return (np.abs(z - y) <= (self.threshold or np.inf)).astype(np.float64)

    @gradfit.hookimpl
    def retune_cost(
        self, z: Array, y: Array, weight: Array | None, retuned: dict[str, Any], converged: bool
    ) -> dict[str, Any] | None:
        if self.threshold and not retuned:
            return None
        typical = float(weighted_quantile(np.abs(z - y), weight, 0.5))
        # When most rows fit exactly the estimate would shrink for ever, so it stops at rounding.
        sizes = np.abs(y[:: len(y) // 1000 + 1])
        usual = np.median(sizes[sizes > 0]) if sizes.any() else np.abs(y).max() or 1.0
        rounding = 1e-15 * float(max(np.abs(z).mean(), usual))
        estimate = max(EFFICIENCY * typical / NORMAL_MEDIAN, 100 * rounding)
        if converged and estimate <= 1e4 * rounding:
            _require_few_ties(y, weight)
        if not (self.threshold and converged):
            return {"threshold": estimate, "memo": []}
        trials = [*retuned["memo"], [self.threshold, estimate]]
        following = max(_regula_falsi(trials) or _extrapolate(trials[-3:]), 100 * rounding)
        if (
            min(abs(np.array([estimate, following]) - self.threshold))
            <= 1e-11 * estimate + 4 * rounding
        ):
            return None
        return {"threshold": following, "memo": trials}


def _require_few_ties(y: Array, weight: Array | None) -> None:
    """If most targets tie, the fit is that constant, whatever the other rows show."""
    commonest = float(weighted_quantile(y, weight, 0.5))
    if 0.5 <= (share := float(np.average(y == commonest, weights=weight))) < 1:
        raise gradfit.InputError(
            f"Huber cannot estimate a scale, since {share:.0%} of the targets are {commonest:g}. "
            "Give it a threshold in the target's units, or use a cost for such data, such as "
            "tweedie for amounts that are often 0."
        )


def _regula_falsi(trials: list[list[float]]) -> float | None:
    """The next threshold by regula falsi, or None until the trials bracket the fixed point."""
    under = [trial for trial in trials if trial[1] > trial[0]]
    over = [trial for trial in trials if trial[1] <= trial[0]]
    if not (under and over):
        return None
    (low, low_estimate), (high, high_estimate) = under[-1], over[-1]
    if len(trials) % 3 == 0:  # bisect, since regula falsi alone can stall at one end
        return float(np.sqrt(low) * np.sqrt(high))
    return low + (high - low) * (low_estimate - low) / (low_estimate - low + high - high_estimate)


def _extrapolate(trials: list[list[float]]) -> float:
    """The next threshold, from recent (threshold, estimate) pairs.

    Fixed-point iteration can need thousands of rounds. The estimate is piecewise linear in
    the threshold, so three collinear pairs allow a secant step to the fixed point.
    """
    threshold, estimate = trials[-1]
    runs, rises = np.diff(trials, axis=0).T
    if len(trials) < 3 or not runs.all():
        return estimate
    before, slope = rises / runs
    if abs(slope - before) > 0.1 * abs(1 - slope):
        return estimate
    if slope >= 1:  # it is moving away from this line's fixed point, slowly at first
        step = np.sign(estimate - threshold) * max(abs(estimate - threshold), 2 * abs(runs[-1]))
    else:
        step = (estimate - threshold) / (1 - slope)
    return float(
        np.clip(threshold + step, min(estimate, threshold / 2), max(estimate, 2 * threshold))
    )


@attrs.frozen
class Quantile:
    """The pinball loss, whose optimum predicts a quantile of the target.

    Attributes:
        quantile: Which one: 0.5 is the median.
    """

    quantile: float = attrs.field(default=0.5, validator=options.fraction)

    @gradfit.hookimpl
    def pointwise_cost(self, z: Array, y: Array) -> tuple[Array, Array]:
        residual = z - y
        slope: Array = np.subtract(residual > 0, self.quantile)
        return slope * residual, slope

    @gradfit.hookimpl
    def cost_traits(self) -> gradfit.CostTraits:
        return gradfit.CostTraits(smooth=False, tested=True)
