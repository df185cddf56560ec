"""The descents that the page plays back: one for each rule, learning rate and start."""

from collections.abc import Sequence
from typing import NamedTuple

import attrs
import numpy as np

from gradfit import registry
from gradfit.core.composition import Composition
from gradfit.core.cost import Cost
from gradfit.core.errors import InputError
from gradfit.core.hooks import HOOK_GROUPS, hook_names
from gradfit.core.markers import hookimpl
from gradfit.core.plugin import Plugin
from gradfit.core.problem import Problem
from gradfit.core.values import Array, State, Stop
from gradfit.fitting.assembly import with_defaults
from gradfit.fitting.composing import compose
from gradfit.fitting.descent import Descent
from gradfit.fitting.fit import Fit
from gradfit.fitting.trial import run_trial
from gradfit.numerics import stable_limit

USUAL_RULES = ("gradient_descent", "momentum", "adam")
# Learning rates, as shares of a rule's largest stable one. Behaviour changes fastest near it.
SHARES_OF_LIMIT = (0.003, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.7, 0.85, 0.95, 1.05, 1.2, 2.0)
# A run ends when its cost above the minimum reaches one of these multiples of its initial value.
ARRIVED, DIVERGING_FACTOR = 1e-8, 1e6


class Rule(NamedTuple):
    """An update rule at each of its learning rates, which are [None] if it has no such option."""

    name: str
    rates: Sequence[float | None]
    plugins: list[object]
    first_rate: float | None
    stable_limit: float | None


def only_observes(plugin: object) -> bool:
    """Whether a plugin only watches a fit. It may write files, so the page's runs leave it out."""
    return Plugin(plugin).hooks <= set(hook_names(HOOK_GROUPS["observer"]))


def optimum_of(fit: Fit, problem: Problem) -> Fit:
    """The fit that the default solver gives on `problem`, whatever became of this one."""
    composition = with_defaults(Composition(), fit.dataset)
    ended = run_trial(problem, [plugin.instance for plugin in composition.plugins])
    return Fit.of(problem, fit.dataset, ended.stop, ended.state, ended.history, fit.plugins, [])


def usual_rules(best: Fit, start: Array) -> list[Rule]:
    """The fit's own update rule if it named one, then the usual ones that suit its cost."""
    own = [plugin for plugin in best.plugins if "take_step" in Plugin(plugin)]
    rules = [at_each_rate(rule, best, start) for rule in own]
    for plugin in map(registry.create, USUAL_RULES):
        try:
            run(plugin, start, best, steps=0)
        except InputError:  # it does not go with the fit's cost or its other plugins
            continue
        if type(plugin) not in map(type, own):
            rule = at_each_rate(plugin, best, start)
            rules.append(rule._replace(first_rate=_opening_rate(rule, best, start)))
    return rules


def _opening_rate(rule: Rule, best: Fit, start: Array) -> float | None:
    """A middle rate, or a lower one if that does not descend. The default ignores the data."""
    for at in reversed(range(len(rule.rates) // 2)):
        costs = run(rule.plugins[at], start, best, steps=20).history.cost
        if (costs <= costs[0]).all():
            return rule.rates[at]
    return rule.rates[0]


def at_each_rate(rule: object, best: Fit, start: Array) -> Rule:
    """The rule at its own learning rate, and at others from far too small to too large."""
    if "take_step" not in Plugin(rule):
        raise InputError(f"rules must hold update rules, and {rule!r} is not one.")
    name = registry.name_of(rule).replace("_", " ")
    if not hasattr(rule, "learning_rate"):
        return Rule(name, [None], [rule], None, None)
    problem, options = best.problem, registry.options_of(rule)
    paired = attrs.evolve(problem, rule_traits=compose([*_shared_plugins(best), rule]).rule_traits)
    if limit := stable_limit(paired, lambda: best.theta if best.status == "converged" else None):
        spread = limit * np.array(SHARES_OF_LIMIT)
        digits = [1 if share < 0.6 else 2 for share in SHARES_OF_LIMIT]
    else:
        # Some rules step by rate × gradient and some by about the rate, so cover both.
        distance = np.abs(start - best.theta).max() or 1.0
        slope = np.abs(problem.evaluate(start).gradient).max() or 1.0
        low, high = sorted([distance, distance / slope])
        spread = np.geomspace(low / 300, high * 3, len(SHARES_OF_LIMIT))
        digits = [1] * len(spread)
    rounded = (float(f"{rate:.{count}g}") for rate, count in zip(spread, digits, strict=True))
    rates = sorted({rule.learning_rate, *rounded})
    plugins = [type(rule)(**options | {"learning_rate": rate}) for rate in rates]
    return Rule(name, rates, plugins, rule.learning_rate, limit)


def usual_starts(first: Array, best: Fit, shown: Sequence[int]) -> list[Array]:
    """`first`, and two more starts about as far from the optimum in other directions."""
    sizes = np.concatenate([[1.0] * best.problem.design.intercept, best.problem.spread])[shown]
    sizes[sizes == 0] = 1
    away = (first - best.theta)[shown] * sizes
    starts = [first]
    for turned in (np.roll(away, 1) * [-1, 1][: len(away)], -0.8 * away):
        start = first.copy()
        start[shown] = [float(f"{value:.2g}") for value in best.theta[shown] + turned / sizes]
        is_new = not any(np.array_equal(start, other) for other in starts)
        if is_new and np.isfinite(best.problem.evaluate(start).cost):
            starts.append(start)
    return starts


def run(rule: object, start: Array, best: Fit, steps: int) -> Descent:
    """Descend from `start` until the run arrives, runs away or has taken all its steps."""
    ending = _StoppingRule(best.cost if best.status == "converged" else None, steps)
    # Fix what the cost estimated, such as Huber's threshold, or J would change during the run.
    problem = attrs.evolve(best.problem, cost=Cost(best.problem.cost.plugin.instance))
    return run_trial(problem, [*_shared_plugins(best), rule, ending], start)


def _shared_plugins(fit: Fit) -> list[object]:
    """The fit's plugins that go with any rule, such as its batches and its schedule."""
    replaced = {"take_step", "should_stop"}
    return [p for p in fit.plugins if not only_observes(p) and not Plugin(p).hooks & replaced]


@attrs.frozen
class _StoppingRule:
    """The only stopping rule of these runs. Unlike the usual one, it lets divergence show."""

    lowest: float | None
    steps: int

    @hookimpl
    def on_start(self) -> list[float]:
        return []

    @hookimpl
    def should_stop(self, state: State, run: list[float]) -> Stop | None:
        run.append(abs(state.cost - (self.lowest or 0.0)))
        # Two steps in a row, because momentum can carry a run straight through the optimum.
        if self.lowest is not None and max(run[-2:]) <= ARRIVED * run[0]:
            return Stop("The descent has reached the lowest cost.", "converged")
        if run[-1] > DIVERGING_FACTOR * run[0] > 0:
            return Stop("The descent has diverged.", "diverged")
        if state.iteration >= self.steps:
            return Stop("This is the last step that the page holds.", "capped")
        return None
