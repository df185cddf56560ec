"""What a model knows of its input columns."""

import functools
from typing import Any, Literal, NamedTuple

import attrs
import numpy as np

from gradfit.core.layout import Feature
from gradfit.core.values import Array


class Input(NamedTuple):
    """One column of the user's data. A date is a number of days since 1970-01-01.

    Attributes:
        levels: A category's levels, in sorted order.
        fill: What stands in for a missing value, if the model imputes: a number, or a level.
        baseline: Whether the first level goes without an indicator.
        convention: How the training file wrote it: "," for a decimal comma, "dmy" or "mdy".
        unit: What its values were written with, such as "kg".
    """

    name: str
    kind: Literal["number", "date", "category"] = "number"
    levels: tuple[str, ...] = ()
    fill: float | str | None = None
    baseline: bool = True
    convention: str | None = None
    unit: str = ""

    @property
    def width(self) -> int:
        return len(self.levels) - self.baseline if self.kind == "category" else 1

    @property
    def features(self) -> list[Feature]:
        if self.kind != "category":
            return [Feature(self.name)]
        return [Feature(f"{self.name}={at}", self.name) for at in self.levels[self.baseline :]]


class Shift(NamedTuple):
    """That a model was fitted with an offset or an exposure, and from which column, if any."""

    kind: Literal["offset", "exposure"]
    column: str | None = None


@attrs.frozen
class Encoding:
    """How new rows become the numeric inputs of a model.

    Attributes:
        layout: The training data's columns in order, by which columns without names are known.
        target: The target's name in `layout`, if it was among them.
        named: Whether the user named the columns. If not, new ones are matched by position.
        merges_case: Whether letter case is ignored in matching levels.
    """

    inputs: tuple[Input, ...]
    layout: tuple[str, ...]
    target: str | None = None
    named: bool = False
    shift: Shift | None = None
    missing_values: tuple[str, ...] = ()
    merges_case: bool = False

    @functools.cached_property
    def features(self) -> tuple[Feature, ...]:
        return tuple(feature for column in self.inputs for feature in column.features)

    @property
    def categories(self) -> tuple[str, ...]:
        """The inputs that are best read as text, whatever they look like."""
        return tuple(column.name for column in self.inputs if column.kind == "category")

    @property
    def untargeted(self) -> tuple[str, ...]:
        return tuple(name for name in self.layout if name != self.target)

    @functools.cached_property
    def plain(self) -> bool:
        """Whether an array of finite numbers, a column for each input, is already encoded."""
        in_order = tuple(column.name for column in self.inputs) == self.untargeted
        numbers = all(column.kind == "number" for column in self.inputs)
        return in_order and numbers and not self.missing_values

    def encode(self, x: Any) -> Array:
        """The numeric inputs of new rows. A missing value or an unseen level is refused."""
        return attrs.evolve(self, shift=None).encode_rows(x)[0]

    def encode_rows(
        self, x: Any, offset: Any = None, exposure: Any = None
    ) -> tuple[Array, Array | None]:
        """The numeric inputs of new rows, and what is added to their linear predictions."""
        from gradfit.terms.new_rows import map_new_rows

        inputs, offsets = zip(*map_new_rows(self, x, offset, exposure, _both), strict=True)
        return np.concatenate(inputs), None if offsets[0] is None else np.concatenate(offsets)


def _both(inputs: Array, offset: Array | None) -> tuple[Array, Array | None]:
    return inputs, offset
