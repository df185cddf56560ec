"""The checkpoint's file: what it holds, and whether it belongs to a fit."""

import inspect
import json
import zlib
from pathlib import Path
from typing import Any

import attrs
import numpy as np

import gradfit
from gradfit import Array, Block, InputError, Plugin, Problem, Snapshot, registry
from gradfit.numerics import Dense, parts_of, stack, to_sparse
from gradfit_plugins.observers.checkpoint_migration import migrate

FORMAT, VERSION = "gradfit-checkpoint", 2
PLUGINS = "plugins or options"
_READ_OTHERWISE = (
    "If the data is the same, the release that wrote it chose other columns or another order of "
    "levels, which features= and levels= restore: see the changelog. "
)


def identify(problem: Problem, plugins: list[Plugin]) -> dict[str, Any]:
    described = [[plugin.name, _options(plugin)] for plugin in plugins]
    return {
        "data": problem.memo(_data_hash, VERSION),
        PLUGINS: [problem.design.intercept, described],
        "reported": problem.layout.slopes.stop,
    }


def write(path: Path, snapshot: Snapshot, identity: dict[str, Any]) -> None:
    saved = {"format": FORMAT, "version": VERSION, "identity": identity}
    saved |= attrs.asdict(snapshot, recurse=False)
    saved = json.loads(json.dumps(saved, default=lambda value: np.asarray(value).tolist()))
    text = json.dumps(saved | {"checksum": _checksum(saved)})
    with gradfit.atomic_write(path) as draft:
        draft.write_text(text + "\n", encoding="utf-8")


def read(path: Path, problem: Problem, plugins: list[Plugin], run: str) -> Snapshot:
    """The run that is saved there, if the file is whole and was made by this fit."""
    afresh = "Delete it or name another file to start afresh."
    try:
        saved = json.loads(path.read_bytes())
        version = saved["version"]
        _require(saved["format"] == FORMAT and type(version) is int and version > 0)
        if version <= VERSION:
            _require(saved.pop("checksum", None) == (_checksum(saved) if version > 1 else None))
            (intercept, described), data = saved["identity"][PLUGINS], saved["identity"]["data"]
            same = [name for name, _ in described] == [plugin.name for plugin in plugins] and all(
                map(_same_options, plugins, [text for _, text in described])
            )
            snapshot = _snapshot(saved, version)
            if same:  # the cost checks the options that it had estimated
                gradfit.Cost(problem.cost.plugin.instance, snapshot.retuned_cost)
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(
            f"{path} is not a readable checkpoint, so it was left alone. {afresh}"
        ) from error
    if version > VERSION:
        raise InputError(f"{path} has checkpoint format {version}, which needs a newer gradfit.")
    reported = problem.layout.slopes.stop
    for part, matches in [
        ("data", data == problem.memo(_data_hash, version)),
        (PLUGINS, same and intercept == problem.design.intercept),
        ("absorbed columns", version == 1 or saved["identity"].get("reported") == reported),
        ("settings of the sweep", saved["identity"].get("run", run) == run),
    ]:
        if not matches:
            hint = _READ_OTHERWISE * (version == 1 and part == "data")
            hint = hint or "Rows that a plugin holds out count too. " * (part == "data")
            raise InputError(f"The checkpoint {path} was made with other {part}. {hint}{afresh}")
    if version == 1:
        snapshot = migrate(snapshot, problem, [p for p in plugins if "map_features" in p])
    if snapshot.theta.shape != problem.shape:
        raise InputError(f"The checkpoint {path} was made with other coefficients. {afresh}")
    return snapshot


def _require(holds: Any) -> None:
    if not holds:
        raise ValueError("the file is damaged")


def _checksum(saved: dict[str, Any]) -> str:
    return f"{zlib.crc32(json.dumps(saved, sort_keys=True).encode()):08x}"


def _snapshot(saved: dict[str, Any], version: int) -> Snapshot:
    runs = {
        name: {k: np.array(v) if isinstance(v, list) else v for k, v in run.items()}
        for name, run in saved["runs"].items()
    }
    theta, iteration = np.array(saved["theta"], dtype=np.float64), saved["iteration"]
    _require(type(iteration) is int and iteration >= 0 and np.isfinite(theta).all())
    if version == 1 and iteration:
        _check_form(runs, rule=saved["identity"][PLUGINS][1][-1][0], theta=theta)
    return Snapshot(iteration, theta, runs, {**saved["retuned_cost"]})


