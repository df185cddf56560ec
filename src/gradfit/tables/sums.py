"""Whether a row holds the sums or means of the rows beside it, and how likely that is by chance."""

import functools
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradfit.tables.table import Chunk

_NEARBY = 100
_TENS = 10.0 ** np.arange(13)[:, None]


class Rows:
    """A file's numbers in entries: one for each `single` row, and one for each run between.

    Attributes:
        starts: The first row of each entry.
        moments: Each entry's sums, counts of numbers, and sums of squares.
        values: Each entry's numbers, if it is one row.
    """

    def __init__(self, chunks: Iterable[Chunk], single: NDArray[Any]) -> None:
        def entries(chunk: Chunk) -> tuple[NDArray[Any], NDArray[Any]]:
            inside = single[slice(*single.searchsorted((chunk.start, chunk.stop)))]
            edges = sorted({chunk.start, *inside.tolist(), *(inside + 1).tolist(), chunk.stop})
            numbers = np.array(list(chunk.values.values()))
            numbers[~(present := np.abs(numbers) < 1e100)] = 0  # Squares must not overflow.
            cuts, terms = np.subtract(edges[:-1], chunk.start), (numbers, present, numbers**2)
            sums = [np.add.reduceat(term, cuts, 1) for term in terms]
            return np.diff(edges), np.transpose(sums, (2, 0, 1))

        lengths, self.moments = map(np.concatenate, zip(*map(entries, chunks), strict=True))
        self.starts, alone = lengths.cumsum() - lengths, lengths[:, None] == 1
        self.values = np.where(alone & (self.moments[:, 1] == 1), self.moments[:, 0], np.nan)

    def remove(self, entries: Collection[int]) -> None:
        self.moments[list(entries)] = 0
        vars(self).pop("_step", None)

    @functools.cached_property
    def _step(self) -> Any:
        """Each column's greatest common divisor. A large one makes chance matches likelier."""
        kept = (np.abs(self.values) < 1e11) & (self.moments[:, 1] > 0)
        return np.gcd.reduce(np.where(kept, self.values * 1e4, 0).round().astype(int)) / 1e4

    def chances(self, at: int, runs: NDArray[Any], sums: bool = True, means: bool = True) -> Any:
        """For each run of rows, the probability that entry `at` matches it by coincidence.

        `runs` holds their moments. It is infinity where the entry is not their sum or mean.
        """
        value, size = self.values[at], np.abs(self.values[at])
        place = (((value * _TENS).round() / _TENS == value) / _TENS).max(
            axis=0
        )  # of its last digit
        totals, counts, squares = runs.swapaxes(0, 1)
        exact, off = place / 2 + 1e-9 * size, np.abs(value - totals)
        # A total may have been added up before its rows were rounded.
        is_sum = sums & (off <= np.maximum(exact, np.minimum(0.005 * size, place * counts**0.5)))
        is_mean = means and np.abs(value - totals / counts) <= exact
        if not (agreeing := (is_sum | is_mean) & (counts > 0)).any():
            return np.full(len(runs), np.inf)
        resolution = np.maximum(np.maximum(place, self._step), 1e-9 * size)
        # If one row makes up most of a sum, only the remainder is evidence of a match.
        of_sum = np.maximum(resolution, 2 * off) / np.fmin(size, 2 * np.abs(size - squares**0.5))
        of_mean = resolution / (squares / counts - (totals / counts) ** 2) ** 0.5
        each = np.where(agreeing & (counts > 1), np.fmin(np.where(is_sum, of_sum, of_mean), 1), 1)
        # Columns are often proportional, so all but the best add at most a factor of 10.
        best = each.min(axis=1)
        chance = best * np.maximum(each.prod(axis=1) / best, 0.1)
        agree = agreeing.sum(axis=1)
        against = (np.isfinite(value) & (counts > 0)).sum(axis=1) - agree
        # Beside its sums, a total may have numbers that are neither, such as a year or a rate.
        as_sum = (is_sum & (each < 1)).any(axis=1) & ((agree + means > against) | (chance < 1e-5))
        return np.where(as_sum | (agree > 3 * against), chance, np.inf)

    def totals(
        self, marks: Collection[int], way: int, sums: Collection[int]
    ) -> tuple[dict[int, float], set[int]]:
        """The `marks` that are totals, with their chances, and the marks that they sum over.

        A total covers the rows back to another mark or to the table's edge. It comes after
        them if `way` is 1, and before them if it is -1.
        """
        running, ordered = self.moments[::way].cumsum(axis=0)[::way], sorted(marks)[::way]
        cuts, removed = np.zeros((len(marks) + 1, *running.shape[1:])), np.zeros(running.shape[1:])
        found, counted = dict[int, float](), set[int]()
        for done, at in enumerate(ordered):
            if done > _NEARBY + 4 * len(found):
                break
            firsts = [*range(done, max(done - _NEARBY, 0), -1), 0]
            runs = running[at] - self.moments[at] - removed - cuts[firsts]
            # Correct for multiple comparisons: each further run is one more test.
            tries = np.maximum(runs[:, 1].any(axis=1).cumsum(), 1)
            tries[-1] = min(tries[-1], _NEARBY)
            chances = self.chances(at, runs, at in sums) * tries
            if chances[best := int(chances.argmin())] <= 1:
                found[at], removed = chances[best], removed + self.moments[at]
                counted.update(ordered[firsts[best] : done])
            cuts[done + 1] = running[at] - removed
        return found, counted

    def unlabelled(self, way: int) -> set[int]:
        """Unlabelled entries that total successive groups from one end, beyond coincidence."""
        order = np.flatnonzero(self.moments[:, 0].any(axis=1))[::-way]
        if len(order) < 4:
            return set()
        running = self.moments[order].cumsum(axis=0)

        def group(at: int) -> tuple[float, int]:
            """The chance and length of the run of rows that follows entry `at` and sums to it."""
            for stop in (at + _NEARBY, None):
                runs = running[at + 1 : stop] - running[at]
                # Correct for trying every length, unless the run is the whole rest of the table.
                lengths = np.arange(1.0, len(runs) + 1)
                tries = np.where(lengths == len(order) - 1, 1 / lengths, lengths)
                chances = self.chances(order[at], runs, means=False) * tries
                if chances.min(initial=np.inf) < 1:
                    return chances.min(), int(chances.argmin()) + 1
            return 1, 0

        # A row that totals no group may be a grand total, but multiplies the chance by 10.
        marks, joint, at, of_repeat = list[int](), [1.0], 0, 0.1
        while at < len(order) - 1 and joint[-1] < 1e5:
            chance, length = group(at)
            # In a series, such as doublings, the rows that are added up are sums themselves.
            inner = [group(row) for row in range(at + 1, at + 1 + min(length, 2))]
            if any(c < 0.05 or n >= length - 1 for c, n in inner if n):
                length = 0
            # A group of one repeats its total. Data repeats too, so only the first is evidence.
            if np.array_equal(*self.moments[order[at : at + 2]]):
                chance, length, of_repeat = of_repeat, 1, 1.0
            marks.append(order[at])
            joint.append(max(joint[-1] * (chance if length else 10), 1e-30))
            at += length + 1
        if joint[-1] < 2e-3 or (min(joint) < 1e-6 and (np.diff(joint) < 0).sum() > 2):
            return set(self.totals([*marks, *order[at : at + 1]], way, set(marks))[0])
        of_means = self.chances(order[0], running[-1:] - running[0], sums=False)[0]
        return {order[0]} if of_means < 1e-5 else set()
