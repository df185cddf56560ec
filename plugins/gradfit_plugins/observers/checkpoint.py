"""Save a run as it goes, and pick it up again."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import attrs
import numpy as np

import gradfit
from gradfit import Block, InputError, Output, Problem, Snapshot, State, options, registry

FORMAT, VERSION = "gradfit-checkpoint", 1


@attrs.define
class _Run:
    path: Path
    identity: dict[str, Any]
    snapshot: Callable[[State], Snapshot]
    due: float = 0.0
    unsaved: Snapshot | None = None


@attrs.frozen
class Checkpoint:
    """Save the run to a file now and then. If the file exists, go on from it.

    Attributes:
        path: The file, relative to the output folder.
        seconds: The time between saves. The start and the end are always saved.
    """

    path: str = attrs.field(default="checkpoint.json", converter=options.path)
    seconds: float = attrs.field(default=30.0, validator=options.non_negative)

    @gradfit.hookimpl
    def resume_from(self, problem: Problem, output: Output) -> Snapshot | None:
        path = output.path(self.path)
        identity = problem.cache["checkpoint identity"] = _identify(problem)
        if not path.exists():
            return None
        snapshot, saved_identity = _read(path)
        for part, value in identity.items():
            if saved_identity.get(part) != value:
                raise InputError(
                    f"The checkpoint {path} was made with other {part}. Delete it or name another "
                    "file to start afresh."
                )
        problem.note(f"Resumed from iteration {snapshot.iteration:,} of {path}.")
        return snapshot

    @gradfit.hookimpl
    def on_start(
        self, problem: Problem, output: Output, snapshot: Callable[[State], Snapshot]
    ) -> _Run:
        return _Run(output.path(self.path), problem.cache["checkpoint identity"], snapshot)

    @gradfit.hookimpl
    def on_iteration(self, state: State, run: _Run) -> None:
        # Captured at every step: after Ctrl-C, the rule's memory may be half a step ahead.
        if np.isfinite(state.cost):
            run.unsaved = run.snapshot(state)
        if time.monotonic() >= run.due:
            _write(run)
            run.due = time.monotonic() + self.seconds

    @gradfit.hookimpl
    def on_finish(self, output: Output, run: _Run) -> None:
        _write(run)
        output.files.append(run.path)


def _identify(problem: Problem) -> dict[str, Any]:
    """What the path of the descent depends on. Stops and observers may change between runs."""
    plugins = [stage.plugin for stage in problem.design.stages]
    plugins += [problem.cost.plugin, *problem.penalties, *filter(None, [problem.rule])]
    described = [[plugin.name, _describe(plugin.instance)] for plugin in plugins]
    return {
        "data": f"{problem.inputs.sweep(_digest) % 2**64:016x}",
        "plugins or options": [problem.design.intercept, described],
    }


def _describe(plugin: object) -> str:
    try:
        chosen = registry.options_of(plugin)
    except InputError:  # it keeps no options to compare
        return ""
    return json.dumps(chosen, default=lambda value: _plain(value) or type(value).__name__)


def _digest(block: Block) -> int:
    """A sum of hashes of each value with its place, so that it does not depend on the blocks."""
    values = np.column_stack([part for part in (block.x, *block[1:4]) if part is not None]) + 0.0
    places = block.numbers[:, None] * values.shape[1] + np.arange(values.shape[1])
    mixed = values.view(np.uint64) + places.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(multiplier)
    return int((mixed ^ (mixed >> np.uint64(31))).sum())


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else None


def _write(run: _Run) -> None:
    if run.unsaved is None:
        return
    saved = {"format": FORMAT, "version": VERSION, "identity": run.identity}
    saved |= attrs.asdict(run.unsaved, recurse=False)
    text = json.dumps(saved, default=lambda value: np.asarray(value).tolist())
    with gradfit.atomic_write(run.path) as draft:
        draft.write_text(text + "\n", encoding="utf-8")
    run.unsaved = None


def _read(path: Path) -> tuple[Snapshot, dict[str, Any]]:
    try:
        saved = json.loads(path.read_bytes())
        if saved["format"] != FORMAT:
            raise ValueError(saved["format"])
        if (version := saved["version"]) <= VERSION:
            runs = {
                name: {k: np.array(v) if isinstance(v, list) else v for k, v in run.items()}
                for name, run in saved["runs"].items()
            }
            theta = np.array(saved["theta"], dtype=np.float64)
            snapshot = Snapshot(int(saved["iteration"]), theta, runs, dict(saved["retuned_cost"]))
            return snapshot, dict(saved["identity"])
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is not a readable checkpoint, so it was left alone.") from error
    raise InputError(f"{path} has checkpoint format {version}, which needs a newer gradfit.")
