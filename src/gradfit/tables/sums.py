"""Whether a row's numbers are the sums or means of the rows beside it, and how surely."""

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple, Self

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit.tables.table import Chunk

# The chances of a coincidence below which unlabelled rows add up: all of a table, and part of it.
_THROUGHOUT, _IN_PART = 2e-3, 1e-6
_NEARBY = 100
_PATIENCE = 40


class Match(NamedTuple):
    """The rows from and up to which a total runs, and how likely data is to agree as well."""

    span: tuple[int, int]
    chance: float
    is_sum: bool


class _Agreement(NamedTuple):
    """For each run and column: whether the value is its sum or its mean, and the chance of that."""

    is_sum: NDArray[Any]
    is_mean: NDArray[Any]
    chance: NDArray[Any]
    against: NDArray[Any]


@attrs.frozen(eq=False)
class Rows:
    """A file's numbers. Rows that cannot be totals are merged, so that any file fits in memory.

    Attributes:
        starts: The first row of each entry.
        values: Each entry's numbers, if it is one row.
        moments: Each entry's sums, counts of numbers, and sums of squares.
        places: The last decimal place that each value shows.
        steps: What each column's numbers are multiples of. Coarse ones agree easily.
    """

    starts: NDArray[Any]
    values: NDArray[Any]
    moments: NDArray[Any]
    places: NDArray[Any]
    steps: NDArray[Any]

    @classmethod
    def of(cls, chunks: Iterable[Chunk], single: NDArray[Any]) -> Self:
        starts, parts, stop = [], [], 0
        for chunk in chunks:
            inside = single[slice(*single.searchsorted((chunk.start, stop := chunk.stop)))]
            cuts = np.unique([chunk.start, *inside, *inside[inside + 1 < stop] + 1])
            numbers = np.array(list(chunk.values.values()))
            present = np.isfinite(numbers)
            numbers[~present] = 0
            terms = (numbers, present, numbers**2)
            sums = [np.add.reduceat(term, cuts - chunk.start, 1, float) for term in terms]
            starts.append(cuts)
            parts.append(np.transpose(sums, (2, 0, 1)))
        first, moments = np.concatenate(starts), np.concatenate(parts)
        alone = np.diff(first, append=stop)[:, None] == 1
        values = np.where(alone & (moments[:, 1] == 1), moments[:, 0], np.nan)
        places = np.zeros_like(values)
        for digits in range(12, -1, -1):
            places[values.round(digits) == values] = 10.0**-digits
        scaled = np.where(np.abs(values) < 1e11, values * 1e4, 0).round().astype(np.int64)
        return cls(first, values, moments, places, np.gcd.reduce(scaled) / 1e4)

    def without(self, rows: Collection[int]) -> Self:
        moments = self.moments.copy()
        moments[self.starts.searchsorted(list(rows))] = 0
        return attrs.evolve(self, moments=moments)

    def ends(self) -> list[int]:
        filled = self.starts[self.moments[:, 1].any(axis=1)]
        return [*filled[:1].tolist(), *filled[-1:].tolist()]

    def are_outsized(self, rows: list[int], labelled: Collection[int]) -> bool:
        """Whether each has a number larger than any on a row with no label."""
        sizes = np.nan_to_num(np.abs(self.values))
        others = sizes[~np.isin(self.starts, list(labelled))].max(axis=0, initial=0)
        return bool((sizes[self.starts.searchsorted(rows)] > others).any(axis=1).all())

    def whole(self, row: int) -> float:
        """The chance of a row's agreeing as it does with all the rows that are left."""
        at = int(self.starts.searchsorted(row))
        return float(self._labelled(at, self.moments.sum(axis=0, keepdims=True), True)[0][0])

    def _compare(self, at: int, runs: NDArray[Any]) -> _Agreement:
        value, place = self.values[at], self.places[at]
        totals, counts, squares = runs.swapaxes(0, 1)
        spread = np.sqrt(np.maximum(squares / counts - (totals / counts) ** 2, 0))
        size = np.abs(value)
        exact = place / 2 + 1e-9 * size
        # A total may have been added up before its rows were rounded.
        slack = np.maximum(exact, np.minimum(0.005 * size, place * np.sqrt(counts)))
        off_sum, off_mean = np.abs(value - totals), np.abs(value - totals / counts)
        is_sum, is_mean = (off_sum <= slack) & (counts > 0), off_mean <= exact
        grain = np.maximum(np.maximum(place, self.steps), 1e-9 * size)
        chance = np.where(is_sum, np.maximum(grain, 2 * off_sum) / size, grain / spread)
        chance = np.where((is_sum | is_mean) & (counts > 1), np.fmin(chance, 1), 1)
        against = np.isfinite(value) & (counts > 0) & ~is_sum & ~is_mean
        return _Agreement(is_sum, is_mean, chance, against.sum(axis=1))

    def _labelled(self, at: int, runs: NDArray[Any], says_sum: bool) -> tuple[Any, Any]:
        """For each run the chance, which is infinite if it does not add up, and if it is a sum."""
        is_sum, is_mean, chance, against = self._compare(at, runs)
        agreeing = (is_sum | is_mean).sum(axis=1)
        # Beside its sums, a total may have numbers that are neither, such as a year or a rate.
        summed = (is_sum & (chance < 1)).any(axis=1) & says_sum
        strong = np.where(is_sum, chance, 1).prod(axis=1) < _IN_PART
        holds = np.where(summed, (agreeing >= against) | strong, is_mean.sum(axis=1) > 3 * against)
        return np.where(holds, chance.prod(axis=1), np.inf), summed

    def matches(self, marks: list[int], below: bool, sums: Collection[int]) -> dict[int, Match]:
        """The marked rows that add up a run from an earlier mark or the end, less other totals."""
        way = 1 if below else -1
        running = self.moments[::way].cumsum(axis=0)[::way]
        cuts, removed = np.zeros((len(marks) + 1, *running.shape[1:])), np.zeros(running.shape[1:])
        edges, found = [-1 if below else self.starts[-1] + 1, *marks[::way]], dict[int, Match]()
        for done, row in enumerate(marks[::way]):
            if done > _PATIENCE and 4 * len(found) < done:
                break
            at = int(self.starts.searchsorted(row))
            for first in sorted({max(done - _NEARBY, 0), 0}, reverse=True):
                runs = running[at] - self.moments[at] - removed - cuts[first : done + 1][::-1]
                chances, summed = self._labelled(at, runs, row in sums)
                # Each further run is one more try, and a run of one row shows nothing.
                chances = chances * np.maximum(runs[:, 1].any(axis=1).cumsum(), 1)
                if chances[best := int(chances.argmin())] <= 1:
                    low, high = sorted((edges[done - best], row))
                    found[row] = Match((low + 1, high), chances[best], bool(summed[best]))
                    removed = removed + self.moments[at]
                    break
            cuts[done + 1] = running[at] - removed
        return found

    def unlabelled(self) -> tuple[set[int], bool]:
        """Rows that add up group after group from one end, and whether they reach the other."""
        order = np.flatnonzero(self.moments[:, 0].any(axis=1))
        for entries in (order[::-1], order) if len(order) > 3 else ():
            heads, complete = self._groups(entries)
            if heads:
                return set(self.starts[heads].tolist()), complete
            rest = self.moments.sum(axis=0, keepdims=True) - self.moments[entries[0]]
            _, is_mean, chance, against = self._compare(entries[0], rest)
            if not against[0] and chance[is_mean].min(initial=1) < 10 * _IN_PART:
                return {int(self.starts[entries[0]])}, True
        return set(), True

    def _groups(self, entries: NDArray[Any]) -> tuple[list[int], bool]:
        running = self.moments[entries].cumsum(axis=0)

        def run(at: int, depths: tuple[int, ...] = (1, 2, 3)) -> tuple[float, int, int] | None:
            """The chance, length and depth of the run after an entry that adds up to it.

            A run that holds subtotals of its own adds up to twice as much: its depth is 2.
            """
            found = []
            for stop in sorted({min(at + _NEARBY, len(entries)), len(entries)}):
                # One row that is nearly the whole of a sum leaves little to be matched.
                largest = np.fmax.accumulate(np.abs(self.values[entries[at + 1 : stop]]))
                shares = np.abs(1 - largest / np.abs(self.values[entries[at]]))
                for depth in depths:
                    runs = (running[at + 1 : stop] - running[at]) / [[depth], [1], [1]]
                    is_sum, _, chances, against = self._compare(entries[at], runs)
                    sums, lengths = is_sum.sum(axis=1), np.arange(1, len(runs) + 1)
                    # Columns are often in proportion, so only the best counts in full.
                    chances = np.where(is_sum, np.fmin(chances / np.fmin(shares, 1), 1), 1)
                    chance = chances.min(axis=1) * np.where((chances < 0.1).sum(axis=1) > 1, 0.1, 1)
                    # Any length might have done, unless it is exactly the rest of the table.
                    chance *= np.where(lengths == len(entries) - 1, 1 / lengths, lengths)
                    fits = (sums > against) & (lengths >= 2 * depth - 1)
                    found += [(min(chance[n], 1), n + 1, depth) for n in np.flatnonzero(fits)[:9]]
                if found:
                    break
            return min(found, default=None)

        heads, chances, at = list[int](), list[float](), 0
        while at < len(entries) - 1 and len(heads) < _PATIENCE + 4 * len(chances):
            if not (group := run(at)):
                break
            chance, length, depth = group
            inner = run(at + 1, (1,)) if at + 2 < len(entries) else None
            inner_length = inner[1] if inner and inner[0] < 1 else 0
            if depth == 1 and length > 1 and inner_length in (length - 1, length):
                break  # In a series, such as doublings, the next row adds up in the same way.
            heads.append(entries[at])
            if depth == 1 and chance < 1:
                chances.append(chance)
            at += 1 if depth > 1 or (length == 1 and inner_length) else length + 1
        complete, chance = at >= len(entries) - 1, float(np.prod(chances))
        sure = chance < _THROUGHOUT if complete else len(chances) > 2 and chance < _IN_PART
        return heads if sure else [], complete
