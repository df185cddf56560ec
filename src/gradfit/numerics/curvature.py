"""Second derivatives of the objective."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gradfit.core.blocks import Block, linear
from gradfit.core.cost import Cost
from gradfit.core.matrix import Matrix, affine, affine_transposed
from gradfit.core.problem import Problem
from gradfit.core.values import Array
from gradfit.numerics.dense import Dense

# Each row's curvature over classes is a matrix, so only this many numbers are made at a time.
CLASS_CELLS = 1 << 20
# Each round takes the square root of the ratio between two coefficients' units.
EQUILIBRATIONS = 6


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


def loss_hessian(problem: Problem, theta: Array, width: float, basis: Array | None = None) -> Array:
    """The mean loss's Hessian in θ, flattened row by row. The cost's own parameters come last.

    Args:
        width: From `scales_at`.
        basis: Each row is transformed to it first. That takes longer than converting the sum, but
            does not square the condition number.
    """
    if basis is None and problem.cost.traits.quadratic and not problem.parameters:
        return problem.memo(_constant_hessian, problem.cost).copy()
    kernel = functools.partial(_block_hessian, *problem.split(theta), width, basis)
    hessian = problem.rows.sweep(kernel) / problem.rows.total_weight
    if not problem.parameters:
        return hessian
    cross, corner = parameter_hessian(problem, theta)
    return bordered(hessian, cross if basis is None else basis.T @ cross, corner)


def bordered(matrix: Array, cross: Array, corner: Array) -> Array:
    return np.block([[matrix, cross], [cross.T, corner]])


def _constant_hessian(problem: Problem, cost: Cost) -> Array:
    largest = float(np.abs(problem.inputs.sample(64).y).max())
    zero = np.zeros(problem.shape)
    kernel = functools.partial(_block_hessian, *problem.split(zero), 1e5 * (largest or 1.0), None)
    return problem.rows.sweep(kernel) / problem.rows.total_weight


def _block_hessian(
    cost: Cost, theta: Array, width: float, basis: Array | None, block: Block
) -> Array:
    if theta.ndim == 2 and len(block.y) > (rows := CLASS_CELLS // theta.shape[1] ** 2 + 1):
        parts = (block.pick(slice(at, at + rows)) for at in range(0, len(block.y), rows))
        return np.asarray(sum(_block_hessian(cost, theta, width, basis, b) for b in parts))
    curvature = block.weigh(cost.curvature(linear(block, theta), block.y, width, block.side))
    matrix, intercept = block.matrix, len(theta) > block.matrix.shape[1]
    if basis is not None:
        matrix, intercept = Dense(affine(matrix, basis)), False
    if theta.ndim == 1:
        return gram(matrix, curvature, intercept)
    size, classes = matrix.shape[1] + intercept, theta.shape[1]
    hessian = np.empty((size, classes, size, classes))
    if size <= 2 * classes:  # one product beats a tiny Gram matrix for each pair of classes
        x, (a, b) = affine(matrix, np.eye(size)), np.tri(size, dtype=bool).nonzero()
        sums = (x[:, a] * x[:, b]).T @ curvature.reshape(len(x), -1)
        hessian[a, :, b] = hessian[b, :, a] = sums.reshape(-1, classes, classes)
        return hessian.reshape(size * classes, -1)
    for j, k in zip(*np.triu_indices(classes), strict=True):
        sign = 1 if j == k else -1
        part = sign * gram(matrix, sign * curvature[:, j, k], intercept)
        hessian[:, j, :, k] = hessian[:, k, :, j] = part
    return hessian.reshape(size * classes, -1)


def loss_hessian_product(problem: Problem, theta: Array, width: float) -> Callable[[Array], Array]:
    """A function that multiplies by that Hessian without forming it, at one pass a call."""
    rows = problem.rows
    kept: Any = {} if rows.source.whole else None  # rows that are not in memory keep nothing there
    kernel = functools.partial(_block_product, *problem.split(theta), width, kept)
    return lambda move: rows.sweep(functools.partial(kernel, move)) / rows.total_weight


def _block_product(
    cost: Cost, theta: Array, width: float, kept: Any, move: Array, block: Block
) -> Array:
    kept, y, side = {} if kept is None else kept, block.y, block.side
    if block.index[0] not in kept:
        z = linear(block, theta)
        kept[block.index[0]] = (
            z,
            cost.curvature(z, y, width, side) if z.ndim == 1 else cost(z, y, side)[1],
        )
    (z, derivative), change = kept[block.index[0]], affine(block.matrix, move)
    if z.ndim == 1:
        product = derivative * change
    else:  # a difference of slopes, which needs no matrix for each row
        unit = np.maximum(np.abs(change) @ np.ones(z.shape[1]), 1e-300)[:, None] / (1e-6 * width)
        product = (cost(z + change / unit, y, side)[1] - derivative) * unit
    return affine_transposed(block.matrix, block.weigh(product), len(theta) > block.matrix.shape[1])


def parameter_hessian(problem: Problem, theta: Array) -> tuple[Array, Array]:
    """The mean loss's Hessian blocks for the cost's parameters: cross terms, and their own."""
    layout, step = problem.layout, 1e-4
    first, nudged = layout.width, []
    for at, side in itertools.product(range(first, len(theta)), (step, -step)):
        moved = theta + side * (np.arange(len(theta)) == at)
        jacobians = {name: own[1] for name, own in layout.split(moved)[1].items()}
        nudged.append((problem.split(moved)[0], jacobians))
    changes = problem.rows.sweep(functools.partial(_gradient_changes, nudged, theta[:first]))
    columns = changes / (2 * step * problem.rows.total_weight)
    return columns[:first], (columns[first:] + columns[first:].T) / 2


def _gradient_changes(
    nudged: list[tuple[Cost, dict[str, Array]]], theta: Array, block: Block
) -> Array:
    """Gradient differences between pairs of costs, with parameters either side of the true ones."""
    z, intercept = linear(block, theta), len(theta) > block.matrix.shape[1]

    def slopes(cost: Cost, jacobians: dict[str, Array]) -> tuple[Array, Array]:
        _, slope, own = cost.derivatives(z, block.y, block.side)
        return slope, np.hstack([np.ravel(block.total(own[n])) @ j for n, j in jacobians.items()])

    columns = []
    for above, below in zip(nudged[::2], nudged[1::2], strict=True):
        in_z, own = map(np.subtract, slopes(*above), slopes(*below))
        columns.append(
            np.append(affine_transposed(block.matrix, block.weigh(in_z), intercept), own)
        )
    return np.reshape(columns, (-1, len(theta) + len(columns))).T


def arbitrary_point(shape: tuple[int, ...]) -> Array:
    """Fixed values from −1 to 1, no two alike, at which to probe a plugin."""
    return np.asarray(np.sin(np.arange(1.0, math.prod(shape) + 1))).reshape(shape)


def penalty_diagonal(problem: Problem, theta: Array) -> tuple[Array, bool]:
    """The smooth penalties' curvature in each entry of θ, and whether that is their whole Hessian.

    Most penalties are separable, which two probes confirm. For any other, the
    curvature is only a rough size.
    """
    if not problem.penalties or not problem.penalty.smooth_parts:
        return np.zeros(theta.shape), True
    ridge = problem.memo(_ridge, *problem.penalties)
    return _probed_diagonal(problem, theta) if ridge is None else (ridge, True)


def _ridge(problem: Problem, *_: object) -> Array | None:
    """Each entry's curvature if that is constant, as a ridge's is, and else None."""
    ridge = problem.penalty.smooth(np.ones(problem.shape))[1]
    pattern = np.arange(1.0, ridge.size + 1).reshape(ridge.shape) * 0.6180339887498949 % 1 - 0.4
    for probe in (1e-5 * pattern, 1e5 * pattern, -1e5 * pattern):
        gradient = problem.penalty.smooth(probe)[1]
        if not (np.abs(gradient - ridge * probe) <= 1e-10 * np.abs(gradient)).all():
            return None
    return ridge


def _probed_diagonal(problem: Problem, theta: Array) -> tuple[Array, bool]:
    step, pattern = _penalty_steps(problem, theta), arbitrary_point(theta.shape)
    difference = functools.partial(_difference, problem, theta)
    diagonal, change = difference(step) / step, difference(step * pattern)
    if (np.abs(change - diagonal * step * pattern) <= 1e-4 * np.abs(change)).all():
        return diagonal, True
    # An entry's neighbours swamp it if their units differ, until the steps are equilibrated.
    for _ in range(EQUILIBRATIONS):
        size = (np.abs(difference(step * np.sign(pattern))) + np.abs(change)) / step
        effect = np.sqrt(size) * step
        if not (len(seen := effect[effect > 0]) and seen.max() > 30 * seen.min()):
            break
        step[effect > 0] *= np.median(seen) / seen
        change = difference(step * pattern)
    return size, False


def penalty_hessian(problem: Problem, theta: Array) -> Array:
    """The smooth penalties' Hessian by finite differences, with θ flattened row by row."""
    diagonal, whole = penalty_diagonal(problem, theta)
    if whole:
        return np.diag(diagonal.ravel())
    steps = _penalty_steps(problem, theta).ravel()
    changes = [
        _difference(problem, theta, nudge.reshape(theta.shape)).ravel() for nudge in np.diag(steps)
    ]
    hessian = np.array(changes) / steps[:, None]
    return np.asarray(hessian + hessian.T) / 2


def _penalty_steps(problem: Problem, theta: Array) -> Array:
    """Small beside the largest slope, whether the penalty standardises the columns or not."""
    slopes, spread = problem.layout.slopes, problem.penalty.spread
    spread = np.where(spread > 0, spread, 1.0)
    raw, scaled = (np.abs(own[slopes]).max(initial=0) or 1.0 for own in (theta, theta * spread))
    return np.asarray(1e-4 * (np.abs(theta) + np.minimum(raw, scaled / spread)))


def _difference(problem: Problem, theta: Array, nudge: Array) -> Array:
    smooth = problem.penalty.smooth
    return (smooth(theta + nudge)[1] - smooth(theta - nudge)[1]) / 2
