"""A plugin as specs and `--plugin` write it: `name` or `name: {option: value}`."""

import inspect
from typing import Any, Self

import attrs

from gradfit import registry
from gradfit.core.errors import InputError
from gradfit.specs.structure import Fault, blamed, default_of, describe


@attrs.frozen
class PluginEntry:
    """The name of an installed plugin, and options that it has accepted."""

    name: str
    options: dict[str, Any] = attrs.Factory(dict)

    def __attrs_post_init__(self) -> None:
        try:
            self.create()
        except InputError as error:
            raise Fault((self.name, *blamed(str(error), self.options)), str(error)) from None

    @classmethod
    def from_plain(cls, value: Any) -> Self:
        if isinstance(value, str):
            return cls(value)
        if isinstance(value, dict) and len(value) == 1:
            ((name, options),) = value.items()
            if isinstance(options, dict | None):
                return cls(name, options or {})
            registry.find(name)
            raise InputError(
                f"The options of {name} must be written {{option: value}}, not {describe(options)}."
            )
        hint = " Indent its options further than its name." if isinstance(value, dict) else ""
        raise InputError(f"A plugin is written name, or name: {{option: value}}.{hint}")

    @classmethod
    def of(cls, plugin: Any) -> Self:
        """The entry that makes this plugin again."""
        fields = attrs.fields(type(plugin)) if attrs.has(type(plugin)) else ()
        defaults = {field.alias: default_of(field) for field in fields}
        options = registry.options_of(plugin).items()
        chosen = {name: value for name, value in options if value != defaults.get(name, ...)}
        return cls(registry.name_of(plugin), chosen)

    def to_plain(self) -> Any:
        return {self.name: self.options} if self.options else self.name

    def create(self, seed: int | None = None, **summary: Any) -> object:
        """An instance. Options that it accepts but was not given come from the enclosing spec.

        `summary` holds options of `Result.summary`. They go to a plugin that shows uncertainty,
        which is one that takes both `errors` and `level`.
        """
        takes = self.parameters
        offered = {"seed": seed, **(summary if {"errors", "level"} <= set(takes) else {})}
        shared = {key: v for key, v in offered.items() if key in takes and v is not None}
        return registry.create(self.name, shared | self.options)

    @property
    def parameters(self) -> list[str]:
        return list(inspect.signature(registry.find(self.name)).parameters)
