"""`gradfit run`."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

from gradfit import registry
from gradfit.cli import presenting, terminal
from gradfit.cli.arguments import Flag, Json, ReadingFlags, ReportFile, Show, check_outputs
from gradfit.core.errors import InputError
from gradfit.report import Report
from gradfit.specs import Spec, SpecRun, builtin_specs, load_spec, run_spec
from gradfit.specs.data import Tables
from gradfit.specs.loading import specs_in
from gradfit.specs.running import DEFAULT_OUTPUT
from gradfit.specs.sweep import inputs_of


def run(
    specs: Annotated[list[Path], Flag("SPEC...")],
    *,
    data: Annotated[Path | None, Flag("FILE", "Use this in place of the spec's.")] = None,
    seed: Annotated[int | None, Flag("N", "Use this in place of the spec's.")] = None,
    output: Annotated[
        Path, Flag("DIR", "Each spec writes in a folder of its own in here.")
    ] = DEFAULT_OUTPUT,
    show: Show = False,
    report: ReportFile = None,
    json: Json = False,
    reading: ReadingFlags,
) -> None:
    """Run specs, and check what they expect.

    Each SPEC is a file, a folder of them, or a name that `gradfit specs` lists.
    """
    loaded, refused = [], 0
    for path, named in _paths(specs):
        try:
            spec = load_spec(path).using(data, seed, **reading)
            if named and spec.how_to_supply:
                raise InputError(f"{spec.name} needs your data. {spec.how_to_supply}")
            loaded.append(spec)
        except InputError as error:
            terminal.complain(error)
            refused += 1
    inputs = [*(path for path, _ in _paths(specs)), *(f for s in loaded for f in inputs_of(s))]
    check_outputs([report], inputs)
    if refused and report and report.is_file() and report.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"Writing {report} might overwrite the data of a refused spec.")
    title = loaded[0].heading if len(loaded) == 1 else "Specs"
    page = Report(title) if report else None

    verdicts, objects = Counter(refused=refused), []
    for spec, folder in zip(loaded, _folders(loaded, output), strict=True):
        try:
            outcome = _run_one(spec, folder, show, page)
        except InputError as error:
            terminal.complain(error)
            verdicts["refused"] += 1
            continue
        if json:
            objects += presenting.spec_as_json(outcome)
        else:
            presenting.show_spec_run(outcome)
            terminal.say()
        verdicts[outcome.verdict] += 1
        if outcome.interrupted:
            break

    if objects:
        terminal.show_json(objects)
    if verdicts.total() > 1:
        tally = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items() if count)
        terminal.say(f"Specs: {tally}.", error=json)
    if report and page and verdicts.total() > verdicts["refused"]:
        page.write(report)
        terminal.say(f"Wrote {report}", error=json)
    terminal.wait_for_windows()
    for verdict, status in _EXIT_STATUSES.items():
        if verdicts[verdict]:
            sys.exit(status)


_EXIT_STATUSES = {
    "interrupted": terminal.INTERRUPTED,
    "refused": terminal.BAD_INPUT,
    "failed": terminal.FAILED,
}


def _run_one(spec: Spec, folder: Path, show: bool, page: Report | None) -> SpecRun:
    with Tables(terminal.read_showing_progress) as tables, terminal.stdout_kept_clean():
        observers = [registry.create("progress_bar")]
        outcome = run_spec(spec, folder, show=show, tables=tables, observers=observers)
        if page:
            presenting.add_to_report(page, outcome)
    return outcome


def _paths(given: Sequence[Path]) -> Iterator[tuple[Path, bool]]:
    """Each spec, and whether it was named itself rather than found in a folder."""
    for path in given:
        found = specs_in(path) if path.is_dir() else []
        # A folder of pictures may well have the name of the built-in spec that drew them.
        if path.is_dir() and not found and str(path) not in builtin_specs():
            raise InputError(f"The folder {path} has no .yaml files.")
        yield from [(file, False) for file in found] or [(path, True)]


def _folders(specs: Sequence[Spec], output: Path) -> list[Path]:
    """Specs of the same name must not overwrite each other's pictures."""
    folders: list[Path] = []
    for spec in specs:
        names = (spec.name + f"-{copy}" * (copy > 1) for copy in range(1, len(specs) + 1))
        folders.append(next(output / name for name in names if output / name not in folders))
    return folders
