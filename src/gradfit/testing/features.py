"""The check of a feature map."""

import attrs
import numpy as np

from gradfit.core.values import Array
from gradfit.fitting.checks import shifts_truly
from gradfit.numerics import Dense
from gradfit.terms.maps import MapStage
from gradfit.testing import harness
from gradfit.testing.harness import close, read_only, require


def check_feature_map(plugin: object, x: Array | None = None) -> None:
    """It must map each row alone, to finite and distinctly named columns, also after saving.

    Args:
        x: Inputs that suit it, if two columns of positive numbers do not.
    """
    x = read_only(np.exp(harness.sample()[0] / 2) if x is None else x)
    x = x.reshape(len(x), -1)
    with harness.checking(plugin, "feature map") as hooks:
        y = np.random.default_rng(0).normal(size=len(x))
        result = harness.require_reusable(lambda seed: harness.run(x[seed:], y[seed:], plugin))
        require(bool(result.model.design.stages), "it must choose at least one of the columns")
        stage = result.model.design.stages[0]
        assert isinstance(stage, MapStage)
        mapped = stage(x)
        require(np.isfinite(mapped).all(), "its columns must be finite")
        for rows in (slice(1), slice(3, 11), slice(None, None, -1)):
            require(
                close(stage(x[rows]), mapped[rows]),
                "a row's features must not depend on the other rows of its block. Learn means and "
                "ranges in learn_features",
            )
        names = set(result.names)  # a fit numbers any repeat
        require(names.isdisjoint(f"{name} (2)" for name in names), "its columns' names must differ")
        learnt = harness.through_json(stage.learnt, "what it learns")
        again = attrs.evolve(stage, plugin=harness.reloaded(hooks), learnt=learnt)
        require(
            np.array_equal(again(x), mapped),
            "made again from its options and what it learnt, it must give the same columns",
        )
        if "shift_features" in hooks:
            require(
                shifts_truly(stage, Dense(x)), "shift_features must give the features of x - centre"
            )
