"""A cost plugin, with defaults for the hooks it leaves out."""

import copy
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from gradfit.core.errors import InputError
from gradfit.core.plugin import Plugin
from gradfit.core.values import Array, CostTraits

Side = Mapping[str, Array]
NO_SIDE: Side = {}
_PLAIN = CostTraits()


class Cost:
    """A cost at given values of its own `parameters`. `side` is always a block's side columns.

    `retuned` holds the options that the plugin's `retune_cost` has set so far.
    """

    def __init__(self, instance: Any, retuned: dict[str, Any] | None = None) -> None:
        self.retuned = retuned or {}
        options = {name: value for name, value in self.retuned.items() if name != "memo"}
        instance = attrs.evolve(instance, **options) if options else instance
        self.plugin = instance if isinstance(instance, Plugin) else Plugin(instance)
        self.traits: CostTraits = self.plugin.call("cost_traits", _PLAIN)
        self.parameters: Mapping[str, Any] = {}
        # A subclass may have changed the formulas, so an inherited `tested` trait does not count.
        own = "cost_traits" in vars(type(self.plugin.instance))
        self.trusted = own and self.traits.tested and self.traits.smooth is not None

    def at(self, parameters: Mapping[str, Any]) -> "Cost":
        """The same cost with these values of its parameters."""
        cost = copy.copy(self)
        cost.parameters = parameters
        return cost

    def call(self, hook: str, default: Any = None, side: Side = NO_SIDE, **offered: Any) -> Any:
        """Call one of its hooks, offering the parameters too."""
        if "z" in offered and not self.trusted:  # it may write into z
            offered["z"] = offered["z"].copy()
        return self.plugin.call(hook, default, side=side, parameters=self.parameters, **offered)

    def __call__(self, z: Array, y: Array, side: Side = NO_SIDE) -> tuple[Array, Array]:
        """Each row's loss and slope."""
        return self.derivatives(z, y, side)[:2]

    def derivatives(self, z: Array, y: Array, side: Side) -> tuple[Array, Array, dict[str, Array]]:
        """Each row's loss, its slope in z, and its slopes in the parameters."""
        parameters = self.parameters
        # The plugin gets its own z, which it may write into.
        offered = {"z": z.copy(), "y": y, "side": side, "parameters": parameters}
        got = self.plugin.invoke(self.plugin.methods["pointwise_cost"], offered)
        if isinstance(got, (tuple, list)) and len(got) == 2 + bool(parameters):
            loss, slope = np.asarray(got[0], float), np.asarray(got[1], float)
            if loss.shape == y.shape and slope.shape == z.shape:
                return loss, slope, got[2] if parameters else {}
            got = f"shapes {loss.shape} and {slope.shape}"
        else:
            got = f"{len(got)} values" if isinstance(got, tuple) else f"one {type(got).__name__}"
        raise InputError(
            f"{self.plugin.name}.pointwise_cost must return each row's loss and slope, of shapes "
            f"{y.shape} and {z.shape}{', and a dict of slopes by parameter' * bool(parameters)}, "
            f"but returned {got}."
        )

    def curvature(
        self, z: Array, y: Array, scale: float, side: Side = NO_SIDE, slope: Array | None = None
    ) -> Array:
        """Each row's second derivative. `scale` is the distance in z over which slopes change.

        Given the `slope` at z, finite differences are one-sided: half the work, for five digits.
        """
        if "pointwise_curvature" in self.plugin:
            given = np.asarray(self.call("pointwise_curvature", side=side, z=z, y=y), float)
            return np.full(z.shape, given.item()) if given.size == 1 else given
        width = 1e-5 * scale + 1e-14 * float(np.abs(z).max())

        def difference(nudge: Array | float) -> Array:
            if slope is not None:
                return np.asarray(self(z + nudge, y, side)[1] - slope) / width
            above, below = self(z + nudge, y, side)[1], self(z - nudge, y, side)[1]
            return np.asarray(above - below) / (2 * width)

        if z.ndim == 1:
            return difference(width)
        return np.stack([difference(nudge) for nudge in width * np.eye(z.shape[1])], axis=2)

    def mean(self, z: Array) -> Array:
        """The inverse link of z."""
        return np.asarray(self.call("inverse_link", z, z=z))
