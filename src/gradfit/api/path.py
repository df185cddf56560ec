"""`gradfit.fit_path`."""

import warnings
from collections.abc import Iterable
from typing import Any

import attrs

from gradfit.api.fit import dataset_for, descend, threads_for
from gradfit.api.result import Result
from gradfit.core.composition import Composition
from gradfit.core.errors import ConvergenceWarning, FitError, InputError
from gradfit.core.output import Output
from gradfit.fitting.assembly import PENALTY_HOOKS, add_defaults, build_problem, check_pairing
from gradfit.fitting.checks import check_penalties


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

    A fit that ends `diverged` or `unbounded` warns and is returned, so that it loses no other.

    Args:
        x: As for `fit`, like every argument but `penalties`.
        penalties: Each is a penalty, or a list of penalties to apply together. Strongest first is
            quickest, since the automatic solver starts each fit from the one before.
    """
    shared = Composition(plugins)
    named = [plugin.instance for plugin in shared.plugins]
    warm = shared.sole("take_step") is None and shared.sole("hold_out") is None
    dataset = dataset_for(shared, x, y, data_options, fit_intercept)
    add_defaults(shared, dataset)
    results: list[Result] = []
    with threads_for(dataset):
        base = build_problem(shared, dataset, fit_intercept)
        for penalty in penalties:
            instances = list(penalty) if isinstance(penalty, list | tuple) else [penalty]
            composition = Composition(instances)
            if composition.having(*PENALTY_HOOKS) != composition.plugins:
                raise InputError(f"penalties must hold only penalties, not {penalty!r}.")
            composition.plugins += shared.plugins
            problem = attrs.evolve(
                base, penalties=composition.having(*PENALTY_HOOKS), notes=list(base.notes)
            )
            check_penalties(problem)
            check_pairing(composition, problem)
            theta = (
                results[-1].state.theta
                if warm and results and results[-1].status == "converged"
                else None
            )
            used = (*named, *instances)
            try:
                results.append(descend(composition, used, dataset, problem, theta, Output()))
            except FitError as error:
                warnings.warn(str(error), ConvergenceWarning, stacklevel=2)
                results.append(error.result)
    return results
