"""Costs that outliers cannot drag far."""

from typing import Any

import attrs
import numpy as np

import gradfit
from gradfit import Array, options
from gradfit.numerics import weighted_quantile

# 95% efficiency on normal noise, whose median absolute value is 0.67449 standard deviations.
EFFICIENCY, NORMAL_MEDIAN = 1.345, 0.6744897501960817


@attrs.frozen
class Huber:
    """Squared error for residuals up to a threshold, and absolute error beyond it.

    Attributes:
        threshold: In the target's units. Left out, it is 1.345 × median|residual| / 0.67449,
            re-estimated until it settles.
        estimated: Whether `threshold` is only a first estimate, to be refined in the same way.
    """

    threshold: float | None = attrs.field(
        default=None, validator=options.optional(options.positive)
    )
    estimated: bool = attrs.field(default=False, validator=options.flag)

    @gradfit.hookimpl
    def pointwise_cost(self, z: Array, y: Array) -> tuple[Array, Array]:
        residual, threshold = z - y, self.threshold or np.inf
        slope = np.clip(residual, -threshold, threshold)
        return slope * (residual - slope / 2), slope

    @gradfit.hookimpl
    def cost_traits(self) -> gradfit.CostTraits:
        return gradfit.CostTraits(smooth=True)

    @gradfit.hookimpl
    def pointwise_curvature(self, z: Array, y: Array) -> Array:
        return (np.abs(z - y) <= (self.threshold or np.inf)).astype(np.float64)

    @gradfit.hookimpl
    def retune_cost(self, z: Array, y: Array, weight: Array | None) -> dict[str, Any] | None:
        if self.threshold and not self.estimated:
            return None
        size = np.abs(z - y)
        typical = float(weighted_quantile(size, weight, 0.5))
        # When most rows fit exactly the estimate would shrink for ever, so it stops at rounding.
        rounding = 1e-15 * float(np.abs(z).mean() or np.abs(y).mean() or 1.0)
        threshold = max(EFFICIENCY * typical / NORMAL_MEDIAN, 100 * rounding)
        if self.threshold and abs(threshold - self.threshold) <= 1e-10 * threshold + 8 * rounding:
            return None
        return {"threshold": threshold, "estimated": True}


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
        slope = (residual > 0) - self.quantile
        return slope * residual, slope

    @gradfit.hookimpl
    def cost_traits(self) -> gradfit.CostTraits:
        return gradfit.CostTraits(smooth=False)
