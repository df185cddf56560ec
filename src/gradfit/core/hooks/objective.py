"""The hooks of a cost and of a penalty."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from gradfit.core.layout import Feature, Parameter
from gradfit.core.markers import hookspec
from gradfit.core.values import Array, CostTraits

if TYPE_CHECKING:
    from gradfit.core.problem import Problem

Named = Mapping[str, Any]


class CostHooks(Protocol):
    """A fit has one cost. Only `pointwise_cost` is required.

    `z` is the linear prediction, `parameters` holds the values of the cost's own parameters, and
    `side` the rows' other columns: `trials`, if given, and those that its traits name.
    """

    @hookspec
    def pointwise_cost(self, z: Array, y: Array, parameters: Named, side: Named) -> tuple[Any, ...]:
        """Each row's loss and its slope in z and, with parameters, a dict of its slopes in each."""

    @hookspec
    def cost_parameters(
        self, y: Array, weight: Array | None, classes: int
    ) -> Mapping[str, Parameter]:
        """The cost's own parameters, with starting values from a sample of the targets."""

    @hookspec
    def cost_traits(self) -> CostTraits:
        """The kind of target, and what solvers and standard errors may assume."""

    @hookspec
    def pointwise_curvature(self, z: Array, y: Array, parameters: Named, side: Named) -> Array:
        """Each row's second derivative in z (a matrix, for classes). Else finite differences."""

    @hookspec
    def inverse_link(self, z: Array, parameters: Named) -> Array:
        """The prediction on the target's scale, or the probabilities of classes. Else z."""

    @hookspec
    def invalid_targets(self, y: Array, side: Named) -> NDArray[np.bool_]:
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
    def pointwise_deviance(self, z: Array, y: Array, parameters: Named, side: Named) -> Array:
        """Each row's deviance."""

    @hookspec
    def pointwise_information(self, z: Array, parameters: Named, side: Named) -> Array:
        """Each row's expected curvature, where that differs from the observed one."""

    @hookspec
    def pointwise_log_likelihood(
        self, z: Array, y: Array, dispersion: Array, parameters: Named, side: Named
    ) -> Array:
        """Each row's log density, given its own dispersion."""

    @hookspec
    def target_quantile(
        self, z: Array, dispersion: float, probability: float, parameters: Named
    ) -> Array:
        """A quantile of the target's distribution at z, for prediction intervals."""


class PenaltyHooks(Protocol):
    """Penalties add up. They see the `features`' rows of θ, and each one's standard deviation."""

    @hookspec
    def smooth_penalty(
        self, theta: Array, spread: Array, features: Sequence[Feature]
    ) -> tuple[float, Array]:
        """The penalty and its gradient."""

    @hookspec
    def penalty_value(self, theta: Array, spread: Array, features: Sequence[Feature]) -> float:
        """A convex penalty that need not be smooth. It is infinite outside a constraint."""

    @hookspec
    def proximal_step(
        self, theta: Array, step: Array, spread: Array, features: Sequence[Feature]
    ) -> Array:
        """The u that minimises penalty_value(u) + Σ (u − θ)² / (2 step). `step` is per entry."""

    @hookspec
    def absolute_penalty(self, spread: Array, features: Sequence[Feature]) -> Array:
        """Each coefficient's L1 weight, which defines both the value and the proximal step."""

    @hookspec
    def row_penalty(self, theta: Array, problem: "Problem") -> tuple[float, Array]:
        """A smooth penalty that reads `problem.rows`, and its gradient in the whole of θ."""

    @hookspec
    def penalised_columns(self) -> Sequence[str] | None:
        """The names of the columns or terms that the penalty sees, or None for all."""
