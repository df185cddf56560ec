"""The plugins of one fit, sorted by role."""

from collections.abc import Iterable

from gradfit.core.errors import InputError
from gradfit.core.plugin import Plugin
from gradfit.core.values import RuleTraits, StopTraits

_SOLE_ROLES = {
    "pointwise_cost": "cost",
    "take_step": "update rule",
    "hold_out": "plugin that holds rows out",
    "resume_from": "plugin that resumes it",
}


class Composition:
    """Plugins in the order given. Adding one names any clash with the others."""

    def __init__(self, instances: Iterable[object] = ()) -> None:
        self.plugins: list[Plugin] = []
        if isinstance(instances, str) or not isinstance(instances, Iterable):
            raise InputError(f"plugins must be a list of plugins, not {instances!r}.")
        for instance in instances:
            self.add(instance)

    def add(self, instance: object) -> None:
        plugin = Plugin(instance)
        for hook in sorted(_SOLE_ROLES.keys() & plugin.hooks):
            if rival := self.sole(hook):
                names = f"{rival.name} and {plugin.name}"
                raise InputError(f"A fit takes one {_SOLE_ROLES[hook]}, but was given {names}.")
        self.plugins.append(plugin)

    def having(self, *hooks: str) -> list[Plugin]:
        """The plugins that have any of these hooks."""
        return [plugin for plugin in self.plugins if not plugin.hooks.isdisjoint(hooks)]

    def sole(self, hook: str) -> Plugin | None:
        return next((plugin for plugin in self.plugins if hook in plugin.hooks), None)

    @property
    def rule(self) -> Plugin:
        return self.having("take_step")[0]

    @property
    def rule_traits(self) -> RuleTraits:
        traits: RuleTraits = self.rule.call("rule_traits", RuleTraits())
        return traits

    @property
    def stops(self) -> list[tuple[Plugin, StopTraits]]:
        """Caps come last, so that converging on the last allowed step counts as converging."""
        stops = [(p, p.call("stop_traits", StopTraits())) for p in self.having("should_stop")]
        return sorted(stops, key=lambda stop: stop[1].caps_iterations)
