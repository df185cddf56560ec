"""The objective of one fit: all that an update rule sees."""

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeVar

import attrs
import numpy as np

from gradfit.core.blocks import Block, linear
from gradfit.core.cost import Cost
from gradfit.core.design import Design
from gradfit.core.errors import InputError
from gradfit.core.layout import Layout, Parameter
from gradfit.core.matrix import affine_transposed
from gradfit.core.penalty import Penalty
from gradfit.core.plugin import Plugin
from gradfit.core.rows import Rows
from gradfit.core.values import Array, Centred, Point, RuleTraits

T = TypeVar("T")

RETUNE_SAMPLE_ROWS = 200_000


@attrs.define(eq=False, slots=False)
class Problem:
    """The weighted mean loss plus penalties, as a function of θ.

    Attributes:
        inputs: The rows before feature maps. `rows` has them after.
        cost: With its own `parameters`, if any, at their start. `split` gives it at a θ.
        classes: The labels, in order, if the target has any.
        smooth: Whether the cost's slope is free of jumps.
        held_out: The rows that a plugin kept from the fit, as a problem without penalties.
        notes: Sentences for the user, to which plugins may add with `note`.
        known_spread: The features' standard deviations, if they are not to be found from `rows`.
        shortcut: Gives what `evaluate` would, but more quickly.
    """

    inputs: Rows
    design: Design
    cost: Cost
    penalties: Sequence[Plugin] = ()
    classes: tuple[Any, ...] | None = None
    target_name: str = "y"
    parameters: Mapping[str, Parameter] = attrs.Factory(dict)
    smooth: bool = True
    rule: Plugin | None = None
    rule_traits: RuleTraits = attrs.Factory(RuleTraits)
    held_out: "Problem | None" = None
    notes: list[str] = attrs.Factory(list)
    known_spread: Array | None = None
    shortcut: Callable[[Array], Point] | None = attrs.field(default=None, init=False)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "shortcut": None}

    def memo(self, function: Callable[..., T], *arguments: Hashable, found: T | None = None) -> T:
        """`function(problem, *arguments)`, computed once for all fits of these rows and design.

        If it depends on the cost or the penalties as well, they must be among the arguments.
        A caller that has `found` the value another way gives it, and so spares others the work.
        """
        key, known = (function, self.design, *arguments), self.inputs.memo
        if key not in known:
            known[key] = function(self, *arguments) if found is None else found
        return known[key]  # type: ignore[no-any-return]

    @functools.cached_property
    def rows(self) -> Rows:
        unchanged = not self.design.stages and self.design.centre is None
        return self.inputs if unchanged else self.memo(_mapped_rows)

    @functools.cached_property
    def layout(self) -> Layout:
        classes = len(self.classes or ()) if self.cost.traits.target == "classes" else 0
        return Layout(self.design.features, self.design.intercept, classes, self.parameters)

    @functools.cached_property
    def shape(self) -> tuple[int, ...]:
        """θ's shape, as `layout` explains it."""
        return self.layout.shape

    @functools.cached_property
    def penalty(self) -> Penalty:
        return Penalty(self.penalties, self.layout, self._spread)

    @property
    def _spread(self) -> Callable[[], Array]:
        """Not a bound method: its reference cycle with `penalty` would keep the rows in memory."""
        return functools.partial(_spread, self.rows, self.known_spread)

    @property
    def spread(self) -> Array:
        """Each feature's standard deviation, shaped to multiply its rows of θ."""
        return self._spread().reshape((-1, 1)[: len(self.shape)])

    def note(self, sentence: str) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)

    def split(self, theta: Array) -> tuple[Cost, Array]:
        """The cost with the parameters that θ gives it, and θ's coefficients."""
        return split(self.cost, self.layout, theta)

    def with_design(self, design: Design) -> "Problem":
        """The same objective, for the same features written another way: centred, say."""
        other = object.__new__(Problem)
        vars(other).update(vars(self), design=design, shortcut=None)
        vars(other).pop("rows", None)
        return other

    def on_sample(self, size: int) -> "Problem":
        """The same objective on about `size` rows. Penalties still use the spread of all rows."""
        spread = self._spread() if self.penalties else None
        return attrs.evolve(self, inputs=self.memo(_sample, size), known_spread=spread)

    def evaluate(self, theta: Array) -> Point:
        """The objective and its gradient, from one pass over the rows."""
        if np.shape(theta) != self.shape:
            raise InputError(f"θ must have the shape {self.shape}, not {np.shape(theta)}.")
        if self.shortcut:
            return self.shortcut(theta)
        (loss, gradient), weight = self.rows.sweep(self._kernel(theta)), self.rows.total_weight
        return self.penalise(theta, float(loss) / weight, gradient / weight)

    def evaluate_on(self, block: Block, theta: Array) -> Point:
        """The objective and its gradient, as one block of `rows` estimates them."""
        loss, gradient = self._kernel(theta)(block)
        weight = len(block.y) * self.rows.total_weight / self.rows.count
        return self.penalise(theta, float(loss) / weight, gradient / weight)

    def _kernel(self, theta: Array) -> Callable[[Block], tuple[float, Array]]:
        # The kernel omits the layout and its feature names, since it may be sent to a cluster.
        if not self.parameters:
            return functools.partial(loss_and_gradient, self.cost, theta)
        jacobians = {name: own[1] for name, own in self.layout.split(theta)[1].items()}
        return functools.partial(loss_and_gradient, *self.split(theta), jacobians=jacobians)

    def penalise(self, theta: Array, loss: float, gradient: Array) -> Point:
        """The `Point` at θ, given the mean loss there and its gradient."""
        if not self.penalties:
            return Point(theta, loss, gradient, gradient)
        for plugin in self.penalties:
            if "row_penalty" in plugin:
                value, slope = plugin.call("row_penalty", theta=theta, problem=self)
                loss, gradient = loss + float(value), gradient + slope
        return self.penalty.added_to(theta, loss, gradient)

    def retune(self, theta: Array, centred: Centred | None, converged: bool = True) -> bool:
        """Let the cost re-estimate its options at θ, and say whether they changed."""
        if "retune_cost" not in self.cost.plugin:
            return False
        source = self if self.inputs.source.whole else self.on_sample(RETUNE_SAMPLE_ROWS)
        design, theta = centred or (self.design, theta)
        theta, rows = theta[: self.layout.width], source.with_design(design).rows
        parts = rows.sweep(lambda block: [(linear(block, theta), block.y, block.weight)])
        z, y, weight = (
            None if part[0] is None else np.concatenate(part) for part in zip(*parts, strict=True)
        )
        offered = {"weight": weight, "retuned": self.cost.retuned, "converged": converged}
        options = self.cost.plugin.call("retune_cost", z=z, y=y, **offered)
        if options:
            self.use_cost(Cost(self.cost.plugin.instance, options))
        return bool(options)

    def use_spread(self, spread: Array | None) -> None:
        self.known_spread = spread
        vars(self).pop("penalty", None)

    def use_cost(self, cost: Cost) -> None:
        self.cost = cost = cost.at(self.cost.parameters)
        if self.held_out:
            self.held_out.cost = cost


