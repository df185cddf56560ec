"""From input columns to the features that θ multiplies."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any, Protocol, TypeVar

import attrs
import numpy as np

from gradfit.core.layout import Feature
from gradfit.core.matrix import Array, Matrix

Columns = TypeVar("Columns", Matrix, Array)

MAX_COEFFICIENTS = 10_000_000


class Stage(Protocol):
    """A step from columns to other columns, such as a feature map with what it `learnt`."""

    @property
    def plugin(self) -> Any: ...

    @property
    def movable(self) -> Any:
        """An index of the inputs that may be centred before it, or None if it has no `shift`."""

    def shift(self, centre: Array) -> Iterable[tuple[int, int | None, Fraction]]:
        """As the hook `shift_features`, but it may leave out the features that do not change."""

    def __call__(self, x: Columns) -> Columns: ...


@attrs.frozen(eq=False)
class Design:
    """The chain of feature maps. The intercept is implied: no column of ones is ever built.

    Attributes:
        cells: The most numbers that any stage stores for a row.
        centre: Subtracted from the features or, with `centre_inputs`, from the last map's inputs.
    """

    inputs: Sequence[Feature]
    stages: tuple[Stage, ...]
    features: Sequence[Feature]
    intercept: bool
    cells: int = 0
    centre: Array | None = None
    centre_inputs: bool = False

    @property
    def names(self) -> list[str]:
        """The name of each coefficient."""
        return ["intercept"] * self.intercept + [feature.name for feature in self.features]

    def __call__(self, x: Columns) -> Columns:
        """The features of a matrix, or of an array."""
        before = len(self.stages) - self.centre_inputs
        for stage in self.stages[:before]:
            x = stage(x)
        if self.centre is not None:
            x = x - self.centre if isinstance(x, np.ndarray) else x.shifted(self.centre)
        return self.stages[-1](x) if self.centre_inputs else x
