"""Holding rows out of a fit, with their clusters kept whole."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import attrs
import numpy as np

from gradfit.core.blocks import Block
from gradfit.core.matrix import Positions
from gradfit.core.plugin import Plugin
from gradfit.core.rows import Rows
from gradfit.terms import Dataset


def split_rows(
    holder: Plugin, rows: Rows, dataset: Dataset, intercept: bool, notes: list[str]
) -> tuple[Rows, Rows]:
    """The rows to fit, and those that the plugin holds out."""

    def sides(clusters: Positions | None, kept: Positions | None = None) -> tuple[Rows, Rows]:
        training, held = (
            rows.where(_SplitMask(holder, side, clusters, kept)) for side in (False, True)
        )
        return training, held

    def split(clusters: Positions | None) -> tuple[Rows, Rows]:
        training, held = sides(clusters)
        lost = _rows_of_unseen_levels(dataset, training, held, intercept)
        return sides(clusters, lost) if 0 < len(lost) < held.count else (training, held)

    if dataset.clusters:
        clusters, firsts = cluster_numbers(rows)
        held = _SplitMask(holder, True, None)(np.arange(len(firsts)))
        levels = [feature.category for feature in dataset.encoding.features]
        if held.any() and not held.all() and not mostly_unseen(levels, [sides(clusters)]):
            return split(clusters)
        notes.append(
            "Rows were held out singly, since the clusters are too few or have levels of their own."
        )
    return split(None)


def _rows_of_unseen_levels(
    dataset: Dataset, training: Rows, held: Rows, intercept: bool
) -> Positions:
    """Held-out rows whose level is in no training row and has no intercept to fall back on."""
    from gradfit.terms.model_matrix import codes_of, spans_of

    def codes(span: Positions, block: Block) -> list[tuple[Positions, Positions]]:
        return [(block.numbers, codes_of(block.matrix, span))]

    inputs, lost = dataset.encoding.inputs, [np.empty(0, np.intp)]
    for column, span in zip(inputs, spans_of(inputs), strict=True):
        if column.absorbed or (column.levels and not intercept):
            listed = functools.partial(codes, span)
            seen = np.concatenate([np.unique(own) for _, own in training.sweep(listed)])
            lost += [numbers[~np.isin(own, seen)] for numbers, own in held.sweep(listed)]
    return np.unique(np.concatenate(lost))


def mostly_unseen(categories: Sequence[str | None], splits: Iterable[Sequence[Rows]]) -> bool:
    """Whether most held-out rows are in levels that their training rows lack.

    `categories` names the category of each column that is to be counted.
    """
    names, excess = np.array(categories, object), 0.0
    for training, held in splits if any(categories) else ():
        unseen = 0.0
        for name in filter(None, dict.fromkeys(categories)):
            seen, shares = (side.moments.mean[names == name] for side in (training, held))
            lacks_baseline = seen.sum() > 1 - 1e-9
            unseen += shares[seen == 0].sum() + lacks_baseline * (1 - shares.sum())
        excess += (min(unseen, 1.0) - 0.5) * held.total_weight
    return excess > 0


def cluster_numbers(rows: Rows) -> tuple[Positions, Positions]:
    """The cluster of each row number, and each cluster's first row, by which they are numbered.

    Codes depend on how the rows are stored, and a cluster's first row does not.
    """
    listed = rows.sweep(lambda block: [(block.numbers, block.side["cluster"])])
    numbers, codes = map(np.concatenate, zip(*listed, strict=True))
    _, first, places = np.unique(codes, return_index=True, return_inverse=True)
    clusters = np.zeros(rows.source.count, np.intp)
    clusters[numbers] = first.argsort().argsort()[places]
    return clusters, numbers[np.sort(first)]


@attrs.frozen(eq=False)
class _SplitMask:
    holder: Plugin
    held: bool
    clusters: Positions | None
    kept: Positions | None = None

    def __call__(self, index: Any) -> Any:
        units = index if self.clusters is None else self.clusters[index].astype(np.int64)
        held = np.asarray(self.holder.call("hold_out", index=units), dtype=bool)
        return (held if self.kept is None else held & ~np.isin(index, self.kept)) == self.held
