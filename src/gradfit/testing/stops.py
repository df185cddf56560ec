"""The check of a stop."""

import numpy as np

from gradfit.core.values import StopTraits
from gradfit.testing import harness
from gradfit.testing.harness import close, require

LONG_RUN = 2_000


def check_stop(plugin: object) -> None:
    """It must leave the path alone, say `converged` only near the optimum, and keep no state.

    The sample's columns and target have size 1, so give it settings that suit those.
    """
    with harness.checking(plugin, "stop") as hooks:
        others = harness.descent(), harness.cap(LONG_RUN)
        harness.require_reusable(
            lambda seed: harness.run(*harness.sample(2, seed), plugin, *others)
        )
        converges = hooks.call("stop_traits", StopTraits()).tests_convergence
        x, y = harness.sample()
        # The gradient has opposite signs in the two, which catches a test of one side only.
        for target in (y, -y):
            recorder = harness.Recorder()
            result = harness.run(x, target, plugin, recorder, *others)
            require(
                recorder.status != "converged" or result.status == "converged",
                f"it says 'converged' far from the optimum, at iteration {result.iterations}",
            )
            require(
                result.status not in ("diverged", "unbounded"),
                f"it ends a sound fit as {result.status!r}",
            )
            require(
                not converges or result.status != "capped",
                "it replaces the convergence test, but is never met on an easy problem",
            )
            if "hold_out" not in hooks:
                path, without = result.history.theta, harness.run(x, target, *others).history.theta
                require(
                    close(path[: len(without)], without[: len(path)]),
                    "it must not change the steps that are taken",
                )
        if "hold_out" in hooks:
            index = np.arange(500)
            whole, part = (
                np.asarray(hooks.call("hold_out", index=i)) for i in (index, index[7::3])
            )
            require(
                np.array_equal(whole[7::3], part),
                "hold_out must decide from each row's number alone, whatever block it is in",
            )
