"""A page for each spec, from running it as a user would."""

import functools
import html
import json
import mimetypes
import subprocess
import sys
import tempfile
from base64 import b64encode
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from website.markup import plain, table

SPECS = Path(__file__).parents[1] / "specs"


def _read(path: Path) -> Any:
    return YAML(typ="safe").load(path)


def experiments_table() -> str:
    rows = [
        (f"[`{path.stem}`]({path.stem}.md)", plain(_read(path)["title"]))
        for path in sorted(SPECS.glob("*.yaml"))
    ]
    return table(["spec", "what it shows"], rows)


def experiment_page(name: str) -> str:
    return _page(name, (SPECS / f"{name}.yaml").read_text("utf-8"))


@functools.cache  # so that `mkdocs serve` runs a spec again only when its text changes
def _page(name: str, text: str) -> str:
    spec = _read(SPECS / f"{name}.yaml")
    parts = [f"# {plain(spec['title'])}", *map(plain, spec.get("description", "").split("\n\n"))]
    with tempfile.TemporaryDirectory() as folder:
        runs = _run(name, folder)
        if runs[0]["status"] == "skipped":
            parts += ["## Results", "This spec runs on a file of your own, so none are shown here."]
            parts.append(f"```console\n$ gradfit run {name} --data FILE\n```")
        else:
            parts += [f"```console\n$ gradfit run {name}\n```", *_pictures(runs), *_results(runs)]
    if spec.get("notes"):
        parts += ["## Notes", "\n".join(f"- {plain(note)}" for note in spec["notes"])]
    if spec.get("source"):
        parts += ["## Source", plain(spec["source"])]
    parts += ["## The spec", f'```yaml title="specs/{name}.yaml"\n{text.rstrip()}\n```']
    return "\n\n".join(parts)


def _run(name: str, folder: str) -> list[dict[str, Any]]:
    """The spec's runs. One that fails stops the build, so that no page shows a broken lesson."""
    if _read(SPECS / f"{name}.yaml")["data"].get("supply"):
        return [{"status": "skipped"}]
    command = ["gradfit", "run", str(SPECS / f"{name}.yaml"), "--json", "--output", folder]
    done = subprocess.run([sys.executable, "-m", *command], capture_output=True, encoding="utf-8")
    if done.returncode:
        raise RuntimeError(f"The spec {name} did not pass:\n{done.stderr}\n{done.stdout}")
    runs: list[dict[str, Any]] = json.loads(done.stdout)
    return runs


def _pictures(runs: list[dict[str, Any]]) -> Iterator[str]:
    if runs[0]["sweep_picture"]:
        yield _figure(Path(runs[0]["sweep_picture"]))
    figures = [
        _figure(Path(file), run["label"])
        for run in runs
        for file in run["files"]
        if Path(file).suffix in (".png", ".svg", ".gif")
    ]
    yield f'<div class="pictures">{"".join(figures)}</div>'


def _figure(path: Path, caption: str = "") -> str:
    """Embedded, since a Markdown extension cannot add files to the site."""
    address = f"data:{mimetypes.guess_type(path)[0]};base64,{b64encode(path.read_bytes()).decode()}"
    image = f'<img alt="{path.stem}" src="{address}">'
    return f"<figure>{image}<figcaption>{html.escape(caption)}</figcaption></figure>"


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.6g}"


def _results(runs: list[dict[str, Any]]) -> Iterator[str]:
    yield "## Results"
    held_out = any(run["held_out"] for run in runs)
    header = ["run", "status", "iterations", "cost", *["held-out cost"] * held_out]
    rows = [
        [plain(run["label"]), run["status"], f"{run['iterations']:,}", _number(run["cost"])]
        + [_number((run["held_out"] or {}).get("cost"))] * held_out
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
    yield "## Expectations"
    yield "All were met when this page was built."
    checks = [
        [plain(cell) for cell in (run["label"], check["what"], check["expected"], check["actual"])]
        for run in runs
        for check in run["checks"]
    ]
    yield table(["run", "what", "expected", "actual"][first:], [row[first:] for row in checks])
