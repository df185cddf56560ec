"""The plugins of one fit: checked against the hooks, put in order, and wrapped."""

import functools
import inspect
import types
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import pluggy

from gradfit.core.errors import InputError, did_you_mean
from gradfit.core.hooks import HOOK_GROUPS, ROLES, hook_names
from gradfit.core.markers import hookimpl, hookspec
from gradfit.core.plugin import Plugin
from gradfit.core.values import RuleTraits, StopTraits

_KINDS = {hook: kind for kind, group in HOOK_GROUPS.items() for hook in hook_names(group)}
_FOR_ANY_PLUGIN = {"rate_factor", "prepare_step", "estimate_point"}
# These hooks of a model are called only while its fit is set up, and so can be wrapped.
_SET_UP = {"choose_features", "learn_features", "name_features", "cost_parameters"}
_SOLE_ROLES = {
    "pointwise_cost": "cost",
    "take_step": "update rule",
    "estimate_point": "source of batches",
    "hold_out": "plugin that holds rows out",
    "resume_from": "plugin that resumes it",
}
_checked: weakref.WeakSet[type] = weakref.WeakSet()


class Composition:
    """Plugins in the order given. Adding one names any mistake in it, or clash with the others."""

    def __init__(self, instances: Iterable[object] = ()) -> None:
        self.plugins: list[Plugin] = []
        self._by_hook: dict[str, list[Plugin]] = {}
        self.wrapped: set[str] = set()
        if isinstance(instances, str) or not isinstance(instances, Iterable):
            raise InputError(f"plugins must be a list of plugins, not {instances!r}.")
        for instance in instances:
            self.add(instance)

    def add(self, instance: object) -> None:
        """Add a plugin object, or a `Plugin` that has been checked already."""
        plugin = instance if isinstance(instance, Plugin) else checked(instance)
        for hook, method in plugin.methods.items():
            found = self._by_hook.setdefault(hook, [])
            if found and hook in _SOLE_ROLES:
                names = f"{found[0].name} and {plugin.name}"
                raise InputError(f"A fit takes one {_SOLE_ROLES[hook]}, but was given {names}.")
            found.append(plugin)
            if found[1:] and method.rank < found[-2].methods[hook].rank:
                found.sort(key=lambda p: p.methods[hook].rank)
        self.plugins.append(plugin)
        self.wrapped.update(plugin.wrappers)
        for changed in ("rule_traits", "stops"):
            vars(self).pop(changed, None)

    def having(self, *hooks: str) -> list[Plugin]:
        """The plugins with this hook, as it is called; or, given several, all that touch any."""
        if len(hooks) == 1:
            return [*self._by_hook.get(hooks[0], ())]
        return [plugin for plugin in self.plugins if not plugin.hooks.isdisjoint(hooks)]

    def sole(self, hook: str) -> Plugin | None:
        return self._by_hook[hook][0] if hook in self._by_hook else None

    def wrap(self, hook: str, plain: Callable[..., Any], runs: Any, /, **fixed: Any) -> Any:
        """`plain`, which calls a hook's plain methods, inside its wrappers, which pluggy runs.

        Any argument of `plain` is the first that the hook declares.
        """
        if hook not in self.wrapped:
            return plain
        found = [(p, p.wrappers[hook]) for p in self.plugins if hook in p.wrappers]
        found.sort(key=lambda pair: pair[1].rank)
        caller = _caller(tuple(method.options["wrapper"] for _, method in found))
        first = list(inspect.signature(getattr(HOOK_GROUPS[_KINDS[hook]], hook)).parameters)[1:2]

        def call(*values: Any) -> Any:
            offered = fixed | dict(zip(first, values, strict=False))
            wrappers = [p.invoke(method, offered | {"run": runs.get(p)}) for p, method in found]
            return caller(left=iter(wrappers), plain=lambda: plain(*values))

        return call

    def call(self, plugin: Plugin, hook: str, default: Any = None, /, **offered: Any) -> Any:
        """`plugin.call`, inside the hook's wrappers."""
        return self.wrap(hook, lambda: plugin.call(hook, default, **offered), {}, **offered)()

    @property
    def rule(self) -> Plugin:
        return self._by_hook["take_step"][0]

    @functools.cached_property
    def rule_traits(self) -> RuleTraits:
        rate = getattr(self.rule.instance, "learning_rate", None)
        fixed = isinstance(rate, int | float) and rate > 0
        plain = RuleTraits(learning_rate=rate if fixed else None)
        traits: RuleTraits = self.call(self.rule, "rule_traits", plain)
        return traits

    @functools.cached_property
    def stops(self) -> list[tuple[Plugin, StopTraits]]:
        """Caps come late, so that converging on the last allowed step counts as converging."""
        if not (stops := self.having("should_stop")):
            return []
        plain = StopTraits()
        traits = self.wrap("stop_traits", lambda: [p.call("stop_traits", plain) for p in stops], {})
        pairs = zip(stops, traits(), strict=True)
        return sorted(pairs, key=lambda s: (s[0].methods["should_stop"].rank, s[1].caps_iterations))


