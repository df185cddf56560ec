"""The features' means over all rows, as one input column is set to each of its values in turn."""

import functools
import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from gradfit.core.blocks import Block
from gradfit.core.design import Design
from gradfit.core.rows import Rows
from gradfit.core.values import Array
from gradfit.inference.contrasts import Change

SAMPLE_ROWS = 2_000


@np.errstate(all="ignore")
def mean_features(
    design: Design, inputs: Rows, grids: Mapping[str, Sequence[Change]], features: Rows | None
) -> list[Array]:
    """For each column, a row of means for each change. `features` are those of `inputs`, if known.

    A pass for every change would be slow, so a sample's means are corrected by a few passes.
    """
    block = inputs.sample(SAMPLE_ROWS)
    shares = block.weigh(np.ones(len(block.y)))
    shares = shares / shares.sum()
    found = [
        np.array([design(change(block.matrix)).rmatvec(shares) for change in grid])
        for grid in grids.values()
    ]
    if len(block.y) == inputs.count:
        return found
    features = features or inputs.mapped(design, len(design.features), design.cells)
    shown = itertools.takewhile(lambda feature: not feature.absorbed, design.features)
    in_products = {name for feature in shown if feature.columns[1:] for name in feature.columns}
    for (name, grid), means in zip(grids.items(), found, strict=True):
        alone = (means == means[0]).all(axis=0)
        ends = (design(grid[at](block.matrix)).moments(shares) for at in (0, -1))
        # A map may mix columns without saying so, which the sample shows.
        unmixed = ((alone | (sd <= 1e-7 * abs(mean))).all() for mean, sd in ends)
        if grid[1:] and name not in in_products and all(unmixed):
            means[:, alone] = features.moments.mean[alone]
        elif np.isfinite(means).all():
            few, weights = _spanning(means)
            kernel = functools.partial(_sums, design, [grid[at] for at in few])
            sums = inputs.mapped(lambda matrix: matrix, inputs.width, design.cells).sweep(kernel)
            if np.isfinite(sums).all():  # or one undefined row would blank the whole curve
                means += weights @ (sums / inputs.total_weight - means[few])
    return found


def _spanning(means: Array) -> tuple[list[int], Array]:
    """A few rows of `means`, and the weights with which they make up all of them.

    A product is a function of the column times one of the others, so the same weights hold for
    the exact means. Two values span a line, and four a cubic.
    """
    from scipy.linalg import qr

    moves = means - means.mean(axis=0)
    size = np.abs(moves).max(axis=0)
    varying = size > 1e-12 * np.abs(means).max(axis=0)
    shapes = np.vstack([np.ones(len(means)), (moves[:, varying] / size[varying]).T])
    triangle, order = qr(shapes, mode="r", pivoting=True)
    few = order[: np.count_nonzero(np.abs(triangle.diagonal()) > 1e-9)]
    return few.tolist(), np.linalg.lstsq(shapes[:, few], shapes)[0].T


def _sums(design: Design, changes: Sequence[Change], block: Block) -> Array:
    weight = block.weigh(np.ones(len(block.y)))
    return np.array([design(change(block.matrix)).rmatvec(weight) for change in changes])
