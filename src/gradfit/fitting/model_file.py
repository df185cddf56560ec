"""The model file. docs/reference/model-format.md describes its keys."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping, Sequence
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
from gradfit.fitting.model_fields import ModelFields
from gradfit.fitting.saved_plugins import describe, plain, restore_plugin, restore_plugins
from gradfit.terms import Encoding, Input, Shift
from gradfit.terms.encoding import renamed
from gradfit.terms.formula import Factor, Formula, Named
from gradfit.terms.maps import MapStage
from gradfit.terms.model_matrix import TermsStage

FORMAT = "gradfit model"
FORMAT_VERSION = 2
MAX_BYTES = 2_000_000_000
_DEFAULTS: dict[type, tuple[Any, ...]] = {Input: Input("")[1:], Feature: Feature("")[1:]}
_START_BYTES = 1 << 20
_READING = ("layout", "target", "named", "missing_values", "merges_case")


def write_model(model: ModelFields, path: str | os.PathLike[str]) -> None:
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
        # One key a line: json's own indenting takes ten times as long on a large model.
        lines = (f'  "{key}": {json.dumps(v, ensure_ascii=False)}' for key, v in document.items())
        text = "{\n" + ",\n".join(lines) + "\n}"
        draft.write_text(text + "\n", encoding="utf-8", errors="backslashreplace")


def read_model(path: str | os.PathLike[str], plugins: Iterable[object]) -> ModelFields:
    try:
        return _model(_document(Path(path)), list(plugins))
    except InputError as error:
        cause = str(error)
    except OSError as error:
        cause = f"{error.strerror}."
    except KeyError as error:
        cause = f"It is damaged: it lacks {error}."
    except (
        ArithmeticError,
        AttributeError,
        IndexError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        cause = f"It is damaged: {error}."
    raise InputError(f"Cannot load the model {os.fspath(path)}: {cause}")


def _contents(model: ModelFields) -> dict[str, Any]:
    encoding, (design, theta) = model.encoding, model.centred
    terms = [stage for stage in design.stages if isinstance(stage, TermsStage)]
    maps = design.stages[len(terms) :]
    return {
        "target": model.target_name,
        "classes": plain(model.classes),
        "cost": describe(model.cost.plugin.instance),
        "parameters": {
            name: {
                "value": np.asarray(value).tolist(),
                "for_cost": model.cost.parameters[name].tolist(),
            }
            for name, value in model.parameters.items()
        },
        "names": design.names,
        "theta": model.coefficients.tolist(),
        "reported": model.reported.indices(len(theta))[:2],
        "intercept": design.intercept,
        "inputs": list(map(_entry, encoding.inputs)),
        "offset": encoding.shift and encoding.shift._asdict(),
        "reading": {name: getattr(encoding, name) for name in _READING}
        | {"layout": [*encoding.layout]},
        "formula": encoding.formula and _formula_entry(encoding.formula, terms),
        "feature_maps": list(map(_stage_entry, maps)),
        "features": list(map(_entry, design.features)) if maps else None,
        "cells": design.cells,
        "centred": {
            "centre": None if design.centre is None else design.centre.tolist(),
            "of_inputs": design.centre_inputs,
            "theta": theta.tolist(),
            "null_space": None if model.null_space is None else model.null_space.tolist(),
        },
        "uncertainty": model.uncertainty,
    }


def _entry(record: Input | Feature | Factor) -> dict[str, Any] | str:
    """The record's non-default fields, or just its name if all the others have their defaults."""
    if record[1:] == _DEFAULTS.get(type(record)):
        return record.name
    defaults, pairs = record._field_defaults, zip(record._fields, record, strict=True)
    return {k: v for k, v in pairs if k == "kind" or k not in defaults or v != defaults[k]}


def _formula_entry(formula: Formula, stages: Sequence[TermsStage]) -> dict[str, Any]:
    maps = {
        name: {**_stage_entry(stage), "features": list(map(_entry, features))}
        for terms in stages
        for name, (stage, features) in terms.maps.items()
    }
    terms = [list(map(_entry, term)) for term in formula.terms]
    return {**formula._asdict(), "terms": terms, "feature_maps": maps}


def _stage_entry(stage: Stage) -> dict[str, Any]:
    assert isinstance(stage, MapStage)
    try:
        entry = {**describe(stage.plugin.instance), "learnt": plain(stage.learnt)}
    except TypeError as error:
        raise InputError(
            f"The model cannot be saved: {stage.plugin.name}.learn_features must return JSON "
            f"data (lists, and dicts with text keys), but {error}."
        ) from None
    if stage.taken is None:
        return entry
    width, made = len(stage.taken) + len(stage.passed), stage.places[0].tolist()
    return {**entry, "columns": {"width": width, "taken": stage.taken.tolist(), "made": made}}


def _checksum(document: Mapping[str, Any]) -> str:
    """A hash of the data in canonical form, so that reformatting the file does not change it."""

    def respelt(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: respelt(part) for key, part in value.items()}
        if isinstance(value, list | tuple):
            kinds = set(map(type, value))
            if kinds == {float}:
                return (np.array(value) + 0.0).tolist()
            return value if kinds == {str} else list(map(respelt, value))
        return float(value) + 0.0 if type(value) in (int, float) else value

    contents = {k: v for k, v in document.items() if k not in ("checksum", "written_by")}
    canonical = json.dumps(respelt(contents), sort_keys=True, allow_nan=False)
    return hashlib.sha256(canonical.encode()).hexdigest()


