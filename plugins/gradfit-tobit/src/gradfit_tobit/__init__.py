"""Censored (Tobit) regression for gradfit."""

import math
from collections.abc import Mapping
from numbers import Real

import attrs
import numpy as np
from numpy.typing import NDArray
from scipy.special import erfcx, log_ndtr, ndtri

import gradfit
from gradfit import Array, options

Parameters = Mapping[str, float]
Side = Mapping[str, Array]

_limit = options.optional(
    options.requiring(
        lambda limit: isinstance(limit, Real) and math.isfinite(limit), "a finite number"
    )
)


def _hazard(t: Array) -> Array:
    """φ(t) / Φ(t), written so that neither underflows in the tails."""
    return np.asarray(np.sqrt(2 / np.pi) / erfcx(-t / np.sqrt(2)))


@attrs.frozen
class Tobit:
    """A normal target of mean z, of which some rows show only a limit. Its scale is estimated.

    Attributes:
        lower: A target of this value stands for one at or below it.
        upper: A target of this value stands for one at or above it.
        censored: A column that holds −1 where the true value is at or below the row's target, 1
            where it is at or above it, and 0 where the target is exact.
    """

    lower: float | None = attrs.field(default=None, validator=_limit)
    upper: float | None = attrs.field(default=None, validator=_limit)
    censored: str | None = attrs.field(default=None, validator=options.optional(options.text))

    def __attrs_post_init__(self) -> None:
        if self.lower is None and self.upper is None and self.censored is None:
            raise gradfit.InputError("Tobit needs lower, upper or censored, as in Tobit(lower=0).")
        if self._limits[0] >= self._limits[1]:
            raise gradfit.InputError("Tobit: lower must be below upper.")

    @gradfit.hookimpl
    def cost_parameters(self, y: Array) -> dict[str, gradfit.Parameter]:
        return {"scale": gradfit.Parameter(y.std() or 1.0, "positive")}

    @gradfit.hookimpl
    def pointwise_cost(
        self, z: Array, y: Array, parameters: Parameters, side: Side
    ) -> tuple[Array, Array, dict[str, Array]]:
        scale, way = parameters["scale"], self._censoring(y, side)
        t, hidden = (z - y) / scale, way != 0
        loss, slope = t**2 / 2 + np.log(scale * np.sqrt(2 * np.pi)), t.copy()
        beyond = (way * t)[hidden]
        loss[hidden], slope[hidden] = -log_ndtr(beyond), -way[hidden] * _hazard(beyond)
        return loss, slope / scale, {"scale": (~hidden - slope * t) / scale}

    @gradfit.hookimpl
    def cost_traits(self) -> gradfit.CostTraits:
        requirement = "from {:g} to {:g}".format(*self._limits)
        if self.censored:
            requirement += f", with -1, 0 or 1 in {self.censored!r}"
        return gradfit.CostTraits(
            side_columns=(self.censored,) if self.censored else (),
            requirement=requirement,
            smooth=True,
            dispersion="fixed",
        )

    @gradfit.hookimpl
    def invalid_targets(self, y: Array, side: Side) -> NDArray[np.bool_]:
        unknown = ~np.isin(side[self.censored], (-1, 0, 1)) if self.censored else False
        return (y < self._limits[0]) | (y > self._limits[1]) | unknown

    @gradfit.hookimpl
    def pointwise_curvature(self, z: Array, y: Array, parameters: Parameters, side: Side) -> Array:
        scale, way = parameters["scale"], self._censoring(y, side)
        beyond = way * (z - y) / scale
        hazard = _hazard(beyond)
        # Far on the wrong side the sum cancels, and the curvature is that of an exact row.
        return np.where((way == 0) | (beyond < -1e4), 1.0, hazard * (hazard + beyond)) / scale**2

    @gradfit.hookimpl
    def pointwise_log_likelihood(
        self, z: Array, y: Array, parameters: Parameters, side: Side
    ) -> Array:
        return -self.pointwise_cost(z, y, parameters, side)[0]

    @gradfit.hookimpl
    def target_quantile(self, z: Array, probability: float, parameters: Parameters) -> Array:
        return np.asarray(np.clip(z + parameters["scale"] * ndtri(probability), *self._limits))

    @property
    def _limits(self) -> tuple[float, float]:
        return (
            -math.inf if self.lower is None else self.lower,
            math.inf if self.upper is None else self.upper,
        )

    def _censoring(self, y: Array, side: Side) -> Array:
        """−1, 0 or 1 for each row, as in the `censored` column."""
        lower, upper = self._limits
        marked = side[self.censored] if self.censored else 0.0
        return np.where(y <= lower, -1.0, np.where(y >= upper, 1.0, marked))
