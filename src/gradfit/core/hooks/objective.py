"""The hooks of a cost and of a penalty."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from gradfit.core.markers import hookspec
from gradfit.core.values import Array, CostTraits


class CostHooks(Protocol):
    """A fit has one cost. Only `pointwise_cost` is required. `z` is the linear prediction."""

    @hookspec
    def pointwise_cost(self, z: Array, y: Array) -> tuple[Array, Array]:
        """Each row's loss, and its slope in z."""

    @hookspec
    def cost_traits(self) -> CostTraits:
        """The kind of target, and what solvers and standard errors may assume."""

    @hookspec
    def pointwise_curvature(self, z: Array, y: Array) -> Array:
        """Each row's second derivative in z (a matrix, for classes). Else finite differences."""

    @hookspec
    def inverse_link(self, z: Array) -> Array:
        """The prediction on the target's scale, or the probabilities of classes. Else z."""

    @hookspec
    def invalid_targets(self, y: Array) -> NDArray[np.bool_]:
        """Which targets the cost cannot take."""

    @hookspec
    def retune_cost(
        self, z: Array, y: Array, weight: Array | None, retuned: dict[str, Any], converged: bool
    ) -> dict[str, Any] | None:
        """Re-estimate the cost's own options, such as a scale, or return None once settled.

        The fit goes on with `attrs.evolve(plugin, **options)`. The last return value comes back
        as `retuned`, and may hold any JSON data under "memo". `converged` says whether z is
        the optimum for the present options. Rows that are not in memory arrive as a large sample.
        """

    @hookspec
    def pointwise_deviance(self, z: Array, y: Array) -> Array:
        """Each row's deviance."""

    @hookspec
    def pointwise_information(self, z: Array) -> Array:
        """Each row's expected curvature, where that differs from the observed one."""

    @hookspec
    def pointwise_log_likelihood(self, z: Array, y: Array, dispersion: Array) -> Array:
        """Each row's log density, given its own dispersion."""

    @hookspec
    def target_quantile(self, z: Array, dispersion: float, probability: float) -> Array:
        """A quantile of the target's distribution at z, for prediction intervals."""


class PenaltyHooks(Protocol):
    """Penalties add up. They see θ without its intercept, and each column's standard deviation."""

    @hookspec
    def smooth_penalty(self, theta: Array, spread: Array) -> tuple[float, Array]:
        """The penalty and its gradient."""

    @hookspec
    def absolute_penalty(self, spread: Array) -> Array:
        """The factor on each coefficient's absolute value."""
