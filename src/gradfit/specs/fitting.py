"""Run the fit that a spec describes, with its model selection (`choose`) and its `questions`."""

import contextlib
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import attrs

from gradfit.api.fit import fit
from gradfit.api.result import Result
from gradfit.core.errors import ConvergenceWarning, FitError, InputError
from gradfit.fitting.output import Output
from gradfit.specs.data import Tables
from gradfit.specs.outcome import Check, Run
from gradfit.specs.plugin_entry import PluginEntry
from gradfit.specs.spec import DEFAULT_FOLDS, Spec
from gradfit.specs.structure import unstructure

if TYPE_CHECKING:
    from gradfit.selection import Validation


def choose_and_fit(
    spec: Spec,
    tables: Tables,
    output: Output,
    observers: Sequence[object],
    while_choosing: contextlib.AbstractContextManager[object] | None = None,
) -> tuple[Spec, Run]:
    """The spec with any selected plugins added, and its fit."""
    if not spec.choose:
        return spec, _fit_spec(spec, tables, output, observers)
    try:
        with while_choosing or contextlib.nullcontext():
            chosen, validation = with_choice(spec, tables)
    except FitError as error:
        run = Run(result=error.result, summary=error.result.summary())
        if run.has_model:  # fitted to one fold only, so it must not be the result
            raise InputError(f"No candidate could be scored. {error}") from None
        run.result.notes.append("No candidate could be fitted; this is the first that failed.")
        entries = list(map(PluginEntry.of, run.result.plugins))
        return attrs.evolve(spec, plugins=entries, choose=None, cv=_folds(spec)), run
    return chosen, _fit_spec(chosen, tables, output, observers, validation)


def with_choice(spec: Spec, tables: Tables) -> tuple[Spec, "Validation"]:
    """Cross-validate `choose`. Return the spec with the best plugins added, and the scores."""
    grid = unstructure(spec.choose)
    spec = attrs.evolve(spec, choose=None, cv=_folds(spec))
    validation = _validate(spec, tables, **grid)
    # The given entries stay as they were written: an option at its default may override the spec's.
    entries, maps = list(map(PluginEntry.of, validation.plugins)), int("degree" in grid)
    entries[maps : maps + len(spec.plugins)] = spec.plugins
    return attrs.evolve(spec, plugins=entries), validation


def _folds(spec: Spec) -> int | None:
    return None if spec.holdout else spec.cv or DEFAULT_FOLDS


def _fit_spec(
    spec: Spec,
    tables: Tables,
    output: Output,
    observers: Sequence[object] = (),
    validation: "Validation | None" = None,
) -> Run:
    """The one fit that a spec describes, leaving aside its sweep and its expectations."""
    arguments = _arguments(spec, tables)
    arguments["plugins"] += observers
    result = _fit_to_the_end(**arguments, initial_theta=spec.initial_theta, output=output)
    summary = result.summary(**spec.summary_options)
    run = Run(result=result, summary=summary, validation=validation)
    if not run.has_model or run.interrupted:
        return run

    def refit(formula: str) -> Result:
        terms: dict[str, Any] = {"formula": formula, "target": None, "features": None}
        data = attrs.evolve(spec.data, **terms)
        # Rows that the larger fit dropped for missing values must stay out of this one too.
        complete = [own.name for own in result.model.encoding.inputs if own.fill is None]
        smaller = attrs.evolve(spec, data=data, initial_theta=None)
        return fit_alone(smaller, tables, complete=complete)

    for question, answer in spec.questions.asked(result, spec.summary_options, refit):
        try:
            run.answers.append((question, answer()))
        except (InputError, FitError) as error:  # the fit and the other answers still stand
            run.unanswered.append(Check(question, "an answer", str(error), False))
    if spec.validates and not validation:
        try:
            run.validation = _validate(spec, tables)
        except FitError as error:
            result.notes.append(f"There are no held-out scores, as a fit for them failed: {error}")
    if run.validation and spec.initial_theta is not None and result.status != "converged":
        result.notes.append("The fits for held-out scores do not start at initial_theta.")
    return run


def fit_alone(spec: Spec, tables: Tables, **options: Any) -> Result:
    """A spec's fit without its observers, so that nothing is drawn or written."""
    from gradfit.explore.runs import only_observes

    arguments = _arguments(spec, tables) | options
    arguments["plugins"] = [plugin for plugin in arguments["plugins"] if not only_observes(plugin)]
    return _fit_to_the_end(**arguments, initial_theta=spec.initial_theta)


def _validate(spec: Spec, tables: Tables, **grid: Any) -> "Validation":
    """Score a spec's model, or a grid of variations on it, on held-out rows."""
    from gradfit.selection import cross_validate

    grid |= {"folds": spec.cv} if spec.cv else {"holdout": spec.holdout}
    grid |= {"seed": spec.seed or 0, "split": spec.split or "random"}
    return cross_validate(**_arguments(spec, tables), **grid)


def _arguments(spec: Spec, tables: Tables) -> dict[str, Any]:
    return {
        "x": tables.of(spec.data, spec.folder, spec.seed or 0, spec.version),
        "y": spec.data.target,
        "plugins": [entry.create(spec.seed, **spec.summary_options) for entry in spec.plugins],
        "fit_intercept": spec.fit_intercept,
        **spec.data.fit_options,
    }


def _fit_to_the_end(**arguments: Any) -> Result:
    """A result of any status. What `fit` would warn of is in its message and notes."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", r"\w+ failed after the fit")
        try:
            return fit(**arguments)
        except FitError as error:
            return error.result  # type: ignore[no-any-return]
