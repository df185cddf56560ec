"""Probit regression for gradfit."""

import attrs
import numpy as np
from numpy.typing import NDArray
from scipy.special import entr, erfcx, log_ndtr, ndtr

import gradfit
from gradfit import Array


def _hazard(z: Array) -> Array:
    """φ(z) / Φ(z), written so that neither underflows in the tails."""
    return np.asarray(np.sqrt(2 / np.pi) / erfcx(-z / np.sqrt(2)))


@attrs.frozen
class Probit:
    """Log loss for two classes, with the normal distribution function Φ(z) as the probability."""

    @gradfit.hookimpl
    def pointwise_cost(self, z: Array, y: Array) -> tuple[Array, Array]:
        loss = -y * log_ndtr(z) - (1 - y) * log_ndtr(-z)
        return loss, (1 - y) * _hazard(-z) - y * _hazard(z)

    @gradfit.hookimpl
    def cost_traits(self) -> gradfit.CostTraits:
        return gradfit.CostTraits(
            target="binary", requirement="from 0 to 1", smooth=True, dispersion="fixed"
        )

    @gradfit.hookimpl
    def invalid_targets(self, y: Array) -> NDArray[np.bool_]:
        return (y < 0) | (y > 1)

    @gradfit.hookimpl
    def inverse_link(self, z: Array) -> Array:
        return np.asarray(ndtr(z))

    @gradfit.hookimpl
    def pointwise_curvature(self, z: Array, y: Array) -> Array:
        yes, no = _hazard(z), _hazard(-z)
        return y * yes * (yes + z) + (1 - y) * no * (no - z)

    @gradfit.hookimpl
    def pointwise_information(self, z: Array) -> Array:
        return _hazard(z) * _hazard(-z)

    @gradfit.hookimpl
    def pointwise_deviance(self, z: Array, y: Array) -> Array:
        return np.asarray(2 * (self.pointwise_cost(z, y)[0] - entr(y) - entr(1 - y)))

    @gradfit.hookimpl
    def pointwise_log_likelihood(self, z: Array, y: Array) -> Array:
        return -self.pointwise_cost(z, y)[0]
