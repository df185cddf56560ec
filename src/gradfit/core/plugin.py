"""One plugin's hooks: found and checked by pluggy, then called directly."""

import functools
import inspect
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import pluggy

from gradfit.core.errors import InputError, did_you_mean
from gradfit.core.hooks import HOOK_GROUPS, ROLES, hook_names

_KNOWN_HOOKS = [name for group in HOOK_GROUPS.values() for name in hook_names(group)]


class _Method(NamedTuple):
    attribute: str
    arguments: tuple[str, ...]


# A pluggy manager takes longer to build than a small fit takes to run, so ask it once a class.
_methods_by_class: weakref.WeakKeyDictionary[type, dict[str, _Method]] = weakref.WeakKeyDictionary()


class Plugin:
    """A user's or built-in plugin object, with its hooks at hand."""

    def __init__(self, instance: object) -> None:
        if isinstance(instance, type):
            name = instance.__name__
            raise InputError(f"{name} is a class; pass an instance of it, such as {name}().")
        self.instance = instance
        self.name: str = getattr(instance, "__name__", type(instance).__name__)
        if any(map(callable, getattr(instance, "__dict__", {}).values())):
            self._methods = _find_methods(instance, self.name)
        elif (known := _methods_by_class.get(type(instance))) is not None:
            self._methods = known
        else:
            self._methods = _methods_by_class[type(instance)] = _find_methods(instance, self.name)
        self.hooks = frozenset(self._methods)

    def __contains__(self, hook: str) -> bool:
        return hook in self._methods

    def call(self, hook: str, default: Any = None, /, **offered: Any) -> Any:
        """Call a hook with those arguments it asks for, or give `default` if it is absent."""
        method = self._methods.get(hook)
        if method is None:
            return default
        return getattr(self.instance, method.attribute)(*[offered[a] for a in method.arguments])

    def bind(self, hook: str, **fixed: Any) -> Callable[[Any], Any]:
        """The hook as a function of `state` alone: a pluggy call would cost as much as a step."""
        attribute, arguments = self._methods[hook]
        if arguments[:1] != ("state",):
            return lambda state: self.call(hook, state=state, **fixed)
        method: Callable[..., Any] = getattr(self.instance, attribute)
        rest = [fixed[name] for name in arguments[1:]]
        return (lambda state: method(state, *rest)) if rest else method


@functools.cache
def _marker() -> pluggy.PluginManager:
    return pluggy.PluginManager("gradfit")


def _find_methods(instance: object, name: str) -> dict[str, _Method]:
    marked = {
        attribute: options.get("specname") or attribute
        for attribute in dir(instance)
        if (options := _marker().parse_hookimpl_opts(instance, attribute)) is not None
        # Another plugin's hook, kept in an attribute, is not a hook of this one.
        and (
            attribute in _KNOWN_HOOKS
            or inspect.ismodule(instance)
            or hasattr(type(instance), attribute)
        )
    }
    for hook in marked.values():
        if hook not in _KNOWN_HOOKS:
            raise InputError(f"{name}.{hook} is not a hook.{did_you_mean(hook, _KNOWN_HOOKS)}")
    for hook in set(_KNOWN_HOOKS) - marked.keys():
        if inspect.isroutine(getattr(instance, hook, None)):
            raise InputError(f"{name}.{hook} is named like a hook but lacks @gradfit.hookimpl.")
    if not marked:
        raise InputError(
            f"{instance!r} is not a plugin: none of its methods is marked @gradfit.hookimpl."
        )
    for required, group in ROLES.items():
        present = set(hook_names(group)) & set(marked.values())
        if present and required not in present:
            raise InputError(f"{name} has {min(present)}, so it also needs {required}.")

    manager = pluggy.PluginManager("gradfit")
    for group in HOOK_GROUPS.values():
        manager.add_hookspecs(group)
    try:
        manager.register(instance, name)
    except pluggy.PluginValidationError as error:
        raise InputError(f"{name} does not match its hook: {error}") from None
    methods = {}
    for attribute, hook in marked.items():
        caller = getattr(manager.hook, hook)
        found, *others = caller.get_hookimpls()
        if others or found.wrapper or found.hookwrapper or found.tryfirst or found.trylast:
            raise InputError(
                f"{name}.{hook} must be one plain hook: plugins run in the order they are given."
            )
        offered = [argument for argument in found.kwargnames if argument in caller.spec.argnames]
        if offered:
            raise InputError(f"{name}.{hook} must not give {offered[0]!r} a default value.")
        methods[hook] = _Method(attribute, tuple(found.argnames))
    return methods
