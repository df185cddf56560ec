"""Save a run as it goes, and pick it up again."""

import contextlib
import copy
import io
import pickle
import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import attrs
import numpy as np

import gradfit
from gradfit import InputError, Output, Plugin, Problem, Snapshot, State, options
from gradfit_plugins.observers import checkpoint_file

# Besides the model, the plugins with these hooks decide the path of the descent.
STEP_HOOKS = {"take_step", "prepare_step", "rate_factor"}
FORGETS = (
    "{} remembers something from step to step that a checkpoint would lose. Return all of it from "
    "save_run, and read it from `saved` in on_start."
)


@attrs.define
class _Run:
    path: Path
    problem: Problem
    snapshot: Callable[[State], Snapshot]
    runs: dict[Plugin, Any]
    settings: str
    # The pickled initial state of each plugin that affects the steps and has no `save_run`.
    memories: dict[Plugin, bytes | None] | None = None
    fresh_rule: object = None
    due: float = 0.0
    seen: int = 0
    unsaved: Snapshot | None = None
    written: int | None = None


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
    def resume_from(
        self, problem: Problem, output: Output, runs: dict[Plugin, Any]
    ) -> Snapshot | None:
        problem.memo(_identity, *runs)  # now, before the cost re-estimates its options
        if not (path := output.path(self.path)).exists():
            return None
        snapshot = checkpoint_file.read(path, problem, _path_plugins(problem, runs), output.run)
        problem.note(f"Resumed from iteration {snapshot.iteration:,} of {path}.")
        return snapshot

    @gradfit.hookimpl
    def on_start(
        self,
        problem: Problem,
        output: Output,
        snapshot: Callable[[State], Snapshot],
        runs: dict[Plugin, Any],
    ) -> _Run:
        return _Run(output.path(self.path), problem, snapshot, runs, output.run)

    @gradfit.hookimpl
    def on_iteration(self, state: State, run: _Run) -> None:
        if run.memories is None:
            # A solver that works in centred columns restarts from θ, and reaches the same optimum.
            stepping = [p for p in run.runs if p.hooks & STEP_HOOKS and state.centred is None]
            run.memories = {p: _pickled_state(p, run) for p in stepping if "save_run" not in p}
            if (rule := run.problem.rule) and rule in stepping and "save_run" in rule:
                run.fresh_rule = _copy(rule.instance, run.problem)
        elif run.seen == 1:  # so that a long run is refused at its start
            _check_unchanged(run)
            _check_resuming(state, run.problem, run)
        run.seen += 1
        # Captured at every step: Ctrl-C may leave the rule's state partly updated.
        if np.isfinite(state.cost):
            run.unsaved = run.snapshot(state)
        if time.monotonic() >= run.due:
            _write(run)
            run.due = time.monotonic() + self.seconds

    @gradfit.hookimpl
    def on_finish(self, output: Output, run: _Run) -> None:
        _write(run)
        output.files.append(run.path)

    @gradfit.hookimpl
    def on_close(self, run: _Run) -> None:
        """A loop over `gradfit.steps` may be left at any step, and closed after a later fit."""
        with contextlib.suppress(InputError, OSError):  # do not mask the error that ended the fit
            if run.unsaved and run.written == _version(run.path):
                _write(run)


def _identity(problem: Problem, *plugins: Plugin) -> dict[str, Any]:
    return checkpoint_file.identify(problem, _path_plugins(problem, plugins))


def _path_plugins(problem: Problem, plugins: Collection[Plugin]) -> list[Plugin]:
    """The plugins that the path depends on. Stops and observers may change between runs."""
    assert problem.rule
    # A formula is a stage but not a plugin, and a map given no columns is not a stage.
    maps = [stage.plugin for stage in problem.design.stages if stage.plugin not in plugins]
    maps += [plugin for plugin in plugins if "map_features" in plugin]
    others = [p for p in plugins if p.hooks & STEP_HOOKS and "take_step" not in p]
    others.sort(key=lambda plugin: plugin.name)
    return [*maps, problem.cost.plugin, *problem.penalties, problem.rule, *others]


def _write(run: _Run) -> None:
    if run.unsaved:
        if run.seen > 1:
            _check_unchanged(run)
        identity = run.problem.memo(_identity, *run.runs) | {"run": run.settings}
        checkpoint_file.write(run.path, run.unsaved, identity)
        run.unsaved, run.written = None, _version(run.path)


def _version(path: Path) -> int:
    """A hash of the contents, since a backup or sync may touch the file or copy it back."""
    return hash(path.read_bytes())


def _check_unchanged(run: _Run) -> None:
    for plugin, first in (run.memories or {}).items():
        if first is None or _pickled_state(plugin, run) != first:
            raise InputError(FORGETS.format(plugin.name))


def _check_resuming(state: State, problem: Problem, run: _Run) -> None:
    """A fresh copy of the rule, given what this one saves, must take the same next step."""
    if run.fresh_rule is None or not (rule := problem.rule):
        return
    fresh, saved = Plugin(run.fresh_rule), _copy(rule.call("save_run", run=run.runs[rule]), problem)
    offered = {"problem": problem, "output": Output(), "snapshot": run.snapshot, "runs": run.runs}
    rules = [_copy((rule.instance, run.runs[rule]), problem) for _ in range(2)]
    rules.append((fresh.instance, fresh.call("on_start", saved=saved, **offered)))
    if all(rules):
        steps = [Plugin(it).call("take_step", state=state, run=own, **offered) for it, own in rules]
        first, again, resumed = (np.asarray(getattr(s, "theta", s), float).tobytes() for s in steps)
        if first == again != resumed:  # a rule with unseeded noise cannot be compared
            raise InputError(FORGETS.format(rule.name))


def _copy(value: Any, problem: Problem) -> Any:
    """A deep copy that shares the problem, or None if it holds something such as an open file."""
    with contextlib.suppress(TypeError):
        return copy.deepcopy(value, {id(problem): problem})


class _StatePickler(pickle.Pickler):
    def persistent_id(self, value: Any) -> str | None:
        """Leave code and the problem out of a plugin's state."""
        return "" if callable(value) or isinstance(value, Problem | type(np)) else None


def _pickled_state(plugin: Plugin, run: _Run) -> bytes | None:
    """A plugin's pickled state, only ever compared and never loaded. None if unpicklable."""
    try:
        _StatePickler(held := io.BytesIO()).dump((plugin.instance, run.runs[plugin]))
    except (TypeError, pickle.PicklingError):
        return None
    return held.getvalue()
