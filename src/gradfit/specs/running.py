"""Fit each run of a spec, and check it."""

import contextlib
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import attrs

from gradfit.api.fit import fit
from gradfit.api.result import Result
from gradfit.core.errors import ConvergenceWarning, FitError, InputError
from gradfit.fitting.output import Output
from gradfit.inference import score_model
from gradfit.specs.data import Tables
from gradfit.specs.expectations import check_run
from gradfit.specs.outcome import Check, Run
from gradfit.specs.plugin_entry import PluginEntry
from gradfit.specs.spec import DEFAULT_FOLDS, Spec
from gradfit.specs.structure import unstructure
from gradfit.specs.sweep import ADDED_PLUGIN, expand, inputs_of, short_names

if TYPE_CHECKING:
    from gradfit.selection import Validation

DEFAULT_OUTPUT = Path("gradfit-output")
_FEWER_POWERS = (
    "This is a version 1 spec, from when polynomial also made powers of a column of only 0 and 1. "
    "They repeat that column, so they are no longer made"
)


@attrs.define(eq=False)
class SpecRun:
    """All the runs of one spec.

    Attributes:
        picture: The one that overlays the runs of a sweep.
        skipped: How to supply the data, if that is the user's to do. There are then no runs.
    """

    spec: Spec
    runs: list[Run] = attrs.Factory(list)
    picture: Path | None = None
    skipped: str | None = None

    @property
    def passed(self) -> bool:
        return self.verdict == "passed"

    @property
    def verdict(self) -> Literal["passed", "failed", "skipped", "interrupted"]:
        if self.skipped or self.interrupted:
            return "skipped" if self.skipped else "interrupted"
        return "passed" if all(run.passed for run in self.runs) else "failed"

    @property
    def checks(self) -> list[Check]:
        """Every run's checks, each with its run's label."""
        return [
            check._replace(what=f"{run.label}: {check.what}") if run.label else check
            for run in self.runs
            for check in run.checks
        ]

    @property
    def files(self) -> list[Path]:
        files = [file for run in self.runs for file in run.result.files]
        return [*files, self.picture] if self.picture else files

    @property
    def interrupted(self) -> bool:
        return any(run.interrupted for run in self.runs)


def run_spec(
    spec: Spec,
    output: str | os.PathLike[str] | None = None,
    *,
    show: bool = False,
    tables: Tables | None = None,
    observers: Sequence[object] = (),
) -> SpecRun:
    """Run a spec. A failed expectation is in what it returns; only bad input raises.

    Args:
        spec: From `load_spec`.
        output: The only folder that it may write in. Left out, `gradfit-output/NAME`.
        show: Whether pictures also open in windows.
        tables: Keeps the data open, for a caller that will use the training rows afterwards.
        observers: Plugins to add to every run.
    """
    if tables is None:
        with Tables() as tables:
            return run_spec(spec, output, show=show, tables=tables, observers=observers)
    if spec.how_to_supply:
        return SpecRun(spec, skipped=spec.how_to_supply)
    folder = DEFAULT_OUTPUT / spec.name if output is None else Path(output)
    whole = Output(folder, show, confined=True, inputs=inputs_of(spec))
    variants, outcome = expand(spec), SpecRun(spec)
    for number, variant in enumerate(variants, 1):
        own = attrs.evolve(whole, files=[])
        try:
            own.folder = whole.path(f"run-{number}") if spec.sweep else folder
            run = choose_and_fit(variant.spec, tables, own, observers)[1]
        except InputError as error:
            where = ", ".join(filter(None, [str(spec.path or spec.name), variant.label]))
            old = _had_more_powers(variant.spec) and "initial_theta" in str(error)
            raise InputError(f"{where}: {error}" + f" {_FEWER_POWERS}." * old) from None
        run.label, run.settings = variant.label, variant.settings
        if spec.sweep and run.validation:
            run.errors = _errors(run)
        outcome.runs.append(run)
        if run.interrupted:
            return outcome
    by_label = {run.label: run for run in outcome.runs}
    for run, variant in zip(outcome.runs, variants, strict=True):
        run.checks = check_run(run, variant.expects, by_label)
        if not run.passed and _had_more_powers(variant.spec):
            run.result.notes.extend(_lost_powers(run.result.names))
    if spec.sweep:
        _overlay(outcome, whole)
    return outcome


