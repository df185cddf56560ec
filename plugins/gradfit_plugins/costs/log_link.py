"""Costs for counts and for positive amounts. Both predict eᶻ."""

import attrs
import numpy as np
from numpy.typing import NDArray

import gradfit
from gradfit import Array

LARGEST_EXPONENT = 400.0


def _bounded_exp(z: Array) -> tuple[Array, Array]:
    """eᶻ and its slope. Far past any real prediction it goes on as a line, and stays finite."""
    if not z.max(initial=0) > LARGEST_EXPONENT:
        value = np.exp(z)
        return value, value
    slope = np.exp(np.minimum(z, LARGEST_EXPONENT))
    return slope * (1 + np.clip(z - LARGEST_EXPONENT, 0, 1e30)), slope


@attrs.frozen
class Poisson:
    """eᶻ − yz: counts and rates."""

    @gradfit.hookimpl
    def pointwise_cost(self, z: Array, y: Array) -> tuple[Array, Array]:
        mean, slope = _bounded_exp(z)
        return mean - y * z, slope - y

    @gradfit.hookimpl
    def cost_traits(self) -> gradfit.CostTraits:
        return gradfit.CostTraits(
            requirement="0 or more", smooth=True, tested=True, dispersion="fixed"
        )

    @gradfit.hookimpl
    def pointwise_curvature(self, z: Array) -> Array:
        return _bounded_exp(z)[1]

    @gradfit.hookimpl
    def inverse_link(self, z: Array) -> Array:
        return _bounded_exp(z)[0]

    @gradfit.hookimpl
    def invalid_targets(self, y: Array) -> NDArray[np.bool_]:
        return y < 0

    @gradfit.hookimpl
    def pointwise_deviance(self, z: Array, y: Array) -> Array:
        from scipy.special import kl_div

        return np.asarray(2 * kl_div(y, self.inverse_link(z)))

    @gradfit.hookimpl
    def pointwise_log_likelihood(self, z: Array, y: Array) -> Array:
        from scipy.special import gammaln

        return np.asarray(-self.pointwise_cost(z, y)[0] - gammaln(y + 1))

    @gradfit.hookimpl
    def target_quantile(self, z: Array, probability: float) -> Array:
        from scipy.stats import poisson

        return np.asarray(poisson.ppf(probability, self.inverse_link(z)))


@attrs.frozen
class Gamma:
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
    def inverse_link(self, z: Array) -> Array:
        return _bounded_exp(z)[0]

    @gradfit.hookimpl
    def invalid_targets(self, y: Array) -> NDArray[np.bool_]:
        return y <= 0

    @gradfit.hookimpl
    def pointwise_deviance(self, z: Array, y: Array) -> Array:
        log_ratio = np.log(y) - z
        return 2 * (np.expm1(log_ratio) - log_ratio)

    @gradfit.hookimpl
    def pointwise_log_likelihood(self, z: Array, y: Array, dispersion: Array) -> Array:
        from scipy.stats import gamma

        return np.asarray(gamma.logpdf(y, 1 / dispersion, scale=np.exp(z) * dispersion))

    @gradfit.hookimpl
    def target_quantile(self, z: Array, dispersion: float, probability: float) -> Array:
        from scipy.stats import gamma

        return np.asarray(gamma.ppf(probability, 1 / dispersion, scale=np.exp(z) * dispersion))
