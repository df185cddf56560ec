"""The check of every row's values, made while the first pass has the row in cache."""

import math
from collections.abc import Callable, Sequence

import attrs
import numpy as np

from gradfit.core.blocks import Block
from gradfit.core.cost import Cost
from gradfit.core.errors import InputError
from gradfit.core.layout import Feature, Parameter
from gradfit.core.plugin import Plugin
from gradfit.core.rows import Guard, Rows
from gradfit.core.values import Array
from gradfit.numerics import Sparse, parts_of
from gradfit.terms.dataset import Dataset
from gradfit.terms.maps import Call
from gradfit.terms.row_errors import (
    NEGATIVE,
    NOT_FINITE,
    BadRowError,
    about_missing,
    first_not_finite,
    located,
    refuse,
    shown,
)

# Beyond these, counts are no longer exact and a sum of weights can overflow.
_MOST_COUNT, _MOST_WEIGHT = 1e15, 1e290
# A cost finds starting values for its own parameters from about this many targets.
_PARAMETER_SAMPLE_ROWS = 20_000


@attrs.frozen
class _RowCheck:
    """The check of a block's values. Without `locate`, the source adds a bad row's location."""

    features: Sequence[Feature]
    target: str
    weight: str
    offset: str
    counted: bool
    trials: str | None
    cost: Cost
    locate: Callable[[int], str] | None

    def __call__(self, block: Block) -> None:
        try:
            self._check(block)
        except BadRowError:
            with located(self.locate):
                raise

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
        if bad := first_not_finite(block.matrix):
            row, column, value = bad
            sparse = any(isinstance(part, Sparse) for part, _ in parts_of(block.matrix))
            imputable = np.isnan(value) and not sparse
            what = f"{self.features[column].name!r} is {shown(value)}"
            why = about_missing(from_file=False) if imputable else NOT_FINITE
            raise BadRowError(what, int(block.index[row]), why)
        _require_finite(block, self.target, block.y)
        for name, values in block.side.items():
            _require_finite(block, name, values)
        if block.offset is not None:
            _require_finite(block, self.offset, block.offset)
        if self.trials:
            self._check_trials(block)
        if "invalid_targets" in self.cost.plugin:
            invalid = np.asarray(self.cost.call("invalid_targets", y=block.y, side=block.side))
            if invalid.shape != block.y.shape:
                name = self.cost.plugin.name
                raise InputError(f"{name}.invalid_targets must return true or false for each row.")
            why = f"{self.cost.plugin.name} needs a target that is {self.cost.traits.requirement}"
            refuse(self.target, block.y, invalid, block.index, why)

    def _check_trials(self, block: Block) -> None:
        assert self.trials is not None
        trials, share = block.side["trials"], block.y
        refuse(self.trials, trials, trials % 1 != 0, block.index, "trials are whole numbers")
        for at in np.flatnonzero((share < 0) | (share > 1))[:1]:
            what = f"{self.target!r} is {share[at]:.6g} times {self.trials!r}"
            why = "successes must be from 0 to the number of trials, and a share from 0 to 1"
            raise BadRowError(what, int(block.index[at]), why)


def _require_finite(block: Block, name: str, values: Array) -> None:
    if not math.isfinite(np.add.reduce(values)):
        refuse(name, values, np.isnan(values), block.index, about_missing(from_file=False))
        refuse(name, values, np.isinf(values), block.index, NOT_FINITE)


def guarded_rows(dataset: Dataset, cost: Cost) -> Rows:
    """The data set's rows, refusing the first that has a value which the fit cannot use."""
    source = dataset.source
    check = _RowCheck(
        dataset.encoding.features,
        dataset.target_name,
        dataset.weight_name,
        dataset.offset_name,
        dataset.counted,
        dataset.side_columns["trials"].name if dataset.trials else None,
        cost,
        None if source.whole is None else dataset.locate,
    )
    return Rows(source, source.width, source.cells + len(dataset.classes or ()), Guard(check))


def start_cost(
    cost: Cost, rows: Rows, dataset: Dataset, call: Call = Plugin.call
) -> tuple[Cost, dict[str, Parameter]]:
    """The cost with any parameters of its own at their starting values, and those parameters."""
    own: dict[str, Parameter] = {}
    if "cost_parameters" in cost.plugin:
        if cost.traits.target == "classes":
            raise InputError(
                f"{cost.plugin.name}: a cost with a z for each class takes no parameters."
            )
        block, classes = rows.sample(_PARAMETER_SAMPLE_ROWS), len(dataset.classes or ())
        offered = {"y": block.y, "weight": block.weight, "classes": classes}
        own = dict(call(cost.plugin, "cost_parameters", **offered))
        cost = cost.at({name: each.at(np.zeros(each.size))[0][()] for name, each in own.items()})
    shift, name = dataset.encoding.shift, cost.plugin.name
    if shift and shift.kind == "exposure" and _has_identity_link(cost, rows):
        raise InputError(
            f"An exposure needs a cost with a log link, such as poisson, not {name}. "
            "An offset is added as it is."
        )
    return cost, own


def _has_identity_link(cost: Cost, rows: Rows) -> bool:
    """Whether the loss is least where z equals the target. A user's cost may not declare a link."""
    if cost.traits.target != "number" or "inverse_link" in cost.plugin:
        return False
    block = rows.sample(64)
    y = np.full(len(block.y), 5.0)
    with np.errstate(all="ignore"):
        below, above = (cost(y + way, y, block.side)[1] for way in (-1, 1))
    return bool(((below < 0) & (above > 0)).any())
