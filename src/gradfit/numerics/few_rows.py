"""A ridge on more columns than rows, solved through the rows' Gram matrix (Woodbury's identity)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradfit.core.blocks import Block
from gradfit.core.matrix import Matrix, affine, affine_transposed
from gradfit.core.problem import Problem
from gradfit.core.values import Array
from gradfit.numerics.dense import Dense
from gradfit.numerics.scales import column_sizes
from gradfit.numerics.triangles import InverseRoot
from gradfit.numerics.whitening import RowWeight

MAX_ROWS = 5_000
COLUMNS_AT_ONCE = 1024
# A ridge that is weaker than this share of the columns' curvature would be lost in rounding.
WEAKEST = 1e-12
# A column whose mean square over its ridge is this many times the median would swamp the others.
SWAMPING = 1e6


class FewRows:
    """A `Factor` whose time does not depend on how the columns are correlated.

    With S the roots of the weights, X the columns penalised by a ridge D, and F the free ones,
    it factorises M = I + SXD⁻¹XᵀS, and then FᵀSM⁻¹SF plus any ridge of F.
    """

    def __init__(self, problem: Problem, weigh: RowWeight, ridge: Array) -> None:
        rows, self._intercept = problem.rows, problem.design.intercept
        self._block = block = problem.memo(_all_rows)
        weight = weigh(block)
        self._root = root = np.sqrt(np.ones(rows.count) if weight is None else weight)
        root /= np.sqrt(rows.total_weight)
        self.weight, self.setup_cost = float(root @ root), rows.count**2 // (70.0 * rows.width)
        self._free = free = np.flatnonzero(_free_columns(problem, ridge))
        # Ridges that differ only by a factor share one kernel matrix XD⁻¹Xᵀ.
        strength, shape = ridge.max(), (ridge / ridge.max()).astype(np.float32)
        shape[free] = 0.0
        kernel = problem.memo(_kernel, shape[self._intercept :].tobytes())
        strength = max(strength, WEAKEST * (kernel.diagonal() @ root**2))
        kernel = kernel * (root / strength)
        kernel *= root[:, None]
        kernel.flat[:: len(kernel) + 1] += 1
        self._basis = basis = InverseRoot(kernel)
        self._inverse = np.where(shape > 0, 1 / (strength * shape.astype(np.float64)), 0.0)
        columns = block.matrix.columns(free[self._intercept :] - self._intercept)
        self._columns = basis.transposed_times(affine(columns, np.eye(len(free))) * root[:, None])
        stacked = np.vstack([self._columns, np.diag(np.sqrt(ridge[free]))])
        size = np.hypot.reduce(stacked, axis=0, initial=1e-300)
        _, values, vectors = np.linalg.svd(stacked / size, full_matrices=False)
        real = values > 1e-7
        self._free_basis = vectors[real].T / values[real] / size[:, None]
        self.kept, self.tied = shape > 0, np.zeros(len(ridge), bool)
        self.kept[free], self.tied[free] = True, (np.abs(vectors[~real]) > 1e-4).any(axis=0)

    def solve(self, right: Array, tolerance: float = 0.0) -> Array:
        matrix, root, columns = self._block.matrix, self._root, self._columns
        fitted = (affine(matrix, (right.T * self._inverse).T).T * root).T
        fitted = self._basis.transposed_times(fitted)
        free = self._free_basis @ (self._free_basis.T @ (right[self._free] - columns.T @ fitted))
        fitted = (self._basis.times(fitted + columns @ free).T * root).T
        solved = ((right - affine_transposed(matrix, fitted, self._intercept)).T * self._inverse).T
        solved[self._free] = free
        return solved


def has_few_rows(problem: Problem, ridge: Array, dense: int) -> bool:
    """Whether `FewRows` suits a problem with this many dense columns."""
    count = problem.rows.count
    return count <= min(dense, MAX_ROWS) and _free_columns(problem, ridge).sum() <= count


def _free_columns(problem: Problem, ridge: Array) -> Array:
    """Which columns have no ridge, or next to none for their size, and are not all 0."""
    size = column_sizes(problem)
    penalised = (ridge > 1e-37 * ridge.max()) & (size > 0)
    load = size**2 / ridge
    usual = np.median(load[penalised][:: len(load) // 1000 + 1]) if penalised.any() else 0.0
    return np.asarray((size > 0) & ~(penalised & (load <= SWAMPING * usual)))


def _all_rows(problem: Problem) -> Block:
    return problem.rows.sample(problem.rows.count)


def _kernel(problem: Problem, ridge: bytes) -> Array:
    return row_products(problem.memo(_all_rows).matrix, np.frombuffer(ridge, np.float32))


def row_products(matrix: Matrix, ridge: NDArray[Any]) -> Array:
    """XD⁻¹Xᵀ for the columns that have a ridge D. It makes no scaled copy of the whole of X."""
    if isinstance(matrix, Dense) and (ridge == 1).all():
        return np.asarray(matrix.x @ matrix.x.T)
    scale = np.where(ridge > 0, ridge.astype(np.float64) ** -0.5, 0.0)
    kernel = np.zeros((matrix.shape[0], matrix.shape[0]))
    for start in range(0, len(scale), COLUMNS_AT_ONCE):
        at = np.arange(start, min(start + COLUMNS_AT_ONCE, len(scale)))
        part = matrix.columns(at).toarray() * scale[at]
        kernel += part @ part.T
    return kernel
