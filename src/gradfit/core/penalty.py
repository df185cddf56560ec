"""The penalties of one fit, added up."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gradfit.core.layout import Layout, select_features
from gradfit.core.plugin import Plugin
from gradfit.core.values import Array, Point

MAX_DYKSTRA_ROUNDS = 200


class Penalty:
    """A smooth part, with a gradient, and a nonsmooth part, with a proximal step.

    Attributes:
        absolute: The factor on the absolute value of each entry of θ, or None if all are 0.
        general: The plugins that have a proximal step of their own.
    """

    def __init__(
        self, plugins: Sequence[Plugin], layout: Layout, spread: Callable[[], Array]
    ) -> None:
        self._layout, self._spread = layout, spread
        self._seen = {plugin: self._seen_by(plugin) for plugin in plugins}
        self.smooth_parts = [plugin for plugin in plugins if "smooth_penalty" in plugin]
        self.general = [plugin for plugin in plugins if "proximal_step" in plugin]

    def _seen_by(self, plugin: Plugin) -> tuple[Any, Sequence[Any]]:
        """The rows of θ that a plugin sees, and their features."""
        layout = self._layout
        features = layout.features[: layout.slopes.stop - layout.intercept]
        if (names := plugin.call("penalised_columns")) is None:
            return layout.slopes, features
        chosen = select_features(features, names, plugin.name)
        return chosen + layout.intercept, [features[at] for at in chosen]

    def call(self, plugin: Plugin, hook: str, **whole: Array) -> tuple[Any, Any]:
        """The rows that a plugin sees, and its hook's answer for those rows of these arrays."""
        rows, features = self._seen[plugin]
        whole["spread"] = self.spread
        asked = plugin.methods[hook].arguments  # it gets copies, which it may write into
        own = {name: values[rows].copy() for name, values in whole.items() if name in asked}
        return rows, plugin.call(hook, features=features, **own)

    @functools.cached_property
    def spread(self) -> Array:
        """Each feature's standard deviation in its row of θ, and 1 in the other rows."""
        layout = self._layout
        spread = np.ones((layout.shape[0], 1)[: len(layout.shape)])
        spread.ravel()[layout.intercept : layout.width] = self._spread()
        return spread

    @functools.cached_property
    def absolute(self) -> Array | None:
        factor = np.zeros(self._layout.shape)
        for plugin in self._seen:
            if "absolute_penalty" in plugin:
                rows, own = self.call(plugin, "absolute_penalty")
                factor[rows] += own
        return factor if factor.any() else None

    @functools.cached_property
    def smooth_only(self) -> bool:
        return not self.general and self.absolute is None

    def smooth(self, theta: Array) -> tuple[float, Array]:
        """The smooth part's value and gradient."""
        total, gradient = 0.0, np.zeros(theta.shape)
        for plugin in self.smooth_parts:
            rows, (value, slope) = self.call(plugin, "smooth_penalty", theta=theta)
            total += float(value)
            gradient[rows] += slope
        return total, gradient

    def nonsmooth(self, theta: Array) -> float:
        """The nonsmooth part's value, which is infinite outside a constraint."""
        total = 0.0 if self.absolute is None else float(np.vdot(self.absolute, np.abs(theta)))
        values = (self.call(plugin, "penalty_value", theta=theta)[1] for plugin in self.general)
        return total + float(sum(values))

    def proximal_step(self, theta: Array, step: float | Array) -> Array:
        """The u that minimises nonsmooth(u) + Σ (u − θ)² / (2 step)."""
        if self.smooth_only:
            return theta
        parts = [None] * (self.absolute is not None) + [*self.general]
        if len(parts) == 1:
            return self._step_of(parts[0], theta, step)
        # Dykstra's algorithm: each part's last correction is added back before its proximal step.
        corrections = np.zeros((len(parts), *theta.shape))
        for _ in range(MAX_DYKSTRA_ROUNDS):
            before = corrections.copy()
            for part, own in zip(parts, corrections, strict=True):
                own += theta
                theta = self._step_of(part, own, step)
                own -= theta
            if (np.abs(corrections - before) <= 1e-14 * (np.abs(before) + np.abs(theta))).all():
                break
        return theta

    def _step_of(self, plugin: Plugin | None, theta: Array, step: float | Array) -> Array:
        if plugin is None:
            limit = step * self.absolute  # type: ignore[operator]
            return np.asarray(theta - np.clip(theta, -limit, limit))
        moved, steps = theta.copy(), np.broadcast_to(step, theta.shape)
        rows, moved_part = self.call(plugin, "proximal_step", theta=theta, step=steps)
        moved[rows] = moved_part
        return moved

    def added_to(self, theta: Array, loss: float, gradient: Array) -> Point:
        """The `Point` at θ, given the rest of the objective and its gradient."""
        if self.smooth_parts:
            value, slope = self.smooth(theta)
            loss, gradient = loss + value, gradient + slope
        if self.smooth_only:
            return Point(theta, loss, gradient, gradient)
        if self.general:  # the gradient is replaced by the proximal gradient mapping
            step = np.where(self.spread > 0, self.spread, 1.0) ** -2.0
            moved = theta - step * gradient
            whole = gradient + (moved - self.proximal_step(moved, step)) / step
        else:
            factor: Any = self.absolute
            subgradient = -np.clip(gradient, -factor, factor)
            whole = gradient + np.where(theta == 0, subgradient, factor * np.sign(theta))
        return Point(theta, loss + self.nonsmooth(theta), whole, gradient)