def _mapped_rows(problem: Problem) -> Rows:
    return problem.inputs.mapped(problem.design, len(problem.design.features), problem.design.cells)


def _spread(rows: Rows, known: Array | None) -> Array:
    return rows.moments.spread if known is None else known


def _sample(problem: Problem, size: int) -> Rows:
    return Rows.of(problem.inputs.sample(size))


def split(cost: Cost, layout: Layout, theta: Array) -> tuple[Cost, Array]:
    if not layout.parameters:
        return cost, theta
    coefficients, values = layout.split(theta)
    return cost.at({name: value[()] for name, (value, _) in values.items()}), coefficients


def loss_and_gradient(
    cost: Cost, theta: Array, block: Block, jacobians: Mapping[str, Array] = {}
) -> tuple[float, Array]:
    """The kernel: one block's weighted sums of the loss and of its gradient.

    θ holds the coefficients. Given the layout's `jacobians`, the gradient covers parameters too.
    """
    loss, slope, own = cost.derivatives(linear(block, theta), block.y, block.side)
    intercept = len(theta) > block.matrix.shape[1]
    gradient = affine_transposed(block.matrix, block.weigh(slope), intercept)
    for name in jacobians:
        gradient = np.append(gradient, np.ravel(block.total(own[name])) @ jacobians[name])
    return block.total(loss), gradient
