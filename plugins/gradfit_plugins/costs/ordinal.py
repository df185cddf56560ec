"""The cost for classes that have an order."""

from collections.abc import Mapping

import attrs
import numpy as np

import gradfit
from gradfit import Array

Named = Mapping[str, Array]

# Each cut adds a column of slopes to every pass, and two passes to every Hessian.
MAX_CLASSES = 100


@attrs.frozen
class Ordinal:
    """Ordered classes with P(y ≤ k) = logistic(cutₖ − z). The cuts are estimated with θ."""

    @gradfit.hookimpl
    def cost_parameters(
        self, y: Array, weight: Array | None, classes: int
    ) -> dict[str, gradfit.Parameter]:
        if classes > MAX_CLASSES:
            raise gradfit.InputError(
                f"Ordinal takes up to {MAX_CLASSES} classes, and the target has {classes:,}. "
                "Group its values, or use a cost for numbers."
            )
        # The sample may lack a rare class, so each gets half a row more.
        shares = None if weight is None else weight / weight.mean()
        counts = (np.bincount(y.astype(np.intp), shares, classes) + 0.5).cumsum()
        return {"cuts": gradfit.Parameter(np.log(counts[:-1] / (counts[-1] - counts[:-1])), "cuts")}

    @gradfit.hookimpl
    def pointwise_cost(
        self, z: Array, y: Array, parameters: Named
    ) -> tuple[Array, Array, dict[str, Array]]:
        # P(y) = P(not below y) × P(not above y) × (1 − exp(−gap between its cuts)). As a product
        # it stays accurate in the tails, where a difference of two probabilities would cancel.
        edges, own = _edges(parameters), y.astype(np.intp)
        not_below, below = _softplus(edges[own] - z)
        not_above, above = _softplus(z - edges[1:][own])
        gaps = np.diff(edges)
        width = -np.expm1(-gaps)
        widening = (np.exp(-gaps) / width)[own]
        slopes, rows = np.zeros((len(edges), len(z))), np.arange(len(z))
        slopes[own, rows], slopes[own + 1, rows] = below + widening, -above - widening
        return not_below + not_above - np.log(width)[own], above - below, {"cuts": slopes[1:-1].T}

    @gradfit.hookimpl
    def cost_traits(self) -> gradfit.CostTraits:
        return gradfit.CostTraits(target="ordered", smooth=True, tested=True, dispersion="fixed")

    @gradfit.hookimpl
    def pointwise_curvature(self, z: Array, y: Array, parameters: Named) -> Array:
        edges, own = _edges(parameters), y.astype(np.intp)
        tails = np.exp(-np.abs([edges[own] - z, edges[1:][own] - z]))
        return np.asarray((tails / (1 + tails) ** 2).sum(axis=0))

    @gradfit.hookimpl
    def inverse_link(self, z: Array, parameters: Named) -> Array:
        edges, z = _edges(parameters), z[:, None]
        width = -np.expm1(-np.diff(edges))
        return np.asarray(_softplus(z - edges[:-1])[1] * _softplus(edges[1:] - z)[1] * width)

    @gradfit.hookimpl
    def pointwise_deviance(self, z: Array, y: Array, parameters: Named) -> Array:
        return 2 * self.pointwise_cost(z, y, parameters)[0]

    @gradfit.hookimpl
    def pointwise_log_likelihood(self, z: Array, y: Array, parameters: Named) -> Array:
        return -self.pointwise_cost(z, y, parameters)[0]


def _edges(parameters: Named) -> Array:
    """Class k lies between entries k and k + 1."""
    return np.concatenate([[-np.inf], parameters["cuts"], [np.inf]])


def _softplus(t: Array) -> tuple[Array, Array]:
    """log(1 + eᵗ) and its slope, the logistic function."""
    tail = np.exp(-np.abs(t))
    return np.maximum(t, 0) + np.log1p(tail), np.where(t > 0, 1.0, tail) / (1 + tail)
