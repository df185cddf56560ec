"""Fit each run of a spec, and check it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import attrs

from gradfit.core.errors import InputError
from gradfit.fitting.links import quantile_of
from gradfit.fitting.output import Output
from gradfit.inference import score_model
from gradfit.specs.data import Tables
from gradfit.specs.expectations import check_run
from gradfit.specs.fitting import choose_and_fit
from gradfit.specs.outcome import Check, Run
from gradfit.specs.spec import Spec
from gradfit.specs.sweep import ADDED_PLUGIN, expand, inputs_of, short_names

DEFAULT_OUTPUT = Path("gradfit-output")
_NO_COMMON_SCORE = "The runs' costs share no score, so their errors are not compared."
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
        own = attrs.evolve(whole, files=[], run=str(variant.settings) if spec.sweep else "")
        try:
            own.folder = whole.path(f"run-{number}") if spec.sweep else folder
            run = choose_and_fit(variant.spec, tables, own, observers)[1]
        except InputError as error:
            where = ", ".join(filter(None, [str(spec.path or spec.name), variant.label]))
            old = _had_more_powers(variant.spec) and "initial_theta" in str(error)
            raise InputError(f"{where}: {error}" + f" {_FEWER_POWERS}." * old) from None
        run.label, run.settings = variant.label, variant.settings
        if spec.sweep and run.validation:
            run.result.notes.extend([f"{run.validation.heading}."] * bool(spec.choose))
        outcome.runs.append(run)
        if run.interrupted:
            break
    if spec.sweep:
        _measure_errors([run for run in outcome.runs if run.validation])
    if outcome.interrupted:
        return outcome
    by_label = {run.label: run for run in outcome.runs}
    for run, variant in zip(outcome.runs, variants, strict=True):
        run.checks = check_run(run, variant.expects, by_label)
        if not run.passed and _had_more_powers(variant.spec):
            run.result.notes.extend(_lost_powers(run.result.names))
    if spec.sweep:
        _overlay(outcome, whole)
    return outcome


def _had_more_powers(spec: Spec) -> bool:
    degrees = [e.options.get("degree", 2) for e in spec.plugins if e.name == "polynomial"]
    return spec.version == 1 and max(degrees, default=1) > 1


def _lost_powers(names: list[str]) -> list[str]:
    """A note that names the numeric columns which have no square, if there are any."""
    columns = [name for name in names if name != "intercept" and not set(name) & set("^*=")]
    lost = ", ".join(repr(name) for name in columns if f"{name}^2" not in names)
    return [f"{_FEWER_POWERS} for {lost}. Save the spec again to pin today's fit."] * bool(lost)


def _measure_errors(runs: list[Run]) -> None:
    """Give the runs their training and held-out error, by one score that suits them all."""
    training = [score_model(run.result.model, run.result.problem.inputs) for run in runs]
    costs = {(run.result.cost_name, quantile_of(run.result.model.cost)) for run in runs}
    of_means = all(quantile in (None, 0.5) for _, quantile in costs)
    suitable = ["log_loss", *["rmse"] * of_means, *["mean_loss"] * (len(costs) == 1)]
    key = next((key for key in suitable if all(key in own for own in training)), "")
    for run, own in zip(runs, training, strict=True):
        run.errors = own.get(key), run.held_out.get(key)
        run.result.notes.extend([_NO_COMMON_SCORE] * (not key))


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
    except Exception as error:  # a failed picture must not lose the results
        outcome.runs[-1].result.notes.append(f"The sweep's picture failed: {error}")
