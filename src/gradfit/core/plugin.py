"""One plugin's hooks, as pluggy finds them."""

import inspect
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import pluggy

from gradfit.core.errors import InputError

_finder = pluggy.PluginManager("gradfit")
# These restate another hook's formula, so a subclass that overrides it does not inherit them.
_FOLLOWERS = {
    "pointwise_cost": {
        "pointwise_deviance",
        "pointwise_log_likelihood",
        "pointwise_information",
        "target_quantile",
    },
    "take_step": {"find_optima"},
}


class Method(NamedTuple):
    """A method marked as a hook, with its marker's options. Lower ranks are called first."""

    attribute: str
    arguments: tuple[str, ...]
    options: pluggy.HookimplOpts
    rank: int


class Plugin:
    """A plugin object, with its plain hooks (`methods`) and its `wrappers` of others' hooks."""

    def __init__(self, instance: object) -> None:
        if isinstance(instance, type):
            name = instance.__name__
            raise InputError(f"{name} is a class; pass an instance of it, such as {name}().")
        self.instance = instance
        self.name: str = getattr(instance, "__name__", type(instance).__name__)
        # Finding hooks takes longer than a small fit, so it is done once for each class.
        self.cacheable = not any(map(callable, getattr(instance, "__dict__", {}).values()))
        if not (self.cacheable and (found := _found.get(type(instance)))):
            found = self._find()
            if self.cacheable:
                _found[type(instance)] = found
        self.methods, self.wrappers, self.hooks = found

    def __contains__(self, hook: str) -> bool:
        return hook in self.methods

    def call(self, hook: str, default: Any = None, /, **offered: Any) -> Any:
        """Call a hook with the arguments that it declares, or return `default` if it is absent."""
        method = self.methods.get(hook)
        return default if method is None else self.invoke(method, offered)

    def invoke(self, method: Method, offered: dict[str, Any]) -> Any:
        return getattr(self.instance, method.attribute)(*map(offered.__getitem__, method.arguments))

    def bind(self, hook: str, varying: str, /, **fixed: Any) -> Callable[[Any], Any]:
        """The hook as a function of one argument, for calls that are made at every step."""
        attribute, arguments, _, _ = self.methods[hook]
        if arguments[:1] != (varying,) or len(arguments) > 3:
            return lambda value: self.invoke(self.methods[hook], {**fixed, varying: value})
        method: Callable[..., Any] = getattr(self.instance, attribute)
        match [fixed[name] for name in arguments[1:]]:  # `*rest` would slow every step
            case [second]:
                return lambda value: method(value, second)
            case [second, third]:
                return lambda value: method(value, second, third)
        return method

    def _find(self) -> "_Found":
        methods: dict[str, Method] = {}
        wrappers: dict[str, Method] = {}
        for attribute in dir(self.instance):
            if options := _finder.parse_hookimpl_opts(self.instance, attribute):
                function, hook = getattr(self.instance, attribute), options["specname"] or attribute
                group = wrappers if options["wrapper"] or options["hookwrapper"] else methods
                if hook in group:
                    raise InputError(f"{self.name} has two methods for {hook}; join them in one.")
                arguments = pluggy.HookImpl(None, self.name, function, options).argnames
                rank = options["trylast"] - options["tryfirst"]
                group[hook] = Method(attribute, arguments, options, rank)
        for hook, followers in _FOLLOWERS.items():
            for follower in followers & methods.keys() if hook in methods else ():
                if self._is_overridden_since(methods[hook], methods[follower]):
                    del methods[follower]
        return methods, wrappers, frozenset(methods | wrappers)

    def _is_overridden_since(self, method: Method, follower: Method) -> bool:
        """Whether the class that defined `follower` had another version of `method`."""
        kind, name = type(self.instance), method.attribute
        owner = next((base for base in kind.__mro__ if follower.attribute in vars(base)), kind)
        earlier = inspect.getattr_static(owner, name, None)
        formula = hasattr(earlier, "gradfit_impl") and not hasattr(earlier, "__isabstractmethod__")
        return formula and earlier is not inspect.getattr_static(kind, name)


_Found = tuple[dict[str, Method], dict[str, Method], frozenset[str]]
_found: weakref.WeakKeyDictionary[type, _Found] = weakref.WeakKeyDictionary()
