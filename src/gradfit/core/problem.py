"""The objective of one fit: all that an update rule sees."""

import functools
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from gradfit.core.blocks import Block, column_sums
from gradfit.core.cost import Cost
from gradfit.core.design import Design, linear
from gradfit.core.plugin import Plugin
from gradfit.core.rows import Rows
from gradfit.core.values import Array, Centred, Point, RuleTraits

RETUNE_SAMPLE_ROWS = 200_000


@attrs.define(eq=False, slots=False)
class Problem:
    """The weighted mean loss plus penalties, as a function of θ.

    Attributes:
        inputs: The rows before feature maps. `rows` has them after.
        classes: The labels, in order, if the target has any.
        smooth: Whether the cost's slope is free of jumps.
        held_out: The rows that a plugin kept from the fit, as a problem without penalties.
        notes: Sentences for the user, to which plugins may add with `note`.
        cache: For what depends on the rows and the design alone. It is never pickled.
    """

    inputs: Rows
    design: Design
    cost: Cost
    penalties: Sequence[Plugin] = ()
    classes: tuple[Any, ...] | None = None
    target_name: str = "y"
    smooth: bool = True
    rule: Plugin | None = None
    rule_traits: RuleTraits = attrs.Factory(RuleTraits)
    held_out: "Problem | None" = None
    notes: list[str] = attrs.Factory(list)
    cache: dict[Any, Any] = attrs.Factory(dict)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "cache": {}}

    @property
    def rows(self) -> Rows:
        design = self.design
        if not design.stages and design.centre is None:
            return self.inputs
        if (key := ("rows", self.inputs, design)) not in self.cache:
            self.cache[key] = self.inputs.mapped(design, len(design.features))
        return self.cache[key]  # type: ignore[no-any-return]

    @functools.cached_property
    def shape(self) -> tuple[int, ...]:
        """θ's shape: a row for each name and, for a cost over classes, a column for each class."""
        size = self.design.intercept + len(self.design.features)
        per_class = self.classes and self.cost.traits.target == "classes"
        return (size, len(self.classes or ())) if per_class else (size,)

    def note(self, sentence: str) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)

    def on_sample(self, size: int) -> "Problem":
        """The same objective over about `size` of the rows, penalised by the spread of them all."""
        if (key := ("sample", self.inputs, size)) not in self.cache:
            self.cache[key] = Rows.of(self.inputs.sample(size)), {}
        rows, cache = self.cache[key]
        if self.penalties:
            cache["spread"] = self.spread
        return attrs.evolve(self, inputs=rows, cache=cache)

    def evaluate(self, theta: Array) -> Point:
        """The objective and its gradient, from one pass over the rows."""
        rows = self.rows
        loss, gradient = rows.sweep(functools.partial(loss_and_gradient, self.cost, theta))
        return self.penalise(theta, float(loss) / rows.total_weight, gradient / rows.total_weight)

    def penalise(self, theta: Array, loss: float, gradient: Array) -> Point:
        """The `Point` at θ, given the mean loss there and its gradient."""
        if not self.penalties:
            return Point(theta, loss, gradient, gradient)
        penalty, pull = self.smooth_penalty(theta)
        gradient = gradient + pull
        if (factor := self.absolute_penalty) is None:
            return Point(theta, loss + penalty, gradient, gradient)
        penalty += float((factor * np.abs(theta)).sum())
        push = np.where(theta == 0, -np.clip(gradient, -factor, factor), factor * np.sign(theta))
        return Point(theta, loss + penalty, gradient + push, gradient)

    def smooth_penalty(self, theta: Array) -> tuple[float, Array]:
        """The sum of the smooth penalties, and its gradient."""
        first, total, gradient = int(self.design.intercept), 0.0, np.zeros(theta.shape)
        for plugin in self.penalties:
            if "smooth_penalty" in plugin:
                value, slope = plugin.call(
                    "smooth_penalty", theta=theta[first:], spread=self.spread
                )
                total += float(value)
                gradient[first:] += slope
        return total, gradient

    @functools.cached_property
    def absolute_penalty(self) -> Array | None:
        """The factor on the absolute value of each part of θ, or None if all are zero."""
        factor = np.zeros(self.shape)
        for plugin in self.penalties:
            if "absolute_penalty" in plugin:
                factor[self.design.intercept :] += plugin.call(
                    "absolute_penalty", spread=self.spread
                )
        return factor if factor.any() else None

    @property
    def spread(self) -> Array:
        """Each feature's standard deviation, shaped to multiply θ without its intercept."""
        if "spread" not in self.cache:
            self.cache["spread"] = self.rows.moments.spread
        return np.reshape(self.cache["spread"], (-1, 1)[: len(self.shape)])

    def retune(self, theta: Array, centred: Centred | None, converged: bool = True) -> bool:
        """Let the cost re-estimate its options at θ, and say whether they changed."""
        if "retune_cost" not in self.cost.plugin:
            return False
        source = self if self.inputs.source.whole else self.on_sample(RETUNE_SAMPLE_ROWS)
        design, theta = centred or (self.design, theta)
        rows = source.inputs.mapped(design, len(design.features))
        parts = rows.sweep(lambda block: [(linear(block, theta), block.y, block.weight)])
        z, y, weight = (
            None if part[0] is None else np.concatenate(part) for part in zip(*parts, strict=True)
        )
        offered = {"weight": weight, "retuned": self.cost.retuned, "converged": converged}
        options = self.cost.plugin.call("retune_cost", z=z, y=y, **offered)
        if options:
            self.use_cost(Cost(self.cost.plugin.instance, options))
        return bool(options)

    def use_cost(self, cost: Cost) -> None:
        self.cost = cost
        if self.held_out:
            self.held_out.cost = cost


def loss_and_gradient(cost: Cost, theta: Array, block: Block) -> tuple[float, Array]:
    """The kernel: one block's weighted sums of the loss and of its gradient."""
    loss, slope = cost(linear(block, theta), block.y)
    return block.total(loss), gradient_sum(block, slope, len(theta) > block.x.shape[1])


def gradient_sum(block: Block, slope: Array, intercept: bool) -> Array:
    """A block's weighted sum of the loss's gradient, from each row's slope."""
    slope = block.weigh(slope)
    sums = column_sums(block.x, slope)
    return np.concatenate([slope.sum(axis=0, keepdims=True), sums]) if intercept else sums
