"""Check a fit's plugins against the hooks, and name any mistake in them."""

import dataclasses
import inspect
import weakref
from collections.abc import Iterable
from typing import Any

import attrs
import pluggy

from gradfit.core.composition import Composition
from gradfit.core.errors import InputError, did_you_mean
from gradfit.core.hooks import HOOK_GROUPS, KINDS, ROLES, hook_names
from gradfit.core.plugin import Plugin
from gradfit.core.values import CostTraits, RuleTraits, StopTraits

_FOR_ANY_PLUGIN = {"rate_factor", "prepare_step", "estimate_point"}
# These hooks of a model are called only while its fit is set up, and so can be wrapped.
_SET_UP = {"choose_features", "learn_features", "name_features", "cost_parameters"}
_TRAITS = {"cost_traits": CostTraits, "rule_traits": RuleTraits, "stop_traits": StopTraits}
_checked: weakref.WeakSet[type] = weakref.WeakSet()


def compose(instances: Iterable[object]) -> Composition:
    """From plugin objects, and any `Plugin` that has been checked already."""
    if isinstance(instances, str) or not isinstance(instances, Iterable):
        raise InputError(f"plugins must be a list of plugins, not {instances!r}.")
    return Composition(own if isinstance(own, Plugin) else checked(own) for own in instances)


def checked(instance: object) -> Plugin:
    """The instance as a `Plugin`, with its hooks validated. Each class is checked only once."""
    plugin = Plugin(instance)
    if not (plugin.cacheable and type(instance) in _checked):
        _check(plugin)
        _checked.update([type(instance)] * plugin.cacheable)
    return plugin


def _check(plugin: Plugin) -> None:
    name, instance = plugin.name, plugin.instance
    manager = pluggy.PluginManager("gradfit")
    for kind in {KINDS[hook] for hook in plugin.hooks & KINDS.keys()}:
        manager.add_hookspecs(HOOK_GROUPS[kind])
    try:
        manager.register(instance, name)
    except pluggy.PluginValidationError as error:
        raise InputError(f"{name} does not match its hook: {error}") from None
    for hook, method in (plugin.methods | plugin.wrappers).items():
        # Another plugin's hook, kept in an attribute, is not a hook of this one.
        own = inspect.ismodule(instance) or hasattr(type(instance), method.attribute)
        if own and hook not in KINDS and not method.options["optionalhook"]:
            raise InputError(f"{name}.{hook} is not a hook.{did_you_mean(hook, KINDS)}")
        caller = getattr(manager.hook, hook)
        for argument in caller.get_hookimpls()[0].kwargnames:
            if caller.spec and argument in caller.spec.argnames:
                raise InputError(f"{name}.{hook} must not give {argument!r} a default value.")
        keywords = inspect.getfullargspec(getattr(instance, method.attribute)).kwonlyargs
        if caller.spec and {*keywords} & {*caller.spec.argnames}:
            raise InputError(f"{name}.{hook} must not have keyword-only arguments.")
    for hook in KINDS.keys() - plugin.hooks:
        routine = inspect.isroutine(getattr(instance, hook, None))
        if routine and not manager.parse_hookimpl_opts(instance, hook):
            raise InputError(f"{name}.{hook} is named like a hook but lacks @gradfit.hookimpl.")
    if not plugin.hooks:
        raise InputError(
            f"{instance!r} is not a plugin: none of its methods is marked @gradfit.hookimpl."
        )
    for hook in plugin.wrappers.keys() & KINDS.keys() - _SET_UP:
        if KINDS[hook] not in ("update rule", "stop", "observer") or hook == "hold_out":
            raise InputError(
                f"{name}.{hook} cannot be a wrapper: that hook is used apart from the fit's other "
                "plugins. Subclass the plugin that you want to change."
            )
    for required, group in ROLES.items():
        present = plugin.methods.keys() & set(hook_names(group)) - _FOR_ANY_PLUGIN
        if present and required not in present:
            raise InputError(f"{name} has {min(present)}, so it also needs {required}.")
    if attrs.has(type(instance)) and (lost := _unknown_to_attrs(plugin)):
        raise InputError(
            f"{name} adds {min(lost)!r} to an attrs class, so a copy of it would lose that. Make "
            f"it an attrs class too: put @attrs.frozen above it, with {min(lost)} as a field."
        )
    for hook, wanted in _TRAITS.items():
        if not isinstance(traits := plugin.call(hook, wanted()), wanted):
            raise InputError(f"{name}.{hook} must return a {wanted.__name__}, not {traits!r}.")


def _unknown_to_attrs(plugin: Plugin) -> set[str]:
    """What a subclass's own `__init__` sets. attrs copies and pickles its fields alone."""
    kind: Any = type(plugin.instance)
    maker = next(base for base in kind.__mro__ if "__init__" in vars(base))
    copied = {KINDS.get(hook) for hook in plugin.hooks} & {"cost", "feature map", "penalty"}
    if "__attrs_attrs__" in vars(maker) or not (copied or dataclasses.is_dataclass(kind)):
        return set()
    held = {*getattr(plugin.instance, "__dict__", ()), *vars(maker).get("__slots__", ())}
    return held - attrs.fields_dict(kind).keys() - {"__weakref__"}
