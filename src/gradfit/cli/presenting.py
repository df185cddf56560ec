"""A finished run as text, as JSON and as a report page."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gradfit.cli.terminal import say, show_list, show_table
from gradfit.display import ResultTable, number
from gradfit.inference import score_rows
from gradfit.report import Report
from gradfit.report.coefficients import answer_in_brief, coefficient_names, shortened
from gradfit.specs import Check, Run, SpecRun


def as_json(run: Run) -> dict[str, Any]:
    result = run.result
    return {
        "status": result.status,
        "message": result.message,
        "iterations": result.iterations,
        "cost": result.cost,
        "cost_name": result.cost_name,
        "target": result.model.target_name,
        "classes": result.classes,
        "rows_used": result.rows_used,
        "rows_dropped": result.rows_dropped,
        "names": result.names,
        "theta": result.theta,
        "parameters": result.parameters,
        **run.summary.to_dict(),
        "validation": run.validation and run.validation.to_dict(),
        "held_out": run.held_out,
        "answers": [_answer_as_json(*answer) for answer in run.answers],
        "notes": run.notes,
        "files": result.files,
    }


def _answer_as_json(question: str, table: ResultTable) -> dict[str, Any]:
    values = {"names": list(table.names), **table.columns, **table.overall}
    return {"question": question, "heading": table.heading, **values, "notes": table.notes}


def spec_as_json(outcome: SpecRun) -> list[dict[str, Any]]:
    """An object for each run. A skipped spec has one, with the usual keys."""
    if outcome.skipped:
        empty = "iterations cost rows_used rows_dropped names theta standard_errors passed"
        skipped = {"status": "skipped", "message": outcome.skipped, "notes": []}
        return [{"spec": outcome.spec.name, **skipped, **dict.fromkeys(empty.split())}]
    return [
        {
            "spec": outcome.spec.name,
            "passed": run.passed and not outcome.interrupted,
            "label": run.label,
            "settings": run.settings,
            **as_json(run),
            "checks": [check._asdict() for check in run.checks],
            "sweep_picture": outcome.picture,
        }
        for run in outcome.runs
    ]


def show_run(run: Run) -> None:
    result, summary = run.result, run.summary
    say(summary.heading)
    say(result.message)
    shown, remarks = shortened(result, summary)
    header, rows = shown.table()
    show_table([header, *rows])
    show_list(remarks)
    dropped = [("rows dropped", f"{result.rows_dropped:,}")] * bool(result.rows_dropped)
    progress = [("iterations", f"{result.iterations:,}"), ("cost", number(result.cost))]
    show_table([*progress, *dropped, *score_rows(summary.scores)])
    if validation := run.validation:
        show_list([validation.heading])
        if len(validation.candidates) > 1:
            header, rows = validation.table()
            show_table([header, *rows])
        show_table(score_rows(validation.scores))
    _show_answers(run)
    show_list([f"Note: {note}" for note in run.notes])


def _show_answers(run: Run) -> None:
    for _, answer in run.answers:
        heading, (header, rows), notes = answer_in_brief(answer, run.summary.notes)
        show_list([f"{run.label}: {heading}" if run.label else heading])
        show_table([header, *rows])
        show_list(notes)


def show_spec_run(outcome: SpecRun) -> None:
    spec = outcome.spec
    say(f"== {spec.name}: {spec.title}" if spec.title else f"== {spec.name}")
    if outcome.skipped:
        say(f"Skipped. {outcome.skipped}")
        return
    if spec.sweep:
        header, rows = sweep_table(outcome.runs)
        show_table([header, *rows])
        for run in outcome.runs:
            _show_answers(run)
        show_list(_sweep_remarks(outcome.runs))
    else:
        show_run(outcome.runs[0])
    if outcome.checks:
        show_table([("check", "expected", "actual", ""), *map(_check_row, outcome.checks)])
    show_files(outcome.files)
    show_list([f"{spec.name} {outcome.verdict}."])


def show_files(files: Sequence[Path]) -> None:
    show_list([f"Wrote {file}" for file in files])


def sweep_table(runs: Sequence[Run]) -> tuple[list[str], list[list[str]]]:
    header = ["run", "status", "iterations", "cost"]
    rows = [
        [run.label, run.result.status, f"{run.result.iterations:,}", number(run.result.cost)]
        for run in runs
    ]
    names = coefficient_names(runs[0].result)
    if any(run.errors != (None, None) for run in runs):
        header += ["training error", "held-out error"]
        for row, run in zip(rows, runs, strict=True):
            row += map(number, run.errors)
    elif len(names) <= 4 and all(coefficient_names(run.result) == names for run in runs):
        header += names
        for row, run in zip(rows, runs, strict=True):
            row += map(number, run.result.theta.ravel())
    return header, rows


def _sweep_remarks(runs: Sequence[Run]) -> list[str]:
    """Why any run fell short, and the notes, those that all runs share only once."""
    shared = [note for note in runs[0].notes if all(note in run.notes for run in runs)]
    remarks = [f"Note: {note}" for note in shared]
    for run in runs:
        own = [note for note in run.notes if note not in shared]
        ending = [run.result.message] if run.result.status != "converged" else []
        remarks += [f"{run.label}: {sentence}" for sentence in [*ending, *own]]
    return remarks


def _check_row(check: Check) -> tuple[str, ...]:
    return check.what, check.expected, check.actual, "ok" if check.passed else "FAILED"


def add_to_report(report: Report, outcome: SpecRun) -> None:
    """Add a spec's section, while its data is still open."""
    spec, runs = outcome.spec, outcome.runs
    if outcome.skipped:
        return report.add_skipped(spec.heading, outcome.skipped)
    source = spec.source and f"Source: {spec.source}"
    about = list(filter(None, [spec.description, source, *spec.notes]))
    common: dict[str, Any] = {"expectations": outcome.checks, "spec": spec.text, "about": about}
    if spec.sweep:
        about += _sweep_remarks(runs)
        files = [(run.label, run.result.files) for run in runs]
        return report.add_sweep(
            spec.heading, *sweep_table(runs), picture=outcome.picture, run_files=files, **common
        )
    (run,) = runs
    if run.validation:
        scores = ", ".join(" ".join(row) for row in score_rows(run.held_out))
        own = [note for note in run.validation.notes if note not in run.result.notes]
        about += [f"{run.validation.heading}: {scores}.", *own]
    answers = [table for _, table in run.answers]
    report.add_fit(run.result, title=spec.heading, summary=run.summary, answers=answers, **common)
