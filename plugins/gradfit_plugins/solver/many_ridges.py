"""The optima of a quadratic loss under many multiples of one ridge, from one eigendecomposition."""

import math

import numpy as np

from gradfit import Array, Centred, Problem, linear
from gradfit.numerics import centre, norm, row_products, storage

# Up to this condition number, a solution from eigenvectors is good to about nine digits.
MOST_CONDITION = 1e7
# With more rows, decomposing XXᵀ takes longer than fitting each ridge separately.
MAX_ROWS = 3_000


def through_rows(problem: Problem, strengths: Array) -> list[Centred] | None:
    """The dual form: with more columns than rows, a ridge's θ is a combination of the rows."""
    cost, first, count = problem.cost, int(problem.design.intercept), problem.rows.count
    if (
        not cost.traits.quadratic
        or problem.parameters
        or count > min(storage(problem).dense, MAX_ROWS)
    ):
        return None
    working = centre(problem).problem
    block, ridge = (
        working.rows.sample(count),
        working.penalty.smooth(np.ones(problem.shape))[1][first:],
    )
    if ((ridge == 0) & (working.spread > 0 if first else True)).any():
        return None
    z = linear(block, np.zeros(problem.shape))
    curvature = cost.curvature(z, block.y, 1e5 * (np.abs(block.y).max() or 1.0), block.side)
    target = -cost(z, block.y, block.side)[1] / curvature
    root = np.sqrt(block.weigh(curvature) / problem.rows.total_weight)
    gram, mean = (
        row_products(block.matrix, ridge) * root * root[:, None],
        first * root / norm(root),
    )

    def less_mean(values: Array) -> Array:
        return np.asarray(values - np.multiply.outer(mean, mean @ values))

    # The intercept fits the direction of the mean, so any eigenvalue will do there.
    gram = less_mean(less_mean(gram).T)
    gram += np.outer(mean, mean * gram.diagonal().mean())
    if (shares := _shifted_solutions(gram, less_mean(root * target), strengths)) is None:
        return None
    slopes = block.matrix.rmatvec(less_mean(shares.T) * root[:, None]).T / np.where(
        ridge, ridge, np.inf
    )
    intercepts = (target - block.matrix.matvec(slopes.T).T) @ (mean * root / norm(root))
    thetas = np.column_stack([intercepts, slopes])[:, 1 - first :]
    return [Centred(working.design, theta) for theta in thetas]


def through_columns(hessian: Array, at_zero: Array, ridge: Array, strengths: Array) -> Array | None:
    """A θ for each multiple of a ridge, for a Hessian with a diagonal of ones."""
    first = int(ridge[0] == 0)  # an intercept, which is eliminated
    means, unit = hessian[:first, first:], np.sqrt(ridge[first:])
    gram = (hessian[first:, first:] - means.T @ means) / unit / unit[:, None]
    right = (at_zero[:first] @ means - at_zero[first:]) / unit
    if (slopes := _shifted_solutions(gram, right, strengths)) is None:
        return None
    return np.hstack([-at_zero[:first] - (slopes / unit) @ means.T, slopes / unit])


def _shifted_solutions(gram: Array, right: Array, shifts: Array) -> Array | None:
    """A row of (gram + shift I)⁻¹ @ right for each shift, if all are accurate."""
    if not (gram.size and math.isfinite(gram.sum() + right.sum())):
        return None
    values, vectors = np.linalg.eigh(gram)
    if not (values[0] + shifts.min()) * MOST_CONDITION > values[-1]:
        return None
    return np.asarray(right @ vectors / (values + shifts[:, None]) @ vectors.T)
