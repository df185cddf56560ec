"""Plugins by name, from the `gradfit` entry-point group. Nothing is imported until it is named."""

import functools
import inspect
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import attrs

from gradfit.core.errors import InputError, did_you_mean

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

GROUP = "gradfit"


@functools.cache
def _built_in() -> dict[str, "EntryPoint"]:
    from importlib import metadata  # a third of numpy's own import time

    entries = metadata.distribution("gradfit").entry_points.select(group=GROUP)
    return {entry.name: entry for entry in entries}


def installed() -> Iterator["EntryPoint"]:
    """Every plugin on offer. Two packages may offer the same name.

    Built-in ones come first, since finding the others means reading every installed package.
    """
    from importlib import metadata

    yield from _built_in().values()
    others = [e for e in metadata.entry_points(group=GROUP) if e not in _built_in().values()]
    yield from sorted(others, key=lambda entry: entry.name)


def package_of(entry: "EntryPoint") -> str:
    return entry.dist.name if entry.dist else entry.module


@functools.cache
def load(entry: "EntryPoint") -> type:
    """The class behind an entry point. A broken one is named, and affects no other."""
    try:
        loaded = entry.load()
        if not isinstance(loaded, type):
            raise TypeError(f"{entry.value} is not a class")
    except (Exception, SystemExit) as error:
        raise InputError(
            f"The plugin {entry.name!r} from {package_of(entry)} is broken: "
            f"{type(error).__name__}: {error}"
        ) from error
    return loaded


# What other tools call some built-in plugins. The nearest spelling would be another model.
_ELSEWHERE = {"binomial": "logistic", "gaussian": "squared_error", "hc1": "sandwich"}


def find(name: str) -> type:
    """The class with this name. No other package can take over a built-in name."""
    if name in _built_in():
        return load(_built_in()[name])
    entries = list(installed())
    offers = [entry for entry in entries if entry.name == name]
    if not offers:
        hint = did_you_mean(name, [entry.name for entry in entries])
        if (ours := _ELSEWHERE.get(name.lower())) is not None:
            hint = f" Here that is {ours!r}."
        raise InputError(f"No plugin named {name!r} is installed.{hint}")
    if len(offers) > 1:
        packages = " and ".join(map(package_of, offers))
        raise InputError(f"The plugin {name!r} is offered by {packages}; uninstall one.")
    return load(offers[0])


def create(name: str, options: Mapping[str, Any] | None = None) -> object:
    """An instance of the named plugin. Its options are its constructor's arguments."""
    plugin, options = find(name), options or {}
    parameters = inspect.signature(plugin).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        for option in options:
            if option not in parameters:
                hint = did_you_mean(option, parameters) or f" It takes: {', '.join(parameters)}."
                raise InputError(f"{name} has no option {option!r}.{hint if parameters else ''}")
    try:
        return plugin(**options)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"{name}: {str(error).rpartition('__init__() ')[2]}.") from None
    except Exception as error:
        raise InputError(f"The plugin {name!r} is broken: {error!r}") from error


def name_of(plugin: object) -> str:
    """A plugin's name in specs: its class's name in snake case."""
    return _snake_case((plugin if isinstance(plugin, type) else type(plugin)).__name__)


@functools.cache
def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def options_of(plugin: Any) -> dict[str, Any]:
    """The options from which `create` would make this plugin again."""
    if attrs.has(type(plugin)):
        fields = attrs.fields(type(plugin))
        return {field.alias: getattr(plugin, field.name) for field in fields if field.init}
    parameters = inspect.signature(type(plugin)).parameters
    for name in parameters:
        if not hasattr(plugin, name):
            raise InputError(
                f"{type(plugin).__name__} cannot be written down: it does not keep its option "
                f"{name!r} as an attribute of that name."
            )
    return {name: getattr(plugin, name) for name in parameters}
