"""The check of every row's values, made while the first pass has the row in cache."""

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit.core.blocks import Block
from gradfit.core.cost import Cost
from gradfit.core.errors import InputError
from gradfit.core.rows import Guard, Rows
from gradfit.core.values import Array
from gradfit.inputs.dataset import Dataset


@attrs.frozen
class _RowCheck:
    columns: list[str]
    target: str
    weight: str
    offset: str
    locate: Callable[[int], str]
    cost: Cost

    def __call__(self, block: Block) -> None:
        # A sum is finite only if every term is, and is far cheaper than testing each.
        if not np.isfinite(np.ones(len(block.y)) @ block.x).all():
            bad = ~np.isfinite(block.x)
            column = int(bad[bad.any(axis=1).argmax()].argmax())
            self._require_finite(block, self.columns[column], block.x[:, column])
        self._require_finite(block, self.target, block.y)
        if block.offset is not None:
            self._require_finite(block, self.offset, block.offset)
        if block.weight is not None:
            self._require_finite(block, self.weight, block.weight)
            self._refuse(
                block, self.weight, block.weight, block.weight < 0, "it cannot be negative"
            )
        if "invalid_targets" in self.cost.plugin:
            bad = self.cost.plugin.call("invalid_targets", y=block.y)
            why = f"{self.cost.plugin.name} needs a target that is {self.cost.traits.requirement}"
            self._refuse(block, self.target, block.y, bad, why)

    def _require_finite(self, block: Block, name: str, values: Array) -> None:
        if not np.isfinite(values.sum()):
            why = "pass missing='drop' or 'impute', or mend it"
            self._refuse(block, name, values, np.isnan(values), why)
            self._refuse(block, name, values, np.isinf(values), "values must be finite")

    def _refuse(self, block: Block, name: str, values: Array, bad: NDArray[Any], why: str) -> None:
        if bad.any():
            at = int(bad.argmax())
            value = "missing" if np.isnan(values[at]) else f"{values[at]:g}"
            raise InputError(f"{name!r} is {value} in {self.locate(int(block.index[at]))}; {why}.")


def guarded_rows(dataset: Dataset, cost: Cost) -> Rows:
    """The data set's rows, refusing the first that has a value which the fit cannot use."""
    columns = [feature.name for feature in dataset.encoding.features]
    names = dataset.target_name, dataset.weight_name, dataset.offset_name
    check = _RowCheck(columns, *names, dataset.locate, cost)
    return Rows(dataset.source, dataset.source.width, Guard(check))
