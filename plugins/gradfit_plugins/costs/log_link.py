"""Costs for counts and for positive amounts. All predict eᶻ."""

from numbers import Real

import attrs
import numpy as np
from numpy.typing import NDArray

import gradfit
from gradfit import Array, options
from gradfit_plugins.costs.by_count import by_count

LARGEST_EXPONENT = 400.0


def _bounded_exp(z: Array) -> tuple[Array, Array]:
    """eᶻ and its derivative, extended linearly past LARGEST_EXPONENT so that they stay finite."""
    if not z.max(initial=0) > LARGEST_EXPONENT:
        value = np.exp(z)
        return value, value
    slope = np.exp(np.minimum(z, LARGEST_EXPONENT))
    return slope * (1 + np.clip(z - LARGEST_EXPONENT, 0, 1e30)), slope


def _log_factorial(y: Array) -> Array:
    from scipy.special import gammaln

    return np.asarray(gammaln(y + 1))


@attrs.frozen
class LogLink:
    """What these costs share. The traits are those of counts."""

    @gradfit.hookimpl
    def cost_traits(self) -> gradfit.CostTraits:
        return gradfit.CostTraits(
            requirement="0 or more", smooth=True, tested=True, dispersion="fixed"
        )

    @gradfit.hookimpl
    def inverse_link(self, z: Array) -> Array:
        return _bounded_exp(z)[0]

    @gradfit.hookimpl
    def invalid_targets(self, y: Array) -> NDArray[np.bool_]:
        return y < 0


@attrs.frozen
class Poisson(LogLink):
    """eᶻ − yz: counts and rates."""

    cost_traits = LogLink.cost_traits  # `tested` does not count if it is inherited

    @gradfit.hookimpl
    def pointwise_cost(self, z: Array, y: Array) -> tuple[Array, Array]:
        mean, slope = _bounded_exp(z)
        return mean - y * z, slope - y

    @gradfit.hookimpl
    def pointwise_curvature(self, z: Array) -> Array:
        return _bounded_exp(z)[1]

    @gradfit.hookimpl
    def pointwise_deviance(self, z: Array, y: Array) -> Array:
        mean = self.inverse_link(z)
        return np.asarray(2 * (y * np.log((y + (y == 0)) / mean.clip(1e-290)) + (mean - y)))

    @gradfit.hookimpl
    def pointwise_log_likelihood(self, z: Array, y: Array) -> Array:
        return np.asarray(-self.pointwise_cost(z, y)[0] - by_count(_log_factorial, y))

    @gradfit.hookimpl
    def target_quantile(self, z: Array, dispersion: float, probability: float) -> Array:
        from scipy.stats import nbinom, norm, poisson

        mean = self.inverse_link(z)
        # Beyond 1e9 counts are as good as normal, and scipy's exact quantiles begin to fail.
        normal = np.rint(mean + norm.ppf(probability) * np.sqrt(dispersion * mean))
        large, mean = mean > 1e9 * dispersion, mean.clip(1e-300, 1e9 * dispersion)
        if dispersion > 1:  # a negative binomial whose variance is that many times its mean
            exact = nbinom.ppf(probability, mean / (dispersion - 1), 1 / dispersion)
        else:
            exact = poisson.ppf(probability, mean)
        return np.asarray(np.where(large, normal, exact))


