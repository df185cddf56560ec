"""Stop when held-out rows say that more steps only overfit."""

import math
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

import gradfit
from gradfit import Array, Problem, State, Stop, options


@attrs.define
class _Best:
    cost: float = math.inf
    iteration: int = 0
    theta: Array | None = None


@attrs.frozen
class EarlyStopping:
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
    def on_start(self, problem: Problem, saved: dict[str, Any] | None) -> _Best:
        assert problem.held_out
        problem.note(
            f"Early stopping held {problem.held_out.rows.count:,} rows out of the fit, which "
            f"used {problem.rows.count:,}."
        )
        return _Best(**saved or {})

    @gradfit.hookimpl
    def should_stop(self, state: State, problem: Problem, run: _Best) -> Stop | None:
        self._score(state, problem, run)
        if state.iteration - run.iteration < self.patience:
            return None
        return Stop(f"The held-out cost did not fall for {self.patience} steps.")

    @gradfit.hookimpl
    def review_stop(self, stop: Stop, state: State, problem: Problem, run: _Best) -> Stop | None:
        """However the fit ends, an earlier θ may have been better."""
        self._score(state, problem, run)
        if stop.status == "diverged" or run.iteration == state.iteration:
            return None
        kept = f"Kept θ from iteration {run.iteration:,}, with a held-out cost of {run.cost:.6g}."
        return Stop(f"{stop.reason} {kept}", theta=run.theta)

    @gradfit.hookimpl
    def save_run(self, run: _Best) -> dict[str, Any]:
        return attrs.asdict(run, filter=lambda _, value: value is not None)

    @staticmethod
    def _score(state: State, problem: Problem, best: _Best) -> None:
        assert problem.held_out
        cost = problem.held_out.evaluate(state.theta).cost
        if cost < best.cost:
            best.cost, best.iteration, best.theta = cost, state.iteration, state.theta
