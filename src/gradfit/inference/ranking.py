"""The area under the ROC curve, in memory that does not grow with the rows."""

import functools
from collections.abc import Callable

import numpy as np

from gradfit.core.blocks import Block
from gradfit.core.cost import Cost
from gradfit.core.rows import Rows
from gradfit.core.values import Array

# Each row's score, and its weight as a positive and as a negative.
Scorer = Callable[[Block], tuple[Array, Array, Array]]

EXACT_ROWS, EDGES = 100_000, 16_384
MAX_CLASSES = 20


def area_under_curve(rows: Rows, cost: Cost, theta: Array) -> float | None:
    """For more than two classes, the mean of each one's against the rest."""
    if theta.ndim == 2 and theta.shape[1] > MAX_CLASSES:
        return None
    labels = range(theta.shape[1]) if theta.ndim == 2 else [1]
    areas = [_area(rows, functools.partial(_score, cost, theta, label)) for label in labels]
    known = [area for area in areas if area is not None]
    return float(np.mean(known)) if known else None


def _score(cost: Cost, theta: Array, label: int, block: Block) -> tuple[Array, Array, Array]:
    intercept = len(theta) > block.matrix.shape[1]
    # BLAS rounds a row by its place in the block, which would break ties between equal rows.
    z = np.einsum("ij,j...->i...", np.ascontiguousarray(block.x), theta[intercept:])
    if theta.ndim == 2:
        score, hit = cost.mean(z + theta[0] * intercept)[:, label], (block.y == label) * 1.0
    else:
        score, hit = z if block.offset is None else z + block.offset, block.y
    return score, block.weigh(hit), block.weigh(1 - hit)


def _area(rows: Rows, scorer: Scorer) -> float | None:
    """Exact on few rows. On many, those between two neighbouring sampled scores count as tied."""
    share = 1.0 if rows.count <= EXACT_ROWS else EDGES / rows.count
    edges = np.unique(np.concatenate(rows.sweep(functools.partial(_sampled, scorer, share))))
    positive, negative = rows.sweep(functools.partial(_histograms, scorer, edges))
    if not (positive.any() and negative.any()):
        return None
    # Shares, since the number of pairs can overflow.
    negative = negative / negative.sum()
    return min(1.0, float(positive @ (np.cumsum(negative) - negative / 2) / positive.sum()))


def _sampled(scorer: Scorer, share: float, block: Block) -> list[Array]:
    return [scorer(block)[0][block.numbers * 0.7548776662466927 % 1 < share]]


def _histograms(scorer: Scorer, edges: Array, block: Block) -> tuple[Array, ...]:
    """Odd bins hold the scores that equal an edge, and even bins those between two."""
    score, *weights = scorer(block)
    below = np.searchsorted(edges, score)
    bins = 2 * below + (np.append(edges, np.nan)[below] == score)
    return tuple(np.asarray(np.bincount(bins, w, 2 * len(edges) + 1), float) for w in weights)
