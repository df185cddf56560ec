"""Comparing marked rows with the runs of unmarked rows around them."""

from typing import Any, NamedTuple, Self

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit.tables.labels import Label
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
        outsized: Whether one of them is well beyond each of the run's, as a sum would be.
    """

    rows: NDArray[Any]
    telling: NDArray[Any]
    against: NDArray[Any]
    chance: NDArray[Any]
    outsized: NDArray[Any]

    @property
    def holds(self) -> NDArray[np.bool_]:
        return np.asarray((self.rows > 0) & (self.against <= self.telling))


@attrs.frozen(eq=False)
class Runs:
    """Marked rows cut a file into runs. Mark `k` lies between cuts `k` and `k + 2`.

    Attributes:
        values: Each marked row's numbers.
        units: The last decimal place that each of those shows.
        moments: Each column's sums of powers 0 to 3 over the unmarked rows before each cut.
        steps: What each column's numbers are multiples of. Coarse ones agree easily.
    """

    values: NDArray[Any]
    units: NDArray[Any]
    moments: NDArray[Any]
    steps: NDArray[Any]

    @classmethod
    def between(cls, table: SpooledTable, blocks: range, marks: NDArray[Any]) -> Self:
        columns = [column for column in table.columns if column.kind == "number"][:_MOST_COLUMNS]
        values = np.empty((len(marks), len(columns)))
        moments = np.zeros((4, len(marks) + 2, len(columns)))
        for block in blocks:
            start, stop = table.bounds[block : block + 2]
            inside = slice(*np.searchsorted(marks, (start, stop)))
            starts = np.append(0, marks[inside] - start)
            for at, column in enumerate(columns):
                cells = table.values(column, block, block + 1)
                values[inside, at] = cells[marks[inside] - start]
                cells[marks[inside] - start] = np.nan
                present = np.isfinite(cells)
                powers, cells = present.astype(float), np.where(present, cells, 0)
                for sums in moments[:, inside.start + 1 : inside.stop + 2, at]:
                    sums += np.add.reduceat(powers, starts)
                    powers *= cells
        units = np.zeros_like(values)
        for places in range(12, -1, -1):
            units[values.round(places) == values] = 10.0**-places
        samples = (table.values(column, blocks[0], blocks[0] + 1) for column in columns)
        steps = [_step(np.append(*pair)) for pair in zip(values.T, samples, strict=True)]
        return cls(values, units, moments.cumsum(axis=1), np.array(steps))

    def beside(self, above: bool, labels: NDArray[Any]) -> Agreement:
        """Each mark against the run just above it, or just below."""
        marks = np.arange(len(self.values))
        return self._compare(marks, marks + (0 if above else 2), labels)

    def spans_several(self, mark: int, above: bool, label: int) -> bool:
        """Whether it sums up several runs, as a grand total does."""
        last = len(self.values) + 1
        reach = np.arange(1, _MOST_NESTED_RUNS + 1)
        cuts = np.append(mark - reach, 0) if above else np.append(mark + 2 + reach, last)
        cuts = np.unique(cuts.clip(0, last))
        return bool(self._compare(np.full(len(cuts), mark), cuts, label).holds.any())

    def _compare(self, marks: NDArray[Any], cuts: NDArray[Any], labels: Any) -> Agreement:
        low, high = np.minimum(cuts, marks + 1), np.maximum(cuts, marks + 1)
        count, total, squares, cubes = self.moments[:, high] - self.moments[:, low]
        values, units = self.values[marks], self.units[marks]
        mean, size = total / count, np.abs(values)
        # How far the run's own values lie from the marked one.
        spread = np.sqrt(np.maximum(squares / count - 2 * values * mean + values**2, 0))
        slack = np.maximum(units / 2, np.minimum(ROUNDING * size, spread / 100)) + 1e-9 * size
        off_sum, off_mean = np.abs(values - total), np.abs(values - mean)
        error = np.minimum(off_sum, off_mean)
        agrees = error <= slack
        chance = np.maximum(np.maximum(units, 2 * error), 1e-4 * size) / spread
        chance = np.maximum(chance, self.steps / spread)
        # The settings of an experiment lie evenly about their mean, which is one of them.
        skew = cubes / count - 3 * mean * squares / count + 2 * mean**3
        designed = (count > 3) & (np.abs(skew) < 1e-6 * spread**3) & (off_mean <= 1e-9 * size)
        # A row of totals may average its prices, but only its sums speak for it.
        sums, means = (np.reshape(labels, (-1, 1)) & int(k) > 0 for k in (Label.SUM, Label.MEAN))
        speaks = (sums & (off_sum <= slack)) | (means & (off_mean <= slack) & ~designed)
        telling = speaks & (chance < 1)
        return Agreement(
            count.max(axis=1, initial=0),
            telling.sum(axis=1),
            (np.isfinite(values) & (count > 0) & ~agrees).sum(axis=1),
            np.where(telling, chance, 1).prod(axis=1),
            ((count > 1) & (values**2 > squares)).any(axis=1),
        )


def _step(values: NDArray[Any]) -> float:
    """What they are all multiples of, as takings are of a price. If nothing, next to 0."""
    scaled = values[np.abs(values) < 1e11] * 1e4
    return float(np.gcd.reduce(scaled.round().astype(np.int64))) / 1e4
