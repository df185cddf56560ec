"""The check of an observer."""

import contextlib
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from gradfit.core.errors import InputError
from gradfit.core.values import Array
from gradfit.testing import harness
from gradfit.testing.harness import require


def check_observer(plugin: object, x: Array | None = None, y: Array | None = None) -> None:
    """It must change nothing, cope with every ending, and list the files that it writes.

    While it runs, the working directory is a temporary one.

    Args:
        x: With `y`, data that suit it, if it refuses lines, planes and two-class problems.
    """
    with harness.checking(plugin, "observer"):
        line, plane = harness.sample(1), harness.sample(2)
        samples = [
            (*line, True),
            (*line, False),
            (*plane, True),
            (plane[0], np.heaviside(plane[1], 0), True),
        ]
        if x is not None and y is not None:
            samples = [(x, y, True)]
        for inputs, target, intercept in samples:
            try:
                _observe(plugin, inputs, target, [harness.cap(4), harness.descent()], intercept)
            except InputError as error:  # it may refuse a problem that it does not apply to
                refusal = error
                continue
            for others in ([harness.cap(0)], [harness.cap(100), harness.descent(1e3)]):
                _observe(plugin, inputs, target, others, intercept)
            return
        raise refusal


def _observe(plugin: object, x: Array, y: Array, others: list[Any], intercept: bool) -> None:
    alone = harness.run(x, y, *others, fit_intercept=intercept)
    with tempfile.TemporaryDirectory() as name, contextlib.chdir(name), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* failed after the fit")
        folder = Path(name).resolve()
        output = folder / "output"
        result = harness.run(x, y, plugin, *others, fit_intercept=intercept, output=output)
        written = {path for path in folder.rglob("*") if path.is_file()}
    for note in result.notes:
        require(" failed after the fit" not in note, f"when the fit ended {alone.status!r}, {note}")
    require(
        np.array_equal(result.theta, alone.theta, equal_nan=True)
        and np.array_equal(result.history.cost, alone.history.cost, equal_nan=True)
        and (result.status, result.names) == (alone.status, alone.names),
        "it must not change the fit or its result",
    )
    require(
        all(output in path.parents for path in written),
        "it must write only where output.path(name) says",
    )
    require(
        written == {Path(path) for path in result.files},
        "output.files must list the files that it wrote, and no others",
    )
