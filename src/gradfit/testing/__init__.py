"""Conformance checks for plugin authors. Each raises `ConformanceError`, naming the broken rule.

They run on small seeded data, write only to temporary folders, and need no test framework.
"""

from collections.abc import Callable

from gradfit.core.errors import InputError
from gradfit.core.hooks import HOOK_GROUPS, hook_names
from gradfit.fitting.composing import compose
from gradfit.testing.costs import check_cost
from gradfit.testing.errors import check_errors
from gradfit.testing.features import check_feature_map
from gradfit.testing.harness import ConformanceError
from gradfit.testing.observers import check_observer
from gradfit.testing.penalties import check_penalty
from gradfit.testing.readers import check_reader
from gradfit.testing.rules import check_update_rule
from gradfit.testing.stops import check_stop

__all__ = [
    "ConformanceError",
    "check_cost",
    "check_errors",
    "check_feature_map",
    "check_observer",
    "check_penalty",
    "check_plugin",
    "check_reader",
    "check_stop",
    "check_update_rule",
]

_CHECKS: dict[str, Callable[[object], None]] = {
    "feature map": check_feature_map,
    "cost": check_cost,
    "penalty": check_penalty,
    "update rule": check_update_rule,
    "stop": check_stop,
    "reader": check_reader,
    "standard error": check_errors,
}


def check_plugin(plugin: object) -> list[str]:
    """Run the check for each role that a plugin has, and return those roles.

    One with no other role is checked as an observer.
    """
    try:
        hooks = compose([plugin]).plugins[0].hooks
    except InputError as error:
        raise ConformanceError(str(error)) from error
    roles = [role for role in _CHECKS if any(h in hooks for h in hook_names(HOOK_GROUPS[role]))]
    for check in [_CHECKS[role] for role in roles] or [check_observer]:
        check(plugin)
    return roles or ["observer"]