def _document(path: Path) -> dict[str, Any]:
    with path.open("rb") as stream:
        data = stream.read(_START_BYTES)
        if len(data) == _START_BYTES:
            # A large file that is no model, such as a table, is not read to its end.
            if b"{" not in data[:64]:
                raise InputError("It is not a gradfit model.")
            if path.stat().st_size > MAX_BYTES:
                raise InputError(f"It is larger than any model: the limit is {MAX_BYTES:,} bytes.")
            data += stream.read(MAX_BYTES)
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


def _migrated(document: dict[str, Any]) -> dict[str, Any]:
    """A document of version 1 as one of version 2."""
    categories, names = document["indicators"], document["names"]
    features = [{"name": name, "category": categories.get(name)} for name in names]
    return {
        **document,
        **dict.fromkeys(["formula", "uncertainty"]),
        "parameters": {},
        "cells": len(names) * bool(document["feature_maps"]),
        "reported": [0, len(names)],
        "features": features[document["intercept"] :] if document["feature_maps"] else None,
    }


def _model(document: dict[str, Any], plugins: list[object]) -> ModelFields:
    cost = Cost(restore_plugin(document["cost"], plugins))
    maps = document["feature_maps"]
    stages: list[Stage] = list(map(_stage, maps, restore_plugins(maps, plugins)))
    # `theta` is for readers, while `centred` predicts, so an edit to either must be detected.
    _require(
        document["checksum"] == _checksum(document),
        "it does not match its checksum, so it was changed after it was saved",
    )
    document = _migrated(document) if document["version"] == 1 else document
    encoding, intercept, centred = _encoding(document), document["intercept"], document["centred"]
    features = encoding.features
    if encoding.makes_terms:
        maps = {
            name: (
                _stage(entry, restore_plugin(entry, plugins)),
                _records(Feature, entry["features"]),
            )
            for name, entry in document["formula"]["feature_maps"].items()
        }
        stages.insert(0, terms := TermsStage(encoding, intercept, maps))
        features = terms.features
    if document["features"] is not None:
        features = _records(Feature, document["features"])
    design = Design(encoding.features, tuple(stages), features, intercept, int(document["cells"]))
    _require(design.names == document["names"], "its inputs do not give its names")
    centre = None if centred["centre"] is None else _numbers(centred["centre"])
    parameters = document["parameters"].items()
    model = ModelFields(
        encoding,
        design,
        _numbers(document["theta"]),
        Centred(
            attrs.evolve(design, centre=centre, centre_inputs=centred["of_inputs"]),
            _numbers(centred["theta"]),
        ),
        cost.at({name: _numbers(entry["for_cost"])[()] for name, entry in parameters}),
        None if document["classes"] is None else tuple(document["classes"]),
        document["target"],
        slice(*document["reported"]),
        {name: _numbers(entry["value"])[()] for name, entry in parameters},
        document["uncertainty"],
        _numbers(centred["null_space"]) if centred.get("null_space") else None,
    )
    _require_consistent(model)
    return model


def _stage(entry: Mapping[str, Any], instance: object) -> MapStage:
    plugin = Plugin(instance)
    if "columns" in entry:
        return MapStage.placed(plugin, entry["learnt"], **entry["columns"])
    return MapStage(plugin, entry["learnt"])


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def _records(kind: Any, entries: Sequence[Any]) -> tuple[Any, ...]:
    if set(map(type, entries)) == {str}:
        return tuple(renamed(kind(""), entries))
    return tuple(
        kind(each) if isinstance(each, str) else kind(**{k: _tuples(v) for k, v in each.items()})
        for each in entries
    )


def _encoding(document: Mapping[str, Any]) -> Encoding:
    formula = None
    if saved := document["formula"]:
        terms = tuple(
            tuple(f._replace(arguments=tuple(map(Named._make, f.arguments))) for f in factors)
            for factors in (_records(Factor, term) for term in saved["terms"])
        )
        target, offset = (
            saved[key] and Named(*_tuples(saved[key])) for key in ("target", "offset")
        )
        formula = Formula(saved["text"], terms, saved["intercept"], target, offset)
    return Encoding(
        _records(Input, document["inputs"]),
        shift=document["offset"] and Shift(**document["offset"]),
        formula=formula,
        **{name: _tuples(document["reading"][name]) for name in _READING},
    )


def _numbers(values: Any) -> Array:
    return np.array(values, dtype=np.float64)


def _require_consistent(model: ModelFields) -> None:
    _require("pointwise_cost" in model.cost.plugin, f"{model.cost.plugin.name} is not a cost")
    kind, classes = model.cost.traits.target, len(model.classes or ())
    _require(
        classes >= 2 if kind in ("classes", "ordered") else classes in (0, 2 * (kind == "binary")),
        "its classes do not suit its cost",
    )
    design, theta = model.centred
    shape = (design.intercept + len(design.features), *[classes] * (kind == "classes"))
    _require(model.coefficients.shape == theta.shape == shape, "θ does not suit its names")
    _require(len(design.inputs) <= MAX_COEFFICIENTS, "it has too many inputs")
    # A plugin may have changed, which no checksum can tell. A wrong centre fails here too.
    with np.errstate(all="ignore"):
        row = design(np.array([[feature.category is None for feature in design.inputs]], float))
    _require(row.shape[1] == len(design.features), "its feature maps do not give its features")


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise InputError(f"It is damaged: {otherwise}.")
