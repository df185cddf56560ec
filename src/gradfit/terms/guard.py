"""The check of every row's values, made while the first pass has the row in cache."""

from collections.abc import Callable

import attrs
import numpy as np

from gradfit.core.blocks import Block
from gradfit.core.cost import Cost
from gradfit.core.errors import InputError
from gradfit.core.layout import Feature
from gradfit.core.rows import Guard, Rows
from gradfit.core.values import Array
from gradfit.terms.dataset import Dataset
from gradfit.terms.faults import NEGATIVE, NOT_FINITE, BadRowError, about_missing, refuse

# Beyond these, counts are no longer exact and a sum of weights can overflow.
_MOST_COUNT, _MOST_WEIGHT = 1e15, 1e290


@attrs.frozen
class _RowCheck:
    """Without `locate`, it is for the source to say where a refused row is."""

    features: tuple[Feature, ...]
    target: str
    weight: str
    offset: str
    counted: bool
    cost: Cost
    locate: Callable[[int], str] | None

    def __call__(self, block: Block) -> None:
        try:
            self._check(block)
        except BadRowError as error:
            if self.locate is None:
                raise
            raise InputError(error.worded(self.locate)) from None

    def _check(self, block: Block) -> None:
        if (weight := block.weight) is not None:
            _require_finite(block, self.weight, weight)
            refuse(self.weight, weight, weight < 0, block.index, NEGATIVE)
            most = _MOST_COUNT if self.counted else _MOST_WEIGHT
            refuse(self.weight, weight, weight > most, block.index, f"the limit is {most:.0e}")
            if self.counted:
                why = "counts are whole numbers of rows, and weights are for anything else"
                refuse(self.weight, weight, weight != np.rint(weight), block.index, why)
            if not weight.all():
                block = block.pick(weight > 0)
        if not len(block.y):
            return
        # A sum is finite only if every term is, and is far cheaper than testing each.
        if not np.isfinite(block.matrix.rmatvec(np.ones(len(block.y)))).all():
            bad = ~np.isfinite(block.x)
            column = int(bad[bad.any(axis=1).argmax()].argmax())
            _require_finite(block, self.features[column].name, block.x[:, column])
        _require_finite(block, self.target, block.y)
        if block.offset is not None:
            _require_finite(block, self.offset, block.offset)
        if "invalid_targets" in self.cost.plugin:
            bad = np.asarray(self.cost.call("invalid_targets", y=block.y, side=block.side))
            why = f"{self.cost.plugin.name} needs a target that is {self.cost.traits.requirement}"
            refuse(self.target, block.y, bad, block.index, why)


def _require_finite(block: Block, name: str, values: Array) -> None:
    if not np.isfinite(values.sum()):
        refuse(name, values, np.isnan(values), block.index, about_missing(from_file=False))
        refuse(name, values, np.isinf(values), block.index, NOT_FINITE)


def guarded_rows(dataset: Dataset, cost: Cost) -> Rows:
    """The data set's rows, refusing the first that has a value which the fit cannot use."""
    shift, source = dataset.encoding.shift, dataset.source
    if shift and shift.kind == "exposure" and _has_identity_link(cost):
        raise InputError(
            f"An exposure needs a cost with a log link, such as poisson, not {cost.plugin.name}. "
            "An offset is added as it is."
        )
    check = _RowCheck(
        dataset.encoding.features,
        dataset.target_name,
        dataset.weight_name,
        dataset.offset_name,
        dataset.counted,
        cost,
        None if source.whole is None else dataset.locate,
    )
    return Rows(source, source.width, source.cells + len(dataset.classes or ()), Guard(check))


def _has_identity_link(cost: Cost) -> bool:
    """Whether the loss is least where z equals the target. A user's cost may not declare a link."""
    if (
        cost.traits.target != "number"
        or "inverse_link" in cost.plugin
        or "cost_parameters" in cost.plugin
    ):
        return False
    y = np.full(2, 5.0)
    with np.errstate(all="ignore"):
        below, above = cost(y + np.array([-1.0, 1.0]), y)[1]
    return bool(below < 0 < above)
