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
        # Written about the favoured class, so that neither tail overflows or rounds to zero.
        tail = np.exp(np.copysign(z, -1.0))
        loss = np.log1p(tail)
        miss = ~np.signbit(z) - y
        loss += miss * z
        tail /= 1 + tail
        miss -= np.copysign(tail, z, out=tail)
        return loss, miss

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
        odds = np.exp(shifted)
        # The other classes are summed alone, so that a sure row's slope does not round to zero.
        own, odds[true] = odds[true], 0.0
        others = odds.sum(axis=1)
        odds[true] = -others
        return np.log1p(own - 1 + others) - shifted[true], odds / (own + others)[:, None]

    @gradfit.hookimpl
    def cost_traits(self) -> gradfit.CostTraits:
        return gradfit.CostTraits(target="classes", smooth=True, tested=True, dispersion="fixed")

    @gradfit.hookimpl
    def pointwise_curvature(self, z: Array) -> Array:
        chance, diagonal = self.inverse_link(z), np.arange(z.shape[1])
        curvature = -chance[:, :, None] * chance[:, None, :]
        curvature[:, diagonal, diagonal] = 0.0
        curvature[:, diagonal, diagonal] = -curvature.sum(axis=2)
        return curvature

    @gradfit.hookimpl
    def inverse_link(self, z: Array) -> Array:
        odds: Array = np.exp(z - z.max(axis=1, keepdims=True))
        odds /= odds.sum(axis=1, keepdims=True)
        return odds

    @gradfit.hookimpl
    def pointwise_deviance(self, z: Array, y: Array) -> Array:
        return 2 * self.pointwise_cost(z, y)[0]

    @gradfit.hookimpl
    def pointwise_log_likelihood(self, z: Array, y: Array) -> Array:
        return -self.pointwise_cost(z, y)[0]