def checked(instance: object) -> Plugin:
    """Its hooks, once any mistake in them has been ruled out. Each class is checked only once."""
    plugin = Plugin(instance)
    if not (plugin.cacheable and type(instance) in _checked):
        _check(plugin)
        _checked.update([type(instance)] * plugin.cacheable)
    return plugin


@functools.cache
def _caller(new_style: tuple[bool, ...]) -> pluggy.HookCaller:
    """Registering is slow, so a fit's own wrappers are passed to stand-ins registered once."""

    manager = pluggy.PluginManager("gradfit")
    spec = hookspec(firstresult=True)(lambda left, plain: None)
    manager.add_hookspecs(type("Spec", (), {"call": staticmethod(spec)}))
    manager.register(types.SimpleNamespace(call=hookimpl(lambda plain: plain())))
    for new in reversed(new_style):
        mark = hookimpl(wrapper=new, hookwrapper=not new)
        manager.register(types.SimpleNamespace(call=mark(lambda left: (yield from next(left)))))
    return manager.hook.call


def _check(plugin: Plugin) -> None:
    name, instance = plugin.name, plugin.instance
    manager = pluggy.PluginManager("gradfit")
    for kind in {_KINDS[hook] for hook in plugin.hooks & _KINDS.keys()}:
        manager.add_hookspecs(HOOK_GROUPS[kind])
    try:
        manager.register(instance, name)
    except pluggy.PluginValidationError as error:
        raise InputError(f"{name} does not match its hook: {error}") from None
    for hook, method in (plugin.methods | plugin.wrappers).items():
        # Another plugin's hook, kept in an attribute, is not a hook of this one.
        own = inspect.ismodule(instance) or hasattr(type(instance), method.attribute)
        if own and hook not in _KINDS and not method.options["optionalhook"]:
            raise InputError(f"{name}.{hook} is not a hook.{did_you_mean(hook, _KINDS)}")
        caller = getattr(manager.hook, hook)
        for argument in caller.get_hookimpls()[0].kwargnames:
            if caller.spec and argument in caller.spec.argnames:
                raise InputError(f"{name}.{hook} must not give {argument!r} a default value.")
    for hook in _KINDS.keys() - plugin.hooks:
        if inspect.isroutine(getattr(instance, hook, None)):
            raise InputError(f"{name}.{hook} is named like a hook but lacks @gradfit.hookimpl.")
    if not plugin.hooks:
        raise InputError(
            f"{instance!r} is not a plugin: none of its methods is marked @gradfit.hookimpl."
        )
    for hook in plugin.wrappers.keys() & _KINDS.keys() - _SET_UP:
        if _KINDS[hook] in ("feature map", "cost", "penalty") or hook == "hold_out":
            raise InputError(
                f"{name}.{hook} cannot be a wrapper: that hook defines the model, and is used "
                "apart from the fit's other plugins. Subclass the plugin that you want to change."
            )
    for required, group in ROLES.items():
        present = plugin.methods.keys() & set(hook_names(group)) - _FOR_ANY_PLUGIN
        if present and required not in present:
            raise InputError(f"{name} has {min(present)}, so it also needs {required}.")
