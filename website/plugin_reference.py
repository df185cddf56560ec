"""The reference for every built-in plugin, from the registry and the classes' docstrings."""

import inspect

import griffe

from gradfit import registry
from gradfit.core.hooks import HOOK_GROUPS, hook_names
from website.markup import plain, table

HEADINGS = {
    "feature map": "Feature maps",
    "cost": "Costs",
    "penalty": "Penalties",
    "update rule": "Update rules",
    "stop": "Stops",
    "observer": "Observers and pictures",
    "reader": "Readers",
    "standard error": "Kinds of standard error",
}


def plugin_reference() -> str:
    entries = [entry for entry in registry.installed() if registry.package_of(entry) == "gradfit"]
    plugins = {entry.name: registry.load(entry) for entry in entries}
    parts = []
    for kind, heading in HEADINGS.items():
        parts.append(f"## {heading}")
        parts += [_entry(name, plugin) for name, plugin in plugins.items() if _kind(plugin) == kind]
    return "\n\n".join(parts)


def _kind(plugin: type) -> str:
    return next(
        kind
        for kind, group in HOOK_GROUPS.items()
        if any(hasattr(plugin, hook) for hook in hook_names(group))
    )


def _sections(plugin: type) -> list[griffe.DocstringSection]:
    return griffe.Docstring(vars(plugin).get("__doc__") or "").parse("google", warnings=False)


def _entry(name: str, plugin: type) -> str:
    meanings = {
        option.name: option.description
        for ancestor in reversed(plugin.__mro__)
        for section in _sections(ancestor)
        if section.kind.value in ("attributes", "parameters")
        for option in section.value
    }
    defaults = {"file": getattr(plugin, "default_file", None)}
    rows = [
        (f"`{key}`", _shown(defaults.get(key) or option.default), plain(meanings.get(key, "")))
        for key, option in inspect.signature(plugin).parameters.items()
    ]
    parts = [f"### `{name}`"]
    parts += [section.value for section in _sections(plugin) if section.kind.value == "text"]
    if rows:
        parts.append(table(["option", "default", "meaning"], rows))
    return "\n\n".join(parts)


def _shown(default: object) -> str:
    if default is inspect.Parameter.empty:
        return "required"
    if default is None:
        return ""
    return f"`{str(default).lower() if isinstance(default, bool) else default}`"
