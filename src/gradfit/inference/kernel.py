"""Powell's estimate of curvature for a cost with a kink: the slope's jump, spread by a kernel."""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradfit.core.blocks import Block, linear
from gradfit.core.cost import Cost
from gradfit.core.matrix import Matrix, affine
from gradfit.core.values import Array
from gradfit.inference.fitted import Fitted, NoErrors, row_counts, sample_by_weight
from gradfit.numerics import Coded, Dense, Sparse, parts_of, weighted_quantile

BANDWIDTH_ROWS = 20_000
# Epanechnikov's kernel is close to the mean of uniform ones of these relative widths.
KERNEL_WIDTHS = ((np.arange(4) + 0.5) / 4) ** (1 / 3)
# A level's curvature is shrunk towards the mean, with the weight of this many rows in the kernel.
BORROWED_ROWS = 0.5


class Kernel(NamedTuple):
    """The kernel of one fit.

    A fit interpolates some rows, often of high leverage, whatever the noise. At the kernel's peak
    they would make errors too small, so they get the others' mean and all rows are scaled up.

    Attributes:
        width: Hall and Sheather's bandwidth, in the residuals' units.
        typical: The mean curvature of the rows that the fit does not interpolate.
        excess: The factor on every row's curvature.
        middle: The mean of z.
        pooling: Coefficients that give each row's weight on `typical`, relative to its own value.
            Shrinkage is needed since few of a small level's rows, or none, lie within the kernel.
    """

    width: float
    typical: float
    excess: float
    middle: float
    pooling: Array

    @classmethod
    def of(cls, fitted: Fitted) -> "Kernel":
        from scipy.special import ndtri

        cost, count = fitted.cost, fitted.observations
        if not fitted.on_scale or cost.traits.target != "number" or "inverse_link" in cost.plugin:
            raise NoErrors(f"{cost.plugin.name} has a kink, and no residuals to smooth it over")
        block = sample_by_weight(fitted.problem.rows, BANDWIDTH_ROWS)
        y = block.y
        residual = y - (z := linear(block, fitted.coefficients))
        # The slopes on the kink's two sides give the quantile.
        below, above = (cost(y + way * np.ptp(residual), y, block.side)[1] for way in (-1, 1))
        level = float(below.sum() / (below - above).sum()) if (below != above).any() else 0.5
        q = ndtri(level)
        shape = 1.5 * np.exp(-q * q) / (2 * np.pi) / (2 * q * q + 1)
        low, high = weighted_quantile(residual, block.weight, np.array([0.25, 0.75]))
        mean = functools.partial(np.average, weights=block.weight)
        spread = min(math.sqrt(mean((residual - mean(residual)) ** 2)), (high - low) / 1.34)
        interpolated = on_the_fit(y, z, spread)
        effective, ties, means = _row_statistics(fitted, spread)
        band = (ndtri(0.975) ** 2 * shape / effective) ** (1 / 3)
        band = min(band, 0.9 * level, 0.9 * (1 - level))
        # A fit interpolates as many rows as it has coefficients. Many more must be ties.
        if ties > min(band + len(fitted.theta) / count, 0.5):
            raise NoErrors("many targets lie exactly on the fit, so they have no density there")
        width = float(spread * (ndtri(level + band) - ndtri(level - band)))
        jumps = _smoothed_jump(cost, block, z, width)
        typical = np.average(jumps, weights=block.weigh(np.where(interpolated, 0.0, 1.0)))
        layout = fitted.problem.layout
        redundant = np.zeros(layout.width, bool)
        redundant[layout.reported] = fitted.fit.redundant
        rarity = _inverse_shares(block.matrix, means, redundant[layout.intercept :])
        pooling = BORROWED_ROWS * rarity / (4 * band * count)
        return cls(width, typical, mean(jumps) / typical if typical else 1.0, mean(z), pooling)

    def curvature(self, cost: Cost, block: Block, z: Array) -> Array:
        own = _smoothed_jump(cost, block, z, self.width)
        own[on_the_fit(block.y, z, self.width)] = self.typical
        pooled = affine(block.matrix, self.pooling).clip(min=0)
        return np.asarray(self.excess * (own + pooled * self.typical) / (1 + pooled))


def on_the_fit(y: Array, z: Array, scale: float) -> NDArray[np.bool_]:
    """A solver leaves such rows close to the fit, and few others come as close by chance."""
    return np.abs(y - z) <= 1e-4 * scale + 1e-12 * np.abs(y)


def _smoothed_jump(cost: Cost, block: Block, z: Array, bandwidth: float) -> Array:
    y, side = block.y, block.side
    rises = [
        (cost(z + width, y, side)[1] - cost(z - width, y, side)[1]) / (2 * width)
        for width in bandwidth * KERNEL_WIDTHS
    ]
    return np.asarray(np.mean(rises, axis=0))


def _row_statistics(fitted: Fitted, scale: float) -> tuple[float, float, Array]:
    """Kish's effective count of rows, the share of rows on the fit, and each column's mean.

    The last two are unweighted, since a row of low weight is no rarer than any other.
    """
    rows, theta, counted = fitted.problem.rows, fitted.coefficients, fitted.fit.dataset.counted
    total = rows.total_weight

    def sums(block: Block) -> Array:
        ones = np.ones(len(block.y))
        counts = ones if (own := row_counts(block, counted)) is None else own
        squares = (block.weigh(ones) / total) ** 2 @ (1 / counts)
        ties = counts @ on_the_fit(block.y, linear(block, theta), scale)
        return np.append([counts.sum(), squares, ties], block.matrix.rmatvec(counts))

    totals = rows.sweep(sums)
    return 1 / totals[1], totals[2] / totals[0], totals[3:] / totals[0]


def _inverse_shares(sample: Matrix, means: Array, redundant: NDArray[np.bool_]) -> Array:
    """Coefficients giving each row the sum of 1 / frequency over its levels and binary values."""
    rarity = np.zeros(len(means) + 1)
    for part, at in parts_of(sample):
        if isinstance(part, Coded) and part.values is None and not redundant[at].all():
            baseline = 1 / rest if (rest := 1 - means[at].sum()) > 1e-9 else 0.0
            rarity[0] += baseline
            rarity[at + 1] = 1 / means[at].clip(1e-9) - baseline
        elif isinstance(part, Dense | Sparse):
            flags, low, span = _binary_columns(part)
            flags &= ~redundant[at]
            at, low, span = at[flags], low[flags], span[flags]
            share = ((means[at] - low) / span).clip(1e-9, 1 - 1e-9)
            rarity[at + 1] = (1 / share - 1 / (1 - share)) / span
            rarity[0] += (1 / (1 - share) - rarity[at + 1] * low).sum()
    return rarity


def _binary_columns(part: Dense | Sparse) -> tuple[NDArray[np.bool_], Array, Array]:
    """Which columns have just two values, and each column's least value and its range."""
    low, high = part.x.min(axis=0), part.x.max(axis=0)
    each = np.full(part.shape[0], 1 / part.shape[0])
    # The mean of (x - low)(high - x) is 0 only if no value lies between the two.
    if isinstance(part, Dense):
        between = each @ ((part.x - low) * (high - part.x))
    else:  # expanded, so that the matrix stays sparse
        low, high = low.toarray().ravel(), high.toarray().ravel()
        between = (low + high) * (each @ part.x) - each @ part.x**2 - low * high
    return np.abs(between) < 1e-9 * (high - low) ** 2, low, high - low
