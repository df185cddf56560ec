"""Serialising a plugin as a name and options, and rebuilding it."""

import inspect
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from gradfit import registry
from gradfit.core.errors import InputError


def plain(value: Any) -> Any:
    """A value as JSON data. One that would not survive a round trip raises `TypeError`."""
    if isinstance(value, np.bool_ | np.number):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple):
        return [plain(part) for part in value]
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: plain(part) for key, part in value.items()}
    raise TypeError(f"a value of type {type(value).__name__} is not JSON data")


def describe(plugin: object) -> dict[str, Any]:
    """A plugin as JSON. `package` is None for a user's class, and `options` if not serialisable."""
    kind = type(plugin)
    entry = next(
        (
            entry
            for entry in registry.installed()
            if entry.attr == kind.__qualname__
            and entry.module.partition(".")[0] == kind.__module__.partition(".")[0]
            and registry.load(entry) is kind
        ),
        None,
    )
    try:
        options = None if inspect.ismodule(plugin) else plain(registry.options_of(plugin))
    except (TypeError, ValueError):
        options = None
    return {
        "name": entry.name if entry else registry.name_of(plugin),
        "package": entry and registry.package_of(entry),
        "options": options,
    }


def restore_plugins(
    entries: Sequence[Mapping[str, Any]], supplied: Sequence[object]
) -> list[object]:
    """Where one class was used several times, the instances that are supplied go in order."""
    restored = []
    for at, saved in enumerate(entries):
        alike = [plugin for plugin in supplied if registry.name_of(plugin) == saved["name"]]
        uses = [place for place, other in enumerate(entries) if other["name"] == saved["name"]]
        if len(alike) == len(uses):
            alike = [alike[uses.index(at)]]
        elif alike and uses[1:] and saved["options"] is None:
            raise InputError(
                f"It uses the plugin {saved['name']!r} {len(uses)} times, and {len(alike)} were "
                "given. Pass an instance for each use, in the order of the fit."
            )
        restored.append(restore_plugin(saved, alike))
    return restored


def restore_plugin(saved: Mapping[str, Any], supplied: Iterable[object]) -> object:
    """Rebuild a plugin. A user's class and an installed one of the same name are never confused."""
    name, package, options = saved["name"], saved["package"], saved["options"]
    given = next((plugin for plugin in supplied if registry.name_of(plugin) == name), None)
    installed = any(entry.name == name for entry in registry.installed())
    if options is None:
        if given is None or isinstance(given, type):
            raise InputError(
                f"It needs the plugin {name!r}, whose options could not be saved. Pass an instance "
                "like the one it was fitted with: gradfit.load(path, plugins=[...])."
            )
        return given
    if package is not None and installed:
        return registry.create(name, options)
    if given is not None:
        if not isinstance(given, type) and _has_options(given, options):
            return given
        made = (given if isinstance(given, type) else type(given))(**options)
        if not _has_options(made, options):
            raise InputError(
                f"The plugin {name!r} changes its options as it is made, so the saved ones cannot "
                "rebuild it. Pass an instance like the one it was fitted with."
            )
        return made
    if package is None:
        raise InputError(
            f"It needs the plugin {name!r}, which came from no installed package. Pass its class: "
            "gradfit.load(path, plugins=[...])."
        )
    raise InputError(f"It needs the plugin {name!r} from {package!r}, which is not installed.")


def _has_options(plugin: object, options: Mapping[str, Any]) -> bool:
    """To 12 digits, since a constructor may round, as when it makes weights add up to 1."""
    kept = describe(plugin)["options"]
    text = json.dumps([options, kept and {key: kept.get(key) for key in options}])
    saved, found = json.loads(text, parse_constant=str, parse_float=_rounded)
    return bool(saved == found)


def _rounded(number: str) -> float:
    return float(f"{float(number):.12g}")
