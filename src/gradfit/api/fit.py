"""`gradfit.fit`."""

import collections
import contextlib
import os
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from gradfit.api.result import Result
from gradfit.core.composition import Composition
from gradfit.core.cost import Cost
from gradfit.core.errors import ConvergenceWarning, FitError
from gradfit.core.problem import Problem
from gradfit.core.values import Array
from gradfit.fitting.assembly import build_problem, starting_theta, with_defaults
from gradfit.fitting.composing import compose
from gradfit.fitting.descent import Descent
from gradfit.fitting.memory import reuse_freed_memory
from gradfit.fitting.output import Output
from gradfit.fitting.threads import threads_for
from gradfit.terms import DataOptions, Dataset, prepare

_NO_OPTIONS = DataOptions()


def fit(
    x: Any,
    y: Any = None,
    *,
    plugins: Iterable[object] = (),
    initial_theta: Any = None,
    fit_intercept: bool = True,
    output: Output | str | os.PathLike[str] = ".",
    **data_options: Any,
) -> Result:
    """Fit a model. With no plugins it finds the optimum, whatever the columns' units.

    Args:
        x: A 1-D or 2-D array, a pandas or polars frame, a Dask array or frame, or a `Table`.
        y: The target, or the name of its column in `x`.
        plugins: Feature maps, a cost, penalties, an update rule, stops and observers. A role left
            empty gets its default.
        initial_theta: Where to start.
        fit_intercept: Whether θ begins with an intercept.
        output: The folder in which observers write.
        **data_options: `sample_weight`, `offset` and the other `DataOptions`.

    Raises:
        InputError: If the data, an option or the mix of plugins is at fault.
        FitError: If the fit ends `diverged` or `unbounded`.
    """
    with contextlib.ExitStack() as threads:
        return descend(
            *set_up(threads, x, y, plugins, initial_theta, fit_intercept, output, data_options)
        )


def set_up(
    threads: contextlib.ExitStack,
    x: Any,
    y: Any,
    plugins: Iterable[object],
    initial_theta: Any,
    fit_intercept: bool,
    output: Output | str | os.PathLike[str],
    data_options: dict[str, Any],
) -> tuple[Composition, tuple[object, ...], Dataset, Problem, Array | None, Output]:
    """The arguments of `descend`, from those of `fit`. The thread pool is entered on `threads`."""
    composition = compose(plugins)
    named = tuple(plugin.instance for plugin in composition.plugins)
    dataset = dataset_for(composition, x, y, data_options, fit_intercept)
    composition = with_defaults(composition, dataset)
    threads.enter_context(threads_for(dataset))
    problem = build_problem(composition, dataset, fit_intercept)
    output = output if isinstance(output, Output) else Output(output)
    return composition, named, dataset, problem, starting_theta(initial_theta, problem), output


def dataset_for(
    composition: Composition, x: Any, y: Any, options: dict[str, Any], fit_intercept: bool = True
) -> Dataset:
    reuse_freed_memory()
    cost = composition.sole("pointwise_cost")
    named = Cost(cost) if cost else None
    return prepare(x, y, DataOptions(**options) if options else _NO_OPTIONS, named, fit_intercept)


def descend(
    composition: Composition,
    named: tuple[object, ...],
    dataset: Dataset,
    problem: Problem,
    theta: Array | None,
    output: Output,
) -> Result:
    """Run a problem to its end, then return, warn or raise as its status calls for."""
    with Descent(composition, problem, output) as descent:
        with np.errstate(all="ignore"):
            collections.deque(descent.states(theta), maxlen=0)
        return conclude(descent, named, dataset, stacklevel=4)


def conclude(
    descent: Descent, named: tuple[object, ...], dataset: Dataset, stacklevel: int
) -> Result:
    """Make the result of a descent that has ended, and show it to the observers."""
    problem, stop = descent.problem, descent.stop
    files = descent.output.files
    result = Result.of(problem, dataset, stop, descent.state, descent.history, named, files)
    for failure in _finish(descent, result):
        problem.note(failure)
        warnings.warn(failure, stacklevel=stacklevel)
    if stop.status in ("diverged", "unbounded"):
        raise FitError(stop.reason, result)
    if result.fell_short:
        warnings.warn(stop.reason, ConvergenceWarning, stacklevel=stacklevel)
    return result


def _finish(descent: Descent, result: Result) -> list[str]:
    """Call `on_finish` and list the failures, so that a failed picture does not lose the result."""
    failures = []

    def guarded(name: str, call: Any, *values: Any, **offered: Any) -> None:
        try:
            call(*values, **offered)
        except Exception as error:
            failures.append(f"{name} failed after the fit: {error}")

    def show(result: Result) -> None:
        for plugin in descent.composition.having("on_finish"):
            guarded(plugin.name, descent.call, plugin, "on_finish", result=result)

    guarded("A wrapper of on_finish", descent.wrap("on_finish", show), result)
    return failures
