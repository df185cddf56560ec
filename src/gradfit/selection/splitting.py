"""Seeded, stratified splits of the rows, which are the same wherever the rows are stored."""

import functools
import itertools
from collections.abc import Callable, Iterable
from typing import TypeVar

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit.core.blocks import ArraySource, Block, Source
from gradfit.core.errors import InputError
from gradfit.core.rows import Rows
from gradfit.core.values import Array
from gradfit.terms import Dataset

T = TypeVar("T")
Numbers = NDArray[np.int64]

# A class with up to this many rows is dealt out exactly. Chance balances a larger one to about 2%.
DEALT_ROWS = 20_000
# Up to this size, a side is copied once: picking its rows on every pass doubles the time.
GATHERED_CELLS = 6_000_000


@attrs.frozen(eq=False)
class Fold:
    """The share of each row that is held out: all or none, unless the row stands for many.

    Attributes:
        dealt: The sorted numbers of the rows whose `shares` are listed.
        span: Any other row is held out if a hash of its number, from 0 to 1, lies in here.
    """

    dealt: Numbers
    shares: Array
    span: tuple[float, float]
    seed: int
    counted: bool

    def held(self, numbers: Numbers) -> Array:
        draw = _uniform(numbers, self.seed)
        share = ((self.span[0] <= draw) & (draw < self.span[1])).astype(np.float64)
        if len(self.dealt):
            at = np.minimum(np.searchsorted(self.dealt, numbers), len(self.dealt) - 1)
            share = np.where(self.dealt[at] == numbers, self.shares[at], share)
        return share

    def trains_on(self, numbers: Numbers) -> NDArray[np.bool_]:
        return self.held(numbers) < 1

    def sides(self, dataset: Dataset) -> tuple[Dataset, Dataset]:
        """The rows to fit and those to score, both encoded with what the first alone teach."""
        dataset = dataset.learnt_from(self.trains_on)
        training, held_out = (
            attrs.evolve(dataset, source=_gathered(_Side(dataset.source, self, held)))
            for held in (False, True)
        )
        return training, held_out


class _Side(Source):
    """A source in which the other side of a fold has no weight."""

    def __init__(self, source: Source, fold: Fold, held: bool) -> None:
        self.source, self.fold, self.held, self.weighted = source, fold, held, True
        self.count, self.width, self.cells = source.count, source.width, source.cells
        self.whole = source.whole and _reweighted(fold, held, source.whole)

    def map_partitions(self, work: Callable[[Block], T]) -> Iterable[T]:
        return self.source.map_partitions(functools.partial(_work_on, self.fold, self.held, work))


def _gathered(side: _Side) -> Source:
    rows = Rows(side, side.width)
    if rows.count * (side.cells + 3) > GATHERED_CELLS:
        return side
    block = rows.sample(rows.count)
    weight = None if np.all(block.weight == 1) else block.weight
    return ArraySource(block._replace(weight=weight, index=range(len(block.y))))


def _reweighted(fold: Fold, held: bool, block: Block) -> Block:
    share = fold.held(block.numbers)
    share = share if held else 1 - share
    weight = share if block.weight is None else share * block.weight
    return block._replace(weight=np.round(weight) if fold.counted else weight)


def _work_on(fold: Fold, held: bool, work: Callable[[Block], T], block: Block) -> T:
    return work(_reweighted(fold, held, block))


def _uniform(numbers: Numbers, seed: int) -> Array:
    """SplitMix64's output at these positions, scaled to [0, 1)."""
    start = np.random.SeedSequence(seed).generate_state(1, np.uint64)
    bits = start + numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray((bits >> np.uint64(11)) / 2.0**53)


def split(
    rows: Rows, *, classes: int, counted: bool, folds: int, holdout: float | None, seed: int
) -> tuple[list[Fold], list[int]]:
    """The folds, and the classes that are never held out because they have only one row.

    `classes` is 1 for a target without any. A `holdout` share gives one fold.
    """
    sizes = rows.sweep(functools.partial(_class_sizes, classes))
    small = (sizes <= DEALT_ROWS) | counted
    parts = rows.sweep(functools.partial(_list_rows, small, counted))
    numbers, labels, units = (np.concatenate(part) for part in zip(*parts, strict=True))
    totals = np.where(small, np.bincount(labels, units, classes), sizes).astype(np.int64)
    if totals[totals > 1].sum() < (needed := 2 if holdout else folds):
        raise InputError(f"There are too few rows to split: {needed} or more are needed.")

    edges = [0.0, holdout] if holdout else np.linspace(0, 1, folds + 1).tolist()
    random, held, turn = np.random.default_rng(seed), np.zeros((len(edges) - 1, len(units))), 0
    for label in np.flatnonzero(small & (totals > 1)):
        total, own = int(totals[label]), labels == label
        if holdout:
            quotas = [min(max(round(total * holdout), 1), total - 1)]
        else:  # each class goes on where the last left off, to keep the folds' sizes even
            quotas = [total // folds + ((k - turn) % folds < total % folds) for k in range(folds)]
        held[:, own], turn = _deal(random, units[own].astype(np.int64), quotas), turn + total
    spans = itertools.pairwise(edges)
    made = [
        Fold(numbers, part / units, span, seed, counted)
        for part, span in zip(held, spans, strict=True)
    ]
    return made, np.flatnonzero(totals == 1).tolist()


def _deal(random: np.random.Generator, left: Numbers, quotas: list[int]) -> list[Numbers]:
    """Draw each quota without replacement, from rows that are each `left` times repeated."""
    drawn, total = [], int(left.sum())
    exact = total < 10**9  # numpy's limit; past it, chance is balance enough
    for quota in quotas:
        if exact:
            drawn.append(random.multivariate_hypergeometric(left, quota))
        else:
            drawn.append(random.binomial(left, quota / total))
        left, total = left - drawn[-1], total - quota
    return drawn


def _labels(classes: int, block: Block) -> Numbers:
    return block.y.astype(np.int64) if classes > 1 else np.zeros(len(block.y), dtype=np.int64)


def _class_sizes(classes: int, block: Block) -> Numbers:
    return np.bincount(_labels(classes, block), minlength=classes)


def _list_rows(
    small: NDArray[np.bool_], counted: bool, block: Block
) -> list[tuple[Numbers, Numbers, Array]]:
    labels = _labels(len(small), block)
    units = block.weight if counted and block.weight is not None else np.ones(len(labels))
    listed = small[labels]
    return [(block.numbers[listed], labels[listed], units[listed])]
