"""Coordinates in which the columns are uncorrelated and of size 1, less the redundant ones."""

import functools
from collections.abc import Callable

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit.core.blocks import Block
from gradfit.core.design import Design
from gradfit.core.problem import Problem
from gradfit.core.values import Array
from gradfit.numerics.curvature import gram

RowWeight = Callable[[Block], Array | None]

# A column is redundant if what is new in it could be rounding: from the factorisation, relative to
# the centred values, or from writing the data down, relative to the values as given.
FACTORING_NOISE, DATA_NOISE = 2e-13, 4e-15


@attrs.frozen(eq=False)
class Whitening:
    """A factorisation of the weighted mean Gram matrix G of the columns, intercept included.

    Attributes:
        root: R, with RᵀR = G and a row for each kept column. ‖Rθ‖ is the root mean square of z.
        basis: W, with RW = I and zero rows for redundant columns. WWᵀ inverts G on kept columns.
        kept: Which columns are not combinations of earlier ones.
        size: Each column's root mean square.
        condition: An upper estimate of the condition number of the kept, scaled columns.
    """

    root: Array
    basis: Array
    kept: NDArray[np.bool_]
    size: Array
    condition: float


def whiten(
    problem: Problem,
    *,
    row_weight: RowWeight | None = None,
    ridge: Array | None = None,
    known_gram: Array | None = None,
    cholesky_up_to: float = 1e5,
) -> Whitening:
    """Factorise the problem's columns: by Cholesky if that is safe, and else by a blocked QR.

    Args:
        row_weight: Each row's weight in a block, in place of the block's own.
        ridge: Added to the diagonal of G.
        known_gram: G, if it is already at hand.
        cholesky_up_to: The largest condition number for Cholesky, whose error is its square times
            the rounding unit.
    """
    rows, design = problem.rows, problem.design
    weigh = row_weight or _own_weight
    with np.errstate(all="ignore"):
        key = ("gram", rows)
        matrix = problem.cache.get(key) if known_gram is None and not row_weight else known_gram
        if matrix is None:
            kernel = functools.partial(_block_gram, weigh, design.intercept)
            matrix = rows.sweep(kernel) / rows.total_weight
        if not row_weight:
            problem.cache[key] = matrix
        found = _by_cholesky(matrix if ridge is None else matrix + np.diag(ridge), design)
        if found and found.condition <= cholesky_up_to:
            return found
        kernel = functools.partial(_block_triangle, weigh, design.intercept)
        triangle = rows.sweep(kernel, _merge_triangles) / np.sqrt(rows.total_weight)
        if ridge is not None:
            triangle = _merge_triangles(triangle, np.diag(np.sqrt(ridge)))
        return _by_triangle(triangle, design)


def _own_weight(block: Block) -> Array | None:
    return block.weight


def _block_gram(weigh: RowWeight, intercept: bool, block: Block) -> Array:
    return gram(block.matrix, weigh(block), intercept)


def _block_triangle(weigh: RowWeight, intercept: bool, block: Block) -> Array:
    columns = np.ones((len(block.x), block.x.shape[1] + intercept), order="F")
    columns[:, intercept:] = block.x
    if (weight := weigh(block)) is not None:
        columns *= np.sqrt(weight)[:, None]
    return _triangle(columns)


def _merge_triangles(upper: Array, lower: Array) -> Array:
    return _triangle(np.vstack([upper, lower]))


def _triangle(matrix: Array) -> Array:
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def _noise(size: Array, design: Design) -> Array:
    """How much of each scaled column may be rounding."""
    noise = np.full(len(size), FACTORING_NOISE)
    if design.centre is not None and not design.centre_inputs:
        noise[1:] += DATA_NOISE * np.abs(design.centre) * size[0] / size[1:]
    elif design.centre is not None:
        # The inputs lead a shiftable map's features; the others inherit the worst of their noise.
        count = min(len(design.centre), len(size) - 1)
        own = DATA_NOISE * np.abs(design.centre[:count]) * size[0] / size[1 : count + 1]
        noise[1 : count + 1] += own
        noise[count + 1 :] += own[own < 1e-2].max(initial=0)
    return noise


def _by_cholesky(matrix: Array, design: Design) -> Whitening | None:
    size = np.sqrt(matrix.diagonal())
    if not 1e-140 < size.min() <= size.max() < 1e140:
        return None
    try:
        root = np.asarray(np.linalg.cholesky(matrix / size / size[:, None]).T, dtype=np.float64)
    except np.linalg.LinAlgError:
        return None
    basis = _invert_triangle(root)
    if not (_noise(size, design) @ np.abs(basis) < 1).all():
        return None
    return _scaled_back(root, basis, np.ones(len(size), dtype=bool), size)


def _by_triangle(triangle: Array, design: Design) -> Whitening:
    """Orthogonalise the columns from left to right, passing over those that add nothing."""
    size = np.hypot.reduce(triangle, axis=0) if len(triangle) > 1 else np.abs(triangle[0])
    scale = np.where(size > 0, size, 1.0)
    columns, noise = (triangle / scale).T, _noise(scale, design)
    directions = np.zeros((len(triangle), len(triangle)))
    basis = np.zeros((len(triangle), len(size)))
    kept, rank = np.zeros(len(size), dtype=bool), 0
    for j, column in enumerate(columns):
        if rank == len(triangle):
            break
        along = directions[:rank] @ column
        new = column - along @ directions[:rank]
        new -= (directions[:rank] @ new) @ directions[:rank]
        recipe = -along @ basis[:rank]
        recipe[j] = 1.0
        if (length := np.linalg.norm(new)) > noise @ np.abs(recipe):
            directions[rank], basis[rank], kept[j] = new / length, recipe / length, True
            rank += 1
    # The recipes are only rough. Back substitution makes RW = I to rounding.
    root, basis = directions[:rank] @ columns.T, np.zeros((len(size), rank))
    basis[kept] = np.linalg.solve(np.triu(root[:, kept]), np.eye(rank))
    whitening = _scaled_back(root, basis, kept, scale)
    return attrs.evolve(whitening, size=size)


def _invert_triangle(upper: Array) -> Array:
    """By halves, which is several times quicker than a general inverse."""
    if (half := len(upper) // 2) < 24:
        return np.triu(np.linalg.inv(upper))
    inverse = np.zeros(upper.shape)
    top = inverse[:half, :half] = _invert_triangle(upper[:half, :half])
    bottom = inverse[half:, half:] = _invert_triangle(upper[half:, half:])
    inverse[:half, half:] = -top @ upper[:half, half:] @ bottom
    return inverse


def _scaled_back(root: Array, basis: Array, kept: NDArray[np.bool_], size: Array) -> Whitening:
    return Whitening(root * size, basis / size[:, None], kept, size, float(np.linalg.norm(basis)))