def choose_and_fit(
    spec: Spec,
    tables: Tables,
    output: Output,
    observers: Sequence[object],
    while_choosing: contextlib.AbstractContextManager[object] | None = None,
) -> tuple[Spec, Run]:
    """The spec with whatever it chose among its plugins, and its one fit."""
    if not spec.choose:
        return spec, _fit_spec(spec, tables, output, observers)
    try:
        with while_choosing or contextlib.nullcontext():
            chosen, validation = with_choice(spec, tables)
    except FitError as error:
        run = Run(result=error.result, summary=error.result.summary())
        if run.has_model:  # of one fold only, so it must not pass for the answer
            raise InputError(f"No candidate could be scored. {error}") from None
        run.result.notes.append("No candidate could be fitted; this is the first that failed.")
        entries = list(map(PluginEntry.of, run.result.plugins))
        return attrs.evolve(spec, plugins=entries, choose=None, cv=_folds(spec)), run
    return chosen, _fit_spec(chosen, tables, output, observers, validation)


def with_choice(spec: Spec, tables: Tables) -> tuple[Spec, "Validation"]:
    """A spec with the best of what it says to `choose` among its plugins, and the scores."""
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
    if (spec.holdout or spec.cv) and not validation:
        try:
            run.validation = _validate(spec, tables)
            if spec.initial_theta is not None and result.status != "converged":
                result.notes.append("The fits for held-out scores do not start at initial_theta.")
        except FitError as error:
            result.notes.append(f"There are no held-out scores, as a fit for them failed: {error}")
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
        "x": tables.of(spec.data, spec.folder, spec.seed or 0),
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


def _had_more_powers(spec: Spec) -> bool:
    degrees = [e.options.get("degree", 2) for e in spec.plugins if e.name == "polynomial"]
    return spec.version == 1 and max(degrees, default=1) > 1


def _lost_powers(names: list[str]) -> list[str]:
    """A note that names the numeric columns which have no square, if there are any."""
    columns = [name for name in names if name != "intercept" and not set(name) & set("^*=")]
    lost = ", ".join(repr(name) for name in columns if f"{name}^2" not in names)
    return [f"{_FEWER_POWERS} for {lost}. Save the spec again to pin today's fit."] * bool(lost)


def _errors(run: Run) -> tuple[float | None, float | None]:
    training = score_model(run.result.model, run.result.problem.inputs)
    key = next((key for key in ("log_loss", "rmse") if key in training), "mean_loss")
    return training.get(key), run.held_out.get(key)


def _overlay(outcome: SpecRun, output: Output) -> None:
    from gradfit.drawing import SweepPicture, SweepRun

    def drawn(run: Run) -> SweepRun:
        settings = short_names(run.settings)
        on_an_axis = "learning_rate" in settings or any(run.errors)
        labelled = any(entry.label == run.label for entry in outcome.spec.runs) and not on_an_axis
        if labelled or ADDED_PLUGIN in settings or "initial_theta" in settings:
            settings = {"run": run.label}
        return SweepRun(settings, run.result, *run.errors)

    try:
        picture = SweepPicture(runs=list(map(drawn, outcome.runs)), title=outcome.spec.heading)
        picture.on_finish(outcome.runs[-1].result, output, output.path(picture.default_file))
        outcome.picture = output.files[-1]
    except Exception as error:  # a picture must never cost the results
        outcome.runs[-1].result.notes.append(f"The sweep's picture failed: {error}")
