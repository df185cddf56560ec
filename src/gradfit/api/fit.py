"""`gradfit.fit`."""

import contextlib
import os
import warnings
from collections.abc import Iterable
from typing import Any

from gradfit.api.result import Result
from gradfit.core.blocks import PARTITION_CELLS
from gradfit.core.composition import Composition
from gradfit.core.cost import Cost
from gradfit.core.errors import ConvergenceWarning, FitError
from gradfit.core.loop import Descent
from gradfit.core.output import Output
from gradfit.core.problem import Problem
from gradfit.core.threads import own_threads
from gradfit.core.values import Array, Stop
from gradfit.fitting.assembly import add_defaults, build_problem, starting_theta
from gradfit.terms import DataOptions, Dataset, prepare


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
    composition = Composition(plugins)
    named = tuple(plugin.instance for plugin in composition.plugins)
    dataset = dataset_for(composition, x, y, data_options, fit_intercept)
    add_defaults(composition, dataset)
    with threads_for(dataset):
        problem = build_problem(composition, dataset, fit_intercept)
        theta = starting_theta(initial_theta, problem)
        output = output if isinstance(output, Output) else Output(output)
        return descend(composition, named, dataset, problem, theta, output)


def dataset_for(
    composition: Composition, x: Any, y: Any, options: dict[str, Any], fit_intercept: bool = True
) -> Dataset:
    cost = composition.sole("pointwise_cost")
    return prepare(
        x,
        y,
        DataOptions(**options),
        Cost(cost.instance).traits.target if cost else None,
        fit_intercept,
    )


def threads_for(dataset: Dataset) -> contextlib.AbstractContextManager[object]:
    """Idle BLAS threads spin, so a large fit holds them between its passes too."""
    large = dataset.source.count * dataset.source.width > PARTITION_CELLS
    return own_threads() if large else contextlib.nullcontext()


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
        stop, state, history = descent.run(theta)
        result = Result.of(problem, dataset, stop, state, history, named, output.files)
        for failure in descent.finish(result):
            problem.note(failure)
            warnings.warn(failure, stacklevel=3)
    _announce(stop, result)
    return result


def _announce(stop: Stop, result: Result) -> None:
    if stop.status in ("diverged", "unbounded"):
        raise FitError(stop.reason, result)
    if stop.warn or stop.status == "capped":
        warnings.warn(stop.reason, ConvergenceWarning, stacklevel=4)
