"""The hooks of an update rule, a stop and an observer."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from gradfit.core.markers import hookspec
from gradfit.core.plugin import Plugin
from gradfit.core.problem import Problem
from gradfit.core.values import Array, Centred, Point, RuleTraits, Snapshot, State, Stop, StopTraits

# Every plugin of the fit, defaults included, with what its `on_start` returned.
Runs = dict[Plugin, Any]


class UpdateRuleHooks(Protocol):
    """A fit has one update rule. Only `take_step` is required.

    The last three hooks change what the rule works with, and any plugin may have them.
    """

    @hookspec
    def take_step(self, state: State, problem: Problem, run: Any) -> Array | Point | Stop:
        """The next θ, or its `Point` if already evaluated, or a `Stop` if there is no step."""

    @hookspec
    def first_point(
        self, theta: Array | None, centred: Centred | None, problem: Problem, run: Any
    ) -> Point:
        """Where to begin: at `theta`, or anywhere if None.

        It is called again whenever the cost is retuned, with the last point's `centred`.
        """

    @hookspec
    def rule_traits(self) -> RuleTraits:
        """The costs and penalties that the rule supports, its default cap and stability limit."""

    @hookspec
    def find_optima(self, problem: Problem, strengths: Array, left_out: Any) -> Any:
        """For cross-validation: a `Centred` optimum for each pair of strengths, or None."""

    @hookspec
    def rate_factor(self, iteration: int, problem: Problem, run: Any) -> float:
        """What to multiply the rule's `learning_rate` by, for the step from this iteration."""

    @hookspec
    def prepare_step(self, state: State, problem: Problem, run: Any) -> State:
        """The state that the rule is shown, such as one with a batch's gradient."""

    @hookspec
    def estimate_point(self, theta: Array, problem: Problem, run: Any) -> Point:
        """A quicker `problem.evaluate` for the states between the first and the last."""


class StopHooks(Protocol):
    """Stops are asked in the order given, caps last, before the first step and after each one."""

    @hookspec
    def should_stop(self, state: State, problem: Problem, run: Any) -> Stop | None:
        """A `Stop` to end the fit, or None."""

    @hookspec
    def stop_traits(self) -> StopTraits:
        """Which default this stop replaces, if any."""

    @hookspec
    def hold_out(self, index: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Which of these row numbers to keep from the fit. They form `problem.held_out`.

        Under `cluster=`, each row has its cluster's number, so that clusters stay whole.
        """

    @hookspec
    def review_stop(
        self, stop: Stop, state: State, history: Any, problem: Problem, run: Any, runs: Runs
    ) -> Stop | None:
        """A more accurate `Stop` for the fit, given its `gradfit.History`, or None."""


class ObserverHooks(Protocol):
    """Any plugin may have these. `output` is the fit's `gradfit.Output`."""

    @hookspec
    def on_start(
        self,
        problem: Problem,
        output: Any,
        saved: dict[str, Any] | None,
        snapshot: Callable[[State], Snapshot],
        runs: Runs,
    ) -> Any:
        """Return this plugin's `run`, or raise `InputError` to refuse the fit.

        `saved` is its own `save_run` when a fit is resumed. `snapshot(state)`, called from
        `on_iteration`, captures the whole run.
        """

    @hookspec
    def on_iteration(self, state: State, run: Any) -> None:
        """See the start (iteration 0) and the state after each step."""

    @hookspec
    def on_finish(self, result: Any, output: Any, run: Any) -> None:
        """See the `Result`, whatever its status. A failure here never loses the result."""

    @hookspec
    def on_close(self, run: Any) -> None:
        """Release what `on_start` took. Called however the fit ends, also on an exception."""

    @hookspec
    def save_run(self, run: Any) -> dict[str, Any]:
        """Numbers and arrays, never changed afterwards, from which `on_start` rebuilds `run`."""

    @hookspec
    def resume_from(self, problem: Problem, output: Any, runs: Runs) -> Snapshot | None:
        """A snapshot to go on from, or None to start afresh."""
