"""Gathering fits into sections, and writing the page."""

import base64
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs
import numpy as np

from gradfit import registry
from gradfit.api.result import Result
from gradfit.display import Cells, ResultTable, number, render_page
from gradfit.files import write_whole
from gradfit.fitting.links import RATIO_NAMES, link_of
from gradfit.inference import Summary, score_rows
from gradfit.report.coefficients import answer_in_brief, shortened
from gradfit.report.findings import Findings, findings_of
from gradfit.report.verdict import Expectation, Verdict, in_words, of_expectations, of_fit

if TYPE_CHECKING:
    from gradfit.drawing import Picture

MEDIA_TYPES = {".png": "image/png", ".svg": "image/svg+xml", ".gif": "image/gif"}
SWEEP_PICTURES = 12
# A browser would break these numbers at their hyphens.
_NUMBER = re.compile(r"((?<!\w)-\d[\d,.]{0,20}(?:e[+-]\d{1,3})?|\b\d[\d.]{0,20}e-\d{1,3})")


class _Image(NamedTuple):
    address: str
    description: str
    wide: bool = False
    caption: str = ""

    @classmethod
    def of(cls, content: bytes, suffix: str, description: str, wide: bool = False) -> "_Image":
        encoded = base64.b64encode(content).decode()
        return cls(f"data:{MEDIA_TYPES[suffix.lower()]};base64,{encoded}", description, wide)


@attrs.frozen(kw_only=True)
class _Section:
    title: str
    ending: Verdict | None = None
    explanation: Sequence[str] = ()
    findings: Findings | None = None
    level: str = ""
    facts: Sequence[tuple[str, str]] = ()
    about: Sequence[str] = ()
    table_title: str = ""
    table: tuple[Sequence[str], Sequence[Sequence[str]]] | None = None
    table_notes: Sequence[str] = ()
    answers: Sequence[tuple[str, Cells, list[str]]] = ()
    scores: Sequence[tuple[str, str]] = ()
    images: Sequence[_Image] = ()
    missing_images: Sequence[str] = ()
    left_out: Sequence[str] | None = None
    expectations: Sequence[Expectation] = ()
    spec: str | None = None
    command: str | None = None

    @property
    def outcome(self) -> Verdict | None:
        return of_expectations([check.passed for check in self.expectations])


