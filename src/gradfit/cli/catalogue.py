"""The commands that list what is installed: `plugins`, `specs` and `schema`."""

import inspect
from importlib.metadata import EntryPoint
from typing import Any

from gradfit import registry
from gradfit.cli import terminal
from gradfit.cli.arguments import Json
from gradfit.core.errors import InputError
from gradfit.core.hooks import HOOK_GROUPS, hook_names
from gradfit.specs import builtin_specs, load_spec, spec_schema
from gradfit.specs.schema import first_line


def plugins(*, json: Json = False) -> None:
    """List the installed plugins, with their options."""
    with terminal.stdout_kept_clean():
        found = [_describe(entry) for entry in registry.installed()]
    if json:
        terminal.show_json(found)
        return
    for kind in [*HOOK_GROUPS, "broken"]:
        if of_kind := [plugin for plugin in found if plugin["kind"] == kind]:
            terminal.say(f"{kind}:")
            for plugin in of_kind:
                options = f"({', '.join(plugin['options'])})" if plugin["options"] else ""
                package = f", from {plugin['package']}" * (plugin["package"] != "gradfit")
                terminal.say(f"  {plugin['name']}{options}{package}")
                terminal.say(f"      {plugin['summary']}")
            terminal.say()


def specs() -> None:
    """List the built-in specs, which `gradfit run` takes by name."""
    found = builtin_specs()
    for name, path in found.items():
        terminal.say(f"{name:{max(map(len, found))}}  {load_spec(path).heading}")


def schema() -> None:
    """Print the JSON Schema of specs, for an editor."""
    with terminal.stdout_kept_clean():
        made = spec_schema()
    terminal.show_json(made)


def _describe(entry: EntryPoint) -> dict[str, Any]:
    known = {"name": entry.name, "package": registry.package_of(entry)}
    try:
        plugin = registry.load(entry)
        if registry.find(entry.name) is not plugin:
            raise InputError("It cannot be used: a built-in plugin has the same name.")
        kind = _kind(plugin)
    except InputError as error:
        return known | {"kind": "broken", "options": [], "summary": str(error)}
    options = [
        p.name if p.default is p.empty else f"{p.name}={p.default!r}"
        for p in inspect.signature(plugin).parameters.values()
    ]
    return known | {"kind": kind, "options": options, "summary": first_line(plugin)}


def _kind(plugin: type) -> str:
    for kind, group in HOOK_GROUPS.items():
        if any(hasattr(plugin, hook) for hook in hook_names(group)):
            return kind
    raise InputError("It has no hooks.")
