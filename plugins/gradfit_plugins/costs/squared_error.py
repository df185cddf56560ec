"""Least squares."""

import attrs
import numpy as np

import gradfit
from gradfit import Array


@attrs.frozen
class SquaredError:
    """(z − y)² / 2: least squares."""

    @gradfit.hookimpl
    def pointwise_cost(self, z: Array, y: Array) -> tuple[Array, Array]:
        residual = z - y
        return residual * residual / 2, residual

    @gradfit.hookimpl
    def cost_traits(self) -> gradfit.CostTraits:
        return gradfit.CostTraits(quadratic=True, smooth=True, tested=True, dispersion="estimated")

    @gradfit.hookimpl
    def pointwise_curvature(self, z: Array) -> Array:
        return np.ones(len(z))

    @gradfit.hookimpl
    def pointwise_deviance(self, z: Array, y: Array) -> Array:
        return (z - y) ** 2

    @gradfit.hookimpl
    def pointwise_log_likelihood(self, z: Array, y: Array, dispersion: Array) -> Array:
        return -((z - y) ** 2 / dispersion + np.log(2 * np.pi * dispersion)) / 2

    @gradfit.hookimpl
    def target_quantile(self, z: Array, dispersion: float, probability: float) -> Array:
        from scipy.special import ndtri

        return z + float(np.sqrt(dispersion) * ndtri(probability))
