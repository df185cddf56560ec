"""`gradfit fit`. Its options make a spec, which is run as any other is."""

import functools
import sys
from pathlib import Path
from typing import Annotated, Any

import attrs

from gradfit import registry
from gradfit.api.result import Result
from gradfit.cli import presenting, terminal
from gradfit.cli.arguments import (
    CostName,
    DataFlags,
    Flag,
    Json,
    Plugins,
    ReportFile,
    Show,
    Target,
    Text,
    check_outputs,
    numbers,
)
from gradfit.cli.model_options import model_plugins
from gradfit.core.errors import InputError
from gradfit.core.markers import hookimpl
from gradfit.files import write_whole
from gradfit.fitting.output import Output
from gradfit.report.page import Report, pictures_for
from gradfit.specs import Run, Spec, SpecRun
from gradfit.specs.data import STANDARD_INPUT, Data, Tables
from gradfit.specs.expectations import FINISHED
from gradfit.specs.fitting import choose_and_fit
from gradfit.specs.keys import keys_for
from gradfit.specs.pinning import MOST_PINNED, pinned
from gradfit.specs.questions import Questions
from gradfit.specs.running import DEFAULT_OUTPUT
from gradfit.specs.spec import DEFAULT_FOLDS, SUMMARY_KEYS, VERSION, Choose

_JUDGING_KEYS = {k: keys_for(Spec)[k] for k in (*SUMMARY_KEYS, "cv", "holdout", "split", "seed")}
_RULES = "Choose the lowest held-out loss, or the simplest model within one standard error of it."


def fit(
    files: Annotated[list[Path], Flag("FILE...")],
    *,
    target: Target = None,
    data: DataFlags,
    cost: CostName = None,
    quantile: Annotated[float | None, Flag("Q", "Fit this quantile, such as 0.9.")] = None,
    degree: Annotated[Text, Flag("N", "A polynomial's degree, or 1,2,3 to choose among.")] = None,
    ridge: Annotated[Text, Flag("S", "A ridge's strength, or a list or auto to choose.")] = None,
    lasso: Annotated[Text, Flag("S", "A lasso's strength, or a list or auto to choose.")] = None,
    no_intercept: Annotated[bool, Flag("", "Fit no intercept.")] = False,
    plugin: Plugins = None,
    initial_theta: Annotated[Text, Flag("A,B", "Where the descent starts.")] = None,
    judging: Annotated[dict[str, Any], _JUDGING_KEYS],
    rule: Annotated[Text, Flag("lowest|one_se", _RULES)] = None,
    questions: Annotated[dict[str, Any], keys_for(Questions)],
    save: Annotated[Path | None, Flag("MODEL.json", "Save the model, for predict.")] = None,
    save_spec: Annotated[Path | None, Flag("SPEC.yaml", "Save the fit as a spec, for run.")] = None,
    report: ReportFile = None,
    output: Annotated[Path | None, Flag("DIR", "Draw pictures in this folder.")] = None,
    show: Show = False,
    json: Json = False,
    scheduler: Annotated[Text, Flag("ADDRESS", "Read and fit on a Dask cluster.")] = None,
) -> None:
    """Fit a model to a table, such as a CSV, Excel or Parquet file.

    Several files, or a folder of Parquet files, are read as one table, and - is standard input.

    \b
      gradfit fit wages.csv --formula 'log(wage) ~ school + years | firm' --cluster firm
      gradfit fit policies.csv --target claims --exposure years --cost poisson --anova
    """
    plugins, grid = model_plugins(cost, quantile, degree, ridge, lasso, plugin or [])
    if rule is not None and not grid:
        raise InputError("--rule needs several values of --degree, --ridge or --lasso.")
    grid |= {} if rule is None else {"rule": rule}
    if "split" in judging and "holdout" not in judging:
        judging.setdefault("cv", DEFAULT_FOLDS)
    first = Path("standard input") if str(files[0]) == STANDARD_INPUT else files[0].absolute()
    spec = Spec(
        version=VERSION,
        title=f"Fit of {first.name}",
        data=Data(file=list(map(str, files)), target=target, **data),
        fit_intercept=not no_intercept,
        initial_theta=None if initial_theta is None else numbers("--initial-theta", initial_theta),
        plugins=plugins,
        choose=Choose(**grid) if grid else None,
        questions=Questions(**questions),
        **judging,
    )
    check_outputs(saved := list(filter(None, [save, save_spec, report])), files)
    observers = [registry.create("progress_bar")]
    if output or show:
        from gradfit.drawing import Picture

        if not any(isinstance(entry.create(), Picture) for entry in plugins):
            output = output or DEFAULT_OUTPUT / first.stem
            check_outputs([output / Picture.default_file], files)
            observers.append(UsualPictures(spec.summary_options))
    written = Output(output or Path(), show, inputs=files, reserved=saved)

    with Tables(_reader(scheduler)) as tables:
        with terminal.stdout_kept_clean():
            waiting = terminal.progress("Cross-validating")
            spec, run = choose_and_fit(spec, tables, written, observers, waiting)
        try:
            with terminal.stdout_kept_clean():
                _write_files(spec, run, save, save_spec, report)
        finally:  # show the result even if the disk is full
            _show(run, json)
    terminal.wait_for_windows()
    if run.unanswered:
        raise InputError(" ".join(f"--{check.what}: {check.actual}" for check in run.unanswered))
    if run.result.status not in FINISHED:
        sys.exit(terminal.FAILED)


@attrs.frozen
class UsualPictures:
    """Draws whichever built-in pictures suit the fit, with the errors that were asked for."""

    summary_options: dict[str, Any]

    @hookimpl
    def on_finish(self, result: Result, output: Output) -> None:
        for picture in pictures_for(result, self.summary_options):
            picture.on_finish(result, output, picture.on_start(result.problem, output))


def _reader(scheduler: str | None) -> Any:
    if scheduler is None:
        return terminal.read_showing_progress
    from gradfit.inputs.cluster import read_on_cluster

    return functools.partial(read_on_cluster, scheduler)


def _write_files(
    spec: Spec, run: Run, save: Path | None, save_spec: Path | None, report: Path | None
) -> None:
    result = run.result
    if save and not run.has_model:
        result.notes.append(f"No model was saved, as the fit ended {result.status}.")
    elif save:
        result.save(save, errors=spec.errors, lags=spec.lags)
        result.files.append(save)
    if save_spec and run.interrupted:
        result.notes.append("No spec was saved, as an interrupted fit cannot be repeated.")
    elif save_spec:
        write_whole(save_spec, pinned(spec, run, save_spec.parent).text)
        result.files.append(save_spec)
        if run.has_model and result.theta.size > MOST_PINNED:
            result.notes.append(f"The spec pins only the {MOST_PINNED:,} largest coefficients.")
    if report:
        page = Report(spec.heading)
        # The page may be mailed, so it names the data without the folders around it.
        shared = pinned(spec, run, Path(spec.data.files[0]).parent)
        asked = attrs.evolve(run, checks=run.unanswered)
        presenting.add_to_report(page, SpecRun(shared, [asked]))
        page.write(report)
        result.files.append(report)


def _show(run: Run, json: bool) -> None:
    if not json:
        presenting.show_run(run)
        presenting.show_files(run.result.files)
        return
    terminal.show_json(presenting.as_json(run))
    if run.result.status not in FINISHED:
        terminal.say(run.result.message, error=True)
