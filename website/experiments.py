"""The part of a lesson's page that comes from running its spec as a user would."""

import contextlib
import functools
import html
import io
import json
import mimetypes
import tempfile
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from PIL import Image
from ruamel.yaml import YAML

from gradfit.cli import app
from gradfit.explore import Explorer
from website.markup import data_address, plain, table

SPECS = Path(__file__).parents[1] / "specs"


def _read(path: Path) -> Any:
    return YAML(typ="safe").load(path)


def experiments_table() -> str:
    rows = [
        (f"[`{path.stem}`]({path.stem}.md)", plain(_read(path)["title"]))
        for path in sorted(SPECS.glob("*.yaml"))
    ]
    return table(["spec", "what it shows"], rows)


def explorer(name: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        _gradfit("explore", name, "--output", f"{folder}/page.html")
        frame = Explorer(Path(folder, "page.html").read_text("utf-8"))._repr_html_()
    return frame.replace("\n", "&#10;")  # on one line, Markdown leaves it alone


def experiment_results(name: str) -> str:
    return _results_of(name, (SPECS / f"{name}.yaml").read_text("utf-8"))


@functools.cache  # so that `mkdocs serve` runs a spec again only when its text changes
def _results_of(name: str, text: str) -> str:
    spec, parts = _read(SPECS / f"{name}.yaml"), ["## Results"]
    if spec["data"].get("supply"):
        parts.append("This spec runs on a file of your own, so none are shown here.")
    else:
        with tempfile.TemporaryDirectory() as folder:
            with contextlib.redirect_stderr(io.StringIO()) as said:
                runs = json.loads(_gradfit("run", name, "--json", "--output", folder))
            # With --json, `worked_steps` prints its arithmetic here. The first run's will do.
            for worked in said.getvalue().split("Step 1,")[1:2]:
                parts.append(f"```text\nStep 1,{worked.rstrip()}\n```")
            parts += [*_pictures(runs), *_results(runs)]
    if spec.get("notes"):
        parts += ["## Notes", "\n".join(f"- {plain(note)}" for note in spec["notes"])]
    if spec.get("source"):
        parts += ["## Source", plain(spec["source"])]
    parts += ["## The spec", f'```yaml title="specs/{name}.yaml"\n{text.rstrip()}\n```']
    return "\n\n".join(parts)


def _gradfit(command: str, name: str, *options: str) -> str:
    """What a command prints. A failure stops the build, so that no page shows a broken lesson."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        status = app([command, str(SPECS / f"{name}.yaml"), *options], standalone_mode=False)
    if status:
        raise RuntimeError(f"The spec {name} did not pass:\n{printed.getvalue()}")
    return printed.getvalue()


def _pictures(runs: list[dict[str, Any]]) -> Iterator[str]:
    if runs[0]["sweep_picture"]:
        yield f'<div class="pictures">{_figure(Path(runs[0]["sweep_picture"]))}</div>'
    figures = [
        _figure(Path(file), run["label"])
        for run in runs
        for file in run["files"]
        if Path(file).suffix in (".png", ".svg", ".gif")
    ]
    yield f'<div class="pictures">{"".join(figures)}</div>'


def _figure(path: Path, caption: str = "") -> str:
    address = data_address(mimetypes.guess_type(path)[0] or "", path.read_bytes())
    look = ""
    if path.suffix != ".svg":
        with Image.open(path) as image:
            look = "two-panels" * (image.width > 1.9 * image.height)
    image_tag = f'<img class="{look}" alt="{path.stem}" src="{address}">'
    return f"<figure>{image_tag}<figcaption>{html.escape(caption)}</figcaption></figure>"


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.6g}"


def _results(runs: list[dict[str, Any]]) -> Iterator[str]:
    held_out = any(run["held_out"] for run in runs)
    header = ["run", "status", "iterations", "cost", *["held-out cost"] * held_out]
    rows = [
        [plain(run["label"]), run["status"], f"{run['iterations']:,}", _number(run["cost"])]
        + ([_number(run["held_out"]["mean_loss"])] if held_out else [])
        for run in runs
    ]
    first = len(runs) == 1  # a lone run has no label
    yield table(header[first:], [row[first:] for row in rows])
    if len(runs) == 1:
        (run,) = runs
        errors = run["standard_errors"] or [None] * len(run["names"])
        coefficients = zip(run["names"], run["theta"], errors, strict=True)
        yield table(
            ["coefficient", "θ", "standard error"],
            [(plain(name), _number(value), _number(error)) for name, value, error in coefficients],
        )
    checks = [
        [plain(cell) for cell in (run["label"], check["what"], check["expected"], check["actual"])]
        for run in runs
        for check in run["checks"]
    ]
    listed = table(["run", "what", "expected", "actual"][first:], [row[first:] for row in checks])
    yield '??? success "Every expectation of the spec was met when this page was built"'
    yield textwrap.indent(listed, "    ")
