"""The model file. docs/reference/model-format.md describes its keys."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from gradfit.core.cost import Cost
from gradfit.core.design import MAX_COEFFICIENTS, Design, Stage
from gradfit.core.errors import InputError
from gradfit.core.layout import Feature
from gradfit.core.plugin import Plugin
from gradfit.core.values import Array, Centred
from gradfit.files import atomic_write
from gradfit.fitting.model import Model
from gradfit.fitting.saved_plugins import describe, plain, revive
from gradfit.terms import Encoding, Input, Shift
from gradfit.terms.maps import MapStage

FORMAT = "gradfit model"
FORMAT_VERSION = 1
MAX_BYTES = 64_000_000


def write_model(model: Model, path: str | os.PathLike[str]) -> None:
    document = {
        "format": FORMAT,
        "version": FORMAT_VERSION,
        "written_by": f"gradfit {metadata.version('gradfit')}",
        **_contents(model),
    }
    try:
        document["checksum"] = _checksum(document)
    except ValueError:
        raise InputError("The model cannot be saved: not all of its numbers are finite.") from None
    with atomic_write(path) as draft:
        text = json.dumps(document, indent=2, ensure_ascii=False)
        draft.write_text(text + "\n", encoding="utf-8", errors="backslashreplace")


def read_model(path: str | os.PathLike[str], plugins: Iterable[object]) -> Model:
    try:
        return _model(_document(Path(path)), list(plugins))
    except InputError as error:
        cause = str(error)
    except OSError as error:
        cause = f"{error.strerror}."
    except KeyError as error:
        cause = f"It is damaged: it lacks {error}."
    except (ArithmeticError, AttributeError, IndexError, TypeError, ValueError) as error:
        cause = f"It is damaged: {error}."
    raise InputError(f"Cannot load the model {os.fspath(path)}: {cause}")


def _contents(model: Model) -> dict[str, Any]:
    encoding, (design, theta) = model.encoding, model.centred
    return {
        "target": model.target_name,
        "classes": plain(model.classes),
        "cost": describe(model.cost.plugin.instance),
        "names": model.names,
        "theta": model.theta.tolist(),
        "uncertainty": model.uncertainty,
        "intercept": design.intercept,
        "inputs": [_input_entry(column) for column in encoding.inputs],
        "offset": encoding.shift and encoding.shift._asdict(),
        "reading": {name: plain(getattr(encoding, name)) for name in _READING},
        "feature_maps": [_stage_entry(stage) for stage in design.stages],
        "indicators": {f.name: f.category for f in design.features if f.category is not None},
        "centred": {
            "centre": None if design.centre is None else design.centre.tolist(),
            "of_inputs": design.centre_inputs,
            "theta": theta.tolist(),
        },
    }


_READING = ("layout", "target", "named", "missing_values", "merges_case")


def _input_entry(column: Input) -> dict[str, Any]:
    fields = column._asdict().items()
    return {k: plain(v) for k, v in fields if k == "kind" or v != Input._field_defaults.get(k)}


def _stage_entry(stage: Stage) -> dict[str, Any]:
    try:
        return {**describe(stage.plugin.instance), "learnt": plain(stage.learnt)}
    except TypeError as error:
        raise InputError(
            f"The model cannot be saved: {stage.plugin.name}.learn_features must return JSON "
            f"data (lists, and dicts with text keys), but {error}."
        ) from None


def _checksum(document: Mapping[str, Any]) -> str:
    """Of the data and not its spelling, so that reformatting the file does no harm."""

    def respelt(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: respelt(part) for key, part in value.items()}
        if isinstance(value, list):
            return list(map(respelt, value))
        return float(value) + 0.0 if type(value) in (int, float) else value

    contents = {k: v for k, v in document.items() if k not in ("checksum", "written_by")}
    canonical = json.dumps(respelt(contents), sort_keys=True, allow_nan=False)
    return hashlib.sha256(canonical.encode()).hexdigest()


def _document(path: Path) -> dict[str, Any]:
    with path.open("rb") as stream:
        data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise InputError(f"It is larger than any model: the limit is {MAX_BYTES:,} bytes.")
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"It is damaged, or is no model: it is not JSON ({error}).") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError("It is not a gradfit model.")
    version = document["version"]
    _require(type(version) is int and version >= 1, "its version is not a whole number from 1")
    if version > FORMAT_VERSION:
        raise InputError(
            f"It is in a newer format, version {version}, and this gradfit reads up to version "
            f"{FORMAT_VERSION}. Upgrade gradfit."
        )
    return document


def _model(document: dict[str, Any], plugins: list[object]) -> Model:
    cost = Cost(revive(document["cost"], plugins))
    stages = tuple(
        MapStage(Plugin(revive(entry, plugins)), entry["learnt"])
        for entry in document["feature_maps"]
    )
    # `theta` is there to be read, and `centred` predicts: an edit to one must not go unnoticed.
    _require(
        document["checksum"] == _checksum(document),
        "it does not match its checksum, so it was changed after it was saved",
    )
    encoding, intercept, centred = _encoding(document), document["intercept"], document["centred"]
    categories = document["indicators"]
    features = tuple(Feature(name, categories.get(name)) for name in document["names"][intercept:])
    design = Design(encoding.features, stages, features, intercept)
    centre = None if centred["centre"] is None else _numbers(centred["centre"])
    model = Model(
        encoding,
        design,
        _numbers(document["theta"]),
        Centred(
            attrs.evolve(design, centre=centre, centre_inputs=centred["of_inputs"]),
            _numbers(centred["theta"]),
        ),
        cost,
        None if document["classes"] is None else tuple(document["classes"]),
        document["target"],
        document.get("uncertainty"),
    )
    _require_consistent(model)
    return model


def _encoding(document: Mapping[str, Any]) -> Encoding:
    def with_tuples(entry: Mapping[str, Any]) -> dict[str, Any]:
        return {k: tuple(v) if isinstance(v, list) else v for k, v in entry.items()}

    inputs = tuple(Input(**with_tuples(entry)) for entry in document["inputs"])
    shift = document["offset"] and Shift(**document["offset"])
    return Encoding(inputs, shift=shift, **with_tuples(document["reading"]))


def _numbers(values: Any) -> Array:
    return np.array(values, dtype=np.float64)


def _require_consistent(model: Model) -> None:
    """A plugin may have changed since the file was written, which no checksum can tell."""
    _require("pointwise_cost" in model.cost.plugin, f"{model.cost.plugin.name} is not a cost")
    _require(len(model.encoding.features) <= MAX_COEFFICIENTS, "it has too many inputs")
    kind, classes = model.cost.traits.target, len(model.classes or ())
    _require(
        classes >= 2 if kind == "classes" else classes in (0, 2 * (kind == "binary")),
        "its classes do not suit its cost",
    )
    shape = (len(model.names), classes) if kind == "classes" else (len(model.names),)
    _require(model.theta.shape == model.centred.theta.shape == shape, "θ does not suit its names")
    with np.errstate(all="ignore"):
        width = model.centred.design(np.ones((1, len(model.encoding.features)))).shape[1]
    _require(width == len(model.design.features), "its feature maps do not give its features")


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise InputError(f"It is damaged: {otherwise}.")
