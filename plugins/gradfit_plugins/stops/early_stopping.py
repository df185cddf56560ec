"""Stop when held-out rows say that more steps only overfit."""

import math

import attrs
import numpy as np
from numpy.typing import NDArray

import gradfit
from gradfit import Problem, State, Stop, options
from gradfit_plugins.rules.fixed_rate import Memory, Remembering


@attrs.frozen
class EarlyStopping(Remembering):
    """Hold some rows out of the fit, stop when their cost no longer falls, and keep the best θ.

    Attributes:
        fraction: About what share of the rows to hold out.
        patience: How many steps without a new best end the fit.
        seed: Chooses the rows.
    """

    fraction: float = attrs.field(default=0.2, validator=options.fraction)
    patience: int = attrs.field(default=10, validator=options.whole(1))
    seed: int = attrs.field(default=0, validator=options.whole(0))

    @gradfit.hookimpl
    def hold_out(self, index: NDArray[np.int64]) -> NDArray[np.bool_]:
        # An irrational stride spreads the rows evenly, and needs no list of them.
        phase = np.random.default_rng(self.seed).random()
        return (phase + index * (math.sqrt(2) - 1)) % 1 < self.fraction

    @gradfit.hookimpl
    def on_start(self, problem: Problem, saved: Memory | None) -> Memory:  # type: ignore[override]
        assert problem.held_out
        problem.note(
            f"Early stopping held {problem.held_out.rows.count:,} rows out of the fit, which "
            f"used {problem.rows.count:,}."
        )
        return dict(saved or {"cost": math.inf, "iteration": 0})

    @gradfit.hookimpl
    def should_stop(self, state: State, problem: Problem, run: Memory) -> Stop | None:
        self._score(state, problem, run)
        if state.iteration - run["iteration"] < self.patience:
            return None
        reason = f"The held-out cost did not fall for {self.patience} steps."
        if state.cost > run.get("training_cost", math.inf):
            reason += (
                " Nor did the training cost, so the steps may have overshot: try more patience, or "
                "a lower learning rate."
            )
        return Stop(reason)

    @gradfit.hookimpl
    def review_stop(self, stop: Stop, state: State, problem: Problem, run: Memory) -> Stop | None:
        """However the fit ends, an earlier θ may have been better."""
        self._score(state, problem, run)
        if stop.status == "diverged" or run["iteration"] == state.iteration:
            return None
        kept = "Kept θ from iteration {iteration:,}, with a held-out cost of {cost:.6g}."
        return Stop(f"{stop.reason} {kept.format(**run)}", theta=run.get("theta"))

    @staticmethod
    def _score(state: State, problem: Problem, best: Memory) -> None:
        assert problem.held_out
        cost = problem.held_out.evaluate(state.theta).cost
        if "theta" in best and "retune_cost" in problem.cost.plugin:  # compare at one threshold
            best["cost"] = problem.held_out.evaluate(best["theta"]).cost
        if cost < best["cost"]:
            best.update(cost=cost, iteration=state.iteration, theta=state.theta)
            best["training_cost"] = state.cost