def _check_form(runs: dict[str, dict[str, Any]], rule: str, theta: Array) -> None:
    """Format 1 has no checksum, so what its built-in plugins saved is checked by its shape."""
    shapes: dict[str, dict[str, tuple[int, ...]]] = {
        "Momentum": {"velocity": theta.shape},
        "Nesterov": {"velocity": theta.shape},
        "Adam": {"mean": theta.shape, "square": theta.shape},
        "Backtracking": {"rate": ()},
        "LBFGS": {"theta": theta.shape},
        "EarlyStopping": {"theta": theta.shape, "cost": (), "iteration": ()},
    }
    for name in shapes.keys() & {rule, *runs}:
        for key, shape in shapes[name].items():
            _require(np.shape(runs[name][key]) == shape and np.isfinite(runs[name][key]).all())
    if rule == "LBFGS":
        _require(runs[rule]["pairs"].shape[1:2] == (2,) or not runs[rule]["pairs"].size)
    if "CostPlateau" in runs:
        _require(np.isfinite(runs["CostPlateau"]["recent"]).ndim == 1)


def _options(plugin: Plugin) -> str:
    def plain(value: Any) -> Any:
        return (
            value.tolist() if isinstance(value, np.ndarray | np.generic) else type(value).__name__
        )

    try:
        return json.dumps(registry.options_of(plugin.instance), default=plain)
    except InputError:  # it keeps no options to compare
        return ""


def _same_options(plugin: Plugin, saved: str) -> bool:
    """An option that is newer than the file must be at its default."""
    if (now := _options(plugin)) == saved or not (now and saved):
        return now == saved
    parameters = inspect.signature(type(plugin.instance)).parameters
    defaults = {name: parameter.default for name, parameter in parameters.items()}
    return bool(
        json.loads(now) == json.loads(json.dumps(defaults, default=repr)) | json.loads(saved)
    )


def _data_hash(problem: Problem, version: int) -> str:
    kernel = _hash_every_cell if version == 1 else _hash_nonzero_cells
    return f"{problem.inputs.sweep(kernel) % 2**64:016x}"


def _hash(values: Array, places: Any) -> int:
    """A sum of hashes of each value with its place, so that it does not depend on the blocks."""
    mixed = (values + 0.0).view(np.uint64) + places.astype(np.uint64) * np.uint64(
        0x9E3779B97F4A7C15
    )
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(multiplier)
    return int((mixed ^ (mixed >> np.uint64(31))).sum())


def _hash_nonzero_cells(block: Block) -> int:
    """Categories and sparse rows are not expanded, but hash the same as if they were."""
    others: list[Any]
    weight = block.weigh(np.ones(len(block.y)))  # rows that were dropped may leave weights of 1
    others = [block.y, weight, block.offset, *map(block.side.get, sorted(block.side))]
    absent = np.zeros(len(block.y))  # a placeholder, so a side column cannot hash like an offset
    others = [absent if column is None else column for column in others]
    matrix = stack([block.matrix, Dense(np.column_stack(others))])
    total = 0
    for part, positions in parts_of(matrix):
        cells = part.x if isinstance(part, Dense) else to_sparse(part)
        rows, columns = cells.nonzero()
        if len(rows):
            places = block.numbers[rows] * matrix.shape[1] + positions[columns]
            total += _hash(np.ravel(cells[rows, columns]), places)
    return total % 2**64


def _hash_every_cell(block: Block) -> int:
    """The hash of format 1. It needs the zeros too, so it expands a few rows at a time."""
    total = 0
    for start in range(0, len(block.y), 256):
        few = block.pick(slice(start, start + 256))
        values = np.column_stack(
            [c for c in (few.x, few.y, few.weight, few.offset) if c is not None]
        )
        total += _hash(values, few.numbers[:, None] * values.shape[1] + np.arange(values.shape[1]))
    return total
