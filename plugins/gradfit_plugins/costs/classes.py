"""Costs for two classes, and for more."""

import attrs
import numpy as np
from numpy.typing import NDArray

import gradfit
from gradfit import Array


@attrs.frozen
class Logistic:
    """log(1 + eᶻ) − yz: log loss for two classes, or for proportions."""

    @gradfit.hookimpl
    def pointwise_cost(self, z: Array, y: Array) -> tuple[Array, Array]:
        # Computed from exp(−|z|), so that neither tail overflows or rounds to zero.
        tail = np.exp(np.copysign(z, -1.0))
        loss = np.log1p(tail)
        residual = ~np.signbit(z) - y
        loss += residual * z
        tail /= 1 + tail
        residual -= np.copysign(tail, z, out=tail)
        return loss, residual

    @gradfit.hookimpl
    def cost_traits(self) -> gradfit.CostTraits:
        return gradfit.CostTraits(
            target="binary",
            requirement="from 0 to 1",
            smooth=True,
            z_unit=1.0,
            tested=True,
            dispersion="fixed",
        )

    @gradfit.hookimpl
    def pointwise_curvature(self, z: Array) -> Array:
        tail: Array = np.exp(-np.abs(z))
        return tail / (1 + tail) ** 2

    @gradfit.hookimpl
    def inverse_link(self, z: Array) -> Array:
        tail = np.exp(-np.abs(z))
        return np.asarray(np.where(z >= 0, 1.0, tail) / (1 + tail))

    @gradfit.hookimpl
    def invalid_targets(self, y: Array) -> NDArray[np.bool_]:
        return (y < 0) | (y > 1)

    @gradfit.hookimpl
    def pointwise_deviance(self, z: Array, y: Array) -> Array:
        from scipy.special import entr

        return np.asarray(2 * (self.pointwise_cost(z, y)[0] - entr(y) - entr(1 - y)))

    @gradfit.hookimpl
    def pointwise_log_likelihood(self, z: Array, y: Array) -> Array:
        return -self.pointwise_cost(z, y)[0]


@attrs.frozen
class Multinomial:
    """log Σₖ exp(zₖ) − z of the true class: log loss for any number of classes."""

    @gradfit.hookimpl
    def pointwise_cost(self, z: Array, y: Array) -> tuple[Array, Array]:
        true = np.arange(len(y)), y.astype(np.intp)
        shifted = np.array(z, order="F")  # numpy is slow along short rows
        shifted -= shifted.max(axis=1, keepdims=True)
        exp_z = np.exp(shifted)
        # Sum the other classes separately, so a confident row's gradient does not round to zero.
        own, exp_z[true] = exp_z[true], 0.0
        others = exp_z.sum(axis=1)
        exp_z[true] = -others
        return np.log1p(own - 1 + others) - shifted[true], exp_z / (own + others)[:, None]

    @gradfit.hookimpl
    def cost_traits(self) -> gradfit.CostTraits:
        return gradfit.CostTraits(target="classes", smooth=True, tested=True, dispersion="fixed")

    @gradfit.hookimpl
    def pointwise_curvature(self, z: Array) -> Array:
        probability, diagonal = self.inverse_link(z), np.arange(z.shape[1])
        curvature = -probability[:, :, None] * probability[:, None, :]
        curvature[:, diagonal, diagonal] = 0.0
        curvature[:, diagonal, diagonal] = -curvature.sum(axis=2)
        return curvature

    @gradfit.hookimpl
    def inverse_link(self, z: Array) -> Array:
        exp_z: Array = np.exp(z - z.max(axis=1, keepdims=True))
        exp_z /= exp_z.sum(axis=1, keepdims=True)
        return exp_z

    @gradfit.hookimpl
    def pointwise_deviance(self, z: Array, y: Array) -> Array:
        return 2 * self.pointwise_cost(z, y)[0]

    @gradfit.hookimpl
    def pointwise_log_likelihood(self, z: Array, y: Array) -> Array:
        return -self.pointwise_cost(z, y)[0]
