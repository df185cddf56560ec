"""From the options of `gradfit fit` that describe the model, to plugins."""

from collections.abc import Sequence
from typing import Any

from gradfit.cli.arguments import numbers
from gradfit.core.errors import InputError
from gradfit.core.plugin import Plugin
from gradfit.specs.plugin_entry import PluginEntry

# Each option that takes several values to choose from: its plugin, and that plugin's option.
_CHOOSABLE = {
    "degree": ("polynomial", "degree"),
    "ridge": ("ridge", "strength"),
    "lasso": ("lasso", "strength"),
}


def model_plugins(
    cost: str | None,
    quantile: float | None,
    degree: str | None,
    ridge: str | None,
    lasso: str | None,
    others: Sequence[str],
) -> tuple[list[PluginEntry], dict[str, Any]]:
    """The plugins that are fixed, and the grid of values left for cross-validation to choose."""
    plugins, grid = _cost(cost, quantile), dict[str, Any]()
    for key, given in {"degree": degree, "ridge": ridge, "lasso": lasso}.items():
        if given == "auto" and key != "degree":
            grid[key] = given
        elif given is not None:
            name, option = _CHOOSABLE[key]
            values = numbers(f"--{key}", given, int if key == "degree" else float)
            entries = [PluginEntry(name, {option: value}) for value in values]
            if len(entries) == 1:
                plugins += entries
            else:
                grid[key] = values
    return plugins + [_entry("--plugin", text) for text in others], grid


def _cost(given: str | None, quantile: float | None) -> list[PluginEntry]:
    if given is None and quantile is None:
        return []
    entry = _entry("--cost", "quantile" if given is None else given)
    if "pointwise_cost" not in Plugin(entry.create()):
        raise InputError(f"--cost: {entry.name} is not a cost. Add it with --plugin.")
    if quantile is None:
        return [entry]
    if entry.options.get("quantile", quantile) != quantile:
        raise InputError("--cost and --quantile give different quantiles. Leave one out.")
    return [PluginEntry(entry.name, {**entry.options, "quantile": quantile})]


def _entry(option: str, text: str) -> PluginEntry:
    content = text
    if not text.isidentifier():
        from gradfit.specs.document import Document

        content = Document.parse(text, option).content
    if isinstance(content, str) and ":" in content:
        raise InputError(f"{option}: Put a space after each colon: 'name: {{option: value}}'.")
    try:
        return PluginEntry.from_plain(content)
    except InputError as error:
        raise InputError(f"{option}: {error}") from None
