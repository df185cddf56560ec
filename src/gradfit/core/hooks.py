"""The hooks. A plugin is any object with some of these methods, marked `@gradfit.hookimpl`.

A method takes only the arguments it needs, by name. `run` is whatever the same plugin's
`on_start` returned, so a plugin holds no state and can serve many fits at once.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pluggy
from numpy.typing import NDArray

from gradfit.core.values import (
    Array,
    Centred,
    CostTraits,
    Feature,
    Point,
    RuleTraits,
    Snapshot,
    State,
    Stop,
    StopTraits,
)

if TYPE_CHECKING:
    from fractions import Fraction

    from gradfit.core.output import Output
    from gradfit.core.problem import Problem
    from gradfit.core.rows import Rows

hookspec = pluggy.HookspecMarker("gradfit")
hookimpl = pluggy.HookimplMarker("gradfit")


class FeatureMapHooks(Protocol):
    """Feature maps chain in the order given. Only `map_features` is required."""

    @hookspec
    def learn_features(self, rows: "Rows", features: Sequence[Feature], intercept: bool) -> Any:
        """What the map needs from the training rows, as JSON data. It comes back as `learnt`."""

    @hookspec
    def map_features(self, x: Array, learnt: Any) -> Array:
        """The new columns for a block of rows. Each row's result depends on that row alone."""

    @hookspec
    def name_features(
        self, names: Sequence[str], features: Sequence[Feature], learnt: Any
    ) -> Sequence[str | Feature]:
        """The names of the new columns."""

    @hookspec
    def shift_features(
        self, centre: Sequence["Fraction"], learnt: Any
    ) -> Iterable[tuple[int, int | None, "Fraction"]]:
        """Write the features of `x - centre` exactly in terms of the features of `x`.

        Each `(i, j, c)` adds `c` times feature `j` (or 1, for None) to shifted feature `i`. It
        lets a solver work in centred inputs, which keeps powers of large numbers accurate.
        """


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


class UpdateRuleHooks(Protocol):
    """A fit has one update rule. Only `take_step` is required."""

    @hookspec
    def take_step(self, state: State, problem: "Problem", run: Any) -> Array | Point | Stop:
        """The next θ, or its `Point` if already evaluated, or a `Stop` if there is no step."""

    @hookspec
    def first_point(
        self, theta: Array | None, centred: Centred | None, problem: "Problem", run: Any
    ) -> Point:
        """Where to begin: at `theta`, or anywhere if None.

        It is called again whenever the cost is retuned, with the last point's `centred`.
        """

    @hookspec
    def rule_traits(self) -> RuleTraits:
        """What the rule can be paired with, its default cap, and its stability."""


class StopHooks(Protocol):
    """Stops are asked in the order given, caps last, before the first step and after each one."""

    @hookspec
    def should_stop(self, state: State, problem: "Problem", run: Any) -> Stop | None:
        """A `Stop` to end the fit, or None."""

    @hookspec
    def stop_traits(self) -> StopTraits:
        """Which default this stop replaces, if any."""

    @hookspec
    def hold_out(self, index: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Which of these row numbers to keep from the fit. They form `problem.held_out`."""

    @hookspec
    def review_stop(self, stop: Stop, state: State, problem: "Problem", run: Any) -> Stop | None:
        """A truer account of how the fit ended, or None to let this one stand."""


class ObserverHooks(Protocol):
    """Any plugin may have these."""

    @hookspec
    def on_start(
        self,
        problem: "Problem",
        output: "Output",
        saved: dict[str, Any] | None,
        snapshot: Callable[[State], Snapshot],
    ) -> Any:
        """Return this plugin's `run`, or raise `InputError` to refuse the fit.

        `saved` is its own `save_run` when a fit is resumed. `snapshot(state)`, called from
        `on_iteration`, captures the whole run.
        """

    @hookspec
    def on_iteration(self, state: State, run: Any) -> None:
        """See the start (iteration 0) and the state after each step."""

    @hookspec
    def on_finish(self, result: Any, output: "Output", run: Any) -> None:
        """See the `Result`, whatever its status. A failure here never loses the result."""

    @hookspec
    def on_close(self, run: Any) -> None:
        """Release what `on_start` took. Called however the fit ends, also on an exception."""

    @hookspec
    def save_run(self, run: Any) -> dict[str, Any]:
        """Numbers and arrays, never changed afterwards, from which `on_start` rebuilds `run`."""

    @hookspec
    def resume_from(self, problem: "Problem", output: "Output") -> Snapshot | None:
        """A snapshot to go on from, or None to start afresh."""


# Each role, by the hook that defines it.
ROLES: dict[str, type] = {
    "map_features": FeatureMapHooks,
    "pointwise_cost": CostHooks,
    "take_step": UpdateRuleHooks,
}
HOOK_GROUPS: dict[str, type] = {
    "feature map": FeatureMapHooks,
    "cost": CostHooks,
    "penalty": PenaltyHooks,
    "update rule": UpdateRuleHooks,
    "stop": StopHooks,
    "observer": ObserverHooks,
}


def hook_names(group: type) -> list[str]:
    return [name for name in vars(group) if not name.startswith("_")]