class Report:
    """A page with a section for each thing added. It keeps no rows, so tables can be closed."""

    def __init__(self, title: str = "gradfit report") -> None:
        self.title = title
        self._sections: list[_Section] = []

    def add_fit(
        self,
        result: Result,
        *,
        title: str | None = None,
        about: Iterable[str] = (),
        expectations: Iterable[Expectation] = (),
        spec: str | None = None,
        command: str | None = None,
        summary: Summary | None = None,
        answers: Iterable[ResultTable] = (),
    ) -> None:
        """Add a fit of any status, with its own pictures and the usual others.

        Args:
            result: The fit. Its rows are read again, so their table must still be open.
            title: The section's heading.
            about: Paragraphs of description.
            expectations: What was checked.
            spec: The YAML that reproduces the fit.
            command: The command line that does.
            summary: To use in place of `result.summary()`.
            answers: Tables to show as well, such as `result.anova()`.
        """
        summary = summary or result.summary()
        target, ending = result.problem.target_name, of_fit(result.status)
        answered, fine = ending.tone != "bad", ending.tone == "good"
        total = result.rows_used + result.rows_dropped
        dropped = f"It leaves out {result.rows_dropped:,} of the {total:,} rows."
        held_out = result.problem.held_out.inputs.count if result.problem.held_out else 0
        images, missing = _pictures_of(result, summary)
        shown, remarks = shortened(result, summary)
        if result.dataset.counted or result.dataset.trials or result.theta.ndim == 2:
            remarks.append(f"{summary.heading}.")  # it gives their total, or the baseline class
        section = _Section(
            title=title or f"A model of {target}",
            ending=ending,
            explanation=[
                in_words(summary.scores, result),
                dropped * bool(result.rows_dropped),
                "" if fine else result.message,
            ],
            findings=findings_of(result, summary)
            if result.status in ("converged", "stopped")
            else None,
            level="" if summary.intervals is None else f"{100 * summary.level:.10g}%",
            facts=[
                ("target", target),
                ("rows used", f"{result.problem.inputs.count if held_out else result.rows_used:,}"),
                *[("rows held out", f"{held_out:,}")] * bool(held_out),
                ("rows left out", f"{result.rows_dropped:,}"),
                ("steps taken", f"{result.iterations:,}"),
                (f"cost ({result.cost_name.replace('_', ' ')})", f"{result.cost:.6g}"),
            ],
            about=list(about),
            table_title="Coefficients" if answered else "Where the coefficients ended (not a fit)",
            table=_with_ratios(result, shown) if answered else shown.table(),
            table_notes=[*remarks, *summary.notes],
            answers=[answer_in_brief(table, summary.notes) for table in answers],
            scores=score_rows(summary.scores),
            images=images,
            missing_images=missing,
            left_out=list(result.notes),
            expectations=list(expectations),
            spec=spec,
            command=command,
        )
        self._sections.append(section)

    def add_sweep(
        self,
        title: str,
        columns: Sequence[str],
        rows: Iterable[Sequence[str]],
        *,
        picture: str | os.PathLike[str] | None = None,
        run_files: Iterable[tuple[str, Sequence[Path]]] = (),
        about: Iterable[str] = (),
        expectations: Iterable[Expectation] = (),
        spec: str | None = None,
    ) -> None:
        """Add a sweep: a table with a row for each run, and the picture that overlays them.

        `run_files` pairs each run's label with the files it wrote, whose pictures follow.
        """
        images, missing = _embed([Path(picture)] if picture else [], wide=True)
        for label, files in run_files:
            if len(images) > SWEEP_PICTURES:
                missing.append("The pictures of later runs are left out, to keep the page small.")
                break
            own, unread = _embed(files)
            images += [image._replace(caption=label) for image in own]
            missing += unread
        section = _Section(
            title=title,
            about=list(about),
            table_title="Runs",
            table=(columns, list(rows)),
            images=images,
            missing_images=missing,
            expectations=list(expectations),
            spec=spec,
        )
        self._sections.append(section)

    def add_skipped(self, title: str, reason: str) -> None:
        """Add a spec that was not run."""
        ending = Verdict("caution", "skipped", "This was not run.")
        self._sections.append(_Section(title=title, ending=ending, explanation=[reason]))

    def html(self) -> str:
        """The page. It has no scripts, and refers to nothing outside itself."""
        page = {"title": self.title, "sections": self._sections, "split": _NUMBER.split}
        return render_page(__package__, version=metadata.version("gradfit"), **page)

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write the page whole, or raise `InputError` and leave any earlier file as it was."""
        write_whole(path, self.html())


def _with_ratios(result: Result, summary: Summary) -> tuple[list[str], list[list[str]]]:
    """The summary's table, led by odds or rate ratios where coefficients are their logarithms."""
    header, rows = summary.table()
    heading = RATIO_NAMES.get(link_of(result.model.cost))
    if heading is None or any("ratio" in cell for cell in header):
        return header, rows
    with np.errstate(over="ignore"):
        ratios = dict(zip(summary.names, np.exp(summary.theta), strict=True))
    ratios.pop("intercept", None)
    rows = [[name, number(ratios.get(name), 4), *rest] for name, *rest in rows]
    # Beside a ratio, a bare "95% low" would be taken for the ratio's own.
    header = [f"coefficient's {cell}" if "%" in cell else cell for cell in header]
    return [header[0], heading, *header[1:]], rows


def _embed(files: Iterable[Path], wide: bool = False) -> tuple[list[_Image], list[str]]:
    images, missing = [], []
    for file in dict.fromkeys(files):
        if (suffix := file.suffix.lower()) in MEDIA_TYPES:
            try:
                content = file.read_bytes()
            except OSError as error:
                missing.append(f"{file.name} could not be read: {error.strerror}.")
            else:
                name = file.stem.replace("-", " ")
                images.append(_Image.of(content, suffix, name, wide or suffix == ".gif"))
    return images, missing


def _pictures_of(result: Result, summary: Summary) -> tuple[list[_Image], list[str]]:
    from gradfit.drawing import Picture

    images, missing = _embed(result.files)
    # A picture that comes after the report among the plugins has not been written yet.
    written = {file.name for file in result.files}
    own = [plugin for plugin in result.plugins if isinstance(plugin, Picture)]
    drawn = {type(p) for p in own if Path(p.file or p.default_file).name in written}
    options = {key: getattr(summary, key, None) for key in ("level", "errors", "lags")}
    for picture in pictures_for(result, options):
        if type(picture) not in drawn and picture.default_file not in written:
            name = registry.name_of(picture)
            try:
                content = picture.content(result, ".png")
            except Exception as error:  # one failed picture must not abort the report
                missing.append(f"{name} could not be drawn: {error}")
            else:
                images.append(_Image.of(content, ".png", name.replace("_", " ")))
    return images, missing


def pictures_for(result: Result, summary_options: Mapping[str, Any]) -> list["Picture"]:
    """The usual pictures, showing the same intervals as a summary with these options."""
    from gradfit.drawing import usual_pictures

    given = {key: value for key, value in summary_options.items() if value is not None}
    return [
        attrs.evolve(picture, **{key: given[key] for key in given if hasattr(picture, key)})
        for picture in usual_pictures(result)
    ]
