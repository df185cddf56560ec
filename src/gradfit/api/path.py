"""`gradfit.fit_path`."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import attrs

from gradfit.api.fit import dataset_for, descend
from gradfit.api.result import Result
from gradfit.core.composition import Composition
from gradfit.core.errors import ConvergenceWarning, FitError, InputError
from gradfit.core.problem import Problem
from gradfit.fitting.assembly import (
    PENALTY_HOOKS,
    build_problem,
    check_pairing,
    starting_theta,
    with_defaults,
)
from gradfit.fitting.checks import check_penalties
from gradfit.fitting.composing import compose
from gradfit.fitting.output import Output
from gradfit.fitting.threads import threads_for
from gradfit.terms import Dataset


def fit_path(
    x: Any,
    y: Any = None,
    *,
    penalties: Iterable[object],
    plugins: Iterable[object] = (),
    fit_intercept: bool = True,
    **data_options: Any,
) -> list[Result]:
    """One fit for each penalty, as `fit` would give it, sharing the work that they have in common.

    A fit that ends `diverged` or `unbounded` warns and is returned, so the others are not lost.

    Args:
        x: As for `fit`, like every argument but `penalties`.
        penalties: Each is a penalty, or a list of penalties to apply together. Strongest first is
            quickest, since the automatic solver starts each fit from the one before.
    """
    if not isinstance(penalties, Iterable):
        raise InputError(f"penalties must be a list, such as [{penalties!r}].")
    shared = compose(plugins)
    dataset = dataset_for(shared, x, y, data_options, fit_intercept)
    named = [plugin.instance for plugin in shared.plugins]
    shared = with_defaults(shared, dataset)
    with threads_for(dataset):
        base = build_problem(shared, dataset, fit_intercept)
        return descend_each(shared, named, dataset, base, penalties)


def descend_each(
    shared: Composition,
    named: Sequence[object],
    dataset: Dataset,
    base: Problem,
    penalties: Iterable[object],
) -> list[Result]:
    """Descend one problem under each penalty. `shared` has the `named` plugins and the defaults."""
    given, results = compose(named), list[Result]()
    warm = given.sole("take_step") is None and given.sole("hold_out") is None
    penalties = list(penalties)
    for number, penalty in enumerate(penalties, 1):
        instances = list(penalty) if isinstance(penalty, list | tuple) else [penalty]
        composition = compose(instances)
        if composition.having(*PENALTY_HOOKS) != composition.plugins:
            raise InputError(f"penalties must hold only penalties, not {penalty!r}.")
        for plugin in shared.plugins:
            composition.add(plugin)
        problem = attrs.evolve(
            base, penalties=composition.having(*PENALTY_HOOKS), notes=list(base.notes)
        )
        check_penalties(problem)
        check_pairing(composition, problem)
        resumes = warm and results and results[-1].status == "converged"
        theta = starting_theta(results[-1].state.theta if resumes else None, problem)
        try:
            used, output = (*named, *instances), Output(f"penalty-{number}" * (len(penalties) > 1))
            results.append(descend(composition, used, dataset, problem, theta, output))
        except FitError as error:
            warnings.warn(str(error), ConvergenceWarning, stacklevel=3)
            results.append(error.result)
    return results
