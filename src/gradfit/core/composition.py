"""The plugins of one fit: put in order, and wrapped."""

import functools
import inspect
import types
from collections.abc import Callable, Iterable
from typing import Any

import pluggy

from gradfit.core.errors import InputError
from gradfit.core.hooks import HOOK_GROUPS, KINDS
from gradfit.core.markers import hookimpl, hookspec
from gradfit.core.plugin import Plugin
from gradfit.core.values import RuleTraits, StopTraits

_SOLE_ROLES = {
    "pointwise_cost": "cost",
    "take_step": "update rule",
    "estimate_point": "source of batches",
    "hold_out": "plugin that holds rows out",
    "resume_from": "plugin that resumes it",
}


class Composition:
    """Plugins in the order given. Adding one that conflicts with another raises `InputError`."""

    def __init__(self, plugins: Iterable[Plugin] = ()) -> None:
        self.plugins: list[Plugin] = []
        self._by_hook: dict[str, list[Plugin]] = {}
        self.wrapped: set[str] = set()
        for plugin in plugins:
            self.add(plugin)

    def add(self, plugin: Plugin) -> None:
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
        """The plugins with one hook, in call order; or those that have or wrap any of several."""
        if len(hooks) == 1:
            return [*self._by_hook.get(hooks[0], ())]
        return [plugin for plugin in self.plugins if not plugin.hooks.isdisjoint(hooks)]

    def sole(self, hook: str) -> Plugin | None:
        return self._by_hook[hook][0] if hook in self._by_hook else None

    def wrap(self, hook: str, plain: Callable[..., Any], runs: Any, /, **fixed: Any) -> Any:
        """Wrap `plain`, which calls a hook's ordinary methods, in the hook's pluggy wrappers.

        If `plain` takes an argument, it is the first one that the hook declares.
        """
        if hook not in self.wrapped:
            return plain
        found = [(p, p.wrappers[hook]) for p in self.plugins if hook in p.wrappers]
        found.sort(key=lambda pair: pair[1].rank)
        caller = _caller(tuple(method.options["wrapper"] for _, method in found))
        first = list(inspect.signature(getattr(HOOK_GROUPS[KINDS[hook]], hook)).parameters)[1:2]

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


@functools.cache
def _caller(new_style: tuple[bool, ...]) -> pluggy.HookCaller:
    """Registering with pluggy is slow, so proxies are registered once and run a fit's wrappers."""

    manager = pluggy.PluginManager("gradfit")
    spec = hookspec(firstresult=True)(lambda left, plain: None)
    manager.add_hookspecs(type("Spec", (), {"call": staticmethod(spec)}))
    manager.register(types.SimpleNamespace(call=hookimpl(lambda plain: plain())))
    for new in reversed(new_style):
        mark = hookimpl(wrapper=new, hookwrapper=not new)
        manager.register(types.SimpleNamespace(call=mark(lambda left: (yield from next(left)))))
    return manager.hook.call
