"""The check, always on, for a learning rate that is too large."""

import copy
import math
from collections.abc import Iterable
from typing import Any

import attrs
import numpy as np

import gradfit
from gradfit import Array, Plugin, Problem, State, Stop
from gradfit.numerics import curvatures, stable_limit
from gradfit_plugins.solver.optimum import find_optimum
from gradfit_plugins.stops.advice import may_standardize, round_down
from gradfit_plugins.stops.simple import Steps, counts_steps

# This many rises in the cost prompt a check of the rate. A quadratic's limit is exact and cheap.
SUSPICIOUS_RISES, SUSPICIOUS_QUADRATIC_RISES = 30, 3
# Without a known limit, divergence is this many record highs, this far above the starting cost.
DIVERGING_RECORDS, DIVERGING_FACTOR = 5, 1e6
TRIAL_ROWS, TRIAL_STEPS = 2000, 40


@attrs.define
class _Watch:
    plugins: Iterable[Plugin]
    start: Array | None = None
    last: float = math.inf
    first: float = math.inf
    record: float = math.inf
    rises: int = 0
    records: int = 0


@attrs.frozen
class DivergenceCheck:
    """End a fit whose cost runs away, or whose rate is too large for it ever to settle.

    A rising cost alone is never enough, since mini-batches and momentum also cause that.
    """

    @gradfit.hookimpl
    def on_start(self, runs: dict[Plugin, Any], saved: dict[str, Any] | None) -> _Watch:
        return _Watch(runs, **(saved or {}))

    @gradfit.hookimpl
    def save_run(self, run: _Watch) -> dict[str, Any]:
        return attrs.asdict(run, recurse=False, filter=attrs.filters.exclude("plugins"))

    @gradfit.hookimpl
    def should_stop(self, state: State, problem: Problem, run: _Watch) -> Stop | None:
        last = run.last
        cost = run.last = state.cost
        if cost <= last:
            if run.start is None:
                run.start, run.first = state.theta, cost
                run.record = cost + DIVERGING_FACTOR * (abs(cost) or 1e-300)
            return None
        if cost - last <= 1e-12 * abs(last) or counts_steps(run.plugins):
            return None
        run.rises += 1
        if cost > run.record:
            run.record, run.records = cost, run.records + 1
            if run.records >= DIVERGING_RECORDS and state.remaining is None:
                return Stop(f"The cost is growing without bound, to {cost:.3g} so far.", "diverged")
        if problem.cost.traits.quadratic:
            suspicious = run.rises == SUSPICIOUS_QUADRATIC_RISES
        else:
            suspicious = run.rises == SUSPICIOUS_RISES or cost == run.record
        return _unstable(problem) if suspicious else None

    @gradfit.hookimpl
    def review_stop(self, stop: Stop, state: State, problem: Problem, run: _Watch) -> Stop | None:
        rate = problem.rule_traits.learning_rate
        if rate is None or run.start is None:
            often_rose = state.remaining is None and 4 * run.rises > state.iteration
            if stop.status == "capped" and often_rose:
                swings = f"The cost rose in {run.rises:,} of them: the steps are too long."
                return Stop(f"{stop.reason} {swings}", "capped")
            return None
        # Early stopping may run out of patience before the rises above are enough.
        early = stop.status == "stopped" and problem.held_out and not counts_steps(run.plugins)
        if (early or stop.status in ("capped", "converged")) and state.cost > run.first:
            if run.records and state.cost - run.first > DIVERGING_FACTOR * abs(run.first):
                stop = Stop(f"The cost blew up, to {run.record:.3g}.", "diverged")
            stop = _unstable(problem) or stop
        if stop.status != "diverged":
            return None
        advice = f"The learning rate {rate:g} is too large"
        if (limit := _stable_limit(problem)) and limit <= rate:
            where = "" if problem.cost.traits.quadratic else " near the optimum"
            advice += f": the largest stable one{where} is {limit:.6g}"
        if working := _working_rate(problem, run.start, min(limit or rate, rate), run.plugins):
            advice += f". Try learning_rate={working:g}"
        scaled = any(feature.unit for feature in problem.design.features)
        helps = not scaled and may_standardize(problem)
        other = "Standardize() allows larger rates, and the" if helps else "The"
        needless = f"{other} automatic solver (no update rule) needs none."
        return Stop(f"{stop.reason} {advice}. {needless}", "diverged")


def _unstable(problem: Problem) -> Stop | None:
    rate, limit = problem.rule_traits.learning_rate, _stable_limit(problem)
    if rate is None or limit is None or rate < limit:
        return None
    if problem.cost.traits.quadratic:
        return Stop("The cost is growing without bound.", "diverged")
    return Stop("The cost is oscillating, and can never settle.", "diverged")


def _stable_limit(problem: Problem) -> float | None:
    return stable_limit(problem, lambda: problem.memo(_optimum, problem.cost, *problem.penalties))


def _optimum(problem: Problem, *_: object) -> Array | None:
    point, stop = find_optimum(problem)
    return point.theta if stop.status == "converged" else None


def _working_rate(
    problem: Problem, start: Array, too_large: float, plugins: Iterable[Plugin]
) -> float | None:
    """A round rate at which a trial of the same rule, from the same start, does not diverge."""
    largest = float(curvatures(problem, start)[-1])
    rate = min(too_large / 2, 1 / largest if 0 < largest < math.inf else math.inf)
    sample = problem.on_sample(TRIAL_ROWS)
    batches = [plugin.instance for plugin in plugins if "prepare_step" in plugin]
    assert problem.rule
    try:
        rule = copy.copy(problem.rule.instance)
        object.__setattr__(rule, "learning_rate", rule.learning_rate)  # type: ignore[attr-defined]
    except (TypeError, AttributeError):
        return round_down(rate)  # a rule whose rate cannot be set gets the estimate
    for _ in range(40):
        object.__setattr__(rule, "learning_rate", rate := round_down(rate))
        trial = gradfit.run_trial(sample, [copy.copy(rule), *batches, Steps(TRIAL_STEPS)], start)
        costs = trial.history.cost
        if np.max(costs[len(costs) // 2 :]) <= costs[0] + 1e-9 * abs(costs[0]):
            return rate
        rate /= 3
    return None