@attrs.frozen
class Gamma(LogLink):
    """y·e⁻ᶻ + z: positive amounts whose spread grows with their size, with a log link."""

    @gradfit.hookimpl
    def pointwise_cost(self, z: Array, y: Array) -> tuple[Array, Array]:
        inverse, slope = _bounded_exp(-z)
        return y * inverse + z, 1 - y * slope

    @gradfit.hookimpl
    def cost_traits(self) -> gradfit.CostTraits:
        return gradfit.CostTraits(
            requirement="above 0", smooth=True, tested=True, dispersion="estimated"
        )

    @gradfit.hookimpl
    def pointwise_curvature(self, z: Array, y: Array) -> Array:
        return y * _bounded_exp(-z)[1]

    @gradfit.hookimpl
    def pointwise_information(self, z: Array) -> Array:
        return np.ones(len(z))

    @gradfit.hookimpl
    def invalid_targets(self, y: Array) -> NDArray[np.bool_]:
        return y <= 0

    @gradfit.hookimpl
    def pointwise_deviance(self, z: Array, y: Array) -> Array:
        log_ratio = np.log(y) - z
        return 2 * (np.expm1(log_ratio) - log_ratio)

    @gradfit.hookimpl
    def pointwise_log_likelihood(self, z: Array, y: Array, dispersion: Array) -> Array:
        from scipy.special import gammaln

        log_ratio = np.log(y / dispersion) - z
        return np.asarray(
            log_ratio / dispersion - np.exp(log_ratio) - np.log(y) - gammaln(1 / dispersion)
        )

    @gradfit.hookimpl
    def target_quantile(self, z: Array, dispersion: float, probability: float) -> Array:
        from scipy.special import gammaincinv

        return np.asarray(gammaincinv(1 / dispersion, probability) * np.exp(z) * dispersion)


@attrs.frozen
class Tweedie(LogLink):
    """Amounts that are often exactly 0, such as insurance claims, with a log link.

    Attributes:
        power: The variance is proportional to the mean to this power. Poisson is 1, and Gamma 2.
    """

    power: float = attrs.field(
        default=1.5,
        validator=options.requiring(
            lambda power: isinstance(power, Real) and 1 < float(power) < 2,
            "above 1 (Poisson) and below 2 (Gamma)",
        ),
    )

    @gradfit.hookimpl
    def pointwise_cost(self, z: Array, y: Array) -> tuple[Array, Array]:
        up, down = 2 - self.power, self.power - 1
        rising, rising_slope = _bounded_exp(up * z)
        falling, falling_slope = _bounded_exp(-down * z)
        return rising / up + y * falling / down, rising_slope - y * falling_slope

    @gradfit.hookimpl
    def cost_traits(self) -> gradfit.CostTraits:
        return gradfit.CostTraits(
            requirement="0 or more", smooth=True, tested=True, dispersion="estimated"
        )

    @gradfit.hookimpl
    def pointwise_curvature(self, z: Array, y: Array) -> Array:
        up, down = 2 - self.power, self.power - 1
        return up * _bounded_exp(up * z)[1] + down * y * _bounded_exp(-down * z)[1]

    @gradfit.hookimpl
    def pointwise_information(self, z: Array) -> Array:
        return _bounded_exp((2 - self.power) * z)[1]

    @gradfit.hookimpl
    def pointwise_deviance(self, z: Array, y: Array) -> Array:
        up, down, safe = 2 - self.power, self.power - 1, y + (y == 0)
        miss = z - np.log(safe)
        excess = safe**up * (np.expm1(up * miss) / up + np.expm1(-down * miss) / down)
        return 2 * np.where(y > 0, excess, np.exp(up * z) / up)

    @gradfit.hookimpl
    def pointwise_log_likelihood(self, z: Array, y: Array, dispersion: Array) -> Array:
        from gradfit_plugins.costs.compound_poisson import log_density_at_mean

        density, positive = -self.pointwise_deviance(z, y) / (2 * dispersion), y > 0
        events = (y ** (2 - self.power) / (dispersion * (2 - self.power)))[positive]
        density[positive] += log_density_at_mean(events, self._shape) - np.log(y[positive])
        return np.asarray(density)

    @gradfit.hookimpl
    def target_quantile(self, z: Array, dispersion: float, probability: float) -> Array:
        from gradfit_plugins.costs.compound_poisson import quantile

        events = self.pointwise_information(z) / (dispersion * (2 - self.power))
        return self.inverse_link(z) * quantile(events, self._shape, probability)

    @property
    def _shape(self) -> float:
        """A Tweedie amount is the sum of a Poisson number of gamma amounts of this shape."""
        return (2 - self.power) / (self.power - 1)
