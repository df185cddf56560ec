"""The JSON Schema of specs, made from their classes and from the installed plugins."""

import contextlib
import inspect
import types
import typing
from typing import Any, Literal, get_args, get_origin

import attrs

from gradfit import registry
from gradfit.core.errors import InputError
from gradfit.specs.keys import descriptions
from gradfit.specs.plugin_entry import PluginEntry
from gradfit.specs.spec import Spec
from gradfit.specs.structure import alternatives, default_of, keys_of

Schema = dict[str, Any]

_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", types.NoneType: "null"}


def spec_schema() -> Schema:
    """A schema for editors. It knows keys and types; only loading a spec checks their values."""
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "gradfit spec",
        **_of_type(Spec),
    }


def first_line(kind: type) -> str:
    """The opening sentence of a class's own docstring."""
    return " ".join(inspect.cleandoc(kind.__doc__ or "").partition("\n\n")[0].split())


def _of_type(kind: Any) -> Schema:
    kind = getattr(kind, "WRITTEN_AS", kind)
    if kind is PluginEntry:
        return _of_plugins()
    if len(options := alternatives(kind)) > 1:
        return {"anyOf": [_of_type(option) for option in options]}
    if get_origin(kind) is Literal:
        return {"enum": list(get_args(kind))}
    if get_origin(kind) is list:
        return {"type": "array", "items": _of_type(get_args(kind)[0])}
    if get_origin(kind) is dict:
        return {"type": "object", "additionalProperties": _of_type(get_args(kind)[1])}
    if isinstance(kind, type) and attrs.has(kind):
        fields = keys_of(kind).items()
        return _of_keys(kind, {name: (field.type, default_of(field)) for name, field in fields})
    return {"type": _TYPES[kind]} if isinstance(kind, type) and kind in _TYPES else {}


def _of_keys(owner: type, keys: dict[str, tuple[Any, Any]]) -> Schema:
    """An object with these keys, each given with its type and default."""
    described = descriptions(owner)
    properties = {}
    for name, (kind, default) in keys.items():
        properties[name] = _of_type(kind)
        if name in described:
            properties[name]["description"] = described[name]
        if type(default) in (bool, int, float, str):
            properties[name]["default"] = default
    required = [
        name
        for name, (_, default) in keys.items()
        if default is attrs.NOTHING or default is inspect.Parameter.empty
    ]
    return {
        "type": "object",
        "description": first_line(owner),
        "properties": properties,
        "required": required,
        "additionalProperties": False,
    }


def _of_plugins() -> Schema:
    options = {}
    for entry in registry.installed():
        with contextlib.suppress(InputError):  # a broken plugin is no choice to offer
            options[entry.name] = _of_options(registry.find(entry.name))
    return {
        "anyOf": [
            {"enum": [name for name, schema in options.items() if not schema["required"]]},
            {
                "type": "object",
                "properties": options,
                "additionalProperties": False,
                "minProperties": 1,
                "maxProperties": 1,
            },
        ]
    }


def _of_options(plugin: type) -> Schema:
    parameters = inspect.signature(plugin).parameters.values()
    named = [p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    try:
        hints = typing.get_type_hints(plugin.__init__)  # type: ignore[misc]
    except NameError:
        hints = {}
    schema = _of_keys(plugin, {p.name: (hints.get(p.name, Any), p.default) for p in named})
    schema["additionalProperties"] = len(named) < len(parameters)
    return schema if schema["required"] else schema | {"type": ["object", "null"]}
