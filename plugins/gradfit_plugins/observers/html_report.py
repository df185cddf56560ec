"""The report, written when a fit ends."""

from pathlib import Path

import attrs

import gradfit
from gradfit import Output, options
from gradfit.drawing import check_writable


@attrs.frozen
class HtmlReport:
    """Write one self-contained page about the fit, with the pictures listed before this plugin.

    Attributes:
        file: The page's name in the output folder.
        title: Its heading.
        level: The intervals' confidence level.
        errors: The kind of standard errors, as for `Result.summary`.
        lags: For Newey-West errors.
    """

    file: str = attrs.field(default="report.html", converter=options.path)
    title: str | None = attrs.field(default=None, validator=options.optional(options.text))
    level: float = attrs.field(default=0.95, validator=options.fraction)
    errors: str = attrs.field(default="auto", validator=options.text)
    lags: int | None = attrs.field(default=None, validator=options.optional(options.whole(0)))

    @gradfit.hookimpl
    def on_start(self, output: Output) -> Path:
        path = output.path(self.file)
        check_writable(path)
        return path

    @gradfit.hookimpl
    def on_finish(self, result: "gradfit.Result", output: Output, run: Path) -> None:
        from gradfit.report import Report

        summary = result.summary(level=self.level, errors=self.errors, lags=self.lags)
        report = Report(self.title or f"A model of {result.model.target_name}")
        report.add_fit(result, title=report.title, summary=summary)
        report.write(run)
        output.files.append(run)
