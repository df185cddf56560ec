"""Second derivatives of the objective."""

import functools

import numpy as np

from gradfit.core.blocks import Block, linear
from gradfit.core.cost import Cost
from gradfit.core.matrix import Matrix, affine
from gradfit.core.problem import Problem
from gradfit.core.values import Array
from gradfit.numerics.matrices import Dense


def gram(matrix: Matrix, weight: Array | None, intercept: bool) -> Array:
    """AᵀWA, where A is the matrix after a column of ones if there is an intercept."""
    inner = matrix.gram(weight)
    if not intercept:
        return inner
    weight = np.ones(matrix.shape[0]) if weight is None else weight
    whole = np.empty((len(inner) + 1, len(inner) + 1))
    whole[0, 0], whole[1:, 1:] = weight.sum(), inner
    whole[0, 1:] = whole[1:, 0] = matrix.rmatvec(weight)
    return whole


def loss_hessian(problem: Problem, theta: Array, reach: float, basis: Array | None = None) -> Array:
    """The mean loss's Hessian, with θ flattened row by row. `reach` comes from `scales_at`.

    With a `basis`, each row is moved into it first. That takes longer than converting the sum,
    but does not square the condition number.
    """
    key = ("constant Hessian", problem.rows, problem.cost)
    if basis is None and key in problem.cache:
        return np.array(problem.cache[key])
    kernel = functools.partial(_block_hessian, problem.cost, theta, reach, basis)
    hessian = problem.rows.sweep(kernel) / problem.rows.total_weight
    if basis is None and problem.cost.traits.quadratic:
        problem.cache[key] = hessian.copy()
    return hessian


def _block_hessian(
    cost: Cost, theta: Array, reach: float, basis: Array | None, block: Block
) -> Array:
    curvature = block.weigh(cost.curvature(linear(block, theta), block.y, reach))
    x, intercept = block.matrix, len(theta) > block.matrix.shape[1]
    if basis is not None:
        x, intercept = Dense(affine(x, basis)), False
    if theta.ndim == 1:
        return gram(x, curvature, intercept)
    size, classes = x.shape[1] + intercept, theta.shape[1]
    hessian = np.empty((size, classes, size, classes))
    for j, k in zip(*np.triu_indices(classes), strict=True):
        sign = 1 if j == k else -1
        part = sign * gram(x, sign * curvature[:, j, k], intercept)
        hessian[:, j, :, k] = hessian[:, k, :, j] = part
    return hessian.reshape(size * classes, -1)


def penalty_hessian(problem: Problem, theta: Array) -> Array:
    """The smooth penalties' Hessian by finite differences, with θ flattened row by row."""
    width = 1e-4 * np.abs(theta).ravel() + 1e-4 * (np.abs(theta).max() or 1.0)

    def change(nudge: Array) -> Array:
        nudge = nudge.reshape(theta.shape)
        above, below = (problem.smooth_penalty(theta + s * nudge)[1] for s in (1, -1))
        return np.asarray(above - below).ravel() / 2

    # Most penalties treat each coefficient alone, which two probes confirm.
    diagonal, other = change(width) / width, width * np.sin(np.arange(1.0, theta.size + 1))
    if np.allclose(change(other), diagonal * other, rtol=1e-4, atol=0):
        return np.diag(diagonal)
    hessian: Array = np.array([change(nudge) for nudge in np.diag(width)]) / width[:, None]
    return (hessian + hessian.T) / 2
