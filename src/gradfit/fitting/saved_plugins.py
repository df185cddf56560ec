"""Serialising a plugin as a name and options, and rebuilding it."""

import inspect
from collections.abc import Iterable, Mapping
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
    if isinstance(given, type):
        return given(**options)
    if given is not None:
        return given if describe(given)["options"] == options else type(given)(**options)
    if package is None:
        raise InputError(
            f"It needs the plugin {name!r}, which came from no installed package. Pass its class: "
            "gradfit.load(path, plugins=[...])."
        )
    raise InputError(f"It needs the plugin {name!r} from {package!r}, which is not installed.")
