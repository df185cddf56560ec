"""A fitted model: all that predicting needs, and none of the training rows."""

from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit.core.cost import Cost
from gradfit.core.design import Design
from gradfit.core.values import Array, Centred

if TYPE_CHECKING:
    from gradfit.inputs.dataset import Encoding


@attrs.frozen(eq=False)
class Model:
    """What `gradfit.load` returns, and what a `Result` predicts with.

    Attributes:
        centred: The design and θ that predictions are computed from. They equal `design` and
            `theta` in exact arithmetic, and keep their digits when columns have large offsets.
    """

    encoding: "Encoding"
    design: Design
    theta: Array
    centred: Centred
    cost: Cost
    classes: tuple[Any, ...] | None
    target_name: str

    @property
    def names(self) -> list[str]:
        return self.design.names

    def linear(self, inputs: Array, offset: Any = None) -> Array:
        """z for rows that are already encoded."""
        design, theta = self.centred
        z = design(inputs) @ theta[design.intercept :] + (theta[0] if design.intercept else 0)
        return z if offset is None else (z.T + offset).T

    def predict(self, x: Any, offset: Any = None) -> NDArray[Any]:
        """A value, an expected count or a class label for each row."""
        if self.classes is not None:
            return np.array(self.classes)[self.predict_proba(x, offset).argmax(axis=1)]
        return self.cost.mean(self.linear(self.encoding.encode(x), offset))

    def predict_proba(self, x: Any, offset: Any = None) -> Array:
        """Each row's probability of each class, in the order of `classes`."""
        mean = self.cost.mean(self.linear(self.encoding.encode(x), offset))
        return mean if mean.ndim == 2 else np.column_stack([1 - mean, mean])
