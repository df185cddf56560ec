"""The check of a penalty."""

import numpy as np

from gradfit.core.plugin import Plugin
from gradfit.core.values import Array
from gradfit.testing import harness
from gradfit.testing.harness import close, read_only, require

WIDTH = 1e-6
# The last column is constant.
SPREAD = (0.5, 1.0, 3.0, 0.0)


def check_penalty(plugin: object) -> None:
    """Its gradient must be that of its value, and its factors 0 or more, for any cost."""
    with harness.checking(plugin, "penalty") as hooks:
        for shape in ((len(SPREAD),), (len(SPREAD), 3)):
            theta = read_only(np.random.default_rng(0).normal(size=shape))
            spread = read_only(np.reshape(SPREAD, (-1, 1)[: len(shape)]))
            if "smooth_penalty" in hooks:
                _check_smooth(hooks, theta, spread)
            if "absolute_penalty" in hooks:
                factor = np.broadcast_to(hooks.call("absolute_penalty", spread=spread), shape)
                require(
                    (np.isfinite(factor) & (factor >= 0)).all(),
                    "absolute_penalty must be finite and 0 or more, also for a constant column",
                )
        result = harness.require_reusable(
            lambda seed: harness.run(*harness.sample(3, seed), plugin)
        )
        require(result.status == "converged", f"a fit ended {result.status!r}: {result.message}")


def _check_smooth(hooks: Plugin, theta: Array, spread: Array) -> None:
    def value(theta: Array) -> float:
        return float(hooks.call("smooth_penalty", theta=read_only(theta), spread=spread)[0])

    require(
        np.isfinite([value(theta), value(0 * theta)]).all(),
        "smooth_penalty must be finite, also at θ = 0 and for a constant column",
    )
    nudges = WIDTH * np.eye(theta.size).reshape(-1, *theta.shape)
    found = [(value(theta + nudge) - value(theta - nudge)) / (2 * WIDTH) for nudge in nudges]
    gradient = hooks.call("smooth_penalty", theta=theta, spread=spread)[1]
    require(
        close(gradient, np.reshape(found, theta.shape), 1e-5),
        "smooth_penalty must return the gradient of its value, shaped like θ",
    )
