"""What the checks share: sample data, quiet fits, and the way they fail."""

import contextlib
import copy
import json
import tempfile
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import attrs
import numpy as np

from gradfit import registry
from gradfit.api.fit import fit
from gradfit.api.result import Result
from gradfit.core.errors import ConvergenceWarning, FitError
from gradfit.core.hooks import HOOK_GROUPS, hook_names
from gradfit.core.markers import hookimpl
from gradfit.core.plugin import Plugin
from gradfit.core.values import Array, Snapshot, State, Stop
from gradfit.fitting.composing import compose

ROWS = 120


class ConformanceError(AssertionError):
    """A plugin breaks a rule of its hooks."""


class _Broken(Exception):
    pass


@attrs.define
class Recorder:
    """Keeps a fit's states, a snapshot at step 2, and its status before any check corrects that."""

    resume: Snapshot | None = None
    states: list[State] = attrs.Factory(list)
    snapshot: Snapshot | None = None
    status: str = ""

    @hookimpl
    def resume_from(self) -> Snapshot | None:
        return self.resume

    @hookimpl
    def on_start(self, snapshot: Any) -> Any:
        return snapshot

    @hookimpl
    def on_iteration(self, state: State, run: Callable[[State], Snapshot]) -> None:
        self.states.append(state)
        if state.iteration == 2:
            self.snapshot = copy.deepcopy(run(state))

    @hookimpl
    def review_stop(self, stop: Stop) -> None:
        self.status = stop.status


def require(holds: Any, rule: str) -> None:
    if not holds:
        raise _Broken(rule)


@contextlib.contextmanager
def checking(instance: object, role: str) -> Iterator[Plugin]:
    """Turn a broken rule, or anything that the plugin raises, into a `ConformanceError`."""
    name = type(instance).__name__
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            plugin = compose([instance]).plugins[0]
            hooks = hook_names(HOOK_GROUPS[role])
            require(any(hook in plugin.hooks for hook in hooks), "it has none of that role's hooks")
            yield plugin
    except _Broken as rule:
        raise ConformanceError(f"{name} is not a sound {role}: {rule}.") from None
    except Exception as error:
        raise ConformanceError(
            f"{name} is not a sound {role}: {type(error).__name__}: {error}"
        ) from error


def sample(columns: int = 2, seed: int = 0) -> tuple[Array, Array]:
    """Well-conditioned inputs and a noisy linear target. A third column has no effect."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(ROWS, columns))
    return x, 0.5 + x @ np.array([1.0, 0.7, 0.0])[:columns] + random.normal(size=ROWS)


def read_only(values: Any) -> Array:
    """Hooks get views of the caller's arrays, and must not write to them."""
    copy = np.array(values, dtype=np.float64)
    copy.setflags(write=False)
    return copy


def run(x: Any, y: Any, *plugins: object, **options: Any) -> Result:
    """The result, whatever its status."""
    with tempfile.TemporaryDirectory() as folder:
        options.setdefault("output", folder)
        try:
            return fit(x, y, plugins=plugins, **options)
        except FitError as error:
            result: Result = error.result
            return result


def descent(rate: float = 0.3) -> object:
    return registry.create("gradient_descent", {"learning_rate": rate})


def cap(iterations: int) -> object:
    return registry.create("iteration_cap", {"iterations": iterations})


def close(actual: Any, expected: Any, tolerance: float = 1e-12) -> bool:
    """Equal in shape and, relative to each expected value or to the typical one, in value."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    size = np.abs(expected) + np.abs(expected).mean() if expected.size else 0.0
    return actual.shape == expected.shape and bool(
        (np.abs(actual - expected) <= tolerance * size).all()
    )


def slopes(function: Callable[[Array], Any], at: Array, width: Array | float) -> Array:
    """Central differences in each entry of `at`. The result's last axes have `at`'s shape."""
    steps = width * np.eye(at.size).reshape(-1, *at.shape)
    rises = np.array([function(read_only(at + h)) - function(read_only(at - h)) for h in steps])
    return np.asarray(rises.T.reshape(rises.shape[1:] + at.shape) / (2 * width))


def require_reusable(fit_to: Callable[[int], Result]) -> Result:
    """`fit_to(seed)` fits one plugin instance to the sample with that seed."""
    first, _, again = fit_to(0), fit_to(1), fit_to(0)
    require(
        first.iterations == again.iterations and np.array_equal(first.theta, again.theta),
        "the same fit gave two results. Keep a run's state in what on_start returns, not on the "
        "plugin, and seed any randomness",
    )
    return first


def through_json(value: Any, what: str) -> Any:
    try:
        return json.loads(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise _Broken(f"{what} must be JSON data, so that a model can be saved ({error})") from None


def reloaded(plugin: Plugin) -> Plugin:
    """The plugin as a saved model would make it again."""
    options = through_json(registry.options_of(plugin.instance), "its options")
    return Plugin(type(plugin.instance)(**options))
