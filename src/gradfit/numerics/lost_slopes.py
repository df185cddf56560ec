"""Whether a number varies too little within a level for sums of squares to show its slope there."""

import functools
from typing import Any

import numpy as np

from gradfit.core.blocks import Block
from gradfit.core.matrix import Array
from gradfit.core.problem import Problem
from gradfit.numerics.centring import centre_columns
from gradfit.numerics.curvature import penalty_diagonal
from gradfit.numerics.levels import MAX_DENSE
from gradfit.numerics.matrices import Coded, parts_of

# Elimination uses the Gram matrix, so a column with a much smaller residual share looks redundant.
LEAST_SHARE = 1e-9
LOST_SLOPES = (
    "A number that multiplies a category varies too little within some level, beside its size, for "
    "a model this large. Subtract a typical value from it, as in I(time - 1.7e9):device, or each "
    "level's own."
)


def loses_slopes(problem: Problem) -> bool:
    """Whether eliminating levels would leave no digits of a number that they multiply."""
    return problem.memo(_least_share, *problem.penalties) <= LEAST_SHARE


def _least_share(problem: Problem, *_: object) -> float:
    """About the share of a number's sum of squares that levels and any penalty leave unexplained.

    The numbers are those that multiply a category. The share is tiny for a slope on a timestamp
    in a level, and tinier for each further power.
    """
    if not (slopes := _slopes(problem.rows.sample(3))):
        return 1.0
    working = centre_columns(problem).problem if problem.design.centre is None else problem
    ridge = penalty_diagonal(working, np.zeros(problem.shape))[0][problem.design.intercept :]
    terms: dict[frozenset[str], list[int]] = {}
    for number, (_, at) in enumerate(slopes):
        terms.setdefault(frozenset(problem.design.features[at[0]].columns), []).append(number)
    least = 1.0
    for numbers in terms.values():
        shares, squares, rows = working.memo(_level_shares, *numbers)
        free = [
            np.median(ridge[at]) * len(at) <= 100 * LEAST_SHARE * square
            and not _is_shrunk(problem, at)
            for (_, at), square in zip((slopes[n] for n in numbers), squares, strict=True)
        ]
        # A level with two rows has only one slope to lose.
        estimable = np.arange(sum(free))[:, None] < rows - 1
        share = np.sort(shares[free], axis=0).prod(axis=0, where=estimable)
        # The baseline has no column: it is the intercept's small residual on the other levels.
        narrowest = min(share.min(), share[0] / min(len(share), MAX_DENSE))
        # A few levels of low variance only lose digits, until their shares are far smaller.
        least = min(least, float(np.median(share)), 30 * narrowest)
    return least


def _level_shares(problem: Problem, *numbers: int) -> tuple[Array, Array, Array]:
    """For these `_slopes`, each level's variance over its mean square, or 1 unless that is small.

    After it come each number's mean square over all the levels, and each level's count of rows.
    """
    kernel = functools.partial(_level_sums, numbers)
    sums, ends = problem.rows.sweep(kernel, lambda a, b: (a[0] + b[0], np.maximum(a[1], b[1])))
    seen = sums[0, 0] > 0
    (rows, weight, total, square), (high, low) = sums[..., seen], ends[..., seen]
    varies = high + low > 1e-13 * np.abs(high)  # by more than rounding
    with np.errstate(all="ignore"):
        share = np.maximum(1 - (total / weight) * (total / square), 1e-16)
    mean_square = square.sum(axis=1) / problem.rows.total_weight
    return np.where(varies & (share < 0.005), share, 1.0), mean_square, rows[0]


def _level_sums(numbers: tuple[int, ...], block: Block) -> tuple[Array, Array]:
    """By number and level: rows, weight, sum and sum of squares; then the largest of ±values."""
    parts = [_slopes(block)[number][0] for number in numbers]
    widest = max(parts, key=lambda part: part.shape[1])
    levels, ones = Coded(widest.codes, widest.shape[1]), np.ones(len(block.y))
    sums = []
    for values in (part.values for part in parts):
        weighed = map(block.weigh, (ones, values, values**2))
        sums.append([levels.totals(column) for column in (ones, *weighed)])
    return np.swapaxes(sums, 0, 1), np.stack([levels.extremes(p.values) for p in parts], axis=1)


def _slopes(block: Block) -> list[tuple[Any, Any]]:
    """The parts in which a category multiplies a number, each with its positions."""
    parts = parts_of(block.matrix)
    return [(p, at) for p, at in parts if isinstance(p, Coded) and p.values is not None]


def _is_shrunk(problem: Problem, features: Any) -> bool:
    """Whether a lasso, of single coefficients or of groups, acts on these features."""
    theta = np.zeros(problem.shape)
    theta[features + problem.design.intercept] = 1.0
    return 0 < problem.penalty.nonsmooth(theta) < np.inf
