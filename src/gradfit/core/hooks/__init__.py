"""The hooks. A plugin is any object with some of these methods, marked `@gradfit.hookimpl`.

A method takes only the arguments it needs, by name. `run` is whatever the same plugin's
`on_start` returned, so a plugin holds no state and can serve many fits at once.
"""

from gradfit.core.hooks.descent import ObserverHooks, StopHooks, UpdateRuleHooks
from gradfit.core.hooks.errors import ErrorHooks
from gradfit.core.hooks.features import FeatureMapHooks
from gradfit.core.hooks.objective import CostHooks, PenaltyHooks
from gradfit.core.hooks.readers import ReaderHooks

# Each role, by the hook that defines it.
ROLES: dict[str, type] = {
    "map_features": FeatureMapHooks,
    "pointwise_cost": CostHooks,
    "take_step": UpdateRuleHooks,
}
HOOK_GROUPS: dict[str, type] = {
    "feature map": FeatureMapHooks,
    "cost": CostHooks,
    "penalty": PenaltyHooks,
    "update rule": UpdateRuleHooks,
    "stop": StopHooks,
    "observer": ObserverHooks,
    "reader": ReaderHooks,
    "standard error": ErrorHooks,
}


def hook_names(group: type) -> list[str]:
    return [name for name in vars(group) if not name.startswith("_")]


KINDS = {hook: kind for kind, group in HOOK_GROUPS.items() for hook in hook_names(group)}
