"""The area under the ROC curve, in memory that does not grow with the rows."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from gradfit.core.blocks import Block
from gradfit.core.cost import Cost
from gradfit.core.rows import Rows
from gradfit.core.values import Array
from gradfit.numerics import Dense, parts_of

EXACT_ROWS, EDGES = 100_000, 16_384
MAX_CLASSES = 20
# This many curves are computed in the same passes over the rows.
CURVES_A_PASS = 32


def areas_under_curve(rows: Rows, cost: Cost, thetas: Sequence[Array]) -> list[float | None]:
    """Each θ's area or, for more than two classes, the mean of each one's against the rest.

    It is exact on few rows. On many, those between two neighbouring sampled scores count as tied.
    """
    curves = thetas[0].shape[1] if thetas[0].ndim == 2 else 1
    if curves > MAX_CLASSES:
        return [None] * len(thetas)
    share = 1.0 if rows.count <= EXACT_ROWS else EDGES / rows.count
    areas: list[float | None] = []
    for start in range(0, len(thetas), size := CURVES_A_PASS // curves):
        batch = thetas[start : start + size]
        sampled = rows.sweep(functools.partial(_sampled, cost, batch, share))
        edges = [np.unique(np.concatenate(parts)) for parts in sampled]
        areas += map(_area, rows.sweep(functools.partial(_histograms, cost, batch, edges)))
    known = [
        [area for area in areas[at : at + curves] if area is not None]
        for at in range(0, len(areas), curves)
    ]
    return [sum(own) / len(own) if own else None for own in known]


def _curves(cost: Cost, thetas: Sequence[Array], block: Block) -> Iterator[tuple[Array, Array]]:
    """For each θ and class: the rows' scores, and how far each row belongs to the class."""
    for theta in thetas:
        intercept = len(theta) > block.matrix.shape[1]
        # BLAS's rounding depends on a row's position, which would break ties between equal rows.
        z = sum(
            np.einsum("ij,j...->i...", np.ascontiguousarray(part.x), theta[intercept:][at])
            if isinstance(part, Dense)
            else part.matvec(theta[intercept:][at])
            for part, at in parts_of(block.matrix)
        )
        if theta.ndim == 1:
            yield np.asarray(z if block.offset is None else z + block.offset), block.y
        else:
            for label, score in enumerate(cost.mean(z + theta[0] * intercept).T):
                yield score, (block.y == label) * 1.0


def _sampled(
    cost: Cost, thetas: Sequence[Array], share: float, block: Block
) -> tuple[list[Array], ...]:
    if share < 1:
        block = block.pick(block.numbers * 0.7548776662466927 % 1 < share)
    return tuple([score] for score, _ in _curves(cost, thetas, block))


def _histograms(
    cost: Cost, thetas: Sequence[Array], every_edges: list[Array], block: Block
) -> tuple[Array, ...]:
    """Odd bins hold the scores that equal an edge, and even bins those between two."""
    histograms = []
    for edges, (score, hit) in zip(every_edges, _curves(cost, thetas, block), strict=True):
        order = np.argsort(score)  # a search for sorted values stays in cache
        score, weights = score[order], (block.weigh(hit)[order], block.weigh(1 - hit)[order])
        below = np.searchsorted(edges, score)
        bins = 2 * below + (np.append(edges, np.nan)[below] == score)
        histograms.append(
            np.array([np.bincount(bins, w, 2 * len(edges) + 1) for w in weights], float)
        )
    return tuple(histograms)


def _area(histogram: Array) -> float | None:
    positive, negative = histogram
    if not (positive.any() and negative.any()):
        return None
    # Shares, since the number of pairs can overflow.
    negative = negative / negative.sum()
    return min(1.0, float(positive @ (np.cumsum(negative) - negative / 2) / positive.sum()))
