"""`gradfit fit`. Its options make a spec, which is run as any other is."""

import functools
from pathlib import Path
from typing import Annotated, Any

import attrs
import typer
from typer import Option

from gradfit import registry
from gradfit.api.result import Result
from gradfit.cli import presenting, terminal
from gradfit.cli.arguments import (
    Json,
    ReportFile,
    Show,
    check_outputs,
    numbers,
    text_option,
    with_flags,
)
from gradfit.cli.model_options import model_plugins
from gradfit.core.errors import FitError, InputError
from gradfit.core.markers import hookimpl
from gradfit.core.output import Output
from gradfit.files import atomic_write
from gradfit.report.page import Report, pictures_for
from gradfit.specs import Run, Spec, SpecRun
from gradfit.specs.data import STANDARD_INPUT, Data, Tables
from gradfit.specs.expectations import FINISHED
from gradfit.specs.keys import DATA_KEYS
from gradfit.specs.pinning import MOST_PINNED, pinned
from gradfit.specs.plugin_entry import PluginEntry
from gradfit.specs.running import DEFAULT_OUTPUT, GuardedOutput, fit_spec, validate
from gradfit.specs.spec import VERSION

DEFAULT_FOLDS = 5

Text = str | None
Texts = list[str] | None


@with_flags("data", DATA_KEYS)
def fit(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE", help="Tables or folders, or - for standard input."),
    ],
    *,
    target: Annotated[Text, text_option("COLUMN", "What to predict. Default: the last.")] = None,
    data: dict[str, Any],
    cost: Annotated[Text, text_option("NAME", "The cost. Default: by the target.")] = None,
    quantile: Annotated[float | None, text_option("Q", "Fit this quantile.")] = None,
    degree: Annotated[Text, text_option("N", "Polynomial degree, or 1,2,3 to choose.")] = None,
    ridge: Annotated[Text, text_option("S", "Strength, or a list or auto to choose.")] = None,
    lasso: Annotated[Text, text_option("S", "Strength, or a list or auto to choose.")] = None,
    no_intercept: Annotated[bool, Option("--no-intercept", help="Fit no intercept.")] = False,
    plugin: Annotated[Texts, text_option("'name: {option: value}'", "Add a plugin.")] = None,
    initial_theta: Annotated[Text, text_option("A,B", "Where the descent starts.")] = None,
    errors: Annotated[Text, text_option("KIND", "Standard errors. Default: auto.")] = None,
    level: Annotated[float | None, text_option("P", "The intervals' level. Default: 0.95.")] = None,
    lags: Annotated[int | None, text_option("N", "For Newey-West errors.")] = None,
    exponentiate: Annotated[bool, Option("--exponentiate", help="Show ratios.")] = False,
    cv: Annotated[int | None, text_option("FOLDS", "Score by cross-validation.")] = None,
    holdout: Annotated[float | None, text_option("SHARE", "Score on held-out rows.")] = None,
    seed: Annotated[int | None, text_option("N", "For the folds, and seeded plugins.")] = None,
    save: Annotated[Path | None, text_option("MODEL.json", "Save the model.")] = None,
    save_spec: Annotated[Path | None, text_option("SPEC.yaml", "Pin the fit as a spec.")] = None,
    report: ReportFile = None,
    output: Annotated[Path | None, text_option("DIR", "Draw pictures, in this folder.")] = None,
    show: Show = False,
    json: Json = False,
    scheduler: Annotated[Text, text_option("ADDRESS", "Read and fit on a Dask cluster.")] = None,
) -> None:
    """Fit a model to a table, such as a CSV, Excel or Parquet file."""
    plugins, grid = model_plugins(cost, quantile, degree, ridge, lasso, plugin or [])
    first = Path("standard input") if str(files[0]) == STANDARD_INPUT else files[0].absolute()
    spec = Spec(
        version=VERSION,
        title=f"Fit of {first.name}",
        seed=seed,
        data=Data(file=list(map(str, files)), target=target, **data),
        fit_intercept=not no_intercept,
        initial_theta=None if initial_theta is None else numbers("--initial-theta", initial_theta),
        plugins=plugins,
        errors=errors,
        level=level,
        lags=lags,
        exponentiate=exponentiate or None,
        holdout=holdout,
        cv=DEFAULT_FOLDS if grid and cv is None and holdout is None else cv,
    )
    check_outputs([save, save_spec, report], files)
    observers = [registry.create("progress_bar")]
    if output or show:
        from gradfit.drawing import Picture

        if not any(isinstance(entry.create(), Picture) for entry in plugins):
            output = output or DEFAULT_OUTPUT / first.stem
            check_outputs([output / Picture.default_file], files)
            observers.append(UsualPictures(spec.summary_options))
    written = GuardedOutput(output or Path(), show, inputs=files)

    with Tables(_reader(scheduler)) as tables:
        with terminal.stdout_kept_clean():
            spec, run = _fit(spec, grid, tables, written, observers)
        try:
            with terminal.stdout_kept_clean():
                _write_files(spec, run, save, save_spec, report)
        finally:  # a full disk must not cost the user the result
            _show(run, json)
    terminal.wait_for_windows()
    if run.result.status not in FINISHED:
        raise typer.Exit(terminal.FAILED)


@attrs.frozen
class UsualPictures:
    """Draws whichever built-in pictures suit the fit, with the errors that were asked for."""

    summary_options: dict[str, Any]

    @hookimpl
    def on_finish(self, result: Result, output: Output) -> None:
        for picture in pictures_for(result, self.summary_options):
            picture.on_finish(result, output, picture.on_start(result.problem, output))


def _fit(
    spec: Spec, grid: dict[str, Any], tables: Tables, output: Output, observers: list[object]
) -> tuple[Spec, Run]:
    """The fit, and its spec with whatever cross-validation chose from the grid."""
    if not grid:
        return spec, fit_spec(spec, tables, output, observers)
    try:
        with terminal.progress("Cross-validating"):
            validation = validate(spec, tables, **grid)
    except FitError as error:
        run = Run(result=error.result, summary=error.result.summary())
        if run.has_model:  # of one fold only, so it must not pass for the answer
            raise InputError(f"No candidate could be scored. {error}") from None
        run.result.notes.append("No candidate could be fitted; this is the first that failed.")
        return attrs.evolve(spec, plugins=list(map(PluginEntry.of, run.result.plugins))), run
    spec = attrs.evolve(spec, plugins=list(map(PluginEntry.of, validation.plugins)))
    return spec, fit_spec(spec, tables, output, observers, validation)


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
        result.save(save)
        result.files.append(save)
    if save_spec and run.interrupted:
        result.notes.append("No spec was saved, as an interrupted fit cannot be repeated.")
    elif save_spec:
        with atomic_write(save_spec) as draft:
            draft.write_text(pinned(spec, run, save_spec.parent).text, encoding="utf-8")
        result.files.append(save_spec)
        if run.has_model and result.theta.size > MOST_PINNED:
            result.notes.append(f"The spec pins only the {MOST_PINNED:,} largest coefficients.")
    if report:
        page = Report(spec.heading)
        # The page may be mailed, so it names the data without the folders around it.
        shared = pinned(spec, run, Path(spec.data.files[0]).parent)
        presenting.add_to_report(page, SpecRun(shared, [run]))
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
