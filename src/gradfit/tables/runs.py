"""Comparing marked rows with the runs of unmarked rows around them."""

from typing import Any, NamedTuple, Self

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit.tables.spool import SpooledTable

# Printed totals are often sums of more digits than the rows show.
ROUNDING = 0.005
_MOST_COLUMNS = 32
_MOST_NESTED_RUNS = 200


class Agreement(NamedTuple):
    """How each marked row's numbers compare with the sums and means of a run.

    Attributes:
        rows: The length of the run.
        telling: How many agree, where the run's own values would not.
        against: How many are neither the sum nor the mean.
        chance: Roughly how likely a row of data is to agree as closely.
    """

    rows: NDArray[Any]
    telling: NDArray[Any]
    against: NDArray[Any]
    chance: NDArray[Any]

    @property
    def holds(self) -> NDArray[np.bool_]:
        return np.asarray((self.rows > 0) & (self.against <= self.telling))


@attrs.frozen(eq=False)
class Runs:
    """Marked rows cut a file into runs. Mark `k` lies between cuts `k` and `k + 2`.

    Attributes:
        values: Each marked row's numbers.
        units: The last decimal place that each of those shows.
        moments: Each column's count, sum and sum of squares over the unmarked rows before each cut.
    """

    values: NDArray[Any]
    units: NDArray[Any]
    moments: NDArray[Any]

    @classmethod
    def between(cls, table: SpooledTable, blocks: range, marks: NDArray[Any]) -> Self:
        columns = [column for column in table.columns if column.kind == "number"][:_MOST_COLUMNS]
        values = np.empty((len(marks), len(columns)))
        moments = np.zeros((3, len(marks) + 2, len(columns)))
        for block in blocks:
            start, stop = table.bounds[block : block + 2]
            inside = slice(*np.searchsorted(marks, (start, stop)))
            cuts = np.searchsorted(marks, np.arange(start, stop)) + 1
            for at, column in enumerate(columns):
                cells = table.values(column, block, block + 1)
                values[inside, at] = cells[marks[inside] - start]
                cells[marks[inside] - start] = np.nan
                present = np.isfinite(cells)
                for power, sums in enumerate(moments):
                    sums[:, at] += np.bincount(cuts[present], cells[present] ** power, len(sums))
        units = np.zeros_like(values)
        for places in range(12, -1, -1):
            units[values.round(places) == values] = 10.0**-places
        return cls(values, units, moments.cumsum(axis=1))

    def beside(self, above: bool, may_average: NDArray[np.bool_]) -> Agreement:
        """Each mark against the run just above it, or just below."""
        marks = np.arange(len(self.values))
        return self._compare(marks, marks + (0 if above else 2), may_average)

    def spans_several(self, mark: int, above: bool, may_average: bool) -> bool:
        """Whether it sums up several runs, as a grand total does."""
        last = len(self.values) + 1
        reach = np.arange(1, _MOST_NESTED_RUNS + 1)
        cuts = np.append(mark - reach, 0) if above else np.append(mark + 2 + reach, last)
        cuts = np.unique(cuts.clip(0, last))
        return bool(self._compare(np.full(len(cuts), mark), cuts, may_average).holds.any())

    def _compare(self, marks: NDArray[Any], cuts: NDArray[Any], may_average: Any) -> Agreement:
        low, high = np.minimum(cuts, marks + 1), np.maximum(cuts, marks + 1)
        count, total, squares = self.moments[:, high] - self.moments[:, low]
        values, units = self.values[marks], self.units[marks]
        mean, size = total / count, np.abs(values)
        # How far the run's own values lie from the marked one.
        spread = np.sqrt(np.maximum(squares / count - 2 * values * mean + values**2, 0))
        slack = np.maximum(units / 2, np.minimum(ROUNDING * size, spread / 100)) + 1e-9 * size
        off_sum, off_mean = np.abs(values - total), np.abs(values - mean)
        error = np.minimum(off_sum, off_mean)
        agrees = error <= slack
        chance = np.maximum(np.maximum(units, 2 * error), 1e-4 * size) / spread
        # A row of totals may average its prices, but only its sums speak for it.
        telling = agrees & (chance < 1) & ((off_sum <= slack) | np.reshape(may_average, (-1, 1)))
        return Agreement(
            count.max(axis=1, initial=0),
            telling.sum(axis=1),
            (np.isfinite(values) & (count > 0) & ~agrees).sum(axis=1),
            np.where(telling, chance, 1).prod(axis=1),
        )
