"""Rows with one input column changed, and the change in their mean prediction."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import attrs
import numpy as np

from gradfit.core.blocks import Block, linear
from gradfit.core.cost import Cost
from gradfit.core.design import Design
from gradfit.core.matrix import Matrix, Positions, affine, affine_transposed
from gradfit.core.values import Array
from gradfit.fitting.intervals import difference_steps, sensitivities
from gradfit.numerics import Coded, Dense, stack

# Over this share of its `link_unit`, a link is effectively linear.
LONGEST_MOVE = 2e-3

# The same rows with one column changed.
Change = Callable[[Matrix], Matrix]


class Versions(NamedTuple):
    """The features of two versions of some rows, and how far apart their inputs are."""

    above: Matrix
    below: Matrix
    distance: Array | float = 1.0


Contrast = Callable[[Matrix], Versions]


def at_level(at: Positions, code: int) -> Change:
    return lambda rows: _replaced(rows, at, Coded(np.full(rows.shape[0], code), len(at)))


def at_value(at: Positions, value: Array | float) -> Change:
    return lambda rows: _replaced(rows, at, Dense(np.broadcast_to(value, rows.shape[0])[:, None]))


def _replaced(matrix: Matrix, at: Positions, part: Matrix) -> Matrix:
    others = np.delete(np.arange(matrix.shape[1]), at)
    return stack([matrix.columns(others), part], [others, at])


def switched(design: Design, level: Change, baseline: Change, rows: Matrix) -> Versions:
    return Versions(design(level(rows)), design(baseline(rows)))


@attrs.frozen(eq=False)
class CentralDifference:
    """A numeric column a little above and below its values, for a central difference.

    A pole or a fast oscillation needs a shorter step, which has more rounding error. Each row gets
    the step at which its features' derivatives converge, so no other term's size matters.

    Attributes:
        sizes: The typical size of each feature.
        theta: If the link is nonlinear too, the coefficients divided by its `link_unit`.
    """

    design: Design
    at: Positions
    spread: float
    sizes: Array
    theta: Array | None

    def __call__(self, rows: Matrix) -> Versions:
        x = rows.columns(self.at).toarray()[:, 0]
        # Unequal weights, so that no two features cancel.
        weights = np.sqrt(np.arange(len(self.sizes)) % 7 + 1) / self.sizes
        # Near 0 the step shrinks, so that a logarithm or a root is not taken of a negative number.
        step = 1e-4 * np.where(x == 0, 1, np.clip(np.abs(x) / self.spread, 1e-5, 1)) * self.spread
        here, first = self.design(rows).matvec(weights), self._by(step, x, rows)
        if self.theta is not None:
            move = np.abs(affine(first.above, self.theta) - affine(first.below, self.theta))
            if ((excess := move.reshape(len(x), -1).max(axis=1) / LONGEST_MOVE) > 1).any():
                first = self._by(step := step / np.fmax(excess, 1), x, rows)

        def slope_and_bend(versions: Versions) -> tuple[Array, Array]:
            above, below = (matrix.matvec(weights) for matrix in versions[:2])
            return (above - below) / versions.distance, np.abs(above + below - 2 * here)

        longer, bend = slope_and_bend(first)
        best, least, searching = step, np.full(len(x), np.inf), np.ones(len(x), bool)
        for digits in range(14):
            shorter, next_bend = slope_and_bend(self._by(step / 10 ** (digits + 1), x, rows))
            # The second difference (`bend`) reveals a symmetric pole between the two versions.
            error = np.abs(shorter - longer) / (np.abs(shorter) + 1 / self.spread) + bend
            better = searching & (error < least)
            best, least = np.where(better, step / 10**digits, best), np.where(better, error, least)
            searching &= (least > 1e-5) & (better | (least > 1e-2))
            if not searching.any():
                break
            longer, bend = shorter, next_bend
        found = first if (best == step).all() else self._by(best, x, rows)
        return found._replace(distance=np.where(least > 1e-2, np.nan, found.distance))

    def _by(self, step: Array, x: Array, rows: Matrix) -> Versions:
        step = np.maximum(step, 4 * np.spacing(np.abs(x)))
        above, below = x + step, x - step
        raised, lowered = (self.design(at_value(self.at, end)(rows)) for end in (above, below))
        return Versions(raised, lowered, above - below)


def link_unit(cost: Cost, z: Array) -> float:
    """The distance in z over which the link is nonlinear: 1 for a log, but about z for 1/z."""
    largest = float(np.abs(z).max())
    if "inverse_link" not in cost.plugin:
        return 1e4 * (largest or 1.0)
    if z.ndim == 2:  # the classes' log odds
        return 1.0

    @np.errstate(all="ignore")
    def is_linear(distance: float, within: float) -> bool:
        below, here, above = (cost.mean(z + way * distance) for way in (-1, 0, 1))
        return bool(np.abs(above + below - 2 * here).sum() <= within * np.abs(above - below).sum())

    unit = 1.0
    while unit > 1e-300 and not is_linear(unit, 0.5):
        unit /= 4
    while unit < largest and is_linear(unit, 0.01):
        unit *= 4
    return unit


def contrast_sums(
    design: Design,
    cost: Cost,
    theta: Array,
    unit: float,
    contrasts: Sequence[Contrast | int],
    block: Block,
) -> tuple[Array, ...]:
    """For each contrast and class: its sum, and that sum's slopes in θ and in the parameters.

    A column that enters z only as itself is given as its row of θ.
    """
    weight = block.weigh(np.ones(len(block.y)))

    def change(distance: Array | float, *versions: tuple[Matrix, Array]) -> list[Array]:
        ends = (_weighted_means(cost, theta, unit, weight / distance, *own) for own in versions)
        return [above - below for above, below in zip(*ends, strict=True)]

    @functools.cache
    def along_z() -> list[Array]:
        """All such columns only move z, so one change for each column of z serves them all."""
        features = design(block.matrix)
        z = linear(block._replace(matrix=features), theta)
        moves = difference_steps(z, unit)
        each = [change(2 * length, (features, z + d), (features, z - d)) for d, length in moves]
        return [np.stack(part, axis=-1) for part in zip(*each, strict=True)]

    def summed(contrast: Contrast | int) -> list[Array]:
        if isinstance(contrast, int):
            own = np.atleast_1d(theta[contrast])
            total, slopes, in_parameters = (part @ own for part in along_z())
            slopes[:, contrast * len(own) : (contrast + 1) * len(own)] += along_z()[0]
            return [total, slopes, in_parameters]
        above, below, distance = contrast(block.matrix)
        versions = [(m, linear(block._replace(matrix=m), theta)) for m in (above, below)]
        return change(distance, *versions)

    return tuple(map(np.concatenate, zip(*map(summed, contrasts), strict=True)))


def _weighted_means(
    cost: Cost, theta: Array, unit: float, weight: Array, features: Matrix, z: Array
) -> list[Array]:
    rows, intercept = len(weight), len(theta) > features.shape[1]
    total = weight @ cost.mean(z).reshape(rows, -1)
    in_z, in_parameters = sensitivities(Cost.mean, cost, z, unit)
    if "inverse_link" not in cost.plugin:  # differences would only add rounding
        in_z = [np.ones(rows)]
    scores = [weight[:, None] * slope.reshape(rows, -1) for slope in in_z]
    slopes = np.stack([affine_transposed(features, score, intercept).T for score in scores], -1)
    own = np.reshape(
        [weight @ slope.reshape(rows, -1) for slope in in_parameters], (-1, len(total))
    )
    return [total, slopes.reshape(len(total), -1), own.T]
