"""The check of an update rule."""

import numpy as np

from gradfit import registry
from gradfit.core.values import Array, RuleTraits
from gradfit.testing import harness
from gradfit.testing.harness import Recorder, close, require

LONG_RUN, SHORT_RUN = 300, 25


def check_update_rule(plugin: object) -> None:
    """It must go downhill from the given θ, report true costs, and resume where it left off.

    A schedule, a source of batches or a wrapper is checked beside plain gradient descent.
    The sample's columns have size 1, so give it settings that suit those.
    """
    with harness.checking(plugin, "update rule") as hooks:
        x, y = harness.sample()
        plugins = [plugin] if "take_step" in hooks else [plugin, harness.descent(0.1)]
        for target in (y, np.heaviside(y, 0)):
            _check_descent(plugins, x, target)
        harness.require_reusable(
            lambda seed: harness.run(*harness.sample(2, seed), *plugins, harness.cap(SHORT_RUN))
        )
        _check_resuming(plugins, x, np.heaviside(y, 0))
        if hooks.call("rule_traits", RuleTraits()).takes_absolute_penalty:
            lasso = registry.create("lasso", {"strength": 0.4})
            result = harness.run(*harness.sample(3), plugin, lasso, harness.cap(LONG_RUN))
            require(
                result.theta[-1] == 0 and result.theta[1] != 0,
                "it claims to take an absolute penalty, but does not reach a lasso's exact zeros",
            )


def _check_descent(plugins: list[object], x: Array, y: Array) -> None:
    recorder, start = Recorder(), np.array([-0.5, 0.25, -1.0])
    result = harness.run(x, y, *plugins, recorder, harness.cap(LONG_RUN), initial_theta=start)
    first, lowest = result.problem.evaluate(start), harness.run(x, y).cost
    require(close(recorder.states[0].theta, start, 1e-9), "it must start at the given θ")
    require(
        result.cost - lowest < (first.cost - lowest) / 2,
        f"it must at least halve the excess cost of an easy problem in {LONG_RUN} steps",
    )
    for state in [*recorder.states[:SHORT_RUN], recorder.states[-1]]:
        true = result.problem.evaluate(state.theta)
        require(
            close(state.cost, true.cost, 1e-8)
            and np.abs(state.gradient - true.gradient).max() <= 1e-8 * np.abs(first.gradient).max(),
            "a Point must hold the cost and gradient at its own θ, in the user's coordinates",
        )


def _check_resuming(plugins: list[object], x: Array, y: Array) -> None:
    recorder = Recorder()
    whole = harness.run(x, y, *plugins, harness.cap(SHORT_RUN), recorder)
    if recorder.snapshot:
        resumed = harness.run(x, y, *plugins, harness.cap(SHORT_RUN), Recorder(recorder.snapshot))
        require(
            close(resumed.theta, whole.theta, 1e-7),
            "a resumed fit must end where an unbroken one does. Return its memory from save_run, "
            "and take it back from `saved` in on_start",
        )
