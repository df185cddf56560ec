"""`gradfit.steps`."""

import contextlib
import os
from collections.abc import Generator, Iterable
from typing import Any

import numpy as np

from gradfit.api.fit import conclude, set_up
from gradfit.api.result import Result
from gradfit.core.values import State
from gradfit.fitting.descent import Descent
from gradfit.fitting.output import Output
from gradfit.fitting.threads import threads_for


def steps(
    x: Any,
    y: Any = None,
    *,
    plugins: Iterable[object] = (),
    initial_theta: Any = None,
    fit_intercept: bool = True,
    output: Output | str | os.PathLike[str] = ".",
    **data_options: Any,
) -> Generator[State, None, Result]:
    """The fit that `fit` would make, one `State` at a time. Iteration 0 comes first.

    It takes `fit`'s arguments. Each step is taken only when it is asked for, so you can leave the
    loop at any time. After the last state it warns or raises as `fit` does.
    """
    with contextlib.ExitStack() as threads:
        composition, named, dataset, problem, theta, output = set_up(
            threads, x, y, plugins, initial_theta, fit_intercept, output, data_options
        )

    def walk() -> Generator[State, None, Result]:
        with Descent(composition, problem, output) as descent:
            states = descent.states(theta)
            while True:
                # Set only during a step, so the caller's code between steps is not affected.
                with threads_for(dataset), np.errstate(all="ignore"):
                    state = next(states, None)
                if state is None:
                    return conclude(descent, named, dataset, stacklevel=3)
                yield state

    return walk()
