"""The cost for counts that vary more than Poisson counts do."""

from collections.abc import Mapping

import attrs
import numpy as np

import gradfit
from gradfit import Array
from gradfit_plugins.costs.by_count import by_count
from gradfit_plugins.costs.log_link import LogLink

Named = Mapping[str, float]

# Beyond this z the loss is extended linearly, so that no product overflows.
LARGEST_Z = 300.0
# Stirling's series, in odd powers of 1/x. From x = 12 it is exact to rounding.
STIRLING = np.array([1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360])
STIRLING_FROM = 12


@attrs.frozen
class NegativeBinomial(LogLink):
    """Counts of mean μ = eᶻ and variance μ + μ²/shape. The shape is estimated with θ."""

    cost_traits = LogLink.cost_traits  # `tested` does not count if it is inherited

    @gradfit.hookimpl
    def cost_parameters(self, y: Array, weight: Array | None) -> dict[str, gradfit.Parameter]:
        mean = np.average(y, weights=weight) or 1.0
        excess = np.average((y / mean - 1) ** 2, weights=weight) - 1 / mean
        return {"shape": gradfit.Parameter(1 / np.clip(excess, 0.1, 10), "positive")}

    @gradfit.hookimpl
    def pointwise_cost(
        self, z: Array, y: Array, parameters: Named
    ) -> tuple[Array, Array, dict[str, Array]]:
        # Half the deviance, plus the loss of a perfect prediction. The textbook's log-gamma terms
        # would cancel to nothing but rounding when the counts or the shape are huge.
        shape = parameters["shape"]
        loss, slope, shape_slope = _half_deviance(z, y, shape)
        perfect = by_count(_perfect_loss, y, float(shape))
        loss += perfect[0]
        shape_slope += perfect[1]
        return loss, slope, {"shape": shape_slope}

    @gradfit.hookimpl
    def pointwise_curvature(self, z: Array, y: Array, parameters: Named) -> Array:
        shape, mean = parameters["shape"], self.inverse_link(z)
        return np.asarray(mean / (mean + shape) * (y + shape) / (mean + shape) * shape)

    @gradfit.hookimpl
    def pointwise_information(self, z: Array, parameters: Named) -> Array:
        return self.pointwise_curvature(z, self.inverse_link(z), parameters)

    @gradfit.hookimpl
    def inverse_link(self, z: Array) -> Array:
        return np.asarray(np.exp(z.clip(-LARGEST_Z, LARGEST_Z)))

    @gradfit.hookimpl
    def pointwise_deviance(self, z: Array, y: Array, parameters: Named) -> Array:
        return 2 * np.maximum(_half_deviance(z, y, parameters["shape"])[0], 0)

    @gradfit.hookimpl
    def pointwise_log_likelihood(self, z: Array, y: Array, parameters: Named) -> Array:
        return -self.pointwise_cost(z, y, parameters)[0] - by_count(_constant, y)

    @gradfit.hookimpl
    def target_quantile(self, z: Array, probability: float, parameters: Named) -> Array:
        from scipy.stats import nbinom

        shape = parameters["shape"]
        return np.asarray(nbinom.ppf(probability, shape, shape / (shape + self.inverse_link(z))))


def _half_deviance(z: Array, y: Array, shape: float) -> tuple[Array, Array, Array]:
    """Half the unit deviance, and its derivatives with respect to z and the shape."""
    within = z.clip(-LARGEST_Z, LARGEST_Z)
    mean = np.exp(within)
    residual, fitted, seen = mean - y, mean + shape, y + shape
    # Each log of a ratio is log1p(difference / smaller part), which is accurate at any ratio.
    size = np.abs(residual)
    log_totals = np.copysign(np.log1p(size / np.minimum(fitted, seen)), residual)
    smaller = np.minimum((y + (y == 0)) * fitted, mean * seen)
    log_shares = np.copysign(np.log1p(shape * size / smaller), residual)
    residual /= fitted
    slope = shape * residual
    return shape * log_totals - y * log_shares + slope * (z - within), slope, log_totals - residual


def _perfect_loss(y: Array, shape: float) -> Array:
    """Two rows: the saturated loss (at μ = y), and its derivative with respect to the shape."""
    leading = np.array([np.log1p(y / shape), -y / (y + shape) / shape]) / 2
    errors = _stirling_error(np.append(shape, y + shape))
    return np.asarray(leading + (errors[:, :1] - errors[:, 1:]))


def _constant(y: Array) -> Array:
    """log y! − y log y + y: the part of the likelihood that the loss leaves out."""
    safe = y + (y == 0)
    return np.asarray((y > 0) * (np.log(2 * np.pi * safe) / 2 + _stirling_error(safe)[0]))


def _stirling_error(x: Array) -> Array:
    """Two rows: log Γ(x) − (x − ½) log x + x − ½ log 2π, and its derivative."""
    small = x < STIRLING_FROM
    inverse = 1 / (x + STIRLING_FROM * small)
    square, powers = inverse**2, np.arange(1, 2 * len(STIRLING), 2)
    value = inverse * np.polyval(STIRLING[::-1], square)
    slope = -square * np.polyval((powers * STIRLING)[::-1], square)
    if small.any():  # undo the shift with the recurrence Γ(x + 1) = x Γ(x)
        steps = x[small] + np.arange(STIRLING_FROM)[:, None]
        logs = np.log1p(1 / steps)
        value[small] += ((steps + 0.5) * logs - 1).sum(axis=0)
        slope[small] += (logs - (steps + 0.5) / steps / (steps + 1)).sum(axis=0)
    return np.array([value, slope])
