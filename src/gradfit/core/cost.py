"""A cost plugin, with defaults for the hooks it leaves out."""

from typing import Any

import attrs
import numpy as np

from gradfit.core.errors import InputError
from gradfit.core.plugin import Plugin
from gradfit.core.values import Array, CostTraits


class Cost:
    """`retuned` holds the options that the plugin's `retune_cost` has set so far."""

    def __init__(self, instance: Any, retuned: dict[str, Any] | None = None) -> None:
        self.retuned = retuned or {}
        options = {name: value for name, value in self.retuned.items() if name != "memo"}
        self.plugin = Plugin(attrs.evolve(instance, **options) if options else instance)
        self.traits: CostTraits = self.plugin.call("cost_traits", CostTraits())

    def __call__(self, z: Array, y: Array) -> tuple[Array, Array]:
        """Each row's loss and slope. The plugin gets its own z, which it may write into."""
        returned = self.plugin.call("pointwise_cost", z=z.copy(), y=y)
        if isinstance(returned, tuple | list) and len(returned) == 2:
            loss, slope = np.asarray(returned[0], float), np.asarray(returned[1], float)
            if loss.shape == y.shape and slope.shape == z.shape:
                return loss, slope
            got = f"shapes {loss.shape} and {slope.shape}"
        else:
            got = f"one {type(returned).__name__}"
        raise InputError(
            f"{self.plugin.name}.pointwise_cost must return each row's loss and slope, of shapes "
            f"{y.shape} and {z.shape}, but returned {got}."
        )

    def curvature(self, z: Array, y: Array, reach: float, slope: Array | None = None) -> Array:
        """Each row's second derivative. `reach` is the distance in z over which slopes change.

        Given the `slope` at z, finite differences are one-sided: half the work, for five digits.
        """
        if "pointwise_curvature" in self.plugin:
            given = np.asarray(self.plugin.call("pointwise_curvature", z=z, y=y), float)
            return np.full(z.shape, given.item()) if given.size == 1 else given
        width = 1e-5 * reach + 1e-14 * float(np.abs(z).max())

        def difference(nudge: Array | float) -> Array:
            if slope is not None:
                return np.asarray(self(z + nudge, y)[1] - slope) / width
            return np.asarray(self(z + nudge, y)[1] - self(z - nudge, y)[1]) / (2 * width)

        if z.ndim == 1:
            return difference(width)
        return np.stack([difference(nudge) for nudge in width * np.eye(z.shape[1])], axis=2)

    def mean(self, z: Array) -> Array:
        """The inverse link of z."""
        return np.asarray(self.plugin.call("inverse_link", z, z=z))
