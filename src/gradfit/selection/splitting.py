"""Splits of the rows into folds, which are the same wherever the rows are stored."""

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit.core.blocks import Block
from gradfit.core.errors import InputError
from gradfit.core.rows import Rows
from gradfit.core.values import Array
from gradfit.fitting.holding import cluster_numbers
from gradfit.inference.fitted import row_counts

Numbers = NDArray[np.int64]
# Maps row numbers to each row's share in a set: 0 or 1, or a fraction for a row with a count.
Shares = Callable[[Numbers], Array]

# A class of up to this many rows is split exactly. Random draws balance a larger one to about 2%.
DEALT_ROWS = 20_000
# A training or held-out set up to this size is copied once: filtering each pass doubles the time.
GATHERED_CELLS = 6_000_000


class Fold(NamedTuple):
    """The rows to fit, and those to score."""

    training: Shares
    held: Shares

    def trains_on(self, numbers: Numbers) -> NDArray[np.bool_]:
        return self.training(numbers) > 0


def rows_of(rows: Rows, side: Shares) -> Rows:
    """A fold's training rows, or its held-out rows."""
    source, picked = rows.source, rows.where(functools.partial(_mask_if_whole, side))
    most = GATHERED_CELLS // (source.cells + 3)
    if source.whole is None or source.count > 10 * most:
        block = picked.sample(source.count) if picked.count <= most else None
    else:
        share = _mask_if_whole(side, np.arange(source.count))
        at, picked = np.flatnonzero(share), rows.where(share.take)
        block = (rows if share.dtype == bool else picked).take(at) if len(at) <= most else None
    if block is None or not len(block.y):
        return picked
    return attrs.evolve(Rows.of(block._replace(index=range(len(block.y)))), cells=rows.cells)


def _mask_if_whole(side: Shares, numbers: Numbers) -> NDArray[np.bool_] | Array:
    """The shares, as a mask if all are 0 or 1: rows without weights are quicker to fit."""
    share = side(numbers)
    return share if ((share > 0) & (share < 1)).any() else share > 0


def _random_fold(assigned: Numbers, shares: Array, span: tuple[float, float], seed: int) -> Fold:
    """Hold out these `shares` of the `assigned` rows, and other rows whose hash is in `span`."""

    def held(numbers: Numbers) -> Array:
        if np.array_equal(numbers, assigned):
            return shares
        draw = _uniform(numbers, seed)
        share = ((span[0] <= draw) & (draw < span[1])).astype(np.float64)
        if len(assigned):
            at = np.minimum(np.searchsorted(assigned, numbers), len(assigned) - 1)
            share = np.where(assigned[at] == numbers, shares[at], share)
        return share

    return Fold(lambda numbers: 1 - held(numbers), held)


def _uniform(numbers: Numbers, seed: int) -> Array:
    """SplitMix64's output at these positions, scaled to [0, 1)."""
    start = np.random.SeedSequence(seed).generate_state(1, np.uint64)
    bits = start + numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray((bits >> np.uint64(11)) / 2.0**53)


def random_folds(
    rows: Rows, *, classes: int, counted: bool, folds: int, holdout: float | None, seed: int
) -> tuple[list[Fold], list[int]]:
    """The folds, and the classes that are never held out because they have only one row.

    `classes` is 1 for a target without any. A `holdout` share gives one fold.
    """
    sizes = rows.sweep(lambda block: np.bincount(_labels(classes, block), minlength=classes))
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
            quotas = [_held_count(total, holdout)]
        else:  # each class goes on where the last left off, to keep the folds' sizes even
            quotas = [total // folds + ((k - turn) % folds < total % folds) for k in range(folds)]
        held[:, own], turn = _draw_quotas(random, units[own].astype(np.int64), quotas), turn + total
    spans = zip(held / units, itertools.pairwise(edges), strict=True)
    made = [_random_fold(numbers, shares, span, seed) for shares, span in spans]
    return made, np.flatnonzero(totals == 1).tolist()


def cluster_folds(rows: Rows, *, folds: int, holdout: float | None, seed: int) -> list[Fold]:
    """Random folds that keep each cluster whole, and hold equally many of them."""
    clusters, firsts = cluster_numbers(rows)
    if len(firsts) < (needed := 2 if holdout else folds):
        raise InputError(f"There are too few clusters to split: {needed} or more are needed.")
    order = _uniform(firsts, seed).argsort().argsort()
    parts = order >= _held_count(len(order), holdout) if holdout else order % folds
    return _by_part(parts.astype(np.int16)[clusters], np.not_equal, range(1 if holdout else folds))


def forward_folds(rows: Rows, *, folds: int, holdout: float | None) -> list[Fold]:
    """Consecutive parts of the rows, each but the first scored by a fit to all that precede it."""
    numbers = np.concatenate(rows.sweep(lambda block: [block.numbers]))
    count, last = len(numbers), 1 if holdout else folds
    if count <= last:
        raise InputError(f"There are too few rows to split: {last + 1} or more are needed.")
    size = _held_count(count, holdout) if holdout else count // (folds + 1)
    # The first part, which is never scored, takes the rows that are left over.
    parts = np.zeros(rows.source.count, np.int16)
    parts[numbers] = (last - np.arange(count)[::-1] // size).clip(0)
    return _by_part(parts, np.less, range(1, last + 1))


def _held_count(total: int, holdout: float) -> int:
    return min(max(round(total * holdout), 1), total - 1)


def _by_part(parts: NDArray[Any], trains: np.ufunc, held: range) -> list[Fold]:
    """A fold for each `held` part, which trains on the parts for which `trains(part, held)`."""

    def side(test: np.ufunc, part: int) -> Shares:
        return lambda numbers: np.asarray(test(parts[numbers], part), float)

    return [Fold(side(trains, part), side(np.equal, part)) for part in held]


def _draw_quotas(random: np.random.Generator, left: Numbers, quotas: list[int]) -> list[Numbers]:
    """Draw each quota without replacement, from rows that are each `left` times repeated."""
    drawn, total = [], int(left.sum())
    exact = total < 10**9  # numpy's limit; past it, binomial draws are balanced enough
    for quota in quotas:
        if exact:
            drawn.append(random.multivariate_hypergeometric(left, quota))
        else:
            drawn.append(random.binomial(left, quota / total))
        left, total = left - drawn[-1], total - quota
    return drawn


def _labels(classes: int, block: Block) -> Numbers:
    return block.y.astype(np.int64) if classes > 1 else np.zeros(len(block.y), dtype=np.int64)


def _list_rows(
    small: NDArray[np.bool_], counted: bool, block: Block
) -> list[tuple[Numbers, Numbers, Array]]:
    labels = _labels(len(small), block)
    counts = row_counts(block, counted)
    units = np.ones(len(labels)) if counts is None else np.rint(counts)
    listed = small[labels]
    return [(block.numbers[listed], labels[listed], units[listed])]
